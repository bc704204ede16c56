"""The replica prediction: the least mean squared error that any estimator can reach.

The fixed points of state evolution under the true prior are the stationary points of the
replica-symmetric potential. Its global minimum gives the error of the exact posterior mean. AMP
stops at the fixed point with the largest error, which may be only a local minimum.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from polyamp.bases.monomial import MonomialBasis
from polyamp.priors import Prior
from polyamp.theory.channel import compute_mutual_information
from polyamp.theory.population import Population

# Of the scan for fixed points, in log variance. Two that are closer are about to annihilate, and
# the stable one of such a pair is not the global minimum.
_SCAN_STEP = 0.2


@dataclass(frozen=True)
class ReplicaPrediction:
    """The errors of the exact posterior mean under the true prior: the least possible.

    Attributes
    ----------
    coef_mse, function_mse, test_mse : float
        As in `Evolution`.
    cavity_variance : float
        The noise variance of the equivalent scalar channel, for columns of unit norm.
    mutual_information : float
        Between the coefficients and the targets, in nats. Infinite without noise.
    is_hard : bool
        Whether state evolution stops at another fixed point, so that AMP's error is larger.
    """

    coef_mse: float
    function_mse: float
    test_mse: float
    cavity_variance: float
    mutual_information: float
    is_hard: bool


def predict_mmse(
    prior: Prior,
    *,
    n_samples: int,
    n_features: int,
    noise_variance: float,
    degree: int = 2,
    interaction_only: bool = False,
) -> ReplicaPrediction:
    """Predict the minimum mean squared error over all estimators, whatever their cost.

    The arguments and the assumptions are those of `state_evolution`.
    """
    basis = MonomialBasis(n_features, degree, interaction_only)
    population = Population.from_prior(prior, basis, n_samples)
    if population.correlation.any():
        raise ValueError(
            f"predict_mmse needs independent terms, and {type(prior).__name__} couples them. "
            "state_evolution covers it."
        )
    noise = population.floor_noise_variance(noise_variance)
    fixed_points = _find_stable_fixed_points(population, noise)
    potential = [_compute_potential(population, noise, point) for point in fixed_points]
    index = int(np.argmin(potential))
    if noise_variance == 0 and population.rows > population.count_nonzero_terms():
        index = 0  # the limit, which the potential approaches only as 1 / log(noise)
    mse = population.compute_risk(fixed_points[index]).mse
    coef_mse, function_mse = map(float, population.compute_errors(mse, noise_variance))
    return ReplicaPrediction(
        coef_mse,
        function_mse,
        function_mse + noise_variance,
        fixed_points[index],
        potential[index] if noise_variance else np.inf,
        index < len(fixed_points) - 1,
    )


def _find_stable_fixed_points(population: Population, noise: float) -> list[float]:
    """The cavity variances at which state evolution's map crosses the diagonal from above."""

    def compute_log_growth(log_variance: float) -> float:
        error = population.size @ population.compute_risk(np.exp(log_variance)).mse
        return float(np.log(noise + error / population.rows) - log_variance)

    # The map's values lie between these two, so the scan starts above the diagonal and ends below.
    low, high = np.log(
        [noise, noise + population.sum_second_moments(population.truth) / population.rows]
    )
    levels = np.arange(low - _SCAN_STEP, high + 2 * _SCAN_STEP, _SCAN_STEP)
    is_growing = np.array([compute_log_growth(level) > 0 for level in levels])
    return [
        float(np.exp(brentq(compute_log_growth, levels[index], levels[index + 1])))
        for index in np.flatnonzero(is_growing[:-1] & ~is_growing[1:])
    ]


def _compute_potential(population: Population, noise: float, cavity_variance: float) -> float:
    """The replica-symmetric potential, whose minimum is the mutual information."""
    ratio = noise / cavity_variance
    information = population.size @ compute_mutual_information(population.truth, cavity_variance)
    return float(information + population.rows / 2 * (ratio - 1 - np.log(ratio)))
