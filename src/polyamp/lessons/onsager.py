"""Lesson 2: what AMP's denoiser sees, with and without the Onsager term."""

from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Self

import numpy as np
from scipy.stats import norm

from polyamp.arrays import Flags, Floats
from polyamp.bases.monomial import MonomialBasis
from polyamp.lessons.charts import Chart, Panel, Series
from polyamp.lessons.trials import PRIOR, draw_problem, get_theory_arguments, get_true_coef
from polyamp.operators.design import Design
from polyamp.operators.rows import Rows
from polyamp.priors import TermMetadata
from polyamp.report import style
from polyamp.solvers.amp import AMP
from polyamp.solvers.base import LearningOptions, SolverState
from polyamp.theory import Evolution, amp_map, state_evolution

N_FEATURES = 100
N_ITER = 25

_STYLES = {
    True: replace(style.get_style("amp"), label="With the Onsager term"),
    False: style.SeriesStyle("Without the Onsager term", style.WINE, "x", "--"),
}
_NOISE_LABEL = "Effective noise variance τ²"
_LEVELS = np.linspace(0.02, 0.98, 49)  # of the Q-Q plot
_GAUSSIAN_QUANTILES = norm.ppf(_LEVELS)
_VARIANCE_RANGE = (1e-3, 300.0)
_VARIANCES = np.geomspace(*_VARIANCE_RANGE, 80)


@dataclass(frozen=True)
class Trace:
    """An undamped run of the library's AMP under the true prior, for columns of unit norm.

    Attributes
    ----------
    n_samples : int
    onsager : bool
    noise : array of shape (iterations, terms)
        The denoiser's input minus the true coefficients.
    assumed_variance : array of shape (iterations,)
        The variance that the solver takes that noise to have, from its residual.
    nonzero : boolean array of shape (terms,)
    """

    n_samples: int
    onsager: bool
    noise: Floats
    assumed_variance: Floats
    nonzero: Flags

    @classmethod
    def from_run(cls, n_samples: int = 1440, seed: int = 0, onsager: bool = True) -> Self:
        """Take the solver's steps one by one, on a draw of the paper's problem."""
        problem, terms = draw_problem(n_samples, N_FEATURES, seed), MonomialBasis(N_FEATURES)
        design = Design(
            terms.make_operator(
                Rows.from_arrays(problem.X, problem.y, np.ones(n_samples), len(terms))
            )
        )
        metadata = replace(TermMetadata.from_basis(terms), variance_scale=design.norm**2)
        solver, state = AMP(design, metadata, seed), SolverState.from_prior(design, metadata, PRIOR)
        options = LearningOptions(learn_prior=False, learn_noise=True, min_noise_variance=1e-12)
        true = get_true_coef(problem) * design.norm
        noise, assumed_variance = [], []
        for _ in range(N_ITER):
            # The Onsager term's weight is the denoiser's degrees of freedom over the rows.
            state = solver.run_step(
                state if onsager else replace(state, dof=0.0), options, damping=1.0
            )
            noise.append(state.cavity_mean - true)
            assumed_variance.append(state.cavity_variance)
        return cls(n_samples, onsager, np.array(noise), np.array(assumed_variance), true != 0)

    @property
    def noise_variance(self) -> Floats:
        """The measured variance of the denoiser's noise in each iteration."""
        return (self.noise**2).mean(axis=1)

    def compute_inflation(self, iteration: int) -> float:
        """The noise's mean square on the nonzero coefficients, over the variance assumed."""
        noise = self.noise[iteration - 1, self.nonzero]
        return float(np.mean(noise**2) / self.assumed_variance[iteration - 1])


@lru_cache(maxsize=64)  # a pair takes 2 MB, and this many cover the sliders
def run_pair(n_samples: int = 1440, seed: int = 0) -> tuple[Trace, Trace]:
    """Runs with and without the Onsager term, on the same rows."""
    return Trace.from_run(n_samples, seed), Trace.from_run(n_samples, seed, onsager=False)


@cache
def predict_evolution(n_samples: int) -> Evolution:
    """State evolution for the paper's problem with this many rows."""
    return state_evolution(PRIOR, **get_theory_arguments(n_samples, N_FEATURES))


def plot_runs(*traces: Trace) -> Chart:
    """The effective noise by iteration, beside state evolution's prediction."""
    iterations = np.arange(N_ITER) + 1
    series = [Series(iterations, t.noise_variance, **_STYLES[t.onsager].as_line()) for t in traces]
    predicted = predict_evolution(traces[0].n_samples).spread_path[:N_ITER]
    predicted = np.pad(predicted, (0, N_ITER - len(predicted)), mode="edge")
    series.append(Series(iterations, predicted, **_STYLES[True].as_theory(label="State evolution")))
    return Chart(
        "The effective noise variance by iteration, with and without the Onsager term",
        [Panel(series, "Iteration", _NOISE_LABEL, yscale="log")],
    )


def plot_noise(iteration: int, *traces: Trace) -> Chart:
    """Q-Q plots of the effective noise against the Gaussian that the denoiser assumes."""
    panels, extent = [], 0.0
    for trace in traces:
        standardized = trace.noise[iteration - 1] / np.sqrt(trace.assumed_variance[iteration - 1])
        series = [Series(_GAUSSIAN_QUANTILES, _GAUSSIAN_QUANTILES, "Assumed", style.INK)]
        for is_chosen, label, color, marker in (
            (~trace.nonzero, "Zero coefficients", style.GREY, "o"),
            (trace.nonzero, "Nonzero coefficients", style.GREEN, "D"),
        ):
            quantiles = np.quantile(standardized[is_chosen], _LEVELS)
            extent = max(extent, 1.1 * float(np.abs(quantiles).max()))
            series.append(Series(_GAUSSIAN_QUANTILES, quantiles, label, color, marker, 3, "none"))
        labels = "Standard Gaussian quantile", "Noise / assumed SD"
        panels.append(Panel(series, *labels, title=_STYLES[trace.onsager].label))
    return Chart(
        "Q-Q plots of the effective noise, without and with the Onsager term",
        [replace(panel, ylim=(-extent, extent)) for panel in panels],
    )


def plot_staircase(trace: Trace) -> Chart:
    """State evolution's map and its cobweb diagram, with the steps of a real run."""
    corners = np.repeat(predict_evolution(trace.n_samples).spread_path, 2)
    measured, line = trace.noise_variance, _STYLES[True]
    series = [
        Series(_VARIANCES, _VARIANCES, "Identity"),
        Series(_VARIANCES, _compute_map(trace.n_samples), **line.as_theory(label="The map")),
        Series(corners[:-1], corners[1:], "Its iterates", style.INK, linewidth=0.8),
        Series(measured[:-1], measured[1:], **line.as_points(label="Steps of a real run")),
    ]
    labels = _NOISE_LABEL, "τ² one iteration later"
    return Chart(
        "State evolution's map, its iterates, and the steps of a real run",
        [Panel(series, *labels, "log", "log", _VARIANCE_RANGE, _VARIANCE_RANGE)],
    )


@cache
def _compute_map(n_samples: int) -> Floats:
    return amp_map(PRIOR, _VARIANCES, **get_theory_arguments(n_samples, N_FEATURES))
