"""A fast pass of a quadratic over float32 tiles of rows that are stored feature by feature.

BLAS would pack its operands in every pass. A tile is packed once for all passes, its product skips
zero coefficients, and its adjoint can be taken in 16-bit integers, at twice the rate.
"""

from typing import Any

import numpy as np

from polyamp.arrays import Floats, Ints
from polyamp.compilation import compile_kernel
from polyamp.operators.kernels import multiply_triangular
from polyamp.operators.simd import BLOCK_SIZE, add_panel_products

_TILE_ROWS = 544  # 17 vectors of 64 bytes in int16; no power of 2, which would alias in cache
_BATCH_ROWS = 16  # one cache line of each feature
_PANEL_SIZE = 4 * BLOCK_SIZE  # features that stay in the first-level cache
_MAX_SPARSE_DENSITY = 0.3  # of the terms; above it, BLAS's product is faster
# A feature's Euclidean norm in int16. By Cauchy-Schwarz no inner product overflows int32, and
# rounding adds 0.03% of the noise that the rows' own errors give that product.
_INTEGER_NORM = 32_000


@compile_kernel(nogil=True, fastmath={"contract"})
def pack_tiles(X: Floats, origin: Floats, inverse_scale: Floats) -> Floats:
    """The standardized rows, shape (tiles, features + 2, rows), between ones and zeros."""
    row_count, feature_count = X.shape
    tile_count = -(-row_count // _TILE_ROWS)
    tiles = np.empty((tile_count, feature_count + 2, _TILE_ROWS), np.float32)
    tiles[:, -1], tiles[-1] = 0, 0
    batch = np.empty((_BATCH_ROWS, feature_count), np.float32)
    for start in range(0, row_count, _BATCH_ROWS):
        count = min(_BATCH_ROWS, row_count - start)
        for i in range(count):
            row, standardized = X[start + i], batch[i]
            for j in range(feature_count):
                standardized[j] = (row[j] - origin[j]) * inverse_scale[j]
        batch[count:] = 0
        tile, first = tiles[start // _TILE_ROWS], np.uintp(start % _TILE_ROWS)
        tile[0, first : first + np.uintp(count)] = 1
        for j in range(feature_count):
            for i in range(_BATCH_ROWS):
                tile[np.uintp(j + 1), first + np.uintp(i)] = batch[i, j]
    return tiles


@compile_kernel(nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def compute_tiled_residual(
    tiles: Floats,
    target: Floats,
    weight: Floats,
    coef: Floats,
    cells: Ints,
    squared: bool,
    dtype: Any,
) -> tuple[Floats, float, float]:
    """`Operator.compute_block_residual` for the result of `pack_tiles`.

    ``cells`` are those of `MonomialIndex`. An empty ``coef`` is zero. The adjoint's products are
    taken in ``dtype``, which is float32 or int16.
    """
    size = tiles.shape[1] - 1
    padded_size = -(-size // BLOCK_SIZE) * BLOCK_SIZE
    products = np.zeros((padded_size, padded_size), np.float32)
    scaled, scale = np.zeros((padded_size, _TILE_ROWS), dtype), np.ones(padded_size, np.float32)
    panel, sign = np.empty((_PANEL_SIZE, _TILE_ROWS), dtype), np.empty(_TILE_ROWS, dtype)
    values, root = np.empty(_TILE_ROWS, np.float32), np.empty(_TILE_ROWS, np.float32)
    factors, group_coef, table = _group_terms(coef, cells, size)
    work = np.empty((len(table), _TILE_ROWS), np.float32)
    total = rss = 0.0
    for index in range(len(tiles)):
        tile, start = tiles[index], index * _TILE_ROWS
        inputs = tile * tile if squared and len(coef) else tile
        _evaluate_tile(inputs, factors, group_coef, table, work, values)
        # Zᵀ diag(r) Z is the product of Z √|r| with itself, under the signs of r.
        root[:], sign[:] = 0, 0
        tile_target, tile_weight = target[start:], weight[start:]
        for i in range(min(_TILE_ROWS, len(tile_target))):
            residual = tile_target[i] - values[i]
            weighted = tile_weight[i] * residual
            total += weighted
            rss += weighted * residual
            root[i], sign[i] = np.sqrt(np.float32(abs(weighted))), -1 if weighted < 0 else 1
        for j in range(size):
            scale[j] = _scale_feature(tile[j], root, squared, values, scaled[j])
        for first in range(0, padded_size, _PANEL_SIZE):
            count = min(_PANEL_SIZE, padded_size - first)
            for j in range(count):
                source, destination = scaled[first + j], panel[j]
                for i in range(_TILE_ROWS):
                    destination[i] = sign[i] * source[i]
            add_panel_products(panel[:count], first, scaled, scale, products)
    adjoint, row = np.empty(len(cells)), 0
    for term, cell in enumerate(cells):  # they rise
        while cell >= (row + 1) * (size - 1):
            row += 1
        adjoint[term] = products[row, cell - row * (size - 1) + 1]
    return adjoint, total, rss


@compile_kernel(nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _scale_feature(
    feature: Floats, root: Floats, squared: bool, work: Floats, out: Floats
) -> np.float32:
    """Write ``feature * root`` to ``out``, and return the value of one unit there."""
    if out.itemsize == 4:
        for i in range(_TILE_ROWS):
            out[i] = (feature[i] * feature[i] if squared else feature[i]) * root[i]
        return np.float32(1)
    sum_of_squares = np.float32(0)
    for i in range(_TILE_ROWS):
        work[i] = (feature[i] * feature[i] if squared else feature[i]) * root[i]
        sum_of_squares += work[i] * work[i]
    unit = np.sqrt(sum_of_squares) / np.float32(_INTEGER_NORM)
    factor = np.float32(1) / unit if unit > 0 else np.float32(0)
    for i in range(_TILE_ROWS):
        out[i] = np.int32(np.rint(work[i] * factor))
    return unit


@compile_kernel(nogil=True)
def _group_terms(coef: Floats, cells: Ints, size: int) -> tuple[Ints, Floats, Floats]:
    """The nonzero terms, in groups of up to four that have the same first factor.

    Returns each group's five rows of a tile and its four coefficients. If most terms are nonzero,
    the quadratic ones are instead in the third result, an upper triangle that else has no rows.
    """
    nonzero_count = 0
    for value in coef:
        nonzero_count += value != 0
    is_dense = nonzero_count > _MAX_SPARSE_DENSITY * len(cells)
    table = np.zeros(((size - 1) * is_dense, size - 1), np.float32)
    factors = np.full((size + nonzero_count // 4 * (not is_dense), 5), size, np.uint32)
    group_coef, group, slot = np.zeros((len(factors), 4), np.float32), -1, 4
    for term in range(len(coef)):
        if not coef[term]:
            continue
        first, column = divmod(cells[term], size - 1)
        if is_dense and first:
            table[first - 1, column] = coef[term]
            continue
        if slot == 4 or factors[group, 0] != first:
            group, slot = group + 1, 0
        factors[group, 0], factors[group, slot + 1] = first, column + 1
        group_coef[group, slot], slot = coef[term], slot + 1
    return factors[: group + 1], group_coef[: group + 1], table


@compile_kernel(nogil=True, fastmath={"reassoc", "contract"})
def _evaluate_tile(
    tile: Floats, factors: Ints, coef: Floats, table: Floats, work: Floats, values: Floats
) -> None:
    """Write the quadratic of `_group_terms` at a tile's rows to ``values``."""
    values[:] = 0
    for group in range(len(factors)):
        first, a, b = factors[group, 0], factors[group, 1], factors[group, 2]
        c, d = factors[group, 3], factors[group, 4]
        c0, c1, c2, c3 = coef[group, 0], coef[group, 1], coef[group, 2], coef[group, 3]
        for i in range(_TILE_ROWS):
            linear = c0 * tile[a, i] + c1 * tile[b, i] + c2 * tile[c, i] + c3 * tile[d, i]
            values[i] += tile[first, i] * linear
    if len(table):
        for j in range(len(work)):
            source, destination = tile[j + 1], work[j]
            for i in range(_TILE_ROWS):
                destination[i] = source[i]
        multiply_triangular(table, work, True)
        for j in range(len(work)):
            feature, product = tile[j + 1], work[j]
            for i in range(_TILE_ROWS):
                values[i] += feature[i] * product[i]
