"""From a solver's state to the record of a fit, in the user's terms and units."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import gammaln, xlog1py, xlogy

from polyamp.arrays import Floats, Ints
from polyamp.fitting.problem import ReducedProblem
from polyamp.fitting.settings import Settings
from polyamp.likelihoods import Likelihood
from polyamp.posterior.covariance import PosteriorCovariance
from polyamp.posterior.result import FitResult
from polyamp.posterior.status import Status
from polyamp.priors import Mixture
from polyamp.priors.denoiser import compute_term_posterior
from polyamp.solvers.base import SolverState
from polyamp.solvers.loop import SolverResult


def build_result(
    problem: ReducedProblem, solution: SolverResult, settings: Settings, likelihood: Likelihood
) -> FitResult:
    """The fit, without the fields that calibration and model selection add."""
    state, terms = solution.state, problem.all_terms
    coef, intercept = problem.compute_coefficients(state.mean)
    inclusion, variance = _compute_marginals(problem, state)
    covariance = _expand_covariance(problem, solution)
    # A term that is constant on the training rows, and not dropped, keeps its prior.
    (unseen,) = np.nonzero((problem.design.norm == 0) & (terms.variance_scale > 0))
    if len(unseen):
        prior = state.prior.compute_posterior(terms.select_terms(unseen), 0.0 * unseen, 1e150)
        inclusion[unseen] = prior.inclusion
        variance[unseen] = prior.variance * problem.term_scale[unseen] ** 2 * (prior.inclusion > 0)
        covariance.diagonal[unseen] = variance[unseen]
    return FitResult(
        basis=problem.basis,
        features=problem.statistics.features,
        coef=coef,
        intercept=intercept,
        coef_std=np.sqrt(variance) / problem.term_scale,
        inclusion=inclusion,
        always_included=terms.always_included,
        representative_index=problem.representative_index,
        prior=replace(state.prior, scaling=problem.scaling),
        prior_learned=settings.fixed_prior is None,
        noise_learned=settings.build_likelihood().working_variance is None,
        likelihood=likelihood,
        covariance=covariance,
        solver=solution.solver.name,
        converged=solution.status == Status.CONVERGED,
        n_iter=len(solution.history),
    )


def _compute_marginals(problem: ReducedProblem, state: SolverState[Any]) -> tuple[Floats, Floats]:
    """Each standardized term's inclusion probability and posterior variance."""
    inclusion, variance = state.posterior.inclusion, state.posterior.variance.copy()
    multiplicity = problem.metadata.multiplicity
    for size in np.unique(multiplicity[multiplicity > 1]):
        index = np.flatnonzero(multiplicity == size)
        inclusion[index], variance[index] = _split_marginals(problem, state, index, size)
    scale = (problem.coef_factor * problem.multiplicity) ** 2
    return problem.expand_to_terms(inclusion), problem.expand_to_terms(variance) * scale


def _split_marginals(
    problem: ReducedProblem, state: SolverState[Any], index: Ints, size: int
) -> tuple[Floats, Floats]:
    """The marginals of one of ``size`` interchangeable terms, summing over the nonzero count k."""
    single = replace(problem.metadata.select_terms(index), multiplicity=np.ones_like(index))
    weight, slabs = state.prior.build_mixture(single)
    probability = weight[1:].sum(axis=0)
    slab = (weight * slabs).sum(axis=0) / np.maximum(probability, 1e-300)
    k = np.arange(size + 1.0)[:, None]
    log_combinations = gammaln(size + 1) - gammaln(k + 1) - gammaln(size - k + 1)
    binomial = np.exp(log_combinations + xlogy(k, probability) + xlog1py(size - k, -probability))
    cavity_variance = np.broadcast_to(state.cavity_variance, state.cavity_mean.shape)[index]
    mean, _, responsibility, moment = compute_term_posterior(
        state.cavity_mean[index], cavity_variance, Mixture(binomial, k * slab)
    )
    # Given k and their sum, each has mean sum / k and variance slab (k - 1) / k.
    square = (moment[1:] / k[1:] + responsibility[1:] * slab * (k[1:] - 1)).sum(axis=0) / size
    return (k * responsibility).sum(axis=0) / size, np.maximum(square - (mean / size) ** 2, 0)


def _expand_covariance(problem: ReducedProblem, solution: SolverResult) -> PosteriorCovariance:
    """The solver's covariance, on all standardized terms and with the intercept's variance."""
    design, scale = problem.design, problem.coef_factor
    covariance = solution.solver.compute_covariance(solution.state)
    column = np.zeros(len(design))  # each term's column of the factor, counted from 1
    column[covariance.block] = np.arange(1, len(covariance.block) + 1)
    column = problem.expand_to_terms(column)
    block = np.flatnonzero(column)
    factor = np.ascontiguousarray(covariance.factor.take(column[block].astype(int) - 1, axis=1))
    factor *= scale[block]
    diagonal = problem.expand_to_terms(covariance.diagonal) * scale**2 * problem.multiplicity
    level = solution.state.noise_variance / design.weight
    return PosteriorCovariance(design.mean, level, diagonal, block, factor, covariance.sign)
