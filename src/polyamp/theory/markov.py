"""The risk of the Markov prior's denoiser, which has no closed form, on a long simulated chain."""

from functools import lru_cache

import numpy as np

from polyamp.arrays import Floats
from polyamp.bases import MonomialBasis
from polyamp.priors import Mixture, Prior, TermMetadata
from polyamp.priors.mixture import Coupling

_CHAIN_LENGTH = 100_000  # the risk is then within about 3% if a tenth of the terms are nonzero


def compute_group_correlations(prior: Prior, basis: MonomialBasis) -> Floats:
    """The correlation between the components of neighbouring terms, in each group."""
    correlation = np.zeros(len(basis.group_names))
    if prior.couples_terms:
        # This many features have the same groups.
        feature_count = min(basis.n_features, basis.degree + 1)
        small = MonomialBasis(feature_count, basis.degree, basis.interaction_only)
        coupling = prior.build_coupling(TermMetadata.from_basis(small))
        np.maximum.at(correlation, small.group[coupling.order], coupling.correlation)
    return correlation


def simulate_risk(
    mixtures: tuple[Mixture, Mixture], correlations: Floats, cavity_variances: tuple[float, float]
) -> tuple[float, float]:
    """The denoiser's mean squared error and mean slope, in one group.

    Each argument holds the true value and then the one that the denoiser assumes. Mixtures have
    shape (components,). Every call uses the same random numbers, so that recursions converge.
    """
    from polyamp.priors.coupling import run_forward_backward  # Numba is slow to import
    from polyamp.priors.denoiser import compute_term_posterior

    (truth, assumed), (noise, assumed_noise) = mixtures, cavity_variances
    component, (slab, error) = _draw_chain(tuple(truth.weight), float(correlations[0]))
    coef = slab * np.sqrt(truth.variance[component])
    cavity_mean = coef + error * np.sqrt(noise)
    mixture = Mixture(*(np.repeat(part[:, None], _CHAIN_LENGTH, axis=1) for part in assumed))
    coupling = _build_chain(correlations[1])
    mixture, _ = run_forward_backward(mixture, coupling, cavity_mean, assumed_noise)
    posterior = compute_term_posterior(cavity_mean, assumed_noise, mixture)
    # Reweighting to the expected fraction of each component removes most of the sampling error.
    weight = truth.weight[component] / np.bincount(component)[component]
    mse, variance = np.array([(posterior.mean - coef) ** 2, posterior.variance]) @ weight
    return mse, variance / assumed_noise


def _build_chain(correlation: float) -> Coupling:
    index = np.arange(_CHAIN_LENGTH)
    return Coupling(index, correlation * (index > 0))


@lru_cache(maxsize=8)
def _draw_chain(weight: tuple[float, ...], correlation: float) -> tuple[Floats, Floats]:
    """Each term's component, and two standard Gaussians."""
    rng = np.random.default_rng(0)
    component = rng.choice(len(weight), _CHAIN_LENGTH, p=weight)
    _build_chain(correlation).copy_components(component, rng)
    return component, rng.standard_normal((2, _CHAIN_LENGTH))
