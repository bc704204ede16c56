"""Columns that are expensive to compute, and so are computed once for each block."""

from collections.abc import Callable, Iterator

import numpy as np

from polyamp.arrays import Floats, Ints, split_rows
from polyamp.operators.base import Operator
from polyamp.operators.rows import Block, Rows

MAX_CACHED_CELLS = 1.25e8  # 1 GB


class CachedOperator(Operator):
    """The columns ``function(Z)``. Each block's cache holds those of the latest ``key``.

    Reweighted rows share their blocks' caches, so they reuse the columns.
    """

    def __init__(
        self, rows: Rows, n_columns: int, function: Callable[[Floats], Floats], key: str
    ) -> None:
        super().__init__(rows, n_columns)
        self.function, self.key = function, key

    def iterate_chunks(self, block: Block, width: int) -> Iterator[tuple[slice, Floats]]:
        key, matrix = block.cache.pop("columns", (None, None))
        if key != self.key:
            del matrix  # to free it first
            matrix = np.empty((len(block.y), self.n_columns))
            for rows, Z in block.iterate_standardized(self.n_columns):
                matrix[rows] = self.function(Z)
        block.cache["columns"] = self.key, matrix
        return ((rows, matrix[rows]) for rows in split_rows(*matrix.shape))

    def compute_chunk_columns(self, Z: Floats, columns: Ints) -> Floats:
        return Z.take(columns, axis=1)
