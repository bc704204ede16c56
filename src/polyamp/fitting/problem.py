"""The regression as the solvers see it: distinct terms, as centred columns of unit norm."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from polyamp.arrays import Flags, Floats, Ints
from polyamp.bases.base import Basis
from polyamp.errors import suggest_name
from polyamp.operators.design import Design
from polyamp.operators.rows import Block, Rows
from polyamp.preprocessing.redundancy import find_representatives
from polyamp.preprocessing.statistics import FeatureStatistics
from polyamp.priors import Prior, PriorScaling, TermMetadata
from polyamp.solvers.selection import has_independent_features

_MAX_TERM_SCALE = 1e140  # its square, times a variance, must stay in floating-point range
_MAX_SUGGESTED_NAMES = 20_000  # bounds the time that a misspelt name costs


@dataclass(frozen=True)
class ReducedProblem:
    """A design without redundant terms, and the map from it back to the terms of the basis.

    Attributes
    ----------
    statistics : FeatureStatistics
    design : Design
        With one representative for each set of interchangeable terms.
    all_terms : TermMetadata
        In the user's units.
    scaling : PriorScaling or None
    term_scale, representative_index, sign : arrays of shape (terms,)
        From `Basis.get_term_scale`; each term's representative; and the sign between their columns.
    """

    statistics: FeatureStatistics
    design: Design
    all_terms: TermMetadata
    scaling: PriorScaling | None
    term_scale: Floats
    representative_index: Ints
    sign: Floats

    @classmethod
    def from_basis(
        cls,
        statistics: FeatureStatistics,
        basis: Basis,
        fixed_prior: Prior | None,
        always_included: Flags,
        couples_terms: bool = False,
    ) -> Self:
        """Set up for ``fixed_prior``, or for a prior to be learned if that is None.

        If the prior ``couples_terms``, equal columns are not interchangeable, and stay apart.
        """
        features, index = statistics.features, np.arange(len(basis))
        design = Design(basis.make_operator(statistics.rows), statistics.compute_term_means(basis))
        scale, is_used = basis.get_term_scale(features.scale), design.norm > 0
        is_in_range = 1 / _MAX_TERM_SCALE < scale.min() <= scale.max() < _MAX_TERM_SCALE
        if not (is_in_range and np.isfinite(design.norm.sum())):
            raise ValueError(
                "Some terms are too large or too small for floating point. Rescale the features, "
                "or lower the degree."
            )
        representative, sign = index, np.ones(len(basis))
        may_merge = ~(always_included | couples_terms)
        column_variance = (design.norm * scale) ** 2 / design.weight
        if fixed_prior is None:
            if basis.is_normalized:
                column_variance = basis.gaussian_variance[basis.group]
            is_used &= ~basis.find_redundant_terms(statistics.observed_rows, features.constant)
            representative, sign = find_representatives(design, basis, is_used & may_merge)
            group = basis.group[representative]
            ratio = basis.gaussian_variance[group] / np.where(is_used, column_variance, np.inf)
            scaling: PriorScaling | None = PriorScaling(features.origin, ratio, group)
        elif (scaling := fixed_prior.scaling) is not None:
            if len(scaling.group) != len(basis):
                raise ValueError(
                    f"The prior was learned on {len(scaling.group):,} terms, and this model has "
                    f"{len(basis):,}. Use the same features, degree and interaction_only."
                )
            is_used &= scaling.variance_scale > 0
            representative, sign = find_representatives(design, basis, is_used & may_merge)
            # Terms with equal columns are interchangeable only if their priors are equal too.
            slab = scaling.variance_scale * column_variance
            is_equal = np.isclose(slab, slab[representative], 1e-4, 0)
            is_equal &= scaling.group == scaling.group[representative]
            representative = np.where(is_equal, representative, index)
            sign = np.where(is_equal, sign, 1.0)
        design = design.select_columns(np.flatnonzero(is_used & (representative == index)))
        all_terms = TermMetadata.from_basis(basis, scaling, always_included)
        return cls(statistics, design, all_terms, scaling, scale, representative, sign)

    @property
    def basis(self) -> Basis:
        """The basis, with all its terms."""
        return self.all_terms.basis

    @property
    def round_off_variance(self) -> float:
        """The noise variance that round-off in the linear algebra would mimic."""
        design = self.design
        return 1e-13 * design.sum_of_squares / design.weight * min(design.weight, 1000)

    @cached_property
    def multiplicity(self) -> Ints:
        """The size of each term's set of interchangeable terms, shape (terms,)."""
        return np.bincount(self.representative_index)[self.representative_index]

    @cached_property
    def metadata(self) -> TermMetadata:
        """The design's terms, in the units of its columns."""
        terms, index = self.all_terms, self.design.index
        scale = terms.variance_scale[index] * (self.design.norm * self.term_scale)[index] ** 2
        group, always_included = terms.group[index], terms.always_included[index]
        return TermMetadata(
            self.basis, index, group, scale, always_included, self.multiplicity[index]
        )

    @cached_property
    def is_independent(self) -> bool:
        """Whether the features meet AMP's assumptions."""
        return has_independent_features(self.design, self.basis, self.statistics.second_moment)

    @cached_property
    def coef_factor(self) -> Floats:
        """From a column's coefficient to that of each standardized term that it represents."""
        norm = self.design.norm
        return self.sign / np.where(norm > 0, norm * self.multiplicity, np.inf)

    def reweight_rows(self, rows: Rows, intercept_precision: float) -> Self:
        """The problem on ``rows``, with this prior precision on the intercept, over the noise's.

        A Gaussian prior on the intercept is exactly one more row, whose target and terms are zero.
        """
        origin, scale = self.statistics.features.origin, self.statistics.features.scale
        if intercept_precision:
            weight = np.array([intercept_precision])
            rows = rows.append_block(Block(origin[None], np.zeros(1), weight, origin, scale))
        design = Design(self.basis.make_operator(rows)).select_columns(self.design.index)
        return replace(self, design=design)

    def expand_to_terms(self, values: Floats) -> Floats:
        """For each term, the value of the design column that represents it, or zero."""
        expanded = np.zeros(len(self.representative_index))
        expanded[self.design.index] = values
        return expanded[self.representative_index]

    def compute_coefficients(self, mean: Floats) -> tuple[Floats, float]:
        """An estimate as the coefficients of the terms of ``x - origin``, and the intercept."""
        coef = self.expand_to_terms(mean) * self.coef_factor
        return coef / self.term_scale, self.design.y_mean - float(self.design.mean @ coef)


def find_kept_terms(
    basis: Basis, feature_names: tuple[str, ...], keep_terms: Collection[str] | None
) -> Flags:
    """The terms that ``keep_terms`` names."""
    is_kept = np.zeros(len(basis), dtype=bool)
    if keep_terms is None or not len(keep_terms):
        return is_kept
    indices = {name: index for index, name in enumerate(basis.get_term_names(feature_names))}
    for name in keep_terms:
        if name not in indices:
            hint = suggest_name(name, list(indices)[:_MAX_SUGGESTED_NAMES])
            raise ValueError(f"keep_terms names {name!r}, which is not a term of the model.{hint}")
        is_kept[indices[name]] = True
    return is_kept
