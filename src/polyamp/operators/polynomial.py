"""The matrix of all monomials as an operator, on compiled kernels. It is never built."""

from typing import Any

import numpy as np

from polyamp.arrays import Floats, Ints
from polyamp.operators import kernels, tiles
from polyamp.operators.base import Operator, Selection
from polyamp.operators.monomials import MonomialIndex, compute_columns, transpose_with_ones
from polyamp.operators.rows import Block, Rows

_MAX_FLOAT32_DEGREE = 4  # higher powers of heavy-tailed features lose too many digits


class PolynomialOperator(Operator):
    """A pass costs rows times features² at degree 2."""

    def __init__(self, rows: Rows, index: MonomialIndex) -> None:
        super().__init__(rows, len(index.last))
        self.index, self.degree = index, index.factors.shape[1]
        self.supports_float32 = self.degree <= _MAX_FLOAT32_DEGREE

    def compute_chunk_columns(self, Z: Floats, columns: Ints) -> Floats:
        return compute_columns(Z, self.index.factors[columns])

    def select_chunk_columns(self, Z: Floats, selection: Selection, root: Floats) -> Floats:
        factors = np.ascontiguousarray(self.index.factors[selection.columns])
        return kernels.fill_columns(transpose_with_ones(Z), factors, *selection[1:], root)

    def multiply_block(self, block: Block, coef: Floats) -> Floats:
        chunks = block.iterate_standardized()
        return np.concatenate([self.index.evaluate_function(Z, coef) for _, Z in chunks])

    def compute_block_residual(
        self,
        block: Block,
        coef: Floats | None = None,
        offset: float = 0.0,
        with_target: bool = True,
        squared: bool = False,
        dtype: Any = np.float64,
    ) -> tuple[Floats, float, float]:
        index, quadratic = self.index, self.degree == 2 and len(self.index.last) > block.X.shape[1]
        float32 = dtype is not np.float64
        target = block.y - offset if with_target else np.full(len(block.y), -offset)
        if quadratic and float32:
            coef = np.zeros(0) if coef is None else coef
            arguments = target, block.weight, coef, index.cells, squared, np.dtype(dtype)
            return tiles.compute_tiled_residual(_get_tiles(block), *arguments)
        sums = np.zeros(index.table_shape, np.float32 if float32 else np.float64)
        table = sums[:0] if coef is None else index.make_table(coef, sums.dtype)
        function = kernels.accumulate_quadratic_residual if quadratic else index.accumulate_residual
        total = rss = 0.0
        for rows, Z in block.iterate_kernel_inputs(float32):
            first, second = function(Z, target[rows], block.weight[rows], table, squared, sums)
            total, rss = total + first, rss + second
        return sums.take(index.cells).astype(float, copy=False), total, rss

    def _compute_block_columns(self, block: Block, selection: Selection) -> Floats:
        if "transposed" not in block.cache:  # SwAMP asks for a few columns, many times
            chunks = [transpose_with_ones(Z) for _, Z in block.iterate_standardized()]
            block.cache["transposed"] = np.hstack(chunks)
        factors = np.ascontiguousarray(self.index.factors[selection.columns])
        root = np.sqrt(block.weight)
        return kernels.fill_columns(block.cache["transposed"], factors, *selection[1:], root).T


def _get_tiles(block: Block) -> Floats:
    if "tiles" not in block.cache:
        ones = np.ones(block.X.shape[1])
        X = np.ascontiguousarray(block.X, dtype=float)
        block.cache["tiles"] = tiles.pack_tiles(X, ones * block.origin, ones / block.scale)
    return block.cache["tiles"]
