"""The heredity prior: interactions are larger between features that matter."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from polyamp.arrays import Floats
from polyamp.priors.base import Prior
from polyamp.priors.learning import SufficientStatistics
from polyamp.priors.metadata import TermMetadata
from polyamp.priors.spike_slab import SpikeSlab
from polyamp.schema import RecordSchema

# The hyperprior on a feature's scale: its weight in terms, and its centre. With a spike it must be
# strong, or a term included by chance would raise its features' scales and include others.
_SPARSE_SCALE_HYPERPRIOR = (2.0, 1.0)
_DENSE_SCALE_HYPERPRIOR = (0.3, 0.5)


@dataclass(frozen=True)
class Heredity(SpikeSlab):
    """A spike and slab whose slab variance is the group's times one scale for each factor.

    The terms of one feature together set its scale, and the scale sets how far each is shrunk.
    When it is learned, a version without the spike is a candidate too.

    Parameters
    ----------
    inclusion, variance : floats or mappings, as in `SpikeSlab`
    feature_scale : tuple of float
        One for each feature. Learned scales have mean 1. Empty means 1 for all.
    """

    schema = RecordSchema("Heredity", "inclusion", "variance", "feature_scale", frame="scaling")

    feature_scale: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(0 < scale < np.inf for scale in self.feature_scale):
            raise ValueError("Every feature_scale must be positive and finite.")

    def compute_variance_scale(self, metadata: TermMetadata) -> Floats:
        return metadata.variance_scale * self._multiply_scales(metadata)

    @classmethod
    def list_alternative_starts(cls, metadata: TermMetadata, sum_of_squares: float) -> list[Prior]:
        # Learning never gets from a sparse start to where all terms are nonzero, and all weak.
        return [cls.from_inclusion(metadata, sum_of_squares, 1.0)]

    def update_hyperparameters(self, statistics: SufficientStatistics) -> Self:
        """MacKay's rule, for the features' scales as for the groups' variances."""
        metadata = statistics.metadata
        weight, variance = self.get_group_mixture(metadata.group_names)
        (count,), (moment,) = statistics.compute_slab_moments(weight[0])
        slab_variance = self._multiply_scales(metadata) * variance[1, metadata.group]
        squared_mean, dof, factor = statistics.compute_mackay_step(count, moment, slab_variance)
        basis, index, scale = metadata.basis, metadata.index, self._get_scales(metadata)
        has_spike = weight[0].any()
        pseudo_count, center = _SPARSE_SCALE_HYPERPRIOR if has_spike else _DENSE_SCALE_HYPERPRIOR
        ratio = basis.sum_by_feature(squared_mean / factor[metadata.group], index)
        ratio += pseudo_count * center / scale
        ratio /= basis.sum_by_feature(dof, index) + pseudo_count
        scale = scale * ratio ** (1 / max(basis.factors.shape[1], 2))
        updated = replace(self, feature_scale=tuple((scale / scale.mean()).tolist()))
        if has_spike:
            moment = moment / updated._multiply_scales(metadata)
            return updated._maximize_posterior(statistics, count, moment)
        # The groups' variances absorb the normalisation of the scales.
        log_shift = np.log(basis.multiply_factors(np.full(len(scale), scale.mean()))[index])
        group_count = np.maximum(metadata.sum_by_group(count), 1)
        factor *= np.exp(metadata.sum_by_group(log_shift) / group_count)
        return replace(updated, variance=metadata.label_groups(variance[1] * factor))

    def _get_scales(self, metadata: TermMetadata) -> Floats:
        n_features = metadata.basis.n_features
        if len(self.feature_scale) not in (0, n_features):
            raise ValueError(
                f"The prior has {len(self.feature_scale)} feature scales for {n_features} features."
            )
        return np.array(self.feature_scale) if len(self.feature_scale) else np.ones(n_features)

    def _multiply_scales(self, metadata: TermMetadata) -> Floats:
        return metadata.basis.multiply_factors(self._get_scales(metadata))[metadata.index]
