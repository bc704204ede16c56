"""State evolution of GAMP, for any likelihood that can draw its own targets.

A row's true fitted value is its cavity mean plus Gaussian noise of the variance v that the
denoiser leaves. The next denoiser sees noise of variance 1 / c, for the rows' mean curvature c.
"""

import numpy as np
from scipy.special import ndtri, roots_hermitenorm

from polyamp.arrays import Floats
from polyamp.likelihoods import Likelihood, RowCavity
from polyamp.theory.population import Population
from polyamp.theory.recursions import Steps

_LOG2_ROW_COUNT = 14  # quasi-random rows, for an error of about 1% in the mean curvature
_LEVEL_COUNT = 5  # the error grows smoothly with the level, about as its exponential


class OutputChannel:
    """A fixed sample of rows, so that its averages are smooth functions of the cavity variance."""

    def __init__(self, likelihood: Likelihood, level: float, signal_variance: float) -> None:
        from scipy.stats import qmc  # slow to import

        rng = np.random.default_rng(0)
        uniform = qmc.Sobol(2, rng=rng).random_base2(_LOG2_ROW_COUNT)
        signal, self._noise = ndtri(uniform).T
        self.likelihood, self.level, self.signal_variance = likelihood, level, signal_variance
        self.variance = signal_variance
        self._signal = np.sqrt(signal_variance) * signal
        self._y = likelihood.draw_target(level + self._signal, rng)

    def build_cavity(self) -> RowCavity:
        """The rows, as an estimate predicts them whose mean squared error is ``variance``."""
        variance = self.variance
        explained = max(1 - variance / self.signal_variance, 0)
        mean = self.level + explained * self._signal + np.sqrt(explained * variance) * self._noise
        ones = np.ones(len(mean))
        return RowCavity(self._y, mean, variance * ones, 0 * ones, ones)

    def compute_loss(self) -> float:
        """The likelihood's mean loss on new rows."""
        return float(self.likelihood.compute_loss(self.build_cavity()).mean())


def list_channels(
    population: Population, likelihood: Likelihood, intercept_variance: float, level: float | None
) -> tuple[list[OutputChannel], Floats]:
    """Channels and their weights: at the mean fitted ``level``, or over its prior if None."""
    signal = population.sum_second_moments(population.truth) / population.n_samples
    if not signal > 0:
        raise ValueError("The prior makes every coefficient zero, so there is nothing to evolve.")
    nodes, weights = np.zeros(1), np.ones(1)
    if level is None:
        weight, variance = population.truth
        raw = (weight * variance).sum(axis=0) / (population.n_samples * population.column_variance)
        level_variance = population.size @ (raw * population.column_mean**2)
        level_variance += np.nan_to_num(intercept_variance, posinf=0)
        if level_variance:
            nodes, weights = roots_hermitenorm(_LEVEL_COUNT)
            nodes = nodes * np.sqrt(level_variance)
    channels = [OutputChannel(likelihood, (level or 0) + node, signal) for node in nodes]
    return channels, weights / weights.sum()


def iterate_gamp(population: Population, channels: list[OutputChannel], weights: Floats) -> Steps:
    """The recursion of each channel, with the results averaged. It sets their ``variance``."""
    while True:
        cavity_variances, errors = [], []
        for channel in channels:
            _, curvature = channel.likelihood.compute_score(*channel.build_cavity()[:3])
            cavity_variances.append(1 / max(float(curvature.mean()), 1e-12))
            errors.append(population.compute_risk(cavity_variances[-1]).mse)
            channel.variance = float(population.size @ errors[-1]) / population.rows
        yield float(weights @ cavity_variances), weights @ np.array(errors)
