"""Monomials that add nothing to the others on the training rows."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from polyamp.arrays import Flags, Floats
from polyamp.operators.rows import SAMPLE_SIZE, Block, Rows

if TYPE_CHECKING:
    from polyamp.bases.monomial import MonomialBasis


def find_redundant_monomials(basis: MonomialBasis, rows: Rows, constant: Flags) -> Flags:
    """Terms with a constant factor or a power of a two-valued one, and products that are zero."""
    redundant = basis.multiply_factors(~constant * 1.0) == 0
    # Features that are distinct on a few rows are continuous, and cost no pass over the data.
    row_sample = np.sort(rows.take_sample().X, axis=0)
    distinct_count = 1 + (np.diff(row_sample, axis=0) > 0).sum(axis=0)
    is_observed = ~np.isnan(row_sample)
    is_continuous = distinct_count >= np.maximum(is_observed.sum(axis=0), SAMPLE_SIZE // 2 + 2)
    if basis.degree == 1 or is_continuous.all():
        return redundant
    low, high = rows.compute_range()
    interior, nonzero, above_low = rows.sum_blocks(
        partial(_count_values, basis=basis, low=low, high=high)
    )
    two_valued, factors = np.append(interior == 0, False), basis.factors.T
    redundant |= ((factors[1:] == factors[:-1]) & two_valued[factors[1:]]).any(axis=0)
    # A product that vanishes from some origin is a sum of shorter terms from any other.
    return redundant | (basis.index.parent > 0) & ((nonzero == 0) | (above_low == 0))


def _count_values(
    block: Block, basis: MonomialBasis, low: Floats, high: Floats
) -> tuple[Floats, Floats, Floats]:
    """Counts of values between the extremes, and of rows where no factor is zero, or lowest."""
    X, ones = block.X, np.ones(len(block.X))
    above, nonzero = low < X, np.abs(X) > 0
    interior = (above & (high > X)).sum(axis=0)
    above_low = basis.apply_adjoint(above.astype(np.float32), ones)
    if nonzero.all() or (nonzero == above).all():
        return interior, above_low + nonzero.all(), above_low
    return interior, basis.apply_adjoint(nonzero.astype(np.float32), ones), above_low
