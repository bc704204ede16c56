"""Leave-one-out predictions of the training rows, and the calibration that follows from them."""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import chdtri, ndtri, stdtrit

from polyamp.arrays import Floats
from polyamp.likelihoods import RowCavity
from polyamp.operators.rows import Block, Rows
from polyamp.posterior.prediction import evaluate_batch, iterate_batches
from polyamp.posterior.result import FitResult
from polyamp.priors.learning import SufficientStatistics
from polyamp.rowwise import map_rows, merge_blocks, reduce_rows

if TYPE_CHECKING:
    from polyamp.fitting.reweighting import CandidateFit

_LEVELS = np.array([0.5, 0.68, 0.8, 0.9, 0.95, 0.99])
_PRIOR_EXCEEDANCES = 5  # rows beyond a quantile at which it counts as much as the model's own
_UNCERTAIN_DOF_FACTOR = 0.8  # simulations need from 0.3 for dense signals to 1.3 for sparse ones
_MIN_BIN_SIZE = 40  # rows, of which four lie beyond the 90% quantile
_MAX_BINS = 12
_MAX_CACHED_CELLS = 2**21  # of a block, whose standardized copy then takes at most 16 MB
_SCALE_TEST_LEVEL = 0.05  # the chance that constant noise gets a varying scale
_SCREEN_TEST_LEVEL = 0.001  # the chance that it costs a large fit a pass over the rows

_MAX_DISTRIBUTED_ROWS = 2**19  # that one worker sorts; they give the 99% quantile to about 0.2%


class LeaveOneOutResult(NamedTuple):
    """Each row's cavity, and the posterior of its fitted value with the row included."""

    cavity: RowCavity
    mean: Floats
    variance: Floats


def compute_leave_one_out(
    fit: FitResult, observed: Rows, sites: Rows, noise_variance: float, dtype: Any = np.float64
) -> LeaveOneOutResult:
    """Predict each ``observed`` row from the others, for a fit of ``sites`` under this noise."""
    predictions = observed.stack_blocks(partial(_predict_block, fit=fit, dtype=dtype))
    mean, variance, imputation_variance = map_rows(np.transpose, predictions, output_count=3)
    # Of a row with a whole-number count, one observation is left out; of any other, all of it.
    count = observed.count
    site_variance = noise_variance / sites.precision / (1 if (count % 1 == 0).all() else count)
    leverage = variance / site_variance
    if not len(fit.covariance.block):
        # Independent terms give the variance at a row that the fit has not seen.
        leverage = leverage / (1 + leverage)
    inflation = 1 / (1 - np.minimum(leverage, 1 - 1e-7 if fit.basis.is_nonparametric else 0.999))
    cavity_mean = sites.y - (sites.y - mean) * inflation + observed.offset
    cavity_variance = site_variance * leverage * inflation
    y = observed.observed_y
    cavity = RowCavity(y, cavity_mean, cavity_variance, imputation_variance, count)
    return LeaveOneOutResult(cavity, mean, variance)


def compute_calibration(fit: CandidateFit) -> dict[str, Any]:
    """The fields of the selected fit's result that its leave-one-out errors determine."""
    result, design, fields = fit.result, fit.problem.design, dict[str, Any]()
    has_covariance, state = len(result.covariance.block) > 0, fit.solution.state
    if fit.problem.scaling is not None:
        # Each of the two bounds guards where the other is too tight.
        bound = 0.1 * design.sum_of_squares / design.weight
        # Independent terms of light-tailed features give no row ten times the mean variance.
        if has_covariance or 40 * state.posterior.variance.sum() / design.weight > bound:
            bound = max(bound, 4 * float(fit.leave_one_out.variance.max()))
        fields["max_predictive_variance"] = bound
    has_noise = result.noise_variance > fit.problem.round_off_variance
    is_learned = result.likelihood.is_additive and result.noise_learned and has_noise
    if is_learned and (has_covariance or _has_varying_noise(result, fit.prediction_dtype)):
        # Rows are binned by their in-sample prediction. Among rows with equal features, the
        # left-out one varies with the row's own error alone, and would sort them by it.
        cavity, prediction, _ = fit.leave_one_out
        error = np.abs(cavity.y - cavity.mean)
        vectors = error, cavity.total_variance, cavity.frequency, prediction
        sample = merge_blocks(*vectors, max_rows=_MAX_DISTRIBUTED_ROWS)
        total = cavity.frequency.sum()
        fields |= reduce_rows(_calibrate_intervals, result, state.dof, total, *sample)
        # Fitting k hyperparameters raises the left-out rows' log density by k, as in Akaike's
        # criterion. Their errors look smaller than new rows' by the factor exp(k / rows).
        statistics = SufficientStatistics(
            fit.problem.metadata, state.posterior, state.cavity_variance, state.noise_variance
        )
        dof = result.prior_learned and state.prior.count_hyperparameter_dof(statistics)
        fields["interval_scale"][1] *= np.exp(dof / design.n)
    return fields


