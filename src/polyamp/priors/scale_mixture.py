"""A spike and several slabs, for coefficients that are not Bernoulli-Gaussian."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from polyamp.priors.base import Prior
from polyamp.priors.groups import ByGroup, iterate_values, select_values
from polyamp.priors.learning import SufficientStatistics
from polyamp.priors.metadata import TermMetadata
from polyamp.priors.mixture import Mixture
from polyamp.priors.spike_slab import SpikeSlab
from polyamp.schema import RecordSchema

# Three slabs about a decade apart, whose weighted mean is the variance of the single slab.
_INITIAL_WEIGHT = np.array([[0.4], [0.5], [0.1]])
_INITIAL_VARIANCE = np.array([[0.05], [0.5], [7.0]])


@dataclass(frozen=True)
class ScaleMixture(Prior):
    """Each coefficient is zero or comes from one of its group's Gaussian slabs.

    Parameters
    ----------
    weight : sequence of float, or mapping from group name to such a sequence
        The slabs' probabilities. The remainder to 1 is the probability of zero.
    variance : the same
        Every group has the same number of slabs. A number is one slab. The intercept is flat.
    """

    schema = RecordSchema("ScaleMixture", "weight", "variance", frame="scaling")

    weight: ByGroup[Sequence[float] | float]
    variance: ByGroup[Sequence[float] | float]

    def __post_init__(self) -> None:
        weights = dict(iterate_values(self.weight, "weight"))
        variances = dict(iterate_values(self.variance, "variance"))
        if len({np.size(slabs) for slabs in (weights | variances).values()}) != 1:
            raise ValueError("Every group needs the same number of weights and variances.")
        for label, weight in weights.items():
            if not (np.min(weight) >= 0 and np.sum(weight) <= 1 + 1e-12):
                raise ValueError(f"{label} must be probabilities that sum to at most 1.")
        for label, variance in variances.items():
            if not 0 < np.min(variance) <= np.max(variance) < np.inf:
                raise ValueError(f"{label} must be positive and finite.")

    @property
    def inclusion(self) -> ByGroup[float]:
        """The probability of a nonzero coefficient."""
        if not isinstance(self.weight, Mapping):
            return float(np.sum(self.weight))
        return {group: float(np.sum(weight)) for group, weight in self.weight.items()}

    @classmethod
    def build_initial_prior(
        cls, metadata: TermMetadata, sum_of_squares: float, row_count: float
    ) -> Self:
        single_slab = SpikeSlab.build_initial_prior(metadata, sum_of_squares, row_count)
        weight, variance = single_slab.get_group_mixture(metadata.group_names)
        return cls(
            metadata.label_groups(_INITIAL_WEIGHT * weight[1]),
            metadata.label_groups(_INITIAL_VARIANCE * variance[1]),
        )

    def get_group_mixture(self, groups: tuple[str, ...]) -> Mixture:
        weight = np.column_stack(select_values(self.weight, groups, "weight"))
        variance = np.column_stack(select_values(self.variance, groups, "variance"))
        spike = np.maximum(1.0 - weight.sum(axis=0), 0)
        return Mixture(np.vstack([spike, weight]), np.vstack([0 * spike, variance]))

    def update_hyperparameters(self, statistics: SufficientStatistics) -> Self:
        metadata = statistics.metadata
        spike_weight = self.get_group_mixture(metadata.group_names).weight[0]
        count, moment = statistics.compute_slab_moments(spike_weight)
        group_count = np.array([metadata.sum_by_group(slab) for slab in count])
        group_moment = np.array([metadata.sum_by_group(slab) for slab in moment])
        variance = statistics.estimate_slab_variance(group_count, group_moment)
        weight = group_count + 1 / len(count)  # a Dirichlet hyperprior with the weight of one term
        weight *= statistics.estimate_inclusion(count.sum(axis=0)) / weight.sum(axis=0)
        return replace(
            self, weight=metadata.label_groups(weight), variance=metadata.label_groups(variance)
        )
