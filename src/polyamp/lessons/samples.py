"""Lesson 3: how many rows AMP, L1 and the optimal estimator need."""

from dataclasses import replace
from functools import cache

import numpy as np

from polyamp.bases.monomial import MonomialBasis
from polyamp.lessons.charts import BAYES, L1, Chart, Panel, Series, build_line, build_marker
from polyamp.lessons.trials import (
    PRIOR,
    Trial,
    draw_problem,
    get_theory_arguments,
    plot_recovery,
    run_trial,
)
from polyamp.priors import TermMetadata
from polyamp.report import style
from polyamp.theory import (
    best_threshold,
    critical_rate,
    critical_samples,
    predict_mmse,
    state_evolution,
)

N_FEATURES = 100
_DENOISERS = ("optimal", "bayes", "l1")
_SIZES = np.geomspace(150, 5400, 80).round().astype(int)
_AMP = replace(BAYES, label="Bayesian AMP")
_OPTIMAL = style.SeriesStyle("Least possible (replica)", style.INK, "")


def count_terms(n_features: int = N_FEATURES) -> tuple[int, float]:
    """The number of terms, and the expected number that are not zero."""
    terms = MonomialBasis(n_features)
    return len(terms), float(PRIOR.build_mixture(TermMetadata.from_basis(terms)).weight[1].sum())


def compute_critical_rows(n_features: int = N_FEATURES) -> list[float]:
    """The noise-free rows that the optimal estimator, Bayesian AMP and L1 need."""
    return [critical_samples(PRIOR, n_features=n_features, denoiser=name) for name in _DENOISERS]


@cache
def compute_critical_rates(inclusion: float) -> list[float]:
    """The same in rows per term, for a Bernoulli-Gaussian prior."""
    return [float(critical_rate(inclusion, name)) for name in _DENOISERS]


@cache
def predict_errors(n_samples: int) -> tuple[float, float, float]:
    """The function MSE: the least possible, Bayesian AMP's, and the best soft threshold's."""
    problem = get_theory_arguments(n_samples, N_FEATURES)
    threshold = best_threshold(PRIOR, **problem)
    return (
        predict_mmse(PRIOR, **problem).function_mse,
        state_evolution(PRIOR, **problem).function_mse,
        state_evolution(PRIOR, assumed_prior=threshold, **problem).function_mse,
    )


class DenoiserComparison:
    """Both denoisers in the same solver, on one draw of the paper's problem."""

    def __init__(self, n_samples: int = 700, seed: int = 0) -> None:
        self.n_samples = n_samples
        self.problem = draw_problem(n_samples, N_FEATURES, seed)
        threshold = best_threshold(PRIOR, **get_theory_arguments(n_samples, N_FEATURES))
        self.bayes: Trial = run_trial(self.problem, _AMP, solver="amp", prior=PRIOR, max_iter=500)
        self.l1: Trial = run_trial(self.problem, L1, solver="amp", prior=threshold)


def plot_comparison(comparison: DenoiserComparison) -> Chart:
    """The two runs beside the predicted curves, and each coefficient's error."""
    optimal, *predicted = np.array([predict_errors(size) for size in _SIZES.tolist()]).T
    series = [build_line(_SIZES, optimal, _OPTIMAL, linewidth=1.0)]
    for trial, errors in zip((comparison.bayes, comparison.l1), predicted, strict=True):
        series.append(Series(_SIZES, errors, **trial.series.as_theory(linewidth=2.2)))
        series.append(
            build_marker(comparison.n_samples, trial.error, trial.series, trial.series.label)
        )
    labels = style.get_axis_label("n_samples"), style.get_axis_label("function_mse")
    return Chart(
        "Test error against the number of rows, and each coefficient's error, for both denoisers",
        [
            Panel(series, *labels, "log", "log"),
            plot_recovery(comparison.problem, comparison.l1, comparison.bayes),
        ],
    )


def plot_transitions(point: tuple[float, float] | None = None) -> Chart:
    """The noise-free phase diagram, and a problem's ``point`` in it."""
    series = list(_plot_regions())
    if point is not None:
        series.append(build_marker(*point, replace(_OPTIMAL, marker="o"), "Your problem"))
    labels = "Fraction of nonzero coefficients", "Rows per term"
    return Chart(
        "The impossible, hard and easy regions, and the phase transition of L1",
        [Panel(series, *labels, xlim=(0, 1), ylim=(0, 1))],
    )


def describe_recovery(inclusion: float, rate: float) -> str:
    """The region of the phase diagram, and which estimators recover the coefficients there."""
    optimal, amp, l1 = compute_critical_rates(inclusion)
    if rate > amp:
        return "easy: " + ("both AMP and L1 recover" if rate > l1 else "AMP recovers, L1 does not")
    if rate > optimal and not np.isclose(rate, optimal):
        return "hard: the exact posterior mean recovers, AMP and L1 do not"
    return "impossible: no estimator is sure to recover"


@cache
def _plot_regions() -> tuple[Series, ...]:
    fractions = np.linspace(0, 1, 41) ** 2
    optimal, amp, l1 = np.array([compute_critical_rates(each) for each in fractions]).T
    return (
        Series(fractions, optimal, "Impossible", style.GREY, alpha=0.35, lower=0 * optimal),
        Series(fractions, amp, "Hard", style.PINK, alpha=0.45, lower=optimal),
        Series(fractions, np.ones_like(amp), "Easy", style.SKY, alpha=0.15, lower=amp),
        build_line(fractions, optimal, _OPTIMAL, label="Information-theoretic threshold"),
        build_line(fractions, amp, _AMP, label="AMP's threshold"),
        build_line(fractions, l1, L1, label="L1's threshold (Donoho-Tanner)"),
    )
