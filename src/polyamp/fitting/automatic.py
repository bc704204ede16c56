"""The search of ``basis="auto"``: the kernel basis, unless a sparse polynomial predicts better."""

from contextlib import suppress
from dataclasses import replace

from polyamp.errors import DivergenceError, TooLargeError
from polyamp.fitting.candidates import CandidateList, compute_scores
from polyamp.fitting.cross_validation import ComparedModel
from polyamp.fitting.degree import list_degree_bases, search_degrees
from polyamp.fitting.growth import grow_terms
from polyamp.fitting.kernel import MAX_FEATURES, fit_kernel_basis
from polyamp.preprocessing.statistics import FeatureStatistics

# Orthogonal polynomials beat the kernel where the target is a smooth function of the features, as
# on simulators. They are tried if at most this fraction of its variance is unexplained.
_MAX_UNEXPLAINED_FRACTION = 0.01
_MAX_GROWTH_ROWS = 5000  # each round of growth builds a new Gram matrix
# In a close contest the kernel is usually the better, so the folds must show a gain of a standard
# error. They need not if the polynomial has under this fraction of its leave-one-out error.
_DECISIVE_RATIO = 0.25


def search_bases(candidates: CandidateList, statistics: FeatureStatistics) -> None:
    """Add the most accurate fit."""
    settings, names = candidates.settings, statistics.features.names
    has_kept_products = not set(settings.keep_terms or ()) <= set(names)
    if settings.fixed_prior is None and (len(names) > MAX_FEATURES or has_kept_products):
        search_degrees(candidates, statistics)
        return
    best = ComparedModel.from_search(fit_kernel_basis, candidates, statistics)
    with suppress(DivergenceError, TooLargeError):
        quadratic = list_degree_bases(names, settings.interaction_only, max_degree=2)[-1]
        best = _select_model(best, ComparedModel.from_basis(quadratic, candidates, statistics))
    can_grow = len(statistics.rows.y) <= _MAX_GROWTH_ROWS and not settings.keep_terms
    if can_grow and _is_nearly_deterministic(best):
        growth_settings = replace(settings, basis="orthogonal", degree="auto")
        parent = CandidateList(growth_settings, candidates.callback)
        with suppress(DivergenceError, TooLargeError):
            best = _select_model(best, ComparedModel.from_search(grow_terms, parent, statistics))
    candidates.fits.append(best.fit)


def _select_model(incumbent: ComparedModel, challenger: ComparedModel) -> ComparedModel:
    mse, _ = compute_scores([incumbent.fit, challenger.fit])
    min_fold_gain = 0 if mse[1] < _DECISIVE_RATIO * mse[0] else 1
    return challenger if challenger.is_better_than(incumbent, min_fold_gain) else incumbent


def _is_nearly_deterministic(model: ComparedModel) -> bool:
    design = model.fit.problem.design
    max_error = _MAX_UNEXPLAINED_FRACTION * design.sum_of_squares / design.weight
    is_additive = model.fit.result.likelihood.is_additive
    return is_additive and bool(compute_scores([model.fit]).mse[0] <= max_error)
