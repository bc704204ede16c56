"""Prediction from the result of a fit. It needs neither scikit-learn nor Numba."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import log_expit, ndtri, softmax

from polyamp.arrays import Floats, Ints
from polyamp.errors import check_level
from polyamp.likelihoods.binary import Binary
from polyamp.posterior.extrapolation import control_extrapolation
from polyamp.posterior.result import FitResult
from polyamp.preprocessing.features import Features

if TYPE_CHECKING:
    from polyamp.preprocessing.imputation import MissingPattern

_BATCH_CELLS = 2**21  # feature values that are worked on at a time


class Batch(NamedTuple):
    """Standardized rows, with the index and the pattern of those that had missing values."""

    Z: Floats
    incomplete_rows: Ints = np.zeros(0, dtype=int)
    pattern: MissingPattern | None = None


class FittedValues(NamedTuple):
    """The posterior of the fitted value at some rows. Arrays have shape (rows,)."""

    mean: Floats
    variance: Floats
    imputation_variance: Floats
    lowest_mean: Floats
    """The lower of the unmodified and the held mean, which differ at high-leverage rows."""
    highest_mean: Floats


class PredictiveDistribution:
    """The distribution of a new target at some rows."""

    def __init__(self, fit: FitResult, fitted: FittedValues, hold: bool = False) -> None:
        self.fit, self.fitted = fit, fitted
        self._scale = np.interp(fitted.mean, *fit.noise_scale) if fit.noise_scale.size else 1.0
        # Scaling the noise is scaling the whole distribution, with a smaller fitted variance.
        self._variance = (fitted.variance + fitted.imputation_variance) / self._scale**2
        # Under a link the variance moves the mean, so a held row has that of the row it is held at.
        bound = fit.max_predictive_variance if hold else np.inf
        self.held_variance = np.minimum(fitted.variance, bound) + fitted.imputation_variance

    @property
    def mean(self) -> Floats:
        """Shape (rows,)."""
        return self.fit.likelihood.compute_predictive_moments(self.fitted.mean, self.held_variance)[
            0
        ]

    @property
    def std(self) -> Floats:
        """With the noise. For Student-t noise, half the central 68% interval."""
        _, std = self.fit.likelihood.compute_predictive_moments(self.fitted.mean, self._variance)
        is_quantile = np.isfinite(self.fit.noise_df)
        std *= self._scale * (self._get_level_scale(0.68) if is_quantile else 1.0)
        # At a high-leverage row the two means are equally plausible.
        gap = (self.fitted.highest_mean - self.fitted.lowest_mean) * self.fit.likelihood.is_additive
        return np.hypot(std, gap / 2)

    def compute_interval(self, level: float) -> Floats:
        """The interval that holds a new target with probability ``level``, shape (rows, 2)."""
        check_level(level)
        means = np.array([self.fitted.lowest_mean, self.fitted.highest_mean])
        if not self.fit.likelihood.is_additive:
            lower, upper = self.fit.likelihood.compute_interval(means, self._variance, level)
            return np.column_stack([lower.min(axis=0), upper.max(axis=0)])
        offsets = self.fit.likelihood.compute_interval(np.zeros(()), self._variance, level)
        return (means + self._scale * self._get_level_scale(level) * np.array(offsets)).T

    def _get_level_scale(self, level: float) -> float:
        if not self.fit.interval_scale.size:
            return 1.0
        # Interpolating the scaled quantile, and not its factor, keeps the intervals nested.
        levels, factors = self.fit.interval_scale
        knots = ndtri((1 + levels) / 2)
        quantile = np.clip(ndtri((1 + level) / 2), knots[0], knots[-1])
        return float(np.interp(quantile, knots, knots * factors) / quantile)


def predict_mean(
    fit: FitResult, X: Floats, hold: bool = True, offset: Floats | float = 0.0
) -> Floats:
    """The mean of a new target at each row. ``hold`` turns extrapolation control on."""
    if fit.likelihood.is_additive:
        return compute_fitted_values(fit, X, hold, with_variance=False).mean
    return predict_distribution(fit, X, hold, offset).mean


def predict_distribution(
    fit: FitResult, X: Floats, hold: bool = True, offset: Floats | float = 0.0
) -> PredictiveDistribution:
    """The distribution of a new target. Its width is that of each row as it was given.

    ``offset`` is added to the fitted values: for counts it is the log of the exposure.
    """
    fitted = compute_fitted_values(fit, X, hold, with_truncation=True)
    for values in (fitted.mean, fitted.lowest_mean, fitted.highest_mean):
        values += offset
    return PredictiveDistribution(fit, fitted, hold)


def predict_log_odds(fits: Sequence[FitResult], X: Floats, hold: bool = True) -> Floats:
    """The predictive log odds of class 1 under each binary fit, shape (rows, fits)."""
    log_odds = np.empty((len(X), len(fits)))
    for column, fit in zip(log_odds.T, fits, strict=True):
        assert isinstance(fit.likelihood, Binary)
        distribution = predict_distribution(fit, X, hold)
        column[:] = fit.likelihood.compute_log_odds(
            distribution.fitted.mean, distribution.held_variance
        )
    return log_odds


def predict_probabilities(fits: Sequence[FitResult], X: Floats, hold: bool = True) -> Floats:
    """Shape (rows, classes), from one fit for two classes or else one fit a class."""
    log_odds = predict_log_odds(fits, X, hold)
    log_odds = np.hstack([-log_odds, log_odds]) if len(fits) == 1 else log_odds
    return softmax(log_expit(log_odds), axis=1)


def impute_rows(fit: FitResult, X: Floats) -> tuple[Floats, Floats]:
    """``X`` with its missing values imputed, and each row's imputation variance."""
    batches = iterate_batches(fit.features, X)
    variances = [_compute_imputation_variance(fit, batch) for batch in batches]
    return fit.features.impute_missing(X), np.concatenate(variances)


