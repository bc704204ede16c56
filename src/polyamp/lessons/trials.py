"""Fits on planted problems, scored against the truth after every iteration."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from polyamp.arrays import Floats
from polyamp.bases.monomial import MonomialBasis
from polyamp.errors import DivergenceError
from polyamp.estimators import AMPRegressor
from polyamp.lessons.charts import Panel, Series, build_line
from polyamp.report import style
from polyamp.study.problems import Problem, default_prior, planted
from polyamp.study.problems.polynomial import NOISE_VARIANCE

PRIOR = default_prior(
    MonomialBasis(2)
)  # the paper's, which is the same for any two or more features


@dataclass(frozen=True)
class Trial:
    """One fit: its error by iteration, its last coefficients, and the model if there is one."""

    series: style.SeriesStyle
    path: Floats
    coef: Floats
    model: AMPRegressor | None = None
    failed: bool = False

    @property
    def error(self) -> float:
        """The final error, or NaN if there is no answer."""
        return np.nan if self.failed else float(self.path[-1])

    @property
    def outcome(self) -> str:
        """The error in print, or that there is no answer."""
        return "not converged" if self.failed else f"{self.error:.3g}"

    @property
    def noise(self) -> str:
        """The learned noise variance in print."""
        return "no value" if self.model is None else f"{self.model.noise_variance_:.2g}"

    def plot_path(self) -> Series:
        """The error by iteration."""
        return build_line(np.arange(len(self.path)) + 1, self.path, self.series)


def draw_problem(n_samples: int, n_features: int, seed: int, correlation: float = 0.0) -> Problem:
    """The paper's problem at another size."""
    return planted(n_samples, n_features, n_test=300, correlation=correlation, seed=seed)


def get_theory_arguments(n_samples: int, n_features: int) -> dict[str, Any]:
    """The keywords that describe such a problem to `polyamp.theory`."""
    return {"n_samples": n_samples, "n_features": n_features, "noise_variance": NOISE_VARIANCE}


def get_true_coef(problem: Problem) -> Floats:
    """The planted coefficients."""
    if problem.truth is None:
        raise ValueError("The lessons need a planted polynomial.")
    return problem.truth.coef


def compute_function_mse(problem: Problem, coef: Floats, intercept: float) -> float:
    """A quadratic's error against the noise-free function on the test rows."""
    fitted = MonomialBasis(problem.X.shape[1]).evaluate_function(problem.X_test, coef) + intercept
    return float(np.mean((fitted - np.asarray(problem.f_test)) ** 2))


def run_trial(problem: Problem, series: style.SeriesStyle, **options: Any) -> Trial:
    """Fit ``AMPRegressor(**options)``. A failure is a result here, and not an error."""
    path: list[float] = []
    last = np.zeros_like(get_true_coef(problem))

    def record_iterate(coef: Floats, intercept: float) -> None:
        last[:] = coef
        path.append(compute_function_mse(problem, coef, intercept))

    model = AMPRegressor(**options)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        try:
            model.fit(problem.X, problem.y, on_iteration=record_iterate)
        except DivergenceError:
            return Trial(series, np.array(path), last, failed=True)
    path[-1:] = [compute_function_mse(problem, model.coef_, model.intercept_)]
    return Trial(series, np.array(path), model.coef_, model)


def plot_recovery(problem: Problem, *trials: Trial) -> Panel:
    """Each estimate's error against the true coefficient."""
    true, series = get_true_coef(problem), [Series(None, 0.0)]
    for trial in trials:
        if not trial.failed:
            error = trial.coef - true
            visible = (true != 0) | (np.abs(error) > 0.05 * np.abs(error).max())
            options = trial.series.as_points(markersize=3, alpha=0.7)
            series.append(Series(true[visible], error[visible], **options))
    return Panel(series, "True coefficient", "Estimate minus truth")
