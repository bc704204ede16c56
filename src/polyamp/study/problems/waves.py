"""The paper's sum of three sinusoids: a function that no polynomial matches."""

from dataclasses import replace
from math import factorial

import numpy as np
from scipy.linalg import matmul_toeplitz

from polyamp.arrays import Floats
from polyamp.study.problems.base import Problem, Seed, add_noise, corrupt_data, create_generator
from polyamp.study.problems.features import Distribution, draw_features

NOISE_VARIANCE = 1e-4

_WEIGHTS = np.array([0.1, 0.3, 0.6])
_DENSITY, _FREQUENCY_VARIANCE = 0.5, 0.01


def sinusoids(
    n_samples: int = 1440,
    n_features: int = 100,
    *,
    n_test: int = 600,
    noise_variance: float = NOISE_VARIANCE,
    features: Distribution = "gaussian",
    correlation: float = 0.0,
    outlier_fraction: float = 0.0,
    outlier_size: float = 100.0,
    missing_fraction: float = 0.0,
    floor_degree: int | None = 2,
    seed: Seed = 0,
) -> Problem:
    """Draw noisy rows of ``Σ w_i sin(x · ρ_i + φ_i)``, with w = (0.1, 0.3, 0.6).

    Each entry of ρ is zero or, with probability 0.5, Gaussian with variance 0.01. Each sinusoid
    has one uniform phase. With Gaussian features, the problem's ``floor`` is the error of the best
    polynomial of degree ``floor_degree``. The other parameters are those of `planted`.
    """
    rng = create_generator(seed, "function")
    phase = rng.uniform(0, 2 * np.pi, len(_WEIGHTS))
    shape = (n_features, len(_WEIGHTS))
    frequency = rng.normal(0, np.sqrt(_FREQUENCY_VARIANCE), shape) * (rng.random(shape) < _DENSITY)
    X, X_test = draw_features(n_samples, n_test, n_features, features, correlation, seed)
    f, f_test = (np.sin(rows @ frequency + phase) @ _WEIGHTS for rows in (X, X_test))
    problem = add_noise(X, f, X_test, f_test, noise_variance, seed)
    if features == "gaussian" and floor_degree is not None:
        covariance = frequency.T @ matmul_toeplitz(correlation ** np.arange(n_features), frequency)
        problem = replace(problem, floor=_compute_floor(covariance, phase, floor_degree))
    shift = outlier_size * np.sqrt(noise_variance)
    return corrupt_data(problem, seed, missing_fraction, outlier_fraction, shift)


def _compute_floor(covariance: Floats, phase: Floats, degree: int) -> float:
    """E[f²] less the sum of squares of f's Hermite expansion up to ``degree``.

    ``covariance`` is that of the sinusoids' arguments, which are Gaussian. The part of order k
    has second moment Σ_ij d_i d_j C_ij^k / k!, where d_i is the mean k-th derivative of sinusoid i.
    """
    own = np.diag(covariance)
    total = own[:, None] + own
    products = np.exp(covariance - total / 2) * np.cos(phase[:, None] - phase)
    products -= np.exp(-covariance - total / 2) * np.cos(phase[:, None] + phase)
    second_moment = _WEIGHTS @ products @ _WEIGHTS / 2
    for order in range(degree + 1):
        derivative = _WEIGHTS * np.exp(-own / 2) * np.sin(phase + order * np.pi / 2)
        second_moment -= derivative @ covariance**order @ derivative / factorial(order)
    return max(float(second_moment), 0.0)
