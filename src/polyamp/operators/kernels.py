"""Compiled inner loops of the design. They release the GIL, so blocks run side by side."""

import math
from typing import Any

import numpy as np
import scipy
from llvmlite.binding import add_symbol
from numba import types
from numba.extending import get_cython_function_address

from polyamp.arrays import Floats, Ints
from polyamp.compilation import compile_kernel


def _load_blas(name: str, n_arguments: int) -> Any:
    """SciPy's BLAS routine as a named symbol: unlike a pointer, that can be cached."""
    add_symbol(f"polyamp_{name}", get_cython_function_address("scipy.linalg.cython_blas", name))
    return types.ExternalFunction(f"polyamp_{name}", types.void(*[types.uintp] * n_arguments))


_strmm, _dtrmm = _load_blas("strmm", 11), _load_blas("dtrmm", 11)
_dsyrk = _load_blas("dsyrk", 10)
_BLAS_BUILD = scipy.show_config(mode="dicts")["Build Dependencies"]["blas"]
_BLAS_INTEGER = np.int64 if _BLAS_BUILD["cython blas ilp64"] else np.int32
_LETTERS = np.frombuffer(b"LNR", dtype=np.uint8)  # left or lower; not transposed or unit; right
_CHUNK = 512  # rows: long enough for BLAS to reach its rate, short enough to stay in cache


@compile_kernel(nogil=True)
def multiply_triangular(table: Floats, matrix: Floats, from_left: bool) -> None:
    """Multiply ``matrix`` in place by ``triu(table)``, at half the cost of a full product."""
    size = np.array([matrix.shape[1], len(matrix), len(table)], _BLAS_INTEGER)
    one, letters = np.ones(1, matrix.dtype), _LETTERS.copy()
    low, no, right = letters.ctypes.data, letters[1:].ctypes.data, letters[2:].ctypes.data
    m, n, k = size.ctypes.data, size[1:].ctypes.data, size[2:].ctypes.data
    alpha, a, b = one.ctypes.data, table.ctypes.data, matrix.ctypes.data
    side = right if from_left else low  # BLAS sees the transposes
    if matrix.itemsize == 4:
        _strmm(side, low, no, no, m, n, alpha, a, k, b, m)
    else:
        _dtrmm(side, low, no, no, m, n, alpha, a, k, b, m)
    _keep_alive(size, one, letters)


@compile_kernel(nogil=True)
def _update_symmetric(table: Floats, rows: Floats, sign: float) -> None:
    """``triu(table) += sign * rows.T @ rows``, at half the cost of a full product."""
    size, factor = np.array([len(table), len(rows)], _BLAS_INTEGER), np.array([sign, 1.0])
    letters = _LETTERS.copy()
    low, no, n = letters.ctypes.data, letters[1:].ctypes.data, size.ctypes.data
    k, alpha, beta = size[1:].ctypes.data, factor.ctypes.data, factor[1:].ctypes.data
    _dsyrk(low, no, n, k, alpha, rows.ctypes.data, n, beta, table.ctypes.data, n)
    _keep_alive(size, factor, letters)


@compile_kernel(nogil=True)
def _keep_alive(size: Ints, factor: Floats, letters: Ints) -> None:
    """Numba frees an array after its last use, and a bare address doesn't count as one."""
    size[0], factor[0], letters[0] = 0, 0, 0


