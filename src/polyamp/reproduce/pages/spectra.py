"""Pages on the spectrum of the normalised design."""

from typing import Annotated

import numpy as np
from matplotlib.axes import Axes
from pydantic import Field
from tqdm import tqdm

from polyamp import theory
from polyamp.arrays import Floats
from polyamp.bases.monomial import MonomialBasis
from polyamp.report import style
from polyamp.report.blocks import Block, FigureBlock, Table, Text, format_number
from polyamp.reproduce.loader import StudyLoader
from polyamp.reproduce.paper import TABLE_1
from polyamp.reproduce.tables import tabulate_claims
from polyamp.study.validation import Count, Power, Settings

#: A largest eigenvalue reproduces the paper's if they differ by at most this.
EIGENVALUE_TOLERANCE = 0.1
#: A bulk follows the law if their distribution functions differ by at most this.
DISTANCE_TOLERANCE = 0.05
#: An eigenvalue is an outlier above this multiple of the law's upper edge.
OUTLIER_FACTOR = 1.1

_Shape = Annotated[list[Count], Field(min_length=2, max_length=2)]


class Table1Settings(Settings):
    """The keys of ``table1.toml``."""

    sizes: Annotated[list[_Shape], Field(min_length=1)]
    matrices: Annotated[int, Field(ge=2)]
    seed: int = 0


class DesignSettings(Settings):
    """One matrix."""

    degree: Power
    n_features: Count
    n_samples: Count


class SpectrumSettings(Settings):
    """The keys of ``spectrum.toml``."""

    designs: Annotated[list[DesignSettings], Field(min_length=1)]
    seed: int = 0


def build_table1(loader: StudyLoader) -> list[Block]:
    """The measured largest eigenvalues beside the paper's."""
    study = loader.load_settings("table1", Table1Settings)
    rows, is_close, is_above, misprints = [], [], [], []
    for m, n in tqdm(study.sizes, "Table I", disable=not loader.progress or None, leave=False):
        rng = np.random.default_rng([study.seed, m, n])
        values = [theory.top_eigenvalue(rng.standard_normal((m, n))) for _ in range(study.matrices)]
        mean, error = np.mean(values), np.std(values, ddof=1) / np.sqrt(study.matrices)
        size, predicted = len(MonomialBasis(n)) + 1, theory.predicted_top_eigenvalue(m, n)
        published_size, published, published_prediction = TABLE_1.get(
            (m, n), (size, np.nan, np.nan)
        )
        is_above.append(mean > predicted)
        if (m, n) in TABLE_1:
            is_close.append(abs(mean - published) <= EIGENVALUE_TOLERANCE)
        if published_size != size:
            misprints.append(f"For N = {n} the paper prints L = {published_size:,}, not {size:,}.")
        others = (published, predicted, published_prediction)
        rows.append([f"{m:,}", str(n), f"{size:,}", f"{mean:.2f} ± {error:.2f}"])
        rows[-1] += ["–" if np.isnan(value) else f"{value:.2f}" for value in others]
    header = ["Rows M", "Features N", "Terms L", "σ₁²", "Paper", "Predicted", "Paper's prediction"]
    claims = {f"Table I's values, to within {EIGENVALUE_TOLERANCE}": is_close}
    return [
        Text(
            "σ₁ is the largest singular value of the quadratic design with columns of unit norm. "
            f"Its square is averaged over {study.matrices} Gaussian matrices, with a standard "
            "error. The prediction is 1 + N/3 + N(N + 1)/(2M)."
        ),
        tabulate_claims(claims | {"The prediction is a lower bound": is_above}),
        Table(header, rows, " ".join(misprints), text_columns=0),
    ]


def build_spectrum(loader: StudyLoader) -> list[Block]:
    """Each design's eigenvalues against the Marchenko-Pastur law, before and after centring."""
    study = loader.load_settings("spectrum", SpectrumSettings)
    count = len(study.designs)
    fig, axes = style.figure(count, 2, size=(9.6, 0.6 + 2.6 * count), sharex="row", squeeze=False)
    rows, claims = [], {}
    for design, pair in zip(study.designs, axes, strict=True):
        degree, m, n = design.degree, design.n_samples, design.n_features
        X = np.random.default_rng([study.seed, degree]).standard_normal((m, n))
        size = len(MonomialBasis(n, degree))
        law = theory.MarchenkoPastur(m, size)
        for ax, centered in zip(pair, (False, True), strict=True):
            values = theory.design_spectrum(X, degree, centered=centered)
            name = f"Degree {degree}, {'centred' if centered else 'as in the paper'}"
            outliers, distance = (
                values[values > OUTLIER_FACTOR * law.edges[1]],
                law.distance(values),
            )
            predicted = np.nan if centered else theory.predicted_top_eigenvalue(m, n, degree)
            numbers = map(format_number, (values[0], predicted, law.edges[1], distance))
            rows.append([name, f"{m:,} × {size + 1:,}", *numbers, str(outliers.size)])
            if not centered:
                claims[f"The bulk follows the law at degree {degree}"] = (
                    distance <= DISTANCE_TOLERANCE
                )
            _draw_histogram(ax, law, values, outliers)
            ax.set(title=name, xlabel="Singular value", ylabel="Density")
    style.legend(fig)
    note = (
        "Values are eigenvalues, the squares of singular values. The distance is Kolmogorov and "
        f"Smirnov's, and up to {DISTANCE_TOLERANCE} counts as following the law. Outliers exceed "
        f"{OUTLIER_FACTOR} times the law's edge."
    )
    return [
        Text(
            "The spectrum of designs of Gaussian features, with columns of unit norm. The paper "
            "calls the bulk's law a semicircle; for a rectangular matrix it is Marchenko-Pastur's."
        ),
        tabulate_claims(claims),
        Table(["", "Shape", "Largest", "Predicted", "Edge", "Distance", "Outliers"], rows, note),
        FigureBlock(
            fig,
            "Singular values of the normalised design",
            "Squares have a positive mean, so they share a direction with the constant column, and "
            "centring removes it. At degree 3, x also correlates with x³ and with every x·y². That "
            "gives a large value for each feature, which centring leaves.",
        ),
    ]


def _draw_histogram(
    ax: Axes, law: theory.MarchenkoPastur, values: Floats, outliers: Floats
) -> None:
    """Of singular values, as in the paper: their density stays finite near zero."""
    singular = np.sqrt(values)
    grid = np.linspace(law.edges[0] ** 0.5, law.edges[1] ** 0.5, 200)[1:]
    bins = np.arange(0, singular[0] + grid[-1] / 20, grid[-1] / 40)
    ax.hist(singular, bins.tolist(), density=True, color=style.SKY, label="Measured")
    ax.plot(grid, 2 * grid * law.density(grid**2), color=style.INK, label="Marchenko-Pastur")
    ax.plot(np.sqrt(outliers), 0 * outliers + 0.04, "v", color=style.RED, label="Outliers")
