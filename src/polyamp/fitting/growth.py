"""Adaptive polynomial chaos: the terms of ``basis="orthogonal"`` with ``degree="auto"``.

Each round learns the `Decay` prior on the current terms, and keeps those of them and of their
neighbours that have the largest expected squares. When that stops improving the fit, a large set
of terms is screened against the residual for any that the decay would never reach.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from polyamp.arrays import Ints
from polyamp.bases import OrthogonalBasis
from polyamp.bases.multi_index import MultiIndex
from polyamp.bases.recurrence import MAX_POWER
from polyamp.bases.term_space import TermSpace
from polyamp.errors import TooLargeError
from polyamp.fitting.candidates import CandidateList
from polyamp.fitting.problem import ReducedProblem, find_kept_terms
from polyamp.fitting.reweighting import CandidateFit, fit_with_reweighting
from polyamp.fitting.solving import Candidate
from polyamp.operators.design import Design
from polyamp.preprocessing.statistics import FeatureStatistics
from polyamp.priors import Decay
from polyamp.rowwise import persist_rows
from polyamp.solvers.base import LearningOptions, SolverState, compute_gcv_error
from polyamp.solvers.ep import EP
from polyamp.solvers.selection import SOLVERS

MAX_FEATURES = 500  # so that the linear terms leave room for others
MAX_TERMS = 800  # on up to 250 rows, 1,200 are no more accurate
_INITIAL_DEGREE = 6  # from linear terms alone, even functions are never found
_MAX_ROUNDS = 20  # a round adds up to two degrees, so this reaches MAX_POWER with rounds to spare
_STEPS_PER_ROUND = 5  # with more, the prior fits the early rounds' truncation error
_MIN_GAIN = 0.1  # the fraction of the error that a round must remove to count as progress
_MAX_STALLED_ROUNDS = 2  # the first may only have added the terms that lead to better ones
_MAX_PARENTS, _MAX_GROWING_FEATURES = 150, 30  # bound the neighbours at about 10,000
_MIN_PARENT_MOMENT = 0.1  # a term's expected square over its cavity variance
_MIN_MOMENT = 1e-4  # over the noise variance a row; even MAX_TERMS such terms change no prediction
_MAX_SCREENED_TERMS, _MAX_SCREENED_CELLS = 20_000, 6e7  # a pass then takes under half a second
_MAX_SCREENING_ADDITIONS = 5  # more would mostly be aliases of the first
_SCREENING_MARGIN = 5  # on z², above the 2 log(terms) that pure noise reaches
# Orthonormal columns are well conditioned, so round-off sets in this far below the usual floor.
_NOISE_FLOOR_FACTOR = 1e-3


class _GaussianEP(EP):
    """Under a Gaussian prior the sites are exact, and only the hyperparameters iterate."""

    max_damping = 1.0
    tol = 0.05  # weakly determined hyperparameters drift on long after the predictions converge


class _Round(NamedTuple):
    """A problem under its row weights, and the solver's state on it."""

    problem: ReducedProblem
    state: SolverState[Any]


def grow_terms(candidates: CandidateList, statistics: FeatureStatistics) -> CandidateFit | None:
    """Add the fit of an adaptively chosen orthogonal basis, and return it unless it diverged."""
    settings = candidates.settings
    space = _build_term_space(candidates, statistics)
    pool = _list_screened_terms(space, len(statistics.rows.y))
    if not len(pool):  # every feature is constant
        return candidates.fit_basis(statistics, space.quadratic)
    named = pool if settings.keep_terms is None else _list_screened_terms(space, row_count=1)
    names = statistics.features.names
    kept = named[find_kept_terms(space.build_basis(named), names, settings.keep_terms)]

    def build_candidate(factors: Ints, prior: Decay | None, noise: float | None) -> Candidate:
        basis = space.build_basis(space.merge_terms(kept, factors))
        problem = ReducedProblem.from_basis(
            statistics, basis, None, np.arange(len(basis)) < len(kept)
        )
        design = problem.design
        prior = prior or Decay.build_initial_prior(
            problem.metadata, design.sum_of_squares, design.n
        )
        noise = noise or design.sum_of_squares / design.weight / 10
        return Candidate(problem, prior, [_GaussianEP], noise, _NOISE_FLOOR_FACTOR)

    candidate = build_candidate(_list_initial_terms(space, statistics), None, None)
    min_error, stall_count = np.inf, 0
    for _ in range(_MAX_ROUNDS):
        problem, state = latest = _learn_prior(candidate, candidates)
        error = compute_gcv_error(state.rss, state.dof, problem.design.n) + state.noise_variance
        stall_count = 0 if error < (1 - _MIN_GAIN) * min_error else stall_count + 1
        min_error = min(min_error, error)
        factors, prior = _select_terms(space, latest), state.prior
        if stall_count >= _MAX_STALLED_ROUNDS:
            found, prior = _screen_terms(space, space.merge_terms(factors, pool), latest)
            if len(found):
                factors, stall_count = space.merge_terms(found, factors)[:MAX_TERMS], 0
        assert isinstance(prior, Decay)
        candidate = build_candidate(factors, prior, state.noise_variance)
        if stall_count >= _MAX_STALLED_ROUNDS:
            break
    if settings.prior not in ("spike_slab", "decay"):
        return candidates.fit_basis(statistics, candidate.problem.basis)
    if (solver := SOLVERS.get(settings.solver, EP)) is not EP:
        candidate = candidate._replace(solvers=[solver])
    return candidates.fit_candidate(candidate)


