"""The fit of a smooth basis: main effects first, then the pairs that the residuals call for."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from polyamp.arrays import Floats
from polyamp.bases.effects import list_products
from polyamp.bases.smooth import SmoothBasis, draw_sample
from polyamp.fitting.candidates import CandidateList
from polyamp.fitting.problem import ReducedProblem, find_kept_terms
from polyamp.fitting.reweighting import CandidateFit
from polyamp.fitting.starts import build_default_candidate
from polyamp.operators.rows import Block
from polyamp.preprocessing.statistics import FeatureStatistics
from polyamp.priors import EffectSpikeSlab

PAIR_TERM_BUDGET = 700  # with the main effects, about as many terms as EP fits in seconds
_MAX_ROUNDS = 3  # each removes strong pairs from the residuals, which uncovers weaker ones
_SCREENED_FUNCTIONS = 3  # of each feature: linear, and about quadratic and cubic
_MIN_RETAINED_INCLUSION = 0.3  # a less probable pair gives up its terms to an untried one
_MAX_FREQUENCY_RANGE = (4, 10)  # 10 to 55 terms for two numeric features

type Pair = tuple[int, int]


def fit_smooth_basis(
    candidates: CandidateList, statistics: FeatureStatistics, basis: SmoothBasis
) -> CandidateFit | None:
    """Add one fit of ``basis`` and return it, or return None if it diverges.

    A basis that is already adapted keeps its pairs.
    """
    settings, features = candidates.settings, statistics.features
    is_screened = basis.marginals is None and basis.degree != 1
    basis = basis.adapt_to_rows(statistics.observed_rows, features.origin, features.scale)
    if not is_screened or len(basis.interacting_variables) < 2:
        return _fit_effects(candidates, statistics, basis)
    sample, row_count = draw_sample(statistics.rows), float(statistics.rows.count.sum())
    max_frequency = int(np.clip(row_count**0.25 + 1, *_MAX_FREQUENCY_RANGE))
    add_pairs = partial(
        basis.add_pairs,
        Z=features.standardize_rows(sample.X),
        weight=sample.weight,
        max_frequency=max_frequency,
    )
    kept = _find_kept_pairs(basis, features.names, settings.keep_terms or ())
    # Most small tables have room for all pairs, and need no screening.
    pairs = _select_pairs(basis, np.zeros((len(basis.variables),) * 2), kept, max_frequency)
    if len(pairs) == len(basis.interacting_variables) * (len(basis.interacting_variables) - 1) / 2:
        return _fit_effects(candidates, statistics, add_pairs(pairs))
    trials = CandidateList(replace(settings, keep_terms=None), candidates.callback)
    fit, retained = _fit_effects(trials, statistics, basis), kept
    for _ in range(_MAX_ROUNDS):
        if fit is None:
            break
        pairs = _select_pairs(basis, _score_pairs(basis, fit), retained, max_frequency)
        trials = CandidateList(settings, candidates.callback)
        fit = _fit_effects(trials, statistics, fitted_basis := add_pairs(pairs))
        if fit is not None:
            inclusion = np.zeros(len(basis.variables) + len(pairs))
            np.maximum.at(inclusion, fitted_basis.effect, fit.result.inclusion)
            index = np.flatnonzero(inclusion[len(basis.variables) :] > _MIN_RETAINED_INCLUSION)
            previous, retained = retained, [pairs[entry] for entry in index]
            if len(retained) == len(pairs) or not set(retained) - set(previous):
                break
    if fit is None:
        return _fit_effects(candidates, statistics, add_pairs(retained))
    candidates.fits.append(fit)
    return fit


def _fit_effects(
    candidates: CandidateList, statistics: FeatureStatistics, basis: SmoothBasis
) -> CandidateFit | None:
    settings, names = candidates.settings, statistics.features.names
    effects, requested = basis.get_effect_names(names), set(settings.keep_terms or ())
    is_kept = np.array([name in requested for name in effects])[basis.effect]
    is_kept |= find_kept_terms(basis, names, requested - set(effects))
    is_kept = np.isin(basis.effect, basis.effect[is_kept])
    prior = settings.fixed_prior or EffectSpikeSlab
    problem = ReducedProblem.from_basis(
        statistics, basis, settings.fixed_prior, is_kept, prior.couples_terms
    )
    return candidates.fit_candidate(build_default_candidate(problem, prior, settings))


def _find_kept_pairs(
    basis: SmoothBasis, features: tuple[str, ...], keep_terms: Collection[str]
) -> list[Pair]:
    names, variables = basis.get_variable_names(features), basis.interacting_variables
    pairs = product(variables if len(keep_terms) else [], variables)
    return [(i, j) for i, j in pairs if i < j and f"{names[i]} {names[j]}" in keep_terms]


def _select_pairs(
    basis: SmoothBasis, score: Floats, retained: list[Pair], max_frequency: int
) -> list[Pair]:
    """The ``retained`` pairs, and as many of highest ``score`` as the budget of terms allows."""

    def count_terms(pair: Pair) -> int:
        first, second = (basis.variables[index] for index in pair)
        assert basis.marginals is not None
        products = list_products(basis.marginals, first[0], second[0], max_frequency)
        return len(products) * len(first) * len(second)

    variables = np.array(basis.interacting_variables)
    rows, columns = (variables[part] for part in np.triu_indices(len(variables), 1))
    selected, budget = set(retained), PAIR_TERM_BUDGET - sum(map(count_terms, retained))
    for entry in np.argsort(-score[rows, columns], kind="stable")[:PAIR_TERM_BUDGET]:
        pair = int(rows[entry]), int(columns[entry])
        if pair not in selected and (count := count_terms(pair)) <= budget:
            selected.add(pair)
            budget -= count
    return sorted(selected)


def _score_pairs(basis: SmoothBasis, fit: CandidateFit) -> Floats:
    """How far the residuals correlate with each pair's smoothest products, beyond chance.

    The score is the larger of two standardized chi-squared statistics: that of the products of
    linear terms, and that of all products. It costs one pass over the rows for all pairs.
    """
    assert basis.marginals is not None
    counts = basis.marginals.shape[:, 2]
    rank = np.arange(len(basis)) - np.searchsorted(basis.effect, basis.effect)
    rank *= counts[basis.factors[:, 0]] > 1
    index = np.flatnonzero(
        (rank < _SCREENED_FUNCTIONS) & np.isin(basis.effect, basis.interacting_variables)
    )
    residual = fit.rows.y - fit.leave_one_out.cavity.mean
    rows = fit.rows.with_target(
        residual - np.average(residual, weights=fit.rows.count), fit.rows.precision
    )
    product_sum, square_sum = rows.sum_blocks(partial(_sum_products, basis=basis, index=index))
    chi_squared = product_sum**2 / (square_sum + 1e-300)
    scores = []
    for is_used in (rank[index] == 0, rank[index] >= 0):
        membership = is_used * (basis.effect[index] == np.arange(len(basis.variables))[:, None])
        count = np.outer(*[membership.sum(axis=1)] * 2) + 1e-300
        mean = membership @ chi_squared @ membership.T / count
        scores.append(
            (np.cbrt(mean) - 1 + 2 / (9 * count)) * np.sqrt(4.5 * count)
        )  # Wilson-Hilferty
    return np.maximum(*scores)


def _sum_products(block: Block, basis: SmoothBasis, index: Floats) -> tuple[Floats, Floats]:
    """The sums over rows of residual times product, and of its square, for all pairs of terms."""
    sums = np.zeros((2, len(index), len(index)))
    for rows, Z in block.iterate_standardized(len(index)):
        columns = basis.compute_columns(Z, index)
        weighted = columns.T * (block.weight[rows] * block.y[rows])
        sums[0] += weighted @ columns
        sums[1] += (weighted * columns.T * block.y[rows]) @ columns**2
    return sums[0], sums[1]
