"""Counts. The fitted value plus the log of the row's exposure is the log of the expected count."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from numbers import Real
from typing import Self

import numpy as np
from scipy import special

from polyamp.arrays import Floats
from polyamp.likelihoods.base import DiscreteLikelihood, RowCavity
from polyamp.rowwise import reduce_rows
from polyamp.schema import RecordSchema

_NODES, _WEIGHTS = special.roots_hermitenorm(24)  # about the mode, these give four digits
_MAX_COUNT = 1e12  # the log density of a larger count loses its variation to round-off
_MAX_LOG_MEAN = 200.0  # the squared mean stays in floating-point range
_MAX_NEWTON_STEPS = 100  # most rows need under five
# A log-normal mean comes from its far upper tail, where the true posterior is much thinner.
_MAX_MEAN_VARIANCE = 1.0
_STANDARD_ERRORS = 2  # less excess variance than this may be chance
_LOG_SHAPE_RANGE = (np.log(1e-3), np.log(1e6))  # from nearly all zeros to Poisson


@dataclass(frozen=True)
class Count(DiscreteLikelihood):
    """A log-concave likelihood with a log link."""

    link_name = "log"
    loss_name = "Poisson deviance"
    supports_exposure = True

    @abstractmethod
    def compute_derivatives(self, y: Floats, fitted: Floats) -> tuple[Floats, Floats]:
        """The slope and the negative curvature of `compute_log_density`."""

    @abstractmethod
    def compute_excess_variance(self, mean: Floats, variance: Floats) -> Floats:
        """A count's variance over its mean, less 1, for a Gaussian fitted value."""

    def validate_target(self, y: Floats, count: Floats) -> None:
        for is_invalid, problem, advice in (
            (y < 0, "negative", "Use noise='gaussian' for other targets."),
            (y % 1 != 0, "not a whole number", "For rates, pass the counts and their exposure."),
            (y > _MAX_COUNT, f"above {_MAX_COUNT:g}", "Fit its logarithm with noise='gaussian'."),
        ):
            if is_invalid.any():
                row = int(np.argmax(is_invalid))
                raise ValueError(
                    f"{type(self).__name__} noise needs counts, and the target in row {row} "
                    f"(counting from 0) is {problem}: {y[row]:.15g}. {advice}"
                )
        if not y[count > 0].any():
            raise ValueError("Every count is zero, so the rate has no finite logarithm to fit.")

    def compute_working_target(self, y: Floats, count: Floats, offset: Floats | float) -> Floats:
        """The log of each row's rate, moved toward the overall rate so that it is finite."""
        exposure = np.exp(offset) + np.full_like(y, 0.0, dtype=float)
        rate = (count @ y) / (count @ exposure)
        pseudo_count = np.minimum(rate * exposure, 0.5)
        return np.log((y + pseudo_count) / (exposure + pseudo_count / rate))

    def compute_predictive_moments(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        expected = _compute_expected_count(mean, variance)
        return expected, np.sqrt(expected * (1 + self.compute_excess_variance(mean, variance)))

    def compute_interval(
        self, mean: Floats, variance: Floats, level: float | Floats
    ) -> tuple[Floats, Floats]:
        """Whole-number quantiles of the negative binomial that has the predictive moments."""
        from scipy.stats import nbinom  # slow to import

        expected = np.clip(_compute_expected_count(mean, variance), 1e-100, _MAX_COUNT * 1e3)
        excess = np.clip(self.compute_excess_variance(mean, variance), 1e-9, 1e3 * (1 + expected))
        distribution = nbinom(expected / excess, 1 / (1 + excess))
        return distribution.ppf((1 - level) / 2), distribution.ppf((1 + level) / 2)

    def draw_target(self, fitted: Floats, rng: np.random.Generator) -> Floats:
        expected = np.minimum(_exponentiate(fitted), _MAX_COUNT)
        excess = self.compute_excess_variance(fitted, np.zeros(())).clip(1e-12, _MAX_COUNT)
        return 1.0 * rng.poisson(rng.gamma(expected / excess, excess))

    def compute_score(self, y: Floats, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        grid, log_weight = self._build_quadrature(y, mean, variance)
        weight, shift = special.softmax(log_weight, axis=1), grid - mean[:, None]
        mean_shift = np.vecdot(weight, shift)
        tilted_variance = np.vecdot(weight, (shift - mean_shift[:, None]) ** 2)
        slope, curvature = self.compute_derivatives(y[:, None], grid)
        mean_slope, mean_curvature = np.vecdot(weight, slope), np.vecdot(weight, curvature)
        slope_variance = np.vecdot(weight, (slope - mean_slope[:, None]) ** 2)
        # The two forms are equal. Each cancels where the other does not.
        is_narrow = mean_curvature * variance < 0.1
        return (
            np.where(is_narrow, mean_slope, mean_shift / variance),
            np.where(
                is_narrow,
                mean_curvature - slope_variance,
                (1 - tilted_variance / variance) / variance,
            ),
        )

    def compute_loss(self, cavity: RowCavity) -> Floats:
        expected = _compute_expected_count(cavity.mean, cavity.total_variance)
        return 2 * special.kl_div(cavity.y, expected)

    def _build_quadrature(self, y: Floats, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """Nodes about the mode of likelihood times cavity, and the logs of their terms."""
        # The mode lies between the cavity's and the likelihood's.
        mode = np.minimum(mean, np.log(y + 1 + np.abs(mean) / variance))
        for _ in range(_MAX_NEWTON_STEPS):
            slope, curvature = self.compute_derivatives(y, mode)
            precision = curvature + 1 / variance
            step = (slope - (mode - mean) / variance) / precision
            mode = mode + np.clip(step, -1, 1)
            if np.max(step**2 * precision) < 1e-4:
                break
        grid = mode[:, None] + _NODES / np.sqrt(precision)[:, None]
        log_weight = np.log(_WEIGHTS) + _NODES**2 / 2 + self.compute_log_density(y[:, None], grid)
        log_weight -= (grid - mean[:, None]) ** 2 / (2 * variance[:, None])
        return grid, log_weight - np.log(2 * np.pi * variance * precision)[:, None] / 2


@dataclass(frozen=True)
class Poisson(Count):
    """Poisson counts, or quasi-Poisson ones whose variance is ``dispersion`` times their mean.

    Parameters
    ----------
    dispersion : float, default=1
        The log density is Poisson's divided by it.
    learn_dispersion : bool, default=True
        Raise ``dispersion`` above 1 where the leave-one-out errors call for it. Otherwise excess
        variance is fitted as terms.
    """

    schema = RecordSchema("Poisson", "dispersion", "learn_dispersion")

    dispersion: float = 1.0
    learn_dispersion: bool = True

    def __post_init__(self) -> None:
        if not (isinstance(self.dispersion, Real) and 1 <= self.dispersion < np.inf):
            raise ValueError(f"dispersion must be a number of 1 or more, not {self.dispersion!r}.")

    def format_description(self) -> str:
        return f"Poisson counts, with a variance of {self.dispersion:.3g} times the mean"

    def compute_log_density(self, y: Floats, fitted: Floats) -> Floats:
        return (y * fitted - _exponentiate(fitted) - special.gammaln(y + 1)) / self.dispersion

    def compute_derivatives(self, y: Floats, fitted: Floats) -> tuple[Floats, Floats]:
        expected = _exponentiate(fitted)
        return (y - expected) / self.dispersion, expected / self.dispersion

    def compute_excess_variance(self, mean: Floats, variance: Floats) -> Floats:
        rate_variance = np.expm1(np.minimum(variance, _MAX_LOG_MEAN))
        return self.dispersion - 1 + _compute_expected_count(mean, variance) * rate_variance

    def learn_parameters(self, cavity: RowCavity, learn_variance: bool) -> Self:
        if not self.learn_dispersion:
            return self
        pearson, null_variance, weight = reduce_rows(self._sum_pearson_residuals, cavity)
        excess = max(self.dispersion * float(pearson / weight) - 1, 1e-12)
        shrinkage = max(1 - _STANDARD_ERRORS**2 * float(null_variance / weight**2) / excess**2, 0)
        return replace(self, dispersion=1 + excess * shrinkage)

    def _sum_pearson_residuals(self, cavity: RowCavity) -> tuple[Floats, ...]:
        """Their weighted sum of squares, its variance for Poisson counts, and the total weight."""
        expected, std = self.compute_predictive_moments(cavity.mean, cavity.total_variance)
        # A row that expects under one count weighs as little.
        weight = cavity.frequency * np.minimum(expected, 1)
        # A squared Pearson residual of a Poisson count has variance 2 + 1 / mean.
        null_variance = weight**2 / cavity.frequency @ (2 + 1 / expected)
        return (((cavity.y - expected) / std) ** 2 * weight).sum(), null_variance, weight.sum()


@dataclass(frozen=True)
class NegativeBinomial(Count):
    """Counts of variance ``mean + mean² / shape``.

    Parameters
    ----------
    shape : float, default=1
    learn_shape : bool, default=True
        Take ``shape`` as a start, and maximise the leave-one-out likelihood.
    """

    schema = RecordSchema("NegativeBinomial", "shape", "learn_shape")

    shape: float = 1.0
    learn_shape: bool = True

    def __post_init__(self) -> None:
        if not (isinstance(self.shape, Real) and 0 < self.shape < np.inf):
            raise ValueError(f"shape must be a positive, finite number, not {self.shape!r}.")

    def format_description(self) -> str:
        return f"negative binomial counts of shape {self.shape:.3g}"

    def compute_log_density(self, y: Floats, fitted: Floats) -> Floats:
        log_odds = fitted - np.log(self.shape)
        constant = special.betaln(y + 1, self.shape) + np.log(y + self.shape)
        return y * log_odds - (y + self.shape) * np.logaddexp(0, log_odds) - constant

    def compute_derivatives(self, y: Floats, fitted: Floats) -> tuple[Floats, Floats]:
        odds = _exponentiate(fitted) / self.shape
        return (y - self.shape * odds) / (1 + odds), (y + self.shape) * odds / (1 + odds) ** 2

    def compute_excess_variance(self, mean: Floats, variance: Floats) -> Floats:
        log_ratio = np.minimum(variance, _MAX_LOG_MEAN) + np.log1p(1 / self.shape)
        return _compute_expected_count(mean, variance) * np.expm1(log_ratio)

    def learn_parameters(self, cavity: RowCavity, learn_variance: bool) -> Self:
        """One bounded Newton step in the log of the shape, on the leave-one-out likelihood."""
        if not self.learn_shape:
            return self

        def compute_log_evidence(cavity: RowCavity, log_factor: float) -> float:
            likelihood = replace(self, shape=self.shape * np.exp(log_factor))
            terms = likelihood._build_quadrature(cavity.y, cavity.mean, cavity.total_variance)[1]
            return float(cavity.frequency @ special.logsumexp(terms, axis=1))

        lower, center, upper = reduce_rows(
            lambda rows: tuple(compute_log_evidence(rows, step) for step in (-0.1, 0.0, 0.1)),
            cavity,
        )
        slope, curvature = (upper - lower) / 0.2, (2 * center - lower - upper) / 0.01
        # Where the evidence is flat, as it is toward Poisson counts, the shape stays.
        step = np.clip(slope / max(curvature, 1.0), -2, 2)
        log_shape = np.clip(np.log(self.shape) + step, *_LOG_SHAPE_RANGE)
        return replace(self, shape=float(np.exp(log_shape)))


def _exponentiate(fitted: Floats) -> Floats:
    return np.exp(np.clip(fitted, -_MAX_LOG_MEAN, _MAX_LOG_MEAN))


def _compute_expected_count(mean: Floats, variance: Floats) -> Floats:
    return _exponentiate(mean + np.minimum(variance, _MAX_MEAN_VARIANCE) / 2)
