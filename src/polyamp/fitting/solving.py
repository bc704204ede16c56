"""Run solvers on one candidate until one gives a usable result."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from polyamp.errors import DivergenceError
from polyamp.fitting.problem import ReducedProblem
from polyamp.fitting.settings import Settings
from polyamp.posterior.status import Status
from polyamp.priors import Prior
from polyamp.solvers.annealing import run_solver, verify_result
from polyamp.solvers.base import LearningOptions, Solver, SolverState
from polyamp.solvers.loop import IterationLimits, SolverResult
from polyamp.solvers.selection import SolverClass

type ProblemCallback = Callable[[ReducedProblem, Solver[Any], SolverState[Any]], None]


class Candidate(NamedTuple):
    """One of the fits that compete."""

    problem: ReducedProblem
    prior: Prior
    """Fixed, or the start of learning."""
    solvers: list[SolverClass]
    """In the order in which they are tried."""
    initial_noise_variance: float | None = None
    """None starts from the target's variance."""
    noise_floor_factor: float = 1.0
    """The lowest learned noise variance, over the problem's ``round_off_variance``."""


def solve_candidate(
    candidate: Candidate,
    settings: Settings,
    options: LearningOptions,
    callback: ProblemCallback,
    previous: SolverResult | None = None,
) -> SolverResult:
    """Solve, continuing from ``previous`` if that was this candidate under other row weights."""
    problem = candidate.problem
    design, metadata = problem.design, problem.metadata
    if not (design.rows.is_local or candidate.solvers[0].supports_distributed_rows):
        raise ValueError(f"solver={settings.solver!r} does not support a Dask array.")
    limits = IterationLimits(settings.max_iter, settings.tol, settings.damping)

    def run_from(solver_class: SolverClass, state: SolverState[Any]) -> SolverResult:
        start = SolverResult(solver_class(design, metadata, settings.random_state), state)
        result = run_solver(start, options, limits, partial(callback, problem))
        is_reliable = problem.is_independent or not solver_class.requires_independent_features
        return result if is_reliable else verify_result(result, options)

    if previous is not None:
        factor = (design.norm / (previous.solver.design.norm + 1e-300))[design.index]
        result = run_from(type(previous.solver), previous.state.rescale_columns(factor, metadata))
        if result.status.is_usable:
            return result
    state = SolverState.from_prior(design, metadata, candidate.prior)
    noise_variance = candidate.initial_noise_variance or state.noise_variance
    state = replace(state, noise_variance=max(noise_variance, options.min_noise_variance))
    results = []
    for solver_class in candidate.solvers:
        results.append(result := run_from(solver_class, state))
        # Under a solver that suits any features, oscillation comes from the design itself.
        may_improve = solver_class.requires_independent_features or result.solver.reached_size_limit
        if result.status == Status.CONVERGED or (result.status.is_usable and not may_improve):
            return result
    if usable := [result for result in results if result.status.is_usable]:
        return min(usable, key=lambda result: result.gcv_error)
    raise _build_error(results, settings, problem.is_independent)


class IterationLimitError(DivergenceError):
    """The user's ``max_iter`` ended a run early, so other candidates are not to replace it."""


def _build_error(
    results: list[SolverResult], settings: Settings, is_independent: bool
) -> DivergenceError:
    outcomes = (
        f"{solver.name} {'diverged' if status == Status.DIVERGED else 'had not converged'} "
        f"after {len(history)} iterations"
        for solver, _, status, history in results
    )
    message = f"There is no fit: {', and '.join(dict.fromkeys(outcomes))}."
    error_class = DivergenceError
    if any(len(result.history) == settings.max_iter for result in results):
        error_class = IterationLimitError
        message += " Raise max_iter, or leave it at None."
    if all(result.solver.requires_independent_features for result in results):
        cause = "It assumes independent, light-tailed features, and these are correlated or skewed"
        cause = "These rows may be too few for it" if is_independent else cause
        message += f" {cause}. Use solver='auto' or solver='ep'."
    elif error_class is DivergenceError:
        if settings.noise_variance is not None or settings.fixed_prior is not None:
            message += " The fixed prior or noise_variance may not suit the data: try learning it."
        else:
            message += " Try a smaller damping, fewer features or a lower degree."
    return error_class(message)
