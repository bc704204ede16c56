"""The Likelihood protocol: the distribution of a row's target, given its fitted value."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import ndtri, softmax

from polyamp.arrays import Floats
from polyamp.rowwise import map_rows

_GRID = np.linspace(-8, 8, 129)  # in standard deviations
_GRID_REFINEMENTS = 4  # each can narrow the grid eightfold
_MIN_RELATIVE_PRECISION = 0.05  # of the mean site's; a flatter site would have a huge target
_MAX_SITE_RESIDUAL = 30  # in a site's standard deviations; more would swamp the sums of squares


class RowCavity(NamedTuple):
    """Each row, and its fitted value as the other rows predict it. Arrays have shape (rows,)."""

    y: Floats
    mean: Floats
    variance: Floats
    imputation_variance: Floats
    """What the row's missing values add to the fitted value's variance."""
    frequency: Floats

    @property
    def total_variance(self) -> Floats:
        """The fitted value's variance, with that of the missing values."""
        return self.variance + self.imputation_variance


class Sites(NamedTuple):
    """Gaussian rows that stand in for the real ones. Arrays have shape (rows,)."""

    target: Floats
    precision: Floats
    """`Likelihood.working_variance` over the row's variance."""
    row_weight: Floats = np.zeros(0)
    """The weights that a robust likelihood reports to the user."""