def iterate_batches(features: Features, X: Floats, dtype: Any = np.float64) -> Iterator[Batch]:
    """The rows of ``X``, imputed and standardized in ``dtype``, a bounded number at a time."""
    step = max(_BATCH_CELLS // X.shape[1], 1)
    for start in range(0, max(len(X), 1), step):
        rows = np.ascontiguousarray(X[start : start + step], dtype=float)
        imputed = features.impute_missing(rows)
        Z = features.standardize_rows(imputed).astype(dtype, copy=False)
        if imputed is rows:
            yield Batch(Z)
            continue
        from polyamp.preprocessing.imputation import MissingPattern  # Numba is slow to import

        index = np.flatnonzero((missing := np.isnan(rows)).any(axis=1))
        yield Batch(Z, index, MissingPattern(missing[index], features.covariance))


def compute_fitted_values(
    fit: FitResult,
    X: Floats,
    hold: bool = False,
    with_variance: bool = True,
    with_truncation: bool = False,
) -> FittedValues:
    """The posterior of the fitted value. Without ``with_variance`` only its mean is valid.

    ``with_truncation`` adds `Basis.compute_truncation_variance`, which applies to new rows.
    """
    batches = iterate_batches(fit.features, X)
    parts = [evaluate_batch(fit, batch, hold, with_variance, with_truncation) for batch in batches]
    return FittedValues(*np.hstack(parts))


def evaluate_batch(
    fit: FitResult,
    batch: Batch,
    hold: bool = False,
    with_variance: bool = True,
    with_truncation: bool = False,
) -> Floats:
    """`compute_fitted_values` on one batch, shape (fields, rows)."""
    Z, bound = batch.Z, fit.max_predictive_variance
    result, hold = np.zeros((len(FittedValues._fields), len(Z))), hold and bool(np.isfinite(bound))
    mean, variance, imputation_variance, lowest, highest = result
    with np.errstate(over="ignore", invalid="ignore"):
        mean[:] = lowest[:] = highest[:] = fit.evaluate_function(Z)
        if with_variance:
            variance[:] = fit.covariance.compute_variance(Z, fit.basis)
            imputation_variance[:] = _compute_imputation_variance(fit, batch)
        elif hold:
            uncertain = ~(fit.covariance.compute_variance_bound(Z, fit.basis) <= bound)
            if uncertain.any():
                variance[uncertain] = fit.covariance.compute_variance(Z[uncertain], fit.basis)
        if hold and (far := variance > bound).any():
            controlled, held = control_extrapolation(fit, Z[far], mean[far], variance[far])
            unmodified = np.where(np.isfinite(mean[far]), mean[far], held)
            lowest[far], highest[far] = np.sort([held, unmodified], axis=0)
            mean[far] = controlled
        if with_truncation:
            variance += fit.basis.compute_truncation_variance(Z)
    return result


def _compute_imputation_variance(fit: FitResult, batch: Batch) -> Floats:
    variance, (Z, rows, pattern) = np.zeros(len(batch.Z)), batch
    if pattern is None:
        return variance
    if fit.basis.is_polynomial:
        coef = fit.standardized_coef
        gradient = fit.basis.compute_gradient(Z[rows], coef)
        variance[rows] = pattern.compute_imputation_error(gradient, fit.basis.compute_hessian(coef))
    else:
        # A Taylor expansion at the imputed value says little of a function that bends often.
        imputed, errors = fit.evaluate_function(Z[rows]), pattern.iterate_imputation_errors()
        squares = [(fit.evaluate_function(Z[rows] + error) - imputed) ** 2 for error in errors]
        variance[rows] = np.mean(squares, axis=0)
    return variance
