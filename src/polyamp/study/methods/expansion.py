"""What the baselines share: mean imputation, and the expanded matrix, standardised."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from polyamp.arrays import Floats
from polyamp.bases.monomial import MonomialBasis
from polyamp.study.methods.base import DeclinedError, Estimate, Polynomial, Task
from polyamp.study.problems import Problem

MEMORY_LIMIT = 8e9  # bytes; the same on every machine, so that results are too
_ROUND_OFF = 1e-12


def check_memory(n_numbers: float) -> None:
    """Decline a job that would hold more numbers than the limit allows."""
    if 8 * n_numbers > MEMORY_LIMIT:
        raise DeclinedError(
            f"It would need {8 * n_numbers / 1e9:,.1f} GB for the expanded matrix and its work "
            f"arrays. The limit is {MEMORY_LIMIT / 1e9:g} GB."
        )


def average_columns(X: Floats) -> Floats:
    """Each column's mean over the cells that it has; zero if it has none."""
    return np.nansum(X, axis=0) / np.maximum(np.count_nonzero(~np.isnan(X), axis=0), 1)


def impute_means(X: Floats, means: Floats) -> Floats:
    """``X`` with each NaN set to its column's mean."""
    return np.where(np.isnan(X), means, X)


@dataclass(frozen=True)
class Scaling:
    """The way from coefficients of the standardised expansion back to the user's polynomial.

    A table's features are centred before they are expanded, as in a scikit-learn pipeline.
    Generated features keep their origin: the truth is sparse there, which helps LASSO.
    """

    basis: MonomialBasis
    means: Floats
    origin: Floats
    unit: Floats
    center: Floats
    std: Floats
    target_mean: float

    @classmethod
    def expand_problem(cls, problem: Problem, basis: MonomialBasis) -> tuple[Self, Floats, Floats]:
        """The scaling, the matrix in Fortran order, and the centred target.

        Columns have mean 0 and variance 1, or are all zero if they were constant.
        """
        means = average_columns(problem.X)
        X = impute_means(problem.X, means)
        origin = means if problem.f_test is None else np.zeros_like(means)
        unit = _compute_std(X - means, means)
        matrix = basis.compute_columns((X - origin) / unit)
        center = matrix.mean(axis=0)
        matrix -= center
        std = _compute_std(matrix, center)
        matrix /= std
        target_mean = float(problem.y.mean())
        return (
            cls(basis, means, origin, unit, center, std, target_mean),
            matrix,
            problem.y - target_mean,
        )

    def to_polynomial(self, weights: Floats) -> Polynomial:
        """The raw coefficients of the fit that has these weights on the matrix's columns."""
        coef, intercept = self._unscale_weights(weights)
        coef, shifted = self.basis.to_raw(
            coef / self.basis.multiply_factors(self.unit), np.asarray(intercept), self.origin
        )
        return Polynomial(self.basis, coef, float(shifted))

    def to_estimate(self, weights: Floats, **fields: Any) -> Estimate:
        """That fit as an estimate. It predicts from the scaled features, which loses no digits."""
        coef, intercept = self._unscale_weights(weights)

        def predict(X: Floats) -> Floats:
            scaled = (impute_means(X, self.means) - self.origin) / self.unit
            return self.basis.evaluate_function(scaled, coef) + intercept

        return Estimate(predict, self.to_polynomial(weights), **fields)

    def _unscale_weights(self, weights: Floats) -> tuple[Floats, float]:
        coef = weights / self.std
        return coef, self.target_mean - float(self.center @ coef)


def fit_best_degree(
    problem: Problem, task: Task, fit: Callable[[Problem, MonomialBasis], tuple[float, Estimate]]
) -> Estimate:
    """Fit the task's degree, or the one of least cross-validated error, which ``fit`` returns.

    The degrees tried are those that ``AMPRegressor(degree="auto")`` may choose from.
    """
    if task.degree != "auto":
        return fit(problem, task.get_basis(problem))[1]
    from polyamp.fitting.degree import list_degree_bases

    fits, message = [], ""
    for basis in list_degree_bases(problem.feature_names, task.interaction_only):
        try:
            fits.append(fit(problem, basis))
        except DeclinedError as reason:
            if not fits:
                raise
            message = f"Degree {basis.degree} was not tried. {reason}"
            break
    best = min(fits, key=lambda pair: pair[0])[1]
    return replace(best, message=best.message or message)


def _compute_std(centered: Floats, means: Floats) -> Floats:
    """Standard deviations. A constant column's is infinite, so that it divides to zero."""
    std = np.sqrt(np.einsum("ij,ij->j", centered, centered) / len(centered))
    return np.where(std > _ROUND_OFF * np.abs(means), std, np.inf)
