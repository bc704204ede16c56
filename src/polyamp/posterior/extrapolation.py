"""Predictions at high-leverage rows, where a polynomial may be right or may run away."""

import numpy as np

from polyamp.arrays import Floats
from polyamp.posterior.result import FitResult

_BISECTIONS = 24  # on the log of the contraction, which they find to about 1e-6
# A straight trend continues once it exceeds one posterior standard deviation, and a curved one
# once it exceeds this many. On real tables, curvature is mostly a local fit to a function that
# levels off, and up to 4.5 deviations it pointed the wrong way.
_CURVATURE_DEVIATIONS = 5
# A trend continues in full below the first value of each pair, and not at all above the second.
# A row's squared Mahalanobis distance over its summed squared z-scores. It is near 1 for rows that
# follow the training correlations, and large when one feature was recorded wrongly.
_CORRELATION_VIOLATION = (2.0, 4.0)
# Its largest z-score. The first is twelve times the range of evenly spread training values.
_Z_SCORE = (40.0, 80.0)


def control_extrapolation(
    fit: FitResult, Z: Floats, mean: Floats, variance: Floats
) -> tuple[Floats, Floats]:
    """The prediction at standardized high-leverage rows, and the held value that it starts from.

    The held value is the function's at the row moved toward the centre, until its variance is
    within the bound. The unmodified ``mean`` differs from that by d. If the row is a plausible
    observation, the part of d that exceeds its own uncertainty is added back.
    """
    center = fit.features.standardize_rows(fit.features.mean)
    # A feature that was constant has no effect in the model, however far out it is.
    offset = (Z - center) * ~fit.features.constant
    contraction = _find_contraction(fit, center, offset)
    step = contraction[:, None] * offset
    held, opposite = fit.evaluate_function(center + step), fit.evaluate_function(center - step)
    difference = mean - held
    curved = difference - (held - opposite) / 2 * (1 / contraction - 1)
    square = difference**2 + 1e-300
    required = 1 + (_CURVATURE_DEVIATIONS**2 - 1) * np.minimum(curved**2 / square, 1)
    # The requirement fades out at twice its deviations, so that it does not bias a certain trend.
    margin = np.sqrt(square / (required * variance)) - 1
    support = np.clip(np.minimum(1 - variance / square, margin), 0, 1)
    fraction = support * _compute_plausibility(offset, fit.features.covariance)
    return held + np.where(fraction > 0, fraction * difference, 0.0), held


def _find_contraction(fit: FitResult, center: Floats, offset: Floats) -> Floats:
    """The factor on each offset at which the fitted value's variance reaches the bound."""
    inside, outside = -np.log(1e3 + 1e3 * np.abs(offset).max(axis=1)), np.zeros(len(offset))
    for _ in range(_BISECTIONS):
        middle = (inside + outside) / 2
        rows = center + np.exp(middle)[:, None] * offset
        within = fit.covariance.compute_variance(rows, fit.basis) <= fit.max_predictive_variance
        inside, outside = np.where(within, middle, inside), np.where(within, outside, middle)
    return np.exp(inside)


def _compute_plausibility(offset: Floats, covariance: Floats) -> Floats:
    """From 1 for a row that continues the training rows, to 0 for a likely recording error."""
    largest = np.abs(offset).max(axis=1)
    plausibility = np.interp(largest, _Z_SCORE, (1, 0))
    if len(covariance) < offset.shape[1]:
        return plausibility
    direction = offset / largest[:, None]
    distance = np.vecdot(direction, np.linalg.solve(covariance, direction.T).T)
    violation = distance / np.vecdot(direction, direction)
    return plausibility * np.interp(violation, _CORRELATION_VIOLATION, (1, 0))
