"""Phase transitions: how many noise-free rows each denoiser needs for exact recovery.

Without noise, state evolution reaches zero only if, at every level of the channel's noise, the
summed error is less than the rows times that level. The largest such ratio is the critical size.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar

from polyamp.arrays import Floats
from polyamp.bases.monomial import MonomialBasis
from polyamp.priors import Prior, SpikeSlab
from polyamp.theory.channel import tune_threshold
from polyamp.theory.population import Population

_ZERO_NOISE_FRACTION = (
    1e-16  # noise at this fraction of the narrowest slab stands for the limit of no noise
)


def critical_samples(
    prior: Prior,
    *,
    n_features: int,
    degree: int = 2,
    interaction_only: bool = False,
    denoiser: str = "bayes",
) -> float:
    """The number of noise-free rows above which AMP recovers the polynomial exactly.

    Parameters
    ----------
    prior : Prior
        The law of the true coefficients.
    n_features, degree, interaction_only
        As in `state_evolution`.
    denoiser : {"bayes", "l1", "optimal"}
        AMP's denoiser: the posterior mean under ``prior``, or the best single soft threshold.
        ``"optimal"`` gives the information-theoretic threshold, below which no estimator succeeds.
    """
    # Any number of rows will do here: it only sets the coefficients' unit.
    population = Population.from_prior(
        prior, MonomialBasis(n_features, degree, interaction_only), n_samples=2
    )
    return 1 + _compute_critical_rows(population, denoiser)


def critical_rate(inclusion: ArrayLike, denoiser: str = "bayes") -> Floats:
    """The least rows per term for exact recovery, when all terms share one spike and slab.

    Parameters
    ----------
    inclusion : array
        The fractions of coefficients that are not zero.
    denoiser : {"bayes", "l1", "optimal"}
        With ``"l1"`` this is Donoho and Tanner's curve, which holds for any slab.
    """

    def compute_rate(fraction: float) -> float:
        prior = SpikeSlab({"linear": fraction}, {"linear": 1.0})
        return critical_samples(prior, n_features=1, degree=1, denoiser=denoiser) - 1

    return np.vectorize(compute_rate, otypes=[float])(inclusion)


def _compute_critical_rows(population: Population, denoiser: str) -> float:
    if denoiser == "optimal":
        return population.count_nonzero_terms()
    slabs = population.truth.variance[1:]
    if denoiser == "l1":
        # The soft threshold's error is concave in the noise, so its ratio peaks at no noise.
        small_variance = _ZERO_NOISE_FRACTION * float(slabs.min())
        return tune_threshold(population.truth, small_variance, population.size)[1] / small_variance
    if denoiser != "bayes":
        raise ValueError(f"denoiser must be 'optimal', 'bayes' or 'l1', not {denoiser!r}.")

    def compute_ratio(log_variance: float) -> float:
        cavity_variance = np.exp(log_variance)
        return float(
            population.size @ population.compute_risk(cavity_variance).mse / cavity_variance
        )

    # Each slab can make a peak of its own, so scan before refining.
    levels = np.arange(np.log(1e-7 * slabs.min()), np.log(10 * slabs.max()), 0.5)
    peak = max(levels, key=compute_ratio)
    best = minimize_scalar(lambda level: -compute_ratio(level), bounds=(peak - 0.5, peak + 0.5))
    return -float(best.fun)
