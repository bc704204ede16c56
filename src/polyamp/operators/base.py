"""The Operator protocol: products with a matrix Φ whose rows are held in blocks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas

from polyamp.arrays import Floats, Ints
from polyamp.operators.rows import Block, Rows
from polyamp.operators.threads import limit_blas_threads

_MIN_THREADED_FLOPS = 2e9  # multiplications in a Gram matrix, from which BLAS's threads pay


class Selection(NamedTuple):
    """Some columns. Each is taken as ``√w (φ - mean) / norm``, for row weights w."""

    columns: Ints
    mean: Floats
    norm: Floats


class ResidualSums(NamedTuple):
    """For a residual r and row weights w: Φᵀ(w r), Σ w r and Σ w r²."""

    adjoint: Floats
    total: float
    sum_of_squares: float


class Operator(ABC):
    """A matrix that need not be stored. It knows nothing of term names, or of what y means.

    A subclass defines `compute_chunk_columns`, and may override the methods on one block with
    faster ones. Those run on threads or on Dask workers, and must not read ``self.rows``.
    """

    supports_float32 = False

    def __init__(self, rows: Rows, n_columns: int) -> None:
        self.rows, self.n_columns = rows, n_columns

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"rows": None}  # a worker gets its own block alone

    def matvec(self, coef: Floats) -> Floats:
        """Φ coef, shape (rows,)."""
        return self.rows.stack_blocks(partial(self.multiply_block, coef=coef))

    def rmatvec(self, values: Floats) -> Floats:
        """Φᵀ values, shape (columns,)."""
        rows = self.rows.with_target(values, 1 / self.rows.count)
        return rows.sum_blocks(self.compute_block_residual)[0]

    def compute_residual_sums(self, coef: Floats | None = None, **options: Any) -> ResidualSums:
        """`compute_block_residual`, summed over the rows: a product and its adjoint in one pass."""
        function = partial(self.compute_block_residual, coef=coef, **options)
        return ResidualSums(*self.rows.sum_blocks(function))

    def compute_columns(self, selection: Selection) -> Floats:
        """The selected columns, shape (rows, selected). A cluster sends them to the client."""
        function = partial(self._compute_block_columns, selection=selection)
        return np.asarray(self.rows.stack_blocks(function))

    def compute_squared_norms(self, selection: Selection) -> Floats:
        """The selected columns' sums of squares, free of cancellation."""
        return self.rows.sum_blocks(partial(self._compute_block_norms, selection=selection))[0]

    def compute_gram(self, selection: Selection, other: Selection) -> tuple[Floats, Floats]:
        """The products of the selected columns with themselves, and with the ``other`` ones."""
        size = len(selection.columns)
        flops = len(self.rows.y) * size * (size + len(other.columns))
        with limit_blas_threads(self.rows.threads if flops > _MIN_THREADED_FLOPS else 1):
            function = partial(self._compute_block_gram, selection=selection, other=other)
            own, cross = self.rows.sum_blocks(function, threaded=False)
        own += np.tril(own, -1).T
        return own, cross

    @abstractmethod
    def compute_chunk_columns(self, Z: Floats, columns: Ints) -> Floats:
        """A new array of these columns at a chunk of standardized rows, shape (rows, columns)."""

    def iterate_chunks(self, block: Block, width: int) -> Iterator[tuple[slice, Floats]]:
        """The inputs of `compute_chunk_columns`, sized for ``width`` columns."""
        return block.iterate_standardized(width)

    def select_chunk_columns(self, Z: Floats, selection: Selection, root: Floats) -> Floats:
        """The selected columns at a chunk whose weights are ``root²``, shape (selected, rows)."""
        values = self.compute_chunk_columns(Z, selection.columns).T - selection.mean[:, None]
        values /= selection.norm[:, None]
        values *= root
        return np.ascontiguousarray(values)

    def multiply_block(self, block: Block, coef: Floats) -> Floats:
        """`matvec` on one block."""
        index = np.flatnonzero(coef)
        chunks = self.iterate_chunks(block, len(index))
        return np.concatenate(
            [self.compute_chunk_columns(Z, index) @ coef[index] for _, Z in chunks]
        )

    def compute_block_residual(
        self,
        block: Block,
        coef: Floats | None = None,
        offset: float = 0.0,
        with_target: bool = True,
        squared: bool = False,
        dtype: Any = np.float64,
    ) -> tuple[Floats, float, float]:
        """`ResidualSums` of ``r = y - offset - Φ coef`` on one block.

        A ``coef`` of None is zero, and so is y without ``with_target``. With ``squared``, Φ is
        squared elementwise. A ``dtype`` of float32 allows single precision, and int16 also allows
        an adjoint whose error is a thousandth of the effect of r's noise.
        """
        residual, adjoint = block.y * with_target - offset, np.zeros(self.n_columns)
        for rows, Z in self.iterate_chunks(block, self.n_columns):
            columns = self.compute_chunk_columns(Z, np.arange(self.n_columns)) ** (1 + squared)
            residual[rows] -= 0 if coef is None else columns @ coef
            adjoint += (block.weight[rows] * residual[rows]) @ columns
        return adjoint, block.weight @ residual, block.weight @ residual**2

    def _iterate_selections(self, block: Block, *selections: Selection) -> Iterator[list[Floats]]:
        for rows, Z in self.iterate_chunks(block, sum(len(one.columns) for one in selections)):
            root = np.sqrt(block.weight[rows])
            yield [self.select_chunk_columns(Z, one, root) for one in selections]

    def _compute_block_columns(self, block: Block, selection: Selection) -> Floats:
        return np.hstack([part for (part,) in self._iterate_selections(block, selection)]).T

    def _compute_block_norms(self, block: Block, selection: Selection) -> tuple[Floats]:
        parts = [np.vecdot(part, part) for (part,) in self._iterate_selections(block, selection)]
        return (np.sum(parts, axis=0),)

    def _compute_block_gram(
        self, block: Block, selection: Selection, other: Selection
    ) -> tuple[Floats, Floats]:
        own = np.zeros((len(selection.columns),) * 2, order="F")
        cross = np.zeros((len(selection.columns), len(other.columns)), order="F")
        for left, right in self._iterate_selections(block, selection, other):
            own = blas.dsyrk(1.0, left.T, 1.0, own, trans=1, lower=1, overwrite_c=1)
            if cross.size:
                cross = blas.dgemm(1.0, left.T, right.T, 1.0, cross, trans_a=1, overwrite_c=1)
        return own, cross


class FunctionOperator(Operator):
    """Columns that ``function(Z, columns)`` computes anew in each pass."""

    def __init__(
        self, rows: Rows, n_columns: int, function: Callable[[Floats, Ints], Floats]
    ) -> None:
        super().__init__(rows, n_columns)
        self.function = function

    def compute_chunk_columns(self, Z: Floats, columns: Ints) -> Floats:
        return self.function(Z, columns)
