"""Gaussian noise, which the solvers handle exactly."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from polyamp.arrays import Floats
from polyamp.likelihoods.base import Likelihood, RowCavity, Sites
from polyamp.schema import RecordSchema


@dataclass(frozen=True)
class AdditiveNoise(Likelihood):
    """Zero-mean noise added to the fitted value.

    Attributes
    ----------
    variance : float
        The squared scale. NaN leaves it to be learned.
    """

    is_additive = True

    variance: float = np.nan

    @property
    def information_ratio(self) -> float:
        """The variance of the Gaussian noise that is as informative, over the squared scale."""
        return 1.0

    @property
    def working_variance(self) -> float | None:
        return None if np.isnan(self.variance) else self.variance * self.information_ratio

    def with_working_variance(self, variance: float) -> Self:
        return replace(self, variance=float(variance / self.information_ratio))

    def compute_loss(self, cavity: RowCavity) -> Floats:
        return (cavity.y - cavity.mean) ** 2

    def get_imputation_precision(self, cavity: RowCavity) -> Floats:
        """The noise variance over itself plus each row's imputation variance."""
        return 1 / (1 + cavity.imputation_variance / self.variance)


@dataclass(frozen=True)
class Gaussian(AdditiveNoise):
    """Gaussian noise."""

    schema = RecordSchema("Gaussian", "variance")
    is_gaussian = True

    def format_description(self) -> str:
        return f"standard deviation {self.variance**0.5:.4g}"

    def compute_log_density(self, y: Floats, fitted: Floats) -> Floats:
        return -0.5 * ((y - fitted) ** 2 / self.variance + np.log(2 * np.pi * self.variance))

    def compute_predictive_moments(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        return mean, np.sqrt(variance + self.variance)

    def compute_moments(self, y: Floats, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        gain = variance / (variance + self.variance)
        return mean + gain * (y - mean), gain * self.variance

    def compute_sites(self, cavity: RowCavity) -> Sites:
        return Sites(cavity.y, self.get_imputation_precision(cavity))
