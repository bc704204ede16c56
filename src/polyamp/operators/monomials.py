"""Products with the matrix of all monomials, a few rows at a time, in NumPy.

Every term is a shorter term times one feature. With the shorter terms as columns of P and the
coefficients in a table T (shorter term by feature), the polynomial is the row sums of (P T) ∘ X,
and the adjoint is Pᵀ diag(r) X. The terms of the top degree are never built.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from polyamp.arrays import Flags, Floats, Ints, split_rows


@dataclass(frozen=True, eq=False)
class MonomialIndex:
    """How each term is made. Arrays have shape (terms,) unless said.

    Attributes
    ----------
    interacting : boolean array of shape (features,)
        The features that are in products.
    factors : array of shape (terms, degree)
        Each term's features in rising order, padded with the number of features.
    parent : array
        The term left when the last factor is removed, counted from 1; 0 is the constant.
    last : array
        The last factor.
    """

    interacting: Flags
    factors: Ints
    parent: Ints
    last: Ints

    @classmethod
    def build(cls, interacting: Flags, degree: int, interaction_only: bool) -> Self:
        """Grow the terms order by order: each is an earlier term times one more feature."""
        n, features, rank = len(interacting), np.flatnonzero(interacting), interacting.cumsum() - 1
        parents, lasts, start = [np.zeros(n, dtype=np.intp)], [np.arange(n)], 0
        for _ in range(1, degree):
            lowest = rank[lasts[-1]] + interaction_only
            counts = (len(features) - lowest) * interacting[lasts[-1]]
            parents.append(np.repeat(start + 1 + np.arange(len(counts)), counts))
            offset = np.repeat(lowest - counts.cumsum() + counts, counts)
            lasts.append(features[np.arange(len(offset)) + offset])
            start += len(counts)
        parent, last = np.concatenate(parents), np.concatenate(lasts)
        factors, stop = np.full((len(last), degree), n, dtype=np.intp, order="F"), 0
        for order, size in enumerate(map(len, lasts)):
            new = slice(stop, stop := stop + size)
            factors[new, :order], factors[new, order] = factors[parent[new] - 1, :order], last[new]
        return cls(interacting, factors, parent, last)

    @cached_property
    def table_shape(self) -> tuple[int, int]:
        """One row for the constant and for each term below the top degree; a column a feature."""
        n = len(self.interacting)
        return 1 + int(np.count_nonzero(self.factors[:, -1] == n)), n

    @cached_property
    def cells(self) -> Ints:
        """Each term's index into the flattened table."""
        return self.parent * len(self.interacting) + self.last

    def make_table(self, coef: Floats, dtype: Any = np.float64) -> Floats:
        """The coefficients, laid out as a table."""
        table = np.zeros(self.table_shape, dtype)
        table.ravel()[self.cells] = coef
        return table

    def remove_factor(self, position: int) -> Ints:
        """The term left when the factor at ``position`` is removed, counted as in ``parent``.

        A term with no factor there gives itself.
        """
        # Children of one parent are consecutive, so a term is found by walking down from 1.
        size, n = len(self.last), len(self.interacting)
        rank = np.append(self.interacting.cumsum(), 0)
        offset = np.zeros(size + 1, dtype=np.intp)
        offset[self.parent] = np.arange(1, size + 1) - rank[self.last]
        found = np.zeros(size, dtype=np.intp)
        for factor in np.delete(self.factors, position, axis=1).T:
            child = np.where(found == 0, factor + 1, offset[found] + rank[factor])
            found = np.where(factor < n, child, found)
        return found

    def evaluate_function(self, X: Floats, coef: Floats) -> Floats:
        """The matrix times ``coef``, shape (rows,)."""
        table, values = self.make_table(coef, X.dtype), np.empty(len(X))
        for rows in split_rows(len(X), max(table.shape)):
            values[rows] = _evaluate_table(X[rows], self._compute_parents(X[rows]), table)
        return values

    def apply_adjoint(self, X: Floats, values: Floats) -> Floats:
        """The transposed matrix times ``values``, shape (terms,)."""
        sums = np.zeros(self.table_shape)
        self.accumulate_residual(X, values, np.ones(len(X)), sums[:0], False, sums)
        return sums.take(self.cells)

    def accumulate_residual(
        self, X: Floats, target: Floats, weight: Floats, table: Floats, squared: bool, sums: Floats
    ) -> tuple[float, float]:
        """`kernels.accumulate_quadratic_residual` for any degree."""
        total = rss = 0.0
        for rows in split_rows(len(X), max(sums.shape)):
            chunk = X[rows] ** 2 if squared else X[rows]
            parents = self._compute_parents(chunk)
            residual = target[rows] - (_evaluate_table(chunk, parents, table) if len(table) else 0)
            weighted = weight[rows] * residual
            total, rss = total + weighted.sum(), rss + float(weighted @ residual)
            weighted = weighted.astype(X.dtype, copy=False)
            sums[0] += weighted @ chunk
            if len(sums) > 1:
                sums[1:] += parents.T @ (chunk * weighted[:, None])
        return total, rss

    def compute_gradient(self, X: Floats, coef: Floats) -> Floats:
        """The polynomial's gradient at each row, shape (rows, features)."""
        cells, terms = self._derivative_cells
        table = np.bincount(cells, coef[terms], np.prod(self.table_shape)).astype(X.dtype)
        table, gradient = table.reshape(self.table_shape), np.empty_like(X)
        for rows in split_rows(len(X), max(table.shape)):
            gradient[rows] = self._compute_parents(X[rows]) @ table[1:] + table[0]
        return gradient

    @cached_property
    def _derivative_cells(self) -> tuple[Ints, Ints]:
        """For each factor of each term: its cell in the gradient's table, and the term."""
        n = len(self.interacting)
        lowered = np.array([self.remove_factor(i) for i in range(self.factors.shape[1])])
        position, term = np.nonzero(n > self.factors.T)
        return lowered[position, term] * n + self.factors[term, position], term

    def _compute_parents(self, X: Floats) -> Floats:
        """The columns of all terms below the top degree."""
        count = self.table_shape[0] - 1
        return (
            X[:, :count] if count <= X.shape[1] else compute_columns(X, self.factors[:count, :-1])
        )


def transpose_with_ones(X: Floats) -> Floats:
    """The transpose of ``X`` over a row of ones, which ``factors`` indexes."""
    padded = np.empty((X.shape[1] + 1, len(X)), dtype=X.dtype)
    padded[:-1], padded[-1] = X.T, 1
    return padded


def compute_columns(X: Floats, factors: Ints) -> Floats:
    """The columns of the monomials that have these factors, in Fortran order."""
    padded = transpose_with_ones(X)
    first, *others = factors.T
    values = padded[first]
    for factor in others:
        values *= padded[factor]
    return values.T


def _evaluate_table(X: Floats, parents: Floats, table: Floats) -> Floats:
    linear = X @ table[0]
    return linear + np.vecdot(parents @ table[1:], X) if len(table) > 1 else linear
