"""The groups of terms under standard Gaussian features, counted without listing the terms."""

from math import comb
from numbers import Integral
from typing import NamedTuple

import numpy as np
from scipy.stats import norm

from polyamp.arrays import Floats
from polyamp.bases.monomial import MonomialBasis
from polyamp.errors import TooLargeError

MAX_DEGREE = 10


class Groups(NamedTuple):
    """Each group's name and number of terms, and the mean and variance of a term's column."""

    names: tuple[str, ...]
    size: Floats
    mean: Floats
    variance: Floats


def require_count(name: str, value: int, minimum: int = 1) -> None:
    """Refuse a value that is not a whole number of at least ``minimum``."""
    if not isinstance(value, Integral) or value < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, not {value!r}.")


def describe_groups(basis: MonomialBasis) -> Groups:
    """The groups of a polynomial's terms. The cost does not grow with the number of features."""
    require_count("n_features", basis.n_features)
    require_count("degree", basis.degree)
    if basis.degree > MAX_DEGREE:
        raise TooLargeError(f"Theory covers degrees up to {MAX_DEGREE}, not {basis.degree}.")
    # No term has more distinct features than the degree, so a few features show every group.
    few = MonomialBasis(min(basis.n_features, basis.degree), basis.degree, basis.interaction_only)
    _, first, counts = np.unique(few.group, return_index=True, return_counts=True)
    size, mean = [], []
    for factors, count in zip(few.factors[first], counts.tolist(), strict=True):
        _, powers = np.unique(factors[factors < few.n_features], return_counts=True)
        used = len(powers)
        size.append(count // comb(few.n_features, used) * comb(basis.n_features, used))
        mean.append(np.prod([norm.moment(power) for power in powers]))
    return Groups(
        few.group_names, np.array(size, dtype=float), np.array(mean), few.gaussian_variance
    )
