"""The prior and the posterior of each coefficient, as mixtures of Gaussians."""

from typing import NamedTuple

import numpy as np

from polyamp.arrays import Floats, Ints


class Mixture(NamedTuple):
    """Zero-mean Gaussians, in arrays of shape (components, terms). Component 0 is the spike."""

    weight: Floats
    variance: Floats


class Coupling(NamedTuple):
    """Dependence between the terms' components, as Markov chains laid end to end.

    Term ``order[i]`` copies the component of term ``order[i - 1]`` with probability
    ``correlation[i]``, and else draws its own. So 0 starts a chain, and 1 ties terms into a block.
    The terms of a chain have the same weights. Terms that are not in ``order`` are independent.
    """

    order: Ints
    correlation: Floats

    def copy_components(self, component: Ints, rng: np.random.Generator) -> None:
        """Turn independent draws from the terms' priors into a draw from the coupled prior."""
        source = np.arange(len(self.order)) * (rng.random(len(self.order)) >= self.correlation)
        component[self.order] = component[self.order[np.maximum.accumulate(source)]]


class TermPosterior(NamedTuple):
    """The output of a denoiser."""

    mean: Floats
    variance: Floats
    responsibility: Floats
    """Each component's posterior probability, shape (components, terms)."""
    second_moment: Floats
    """``responsibility`` times the coefficient's expected square under that component."""

    @property
    def inclusion(self) -> Floats:
        """The probability that each coefficient is nonzero."""
        slab = self.responsibility[1:].sum(axis=0)
        return slab / (slab + self.responsibility[0])  # exactly 1 where there is no spike
