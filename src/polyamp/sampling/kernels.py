"""The compiled single-site sweeps, and the conditional of one term that all sweeps share.

A sweep takes a Gram matrix G or the columns themselves, the prior's ``weight`` and ``variance`` of
shape (components, terms), and the noise variance ``noise``. It updates ``component`` and ``coef``
in place, and adds each term's conditional mean and inclusion probability to the first two rows
of ``sums``, whose third counts the visits.

For one term, ``norm`` is its column's squared length and ``score`` its product with the residual,
both after the other terms are accounted for.
"""

import math

import numpy as np

from polyamp.arrays import Floats, Ints
from polyamp.compilation import compile_kernel

compile_sweep = compile_kernel(nogil=True, error_model="numpy")
_inline_kernel = compile_kernel(nogil=True, error_model="numpy", inline="always")
WINDOW_TERMS = 512  # consecutive terms, whose scores stay in the first-level cache
MIN_LOG_RATIO = -200.0  # a density ratio below this counts as zero, which avoids slow subnormals


@_inline_kernel
def compute_conditional(
    term: int,
    norm: float,
    score: float,
    weight: Floats,
    variance: Floats,
    noise: float,
    probability: Floats,
) -> float:
    """Fill ``probability`` for each of a term's components, and return the term's mean."""
    # The widest slab has the largest exponent, so that subtracting it prevents overflow.
    max_variance = 0.0
    for k in range(1, len(probability)):
        if weight[k, term] > 0:
            max_variance = max(max_variance, variance[k, term])
    max_gain = max_variance / (noise + max_variance * norm)
    signal = score * score * (0.5 / noise)
    total = probability[0] = weight[0, term] * math.exp(max(-signal * max_gain, MIN_LOG_RATIO))
    mean = 0.0
    for k in range(1, len(probability)):
        shrinkage = 1 / (noise + variance[k, term] * norm)
        gain = variance[k, term] * shrinkage
        density = weight[k, term] * math.sqrt(noise * shrinkage)
        if variance[k, term] < max_variance:
            density *= math.exp(max(signal * (gain - max_gain), MIN_LOG_RATIO))
        probability[k] = density
        total += density
        mean += density * gain * score
    inverse = 1 / total
    for k in range(len(probability)):
        probability[k] *= inverse
    return mean * inverse


@_inline_kernel
def invert_cdf(probability: Floats, quantile: float) -> int:
    """The first index at which the cumulative sum of ``probability`` exceeds ``quantile``."""
    index = 0
    for k in range(len(probability)):
        if probability[k] > 0:
            index = k
            quantile -= probability[k]
            if quantile < 0:
                break
    return index


@compile_sweep
def _draw_coef(
    norm: float, score: float, variance: float, noise: float, rng: np.random.Generator
) -> float:
    """A coefficient, given that it comes from the slab of this ``variance``."""
    gain = variance / (noise + variance * norm)
    return gain * score + math.sqrt(gain * noise) * rng.standard_normal()


@compile_sweep
def run_single_site_sweeps(
    gram: Floats,
    norms: Floats,
    projection: Floats,
    frequent_terms: Ints,
    frequent_gram: Floats,
    windows: Ints,
    weight: Floats,
    variance: Floats,
    noises: Floats,
    components: Ints,
    coefs: Floats,
    sums: Floats,
    rng: np.random.Generator,
) -> None:
    """Draw each term's component and coefficient together, given all other coefficients.

    Each of ``noises`` gets a row of ``components`` and ``coefs``, whose first rows hold the
    initial state. ``windows`` has shape (draws, sweeps, windows a sweep) and holds the first term
    of each window. A sweep visits its windows, and then ``frequent_terms``, whose columns of G are
    ``frequent_gram``. ``norms`` is the diagonal of G. Collinear terms mix slowly.
    """
    terms, component, coef = np.arange(len(projection)), components[0].copy(), coefs[0].copy()
    for draw, noise in enumerate(noises):
        state = projection, weight, variance, noise, component, coef, sums
        for sweep in windows[draw]:
            for start in sweep:
                _sweep_block(gram, norms, start, terms[start : start + WINDOW_TERMS], *state, rng)
            if len(frequent_terms):
                _sweep_block(frequent_gram, norms, np.int64(0), frequent_terms, *state, rng)
        for term in terms:
            components[draw, term], coefs[draw, term] = component[term], coef[term]


@compile_sweep
def _sweep_block(
    gram: Floats,
    norms: Floats,
    start: int,
    terms: Ints,
    projection: Floats,
    weight: Floats,
    variance: Floats,
    noise: float,
    component: Ints,
    coef: Floats,
    sums: Floats,
    rng: np.random.Generator,
) -> None:
    """Visit ``terms``, whose columns of G begin at ``start``. An inactive term costs no product."""
    probability, scores, stop = np.empty(len(weight)), np.empty(len(terms)), start + len(terms)
    for index, term in enumerate(terms):
        scores[index] = projection[term]
    for term, value in enumerate(coef):
        if value != 0:
            _subtract_multiple(scores, value, gram[term, start:stop])
    for index, term in enumerate(terms):
        norm = norms[term]
        score = scores[index] + norm * coef[term]
        sums[0, term] += compute_conditional(
            term, norm, score, weight, variance, noise, probability
        )
        sums[1, term] += 1 - probability[0]
        sums[2, term] += 1
        component[term] = k = invert_cdf(probability, rng.random())
        value = _draw_coef(norm, score, variance[k, term], noise, rng) if k else 0.0
        change, coef[term] = value - coef[term], value
        if change != 0:
            _subtract_multiple(scores[index:], change, gram[term, start + index : stop])


@_inline_kernel
def _subtract_multiple(values: Floats, factor: float, other: Floats) -> None:
    for index in range(len(values)):
        values[index] -= factor * other[index]


@compile_sweep
def run_column_sweep(
    columns: Floats,
    index: Ints,
    row_weight: Floats,
    intercept_weight: float,
    residual: Floats,
    weight: Floats,
    variance: Floats,
    noise: float,
    component: Ints,
    coef: Floats,
    sums: Floats,
    rng: np.random.Generator,
) -> None:
    """One single-site sweep over ``columns[index]``, for row weights that change between sweeps.

    ``residual`` is kept current. It includes the intercept, which is integrated out.
    """
    probability = np.empty(len(weight))
    total_weight, residual_sum = intercept_weight, 0.0
    for row in range(len(residual)):
        total_weight += row_weight[row]
        residual_sum += row_weight[row] * residual[row]
    for term in range(len(coef)):
        column = columns[index[term]]
        total, square, product = _compute_weighted_sums(column, row_weight, residual)
        norm = max(square - total * total / total_weight, 0.0)
        score = product - total * residual_sum / total_weight + norm * coef[term]
        sums[0, term] += compute_conditional(
            term, norm, score, weight, variance, noise, probability
        )
        sums[1, term] += 1 - probability[0]
        component[term] = k = invert_cdf(probability, rng.random())
        value = _draw_coef(norm, score, variance[k, term], noise, rng) if k else 0.0
        change, coef[term] = value - coef[term], value
        if change != 0:
            residual_sum -= change * total
            _subtract_multiple(residual, change, column)


@compile_kernel(nogil=True, fastmath={"reassoc"})
def _compute_weighted_sums(
    column: Floats, weight: Floats, residual: Floats
) -> tuple[float, float, float]:
    total = square = product = 0.0
    for row in range(len(column)):
        weighted = weight[row] * column[row]
        total += weighted
        square += weighted * column[row]
        product += weighted * residual[row]
    return total, square, product
