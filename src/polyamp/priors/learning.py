"""The hyperpriors of the learned priors, and the expectation maximisation step under them."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaln, expit, logit

from polyamp.arrays import Floats
from polyamp.priors.metadata import TermMetadata
from polyamp.priors.mixture import TermPosterior

# The inverse-gamma hyperprior on a slab's variance has the weight of this many terms. Without it,
# the slab of a group with no nonzero term shrinks onto the noise, and inclusion is unidentified.
_SLAB_PSEUDO_COUNT = 0.3
# Its lower truncation, in squared standard errors. A narrower slab is the spike to the data.
_MIN_SLAB_VARIANCE = 4
# The groups' inclusion probabilities are all uniform, with this prior probability, or else each
# Beta(a, size + b). The second expects under a term a group, so pure noise is not read as signal.
_UNIFORM_LOG_ODDS = logit(0.05)
_SPARSE_BETA = (0.25, 1.75)


class SufficientStatistics(NamedTuple):
    """The input of one learning step."""

    metadata: TermMetadata
    posterior: TermPosterior
    cavity_variance: Floats | float
    noise_variance: float
    cavity_mean: Floats = np.zeros(0)
    """Only a prior that couples terms reads it."""

    def compute_slab_moments(self, spike_weight: Floats) -> tuple[Floats, Floats]:
        """Expected counts and second moments in the prior's units, shape (slabs, terms).

        ``spike_weight`` is each group's prior probability of zero.
        """
        metadata, count = self.metadata, self.posterior.responsibility[1:]
        if not metadata.uses_group_weights:
            count = count * metadata.count_nonzero_copies(spike_weight[metadata.group])
        return count, self.posterior.second_moment[1:] / metadata.variance_scale

    def estimate_inclusion(self, count: Floats) -> Floats:
        """Each group's posterior mean inclusion probability, from the terms' expected counts."""
        nonzero = self.metadata.sum_by_group(count * ~self.metadata.always_included)
        return estimate_group_inclusion(nonzero, self.metadata.group_sizes)

    def estimate_slab_variance(self, count: Floats, second_moment: Floats) -> Floats:
        """Each group's slab variance, from the sums over its terms.

        The hyperprior is centred on the variance pooled over all groups.
        """
        scale = self.metadata.mean_variance_scale
        pooled = second_moment.dot(scale) / (np.add.reduce(count, -1) + 1e-12)
        pseudo_moment = np.divide.outer(_SLAB_PSEUDO_COUNT * pooled, scale)
        variance = (second_moment + pseudo_moment) / (count + _SLAB_PSEUDO_COUNT)
        return np.maximum(variance, _MIN_SLAB_VARIANCE * self.noise_variance / scale)

    def compute_mackay_step(
        self, count: Floats, second_moment: Floats, slab_variance: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """MacKay's fixed-point rule, which converges faster than EM when terms are weak.

        The arguments have shape (terms,), or (slabs, terms) for slabs that share one factor.

        Returns
        -------
        squared_mean, effective_dof : arrays of shape (terms,)
            In units of ``slab_variance``, and the fraction of a term that the data determine.
        factor : array of shape (groups,)
            The factor on each group's variance: the ratio of their sums.
        """
        metadata = self.metadata
        cavity_variance = self.cavity_variance / metadata.variance_scale
        effective_dof = count * slab_variance / (slab_variance + cavity_variance)
        squared_mean = np.maximum(second_moment / slab_variance - count + effective_dof, 0)
        if count.ndim > 1:
            squared_mean, effective_dof = squared_mean.sum(axis=0), effective_dof.sum(axis=0)
        factor = metadata.sum_by_group(squared_mean) + _SLAB_PSEUDO_COUNT
        factor /= metadata.sum_by_group(effective_dof) + _SLAB_PSEUDO_COUNT
        return squared_mean, effective_dof, factor


def estimate_group_inclusion(nonzero: Floats, size: Floats) -> Floats:
    """Each group's posterior mean inclusion probability, if ``nonzero`` of ``size`` are in."""
    nonzero = np.minimum(np.maximum(nonzero, 0), size)
    a, b = _SPARSE_BETA[0], size + _SPARSE_BETA[1]
    sparse_evidence = betaln(a + nonzero, b + size - nonzero) - betaln(a, b)
    log_odds = (betaln(1 + nonzero, 1 + size - nonzero) - sparse_evidence).sum()
    uniform = expit(log_odds + _UNIFORM_LOG_ODDS)
    return uniform * (nonzero + 1) / (size + 2) + (1 - uniform) * (nonzero + a) / (size + a + b)
