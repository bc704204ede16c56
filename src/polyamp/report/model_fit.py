"""Does the model fit? Statistics of the observed rows against those of posterior replicates."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xarray as xr

from polyamp.arrays import Floats

_MIN_DEVIATIONS = 3.5  # of the replicates' statistic; false alarms are then near 1%
_MIN_ROWS = 12  # three in each quartile


class Discrepancy(NamedTuple):
    """A statistic of the targets, the least excess of it that matters, and what then to say."""

    compute: Callable[[Floats, Floats], Floats]
    min_excess: float
    finding: str
    next_step: str


def _compute_log_scale_ratio(y: Floats, fitted: Floats) -> Floats:
    quartiles = np.array_split(np.abs(y - fitted)[:, np.argsort(fitted)], 4, axis=1)
    return np.log((quartiles[-1].mean(axis=1) + 1e-300) / (quartiles[0].mean(axis=1) + 1e-300))


def _compute_explained_fraction(y: Floats, fitted: Floats) -> Floats:
    """The fraction of the residual variance that the fitted value's square and cube explain."""
    basis, _ = np.linalg.qr(
        np.vander((fitted - fitted.mean()) / (fitted.std() or 1), 4, increasing=True)
    )
    residual = y - fitted
    return np.square(residual @ basis[:, 2:]).sum(axis=1) / (np.vecdot(residual, residual) + 1e-300)


def _compute_log_tail_ratio(y: Floats, fitted: Floats) -> Floats:
    median, tail = np.quantile(np.abs(y - fitted), [0.5, 0.99], axis=1) + 1e-300
    return np.log(tail / median)


def _compute_negative_fraction(y: Floats, fitted: Floats) -> Floats:
    """Negated, so that replicates below zero give an excess when no observed target is."""
    return -(y < 0).mean(axis=1) * (y[0] >= 0).all()


_BASIS_STEP = "Try basis='auto' or a higher degree."
_FUNNEL_STEP = (
    "The posterior does not model this change in the noise: fit a transformed target, such as its "
    "logarithm, or for counts use noise='negative_binomial'."
)
_DISCREPANCIES = (
    Discrepancy(
        _compute_explained_fraction,
        0.02,
        "the residuals bend with the fitted value",
        _BASIS_STEP,
    ),
    Discrepancy(
        _compute_log_scale_ratio, np.log(1.3), "the noise grows with the fitted value", _FUNNEL_STEP
    ),
    Discrepancy(
        lambda y, fitted: -_compute_log_scale_ratio(y, fitted),
        np.log(1.3),
        "the noise shrinks as the fitted value grows",
        _FUNNEL_STEP,
    ),
    Discrepancy(
        _compute_log_tail_ratio,
        np.log(1.25),
        "the residuals have heavier tails than the model's",
        "Look at the largest residuals, and try noise='student_t'.",
    ),
    Discrepancy(
        _compute_negative_fraction,
        0.01,
        "it predicts negative values of a target that has none",
        "To keep predictions positive, fit the target's logarithm.",
    ),
)


def find_discrepancies(check: xr.Dataset) -> list[Discrepancy] | None:
    """The ways in which the rows differ from the replicates; None if they are too few to tell."""
    if check.sizes["row"] < _MIN_ROWS:
        return None
    y = np.vstack([check["observed"].values, check["replicate_y"].transpose(..., "row").values])
    found = []
    for discrepancy in _DISCREPANCIES:
        observed, *replicated = discrepancy.compute(y, check["fitted"].values)
        excess = observed - np.mean(replicated)
        if excess > max(_MIN_DEVIATIONS * np.std(replicated), discrepancy.min_excess):
            found.append(discrepancy)
    if found and np.isin(y, (0, 1)).all():  # a class's probability determines its noise
        return [
            found[0]._replace(finding="its probabilities are not calibrated", next_step=_BASIS_STEP)
        ]
    return found
