"""Two classes, coded 0 and 1: a row is of class 1 if its fitted value plus noise is positive."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from polyamp.arrays import Floats
from polyamp.likelihoods.base import DiscreteLikelihood, RowCavity
from polyamp.rowwise import map_rows
from polyamp.schema import RecordSchema

# Where the uncertainty of the class boundary is this many times the noise variance, less noise
# would change no probability.
_SEPARATED_VARIANCE = 10


def _build_logistic_mixture() -> tuple[Floats, Floats]:
    """Logistic noise is Gaussian with a deviation of twice a Kolmogorov variable.

    The trapezoidal rule in its logarithm gives the weights. Their tail is logistic's out to 50.
    """
    nodes, k = np.geomspace(0.3, 4, 16), np.arange(1, 21)[:, None]
    weight = nodes**2 * np.sum((-1.0) ** (k - 1) * k**2 * np.exp(-2 * (k * nodes) ** 2), axis=0)
    return weight / weight.sum(), 4 * nodes**2


@dataclass(frozen=True)
class Binary(DiscreteLikelihood):
    """The noise is a mixture of Gaussians, so that every integral over a cavity is exact."""

    noise_mixture: ClassVar[tuple[Floats, Floats]]
    """The components' weights and variances."""
    loss_name = "log loss"
    has_weak_scale = True

    def format_description(self) -> str:
        return f"two classes, {self.link_name} link"

    def validate_target(self, y: Floats, count: Floats) -> None:
        if not (is_valid := (y == 0) | (y == 1)).all():
            row = int(np.argmin(is_valid))
            raise ValueError(
                f"{self!r} needs a target of 0 and 1, and row {row} (counting from 0) is "
                f"{y[row]:g}. AMPClassifier takes any labels."
            )
        if not np.ptp(y[count > 0]):
            raise ValueError("The rows of positive weight hold one class, and a fit needs two.")

    def compute_working_target(self, y: Floats, count: Floats, offset: Floats | float) -> Floats:
        """About one noise deviation on the row's side. Newton's steps then go outward alone."""
        weight, variance = self.noise_mixture
        return (2 * y - 1) * np.sqrt(weight @ variance) - offset

    def compute_log_evidence(self, y: Floats | float, mean: Floats, variance: Floats) -> Floats:
        """The log probability of class ``y``, for a Gaussian fitted value."""
        return self._weigh_components(y, mean, variance)[0]

    def compute_log_odds(self, mean: Floats, variance: Floats) -> Floats:
        """The log odds of class 1, for a Gaussian fitted value."""
        first, second = (self.compute_log_evidence(y, mean, variance) for y in (0.0, 1.0))
        return second - first

    def compute_predictive_moments(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        probability = np.exp(self.compute_log_evidence(1.0, mean, variance)).clip(0, 1)
        return probability, np.sqrt(probability * (1 - probability))

    def compute_interval(
        self, mean: Floats, variance: Floats, level: float | Floats
    ) -> tuple[Floats, Floats]:
        probability, tail = self.compute_predictive_moments(mean, variance)[0], (1 - level) / 2
        return 1.0 * (probability > 1 - tail), 1.0 * (probability > tail)

    def draw_target(self, fitted: Floats, rng: np.random.Generator) -> Floats:
        return 1.0 * (-rng.standard_exponential(fitted.shape) < self.compute_log_density(1, fitted))  # type: ignore[arg-type]

    def compute_score(self, y: Floats, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        log_evidence, margin, scale = self._weigh_components(y, mean, variance)
        density = np.exp(-(margin**2) / 2 - log_evidence[..., None]) / (np.sqrt(2 * np.pi) * scale)
        slope = density @ self.noise_mixture[0]
        return (2 * y - 1) * slope, slope**2 + (density * margin / scale) @ self.noise_mixture[0]

    def compute_loss(self, cavity: RowCavity) -> Floats:
        return -self.compute_log_evidence(cavity.y, cavity.mean, cavity.total_variance)

    def is_separated(self, cavity: RowCavity) -> bool:
        weight, variance = self.noise_mixture
        _, std = map_rows(
            self.compute_predictive_moments, cavity.mean, cavity.variance, output_count=2
        )
        boundary_weight = cavity.frequency * std**2 / (1 + cavity.variance) + 1e-300
        boundary_variance = np.average(cavity.variance, weights=boundary_weight)
        return bool(boundary_variance > _SEPARATED_VARIANCE * (weight @ variance))

    def _weigh_components(
        self, y: Floats | float, mean: Floats, variance: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """The log evidence; and each component's standardized margin and total deviation."""
        weight, noise = self.noise_mixture
        scale = np.sqrt(np.asarray(variance)[..., None] + noise)
        # Beyond this, the probability underflows and the derivatives lose all their digits.
        margin = np.clip(np.asarray((2 * y - 1) * mean)[..., None] / scale, -1e3, 1e3)
        log_cdf = special.log_ndtr(margin)
        largest = log_cdf.max(axis=-1)
        return largest + np.log(np.exp(log_cdf - largest[..., None]) @ weight), margin, scale


@dataclass(frozen=True)
class Logit(Binary):
    """Logistic regression: the fitted value is the log odds of class 1."""

    schema = RecordSchema("Logit")
    noise_mixture = _build_logistic_mixture()
    link_name = "logit"

    def compute_log_density(self, y: Floats, fitted: Floats) -> Floats:
        return special.log_expit((2 * y - 1) * fitted)


@dataclass(frozen=True)
class Probit(Binary):
    """Probit regression: the noise is standard Gaussian."""

    schema = RecordSchema("Probit")
    noise_mixture = np.ones(1), np.ones(1)
    link_name = "probit"

    def compute_log_density(self, y: Floats, fitted: Floats) -> Floats:
        return special.log_ndtr((2 * y - 1) * fitted)
