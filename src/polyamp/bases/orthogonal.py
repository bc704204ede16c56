"""Products of orthonormal polynomials, as a basis: a polynomial chaos expansion."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, InitVar, dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from polyamp.arrays import Flags, Floats, Ints
from polyamp.bases import recurrence
from polyamp.bases.base import Basis
from polyamp.bases.monomial import MonomialBasis, quote_name
from polyamp.bases.multi_index import MultiIndex
from polyamp.errors import TooLargeError
from polyamp.schema import RecordSchema

if TYPE_CHECKING:
    from polyamp.operators.base import Operator
    from polyamp.operators.rows import Rows

_SAMPLE_SIZE = 4096  # rows from which a feature's distribution is estimated
_MAX_AMP_DEGREE = 3  # higher polynomials have heavy-tailed columns, on which AMP diverges
_MIN_MATRIX_FREE_TERMS = 1000  # below this, building every column costs no more
_ORDER_NAMES = ("linear", "nonlinear", "2 features", "3 features", "4 or more features")


@dataclass(frozen=True, eq=False)
class OrthogonalBasis(Basis):
    """Products of one polynomial of each feature, orthonormal if the features are independent.

    Parameters
    ----------
    distributions : sequence of scipy.stats distributions, optional
        One for each feature. The polynomials of a feature that has None, or of all by default,
        are fitted to its training values: see `recurrence.fit_recurrence`.
    degree : int, optional
        The highest total degree. By default it is the estimator's ``degree``.
    interaction_only : bool

    Attributes
    ----------
    recurrences : array of shape (features, 2, MAX_POWER), or None
        NaN for a feature that has Hermite polynomials until `adapt_to_rows` fits its own.
    standardization : array of shape (2, features), or None
        The origin and scale of the features that methods take.
    selected_factors : array of shape (terms, degree), or None
        The terms, if they are a selection and not all up to ``degree``.
    level_groups : tuple of str
        As in `MonomialBasis`.
    """

    schema = RecordSchema(
        "OrthogonalBasis",
        "n_features",
        "degree",
        "interaction_only",
        "level_groups",
        "recurrences",
        "standardization",
        "selected_factors",
    )
    is_normalized = True

    _: KW_ONLY
    distributions: InitVar[Sequence[Any] | None] = None
    degree: int | None = None
    interaction_only: bool = False
    level_groups: tuple[str, ...] = field(default=(), repr=False)
    recurrences: Floats | None = field(default=None, repr=False)
    standardization: Floats | None = field(default=None, repr=False)
    selected_factors: Ints | None = field(default=None, repr=False)

    def __post_init__(self, distributions: Sequence[Any] | None) -> None:
        if not isinstance(self.n_features, int):
            raise TypeError("OrthogonalBasis takes keywords: OrthogonalBasis(distributions=[...]).")
        if self.degree is not None and self.selected_factors is None:
            if not isinstance(self.degree, int | np.integer) or self.degree < 1:
                raise ValueError(f"degree must be a positive integer or None, not {self.degree!r}.")
            if self.degree > recurrence.MAX_POWER:
                raise TooLargeError(
                    f"degree={self.degree} is past the limit of {recurrence.MAX_POWER}."
                )
        if distributions is None:
            return
        known = np.full((len(distributions), 2, recurrence.MAX_POWER), np.nan)
        for feature, distribution in enumerate(distributions):
            if distribution is not None:
                quadrature = recurrence.discretize_distribution(distribution)
                known[feature] = recurrence.compute_recurrence(*quadrature)
        object.__setattr__(self, "recurrences", known)

    def __eq__(self, other: object) -> bool:
        pairs = ((getattr(self, f.name), getattr(other, f.name)) for f in fields(self))
        return isinstance(other, OrthogonalBasis) and all(
            np.array_equal(
                own, theirs, equal_nan=isinstance(own, np.ndarray) and theirs is not None
            )
            for own, theirs in pairs
        )

    def __hash__(self) -> int:
        return hash((self.n_features, self.degree, self.term_count))

    def for_features(self, names: Sequence[str]) -> Self:
        if self.recurrences is not None and len(self.recurrences) != len(names):
            raise ValueError(
                f"The basis has {len(self.recurrences)} distributions, and X has {len(names)} "
                "features. Give one for each feature, or None for one that is unknown."
            )
        level_groups = MonomialBasis().for_features(names).level_groups
        return replace(self, n_features=len(names), level_groups=level_groups)

    def adapt_to_rows(
        self, rows: Rows, origin: Floats, scale: Floats, smoothing: float = 0.1
    ) -> Self:
        """Fit the polynomials of the features that have no distribution, by `fit_recurrence`."""
        shape = (self.n_features, 2, recurrence.MAX_POWER)
        fitted = np.full(shape, np.nan) if self.recurrences is None else self.recurrences.copy()
        if len(unknown := np.flatnonzero(np.isnan(fitted[:, 0, 0]))):
            sample, (low, high) = rows.draw_random_sample(_SAMPLE_SIZE), rows.compute_range()
            for j in unknown:
                is_observed = ~np.isnan(values := sample.X[:, j].astype(float))
                limits = float(low[j]), float(high[j]), float(rows.count.sum())
                fitted[j] = recurrence.fit_recurrence(
                    values[is_observed], sample.weight[is_observed], *limits, smoothing
                )
        return replace(self, recurrences=fitted, standardization=np.array([origin, scale]))

    def select_terms(self, factors: Ints) -> Self:
        """The basis of these terms, each a row of features in rising order, padded as `factors`."""
        degree = int((factors < self.n_features).sum(axis=1).max())
        return replace(self, degree=degree, selected_factors=factors[:, :degree].copy())

    @property
    def max_powers(self) -> Ints:
        """The highest degree that each feature's distribution supports."""
        return np.count_nonzero(self._standardized_recurrences[:, 1], axis=1)

    @property
    def term_count(self) -> int:
        return self._monomials.term_count if self._is_complete else len(self.factors)

    @property
    def factors(self) -> Ints:
        """A feature is repeated as often as its degree."""
        return self._monomials.factors if self.selected_factors is None else self.selected_factors

    @cached_property
    def multi_index(self) -> MultiIndex:
        """The distinct features of each term, and their degrees."""
        return MultiIndex.from_factors(self.factors, self.n_features)

    @property
    def group(self) -> Ints:
        return self._monomials.group if self._is_complete else self._order_groups[1]

    @property
    def group_names(self) -> tuple[str, ...]:
        """Those of the monomials; for a selection of terms, by their number of features."""
        if self._is_complete:
            return self._monomials.group_names
        return tuple(_ORDER_NAMES[order] for order in self._order_groups[0])

    @property
    def has_uncorrelated_terms(self) -> bool:
        is_light_tailed = self._is_complete and self._monomials.degree <= _MAX_AMP_DEGREE
        return is_light_tailed and not self.level_groups

    def get_term_names(self, features: Sequence[str], index: Ints | None = None) -> list[str]:
        """Names such as ``P1(a)`` and ``P3(a) P2(b)``, where the number is the degree."""
        quoted = [quote_name(name) for name in features]
        terms = (array[slice(None) if index is None else index] for array in self.multi_index)
        return [
            " ".join(f"P{power}({quoted[j]})" for j, power in zip(*term, strict=True) if power)
            for term in zip(*(array.tolist() for array in terms), strict=True)
        ]

    def make_operator(self, rows: Rows) -> Operator:
        if not self._is_complete or self.level_groups or len(self) < _MIN_MATRIX_FREE_TERMS:
            return super().make_operator(rows)
        from polyamp.operators.orthogonal import OrthogonalOperator  # loads Numba

        multilinear = replace(self._monomials, interaction_only=True).index
        is_multilinear = self.multi_index.power.max(axis=1) == 1
        center, spread = self._standardized_recurrences[:, :, 0].T
        linear = center, np.where(spread > 0, spread, np.inf)
        return OrthogonalOperator(rows, self.compute_columns, multilinear, is_multilinear, *linear)

    def compute_columns(self, Z: Floats, index: Ints | slice = slice(None)) -> Floats:
        table, cells = self._evaluate_polynomials(Z), self._table_layout[1][index]
        values = table[cells[:, 0]]
        for cell in cells.T[1:]:
            if (used := np.flatnonzero(cell)).size > len(cell) / 2:
                values *= table[cell]
            else:
                values[used] *= table[cell[used]]
        return values.T

    def compute_feature_polynomials(self, feature: int, z: Floats, degree: int) -> Floats:
        """One feature's polynomials of degree 0 to ``degree``, shape (len(z), degree + 1)."""
        single = self._standardized_recurrences[[feature]]
        return _evaluate_recurrences(z[None], single, np.ones(degree, dtype=int)).T

    def find_redundant_terms(self, rows: Rows, constant: Flags) -> Flags:
        if self._is_complete:
            return self._monomials.find_redundant_terms(rows, constant)
        return self.multiply_factors(~constant * 1.0) == 0

    @property
    def _is_complete(self) -> bool:
        return self.selected_factors is None

    @cached_property
    def _monomials(self) -> MonomialBasis:
        """The monomials that span the same functions as all terms up to ``degree``."""
        degree = self.degree or MonomialBasis.degree
        return MonomialBasis(self.n_features, degree, self.interaction_only, self.level_groups)

    @cached_property
    def _order_groups(self) -> tuple[Ints, Ints]:
        order = np.minimum(self.multi_index.order, len(_ORDER_NAMES) - 1)
        return np.unique(order - (self.multi_index.degree == 1), return_inverse=True)

    @cached_property
    def _standardized_recurrences(self) -> Floats:
        if self.standardization is None or self.recurrences is None:
            return np.tile(recurrence.build_hermite(0, 1), (self.n_features, 1, 1))
        origin, scale = self.standardization
        shift = np.column_stack([origin, 0 * origin])
        return (self.recurrences - shift[:, :, None]) / scale[:, None, None]

    @cached_property
    def _table_layout(self) -> tuple[Ints, Ints, Ints]:
        """The features by falling degree, each factor's table row, and the features a degree."""
        feature, power = self.multi_index
        max_power = self.multi_index.compute_max_powers(self.n_features)
        order = np.argsort(-max_power, kind="stable")
        counts = np.array([np.sum(max_power > k) for k in range(max_power.max())])
        starts = np.concatenate([[0], 1 + counts.cumsum() - counts])
        return order, starts[power] + np.append(np.argsort(order), 0)[feature], counts

    def _evaluate_polynomials(self, Z: Floats) -> Floats:
        order, _, counts = self._table_layout
        return _evaluate_recurrences(Z.T[order], self._standardized_recurrences[order], counts)


def _evaluate_recurrences(Z: Floats, recurrences: Floats, counts: Ints) -> Floats:
    """A row of ones, then for each degree k + 1 a row for each of the first ``counts[k]`` features.

    ``Z`` has shape (features, rows).
    """
    table = np.ones((1 + counts.sum(), Z.shape[1]))
    center, spread = recurrences.transpose(1, 2, 0)[..., None]
    inverse = 1 / np.where(spread > 0, spread, np.inf)
    previous, current, start = table[:1], table[:1], 1
    for k, count in enumerate(counts.tolist()):
        new = np.subtract(Z[:count], center[k, :count], out=table[start : start + count])
        if k:
            new *= current[:count]
            new -= spread[k - 1, :count] * previous[:count]
        new *= inverse[k, :count]
        previous, current, start = current, new, start + count
    return table
