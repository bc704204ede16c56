"""Gibbs moves under a prior that couples the terms' components.

Along a chain, an auxiliary component midway between each two neighbours makes the terms
independent, so that the ordinary sweeps apply. Terms that are tied into blocks have a sweep of
their own, which draws each block's component with all coefficients integrated out.
"""

import math

import numpy as np
from scipy.linalg import blas, lapack

from polyamp.arrays import Floats, Ints
from polyamp.priors.mixture import Coupling
from polyamp.sampling.kernels import compile_sweep, invert_cdf
from polyamp.sampling.moments import Moments

_JITTER = 1e-14  # of a column's squared length; keeps round-off from making a matrix indefinite


@compile_sweep
def draw_conditional_weight(
    weight: Floats, order: Ints, correlation: Floats, component: Ints, rng: np.random.Generator
) -> Floats:
    """Draw the midpoints given the terms' components, and return the weights given the midpoints.

    Two steps that each copy with probability √correlation are one step of the chain.
    """
    conditional, probability = weight.copy(), np.empty(len(weight))
    for link in range(1, len(order)):
        copy, left, right = math.sqrt(correlation[link]), order[link - 1], order[link]
        if copy == 0:
            continue
        for k in range(len(weight)):
            probability[k] = copy * (k == component[left]) + (1 - copy) * weight[k, left]
            probability[k] *= (
                copy * (k == component[right]) + (1 - copy) * weight[component[right], right]
            )
        midpoint = invert_cdf(probability, probability.sum() * rng.random())
        for k in range(len(weight)):
            factor = copy * (k == midpoint) + (1 - copy) * weight[midpoint, left]
            conditional[k, left] *= factor
            conditional[k, right] *= factor
    return conditional


def list_blocks(coupling: Coupling | None, term_count: int) -> list[Ints]:
    """The sets of terms that share one component. Empty if no terms are tied."""
    if coupling is None or not (coupling.correlation == 1).any():
        return []
    if (coupling.correlation % 1).any():
        raise ValueError("A coupling that ties terms into blocks can have no chains.")
    blocks = np.split(coupling.order, np.flatnonzero(coupling.correlation == 0)[1:])
    return blocks + list(np.setdiff1d(np.arange(term_count), coupling.order)[:, None])


def run_block_sweep(
    moments: Moments,
    blocks: list[Ints],
    weight: Floats,
    variance: Floats,
    noise: float,
    component: Ints,
    sums: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Update ``component`` and ``sums`` as the other sweeps do, and return new coefficients.

    Each half of the blocks is visited under the Schur complement that integrates out the other
    half's nonzero terms, recursively. A sweep then costs a few Cholesky factorizations in all.
    """

    def factorize_active(gram: Floats, terms: Ints, active: Ints) -> Floats:
        index = terms[active]
        matrix = gram[active][:, active]
        ridge = noise / variance[component[index], index] + _JITTER * norms[index]
        matrix[np.diag_indices(len(index))] += ridge
        lower, failed = lapack.dpotrf(matrix, lower=1)
        if failed:
            raise np.linalg.LinAlgError("The posterior precision is not positive definite.")
        return lower

    def visit_blocks(gram: Floats, score: Floats, start: int, stop: int) -> None:
        terms = all_terms[edges[start] : edges[stop]]
        if stop == start + 1:
            probability = _compute_block_conditional(gram, score, terms, weight, variance, noise)
            sums[1, terms] += 1 - probability[0]
            component[terms] = invert_cdf(probability, rng.random())
            return
        middle = (start + stop) // 2
        halves = slice(0, split := edges[middle] - edges[start]), slice(split, len(terms))
        for own, other, bounds in ((*halves, (start, middle)), (*halves[::-1], (middle, stop))):
            own_gram, own_score = gram[own, own].copy(), score[own].copy()
            if len(active := other.start + np.flatnonzero(component[terms[other]])):
                lower = factorize_active(gram, terms, active)
                overlap = blas.dtrsm(1.0, lower, gram[active, own], lower=1)
                own_gram -= overlap.T @ overlap
                own_score -= blas.dtrsv(lower, score[active], lower=1) @ overlap
            visit_blocks(own_gram, own_score, *bounds)

    all_terms, norms = np.concatenate(blocks), moments.gram.diagonal()
    edges = np.cumsum([0, *map(len, blocks)]).tolist()
    is_ordered = (np.diff(all_terms) == 1).all()
    ordered = moments if is_ordered else moments.select_terms(all_terms)
    visit_blocks(ordered.gram, ordered.projection, 0, len(blocks))
    coef = np.zeros(len(component))
    if len(active := np.flatnonzero(component)):
        lower = factorize_active(moments.gram, np.arange(len(coef)), active)
        whitened = blas.dtrsv(lower, moments.projection[active], lower=1)
        sums[0, active] += blas.dtrsv(lower, whitened, lower=1, trans=1)
        whitened += math.sqrt(noise) * rng.standard_normal(len(active))
        coef[active] = blas.dtrsv(lower, whitened, lower=1, trans=1)
    return coef


@compile_sweep
def _compute_block_conditional(
    gram: Floats, score: Floats, terms: Ints, weight: Floats, variance: Floats, noise: float
) -> Floats:
    """The probability of each component, from a Cholesky factor of the block under its slab."""
    size, log_probability = len(terms), np.log(weight[:, terms[0]])
    lower, whitened = np.empty((size, size)), np.empty(size)
    for k in range(1, len(weight)):
        for i in range(size):
            ridge, value = noise / variance[k, terms[i]], score[i]
            for j in range(i + 1):
                entry = gram[i, j]
                for m in range(j):
                    entry -= lower[i, m] * lower[j, m]
                if j < i:
                    lower[i, j] = entry / lower[j, j]
                    value -= lower[i, j] * whitened[j]
                else:
                    lower[i, i] = math.sqrt(max(entry, 0.0) + ridge)
            whitened[i] = value / lower[i, i]
            log_probability[k] += (
                whitened[i] ** 2 / noise + math.log(ridge / lower[i, i] ** 2)
            ) / 2
    probability = np.exp(log_probability - log_probability.max())
    return probability / probability.sum()
