"""Pages that check the solvers against the MCMC reference, and the reference by simulation."""

from typing import Annotated

import numpy as np
import xarray as xr
from pydantic import Field
from scipy.stats import binom
from tqdm import tqdm

from polyamp.estimators import AMPRegressor
from polyamp.reference.calibration import calibrate
from polyamp.reference.verdict import THRESHOLD
from polyamp.report import curves, scores, style
from polyamp.report.blocks import Block, FigureBlock, Table, Text, format_number
from polyamp.reproduce.loader import StudyLoader
from polyamp.reproduce.tables import describe_setup
from polyamp.study.methods.bayesian import PriorTable
from polyamp.study.problems import planted
from polyamp.study.validation import Count, Positive, Settings

#: A case fails if its corrected p-value is below this.
SIGNIFICANCE_LEVEL = 0.01


class CaseSettings(Settings):
    """One design, and which model is sampled on it."""

    title: str
    n_features: Count
    n_samples: Count
    correlation: Annotated[float, Field(gt=-1, lt=1)] = 0.0
    hierarchical: bool = False


class CalibrationSettings(Settings):
    """The keys of ``calibration.toml``."""

    cases: Annotated[list[CaseSettings], Field(min_length=1)]
    simulations: Annotated[int, Field(ge=50)]  # The chi-squared test needs five in a bin.
    prior: PriorTable
    noise_variance: Positive
    seed: int = 0


def build_calibration(loader: StudyLoader) -> list[Block]:
    """Each case's test of uniform ranks, and its least uniform histogram."""
    study = loader.load_settings("calibration", CalibrationSettings)
    model = AMPRegressor(prior=study.prior.merge_into(None), noise_variance=study.noise_variance)
    size = (min(1.6 + 2 * len(study.cases), 9.6), 3.0)
    fig, axes = style.figure(1, len(study.cases), size=size, sharey=True, squeeze=False)
    rows, count, seed = [], study.simulations, study.seed
    cases = tqdm(study.cases, "Calibrating", unit="case", disable=not loader.progress)
    for case, ax in zip(cases, axes[0], strict=True):
        X = planted(case.n_samples, case.n_features, correlation=case.correlation, seed=seed).X
        result = calibrate(model, X, count, hierarchical=case.hierarchical, random_seed=seed)
        worst = int(np.argmin(result.p_values))
        counts = result.histogram[:, worst]
        band = binom.interval(
            1 - SIGNIFICANCE_LEVEL / result.histogram.size, count, 1 / counts.size
        )
        ax.axhspan(*band, color=style.FAINT, label="Range for a correct sampler")
        edges = np.linspace(0, 1, counts.size + 1)
        ax.stairs(counts, edges, baseline=None, color=style.INK, label="Measured")
        ax.set(title=style.escape_label(case.title), xlabel="Rank of the truth")
        outcome = "fail" if result.p_value < SIGNIFICANCE_LEVEL else "pass"
        sizes = map(str, (case.n_samples, case.n_features, len(result.names)))
        rows.append([case.title, outcome, result.names[worst], *sizes])
        rows[-1].append(format_number(result.p_value, 2))
    axes[0, 0].set(ylabel="Simulations")
    style.legend(fig)
    return [
        Text(
            f"Each of {count:,} simulations a case draws the truth from the prior and the targets "
            "from the model, and runs a chain from its warm-up on. If the chain samples the "
            "posterior, the truth's rank among its draws is uniform: for each coefficient, the "
            "number of terms, the log likelihood and each hyperparameter."
        ),
        Table(
            ["Case", "Test", "Least uniform", "Rows", "Features", "Quantities", "p-value"],
            rows,
            "The p-value is the least of the quantities' chi-squared tests, with Bonferroni's "
            f"correction. A case fails below {SIGNIFICANCE_LEVEL}.",
            text_columns=3,
        ),
        FigureBlock(
            fig,
            "Histograms of the truth's rank",
            "The least uniform quantity of each case.",
            "A slope would show bias, a U shape too narrow a posterior, and a peak too wide a one.",
        ),
    ]


def build_trust(loader: StudyLoader) -> list[Block]:
    """The distance from MCMC against the number of features, and against their correlation."""
    fig, axes = style.figure(1, 2, size=(9.6, 4.0))
    blocks: list[Block] = []
    for ax, name in zip(axes, ("trust_size", "trust_correlation"), strict=True):
        results = loader.run_study(name)
        solvers, (dim,) = results.drop_sel(estimator="mcmc"), scores.get_swept_dims(results)
        curves.over_setting(ax, solvers, dim, "reference_distance", median=True)
        ax.axhline(THRESHOLD, color=style.GREY, linestyle="--", label="Limit of agreement")
        blocks += [_tabulate_verdicts(solvers, dim), describe_setup(results)]
    style.legend(fig)
    introduction = Text(
        "D is the fraction by which an estimate's expected squared error exceeds the posterior "
        "mean's. Each entry is the median D of the runs that gave an estimate, with every run's "
        "verdict. The smallest values are the Monte Carlo error of the chains."
    )
    title = "Distance from MCMC against the number of features and their correlation"
    return [
        introduction,
        *blocks,
        FigureBlock(fig, title, "A point is missing if every run failed."),
    ]


def _tabulate_verdicts(results: xr.Dataset, dim: str) -> Table:
    rows = []
    for _, cell in scores.iter_cells(results, [dim]):
        rows.append([scores.format_setting(cell[dim].item())])
        for _, runs in scores.iter_estimators(cell):
            verdicts = runs["verdict"].where(runs["verdict"] != "", runs["status"])
            distance = scores.average_score(runs, "reference_distance", median=True).item()
            rows[-1].append(
                f"{format_number(distance, 2)} ({scores.format_counts(verdicts.values)})"
            )
    labels = [series.label for series, _ in scores.iter_estimators(results)]
    return Table([style.get_axis_label(dim), *labels], rows, text_columns=1 + len(labels))
