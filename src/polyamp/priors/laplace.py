"""The Laplace prior, whose posterior mean is the Bayesian LASSO and whose mode is LASSO."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Self

import numpy as np
from scipy.special import expit

from polyamp.priors.base import Prior
from polyamp.priors.groups import ByGroup, iterate_values, select_values
from polyamp.priors.learning import SufficientStatistics
from polyamp.priors.metadata import TermMetadata
from polyamp.priors.mixture import Mixture
from polyamp.priors.spike_slab import SpikeSlab
from polyamp.schema import RecordSchema

# A unit Laplace variable is Gaussian given its standard deviation s, which is Rayleigh. Given the
# variable's value θ, s lies near sqrt|θ| within about 1/2. So the trapezoid rule takes nodes that
# are uniform in s for the tails, and geometric near zero for the cusp: the softplus of a grid.
_STEP = 0.65  # of the grid
_SOFTPLUS_SCALE = 1.15  # times _STEP, the spacing of s in the tails
_MIN_NODE = -5.0  # s = 0.008; the cusp is resolved to 0.001 posterior standard deviations
_MAX_STD = 32.0  # its weight is 1e-221, near the least that the denoiser's exponents resolve


def _build_unit_mixture() -> Mixture:
    """The Laplace density of scale 1, as arrays of shape (components, 1) with an empty spike."""
    nodes = np.arange(_MIN_NODE, _MAX_STD / _SOFTPLUS_SCALE, _STEP)
    std = _SOFTPLUS_SCALE * np.logaddexp(0, nodes)
    weight = std * np.exp(-(std**2) / 2) * expit(nodes)
    return Mixture(np.append(0, weight / weight.sum())[:, None], np.append(0, std**2)[:, None])


_UNIT_MIXTURE = _build_unit_mixture()


@dataclass(frozen=True)
class Laplace(Prior):
    """Each coefficient has the density ``exp(-|θ| / scale) / (2 * scale)``. None is exactly zero.

    The fit is the posterior mean. The posterior mode is LASSO, which `SoftThreshold` gives.

    Parameters
    ----------
    scale : float, or mapping from group name to float
        The mean absolute value of a coefficient. The intercept's prior is flat.

    Notes
    -----
    The density is represented by a fixed scale mixture of Gaussians. For coefficients up to
    800 times ``scale``, the denoiser's mean and standard deviation are within 0.002 posterior
    standard deviations of the closed form. Past 1,000 times ``scale`` the tail is Gaussian.
    """

    schema = RecordSchema("Laplace", "scale", "scaling")

    has_spike = False

    scale: ByGroup[float]

    def __post_init__(self) -> None:
        for label, value in iterate_values(self.scale, "scale"):
            if label == "scale['intercept']":
                raise ValueError(f"The intercept's prior is flat: remove {label}.")
            if not isinstance(value, Real) or not 0 < float(value) < np.inf:
                raise ValueError(f"{label} must be a positive, finite number, not {value!r}.")

    @classmethod
    def build_initial_prior(
        cls, metadata: TermMetadata, sum_of_squares: float, row_count: float
    ) -> Self:
        ridge = SpikeSlab.from_inclusion(metadata, sum_of_squares, 1.0)
        variance = ridge.get_group_mixture(metadata.group_names).variance[1]
        return cls(metadata.label_groups(np.sqrt(variance / 2)))

    def get_group_mixture(self, groups: tuple[str, ...]) -> Mixture:
        scale = np.array(select_values(self.scale, groups, "scale"), dtype=float)
        weight, variance = _UNIT_MIXTURE
        return Mixture(weight.repeat(len(groups), axis=1), variance * scale**2)

    def update_hyperparameters(self, statistics: SufficientStatistics) -> Self:
        metadata = statistics.metadata
        scale = np.array(select_values(self.scale, metadata.group_names, "scale"))
        count, second_moment = statistics.compute_slab_moments(np.zeros(len(scale)))
        slab_variance = _UNIT_MIXTURE.variance[1:] * scale[metadata.group] ** 2
        *_, factor = statistics.compute_mackay_step(count, second_moment, slab_variance)
        return replace(self, scale=metadata.label_groups(scale * np.sqrt(factor)))
