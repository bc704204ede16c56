"""Orthonormal polynomials of one feature, as the coefficients of their three-term recurrence.

A recurrence is an array ``(center, spread)`` of shape (2, MAX_POWER), in the feature's units. With
p₋₁ = 0 and p₀ = 1, ``spread[k] pₖ₊₁ = (x - center[k]) pₖ - spread[k - 1] pₖ₋₁``. A spread of zero
ends the family: a distribution on m points has m polynomials.
"""

from typing import Any

import numpy as np
from scipy.special import expit, ndtr

from polyamp.arrays import Floats

MAX_POWER = 30
"""The highest degree in one feature."""

# The range of a bounded feature is extended by this many mean spacings at each end. It then holds
# the end of a uniform distribution with probability 1 - exp(-3) = 0.95.
_MARGIN_SPACINGS = 3
_MAX_KOLMOGOROV_STATISTIC = 1.95  # times √rows; a true distribution exceeds it once in 1,000
_STANDARD_ERRORS = 4  # a sample mean or deviation is further from the truth once in 16,000
_MAX_SUPPORT_SIZE = 1_000_000  # points of a discrete distribution that are summed over
_DEGREES = np.arange(1.0, MAX_POWER + 1)


def build_legendre(low: float, high: float) -> Floats:
    """The recurrence of the uniform distribution on [low, high]."""
    spread = (high - low) / 2 * _DEGREES / np.sqrt(4 * _DEGREES**2 - 1)
    return np.array([np.full(MAX_POWER, (low + high) / 2), spread])


def build_hermite(mean: float, std: float) -> Floats:
    """The recurrence of a Gaussian distribution."""
    return np.array([np.full(MAX_POWER, mean), std * np.sqrt(_DEGREES)])


def compute_recurrence(nodes: Floats, weight: Floats) -> Floats:
    """The recurrence of a distribution on ``nodes``, by Lanczos with full reorthogonalization."""
    weight = weight / weight.sum()
    mean = weight @ nodes
    deviation, recurrence = nodes - mean, np.zeros((2, MAX_POWER))
    vectors = np.zeros((MAX_POWER + 1, len(nodes)))
    vectors[0] = np.sqrt(weight)
    for k in range(min(MAX_POWER, len(np.unique(nodes)) - 1)):
        vector = deviation * vectors[k]
        center = vector @ vectors[k]
        for _ in range(2):
            vector -= (vectors @ vector) @ vectors
        recurrence[:, k] = mean + center, np.linalg.norm(vector)
        vectors[k + 1] = vector / recurrence[1, k]
    return recurrence


def fit_recurrence(
    values: Floats, weight: Floats, low: float, high: float, count: float, smoothing: float
) -> Floats:
    """The recurrence for a sample of a feature that spans [low, high] in ``count`` rows.

    It is Legendre's or Hermite's if the sample passes a Kolmogorov-Smirnov test for that
    distribution, and else that of the empirical distribution. The fraction ``smoothing`` of that is
    spread over the whole range, which bounds the polynomials between outlying values.
    """
    if not low < high:
        return np.zeros((2, MAX_POWER))
    nodes, inverse = np.unique(np.append(values, [low, high]), return_inverse=True)
    mass = np.bincount(inverse, np.append(weight, [1e-9 * weight.sum() + 1e-300] * 2))
    probability, margin = mass / mass.sum(), _MARGIN_SPACINGS * (high - low) / (count + 2)
    mean = probability @ nodes
    std = np.sqrt(probability @ (nodes - mean) ** 2)

    def passes_test(cdf: Floats) -> bool:
        distance = np.abs(probability.cumsum() - probability / 2 - cdf) + probability / 2
        return len(nodes) > 2 and distance.max() * np.sqrt(mass.sum()) < _MAX_KOLMOGOROV_STATISTIC

    is_gaussian = passes_test(ndtr((nodes - mean) / std))
    # Where both pass, the one of lower entropy has the higher likelihood.
    prefers_gaussian = is_gaussian and std * np.sqrt(2 * np.pi * np.e) < high - low + margin / 2
    if passes_test((nodes - low) / (high - low)) and not prefers_gaussian:
        recurrence = build_legendre(low - margin, high + margin)
    elif is_gaussian:
        # Standard Gaussian features get the standard polynomials: a function may be sparse in them.
        deviation = max(abs(mean), 2**0.5 * abs(std - 1)) * np.sqrt(mass.sum())
        recurrence = build_hermite(*((0, 1) if deviation < _STANDARD_ERRORS else (mean, std)))
    else:
        grid, grid_weight = np.polynomial.legendre.leggauss(MAX_POWER + 1)
        grid = (low + high) / 2 + ((high - low) / 2 + margin) * grid
        smoothing *= len(nodes) > 2  # an indicator has no values in between
        mixture = np.append((1 - smoothing) * probability, smoothing * grid_weight / 2)
        recurrence = compute_recurrence(np.append(nodes, grid)[mixture > 0], mixture[mixture > 0])
    recurrence[:, len(nodes) - 1 :] = 0  # higher degrees repeat the lower ones on these values
    return recurrence


def get_quantile_functions(distribution: Any) -> tuple[Any, Any]:
    """The lower and the upper quantile function of a ``scipy.stats`` distribution."""
    if hasattr(distribution, "ppf"):
        return distribution.ppf, distribution.isf
    if hasattr(distribution, "icdf"):
        return distribution.icdf, distribution.iccdf
    raise TypeError(
        "distributions must hold scipy.stats distributions, such as scipy.stats.uniform(0, 1), "
        f"not {distribution!r}."
    )


def discretize_distribution(distribution: Any) -> tuple[Floats, Floats]:
    """Nodes and probabilities that integrate polynomials under a ``scipy.stats`` distribution."""
    lower_quantile, upper_quantile = get_quantile_functions(distribution)
    # The tanh-sinh rule on probabilities, which is accurate in unbounded tails too.
    steps = np.arange(0.5, 320) / 64
    tail = expit(-np.pi * np.sinh(steps))
    median = float(lower_quantile(0.5))
    if not np.isfinite(median):
        raise ValueError(
            "A distribution in distributions has invalid parameters: its median is NaN."
        )
    if hasattr(distribution, "pmf") and distribution.pmf(median) > 0:
        # SciPy's discrete quantiles are unreliable beyond machine precision.
        first, last = float(lower_quantile(1e-15)), float(upper_quantile(1e-15))
        if not last - first < _MAX_SUPPORT_SIZE:
            raise ValueError(f"A discrete distribution may span {_MAX_SUPPORT_SIZE:,} at most.")
        nodes = getattr(getattr(distribution, "dist", distribution), "xk", None)
        nodes = np.arange(first, last + 1) if nodes is None else nodes - nodes[0] + first
        weight = distribution.pmf(nodes)
    else:
        nodes = np.append(lower_quantile(tail[::-1]), upper_quantile(tail))
        weight = np.cosh(steps) * tail * (1 - tail)
        weight = np.append(weight[::-1], weight)
    is_valid = np.isfinite(nodes) & (weight > 0)
    return nodes[is_valid].astype(float), weight[is_valid] / weight[is_valid].sum()
