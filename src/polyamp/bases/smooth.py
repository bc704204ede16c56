"""Smooth main effects and pairwise interactions: what the spline and Fourier bases share."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Self

import numpy as np

from polyamp.arrays import Floats, Ints
from polyamp.bases.base import Basis
from polyamp.bases.effects import EffectTable, compute_spectrum
from polyamp.bases.marginals import (
    Function,
    FunctionFamily,
    Marginal,
    MarginalTable,
    build_linear_marginal,
    orthogonalize_family,
)
from polyamp.bases.monomial import MAX_INTERACTING_LEVELS, quote_name
from polyamp.errors import TooLargeError

if TYPE_CHECKING:
    from polyamp.operators.rows import Block, Rows

SCHEMA_KEYS = ("n_features", "degree", "size", "categories", "marginals", "effects", "units")
MAX_TERMS = 4000  # an EP step then takes seconds, and half a gigabyte
_MAIN_TERM_BUDGET = 800  # with more main-effect terms than this, each effect gets fewer
_SIZE_FACTOR = 2.5  # times the cube root of the rows; several times the dof of a smooth curve
_SIZE_RANGE = (4, 40)  # of a main effect's terms, by default
_MAX_SAMPLE_ROWS = 10_000  # make the functions orthogonal on all rows to about 1%
_MIN_RELATIVE_GAP = 1e-9  # of the range; closer values differ by round-off, and count as one


@dataclass(frozen=True)
class SmoothBasis(Basis):
    """One effect for each variable, and for pairs of variables. `adapt_to_rows` builds the terms.

    A variable is a numeric feature, or all indicators that are named ``column=level``. A feature's
    first term is linear, and the others are ever rougher. Beyond the training range only the linear
    term changes. A subclass defines `choose_family` and `build_function`.

    Parameters
    ----------
    degree : {1, 2}, optional
        1 gives main effects alone, and 2 adds pairs. By default it is the estimator's.
    size : int, optional
        The most terms in a main effect. By default from 4 to 40, by the rows and the features.
    """

    is_normalized = True
    has_costly_columns = True

    degree: int | None = None
    size: int | None = None
    categories: tuple[str, ...] = field(default=(), repr=False)
    """For each feature, the column whose indicator it is, or an empty name."""
    marginals: MarginalTable | None = field(default=None, repr=False)
    effects: EffectTable | None = field(default=None, repr=False)
    units: tuple[tuple[float, ...], ...] = field(default=(), repr=False)
    """The offsets and factors from standardized features to those of ``marginals``."""

    def __post_init__(self) -> None:
        if self.degree not in (None, 1, 2):
            raise ValueError(
                f"{type(self).__name__} has main effects (degree=1) and pairs (degree=2), so "
                f"degree={self.degree!r} does not apply."
            )
        if self.size is not None and not (isinstance(self.size, Integral) and self.size > 1):
            raise ValueError(f"size must be an integer above 1 or None, not {self.size!r}.")

    @abstractmethod
    def choose_family(
        self, feature: int, values: Floats, weight: Floats, size: int, scale: float
    ) -> FunctionFamily:
        """At least ``size`` functions, for sorted distinct values in units of ``scale``."""

    @abstractmethod
    def build_function(self, knots: Floats, coef: Floats) -> Function:
        """The map from values to a family's functions. Several knots end at the feature's range."""

    def for_features(self, names: Sequence[str]) -> Self:
        if self.marginals is not None:
            if len(names) != self.n_features:
                raise ValueError(f"The basis has {self.n_features} features, not {len(names)}.")
            return self
        columns = [name.partition("=")[0] if "=" in name else "" for name in names]
        counts = Counter(columns)
        categories = tuple(
            column if counts[column] > 1 and column not in names else "" for column in columns
        )
        basis = replace(self, n_features=len(names), categories=categories)
        if basis.term_count > MAX_TERMS:
            raise TooLargeError(
                f"{len(names):,} features make {basis.term_count:,} terms of main effects, and the "
                f"limit of {type(self).__name__} is {MAX_TERMS:,}. Use fewer features, a smaller "
                "size, or basis='monomial'."
            )
        return basis

    def adapt_to_rows(self, rows: Rows, origin: Floats, scale: Floats) -> Self:
        """The first call gives main effects alone. `add_pairs` adds the interactions."""
        basis, table = self, self.marginals
        if table is None:
            sample, extremes = draw_sample(rows), (np.array(rows.compute_range()) - origin) / scale
            Z = (sample.X - origin) / scale
            is_binary = ((extremes[0] == Z) | (extremes[1] == Z) | np.isnan(Z)).all(axis=0)
            numeric = set(np.array(self.categories)[~is_binary])
            categories = tuple("" if name in numeric else name for name in self.categories)
            basis = replace(self, categories=categories)
            size = basis._choose_size(float(rows.count.sum()))
            parts = [
                basis._fit_marginal(j, Z[:, j], sample.weight, extremes[:, j], size, scale[j])
                for j in range(self.n_features)
            ]
            table = MarginalTable.from_marginals(parts, origin, scale)
            basis = replace(basis, marginals=table)
            basis = replace(basis, effects=EffectTable.from_main_effects(table, basis.variables))
        units = (origin - table.origin) / table.scale, scale / table.scale
        return replace(basis, units=tuple(tuple(part.tolist()) for part in units))

    def add_pairs(
        self, pairs: Sequence[tuple[int, int]], Z: Floats, weight: Floats, max_frequency: float
    ) -> Self:
        """The main effects and these pairs of `variables`, orthogonalized on the rows ``Z``."""
        marginals, effects = self._get_tables()
        values = np.nan_to_num(self.compute_marginals(Z, np.arange(self.n_features)))
        effects = effects.with_pairs(
            marginals, self.variables, pairs, values, weight, max_frequency
        )
        return replace(self, effects=effects)

    @cached_property
    def variables(self) -> list[Ints]:
        """The features of each variable."""
        members: dict[str | int, list[int]] = {}
        for feature, category in enumerate(self.categories):
            members.setdefault(category or feature, []).append(feature)
        return [np.array(features) for features in members.values()]

    @cached_property
    def interacting_variables(self) -> list[int]:
        """The variables that may be in a pair: they vary, and have few levels."""
        variance = self._get_tables()[0].variance[:, 0]
        return [
            index
            for index, features in enumerate(self.variables)
            if variance[features].any() and len(features) <= MAX_INTERACTING_LEVELS
        ]

    @cached_property
    def candidate_counts(self) -> Floats:
        """The number of effects in each group, with the pairs that the basis left out."""
        count = len(self.interacting_variables)
        return np.array([len(self.variables), count * (count - 1) / 2][: len(self.group_names)])

    @property
    def term_count(self) -> int:
        """Before `adapt_to_rows`, an upper bound on the terms of the main effects."""
        if self.effects is not None:
            return len(self.effects.effect)
        return self.n_features + self.categories.count("") * (self._choose_size(np.inf) - 1)

    @property
    def effect(self) -> Ints:
        """Each term's effect. The main effects come first, in the order of `variables`."""
        return self._get_tables()[1].effect

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The variables of each effect that follows the main effects."""
        return [(first, second) for first, second in self._get_tables()[1].pairs.tolist()]

    @property
    def term_variance(self) -> Floats:
        """Each term's variance on the training rows."""
        return self._get_tables()[1].variance

    @cached_property
    def factors(self) -> Ints:
        marginals, effects = self._get_tables()
        counts = np.append(marginals.shape[:, 2], 1)
        return np.repeat(np.arange(self.n_features + 1), counts)[effects.functions]

    @property
    def group_names(self) -> tuple[str, ...]:
        return ("main", "pair") if len(self._get_tables()[1].pairs) else ("main",)

    @property
    def group(self) -> Ints:
        return (self.effect >= len(self.variables)).astype(np.intp)

    def compute_spectra(self, bandwidths: Floats) -> Floats:
        """The fraction of its effect's variance that each term has, shape (bandwidths, terms)."""
        effects = self._get_tables()[1]
        spectra = compute_spectrum(effects.frequency, bandwidths[:, None])
        # Each level of a category has a whole spectrum, since its indicator is zero on other rows.
        starts = np.diff(self.factors, axis=0, prepend=-1).any(axis=1)
        return (
            spectra
            / np.add.reduceat(spectra, np.flatnonzero(starts), axis=1)[:, starts.cumsum() - 1]
        )

    def get_variable_names(self, features: Sequence[str]) -> list[str]:
        """The name of each of `variables`, in backticks if it could be misread in a pair's."""
        return [_quote(self.categories[first] or features[first]) for first, *_ in self.variables]

    def get_effect_names(self, features: Sequence[str]) -> list[str]:
        """Names such as ``a`` and ``a b``."""
        names = self.get_variable_names(features)
        return names + [f"{names[first]} {names[second]}" for first, second in self.pairs]

    def get_term_names(self, features: Sequence[str], index: Ints | None = None) -> list[str]:
        """``a [1]``, ``a [2]``, ``a b [1]`` and so on, where ``a`` may be ``column=level``."""
        quoted, counts, names = [*map(_quote, features), ""], Counter[str](), []
        for first, second in self.factors.tolist():
            counts[name := f"{quoted[first]} {quoted[second]}".strip()] += 1
            names.append(f"{name} [{counts[name]}]")
        return names if index is None else [names[term] for term in index]

    def compute_columns(self, Z: Floats, index: Ints | slice = slice(None)) -> Floats:
        terms = np.arange(len(self))[index]
        features = np.unique(self.factors[terms])
        values = self.compute_marginals(Z, features[features < self.n_features])
        return self._get_tables()[1].compute_terms(values, terms).T

    def compute_marginals(self, Z: Floats, features: Ints) -> Floats:
        """The functions of all features and then the constant 1, shape (functions + 1, rows).

        Only those of ``features`` are computed, and the others are zero.
        """
        table = self._get_tables()[0]
        counts, (offset, factor) = table.shape[:, 2], self._units
        starts, values = counts.cumsum() - counts, np.zeros((counts.sum() + 1, len(Z)))
        values[-1], z = 1, Z.T[features] * factor[features, None] + offset[features, None]
        affine = table.affine[features, :, :1]
        values[starts[features]] = affine[:, 0] + affine[:, 1] * z
        for position in np.flatnonzero(table.shape[features, 0]):
            feature = features[position]
            marginal, function = self._functions[feature]
            own, knots, first = z[position], marginal.knots, 0
            if len(knots) > 1:
                own, first = np.clip(own, knots[0], knots[-1]), 1
            curved = function(own) + marginal.affine[0] + own[:, None] * marginal.affine[1]
            values[starts[feature] + first : starts[feature] + counts[feature]] = curved.T[first:]
        return values

    @cached_property
    def _units(self) -> Floats:
        return np.array(self.units)

    @cached_property
    def _functions(self) -> dict[int, tuple[Marginal, Function]]:
        table = self._get_tables()[0]
        parts = {j: table.get_marginal(j) for j in np.flatnonzero(table.shape[:, 0]).tolist()}
        return {j: (part, self.build_function(part.knots, part.coef)) for j, part in parts.items()}

    def _get_tables(self) -> tuple[MarginalTable, EffectTable]:
        if self.marginals is None or self.effects is None:
            raise ValueError(f"{type(self).__name__} has no terms until it is adapted to rows.")
        return self.marginals, self.effects

    def _choose_size(self, row_count: float) -> int:
        size = min(
            _SIZE_FACTOR * row_count ** (1 / 3),
            _MAIN_TERM_BUDGET / max(self.categories.count(""), 1),
        )
        return self.size or int(np.clip(size, *_SIZE_RANGE))

    def _fit_marginal(
        self, feature: int, z: Floats, weight: Floats, extremes: Floats, size: int, scale: float
    ) -> Marginal:
        is_observed, extent = ~np.isnan(z), extremes[1] - extremes[0]
        if not extent > 0:
            return build_linear_marginal(0.0, 0.0, 0.0)
        # The extremes count as rows of negligible weight, in case the sample lacks them.
        z = np.append(z[is_observed], extremes)
        weight = np.append(weight[is_observed], [1e-9 * weight.min()] * 2)
        weight /= weight.sum()
        if self.categories[feature]:
            return build_linear_marginal(float(weight @ z), 1 / extent, extent**-2)
        order = np.argsort(z)
        starts = np.flatnonzero(np.diff(z[order], prepend=-np.inf) > _MIN_RELATIVE_GAP * extent)
        z, weight = z[order][starts], np.add.reduceat(weight[order], starts)
        if len(z) < 3:
            return build_linear_marginal(float(weight @ z), 1.0, 1.0)
        family = self.choose_family(feature, z, weight, size, scale)
        values = self.build_function(family.knots, family.coef)(z)
        return orthogonalize_family(family, values, z, weight, size)


def draw_sample(rows: Rows) -> Block:
    """The rows on which functions are made orthogonal."""
    return rows.draw_random_sample(_MAX_SAMPLE_ROWS)


def _quote(name: str) -> str:
    return f"`{name}`" if quote_name(name) == name and "[" in name else quote_name(name)
