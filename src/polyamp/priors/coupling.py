"""The denoiser of priors that couple the terms' components: the forward-backward algorithm."""

import math
from typing import NamedTuple

import numpy as np

from polyamp.arrays import Floats
from polyamp.compilation import compile_kernel
from polyamp.priors.mixture import Coupling, Mixture

_MIN_LOG_WEIGHT = -460.0  # a weight of 1e-200 leaves the denoiser's products in range


class ChainPosterior(NamedTuple):
    """The result of `run_forward_backward`."""

    conditional: Mixture
    """Each term's prior given the cavities of all other terms."""
    switch_probability: Floats
    """For each entry of the coupling, that its component differs from the previous entry's."""


def run_forward_backward(
    mixture: Mixture, coupling: Coupling, cavity_mean: Floats, cavity_variance: Floats | float
) -> ChainPosterior:
    """The exact posterior of the components, given ``cavity_mean = θ + N(0, cavity_variance)``."""
    order, weight = coupling.order, mixture.weight.copy()
    variance = (
        mixture.variance.T[order] + np.broadcast_to(cavity_variance, weight.shape[1])[order, None]
    )
    log_density = -0.5 * (np.log(variance) + cavity_mean[order, None] ** 2 / variance)
    log_density -= log_density.max(axis=1, keepdims=True)
    with np.errstate(divide="ignore"):
        log_weight = np.log(weight.T[order])
    conditional, switch = _pass_messages(log_weight, log_density, coupling.correlation)
    weight[:, order] = conditional.T
    return ChainPosterior(Mixture(weight, mixture.variance), switch)


@compile_kernel(error_model="numpy", nogil=True)
def _pass_messages(
    log_weight: Floats, log_density: Floats, correlation: Floats
) -> tuple[Floats, Floats]:
    """Arrays have shape (entries, components). Messages are logarithms, which can't underflow."""
    size, count = log_weight.shape
    predicted, filtered = np.empty((size, count)), np.zeros((size, count))
    for i in range(size):
        copy, fresh = np.log(correlation[i]), np.log1p(-correlation[i])
        for k in range(count):
            predicted[i, k] = _add_logs(copy + filtered[i - 1, k], fresh + log_weight[i, k])
            filtered[i, k] = predicted[i, k] + log_density[i, k]
        _normalize_logs(filtered[i])

    conditional, switch = np.empty((size, count)), np.zeros(size)
    backward, work = np.zeros(count), np.empty(count)
    for i in range(size - 1, -1, -1):
        for k in range(count):
            work[k] = predicted[i, k] + backward[k]
        _normalize_logs(work)
        for k in range(count):
            is_possible = log_weight[i, k] > -np.inf
            conditional[i, k] = math.exp(max(work[k], _MIN_LOG_WEIGHT)) * is_possible
            backward[k] += log_density[i, k]
            work[k] = predicted[i, k] + backward[k]
        if correlation[i] == 1:
            continue
        copy, fresh = np.log(correlation[i]), np.log1p(-correlation[i])
        total = _normalize_logs(work)
        for k in range(count):
            work[k] = fresh + log_weight[i, k] + backward[k] - total
            switch[i] += math.exp(work[k]) * -math.expm1(filtered[i - 1, k])
        redrawn = _normalize_logs(work)
        for k in range(count):
            backward[k] = _add_logs(copy + backward[k] - total, redrawn)
    return conditional, switch


@compile_kernel(error_model="numpy", inline="always")
def _add_logs(first: float, second: float) -> float:
    low, high = min(first, second), max(first, second)
    return high if low == -np.inf else high + math.log1p(math.exp(low - high))


@compile_kernel(error_model="numpy")
def _normalize_logs(values: Floats) -> float:
    """Subtract the logarithm of the summed exponentials in place, and return it."""
    largest, total = -np.inf, 0.0
    for value in values:
        largest = max(largest, value)
    for value in values:
        total += math.exp(value - largest)
    total = largest + math.log(total)
    for k in range(len(values)):
        values[k] -= total
    return total
