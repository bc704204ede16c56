"""The recursions of state evolution, one for each solver.

Each yields, for ever, the variance of the noise that the denoiser sees in an iteration and the
error that it leaves in each class. ``assumed`` is the noise variance that the solver is told,
or None where it learns it. Like the solvers, each first converges with a learned noise that is no
lower than the one it is told, and only then takes that one.
"""

from collections.abc import Iterator

import numpy as np

from polyamp.arrays import Floats
from polyamp.priors import Mixture
from polyamp.theory.population import Population

type Steps = Iterator[tuple[float, Floats]]

STAGE_TOLERANCE = (
    1e-3  # the change in the denoiser's noise, as a fraction, that ends the first stage
)
_MAX_SLOPE = 1 - 1e-6  # a denoiser with mean slope 1 would send VAMP an infinite variance


def iterate_amp(population: Population, noise: float, assumed: float | None) -> Steps:
    """Each row's part of the error that is left adds to the noise."""
    size, rows = population.size, population.rows
    error, assumed_error = population.sum_second_moments(population.truth), 0.0
    cavity_variance, learning = np.inf, True
    while True:
        cavity_variance, previous = noise + error / rows, cavity_variance
        assumed_cavity_variance = cavity_variance
        if assumed is not None:
            learning = (
                learning and abs(cavity_variance - previous) > STAGE_TOLERANCE * cavity_variance
            )
            assumed_cavity_variance = max(
                assumed + assumed_error / rows, cavity_variance * learning
            )
        mse, slope = population.compute_risk(cavity_variance, assumed_cavity_variance)
        yield cavity_variance, mse
        error, assumed_error = float(size @ mse), float(size @ slope) * assumed_cavity_variance


def iterate_vamp(
    population: Population, noise: float, assumed: float | None, values: Floats, counts: Floats
) -> Steps:
    """A ridge step and the denoiser take turns, each removing what the other told it.

    ``values`` are the nonzero eigenvalues of AᵀA, and ``counts`` their multiplicities.
    """
    if not isinstance(population.denoiser, Mixture):
        raise ValueError("The soft threshold works with solver='amp' alone.")
    n_terms, rank = population.n_terms, float(counts.sum())
    null_dimension, residual_dof = max(n_terms - rank, 0), max(population.rows - rank, 0)
    # The true and the claimed variance of the estimate that the ridge step starts from.
    error = population.sum_second_moments(population.truth) / n_terms
    assumed_error = population.sum_second_moments(population.denoiser) / n_terms
    working, previous, learning = max(noise, assumed or 0), np.inf, True
    while True:
        ridge = working / max(assumed_error, 1e-30 * working)
        gain, shrinkage = values / (values + ridge), ridge / (values + ridge)
        mean_gain = float(counts @ gain) / n_terms
        mean_shrinkage = (null_dimension + float(counts @ shrinkage)) / n_terms
        propagated_error = error * (null_dimension + counts @ (1 - gain / mean_gain) ** 2)
        cavity_variance = (
            float(propagated_error + noise * counts @ ((gain / mean_gain) ** 2 / values)) / n_terms
        )
        assumed_cavity_variance = working / ridge * mean_shrinkage / mean_gain
        if (
            learning
            and assumed is not None
            and abs(cavity_variance - previous) <= STAGE_TOLERANCE * cavity_variance
        ):
            working, learning = assumed, False
            continue
        if learning:  # the residual sum of squares over its degrees of freedom
            squares = counts @ (shrinkage**2 * (values * error + noise)) + residual_dof * noise
            working = max(float(squares / (counts @ shrinkage + residual_dof)), assumed or 0)
        previous = cavity_variance

        mse, slopes = population.compute_risk(cavity_variance, assumed_cavity_variance)
        yield cavity_variance, mse
        mean_mse, slope = (float(population.size @ part) / n_terms for part in (mse, slopes))
        used = np.minimum(slope, _MAX_SLOPE)
        error = max(mean_mse - used * (2 * slope - used) * cavity_variance, 0) / (1 - used) ** 2
        assumed_error = assumed_cavity_variance * used / (1 - used)
