"""The properties of the terms that a prior depends on."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from polyamp.arrays import Flags, Floats, Ints
from polyamp.bases import Basis
from polyamp.schema import RecordSchema

_MAX_INDICATOR_GROUPS = 4  # up to here, a matrix product is several times faster than bincount


@dataclass(frozen=True, eq=False)
class PriorScaling:
    """The origin and scales under which a prior was learned.

    Attributes
    ----------
    origin : array of shape (features,)
        The prior is on the coefficients of the terms of ``x - origin``.
    variance_scale : array of shape (terms,)
        A term's slab variance is its group's times this: the variance that its column would have
        with standard Gaussian features, over the variance that it has. Zero drops the term.
    group : array of shape (terms,)
        Each term's group. Interchangeable terms all take the group of the first.
    """

    schema = RecordSchema("Frame", "origin", "group", unit="variance_scale")

    origin: Floats
    variance_scale: Floats
    group: Ints

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PriorScaling) and all(
            np.array_equal(getattr(self, field.name), getattr(other, field.name))
            for field in fields(self)
        )


@dataclass(frozen=True)
class TermMetadata:
    """Some terms of a basis, as a prior sees them.

    Attributes
    ----------
    basis : Basis
    index : array
        The terms' indices in ``basis``. The next four arrays have its shape.
    group : array
    variance_scale : array
        The factor from a group's variance to the variance of this term's coefficient.
    always_included : array
        True where a term has no spike.
    multiplicity : array
        The number of interchangeable terms that this one represents.
    omitted_count : array of shape (groups,), or 0
        The terms of each group that are not in ``index`` and count as zero in learning.
    """

    basis: Basis
    index: Ints
    group: Ints
    variance_scale: Floats
    always_included: Flags
    multiplicity: Ints
    omitted_count: Floats | float = 0.0

    @classmethod
    def from_basis(
        cls,
        basis: Basis,
        scaling: PriorScaling | None = None,
        always_included: Flags | None = None,
    ) -> Self:
        """All terms, with coefficients in the user's units."""
        size = len(basis)
        return cls(
            basis,
            np.arange(size),
            basis.group if scaling is None else scaling.group,
            np.ones(size) if scaling is None else scaling.variance_scale,
            np.zeros(size, dtype=bool) if always_included is None else always_included,
            np.ones(size, dtype=np.intp),
        )

    def select_terms(self, index: Ints) -> TermMetadata:
        """The metadata of a subset. The other terms go into ``omitted_count``."""
        names = ("index", "group", "variance_scale", "always_included", "multiplicity")
        arrays = {name: getattr(self, name)[index] for name in names}
        subset = TermMetadata(self.basis, **arrays)
        return replace(subset, omitted_count=self.group_sizes - subset.group_sizes)

    @cached_property
    def group_names(self) -> tuple[str, ...]:
        """The basis's group names."""
        return self.basis.group_names

    @cached_property
    def group_sizes(self) -> Floats:
        """The number of terms in each group that may be zero."""
        return self.sum_by_group(self.multiplicity * ~self.always_included) + self.omitted_count

    @cached_property
    def mean_variance_scale(self) -> Floats:
        """Each group's mean ``variance_scale``; 1 for an empty group."""
        count = self.sum_by_group(np.ones(len(self.index)))
        mean = self.sum_by_group(self.variance_scale) / np.maximum(count, 1)
        return np.where(count > 0, mean, 1.0)

    @cached_property
    def uses_group_weights(self) -> bool:
        """Whether every term has its group's mixture weights, with no adjustment."""
        is_adjusted = self.always_included | (self.multiplicity != 1) | (self.variance_scale == 0)
        return not is_adjusted.any()

    def count_nonzero_copies(self, spike_weight: Floats) -> Floats:
        """The expected number of nonzero terms that each represents, given that there is one."""
        any_nonzero = np.maximum(1 - spike_weight**self.multiplicity, 1e-300)
        return np.maximum(self.multiplicity * (1 - spike_weight) / any_nonzero, 1.0)

    def label_groups(self, values: Floats) -> dict[str, Any]:
        """The values by group name, from an array whose last axis runs over groups."""
        columns = values.tolist() if values.ndim == 1 else map(tuple, values.T.tolist())
        return dict(zip(self.group_names, columns, strict=True))

    def sum_by_group(self, values: Floats | Ints) -> Floats:
        """Sums over the terms of each group."""
        if len(self.group_names) <= _MAX_INDICATOR_GROUPS:
            return self._group_indicators @ values
        return np.bincount(self.group, values, len(self.group_names))  # type: ignore[return-value]

    @cached_property
    def _group_indicators(self) -> Floats:
        return (self.group == np.arange(len(self.group_names))[:, None]).astype(float)
