"""The scalar channel: a denoiser's error on one coefficient seen through Gaussian noise."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import entr, erfc, gammainc

from polyamp.arrays import Floats
from polyamp.priors import Mixture, SoftThreshold

_STEP = 0.02  # of the grid, in units of the noise near zero and relative to the value beyond
_GRID_HALF_WIDTH = 9.0  # standard deviations of the widest component
_THRESHOLDS = (1e-3, 8.0)


class Risk(NamedTuple):
    """A denoiser's mean squared error and mean slope, for each column of the mixture."""

    mse: Floats
    slope: Floats


def risk(
    truth: Mixture,
    cavity_variance: float,
    denoiser: Mixture | SoftThreshold | None = None,
    assumed_variance: float | None = None,
) -> Risk:
    """The expected error in recovering θ from ``θ + N(0, cavity_variance)``.

    Parameters
    ----------
    truth : Mixture
        The law of θ, with arrays of shape (components, groups).
    cavity_variance : float
        The variance of the noise.
    denoiser : Mixture or SoftThreshold, optional
        The prior whose posterior mean is taken, or the soft threshold. By default ``truth``.
    assumed_variance : float, optional
        The variance that the denoiser assumes for the noise. By default ``cavity_variance``.
    """
    assumed_variance = cavity_variance if assumed_variance is None else assumed_variance
    if not (0 < cavity_variance < np.inf and 0 < assumed_variance < np.inf):
        raise ValueError("The variance of the channel's noise must be positive and finite.")
    if isinstance(denoiser, SoftThreshold):
        return _compute_threshold_risk(
            truth, cavity_variance, denoiser.threshold * np.sqrt(assumed_variance)
        )
    return _compute_posterior_mean_risk(
        truth, cavity_variance, truth if denoiser is None else denoiser, assumed_variance
    )


def tune_threshold(
    truth: Mixture, cavity_variance: float, size: Floats | float = 1.0
) -> tuple[SoftThreshold, float]:
    """The best soft threshold at one level of noise, and the squared error that it leaves.

    The error is summed over the columns of ``truth``, each counted ``size`` times.
    """

    def sum_errors(threshold: float) -> float:
        return float((size * risk(truth, cavity_variance, SoftThreshold(threshold)).mse).sum())

    best = minimize_scalar(
        sum_errors, bounds=_THRESHOLDS, method="bounded", options={"xatol": 1e-4}
    )
    return SoftThreshold(float(best.x)), float(best.fun)


def compute_mutual_information(truth: Mixture, cavity_variance: float) -> Floats:
    """The nats shared by θ and ``θ + N(0, cavity_variance)``, for each column of ``truth``."""
    _, width, density = _build_grid(truth, cavity_variance, cavity_variance)
    noise_entropy = (1 + np.log(2 * np.pi * cavity_variance)) / 2
    return entr(density.sum(axis=0)) @ width - noise_entropy


def _build_grid(
    truth: Mixture, cavity_variance: float, assumed_variance: float
) -> tuple[Floats, Floats, Floats]:
    """Quadrature nodes and weights for even functions of the observation, and its density.

    The density is split by component, with shape (components, groups, nodes).
    """
    # The denoiser's knee is as narrow as the noise, while a slab may be 10⁶ times wider. The
    # midpoint rule in arcsinh(cavity_mean) resolves both. By symmetry, half the line suffices.
    total = (truth.variance + cavity_variance)[..., None]
    unit = np.sqrt(min(cavity_variance, assumed_variance))
    grid = np.arange(_STEP / 2, np.arcsinh(_GRID_HALF_WIDTH * np.sqrt(total.max()) / unit), _STEP)
    nodes = unit * np.sinh(grid)
    density = np.exp(-0.5 * nodes**2 / total) * (
        truth.weight[..., None] / np.sqrt(2 * np.pi * total)
    )
    return nodes, 2 * _STEP * unit * np.cosh(grid), density


def _compute_posterior_mean_risk(
    truth: Mixture, cavity_variance: float, prior: Mixture, assumed_variance: float
) -> Risk:
    from polyamp.priors.denoiser import compute_term_posterior  # Numba is slow to import

    total = (truth.variance + cavity_variance)[..., None]
    cavity_mean, width, density = _build_grid(truth, cavity_variance, assumed_variance)
    mass = density * width

    n_groups = truth.weight.shape[1]
    repeated = Mixture(*(np.repeat(part, len(width), axis=1) for part in prior))
    posterior = compute_term_posterior(np.tile(cavity_mean, n_groups), assumed_variance, repeated)
    # Given its component and the observation, θ is Gaussian, shrunk by this gain.
    gain = truth.variance[..., None] / total
    error = (
        posterior.mean.reshape(n_groups, -1) - gain * cavity_mean
    ) ** 2 + gain * cavity_variance
    slope = posterior.variance.reshape(n_groups, -1) / assumed_variance
    return Risk((mass * error).sum(axis=(0, 2)), (mass * slope).sum(axis=(0, 2)))


def _compute_threshold_risk(truth: Mixture, cavity_variance: float, cut: float) -> Risk:
    # The error is the noise minus the observation clipped to ±cut; Stein's lemma gives their
    # covariance. This form has no cancellation when the slab dwarfs the noise.
    total = truth.variance + cavity_variance
    active = erfc(cut / np.sqrt(2 * total))
    clipped = cut**2 * active + total * gammainc(1.5, cut**2 / (2 * total))
    error = np.maximum(cavity_variance * (2 * active - 1) + clipped, 0)
    return Risk((truth.weight * error).sum(axis=0), (truth.weight * active).sum(axis=0))
