"""Interchangeable terms: those whose columns are equal up to sign and scale."""

import numpy as np

from polyamp.arrays import Flags, Floats, Ints
from polyamp.bases import Basis
from polyamp.operators.design import Design
from polyamp.operators.rows import Rows

_MIN_SCREENED_SIZE = 3e5  # rows times terms, from which a look at a few rows first pays
_MIN_RELATIVE_CONTRAST = 1e-3  # of a column's size; it leaves 12 digits in a ratio
_TOLERANCE = 1e-9  # fingerprints are standard Gaussian; this close, they are equal


def find_representatives(design: Design, basis: Basis, candidates: Flags) -> tuple[Ints, Floats]:
    """For each term, the first candidate whose column is the same up to scale, and the sign."""
    index = np.flatnonzero(candidates)
    representative_index, sign = np.arange(len(basis)), np.ones(len(basis))
    is_large = len(design.rows.y) * len(basis) > _MIN_SCREENED_SIZE
    if is_large and _are_distinct_on_sample(design, basis, index):
        return representative_index, sign
    order, same, signs = _match_columns(design, index)
    if not same.any():
        return representative_index, sign
    first = np.minimum.reduceat(index[order], np.flatnonzero(~same))
    representative_index[index[order]], sign[index] = first[np.cumsum(~same) - 1], signs
    return representative_index, sign * sign[representative_index]


def _are_distinct_on_sample(design: Design, basis: Basis, index: Ints) -> bool:
    """Columns that are equal up to scale and shift give two random contrasts the same ratio."""
    block = design.rows.take_sample()
    operator = basis.make_operator(Rows([block], [len(block.y)], block.y, block.weight))
    rng = np.random.default_rng(0)

    def compute_contrasts() -> Floats:
        values = rng.standard_normal(len(block.y))
        return operator.rmatvec(values - values.mean())[index]

    first, second = compute_contrasts(), compute_contrasts()
    total, size = (
        np.abs(first) + np.abs(second),
        np.abs(design.mean) + design.norm / design.weight**0.5,
    )
    if not (total > _MIN_RELATIVE_CONTRAST * size[index]).all():
        return False
    ratio = np.abs(first) / total
    if not (is_tied := np.diff(np.sort(ratio)) < _TOLERANCE).any():
        return True
    third = (np.abs(compute_contrasts()) / total)[np.argsort(ratio)]  # many terms tie by chance
    return bool((np.abs(np.diff(third))[is_tied] > _TOLERANCE).all())


def _match_columns(design: Design, index: Ints) -> tuple[Ints, Flags, Floats]:
    """Sort the terms by fingerprint: the order, which equal the one before, and the signs."""
    rng = np.random.default_rng(0)

    def compute_fingerprints() -> Floats:
        return design.rmatvec(design.rows.draw_normal(rng))[index]

    first = compute_fingerprints()
    signs = np.where(first < 0, -1.0, 1.0)
    order = np.argsort(signs * first)
    same = np.arange(len(index)) > 0
    same[1:] &= np.diff((signs * first)[order]) < _TOLERANCE
    if same.any():  # among many terms, some tie by chance
        same[1:] &= np.abs(np.diff((signs * compute_fingerprints())[order])) < _TOLERANCE
    return order, same, signs
