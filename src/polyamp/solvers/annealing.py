"""A solver's run from start to verified result: annealing, the final iterations, and checks."""

from dataclasses import replace

from polyamp.posterior.status import Status
from polyamp.solvers.base import LearningOptions
from polyamp.solvers.loop import IterationCallback, IterationLimits, SolverResult, run_iterations
from polyamp.solvers.ridge import fit_ridge

_ANNEALING_TOL = 0.2  # annealing needs to find the basin of attraction only
_MAX_VERIFIED_TERMS = 1000  # beyond this, ridge would cost more than the run that it checks


def run_solver(
    start: SolverResult,
    options: LearningOptions,
    limits: IterationLimits,
    callback: IterationCallback,
) -> SolverResult:
    """Iterate under ``options``. A fixed noise variance is first annealed down to, by learning."""
    result, design = start, start.solver.design
    if start.state.is_initial and not options.learn_noise:
        rough_limits = limits._replace(tol=max(_ANNEALING_TOL, limits.tol or 0))
        result = run_iterations(start, replace(options, learn_noise=True), rough_limits, callback)
        if not result.status.is_usable:
            return result
    result = run_iterations(result, options, limits, callback)
    if not result.status.is_usable:
        return result
    solver, state = result.solver, result.state
    # The slab and the noise can inflate each other, and steps are then small beside that noise.
    unexplained = max(state.rss, options.learn_noise * state.noise_variance * design.n)
    if options.learn_prior and unexplained > 2 * design.sum_of_squares:
        return result._replace(status=Status.DIVERGED)
    if not options.learn_prior and solver.is_ill_conditioned(state):
        return result._replace(status=Status.ILL_CONDITIONED)
    return result._replace(status=Status.SIZE_LIMIT) if solver.reached_size_limit else result


def verify_result(result: SolverResult, options: LearningOptions) -> SolverResult:
    """Check, by independent means, a run on features that violate the solver's assumptions."""
    state, design = result.state, result.solver.design
    if not result.status.is_usable:
        return result
    if result.status != Status.CONVERGED:
        return result._replace(status=Status.UNSTABLE)  # its prediction_change is not reliable
    _, rss = design.compute_residual(state.mean)
    is_valid = (
        rss <= min(1.5 * state.rss, design.sum_of_squares) + 0.1 * design.n * state.noise_variance
    )
    has_residual_dof = len(design) <= min(_MAX_VERIFIED_TERMS, design.n - 100)
    if is_valid and options.learn_prior and options.learn_noise and has_residual_dof:
        # Signal along a weak direction of the design can be mistaken for noise.
        noise_variance = max(fit_ridge(design).noise_variance, options.min_noise_variance)
        is_valid = state.noise_variance <= 2 * noise_variance
    return result if is_valid else result._replace(status=Status.DIVERGED)
