"""Fit one candidate. Missing values, outliers and the intercept's prior all become row weights."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import isclose, log
from typing import Any

import numpy as np

from polyamp.arrays import Floats
from polyamp.errors import DivergenceError
from polyamp.fitting.assemble import build_result
from polyamp.fitting.calibration import LeaveOneOutResult, compute_leave_one_out
from polyamp.fitting.problem import ReducedProblem
from polyamp.fitting.settings import Settings
from polyamp.fitting.sites import SiteUpdater
from polyamp.fitting.solving import Candidate, ProblemCallback, solve_candidate
from polyamp.likelihoods import RowCavity
from polyamp.operators.rows import Rows
from polyamp.posterior.result import FitResult
from polyamp.posterior.status import Status
from polyamp.rowwise import compute_variance, distribute_rows, persist_rows, reduce_rows
from polyamp.solvers.amp import AMP
from polyamp.solvers.base import LearningOptions
from polyamp.solvers.gamp import GAMP, GAMPState
from polyamp.solvers.loop import IterationLimits, SolverResult, run_iterations

_MAX_ROUNDS = 30  # most fits need under ten
_UNDAMPED_ROUNDS = 8  # weights that still change after these are oscillating
_MAX_LEARNING_ROUNDS = 12  # a slab that still grows then is following a separable subset of rows
_ROUND_TOL_RANGE = (0.01, 0.15)  # from EP's own tolerance to that of annealing
_FINAL_TOL = 0.01  # GAMP's last steps shrink slowly, along the scale of the coefficients
_TOLERANCE = 0.02  # on a row's mean change, in log weight or in noise deviations


@dataclass
class CandidateFit:
    """A fitted candidate, before calibration.

    Attributes
    ----------
    problem : ReducedProblem
    rows : Rows
        With the working targets and precisions under which the solver last ran.
    solution : SolverResult
    result : FitResult
    iteration_count : int
        Over all rounds.
    row_weight : array of shape (rows,)
        The likelihood's weights. Empty if it has none.
    """

    problem: ReducedProblem
    rows: Rows
    solution: SolverResult
    result: FitResult
    iteration_count: int
    row_weight: Floats = field(default_factory=lambda: np.zeros(0))

    @cached_property
    def leave_one_out(self) -> LeaveOneOutResult:
        """Costs a pass over the rows."""
        noise_variance = self.solution.state.noise_variance
        return compute_leave_one_out(
            self.result,
            self.problem.statistics.observed_rows,
            self.rows,
            noise_variance,
            self.prediction_dtype,
        )

    @property
    def prediction_dtype(self) -> Any:
        """The precision that the solver's passes had, unless a covariance's factor needs more."""
        is_single = self.problem.design.uses_float32 and not len(self.result.covariance.block)
        return np.float32 if is_single else np.float64


def fit_with_reweighting(
    candidate: Candidate, settings: Settings, callback: ProblemCallback
) -> CandidateFit:
    """Alternate between the solver and the row weights until the weights converge."""
    unweighted, likelihood = candidate.problem, settings.build_likelihood()
    statistics, intercept_variance = unweighted.statistics, candidate.prior.intercept_variance
    is_noise_fixed, rows = likelihood.working_variance is not None, statistics.rows
    floor = unweighted.round_off_variance * (
        1e-3 if is_noise_fixed else candidate.noise_floor_factor
    )
    if not likelihood.is_additive:
        if (gamp_fit := _fit_by_gamp(candidate, settings, callback)) is not None:
            return gamp_fit
        variance = compute_variance(rows.y, rows.count) if np.ptp(rows.y) else 1.0
        rows = rows.with_target(rows.y, rows.precision / variance)
        solvers = [AMP if solver is GAMP else solver for solver in candidate.solvers]
        candidate = candidate._replace(solvers=solvers, initial_noise_variance=None)
    solution, iteration_count, noise = None, 0, 0.0
    learn_prior, updater, round_settings = settings.fixed_prior is None, SiteUpdater(), settings
    for round_index in range(_MAX_ROUNDS):
        working_variance = likelihood.working_variance
        intercept_precision = (working_variance or noise) / intercept_variance
        if rows is not statistics.rows or intercept_precision:
            problem = unweighted.reweight_rows(rows, intercept_precision)
            candidate = candidate._replace(problem=problem)
        options = LearningOptions(
            learn_prior=learn_prior,
            learn_noise=working_variance is None,
            min_noise_variance=max(working_variance or 0, floor),
        )
        if not likelihood.is_additive and settings.tol is None:
            # A solve need not be more precise than its sites.
            tol = float(np.clip(updater.change / 4, *_ROUND_TOL_RANGE))
            round_settings = replace(settings, tol=tol)
        previous = solution
        solution = solve_candidate(candidate, round_settings, options, callback, previous)
        iteration_count += len(solution.history)
        noise = solution.state.noise_variance
        fitted = likelihood if is_noise_fixed else likelihood.with_working_variance(noise)
        result = build_result(candidate.problem, solution, settings, fitted)
        fit = CandidateFit(candidate.problem, rows, solution, result, iteration_count)
        if not likelihood.is_additive and (
            nearer := updater.retreat_if_worse(rows, likelihood, fit.leave_one_out)
        ):
            rows, solution = nearer, previous
            continue
        has_converged = isclose(intercept_precision, noise / intercept_variance, rel_tol=0.05)
        if not likelihood.is_gaussian:
            likelihood = fitted = fitted.learn_parameters(
                fit.leave_one_out.cavity, not is_noise_fixed
            )
            ratio = max(likelihood.working_variance or noise, floor) / noise
            has_converged &= round_index > 0 and abs(log(ratio)) < _TOLERANCE
        if likelihood.has_weak_scale:
            learn_prior &= round_index < _MAX_LEARNING_ROUNDS
            learn_prior &= not likelihood.is_separated(fit.leave_one_out.cavity)
        if not likelihood.is_additive:
            rows = updater.move_sites(rows, likelihood, fit.leave_one_out)
            has_converged &= updater.change < _TOLERANCE or updater.has_reached_plateau
        elif not likelihood.is_gaussian or statistics.has_missing_values:
            if likelihood.is_gaussian and not is_noise_fixed:
                fitted = fitted.with_working_variance(
                    _estimate_weighting_variance(fit.leave_one_out.cavity, noise)
                )
            sites = fitted.compute_sites(fit.leave_one_out.cavity)
            damping = 1.0 if round_index < _UNDAMPED_ROUNDS else 0.5
            rows, change = _update_rows(rows, sites.precision, sites.target, noise, damping)
            has_converged &= change < _TOLERANCE
            if len(sites.row_weight):
                fit.row_weight = distribute_rows(sites.row_weight, rows.y)
        if has_converged:
            return fit
    fit.solution = fit.solution._replace(status=Status.MAX_ROUNDS)
    return fit


def _fit_by_gamp(
    candidate: Candidate, settings: Settings, callback: ProblemCallback
) -> CandidateFit | None:
    """GAMP's fit, where AMP comes first and its assumptions hold. None if it does not converge."""
    problem = candidate.problem
    is_supported = problem.is_independent and not problem.statistics.has_missing_values
    if not (is_supported and candidate.solvers[0] in (AMP, GAMP)):
        return None
    options = LearningOptions(
        settings.fixed_prior is None, False, 0.0, likelihood=settings.build_likelihood()
    )
    try:
        solution = solve_candidate(candidate._replace(solvers=[GAMP]), settings, options, callback)
    except DivergenceError:
        return None
    if solution.status == Status.CONVERGED and options.learn_prior:
        # The estimate lags behind a prior that drifts, so it converges under the last one.
        limits = IterationLimits(settings.max_iter, settings.tol or _FINAL_TOL, settings.damping)
        options = replace(options, learn_prior=False)
        solution = run_iterations(solution, options, limits, partial(callback, problem))
    if solution.status != Status.CONVERGED:
        return None
    state: GAMPState = solution.state.internal  # type: ignore[assignment]
    result = build_result(problem, solution, settings, state.likelihood)
    shift = state.intercept + state.intercept_step - problem.design.y_mean
    result = replace(result, intercept=result.intercept + shift)
    sites, rows = state.likelihood.compute_sites(state.cavity), problem.statistics.rows
    rows = rows.with_target(
        sites.target - rows.offset, sites.precision * solution.state.noise_variance
    )
    fit = CandidateFit(problem, rows, solution, result, len(solution.history))
    mean = state.cavity.mean + state.cavity.variance * state.score - rows.offset
    fit.leave_one_out = LeaveOneOutResult(state.cavity, mean, state.cavity.variance)
    return fit


