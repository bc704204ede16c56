"""The spike-and-slab prior, with one probability and one variance a group."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from polyamp.arrays import Floats
from polyamp.priors.base import Prior
from polyamp.priors.groups import iterate_values, select_values
from polyamp.priors.learning import SufficientStatistics
from polyamp.priors.metadata import TermMetadata
from polyamp.priors.mixture import Mixture
from polyamp.schema import RecordSchema

# Learning starts sparse: at most this inclusion probability, and this many nonzero terms a row.
_MAX_INITIAL_INCLUSION = 0.25
_MAX_INITIAL_TERMS_PER_ROW = 0.1


@dataclass(frozen=True)
class SpikeSlab(Prior):
    """Each coefficient is zero or, with its group's probability, Gaussian.

    Parameters
    ----------
    inclusion : float, or mapping from group name to float
        The probability of the slab. A polynomial's groups are ``"linear"``, ``"square"`` and
        ``"cross"``, and above degree 2 ``"x^3"``, ``"x^2 y"``, ``"x y z"`` and so on.
    variance : float, or mapping from group name to float
        The slab's variance. The intercept's prior is flat unless the mapping has ``"intercept"``.
    """

    schema = RecordSchema("SpikeSlab", "inclusion", "variance", frame="scaling")

    inclusion: Any
    variance: Any

    def __post_init__(self) -> None:
        for label, value in iterate_values(self.inclusion, "inclusion"):
            if not isinstance(value, Real) or not 0 <= float(value) <= 1:
                raise ValueError(f"{label} must be a number in [0, 1], not {value!r}.")
            if label == "inclusion['intercept']" and value != 1:
                raise ValueError(f"The intercept is always included: {label} must be 1.")
        for label, value in iterate_values(self.variance, "variance"):
            is_flat = label == "variance['intercept']" and value == np.inf
            if not isinstance(value, Real) or not (0 < float(value) < np.inf or is_flat):
                raise ValueError(f"{label} must be a positive, finite number, not {value!r}.")

    @property
    def intercept_variance(self) -> float:
        by_group = self.variance if isinstance(self.variance, Mapping) else {}
        return float(by_group.get("intercept", np.inf))

    @classmethod
    def build_initial_prior(
        cls, metadata: TermMetadata, sum_of_squares: float, row_count: float
    ) -> Self:
        sizes = np.maximum(metadata.group_sizes, 1)
        max_count = _MAX_INITIAL_TERMS_PER_ROW * row_count / len(sizes)
        inclusion = np.minimum(_MAX_INITIAL_INCLUSION, max_count / sizes)
        return cls.from_inclusion(metadata, sum_of_squares, inclusion)

    @classmethod
    def from_inclusion(
        cls, metadata: TermMetadata, sum_of_squares: float, inclusion: Floats | float
    ) -> Self:
        """A start in which the groups have equal sums of squares. Inclusion 1 gives ridge."""
        count = np.maximum(inclusion * metadata.group_sizes, 1)
        variance = sum_of_squares / len(count) / count / metadata.mean_variance_scale
        inclusion = np.full(len(count), inclusion)
        return cls(metadata.label_groups(inclusion), metadata.label_groups(variance))

    def get_group_mixture(self, groups: tuple[str, ...]) -> Mixture:
        inclusion = select_values(self.inclusion, groups, "inclusion")
        variance = select_values(self.variance, groups, "variance")
        return Mixture(
            np.array([[1 - p for p in inclusion], inclusion], dtype=float),
            np.array([[0] * len(groups), variance], dtype=float),
        )

    def update_hyperparameters(self, statistics: SufficientStatistics) -> Self:
        metadata = statistics.metadata
        weight, variance = self.get_group_mixture(metadata.group_names)
        counts, moments = statistics.compute_slab_moments(weight[0])
        if weight[0].any():
            return self._maximize_posterior(statistics, counts[0], moments[0])
        slab_variance = variance[1, metadata.group]
        *_, factor = statistics.compute_mackay_step(counts[0], moments[0], slab_variance)
        return replace(self, variance=metadata.label_groups(variance[1] * factor))

    def _maximize_posterior(
        self, statistics: SufficientStatistics, count: Floats, second_moment: Floats
    ) -> Self:
        metadata = statistics.metadata
        variance = statistics.estimate_slab_variance(
            metadata.sum_by_group(count), metadata.sum_by_group(second_moment)
        )
        # Skip __post_init__, which would take a tenth of a small iteration.
        learned = object.__new__(type(self))
        vars(learned).update(
            vars(self),
            inclusion=metadata.label_groups(statistics.estimate_inclusion(count)),
            variance=metadata.label_groups(variance),
        )
        return learned
