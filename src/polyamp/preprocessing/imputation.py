"""Missing values are imputed by their Gaussian conditional mean, given the row's other features."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from polyamp.arrays import Flags, Floats, Ints, split_rows
from polyamp.compilation import compile_kernel

_ERROR_COUNT = 16  # points that integrate a curve of a few oscillations to about a tenth
_MIN_SHARED_PATTERN = 32  # missing values in a row, from which equal patterns share one inverse
_compile_row_kernel = compile_kernel(nogil=True, error_model="numpy", fastmath={"reassoc"})


class Conditionals(NamedTuple):
    """Rows with equally many missing values, and the covariance of those given the others.

    The last axis runs over the rows, for vector instructions. It has length 1 if they share a
    pattern of missing values.
    """

    rows: Ints
    columns: Ints
    """Shape (missing, rows)."""
    covariance: Floats
    """Shape (missing, missing, rows)."""


def impute_values(
    X: Floats, mean: Floats, scale: Floats, covariance: Floats, weight: Floats
) -> tuple[Floats, Floats]:
    """Impute the NaNs in ``X``, where ``covariance`` is that of ``X / scale``.

    Returns
    -------
    imputed : array like ``X``
    imputation_covariance : array like ``covariance``
        The weighted sum of the missing values' conditional covariances.
    """
    missing = np.isnan(X)
    imputed = np.ascontiguousarray(np.where(missing, mean, X), dtype=float)
    if len(covariance) < X.shape[1]:
        return imputed, covariance * (weight @ missing)
    precision, total = np.linalg.inv(covariance), np.zeros(covariance.shape)
    arguments = np.array(mean), np.array(scale), precision / scale, np.array(weight, dtype=float)
    for batch in _iterate_conditionals(missing, precision):
        _impute_batch(*batch, *arguments, imputed, total)
    return imputed, total


class MissingPattern:
    """Which cells of some rows are missing, for features of this ``covariance``."""

    def __init__(self, missing: Flags, covariance: Floats) -> None:
        self.missing, self.covariance = missing, covariance
        self._conditionals: list[Conditionals] | None = None

    def compute_imputation_error(self, gradient: Floats, hessian: Floats | None) -> Floats:
        """The mean squared error of a quadratic at each imputed row, shape (rows,)."""
        if len(self.covariance) < self.missing.shape[1]:
            return (self.missing * gradient**2) @ self.covariance[0]
        error = np.zeros(len(self.missing))
        hessian = np.zeros((0, 0)) if hessian is None else hessian
        for batch in self._get_conditionals():
            slope = gradient[batch.rows, batch.columns].astype(float)
            error[batch.rows] = _compute_errors(batch.columns, batch.covariance, slope, hessian)
        return np.maximum(error, 0.0)

    def iterate_imputation_errors(self) -> Iterator[Floats]:
        """Equally probable errors of the imputed values, like ``missing`` and 0 where observed.

        They come from a fixed Latin hypercube, so that a row's errors do not depend on other rows.
        """
        missing, covariance = self.missing, self.covariance
        quantiles = ndtri((np.arange(_ERROR_COUNT) + 0.5) / _ERROR_COUNT)
        points = np.tile(quantiles / quantiles.std(), (missing.shape[1], 1))
        points = np.random.default_rng(0).permuted(points, axis=1)
        if len(covariance) < missing.shape[1]:
            yield from (missing * np.sqrt(covariance[0]) * point for point in points.T)
            return
        batches = [
            (rows[:, None], columns.T, np.linalg.cholesky(conditional.T) @ points[columns.T])
            for rows, columns, conditional in self._get_conditionals()
        ]
        for index in range(_ERROR_COUNT):
            error = np.zeros(missing.shape)
            for rows, columns, values in batches:
                error[rows, columns] = values[..., index]
            yield error

    def _get_conditionals(self) -> Iterable[Conditionals]:
        """They are kept if they have no more entries than the rows have cells."""
        if self._conditionals is None:
            batches = _iterate_conditionals(self.missing, np.linalg.inv(self.covariance))
            if np.sum(np.count_nonzero(self.missing, axis=1) ** 2) > self.missing.size:
                return batches
            self._conditionals = list(batches)
        return self._conditionals


def _iterate_conditionals(missing: Flags, precision: Floats) -> Iterator[Conditionals]:
    cells = np.flatnonzero(missing)
    starts = np.searchsorted(cells, np.arange(len(missing) + 1) * missing.shape[1])
    counts = np.diff(starts)
    for count in (np.flatnonzero(np.bincount(counts)[1:]) + 1).tolist():
        index = np.flatnonzero(counts == count)
        if count < _MIN_SHARED_PATTERN:
            for part in split_rows(len(index), count * count):
                rows = index[part]
                columns = cells[starts[rows] + np.arange(count)[:, None]] - rows * missing.shape[1]
                yield Conditionals(rows, columns, _invert_submatrices(precision, columns))
            continue
        patterns = np.packbits(missing[index], axis=1)
        _, first, inverse = np.unique(patterns, axis=0, return_index=True, return_inverse=True)
        for pattern, row in enumerate(index[first]):
            shared = np.flatnonzero(missing[row])
            conditional = np.linalg.inv(precision[np.ix_(shared, shared)])
            yield Conditionals(index[inverse == pattern], shared[:, None], conditional[..., None])


@_compile_row_kernel
def _gather_submatrices(matrix: Floats, columns: Ints) -> Floats:
    """The principal submatrix at each column of ``columns``, shape (size, size, rows)."""
    size, count = columns.shape
    result = np.empty((size, size, count))
    for i in range(size):
        for j in range(size):
            for row in range(count):
                result[i, j, row] = matrix[np.uintp(columns[i, row]), np.uintp(columns[j, row])]
    return result


@_compile_row_kernel
def _invert_submatrices(matrix: Floats, columns: Ints) -> Floats:
    """The inverses of `_gather_submatrices`, by Gauss-Jordan.

    ``matrix`` is positive definite, so no pivoting is needed. At these sizes a LAPACK call costs
    more than the arithmetic.
    """
    size, count = columns.shape
    blocks, factor = _gather_submatrices(matrix, columns), np.empty(count)
    for k in range(size):
        for row in range(count):
            factor[row], blocks[k, k, row] = 1 / blocks[k, k, row], 1.0
        for j in range(size):
            for row in range(count):
                blocks[k, j, row] *= factor[row]
        for i in range(size):
            if i != k:
                for row in range(count):
                    factor[row], blocks[i, k, row] = blocks[i, k, row], 0.0
                for j in range(size):
                    for row in range(count):
                        blocks[i, j, row] -= factor[row] * blocks[k, j, row]
    return blocks


@_compile_row_kernel
def _impute_batch(
    rows: Ints,
    columns: Ints,
    conditional: Floats,
    mean: Floats,
    scale: Floats,
    scaled_precision: Floats,
    weight: Floats,
    X: Floats,
    total: Floats,
) -> None:
    """Move a batch's missing cells in ``X`` from ``mean`` to their conditional means.

    Their weighted covariances are added to ``total``.
    """
    size = len(columns)
    gradient, deviation = np.empty(size), np.empty(len(mean))
    for index, row in enumerate(rows):
        pattern, values = np.uintp(min(index, columns.shape[1] - 1)), X[row]
        for j in range(len(mean)):
            deviation[j] = values[j] - mean[j]
        for i in range(size):
            product, column = 0.0, np.uintp(columns[i, pattern])
            for j in range(len(mean)):
                product += scaled_precision[column, j] * deviation[j]
            gradient[i] = product
        for i in range(size):
            column, shift = np.uintp(columns[i, pattern]), 0.0
            for j in range(size):
                entry = conditional[i, j, pattern]
                shift += entry * gradient[j]
                total[column, np.uintp(columns[j, pattern])] += weight[row] * entry
            values[column] -= scale[column] * shift


@_compile_row_kernel
def _compute_errors(columns: Ints, conditional: Floats, slope: Floats, hessian: Floats) -> Floats:
    """The mean square of gᵀe + eᵀHe / 2 for Gaussian e: gᵀCg + tr((HC)²) / 2 + tr(HC)² / 4."""
    size, count = columns.shape
    errors, trace = np.zeros(slope.shape[1]), np.zeros(count)
    for i in range(size):
        for j in range(size):
            for row in range(len(errors)):
                entry = conditional[i, j, np.uintp(min(row, count - 1))]
                errors[row] += slope[i, row] * entry * slope[j, row]
    if not len(hessian):
        return errors
    blocks, product = _gather_submatrices(hessian, columns), np.zeros((size, size, count))
    for i in range(size):
        for j in range(size):
            for k in range(size):
                for row in range(count):
                    product[i, j, row] += blocks[i, k, row] * conditional[k, j, row]
    square_trace = np.zeros(count)
    for i in range(size):
        for row in range(count):
            trace[row] += product[i, i, row]
        for j in range(size):
            for row in range(count):
                square_trace[row] += product[i, j, row] * product[j, i, row]
    for row in range(len(errors)):
        pattern = min(row, count - 1)
        errors[row] += square_trace[pattern] / 2 + trace[pattern] ** 2 / 4
    return errors
