"""Priors on what empirical Bayes plugs in: groups' probabilities and variances, and the noise."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from polyamp.arrays import Floats, Ints
from polyamp.sampling.chain import Chain

FACTOR_SHAPE = 1.0
"""Both parameters of the inverse gamma prior on a variance over its plug-in value."""
_MIN_PROBABILITY = 1e-15  # keeps the prior odds finite


class GroupHyperprior:
    """Weak priors on each group's probability and slab variances, centred on a mixture's own.

    ``group_inclusion`` is Beta(``alpha``, ``beta``), with the mixture's value as its mean and 1 as
    its smaller parameter. The inverse gamma ``variance_factor`` multiplies the slab variances.

    Parameters
    ----------
    weight, variance : arrays of shape (components, terms)
    group : integer array of shape (terms,)

    Attributes
    ----------
    free_terms : integer array
        The terms that may or may not be zero. Other terms keep their prior.
    groups, group_index : integer arrays
        The groups that have such terms, and each such term's index into them.
    slab_fractions : array of shape (components - 1, free terms)
    """

    def __init__(self, weight: Floats, variance: Floats, group: Ints) -> None:
        self.weight, self.variance = weight, variance
        inclusion = weight[1:].sum(axis=0)
        free = self.free_terms = np.flatnonzero((weight[0] > 0) & (inclusion > 0))
        self.groups, first, self.group_index = np.unique(
            group[free], return_index=True, return_inverse=True
        )
        self.sizes = np.bincount(self.group_index)
        odds = (inclusion[free] / weight[0, free])[first]
        self.alpha, self.beta = np.maximum(odds, 1), np.maximum(1 / odds, 1)
        self.slab_fractions = weight[1:, free] / inclusion[free]

    def initialize_chain(self, chain: Chain) -> None:
        """Start at the mixture's own values."""
        if chain.target.coupling:
            raise ValueError(
                "GroupHyperprior needs independent terms, and this prior couples them."
            )
        self.set_values(chain, self.alpha / (self.alpha + self.beta), np.ones(len(self.groups)))

    def update_chain(self, chain: Chain) -> None:
        """Draw the probabilities and factors given the coefficients."""
        is_active = chain.component[self.free_terms] > 0
        index, group = self.free_terms[is_active], self.group_index[is_active]
        squares = chain.coef[index] ** 2 / self.variance[chain.component[index], index]
        count, total = (np.bincount(group, part, len(self.groups)) for part in (None, squares))
        self.draw_values(chain, count, self.sizes - count, total)

    def draw_values(
        self, chain: Chain, active: ArrayLike = 0, inactive: ArrayLike = 0, squares: ArrayLike = 0
    ) -> None:
        """Draw given each group's counts of terms and sum of squares; by default from the prior."""
        inclusion = chain.rng.beta(self.alpha + active, self.beta + inactive)
        gamma = chain.rng.standard_gamma(FACTOR_SHAPE + np.divide(active, 2), len(inclusion))
        inclusion = inclusion.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
        self.set_values(chain, inclusion, (FACTOR_SHAPE + np.divide(squares, 2)) / gamma)

    def set_values(self, chain: Chain, inclusion: Floats, factor: Floats) -> None:
        """Give the chain these hyperparameters, and the mixture that follows from them."""
        chain.hyperparameters.update(group_inclusion=inclusion, variance_factor=factor)
        chain.weight, chain.variance = self.weight.copy(), self.variance.copy()
        chain.weight[0, self.free_terms] = 1 - inclusion[self.group_index]
        chain.weight[1:, self.free_terms] = inclusion[self.group_index] * self.slab_fractions
        chain.variance[:, self.free_terms] *= factor[self.group_index]


class NoiseHyperprior(NamedTuple):
    """An inverse gamma prior on the noise variance over the target's.

    Attributes
    ----------
    observation_count : float
        The sum of the rows' frequencies, plus 1 if the intercept has a Gaussian prior. That
        prior's variance keeps its ratio to the noise variance.
    shape : float
        Both parameters of the prior. 0 gives the scale-free prior, 1 / variance.
    """

    observation_count: float
    shape: float = FACTOR_SHAPE

    def initialize_chain(self, chain: Chain) -> None:
        """Start at the target's value."""
        chain.hyperparameters["noise_variance"] = chain.noise_variance

    def update_chain(self, chain: Chain) -> None:
        """Draw the noise variance given the residuals."""
        self.draw_values(chain, self.observation_count, chain.compute_sum_of_squares())

    def draw_values(self, chain: Chain, count: float = 0, sum_of_squares: float = 0) -> None:
        """Draw given ``count`` residuals and their sum of squares; by default from the prior."""
        scale = self.shape * chain.target.noise_variance + sum_of_squares / 2
        chain.noise_variance = scale / chain.rng.standard_gamma(self.shape + count / 2)
        chain.hyperparameters["noise_variance"] = chain.noise_variance
