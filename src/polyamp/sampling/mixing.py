"""Quick measures of mixing, by batch means, which steer a run."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyamp.arrays import Flags, Floats

MIN_CHECKED_INCLUSION = 0.05  # rarer terms have too few nonzero draws to diagnose
MIN_MEASURED_DRAWS = 100  # a shorter run can't measure mixing
MAX_R_HAT = 1.01  # as Vehtari et al. (2021) recommend
_BATCH_COUNT = 16


def find_checked_terms(draws: NDArray[Any]) -> Flags:
    """The terms that are nonzero in over 5% of some chain's draws, from (chain, draw, term)."""
    return (np.count_nonzero(draws, axis=1) > MIN_CHECKED_INCLUSION * draws.shape[1]).any(axis=0)


def estimate_autocorrelation_time(coef: Floats) -> float:
    """The longest autocorrelation time of (chain, draw, term). Stuck chains give 10 batches."""
    fraction = _compute_between_fraction(coef, _BATCH_COUNT)
    return fraction / max(1 - fraction, 0.1) * (coef.shape[1] // _BATCH_COUNT)


def has_mixed(coef: Floats) -> bool:
    """Whether split R-hat, without rank normalisation, is safely low for a run of this length."""
    draw_count = coef.shape[1]
    r_hat_squared = 1 / max(1 - _compute_between_fraction(coef, 2), 1e-9) - 2 / draw_count
    return r_hat_squared <= (1 + max(0.8 * (MAX_R_HAT - 1), 8 / draw_count)) ** 2


def _compute_between_fraction(coef: Floats, batch_count: int) -> float:
    """The largest fraction of a coefficient's or indicator's variance that is between batches."""
    length = coef.shape[1] // batch_count
    values = coef[:, : length * batch_count]
    largest = 0.0
    for series in (values, values != 0):
        total = series.var(axis=(0, 1))
        means = series.reshape(len(coef) * batch_count, length, len(total)).mean(axis=1)
        fractions = means.var(axis=0, ddof=1)[total > 0] / total[total > 0]
        largest = max(largest, fractions.max(initial=0.0))
    return largest
