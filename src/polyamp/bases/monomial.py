"""The monomials of a polynomial, as a basis."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby
from math import comb, prod
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy import sparse

from polyamp.arrays import Flags, Floats, Ints
from polyamp.bases.base import Basis
from polyamp.operators import monomials
from polyamp.schema import RecordSchema

if TYPE_CHECKING:
    from polyamp.operators.base import Operator
    from polyamp.operators.rows import Rows

MAX_INTERACTING_LEVELS = 51
"""A column with more indicators has main effects only: few rows would support each product."""

_QUADRATIC_GROUPS = {(1,): "linear", (2,): "square", (1, 1): "cross"}
_LETTERS = "xyzwvutsrqponmlkjihgfedcba"


@dataclass(frozen=True)
class MonomialBasis(Basis):
    """All monomials up to a degree.

    The order is that of scikit-learn's ``PolynomialFeatures(degree, include_bias=False,
    interaction_only=interaction_only)``. ``len`` allocates nothing.

    Attributes
    ----------
    degree : int
    interaction_only : bool
    level_groups : tuple of str
        Empty, or one entry a feature. A feature with a name here is in no product, and its linear
        term is in the group of that name.
    """

    schema = RecordSchema("Terms", "n_features", "degree", "interaction_only", "level_groups")
    is_polynomial = True

    degree: int = 2
    interaction_only: bool = False
    level_groups: tuple[str, ...] = ()

    def for_features(self, names: Sequence[str]) -> Self:
        """Indicators named ``column=level`` get a group of their own if the levels are many."""
        columns = [name.partition("=")[0] if "=" in name else None for name in names]
        counts = Counter(filter(None, columns))
        many = {column for column, count in counts.items() if count > MAX_INTERACTING_LEVELS}
        groups = tuple(f"{column} levels" if column in many else "" for column in columns)
        return replace(self, n_features=len(names), level_groups=groups if many else ())

    @property
    def term_count(self) -> int:
        n = self.level_groups.count("") if self.level_groups else self.n_features
        if self.interaction_only:
            count = sum(comb(n, order) for order in range(1, min(self.degree, n) + 1))
        else:
            count = comb(n + self.degree, self.degree) - 1
        return count + self.n_features - n

    @property
    def index(self) -> monomials.MonomialIndex:
        """The arrays that the polynomial kernels read."""
        return _build_index(self)

    @property
    def factors(self) -> Ints:
        return self.index.factors

    @property
    def group(self) -> Ints:
        return _build_groups(self)[0]

    @property
    def group_names(self) -> tuple[str, ...]:
        """``linear``, ``square``, ``cross``, then names like ``x^2 y``, for groups with terms."""
        return tuple(_build_groups(self)[1])

    @property
    def gaussian_variance(self) -> Floats:
        def compute_moment(powers: Iterable[int]) -> float:
            return prod(0.0 if p % 2 else prod(map(float, range(p - 1, 0, -2))) for p in powers)

        return np.array(
            [
                compute_moment(2 * power for power in powers) - compute_moment(powers) ** 2
                for powers in _build_groups(self)[1].values()
            ]
        )

    @property
    def has_uncorrelated_terms(self) -> bool:
        return self.degree <= 2 and not self.level_groups

    def get_term_names(self, features: Sequence[str], index: Ints | None = None) -> list[str]:
        """Unique names such as ``a``, ``a^2`` and ``a b``, of all terms or those in ``index``.

        Inside a product, a feature whose name holds a space or a caret stands in backticks.
        Alone it does so only where it could be taken for another term.
        """
        quoted = [quote_name(name) for name in features]
        known = set(features)
        linear = [
            safe if _is_ambiguous(name, known) else name
            for name, safe in zip(features, quoted, strict=True)
        ]
        pad = self.n_features
        rows = (self.factors if index is None else self.factors[index]).tolist()
        return [
            linear[row[0]]
            if len(row) == 1 or row[1] == pad
            else _format_monomial((quoted[i], len(list(run))) for i, run in groupby(row) if i < pad)
            for row in rows
        ]

    def get_term_scale(self, feature_scale: Floats) -> Floats:
        return self.multiply_factors(feature_scale)

    def make_operator(self, rows: Rows) -> Operator:
        from polyamp.operators.polynomial import PolynomialOperator  # loads Numba

        # With many levels the table of coefficients is mostly empty, and columns cost less.
        if self.level_groups:
            return super().make_operator(rows)
        return PolynomialOperator(rows, self.index)

    def compute_columns(self, Z: Floats, index: Ints | slice = slice(None)) -> Floats:
        return monomials.compute_columns(Z, self.factors[index])

    def compute_feature_polynomials(self, feature: int, z: Floats, degree: int) -> Floats:
        """One feature's powers from 0 to ``degree``, shape (len(z), degree + 1)."""
        return np.vander(z, degree + 1, increasing=True)

    def evaluate_function(self, Z: Floats, coef: Floats) -> Floats:
        return (
            super().evaluate_function(Z, coef)
            if self.level_groups
            else self.index.evaluate_function(Z, coef)
        )

    def evaluate_squares(self, Z: Floats, coef: Floats) -> Floats:
        return self.evaluate_function(Z * Z, coef)

    def apply_adjoint(self, Z: Floats, values: Floats) -> Floats:
        """The transposed columns times ``values``, shape (terms,)."""
        return self.index.apply_adjoint(Z, values)

    def compute_norm_bound(self, Z: Floats) -> Floats:
        return (1 + np.vecdot(Z, Z)) ** (self.degree / 2)

    def compute_gradient(self, Z: Floats, coef: Floats) -> Floats:
        return self.index.compute_gradient(Z, coef)

    def compute_hessian(self, coef: Floats) -> Floats | None:
        if self.degree == 1:
            return None
        n, index = self.n_features, self.index
        second = (index.parent > 0) & (index.parent <= n)
        upper = np.zeros((n, n))
        upper[index.parent[second] - 1, index.last[second]] = coef[second]
        return upper + upper.T

    def find_redundant_terms(self, rows: Rows, constant: Flags) -> Flags:
        from polyamp.bases.redundancy import find_redundant_monomials

        return find_redundant_monomials(self, rows, constant)

    def to_raw(self, coef: Floats, intercept: Floats, origin: Floats) -> tuple[Floats, Floats]:
        """Rewrite polynomials in ``x - origin`` as polynomials in ``x``.

        ``coef`` has shape (..., terms) and ``intercept`` shape (...).
        """
        if not origin.any():
            return coef, intercept
        # Taylor's formula: p(x - origin) = exp(-origin · ∇) p, and the series ends at the degree.
        total = np.vstack([np.reshape(intercept, (1, -1)), coef.reshape(-1, len(self)).T])
        slope = np.append(-origin, 0.0)[self.factors.T][..., None]
        step = total
        for order in range(1, self.degree + 1):
            step, previous = np.zeros_like(total), step[1:] / order
            for lower, part in zip(_build_lowering_matrices(self), slope, strict=True):
                step += lower @ (part * previous)
            total += step
        return total[1:].T.reshape(coef.shape), total[0].reshape(np.shape(intercept))


