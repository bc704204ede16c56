"""The denoiser: the posterior of a coefficient seen through Gaussian noise."""

import math

import numpy as np

from polyamp.arrays import Floats
from polyamp.compilation import compile_kernel
from polyamp.priors.mixture import Mixture, TermPosterior


def compute_term_posterior(
    cavity_mean: Floats, cavity_variance: Floats | float, mixture: Mixture
) -> TermPosterior:
    """The posterior of θ given ``cavity_mean = θ + N(0, cavity_variance)``, for each term.

    Parameters
    ----------
    cavity_mean : array of shape (terms,)
    cavity_variance : float or array of shape (terms,)
    mixture : Mixture
        Arrays of shape (components, terms), or (components, 1) for one prior on all terms.
    """
    if mixture.weight.shape[1] != len(cavity_mean):
        mixture = Mixture(*(np.repeat(array, len(cavity_mean), axis=1) for array in mixture))
    if not isinstance(cavity_variance, np.ndarray) or cavity_variance.shape != cavity_mean.shape:
        cavity_variance = np.full(len(cavity_mean), cavity_variance, float)
    is_spike_slab = len(mixture.weight) == 2 and not mixture.variance[0].any()
    kernel = _denoise_spike_slab if is_spike_slab else _denoise_terms
    return TermPosterior(*kernel(cavity_mean, cavity_variance, *mixture))


@compile_kernel(error_model="numpy", inline="always")
def denoise_term(
    cavity_mean: float,
    cavity_variance: float,
    weight: Floats,
    variance: Floats,
    term: int,
    responsibility: Floats,
    second_moment: Floats,
) -> tuple[float, float]:
    """One term's posterior mean and variance. Fills its column of the last two arrays."""
    # The widest component has the largest exponent, so no exponential can overflow.
    max_variance = 0.0
    for k in range(len(weight)):
        if weight[k, term] > 0:
            max_variance = max(max_variance, variance[k, term])
    total = 0.0
    for k in range(len(weight)):
        precision = 1 / (variance[k, term] + cavity_variance)
        density = weight[k, term] * math.sqrt(precision)
        if variance[k, term] < max_variance:
            exponent = -0.5 * cavity_mean**2 * (precision - 1 / (max_variance + cavity_variance))
            density *= math.exp(max(exponent, -600.0))
        responsibility[k, term] = density
        second_moment[k, term] = variance[k, term] * precision  # holds the gain until below
        total += density
    gain = 0.0
    for k in range(len(weight)):
        responsibility[k, term] /= total
        gain += responsibility[k, term] * second_moment[k, term]
    # Summing squared deviations, not E[θ²] - mean², keeps a tiny variance beside a large mean.
    gain_variance = 0.0
    for k in range(len(weight)):
        component_gain = second_moment[k, term]
        gain_variance += responsibility[k, term] * (component_gain - gain) ** 2
        second_moment[k, term] = responsibility[k, term] * (
            (component_gain * cavity_mean) ** 2 + component_gain * cavity_variance
        )
    return gain * cavity_mean, gain * cavity_variance + gain_variance * cavity_mean**2


@compile_kernel(error_model="numpy", nogil=True)
def _denoise_terms(
    cavity_mean: Floats, cavity_variance: Floats, weight: Floats, variance: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    mean, posterior_variance = np.empty(len(cavity_mean)), np.empty(len(cavity_mean))
    responsibility, second_moment = np.empty(weight.shape), np.empty(weight.shape)
    for term in range(len(cavity_mean)):
        mean[term], posterior_variance[term] = denoise_term(
            cavity_mean[term],
            cavity_variance[term],
            weight,
            variance,
            term,
            responsibility,
            second_moment,
        )
    return mean, posterior_variance, responsibility, second_moment


@compile_kernel(error_model="numpy", nogil=True, fastmath={"contract", "afn", "ninf", "nsz"})
def _denoise_spike_slab(
    cavity_mean: Floats, cavity_variance: Floats, weight: Floats, variance: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """The closed form for a spike and one slab. It has no inner loop, and so is vectorized."""
    mean, posterior_variance = np.empty(len(cavity_mean)), np.empty(len(cavity_mean))
    responsibility, second_moment = np.empty(weight.shape), np.zeros(weight.shape)
    spike_weight, slab_weight, slab_variance = weight[0], weight[1], variance[1]
    spike, slab, slab_moment = responsibility[0], responsibility[1], second_moment[1]
    for term in range(len(cavity_mean)):
        total, precision = slab_variance[term] + cavity_variance[term], 1 / cavity_variance[term]
        exponent = -0.5 * cavity_mean[term] ** 2 * precision * (slab_variance[term] / total)
        density = (total * precision) ** 0.5 * _compute_exponential(exponent)
        spike[term] = spike_weight[term] * density
    for term in range(len(cavity_mean)):
        scale = 1 / (spike[term] + slab_weight[term])
        spike[term], slab[term] = spike[term] * scale, slab_weight[term] * scale
    for term in range(len(cavity_mean)):
        gain = slab_variance[term] / (slab_variance[term] + cavity_variance[term])
        center, spread = gain * cavity_mean[term], gain * cavity_variance[term]
        mean[term] = slab[term] * center
        posterior_variance[term] = slab[term] * (spread + spike[term] * center**2)
        slab_moment[term] = slab[term] * (spread + center**2)
    return mean, posterior_variance, responsibility, second_moment


@compile_kernel(error_model="numpy", inline="always")
def _compute_exponential(x: float) -> float:
    """exp(max(x, -600)) to 12 digits for x ≤ 0. Unlike a call to libm, it can be vectorized."""
    x, value = max(x, -600.0) / 1024, 1.0
    for order in range(14, 0, -1):
        value = 1 + value * (x * (1 / order))
    for _ in range(10):
        value *= value
    return value
