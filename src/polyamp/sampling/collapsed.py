"""The compiled collapsed sweep, for collinear terms. Names are those of the single-site sweeps."""

import math

import numpy as np

from polyamp.arrays import Floats, Ints
from polyamp.sampling.kernels import MIN_LOG_RATIO, compile_sweep, compute_conditional, invert_cdf

ADD_AND_DELETE, SWAP = 1, 2
"""Flags for the moves of a sweep. Each alone is reversible if the terms are in random order."""


@compile_sweep
def run_collapsed_sweeps(
    gram: Floats,
    projection: Floats,
    weight: Floats,
    variance: Floats,
    noises: Floats,
    components: Ints,
    coefs: Floats,
    sums: Floats,
    sweeps: int,
    move_flags: int,
    rng: np.random.Generator,
) -> None:
    """Add, delete and swap terms with all coefficients integrated out; then draw those.

    The first ``size`` rows of ``factor`` are the Cholesky factor of the active terms' G plus
    ridge, in the sequence ``order``, continued across the other columns and y (last). ``schur``
    holds ``norm`` and ``score`` of every inactive term. Each sweep recomputes them.
    """
    n, slab_count = len(projection), len(weight) - 1
    factor, schur, order = np.empty((n, n + 1)), np.empty((2, n)), np.empty(n, dtype=np.int64)
    probability, workspace = np.empty(slab_count + 1), np.empty((2, n * slab_count))
    for sweep in range(len(noises) * sweeps):
        draw = sweep // sweeps
        noise, component, coef = noises[draw], components[draw], coefs[draw]
        size, reuse = 0 * n, n < 0  # as literals, 0 and False would compile each callee twice
        for term in range(n):
            component[term] = components[max(sweep - 1, 0) // sweeps, term]
            schur[0, term], schur[1, term] = gram[term, term], projection[term]
        for term in range(n - 1, -1, -1):
            if component[term]:
                ridge = noise / variance[component[term], term]
                size = _add_term(gram, projection, factor, schur, order, size, term, ridge, reuse)

        # A visit below n adds or deletes that term. A later one swaps a random active term.
        visit = 0 if move_flags & ADD_AND_DELETE else n
        while visit < n + ((size + 1) // 2 if move_flags & SWAP else 0):
            term = visit if visit < n else order[int(rng.random() * size)]
            visit += 1
            previous = component[term]
            if weight[0, term] == 0 and (visit > n or slab_count == 1):  # it has no spike
                sums[1, term] += visit <= n
                continue
            if previous:
                ridge = noise / variance[previous, term]
                size = _remove_term(factor, schur, order, size, term, ridge)
                component[term] = 0
            if visit <= n:
                norm, score = max(schur[0, term], 0.0), schur[1, term]
                compute_conditional(term, norm, score, weight, variance, noise, probability)
                sums[1, term] += 1 - probability[0]
                added, k = term, invert_cdf(probability, rng.random())
            else:
                swap = _draw_swap(schur, weight, variance, noise, component, workspace, rng)
                added, k = swap % n, swap // n + 1
            if k:
                component[added] = k
                ridge, reuse = noise / variance[k, added], added == term and k == previous
                size = _add_term(gram, projection, factor, schur, order, size, added, ridge, reuse)

        _solve_coef(factor, order, size, coef, 0.0, rng)
        for term in range(n):
            sums[0, term] += coef[term]
        if (sweep + 1) % sweeps == 0:
            _solve_coef(factor, order, size, coef, math.sqrt(noise), rng)


@compile_sweep
def _draw_swap(
    schur: Floats,
    weight: Floats,
    variance: Floats,
    noise: float,
    component: Ints,
    workspace: Floats,
    rng: np.random.Generator,
) -> int:
    """Draw the inactive term to add, as a flat index into an array of shape (slabs, terms)."""
    density, exponent = workspace[0], workspace[1]
    n, max_exponent, total = len(component), 0.0, 0.0
    for k in range(1, len(weight)):
        for term in range(n):
            index = (k - 1) * n + term
            density[index] = exponent[index] = 0.0
            if component[term] == 0 and weight[k, term] > 0:
                shrinkage = 1 / (noise + variance[k, term] * max(schur[0, term], 0.0))
                density[index] = weight[k, term] / weight[0, term] * math.sqrt(noise * shrinkage)
                exponent[index] = 0.5 * schur[1, term] ** 2 / noise * variance[k, term] * shrinkage
                max_exponent = max(max_exponent, exponent[index])
    for index in range(len(density)):
        log_ratio = exponent[index] - max_exponent
        density[index] *= math.exp(log_ratio) if log_ratio > MIN_LOG_RATIO else 0.0
        total += density[index]
    return invert_cdf(density, total * rng.random())


@compile_sweep
def _add_term(
    gram: Floats,
    projection: Floats,
    factor: Floats,
    schur: Floats,
    order: Ints,
    size: int,
    term: int,
    ridge: float,
    reuse: bool,
) -> int:
    """Append a term. With ``reuse`` it was just removed, and its row of the factor is intact."""
    n, row = len(order), factor[size]
    if not reuse:
        for column in range(n):
            row[column] = gram[term, column]
        row[n] = projection[term]
        for index in range(size):
            earlier, overlap = factor[index], factor[index, term]
            for column in range(n + 1):
                row[column] -= overlap * earlier[column]
        pivot = math.sqrt(max(row[term], 0.0) + ridge)
        for column in range(n + 1):
            row[column] /= pivot
        for index in range(size):
            row[order[index]] = 0.0
        row[term] = pivot
    order[size] = term
    _update_schur(schur, row, -1.0)
    return size + 1


@compile_sweep
def _remove_term(
    factor: Floats, schur: Floats, order: Ints, size: int, term: int, ridge: float
) -> int:
    """Move a term to the end of the factor by Givens rotations, and remove it."""
    n, start = len(order), 0
    while order[start] != term:
        start += 1
    for index in range(start, size - 1):
        order[index] = following = order[index + 1]
        upper, lower = factor[index], factor[index + 1]
        length = math.sqrt(upper[following] ** 2 + lower[following] ** 2)
        cosine, sine = upper[following] / length, lower[following] / length
        for column in range(n + 1):
            above, below = upper[column], lower[column]
            upper[column] = cosine * above + sine * below
            lower[column] = cosine * below - sine * above
        lower[following] = 0.0
    row = factor[size - 1]
    _update_schur(schur, row, 1.0)
    schur[0, term], schur[1, term] = row[term] ** 2 - ridge, row[term] * row[n]
    return size - 1


@compile_sweep
def _update_schur(schur: Floats, row: Floats, sign: float) -> None:
    """Add or subtract one row of the factor's contribution to every norm and score."""
    norms, scores, target = schur[0], schur[1], sign * row[-1]
    for column in range(len(norms)):
        norms[column] += sign * row[column] ** 2
        scores[column] += target * row[column]


@compile_sweep
def _solve_coef(
    factor: Floats, order: Ints, size: int, coef: Floats, std: float, rng: np.random.Generator
) -> None:
    """The coefficients' mean given the support, or with the noise's ``std`` a draw of them."""
    for term in range(len(coef)):
        coef[term] = 0.0
    for index in range(size - 1, -1, -1):
        row = factor[index]
        value = row[-1] + std * rng.standard_normal()
        for later in range(index + 1, size):
            value -= row[order[later]] * coef[order[later]]
        coef[order[index]] = value / row[order[index]]
