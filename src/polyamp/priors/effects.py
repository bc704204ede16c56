"""The group spike and slab of the smooth bases: a whole effect is in or out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from polyamp.bases.smooth import SmoothBasis
from polyamp.priors.base import Prior
from polyamp.priors.learning import SufficientStatistics, estimate_group_inclusion
from polyamp.priors.metadata import TermMetadata
from polyamp.priors.mixture import Coupling, Mixture
from polyamp.schema import RecordSchema

_BANDWIDTHS = (0.3, 1.0, 3.0, 9.0)  # from nearly linear to about four oscillations
_SIZE_COUNT = 5  # each step of the grid is then a factor of 3 to 20 in variance
_MIN_SIZE = 10  # in squared standard errors; a smaller effect is the spike to the data
_SIZE_RANGE = 100  # the least ratio of the largest size to the smallest
_MAX_SIZE_FACTOR = 1.5  # times the largest effect, whose posterior mean is shrunk
_PSEUDO_COUNT = 0.5  # Jeffreys' Dirichlet prior on the weights of sizes and bandwidths
_INITIAL_INCLUSION = np.array([0.5, 0.1])  # of main effects and pairs
_INITIAL_ROWS_PER_EFFECT = 10  # with fewer, learning starts sparser
_MIN_SIZE_RATIO = 1e-5  # of the smallest size to the largest, for data without noise


@dataclass(frozen=True)
class EffectSpikeSlab(Prior):
    """All terms of an effect share one component: the spike, or a slab of one size and bandwidth.

    Under a slab, the coefficient of frequency f has a variance proportional to
    ``(1 + (f / bandwidth)²)⁻³``, and the effect's variance is about ``size``. So each effect has
    its own posterior over size and smoothness, under weights that its group shares.

    Parameters
    ----------
    inclusion : mapping from group name to float
        The probability that an effect of the group ``"main"`` or ``"pair"`` is not zero.
    size_weight, bandwidth_weight : mappings from group name to a tuple of float
        The probabilities of each of ``sizes`` and ``bandwidths``.
    sizes, bandwidths : tuples of float
    """

    schema = RecordSchema(
        "EffectSpikeSlab",
        "inclusion",
        "size_weight",
        "bandwidth_weight",
        "sizes",
        "bandwidths",
        frame="scaling",
    )
    couples_terms = True

    inclusion: Mapping[str, float]
    size_weight: Mapping[str, tuple[float, ...]]
    bandwidth_weight: Mapping[str, tuple[float, ...]]
    sizes: tuple[float, ...]
    bandwidths: tuple[float, ...]

    @classmethod
    def build_initial_prior(
        cls, metadata: TermMetadata, sum_of_squares: float, row_count: float
    ) -> Self:
        basis, bandwidths = _get_basis(metadata), _BANDWIDTHS
        variance = sum_of_squares / _estimate_total_weight(metadata)
        counts = basis.candidate_counts
        inclusion = np.minimum(row_count / _INITIAL_ROWS_PER_EFFECT / counts, 1)
        inclusion *= _INITIAL_INCLUSION[: len(counts)]
        sizes, weights = _list_sizes(variance / row_count, variance), []
        for count in (len(sizes), len(bandwidths)):
            weights.append(metadata.label_groups(np.full((count, len(inclusion)), 1 / count)))
        return cls(metadata.label_groups(inclusion), weights[0], weights[1], sizes, bandwidths)

    def get_group_mixture(self, groups: tuple[str, ...]) -> Mixture:
        if missing := [name for name in groups if name not in self.inclusion]:
            raise ValueError(f"The prior gives no inclusion for the groups {missing}.")
        weight = np.empty((1 + len(self.sizes) * len(self.bandwidths), len(groups)))
        for index, name in enumerate(groups):
            slabs = np.outer(self.size_weight[name], self.bandwidth_weight[name])
            weight[:, index] = np.append(1 - self.inclusion[name], self.inclusion[name] * slabs)
        variance = np.append(0, np.repeat(self.sizes, len(self.bandwidths)))
        return Mixture(weight, np.repeat(variance[:, None], len(groups), axis=1))

    def build_mixture(self, metadata: TermMetadata) -> Mixture:
        basis = _get_basis(metadata)
        effect = basis.effect[metadata.index]
        is_kept = np.isin(effect, effect[metadata.always_included])
        weight, variance = super().build_mixture(replace(metadata, always_included=is_kept))
        spectra = basis.compute_spectra(np.array(self.bandwidths))[:, metadata.index]
        variance[1:] *= np.tile(spectra, (len(self.sizes), 1))
        return Mixture(weight, variance)

    def build_coupling(self, metadata: TermMetadata) -> Coupling:
        order = np.flatnonzero(metadata.variance_scale > 0)
        effect = _get_basis(metadata).effect[metadata.index[order]]
        return Coupling(order, 1.0 * (np.diff(effect, prepend=-1) == 0))

    def update_hyperparameters(self, statistics: SufficientStatistics) -> Self:
        """Posterior means of the weights. Pairs that screening left out count as zero."""
        metadata, posterior = statistics.metadata, statistics.posterior
        basis, names = _get_basis(metadata), metadata.group_names
        _, first, effect = np.unique(basis.effect[metadata.index], True, True)
        membership = metadata.group[first, None] == np.arange(len(names))
        is_kept = np.bincount(effect, metadata.always_included) > 0
        count = posterior.responsibility[1:, first] @ membership
        count = count.reshape(len(self.sizes), len(self.bandwidths), len(names))
        kept_count = is_kept @ (1.0 * membership)
        inclusion = estimate_group_inclusion(
            count.sum(axis=(0, 1)) - kept_count, basis.candidate_counts - kept_count
        )
        size_count, bandwidth_count = (count.sum(axis=axis) + _PSEUDO_COUNT for axis in (1, 0))
        total_weight = _estimate_total_weight(metadata)
        largest = np.bincount(effect, posterior.mean**2).max() / total_weight
        noise = statistics.noise_variance / total_weight
        return replace(
            self,
            inclusion=metadata.label_groups(inclusion),
            size_weight=metadata.label_groups(size_count / size_count.sum(axis=0)),
            bandwidth_weight=metadata.label_groups(bandwidth_count / bandwidth_count.sum(axis=0)),
            sizes=_list_sizes(noise, largest),
        )


def _list_sizes(squared_standard_error: float, largest_size: float) -> tuple[float, ...]:
    smallest = max(_MIN_SIZE * squared_standard_error, _MIN_SIZE_RATIO * largest_size)
    return tuple(
        np.geomspace(
            smallest, max(_MAX_SIZE_FACTOR * largest_size, _SIZE_RANGE * smallest), _SIZE_COUNT
        ).tolist()
    )


def _estimate_total_weight(metadata: TermMetadata) -> float:
    """The summed row weights: the squared norm of a column of unit variance."""
    variance = _get_basis(metadata).term_variance[metadata.index]
    return float(metadata.variance_scale.sum() / variance.sum()) if variance.any() else 1.0


def _get_basis(metadata: TermMetadata) -> SmoothBasis:
    if not isinstance(metadata.basis, SmoothBasis):
        raise ValueError(
            "EffectSpikeSlab needs basis='spline' or basis='fourier', not "
            f"{type(metadata.basis).__name__}."
        )
    return metadata.basis
