"""Sets of interchangeable terms, of which at least one is in the model."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from polyamp.arrays import Floats, Ints
from polyamp.bases.smooth import SmoothBasis
from polyamp.errors import check_level
from polyamp.inspection.columns import get_fit
from polyamp.posterior.contributions import MIN_CORRELATION, get_contributions
from polyamp.posterior.result import FitResult


def find_credible_sets(model: Any, level: float = 0.95) -> pd.DataFrame:
    """Disjoint sets of terms, each of which holds a nonzero term with probability ``level``.

    A set grows from the most probable unused term, by the terms that add most probability, among
    those whose columns correlate at least 0.5 with every member's. Terms that the prior always
    includes are left out. Under a spline or Fourier basis the members are whole effects.

    Returns
    -------
    pandas.DataFrame
        One row a set: ``terms`` (a tuple of names, the most probable first), ``probability``, and
        ``min_correlation``, the least absolute correlation between two members.
    """
    check_level(level)
    fit = get_fit(model)
    spike_weight = fit.build_mixture().weight[0]
    inclusion = fit.inclusion * (spike_weight > 0)
    get_names = partial(fit.basis.get_term_names, fit.features.names)
    if isinstance(fit.basis, SmoothBasis) and fit.prior.couples_terms:
        # An effect's terms are in or out together, so its first and smoothest stands for it.
        inclusion *= np.diff(fit.basis.effect, prepend=-1) > 0
        get_names = partial(
            np.take,
            np.array(fit.basis.get_effect_names(fit.features.names), object)[fit.basis.effect],
        )
    order = np.argsort(-inclusion, kind="stable")
    sets = [([term], inclusion[term], 1.0) for term in order[inclusion[order] >= level]]
    contributions = get_contributions(fit)
    terms, correlation = contributions.uncertain_terms, contributions.term_correlation
    is_free = (inclusion[terms] < level) & (inclusion[terms] > 0)
    for seed in range(len(terms)):
        if not is_free[seed]:
            continue
        members = _grow_set(fit, terms, correlation * is_free, seed, level)
        if _is_credible(fit, spike_weight, level, terms[members]):
            probability = _compute_probability(fit, terms[members][None])[0]
            is_free[members] = False
            purity = correlation[np.ix_(members, members)].min()
            sets.append((list(terms[np.sort(members)]), probability, purity))
    rows = [(tuple(get_names(np.array(index))), *map(float, values)) for index, *values in sets]
    return pd.DataFrame(rows, columns=["terms", "probability", "min_correlation"])


def _grow_set(fit: FitResult, terms: Ints, correlation: Floats, seed: int, level: float) -> Ints:
    """Positions in ``terms``. Growth ends at ``level``, or when no term is correlated enough."""
    members = np.array([seed])
    while _compute_probability(fit, terms[members][None])[0] < level:
        is_eligible = correlation[members].min(axis=0) >= MIN_CORRELATION
        options = np.setdiff1d(np.flatnonzero(is_eligible), members)
        if not len(options):
            break
        extended = np.column_stack([np.tile(members, (len(options), 1)), options])
        members = extended[_compute_probability(fit, terms[extended]).argmax()]
    return members


def _is_credible(fit: FitResult, spike_weight: Floats, level: float, terms: Ints) -> bool:
    """Whether the set reaches ``level``, even from prior odds of no more than 1.

    Enough terms reach any level by their prior alone, whatever the data say.
    """
    prior_empty = spike_weight[terms].prod()
    resolution = 1 / (8 * len(fit.support_draws)) if fit.support_draws.size else 0.0
    empty = max(1 - _compute_probability(fit, terms[None])[0], resolution * (prior_empty < 0.5))
    return bool(empty <= (1 - level) * min(2 * prior_empty, 1))


def _compute_probability(fit: FitResult, sets: Ints) -> Floats:
    """The probability that some term of each set is nonzero, for sets of shape (sets, size)."""
    inclusion = fit.inclusion[sets]
    if sets.shape[1] == 1 or not fit.support_draws.size:
        # Without draws, correlated terms are taken to exclude each other, as in SuSiE.
        return np.minimum(inclusion.sum(axis=1), 1.0)
    union = np.bitwise_or.reduce(fit.support_draws[:, sets], axis=2)
    return np.bitwise_count(union).mean(axis=0) / 8
