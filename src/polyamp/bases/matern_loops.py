"""Compiled loops over pairs of rows and features, for `polyamp.bases.matern`.

Inputs have shape (features, rows), so that the innermost loop, over rows, is vectorized. They are
multiplied by each feature's rate. With r = |s - t|, a feature's correlation is
``c = (1 + smoothness * r) * exp(-r)``. Since ``exp(-r) = min(eˢ e⁻ᵗ, e⁻ˢ eᵗ)``, no loop calls exp.

``parameters`` has four rows: the additive variance a, the interaction weight w, the smoothness,
and the factor from r² to the radial squared distance.
"""

import numpy as np

from polyamp.arrays import Floats
from polyamp.compilation import compile_kernel

_FAST_MATH = {"reassoc", "contract", "nnan", "nsz", "arcp"}


@compile_kernel(nogil=True, error_model="numpy", fastmath=_FAST_MATH)
def compute_pair_sums(S: Floats, T: Floats, parameters: Floats, is_symmetric: bool) -> Floats:
    """Σ a c, Π (1 - w + w c) and the squared distance, shape (3, rows of S, rows of T)."""
    sums, growth = np.zeros((3, S.shape[1], T.shape[1])), np.exp(T)
    decay = 1 / growth
    for i in range(S.shape[1]):
        additive, product, distance = sums[0, i], sums[1, i], sums[2, i]
        product[:] = 1
        for j in range(len(S)):
            a, w, smoothness, radial = parameters[:, j]
            s, t, t_growth, t_decay = S[j, i], T[j], growth[j], decay[j]
            s_growth = np.exp(s)
            s_decay = 1 / s_growth
            for k in range(i + 1 if is_symmetric else len(t)):
                left, right, r = s_growth * t_decay[k], s_decay * t_growth[k], abs(s - t[k])
                c = (left if left < right else right) * (1 + smoothness * r)
                additive[k] += a * c
                product[k] *= 1 - w + w * c
                distance[k] += radial * r * r
    if is_symmetric:
        for part in sums:
            for i in range(len(part)):
                for k in range(i):
                    part[k, i] = part[i, k]
    return sums


@compile_kernel(nogil=True, error_model="numpy", fastmath=_FAST_MATH)
def compute_parameter_gradient(
    T: Floats, parameters: Floats, additive_weight: Floats, product_weight: Floats
) -> Floats:
    """The gradient in a, w, smoothness and log rate of a weighted sum, shape (4, features).

    The symmetric weights multiply each pair's Σ a c, and the logarithm of its product.
    """
    gradient, growth = np.zeros((4, len(T))), np.exp(T)
    decay = 1 / growth
    for i in range(T.shape[1]):
        additive, product = additive_weight[i], product_weight[i]
        for j in range(len(T)):
            a, w, smoothness, _ = parameters[:, j]
            t, t_growth, t_decay = T[j], growth[j], decay[j]
            s, s_growth, s_decay = t[i], t_growth[i], t_decay[i]
            by_variance = by_weight = by_smoothness = by_rate = 0.0
            for k in range(i):
                left, right, r = s_growth * t_decay[k], s_decay * t_growth[k], abs(s - t[k])
                exponential = left if left < right else right
                c = exponential * (1 + smoothness * r)
                by_factor = product[k] / (1 - w + w * c)
                by_correlation = (a * additive[k] + w * by_factor) * r
                by_variance += additive[k] * c
                by_weight += by_factor * (c - 1)
                by_smoothness += by_correlation * exponential
                by_rate += by_correlation * (smoothness * exponential - c)
            gradient[0, j] += 2 * by_variance + additive[i]
            gradient[1, j] += 2 * by_weight
            gradient[2, j] += 2 * by_smoothness
            gradient[3, j] += 2 * by_rate
    return gradient
