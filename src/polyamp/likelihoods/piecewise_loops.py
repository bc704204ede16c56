"""The compiled loop over rows and cells of `polyamp.likelihoods.piecewise`."""

import math

import numpy as np

from polyamp.arrays import Floats
from polyamp.compilation import compile_kernel

_MAX_LOG_RATIO = 25  # a cell whose highest density is further below the row's has no effect
_MAX_DIRECT_BOUND = 25  # past it, six terms of a continued fraction give a tail to round-off
_compile = compile_kernel(nogil=True, error_model="numpy", fastmath={"contract", "arcp"})


@_compile
def integrate_cells(
    y: Floats,
    variance: Floats,
    noise_variance: float,
    width: Floats,
    center: Floats,
    values: Floats,
) -> Floats:
    """The fields of `TiltedMoments` for cavities of mean 0, shape (5, rows).

    ``center`` has shape (rows, cells). ``values`` holds g a third of a cell before each center,
    at it, and after it, shape (3, rows, cells).
    """
    cell_count, moments = center.shape[1], np.empty((5, len(y)))
    slope, intercept, location, scale, lower, upper, log_peak = np.empty((7, cell_count))
    weight, cell_mean, cell_variance = np.empty((3, cell_count))
    for row in range(len(y)):
        for k in range(cell_count):
            value = values[1, row, k]
            left, right = value - values[0, row, k], values[2, row, k] - value
            # Van Leer's limiter: the central difference where g is smooth, and zero at a jump.
            slope[k] = 6 * left * right / (left + right) / width[row] if left * right > 0 else 0.0
            intercept[k] = value - slope[k] * center[row, k]
            residual, signal = y[row] - intercept[k], slope[k] ** 2 * variance[row]
            location[k] = slope[k] * variance[row] * residual / (noise_variance + signal)
            scale[k] = math.sqrt(variance[row] / (1 + signal / noise_variance))
            lower[k] = (center[row, k] - width[row] / 2 - location[k]) / scale[k]
            upper[k] = (center[row, k] + width[row] / 2 - location[k]) / scale[k]
            log_peak[k] = -(residual**2) / (2 * (noise_variance + signal))
        lower[0], upper[-1] = -1e100, 1e100  # the end cells hold the tails
        for k in range(cell_count):
            log_peak[k] -= max(lower[k], -upper[k], 0.0) ** 2 / 2
        highest = log_peak.max()
        for k in range(cell_count):
            weight[k] = cell_mean[k] = cell_variance[k] = 0.0
            if not log_peak[k] < highest - _MAX_LOG_RATIO:
                mass, shift, spread = _compute_truncated_moments(lower[k], upper[k])
                weight[k] = math.exp(log_peak[k] - highest) * mass * scale[k]
                cell_mean[k] = location[k] + scale[k] * shift
                cell_variance[k] = scale[k] ** 2 * spread
        total = weight.sum()
        moments[0, row] = highest + math.log(total / math.sqrt(variance[row]))
        moments[1, row], moments[2, row] = _combine_cells(weight, cell_mean, cell_variance)
        for k in range(cell_count):
            cell_mean[k] = intercept[k] + slope[k] * cell_mean[k]
            cell_variance[k] *= slope[k] ** 2
        moments[3, row], moments[4, row] = _combine_cells(weight, cell_mean, cell_variance)
    return moments


@_compile
def _combine_cells(weight: Floats, mean: Floats, variance: Floats) -> tuple[float, float]:
    """The mean and variance of a mixture, whose weights need not sum to 1."""
    total = first = second = 0.0
    for k in range(len(weight)):
        total, first = total + weight[k], first + weight[k] * mean[k]
    for k in range(len(weight)):
        second += weight[k] * (variance[k] + (mean[k] - first / total) ** 2)
    return first / total, second / total


@_compile
def _compute_truncated_moments(lower: float, upper: float) -> tuple[float, float, float]:
    """The mass, mean and variance of a standard Gaussian between two bounds.

    The mass is divided by the density's highest value there over its value at 0.
    """
    sign = 1.0 if lower + upper > 0 else -1.0  # only the upper tail keeps its digits
    near, far = min(sign * lower, sign * upper), max(sign * lower, sign * upper)
    peak = max(near, 0.0)
    near_density, near_tail = _compute_scaled_tail(near, peak)
    far_density, far_tail = _compute_scaled_tail(far, peak)
    mass = max(near_tail - far_tail, 1e-12 * near_tail)
    mean = (near_density - far_density) / mass
    variance = 1 + (near * near_density - far * far_density) / mass - mean**2
    # Far in a tail the variance cancels, and tends to that of an exponential distribution.
    return mass, sign * mean, min(max(variance, 0.0), 1 / max(near, 1.0) ** 2)


@_compile
def _compute_scaled_tail(x: float, peak: float) -> tuple[float, float]:
    """The standard Gaussian's density at ``x`` and mass above it, times exp(peak² / 2)."""
    density = math.exp((peak - x) * (peak + x) / 2) / math.sqrt(2 * math.pi)
    if x < _MAX_DIRECT_BOUND:
        return density, math.erfc(x / math.sqrt(2)) / 2 * math.exp(peak**2 / 2)
    fraction = x  # Laplace's continued fraction for the inverse Mills ratio
    for order in range(6, 0, -1):
        fraction = x + order / fraction
    return density, density / fraction
