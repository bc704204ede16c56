"""All products of orthonormal polynomials up to a degree, as an operator that is never built.

Most terms of a wide basis have no feature twice. Those are monomials of the first-degree
polynomials, and run on the monomial kernels. The others, fewer by a factor of the order of the
number of features, are built a chunk of rows at a time.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from polyamp.arrays import Flags, Floats, Ints
from polyamp.operators.base import FunctionOperator
from polyamp.operators.monomials import MonomialIndex
from polyamp.operators.rows import Block, Rows


class OrthogonalOperator(FunctionOperator):
    """The terms where ``is_multilinear`` are those of ``index`` in ``(z - center) / spread``."""

    def __init__(
        self,
        rows: Rows,
        function: Callable[[Floats, Ints], Floats],
        index: MonomialIndex,
        is_multilinear: Flags,
        center: Floats,
        spread: Floats,
    ) -> None:
        super().__init__(rows, len(is_multilinear), function)
        self.index, self.center, self.spread = index, center, spread
        self.multilinear, self.others = map(np.flatnonzero, (is_multilinear, ~is_multilinear))

    def multiply_block(self, block: Block, coef: Floats) -> Floats:
        parts = [
            self.index.evaluate_function((Z - self.center) / self.spread, coef[self.multilinear])
            + self.function(Z, self.others) @ coef[self.others]
            for _, Z in self.iterate_chunks(block, len(self.others))
        ]
        return np.concatenate(parts)

    def compute_block_residual(
        self,
        block: Block,
        coef: Floats | None = None,
        offset: float = 0.0,
        with_target: bool = True,
        squared: bool = False,
        dtype: Any = np.float64,
    ) -> tuple[Floats, float, float]:
        residual, adjoint = block.y * with_target - offset, np.zeros(self.n_columns)
        for rows, Z in self.iterate_chunks(block, len(self.others)):
            linear, columns = (Z - self.center) / self.spread, self.function(Z, self.others)
            if squared:
                linear, columns = linear**2, columns**2
            if coef is not None:
                residual[rows] -= self.index.evaluate_function(linear, coef[self.multilinear])
                residual[rows] -= columns @ coef[self.others]
            weighted = block.weight[rows] * residual[rows]
            adjoint[self.multilinear] += self.index.apply_adjoint(linear, weighted)
            adjoint[self.others] += weighted @ columns
        return adjoint, block.weight @ residual, block.weight @ residual**2
