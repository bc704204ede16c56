"""The moments of a quadratic's terms, from each distinct fourth moment of the features once.

The product of two terms is a product of four factors, which three pairings share. That leaves a
third of the Gram matrix's triangle to compute.
"""

import numpy as np
from scipy.linalg import blas

from polyamp.arrays import Floats, Ints
from polyamp.compilation import compile_kernel
from polyamp.sampling.moments import Moments

_BATCH_PAIRS = 200  # left-hand columns of one product; fewer are slow, and more repeat entries
_BLOCK_CELLS = 2**21  # of the columns at a time, 16 MB
_MIN_VARIANCE_FRACTION = 0.01  # of a column's mean square; centring then loses two digits


def compute_quadratic_moments(
    X: Floats, y: Floats, weight: Floats, factors: Ints, intercept_weight: float
) -> Moments | None:
    """`compute_moments` of the products of each row of ``factors``, or None if it would cancel.

    ``factors`` has shape (terms, 2), in rising order, and the index of a constant factor is the
    number of features.
    """
    size, total_weight = X.shape[1] + 1, float(weight.sum()) + intercept_weight
    first, second = np.triu_indices(size)
    pair_index = np.empty((size, size), dtype=np.intp)
    pair_index[first, second] = pair_index[second, first] = np.arange(len(first))
    padded = np.column_stack([X, np.ones(len(X))])
    y_mean = float(weight @ y) / total_weight
    sums, squares, products = (
        ((values.T * row_weight) @ values)[factors[:, 0], factors[:, 1]]
        for values, row_weight in (
            (padded, weight),
            (padded**2, weight),
            (padded, weight * (y - y_mean)),
        )
    )
    means = sums / total_weight
    if (squares - sums * means < _MIN_VARIANCE_FRACTION * squares).any():
        return None
    table, offsets = _sum_fourth_moments(padded * weight[:, None] ** 0.25, pair_index)
    gram = np.empty((len(factors), len(factors)))
    _fill_gram(table, offsets, pair_index, np.ascontiguousarray(factors), sums, means, gram)
    sum_of_squares = float(weight @ (y - y_mean) ** 2) + intercept_weight * y_mean**2
    return Moments(gram, products, means, y_mean, sum_of_squares, total_weight, len(y))


def _sum_fourth_moments(X: Floats, pair_index: Ints) -> tuple[Floats, Ints]:
    """Sums over rows. Factors i ≤ j ≤ k ≤ l are at ``offsets[i, j] + pair_index[k, l]``."""
    size, pair_count = len(pair_index), pair_index[-1, -1] + 1
    second, first = np.tril_indices(size)
    offsets, batches, cell_count = np.zeros_like(pair_index), [], 0
    for part in np.array_split(np.arange(pair_count), -(-pair_count // _BATCH_PAIRS)):
        i, j = first[part], second[part]
        start = pair_index[j[0], j[0]]  # the pairs from here on have k ≥ j
        width = pair_count - start
        offsets[i, j] = cell_count + np.arange(len(part)) * width - start
        cells = slice(cell_count, cell_count := cell_count + len(part) * width)
        batches.append((pair_index[i, j], start, cells))
    table, step = np.zeros(cell_count), max(_BLOCK_CELLS // pair_count, 1)
    buffer = np.empty(pair_count * step)
    for row in range(0, len(X), step):
        features = np.ascontiguousarray(X[row : row + step].T)
        columns = buffer[: pair_count * features.shape[1]].reshape(pair_count, -1)
        for k, start in enumerate(pair_index.diagonal()):
            np.multiply(features[k], features[k:], out=columns[start : start + size - k])
        for left, start, cells in batches:
            total = table[cells].reshape(len(left), -1).T
            blas.dgemm(1.0, columns[start:].T, columns[left].T, 1.0, total, 1, overwrite_c=1)
    return table, offsets


@compile_kernel(nogil=True)
def _fill_gram(
    table: Floats,
    offsets: Ints,
    pair_index: Ints,
    factors: Ints,
    sums: Floats,
    means: Floats,
    gram: Floats,
) -> None:
    """Look up each entry by its sorted factors, and centre it. Tiles keep writes in cache."""
    for start in range(0, len(gram), 32):
        for row in range(start, len(gram)):
            a, b = factors[row, 0], factors[row, 1]
            for column in range(start, min(start + 32, row + 1)):
                c, d = factors[column, 0], factors[column, 1]
                low, high = max(a, c), min(b, d)
                cell = offsets[min(a, c), min(low, high)] + pair_index[max(low, high), max(b, d)]
                gram[row, column] = gram[column, row] = table[cell] - sums[row] * means[column]
