"""A register-blocked kernel for inner products, as portable LLVM vector code.

LLVM's loop vectoriser finds neither the 16-bit multiply-add nor a cheap reduction in such a block.
"""

from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from polyamp.arrays import Floats
from polyamp.compilation import compile_kernel

BLOCK_SIZE = 3
"""Its 9 sums, 4 operands and a temporary fit in AVX2's 16 registers."""
_VECTOR_BYTES = 64 if "+avx512bw" in get_host_cpu_features() else 32


@compile_kernel(nogil=True, fastmath={"contract"})
def add_panel_products(panel: Floats, start: int, rows: Floats, scale: Floats, out: Floats) -> None:
    """Add ``panel @ rows.T``, from the diagonal on, to the rows of ``out`` from ``start``.

    Row ``i`` of ``out`` and column ``i`` are each multiplied by ``scale[i]``. The lengths of
    ``panel`` and ``rows``, and ``start``, are multiples of `BLOCK_SIZE`.
    """
    for second in range(start, len(rows), BLOCK_SIZE):
        for first in range(start, min(start + len(panel), second + 1), BLOCK_SIZE):
            products: Any = _compute_block_products(panel, first - start, rows, second)  # type: ignore[call-arg]
            for i in range(BLOCK_SIZE):
                for j in range(BLOCK_SIZE):
                    row, column = np.uintp(first + i), np.uintp(second + j)  # no wraparound test
                    value = np.float32(products[BLOCK_SIZE * i + j])
                    out[row, column] += value * scale[row] * scale[column]


@intrinsic
def _compute_block_products(_: Any, left: Any, first: Any, right: Any, second: Any) -> Any:
    """``left[first:first + 3] @ right[second:second + 3].T``, as a flat tuple.

    The arrays are C-contiguous, both float32 or both int16, and have rows of a whole number of
    vectors. Sums of int16 are int32, which the caller must keep from overflowing.
    """
    is_integer = left.dtype == types.int16
    result_type = types.UniTuple(types.int32 if is_integer else types.float32, BLOCK_SIZE**2)

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        lane_count = _VECTOR_BYTES * 8 // left.dtype.bitwidth
        operand_type = ir.VectorType(context.get_data_type(left.dtype), lane_count)
        sum_type = ir.VectorType(context.get_data_type(result_type.dtype), _VECTOR_BYTES // 4)
        left_array = context.make_array(left)(context, builder, arguments[0])
        right_array = context.make_array(right)(context, builder, arguments[2])
        length = builder.extract_value(left_array.shape, 1)

        def load_vectors(array: Any, row: Any, column: Any) -> list[Any]:
            rows = (builder.add(row, row.type(offset)) for offset in range(BLOCK_SIZE))
            cells = (builder.add(builder.mul(row, length), column) for row in rows)
            pointers = (builder.gep(array.data, [cell]) for cell in cells)
            pointer_type = operand_type.as_pointer()
            return [builder.load(builder.bitcast(p, pointer_type), align=2) for p in pointers]

        multiply_add = _multiply_add_pairs if is_integer else _multiply_add_floats
        sums = [cgutils.alloca_once_value(builder, sum_type(None)) for _ in result_type]
        start, step = length.type(0), length.type(lane_count)
        with cgutils.for_range_slice(builder, start, length, step) as (column, _):
            rows = load_vectors(left_array, arguments[1], column)
            columns = load_vectors(right_array, arguments[3], column)
            for total, operands in zip(sums, product(rows, columns), strict=True):
                builder.store(multiply_add(builder, builder.load(total), *operands), total)
        values = _reduce_vectors(builder, [builder.load(total) for total in sums], is_integer)
        return context.make_tuple(builder, result_type, values)

    return result_type(left, types.intp, right, types.intp), generate_code


def _multiply_add_floats(builder: Any, total: Any, left: Any, right: Any) -> Any:
    return builder.fadd(total, builder.fmul(left, right, flags=["contract"]), flags=["contract"])


def _multiply_add_pairs(builder: Any, total: Any, left: Any, right: Any) -> Any:
    """Add the 32-bit sums of adjacent products, which x86 computes in one instruction."""
    wide_type = ir.VectorType(total.type.element, left.type.count)
    products = builder.mul(builder.sext(left, wide_type), builder.sext(right, wide_type))
    even, odd = (_select_lanes(builder, products, products, start, total) for start in (0, 1))
    return builder.add(total, builder.add(even, odd))


def _reduce_vectors(builder: Any, vectors: list[Any], is_integer: bool) -> list[Any]:
    """Each vector's sum. Two vectors at a time are merged, by adding their adjacent lanes."""
    add, lane_count = builder.add if is_integer else builder.fadd, vectors[0].type.count
    count = len(vectors)
    for _ in range(lane_count.bit_length() - 1):
        pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False)
        vectors = [
            add(*(_select_lanes(builder, *pair, start, pair[0]) for start in (0, 1)))
            for pair in pairs
        ]
    lanes = (divmod(index, lane_count) for index in range(count))
    return [builder.extract_element(vectors[i], ir.IntType(32)(lane)) for i, lane in lanes]


def _select_lanes(builder: Any, low: Any, high: Any, start: int, like: Any) -> Any:
    """Every second lane of ``low`` and then ``high``, as many as ``like`` has."""
    count = like.type.count
    mask = ir.VectorType(ir.IntType(32), count)(list(range(start, 2 * count, 2)))
    return builder.shuffle_vector(low, high, mask)
