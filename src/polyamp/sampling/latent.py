"""Likelihoods other than the Gaussian: by a latent variable for each row, or by their density."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from polyamp.arrays import Floats
from polyamp.sampling.tabulated import MarginTable


class LatentRows(NamedTuple):
    """Each row as an observation ``y`` of its fitted value, of variance ``noise / weight``.

    A chain averages ``statistic``, such as the latent variable's conditional mean, over sweeps.
    """

    y: Floats
    weight: Floats
    statistic: Floats


class LatentLikelihood(Protocol):
    """A likelihood by data augmentation. Chains share it, so it holds no state."""

    def draw_latent(
        self, fitted: Floats, noise: float, previous: LatentRows | None, rng: np.random.Generator
    ) -> LatentRows:
        """A Gibbs draw given the fitted values, or a Metropolis step from ``previous``."""


class StudentTRows(NamedTuple):
    """Student-t noise as a gamma mixture. A row occurs ``frequency`` times."""

    y: Floats
    frequency: Floats
    precision: Floats
    df: float

    def draw_latent(
        self, fitted: Floats, noise: float, previous: LatentRows | None, rng: np.random.Generator
    ) -> LatentRows:
        """Gamma weights, summed over a row's copies, and the conditional mean of one copy's."""
        shape = (self.df + 1) / 2
        rate = (self.df + self.precision * (self.y - fitted) ** 2 / noise) / 2
        weight = rng.standard_gamma(self.frequency * shape) / rate * self.precision
        return LatentRows(self.y, weight, shape / rate)


class LatentModel(NamedTuple):
    """A likelihood, ``columns`` of shape (terms, rows) in C order, and the intercept's prior."""

    likelihood: LatentLikelihood
    columns: Floats
    intercept_weight: float = 0.0


class DensityModel(NamedTuple):
    """The true likelihood, and the Gaussian rows that the target's moments were computed from.

    Attributes
    ----------
    compute_log_likelihood : callable
        From the fitted values of all rows to their summed log density.
    columns : array of shape (terms, rows), in C order
    y, weight : arrays of shape (rows,)
        The surrogate's targets, each of variance ``noise_variance / weight``.
    intercept_variance : float
    table : MarginTable, optional
        For two classes: the same likelihood, in the form that compiled sweeps need.
    """

    compute_log_likelihood: Callable[[Floats], float]
    columns: Floats
    y: Floats
    weight: Floats
    intercept_variance: float
    table: MarginTable | None = None
