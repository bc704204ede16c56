"""A posterior covariance in the form that prediction needs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from polyamp.arrays import Floats, Ints, split_rows
from polyamp.bases import Basis
from polyamp.schema import RecordSchema


@dataclass(frozen=True)
class PosteriorCovariance:
    """The posterior variance of the fitted value at a row.

    With φ the terms of ``(x - origin) / scale`` minus ``center``, it is
    ``level + diagonal · φ² + sign * |factor @ φ[block]|²``.

    Attributes
    ----------
    center, diagonal : arrays of shape (terms,)
    level : float
    block : integer array of shape (block,)
    factor : array of shape (rank, block)
    sign : float
        1 or -1.
    """

    schema = RecordSchema("Uncertainty", "center", "level", "diagonal", "block", "factor", "sign")

    center: Floats
    level: float
    diagonal: Floats
    block: Ints
    factor: Floats
    sign: float

    @classmethod
    def from_factor(cls, diagonal: Floats, factor: Floats, sign: float = 1.0) -> Self:
        """The covariance of centred columns, whose factor covers the leading terms."""
        return cls(np.zeros(len(diagonal)), 0.0, diagonal, np.arange(factor.shape[1]), factor, sign)

    def draw_deviations(self, count: int, rng: np.random.Generator) -> Floats:
        """Gaussian draws of the coefficients minus their mean, shape (terms, count)."""
        std, draws = np.sqrt(self.diagonal), rng.standard_normal((len(self.diagonal), count))
        if self.sign > 0:
            draws *= std[:, None]
            draws[self.block] += self.factor.T @ rng.standard_normal((len(self.factor), count))
            return draws
        # With B = factor / std, the covariance of the draws must become I - BᵀB.
        whitened = self.factor / np.where(std > 0, std, np.inf)[self.block]
        _, singular, directions = np.linalg.svd(whitened, full_matrices=False)
        shrinkage = 1 - np.sqrt(np.maximum(1 - singular**2, 0))
        draws[self.block] -= (directions.T * shrinkage) @ (directions @ draws[self.block])
        return std[:, None] * draws

    def compute_variance_bound(self, Z: Floats, basis: Basis) -> Floats:
        """An upper bound on `compute_variance`, which is far cheaper for monomials."""
        largest = self.diagonal.max() + (self.sign > 0) * np.vdot(self.factor, self.factor)
        length = basis.compute_norm_bound(Z) + np.linalg.norm(self.center)
        return self.level + largest * length**2

    def compute_quadratic_form(self, weights: Floats) -> Floats:
        """The variance of ``weights @ coef``, for weights of shape (functionals, terms)."""
        mapped = weights[:, self.block] @ self.factor.T
        return np.maximum(weights**2 @ self.diagonal + self.sign * np.vecdot(mapped, mapped), 0.0)

    def compute_variance(self, Z: Floats, basis: Basis) -> Floats:
        """The variance at standardised rows, shape (rows,); infinite if it overflows."""
        result = np.full(len(Z), self.level)
        outside = self.diagonal.copy()
        outside[self.block] = 0
        if outside.any():
            shift = outside * self.center
            result += basis.evaluate_squares(Z, outside) + shift @ self.center
            result -= basis.evaluate_function(Z, 2 * shift)
        if len(self.block):
            center, diagonal = self.center[self.block], self.diagonal[self.block]
            for rows in split_rows(len(Z), len(self.block)):
                values = basis.compute_columns(Z[rows], self.block)
                values -= center
                mapped = self.factor @ values.T
                result[rows] += self.sign * np.einsum("ij,ij->j", mapped, mapped)
                if diagonal.any():
                    result[rows] += np.square(values, out=values) @ diagonal
        return np.where(np.isnan(result), np.inf, np.maximum(result, self.level))
