"""An explicit matrix, dense or ``scipy.sparse``, as an operator."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy import sparse

from polyamp.arrays import Floats, Ints, split_rows
from polyamp.operators.base import Operator
from polyamp.operators.rows import Block, Rows


class MatrixOperator(Operator):
    """Each block's ``X`` holds rows of the matrix itself. Products keep it sparse."""

    @classmethod
    def from_matrix(cls, matrix: Any, y: Floats, count: Floats | None = None) -> Self:
        """The operator of a matrix of shape (rows, columns), with a target and row counts."""
        convert = sparse.csr_array if sparse.issparse(matrix) else np.asarray
        matrix, count = convert(matrix, dtype=float), np.ones(len(y)) if count is None else count
        return cls(Rows.from_arrays(matrix, y, count, matrix.shape[1]), matrix.shape[1])

    def iterate_chunks(self, block: Block, width: int) -> Iterator[tuple[slice, Floats]]:
        return ((rows, block.X[rows]) for rows in split_rows(len(block.y), width))

    def compute_chunk_columns(self, Z: Any, columns: Ints) -> Floats:
        return Z[:, columns].toarray() if sparse.issparse(Z) else Z[:, columns]

    def multiply_block(self, block: Block, coef: Floats) -> Floats:
        return block.X @ coef

    def compute_block_residual(
        self,
        block: Block,
        coef: Floats | None = None,
        offset: float = 0.0,
        with_target: bool = True,
        squared: bool = False,
        dtype: Any = np.float64,
    ) -> tuple[Floats, float, float]:
        matrix = block.X**2 if squared else block.X
        residual = block.y * with_target - offset - (0 if coef is None else matrix @ coef)
        weighted = block.weight * residual
        return weighted @ matrix, weighted.sum(), weighted @ residual
