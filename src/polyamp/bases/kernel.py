"""Linear terms, and Nyström features of a Matérn kernel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import blas, lapack
from scipy.special import ndtri

from polyamp.arrays import Floats, Ints
from polyamp.bases.base import Basis
from polyamp.bases.matern import KernelInputs, MaternKernel
from polyamp.bases.warping import InputWarp
from polyamp.schema import RecordSchema

"""Rows times terms up to which a fit holds the columns in memory, in 0.8 GB."""
_DEFAULT_CENTER_COUNT = 100
_PAIR_CHUNK_CELLS = 2**17  # the kernel's eight work arrays then fit a processor's cache
_ROUND_OFF = 1e-12  # of the kernel's largest value; a smaller pivot is round-off


@dataclass(frozen=True, eq=False)
class KernelBasis(Basis):
    """Each feature, and one term for each centre.

    The kernel terms are ``whitening @ kernel(centers, z)``. With independent standard Gaussian
    coefficients, their sum has the kernel as its covariance at the centres, and nearly so between
    them. ``basis="kernel"`` learns the kernel and picks the centres. Without them, `for_features`
    takes unit length scales and a Gaussian Latin hypercube.

    Attributes
    ----------
    warp : InputWarp
    kernel : MaternKernel
    centers : array of shape (centres, features)
        Standardized rows.
    whitening : array of shape (centres, centres)
        The inverse of the lower Cholesky factor of the kernel matrix of the centres.
    coef_variance : float
        The prior variance of a kernel term's coefficient.
    mean_residual : float
        The mean of `compute_residual` over the training rows.
    """

    schema = RecordSchema(
        "KernelBasis",
        "n_features",
        "warp",
        "kernel",
        "centers",
        "whitening",
        "coef_variance",
        "mean_residual",
    )

    is_nonparametric = True
    has_costly_columns = True

    warp: InputWarp = field(default=None, repr=False)  # type: ignore[assignment]
    kernel: MaternKernel = field(default=None, repr=False)  # type: ignore[assignment]
    centers: Floats = field(default_factory=lambda: np.zeros((0, 0)), repr=False)
    whitening: Floats = field(default_factory=lambda: np.zeros((0, 0)), repr=False)
    coef_variance: float = 0.0
    mean_residual: float = 0.0

    __eq__, __hash__ = object.__eq__, object.__hash__  # the inherited ones ignore the arrays

    @classmethod
    def from_rows(
        cls, warp: InputWarp, kernel: MaternKernel, Z: Floats, max_count: int, tolerance: float
    ) -> Self:
        """Pick centres among ``Z`` by pivoted Cholesky, until no row has more variance left."""
        basis = cls(Z.shape[1], warp, kernel, Z)
        matrix = basis._compute_kernel(Z)
        # Rows of equal variance would otherwise be ordered by round-off.
        matrix.flat[:: len(Z) + 1] *= np.linspace(1 + _ROUND_OFF / 10, 1, len(Z))
        tolerance = max(tolerance, _ROUND_OFF * matrix.diagonal().max())
        lower, pivots, rank, _ = lapack.dpstrf(matrix.T, tolerance, lower=1, overwrite_a=1)
        rank = min(rank, max_count)
        whitening, _ = lapack.dtrtri(np.tril(lower[:rank, :rank]), lower=1)
        return replace(basis, centers=Z[pivots[:rank] - 1], whitening=whitening)

    def for_features(self, names: Sequence[str]) -> Self:
        count = len(names)
        if self.n_features == count:
            return self
        if len(self.centers):
            raise ValueError(f"The basis was learned on {self.n_features} features, not {count}.")
        quantiles = ndtri((np.arange(_DEFAULT_CENTER_COUNT) + 0.5) / _DEFAULT_CENTER_COUNT)
        Z = np.random.default_rng(0).permuted(np.tile(quantiles[:, None], count), axis=0)
        ones, share = np.ones(count), np.full(count, 1 / (count + 1))
        kernel = MaternKernel(share, share, ones, ones, np.sqrt(share), share, 1.0, 1.0, 0.0)
        return self.from_rows(InputWarp.from_rows(Z, np.ones(len(Z))), kernel, Z, len(Z), 0.0)

    @property
    def term_count(self) -> int:
        return self.n_features + len(self.centers)

    @cached_property
    def factors(self) -> Ints:  # type: ignore[override]
        count = self.n_features
        factors = np.tile(np.arange(count), (len(self), 1))
        factors[:count] = count
        factors[:count, 0] = np.arange(count)
        return factors

    @property
    def group_names(self) -> tuple[str, ...]:
        return ("linear", "kernel")

    @property
    def group(self) -> Ints:
        return (np.arange(len(self)) >= self.n_features).astype(np.intp)

    def get_term_names(self, features: Sequence[str], index: Ints | None = None) -> list[str]:
        prefix = "kernel"
        while any(name.startswith(f"{prefix}[") for name in features):
            prefix += "_"
        names = [*features, *(f"{prefix}[{center}]" for center in range(len(self.centers)))]
        return names if index is None else [names[term] for term in index]

    def get_term_scale(self, feature_scale: Floats) -> Floats:
        return np.append(feature_scale, np.ones(len(self.centers)))

    def compute_columns(self, Z: Floats, index: Ints | slice = slice(None)) -> Floats:
        matrix = self._compute_kernel(Z)
        whitened = blas.dtrmm(1.0, self.whitening, matrix.T, lower=1, overwrite_b=1).T
        return np.hstack([Z, whitened])[:, index]

    def evaluate_function(self, Z: Floats, coef: Floats) -> Floats:
        values, weights = Z @ coef[: self.n_features], coef[self.n_features :] @ self.whitening
        for rows, inputs in self._iterate_inputs(Z):
            values[rows] += self.kernel.compute_parts(inputs, self._center_inputs).matrix @ weights
        return values

    def evaluate_terms(self, Z: Floats, coef: Floats, index: Ints) -> Floats:
        return self.evaluate_function(Z, np.bincount(index, coef[index], len(self)))

    def compute_norm_bound(self, Z: Floats) -> Floats:
        return np.sqrt(np.vecdot(Z, Z) + self.kernel.compute_diagonal(self._transform(Z)))

    def compute_residual(self, Z: Floats) -> Floats:
        """The kernel's variance at each row, less the part that the terms represent."""
        explained = self.evaluate_squares(Z, self.group.astype(float))
        return self.kernel.compute_diagonal(self._transform(Z)) - explained

    def compute_truncation_variance(self, Z: Floats) -> Floats:
        # The noise variance already includes the mean over the training rows.
        return self.coef_variance * np.maximum(self.compute_residual(Z) - self.mean_residual, 0)

    @cached_property
    def _center_inputs(self) -> KernelInputs:
        return self._transform(self.centers)

    def _transform(self, Z: Floats) -> KernelInputs:
        return KernelInputs(self.warp.transform(Z), self.warp.clip(Z))

    def _iterate_inputs(self, Z: Floats) -> Iterator[tuple[slice, KernelInputs]]:
        warped, clipped = self._transform(Z)
        step = _PAIR_CHUNK_CELLS // len(self.centers) + 1
        for start in range(0, len(Z), step):
            rows = slice(start, start + step)
            yield rows, KernelInputs(warped[rows], clipped[rows])

    def _compute_kernel(self, Z: Floats) -> Floats:
        matrix = np.empty((len(Z), len(self.centers)))
        for rows, inputs in self._iterate_inputs(Z):
            matrix[rows] = self.kernel.compute_parts(inputs, self._center_inputs).matrix
        return matrix