@compile_kernel(nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def accumulate_quadratic_residual(
    Z: Floats, target: Floats, weight: Floats, table: Floats, squared: bool, sums: Floats
) -> tuple[float, float]:
    """The residual of a quadratic, and the adjoint applied to it, in one pass over the rows.

    Parameters
    ----------
    Z : array of shape (rows, N)
    target, weight : arrays of shape (rows,)
    table : array of shape (N + 1, N), or (0, N) for the zero polynomial
        The linear coefficients, then the quadratic ones as an upper triangle.
    squared : bool
        Use the squares of ``Z``.
    sums : array of shape (N + 1, N)
        The adjoint of the weighted residual is added here, laid out like ``table``.

    Returns
    -------
    The weighted sums of the residual and of its square.
    """
    n = Z.shape[1]
    work = np.empty((min(_CHUNK, len(Z)), n))
    weighted = np.empty(len(work))
    linear = sums[0]
    total = rss = 0.0
    for start in range(0, len(Z), _CHUNK):
        rows = Z[start : start + _CHUNK]
        if squared:
            rows = rows * rows
        m = len(rows)
        if len(table):
            for i in range(m):
                for j in range(n):
                    work[i, j] = rows[i, j]
            multiply_triangular(table[1:], work[:m], False)
        for i in range(m):
            residual = target[start + i]
            if len(table):
                value = 0.0
                for j in range(n):
                    value += (work[i, j] + table[0, j]) * rows[i, j]
                residual -= value
            weighted[i] = weight[start + i] * residual
            total += weighted[i]
            rss += weighted[i] * residual
        # Zᵀ diag(pull) Z is a symmetric update by the rows of each sign, scaled by √|pull|.
        front, back = 0, m
        for i in range(m):
            if weighted[i] >= 0:
                slot, front = front, front + 1
            else:
                slot = back = back - 1
            root, signed = math.sqrt(abs(weighted[i])), weighted[i]
            for j in range(n):
                work[slot, j] = root * rows[i, j]
            for j in range(n):
                linear[j] += signed * rows[i, j]
        _update_symmetric(sums[1:], work[:front], 1.0)
        _update_symmetric(sums[1:], work[front:m], -1.0)
    return total, rss


@compile_kernel(nogil=True, fastmath={"contract"})
def accumulate_scatter(
    X: Floats, weight: Floats, mean: Floats, shift: Floats, scatter: Floats
) -> None:
    """Add the weighted sums of ``X - mean`` and of its outer products, with NaN counted as 0.

    ``scatter`` gets the upper triangle or, if it has one row, the diagonal.
    """
    deviation = np.empty(X.shape)
    for i in range(len(X)):
        row, scaled, root = X[i], deviation[i], math.sqrt(weight[i])
        for j in range(len(mean)):
            scaled[j] = 0.0 if math.isnan(row[j]) else (row[j] - mean[j]) * root
            shift[j] += scaled[j] * root
        if len(scatter) < len(mean):
            for j in range(len(mean)):
                scatter[0, j] += scaled[j] * scaled[j]
    if len(scatter) == len(mean):
        _update_symmetric(scatter, deviation, 1.0)


@compile_kernel(nogil=True, fastmath={"contract"})
def fill_column(
    features: Floats, factors: Ints, mean: float, norm: float, root: Floats, out: Floats
) -> None:
    """One centred, normalised column, times ``root``, the square roots of the row weights.

    ``features`` has shape (N + 1, rows) and ends with a row of ones.
    """
    first, last = features[factors[0]], features[factors[-1] if len(factors) > 1 else -1]
    if len(factors) > 2:
        for i in range(len(out)):
            out[i] = first[i]
        for factor in factors[1:-1]:
            middle = features[factor]
            for i in range(len(out)):
                out[i] *= middle[i]
        for i in range(len(out)):
            out[i] = (out[i] * last[i] - mean) * (root[i] * (1 / norm))
    else:
        for i in range(len(out)):
            out[i] = (first[i] * last[i] - mean) * (root[i] * (1 / norm))


@compile_kernel(nogil=True)
def fill_columns(
    features: Floats, factors: Ints, mean: Floats, norm: Floats, root: Floats
) -> Floats:
    """`fill_column` for several terms, shape (terms, rows)."""
    out = np.empty((len(factors), len(root)))
    for term in range(len(factors)):
        fill_column(features, factors[term], mean[term], norm[term], root, out[term])
    return out
