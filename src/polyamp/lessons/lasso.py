"""Lesson 5: LASSO as the posterior mode under a Laplace prior, and its gap to the Bayes risk."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from sklearn.linear_model import Lasso

from polyamp.arrays import Floats
from polyamp.estimators import AMPRegressor
from polyamp.lessons.charts import BAYES, Chart, Panel, Series, build_line, build_marker
from polyamp.priors import Laplace, Prior, ScaleMixture
from polyamp.priors.denoiser import compute_term_posterior
from polyamp.priors.soft_threshold import apply_soft_threshold
from polyamp.report import style

N_SAMPLES, N_FEATURES = 300, 400
NOISE_VARIANCE = 0.05  # the signal's variance is 1
DRAW_COUNT = 5
SCALE_FACTORS = (0.25, 0.5, 1, 2, 4, 8)  # the Laplace scale over the true mean absolute coefficient

_MODE = replace(style.get_style("lasso"), label="Laplace mode (LASSO)")
_MEAN = replace(style.get_style("laplace"), label="Laplace mean (Bayesian LASSO)")
_OPTIMAL = replace(BAYES, label="Mean under the true prior")


def compute_mode_and_mean(observed: Floats, scale: float) -> tuple[Floats, Floats]:
    """Of θ given ``observed = θ + N(0, 1)``, under a Laplace prior of this ``scale``."""
    mixture = Laplace(scale).get_group_mixture(("linear",))
    mean = compute_term_posterior(observed, 1.0, mixture).mean
    return apply_soft_threshold(observed, 1 / scale), mean


@dataclass(frozen=True)
class SparseRegression:
    """Linear regression whose coefficients are Laplace with probability ``inclusion``, else 0."""

    inclusion: float = 0.05

    @property
    def slab_scale(self) -> float:
        """The scale of the nonzero coefficients that gives the signal unit variance."""
        return (2 * self.inclusion * N_FEATURES) ** -0.5

    @property
    def true_prior(self) -> Prior:
        """The law of the coefficients."""
        weight, variance = Laplace(self.slab_scale).get_group_mixture(("linear",))
        return ScaleMixture(tuple(self.inclusion * weight[1:, 0]), tuple(variance[1:, 0]))

    def compute_scale(self, scale_factor: float) -> float:
        """``scale_factor`` times the true mean absolute coefficient."""
        return scale_factor * self.inclusion * self.slab_scale

    def draw_data(self, seed: int) -> tuple[Floats, Floats, Floats]:
        """Features, targets and the true coefficients."""
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((N_SAMPLES, N_FEATURES))
        coef = rng.laplace(0, self.slab_scale, N_FEATURES)
        coef *= rng.random(N_FEATURES) < self.inclusion
        return X, X @ coef + np.sqrt(NOISE_VARIANCE) * rng.standard_normal(N_SAMPLES), coef


def fit_mode(X: Floats, y: Floats, scale: float) -> Floats:
    """The posterior mode under ``Laplace(scale)``. scikit-learn divides the loss by the rows."""
    return Lasso(NOISE_VARIANCE / scale / len(y), max_iter=20_000).fit(X, y).coef_


@cache
def measure_mode_error(case: SparseRegression, scale_factor: float) -> float:
    """LASSO's sum of squared coefficient errors, averaged over the draws."""
    scale, draws = case.compute_scale(scale_factor), map(case.draw_data, range(DRAW_COUNT))
    return (
        sum(float(np.sum((fit_mode(X, y, scale) - coef) ** 2)) for X, y, coef in draws) / DRAW_COUNT
    )


@cache
def measure_mean_error(case: SparseRegression, scale_factor: float | None = None) -> float:
    """The same for the posterior mean: under a Laplace prior, or by default the true prior."""
    prior = case.true_prior if scale_factor is None else Laplace(case.compute_scale(scale_factor))
    model = AMPRegressor(degree=1, prior=prior, noise_variance=NOISE_VARIANCE, solver="amp")
    draws = map(case.draw_data, range(DRAW_COUNT))
    return (
        sum(float(np.sum((model.fit(X, y).coef_ - coef) ** 2)) for X, y, coef in draws) / DRAW_COUNT
    )


def measure_best_errors(case: SparseRegression) -> tuple[float, float, float]:
    """The errors of the mode and of the mean, each at its best scale, and the Bayes error."""
    return (
        min(measure_mode_error(case, factor) for factor in SCALE_FACTORS),
        min(measure_mean_error(case, factor) for factor in SCALE_FACTORS),
        measure_mean_error(case),
    )


def plot_posterior(observed: float, scale: float) -> Chart:
    """One coefficient's posterior density, and its mode and mean against the observation."""
    theta, observations = np.linspace(-3, 7, 201), np.linspace(0, 6, 61)
    estimates = np.ravel(compute_mode_and_mean(np.array([observed], dtype=float), scale))
    points = np.append(theta, estimates)
    height = np.exp(-((observed - points) ** 2) / 2 - np.abs(points) / scale)
    height /= np.trapezoid(height[:-2], theta)
    density = [Series(theta, height[:-2], color=style.INK, linewidth=1.5)]
    rules = [Series(observations, observations, "No shrinkage")]
    curves = compute_mode_and_mean(observations, scale)
    for index, line in enumerate((_MODE, _MEAN)):
        density.append(build_marker(estimates[index], height[index - 2], line))
        rules.append(build_line(observations, curves[index], line))
        rules.append(build_marker(observed, estimates[index], line))
    return Chart(
        "A coefficient's posterior under a Laplace prior, with its mode and its mean",
        [
            Panel(density, "Coefficient θ", "Posterior density", ylim=(0, None)),
            Panel(rules, "Observation r", "Estimate"),
        ],
    )


def plot_errors(case: SparseRegression, scale_factor: float = 1) -> Chart:
    """The measured errors of the mode and the mean against the Laplace prior's scale."""
    series = [build_line(None, measure_mean_error(case), _OPTIMAL)]
    for line, measure_error in ((_MODE, measure_mode_error), (_MEAN, measure_mean_error)):
        errors = np.array([measure_error(case, factor) for factor in SCALE_FACTORS])
        series.append(Series(SCALE_FACTORS, errors, **line.as_line()))
        series.append(build_marker(scale_factor, measure_error(case, scale_factor), line))
    labels = "Laplace scale / true mean of |θ|", "Sum of squared errors"
    title = f"{case.inclusion:.0%} of coefficients nonzero"
    return Chart(
        "Errors of LASSO, the Bayesian LASSO and the posterior mean under the true prior",
        [Panel(series, *labels, "log", "log", title=title)],
    )