def quote_name(name: str) -> str:
    """A feature's name, in backticks if it could be misread inside a term's name."""
    plain = name and name != "intercept" and not any(mark in name for mark in " ^`")
    return name if plain else "`" + name.replace("`", "``") + "`"


@lru_cache(maxsize=8)
def _build_index(basis: MonomialBasis) -> monomials.MonomialIndex:
    interacting = np.array([not name for name in basis.level_groups] or [True] * basis.n_features)
    return monomials.MonomialIndex.build(interacting, basis.degree, basis.interaction_only)


@lru_cache(maxsize=8)
def _build_groups(basis: MonomialBasis) -> tuple[Ints, dict[str, tuple[int, ...]]]:
    """Each term's group, and each group's name and exponents."""
    factors, n = basis.factors, basis.n_features
    # A term's code has one base-3 digit a factor: padding, a new feature, or the last one again.
    code = np.zeros(len(factors), dtype=np.int64)
    for position in range(1, basis.degree):
        factor = factors[:, position]
        code = 3 * code + (factor < n) * (1 + (factor == factors[:, position - 1]))
    _, first, shape = np.unique(code, return_index=True, return_inverse=True)
    patterns = [
        tuple(sorted(Counter(row[row < n].tolist()).values(), reverse=True))
        for row in factors[first]
    ]
    exponents = sorted(set(patterns), key=lambda powers: (sum(powers), [-p for p in powers]))
    group = np.array([exponents.index(pattern) for pattern in patterns])[shape]
    groups = {
        _QUADRATIC_GROUPS.get(powers) or _format_monomial(zip(_LETTERS, powers, strict=False)): (
            powers
        )
        for powers in exponents
    }
    if not basis.level_groups:
        return group, groups
    if all(basis.level_groups):
        groups = {}
    groups |= dict.fromkeys(filter(None, basis.level_groups), (1,))
    group[:n] = [list(groups).index(name or "linear") for name in basis.level_groups]
    return group, groups


@lru_cache(maxsize=4)
def _build_lowering_matrices(basis: MonomialBasis) -> list[sparse.csc_array]:
    """For each position, the matrix that adds every term onto itself without that factor."""
    size = len(basis)
    return [
        sparse.csc_array(
            (np.ones(size), basis.index.remove_factor(position), np.arange(size + 1)),
            (size + 1, size),
        )
        for position in range(basis.degree)
    ]


def _format_monomial(powers: Iterable[tuple[str, int]]) -> str:
    return " ".join(name if power == 1 else f"{name}^{power}" for name, power in powers)


def _is_ambiguous(name: str, features: set[str]) -> bool:
    if name in ("", "intercept") or "`" in name:
        return True
    return all(part.partition("^")[0] in features for part in name.split(" "))