def _estimate_weighting_variance(cavity: RowCavity, noise_variance: float) -> float:
    """The noise variance of maximum likelihood given ``cavity``, up to ``noise_variance``.

    The solver's estimate falls by only a few percent a round where most rows have missing values.
    The result is not below the cavities' mean variance: complete rows would then outweigh the
    others by more than the present fit can support.
    """
    weight, squares = cavity.frequency / cavity.frequency.sum(), (cavity.y - cavity.mean) ** 2
    variance, lowest = cavity.variance + cavity.imputation_variance, weight @ cavity.variance
    estimate = noise_variance
    for _ in range(_MAX_ROUNDS):  # a multiplicative update, whose fixed point has zero score
        precision = 1 / (1 + variance / estimate)
        square_sum, total = reduce_rows(_sum_weighted_squares, weight, precision, squares)
        estimate, previous = max(square_sum / total, lowest), estimate
        if estimate == previous:
            break
    return min(float(estimate), noise_variance)


def _sum_weighted_squares(weight: Floats, precision: Floats, squares: Floats) -> tuple[Floats, ...]:
    return (weight * precision**2) @ squares, weight @ precision


def _update_rows(
    rows: Rows, precision: Floats, target: Floats, noise_variance: float, damping: float
) -> tuple[Rows, float]:
    """The rows moved toward new precisions and targets, and the mean undamped change."""
    log_ratio, shift = np.log(precision / rows.precision), target - rows.y
    change = np.abs(log_ratio - np.average(log_ratio, weights=rows.count))
    change += np.abs(shift) * np.sqrt(precision / noise_variance)
    moved = rows.y + damping * shift, rows.precision * np.exp(damping * log_ratio)
    rows = rows.with_target(*persist_rows(*moved))
    return rows, float(np.average(change, weights=rows.count))