@dataclass(frozen=True)
class Likelihood(ABC):
    """A likelihood. It knows nothing of the design: solvers see it through Gaussian `Sites`.

    A subclass is a frozen dataclass that defines `compute_log_density` and
    `compute_predictive_moments`. The other methods have defaults that are built on those.

    In a fit of a Dask array, the methods that may compare rows get vectors that are on the workers:
    `validate_target`, `compute_working_target`, `initialize_parameters`, `learn_parameters`,
    `is_separated` and `compute_sites`. See `polyamp.rowwise`. The others get NumPy arrays.
    """

    is_gaussian: ClassVar[bool] = False
    """Whether the rows are their own sites, so that one run of a solver is exact."""
    is_additive: ClassVar[bool] = False
    """Whether the target is the fitted value plus zero-mean noise, whose scale is a parameter."""
    is_discrete: ClassVar[bool] = False
    """Whether targets are whole numbers, so that equal rows can occur by chance."""
    has_weak_scale: ClassVar[bool] = False
    """Whether the rows say far less about the fitted values' scale than about their direction."""
    supports_exposure: ClassVar[bool] = False
    link_name: ClassVar[str] = ""
    """The function of the target's mean that the fitted value is, if it has a name."""
    loss_name: ClassVar[str] = "MSE"
    """The name of the mean of `compute_loss`."""

    @abstractmethod
    def compute_log_density(self, y: Floats, fitted: Floats) -> Floats:
        """``log p(y | fitted)``. The arguments broadcast."""

    @abstractmethod
    def compute_predictive_moments(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """The mean and standard deviation of a new target whose fitted value is Gaussian."""

    @property
    def working_variance(self) -> float | None:
        """The noise variance that a solver gives a site of precision 1; None to learn it."""
        return 1.0

    def format_description(self) -> str:
        """The kind of noise and its parameters, for people."""
        return repr(self)

    def with_working_variance(self, variance: float) -> Self:
        """This likelihood with the noise variance that a solver learned."""
        return self

    def compute_interval(
        self, mean: Floats, variance: Floats, level: float | Floats
    ) -> tuple[Floats, Floats]:
        """The bounds that hold a new target with probability ``level``."""
        center, std = self.compute_predictive_moments(mean, variance)
        half_width = ndtri((1 + level) / 2) * std
        return center - half_width, center + half_width

    def draw_target(self, fitted: Floats, rng: np.random.Generator) -> Floats:
        """A random target for each fitted value. By default it is Gaussian with their moments."""
        return rng.normal(*self.compute_predictive_moments(fitted, np.zeros(fitted.shape)))

    def compute_moments(self, y: Floats, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """The fitted value's mean and variance, given ``y`` and a Gaussian cavity.

        The quadrature grid is centred and scaled anew on each estimate, so that it resolves a
        likelihood that is much narrower than the cavity.
        """
        center, scale = mean, np.sqrt(variance)
        for _ in range(_GRID_REFINEMENTS):
            grid = center[:, None] + scale[:, None] * _GRID
            log_cavity = -0.5 * (grid - mean[:, None]) ** 2 / variance[:, None]
            weight = softmax(log_cavity + self.compute_log_density(y[:, None], grid), axis=1)
            center = np.vecdot(weight, grid)
            second_moment = np.vecdot(weight, (grid - center[:, None]) ** 2)
            scale = np.maximum(np.sqrt(second_moment), scale * (_GRID[1] - _GRID[0]))
        return center, second_moment

    def compute_score(self, y: Floats, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """The slope and the negative curvature, in ``mean``, of the log evidence for ``y``."""
        tilted_mean, tilted_variance = self.compute_moments(y, mean, variance)
        return (tilted_mean - mean) / variance, (1 - tilted_variance / variance) / variance

    def compute_loss(self, cavity: RowCavity) -> Floats:
        """Each row's leave-one-out loss, which is not negative. Competing fits are scored by it."""
        expected, _ = self.compute_predictive_moments(cavity.mean, cavity.total_variance)
        return (cavity.y - expected) ** 2

    def validate_target(self, y: Floats, count: Floats) -> None:
        """Raise a ValueError unless these targets, which occur ``count`` times, can be fitted."""
        return None

    def compute_working_target(self, y: Floats, count: Floats, offset: Floats | float) -> Floats:
        """A rough estimate of each row's fitted value less its offset. Fits start from it."""
        return y - offset

    def is_separated(self, cavity: RowCavity) -> bool:
        """Whether larger coefficients would always fit better, so that learning must stop."""
        return False

    def initialize_parameters(self, y: Floats) -> Self:
        """This likelihood with a start for the parameters that depend on all the targets."""
        return self

    def learn_parameters(self, cavity: RowCavity, learn_variance: bool) -> Self:
        """This likelihood with its parameters fitted to the cavities."""
        return self

    def compute_sites(self, cavity: RowCavity) -> Sites:
        """The Gaussians that, times the cavities, have the moments of `compute_moments`."""
        variance = cavity.total_variance
        tilted_mean, tilted_variance = map_rows(
            self.compute_moments, cavity.y, cavity.mean, variance, output_count=2
        )
        precision = np.maximum(1 / tilted_variance - 1 / variance, 1e-12 / variance)
        precision = np.maximum(precision, _MIN_RELATIVE_PRECISION * precision.mean())
        target = cavity.mean + (tilted_mean - cavity.mean) * (1 + 1 / (precision * variance))
        return Sites(target, 1 / (1 / precision + cavity.imputation_variance))


@dataclass(frozen=True)
class DiscreteLikelihood(Likelihood):
    """A log-concave likelihood of whole numbers. A subclass defines `compute_score`."""

    is_discrete = True

    def compute_moments(self, y: Floats, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        slope, curvature = self.compute_score(y, mean, variance)
        return mean + variance * slope, variance * (1 - variance * curvature)

    def compute_sites(self, cavity: RowCavity) -> Sites:
        variance = cavity.total_variance
        slope, curvature = map_rows(
            self.compute_score, cavity.y, cavity.mean, variance, output_count=2
        )
        # Any curvature gives the tilted mean, so a floor changes only a negligible precision.
        floor = np.maximum((slope / _MAX_SITE_RESIDUAL) ** 2, 1e-9 / (1 + variance))
        curvature = np.minimum(np.maximum(curvature, floor), (1 - 1e-9) / variance)
        return Sites(cavity.mean + slope / curvature, 1 / (1 / curvature - cavity.variance))
