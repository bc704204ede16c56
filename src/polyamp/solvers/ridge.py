"""Ridge regression at its best penalty, from one eigendecomposition.

It has no local optima, so it shows when a learned sparse prior has stopped at one.
"""

from typing import NamedTuple

import numpy as np

from polyamp.operators.design import Design
from polyamp.solvers.base import MIN_RESIDUAL_FRACTION, compute_gcv_error
from polyamp.solvers.grouped import GroupedSystem

_PENALTIES = np.logspace(-12, 1, 40)  # times the largest eigenvalue; lower is round-off


class RidgeFit(NamedTuple):
    """The fit at the penalty of least GCV error."""

    gcv_error: float
    noise_variance: float
    coef_sum_of_squares: float


def fit_ridge(design: Design, system: GroupedSystem | None = None) -> RidgeFit:
    """Fit on the smaller side of the design, for about the cost of five EP steps.

    A wide design's ``system`` supplies A Aᵀ, with its scales on the columns.
    """
    target = design.target
    if len(design) <= len(target):
        eigenvalue, vectors = np.linalg.eigh(design.gram)
        squares = np.square(design.correlation @ vectors)
    else:
        if system is None:
            columns = design.compute_columns()
            eigenvalue, vectors = np.linalg.eigh(columns @ columns.T)
        else:
            with system.use_blas_threads():
                eigenvalue, vectors = np.linalg.eigh(system.sum_grams(np.ones(len(system.size))))
        squares = eigenvalue * np.square(target @ vectors)
    penalty = eigenvalue[-1] * _PENALTIES[:, None]
    inverse = 1 / (eigenvalue + penalty)
    rss = np.maximum(target @ target - (inverse + penalty * inverse**2) @ squares, 0)
    dof = inverse @ eigenvalue
    errors = {
        index: compute_gcv_error(rss[index], dof[index], design.n)
        for index in np.flatnonzero(1 - dof / design.n > MIN_RESIDUAL_FRACTION)
    }
    best = min(errors, key=errors.__getitem__)
    return RidgeFit(errors[best], rss[best] / (design.n - dof[best]), inverse[best] ** 2 @ squares)