def _calibrate_intervals(
    fit: FitResult,
    model_dof: float,
    total_count: float,
    error: Floats,
    variance: Floats,
    count: Floats,
    prediction: Floats,
) -> dict[str, Floats]:
    """Scale the noise and the intervals, so that they would have covered the left-out rows.

    The vectors may be a sample of rows whose counts sum to ``total_count``.
    """

    def compute_ratios(scale: Floats, level: float | Floats, rows: Any = ...) -> Floats:
        """Each row's error over the half-width of its interval."""
        scaled = (variance / scale**2)[rows]
        return (error / scale)[rows] / fit.likelihood.compute_interval(np.zeros(()), scaled, level)[
            1
        ]

    scale = np.ones(len(error))
    noise_scale = _fit_noise_scale(prediction, compute_ratios(scale, 0.9), count)
    if noise_scale.size:
        scale = np.interp(prediction, *noise_scale)
    # Each level has its own ratios, but they rank the rows almost alike: exactly so for Gaussians.
    rows = _find_quantiles(compute_ratios(scale, 0.9), count, _LEVELS)
    exceedances = count.sum() * (1 - _LEVELS)
    weight = exceedances / (exceedances + _PRIOR_EXCEEDANCES)
    factor = 1 + weight * (compute_ratios(scale, _LEVELS, rows) - 1)
    # A scale-free prior on the noise variance turns the Gaussian quantile into Student's.
    if fit.basis.is_nonparametric:
        model_dof = min(model_dof, total_count / 2)  # leave-one-out errors still give the scale
    residual_dof = max(total_count - 1 - model_dof, 1)
    factor *= np.sqrt(1 + _count_search_dof(fit, model_dof) / residual_dof)
    quantile = np.maximum.accumulate(factor * stdtrit(residual_dof, (1 + _LEVELS) / 2))
    interval_scale = np.array([_LEVELS, quantile / ndtri((1 + _LEVELS) / 2)])
    return {"noise_scale": noise_scale, "interval_scale": interval_scale}


def _count_search_dof(fit: FitResult, model_dof: float) -> float:
    """The degrees of freedom that learning the prior spent, which the cavities don't hold.

    A row helps to set the prior under which it is predicted. That makes its error optimistic, by
    a group's two hyperparameters and by most of what terms of uncertain inclusion have fitted.
    """
    uncertain_dof = max(model_dof - float(fit.inclusion @ fit.inclusion), 0)
    return fit.prior_learned * (2 + _UNCERTAIN_DOF_FACTOR * uncertain_dof)


def _fit_noise_scale(prediction: Floats, ratio: Floats, count: Floats) -> Floats:
    """Predictions and the factor on the noise's deviation at each, shape (2, bins).

    Each bin of predictions has the 90% quantile of its errors, shrunk toward the others'. The
    result is empty where the bins differ no more than by chance.
    """
    total = count.sum()
    n_bins = int(min(total / _MIN_BIN_SIZE, total ** (1 / 3), _MAX_BINS))
    order = np.argsort(prediction)
    bin_index = (count[order].cumsum() - count[order] / 2) * n_bins // total
    bins = np.split(order, np.flatnonzero(np.diff(bin_index)) + 1)
    if len(bins) < 2:
        return np.zeros((2, 0))
    levels, size = np.array([0.8, 0.85, 0.9, 0.95]), np.array([count[rows].sum() for rows in bins])
    quantiles = [ratio[rows][_find_quantiles(ratio[rows], count[rows], levels)] for rows in bins]
    log_quantiles = np.log(np.maximum(quantiles, 1e-3 * np.max(quantiles)))
    deviation = log_quantiles[:, 1:].mean(axis=1)
    deviation -= np.average(deviation, weights=size)
    # A quantile's variance is p (1 - p) / rows, times the squared slope of the quantile function.
    slope = np.mean(log_quantiles[:, -1] - log_quantiles[:, 0]) / (levels[-1] - levels[0])
    threshold = 0.9 * 0.1 * slope**2 * chdtri(len(bins) - 1, _SCALE_TEST_LEVEL)
    if not size @ deviation**2 > threshold:
        return np.zeros((2, 0))
    scale = np.exp(deviation * (1 - (threshold / (size @ deviation**2)) ** 2))
    centers = [np.average(prediction[rows], weights=count[rows]) for rows in bins]
    return np.array([centers, scale / np.sqrt(np.average(scale**2, weights=size))])


def _has_varying_noise(fit: FitResult, dtype: Any) -> bool:
    """Whether the residuals of a sample of rows differ in size between quartiles of prediction."""
    sample = fit.features.sample
    assert sample is not None
    prediction = np.hstack(
        [fit.evaluate_function(Z) for Z, *_ in iterate_batches(fit.features, sample.X, dtype)]
    )
    error = np.abs(sample.y - prediction)[np.argsort(prediction)]
    quartiles = np.array_split(error, min(4, len(error)))
    scatter = sum(len(part) * (part.mean() - error.mean()) ** 2 for part in quartiles)
    return bool(scatter > error.var() * chdtri(3, _SCREEN_TEST_LEVEL))


def _find_quantiles(values: Floats, count: Floats, levels: Floats) -> Floats:
    """The rows that hold the weighted quantiles at these levels."""
    order = np.argsort(values)
    return order[np.searchsorted(count[order].cumsum(), levels * count.sum() * (1 - 1e-12))]


def _predict_block(block: Block, fit: FitResult, dtype: Any) -> Floats:
    batches = block.cache.get(("batches", dtype)) or iterate_batches(fit.features, block.X, dtype)
    if block.X.size <= _MAX_CACHED_CELLS:  # each round of reweighting predicts the same rows
        batches = block.cache["batches", dtype] = list(batches)
    return np.hstack([evaluate_batch(fit, batch)[:3] for batch in batches]).T