def _build_term_space(candidates: CandidateList, statistics: FeatureStatistics) -> TermSpace:
    settings, features, rows = candidates.settings, statistics.features, statistics.observed_rows
    if len(features.names) > MAX_FEATURES:
        raise TooLargeError(
            f"basis='orthogonal' with degree='auto' takes at most {MAX_FEATURES} features, and X "
            f"has {len(features.names):,}. Give a degree, or use fewer features."
        )
    basis = settings.basis if isinstance(settings.basis, OrthogonalBasis) else OrthogonalBasis()
    basis = replace(basis, interaction_only=basis.interaction_only or settings.interaction_only)
    # A skewed feature's own polynomials of high degree are huge in its tail. On real tables,
    # Legendre's on its whole range halve the worst errors.
    basis = basis.for_features(features.names)
    basis = basis.adapt_to_rows(rows, features.origin, features.scale, smoothing=1.0)
    return TermSpace(basis, rows, features.constant)


def _list_initial_terms(space: TermSpace, statistics: FeatureStatistics) -> Ints:
    """Each feature's low degrees, and the pairs that correlate most with the target."""
    pairs = np.flatnonzero(space.is_pair)
    if len(pairs) > MAX_TERMS // 2:
        correlation = Design(space.quadratic.make_operator(statistics.rows)).correlation
        pairs = pairs[np.argsort(-np.abs(correlation[pairs]))[: MAX_TERMS // 2]]
    degree = min(max(MAX_TERMS // space.n_features, 2), _INITIAL_DEGREE)
    return space.stack_terms(space.list_univariate_terms(degree), space.quadratic.factors[pairs])


def _list_screened_terms(space: TermSpace, row_count: int) -> Ints:
    max_count = int(min(_MAX_SCREENED_TERMS, _MAX_SCREENED_CELLS / row_count))
    degree = min(max(max_count // space.n_features, 2), MAX_POWER)
    return space.merge_terms(
        space.list_univariate_terms(degree), space.list_low_degree_terms(max_count)
    )


def _learn_prior(candidate: Candidate, candidates: CandidateList) -> _Round:
    """A few steps of learning, or a rough fit where the row weights must be learned too."""
    problem, settings = candidate.problem, candidates.settings
    likelihood, design = settings.build_likelihood(), problem.design
    if problem.statistics.has_missing_values or not likelihood.is_gaussian:
        rough = replace(settings, tol=0.3, max_iter=None)
        fit = fit_with_reweighting(candidate, rough, candidates.callback)
        return _Round(fit.problem, fit.solution.state)
    floor = max(problem.round_off_variance * _NOISE_FLOOR_FACTOR, likelihood.working_variance or 0)
    options = LearningOptions(learn_prior=True, learn_noise=True, min_noise_variance=floor)
    solver = _GaussianEP(design, problem.metadata, settings.random_state)
    state = SolverState.from_prior(design, problem.metadata, candidate.prior)
    state = replace(state, noise_variance=max(candidate.initial_noise_variance or 0, floor))
    for _ in range(_STEPS_PER_ROUND):
        state = solver.run_step(state, options, 1.0)
        candidates.callback(problem, solver, state)
    return _Round(problem, state)


def _select_terms(space: TermSpace, latest: _Round) -> Ints:
    """The current terms and their neighbours, by falling expected square."""
    (problem, state), metadata = latest, latest.problem.metadata
    assert isinstance(state.prior, Decay)
    moment = state.posterior.mean**2 + state.posterior.variance
    significance = moment / state.cavity_variance
    count = min(np.sum(significance > _MIN_PARENT_MOMENT) + space.n_features, _MAX_PARENTS)
    parents = problem.basis.factors[metadata.index[np.argsort(-significance)[:count]]]
    importance = problem.basis.sum_by_feature(moment, metadata.index)
    neighbors = space.list_neighbors(parents, np.argsort(-importance)[:_MAX_GROWING_FEATURES])
    factors = space.merge_terms(problem.basis.factors, neighbors)
    new = MultiIndex.from_factors(factors[len(problem.basis) :], space.n_features)
    score = np.append(
        problem.expand_to_terms(moment / metadata.variance_scale),
        state.prior.predict_variance(new) * space.find_allowed(new),
    )
    top = np.argsort(-score, kind="stable")[:MAX_TERMS]
    min_score = min(_MIN_MOMENT * state.noise_variance / problem.design.weight, score.max())
    return factors[top[score[top] >= min_score]]


def _screen_terms(space: TermSpace, factors: Ints, latest: _Round) -> tuple[Ints, Decay]:
    """The terms that correlate significantly with the residual, and a prior that admits them."""
    design, state = latest.problem.design, latest.state
    assert isinstance(state.prior, Decay)
    (residual,) = persist_rows(design.target - design.matvec(state.mean))
    rss = float(residual @ residual)
    if rss <= design.weight * latest.problem.round_off_variance * _NOISE_FLOOR_FACTOR / 100:
        return factors[:0], state.prior
    # One pass ranks all terms as if their norms were equal. The best then get their exact norms.
    root_weight = np.sqrt(design.rows.count * design.rows.precision)
    products = space.build_basis(factors).make_operator(design.rows).rmatvec(root_weight * residual)
    factors = factors[np.argsort(-np.abs(products))[:MAX_TERMS]]
    screened = Design(space.build_basis(factors).make_operator(design.rows))
    correlation = screened.rmatvec(residual)
    top = np.argsort(-np.abs(correlation))[:_MAX_SCREENING_ADDITIONS]
    threshold = 2 * np.log(len(products)) + _SCREENING_MARGIN
    top = top[design.n * correlation[top] ** 2 > threshold * rss]
    # The fit has absorbed the fraction dof / n of a missing term, which the residual lacks.
    coef = correlation[top] / screened.norm[top] / max(1 - state.dof / design.n, 0.01)
    terms = MultiIndex.from_factors(factors[top], space.n_features)
    return factors[top], state.prior.raise_variances(terms, coef**2)
