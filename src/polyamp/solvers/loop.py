"""The iteration loop of all solvers. It owns damping, stopping and the history."""

from collections.abc import Callable
from math import isfinite, sqrt
from typing import Any, NamedTuple

import numpy as np

from polyamp.arrays import Floats
from polyamp.posterior.status import Status
from polyamp.solvers.base import LearningOptions, Solver, SolverState, compute_gcv_error

_MIN_DAMPING = 0.05  # below this, max_iter ends a run before it gets anywhere
_DIVERGED_RSS = 1e6  # times the target's sum of squares; transients stay far below
_MAX_STALLED_ITERATIONS = 25  # long enough to span several periods of an oscillation
_STALL_DAMPING = 0.25  # an oscillation that persists at this damping is not overshoot
_COEF_TOLERANCE_FACTOR = 4  # coefficients may change twice as much as predictions
_FAST_RATIO = 0.3  # of successive squared steps
_MIN_TRUSTED_RATIO = 0.125  # one steeper drop says little about the next
_FAST_TOLERANCE_FACTOR = 10  # on the next step, which then adds under 1% to the squared error
_STABLE_CHANGE = 0.1  # a change below this fraction of their variance leaves predictions usable


class Iteration(NamedTuple):
    """One row of the history."""

    prediction_change: float
    damping: float


class SolverResult(NamedTuple):
    """The outcome of a run."""

    solver: Solver[Any]
    state: SolverState[Any]
    status: Status = Status.UNSTABLE
    history: tuple[Iteration, ...] = ()

    @property
    def gcv_error(self) -> float:
        """The mean squared error by generalised cross-validation."""
        return compute_gcv_error(self.state.rss, self.state.dof, self.solver.design.n)


class IterationLimits(NamedTuple):
    """The user's settings. None selects the solver's default."""

    max_iter: int | None = None
    tol: float | None = None
    damping: float | None = None


type IterationCallback = Callable[[Solver[Any], SolverState[Any]], None]


def run_iterations(
    start: SolverResult,
    options: LearningOptions,
    limits: IterationLimits,
    callback: IterationCallback,
) -> SolverResult:
    """Continue from ``start`` until the undamped step is below ``tol``, or progress stalls."""
    solver, state, history = start.solver, start.state, list(start.history)
    tolerance = (limits.tol or solver.tol) ** 2
    max_damping = limits.damping or solver.max_damping
    min_damping = min(_MIN_DAMPING, max_damping)
    damping = history[-1].damping if history else max_damping
    step, average, status = np.zeros(len(state.mean)), state, Status.MAX_ITER
    min_change, min_noise, stall_count = np.inf, np.inf, 0

    while len(history) < (limits.max_iter or solver.max_iter):
        new = _try_step(solver, state, options, damping)
        rss = state.rss + solver.design.n * options.min_noise_variance
        if new is None or new.rss > solver.max_rss_growth * rss:
            if damping > min_damping and state.internal is not None:
                damping = max(damping / 2, min_damping)
                continue
            if new is None:
                return SolverResult(solver, state, Status.DIVERGED, tuple(history))
        history.append(Iteration(new.prediction_change, damping))
        step, previous_step = new.mean - state.mean, step
        damping *= _compute_damping_factor(step, previous_step)
        damping = min(max(damping, min_damping), max_damping)
        # The new estimate's error is the next step. While steps shrink fast, it is far shorter.
        ratio = new.prediction_change / max(state.prediction_change, 1e-300)
        threshold = tolerance
        if solver.design.has_costly_passes and 0 < ratio < _FAST_RATIO:
            factor = _FAST_TOLERANCE_FACTOR / max(ratio, _MIN_TRUSTED_RATIO)
            threshold = max(tolerance, min(factor * tolerance, _STABLE_CHANGE))
        state = new
        callback(solver, state)

        change = max(state.prediction_change, state.coef_change / _COEF_TOLERANCE_FACTOR)
        if change <= threshold:
            return SolverResult(solver, state, Status.CONVERGED, tuple(history))
        if change < 0.8 * min_change or state.noise_variance < 0.9 * min_noise or change == np.inf:
            min_change, min_noise = min(change, min_change), min(state.noise_variance, min_noise)
            stall_count = 0
            continue
        stall_count += 1
        average = state.update_average(average, stall_count)
        if stall_count >= _MAX_STALLED_ITERATIONS:
            if max_damping <= _STALL_DAMPING and _has_stable_predictions(history):
                status = Status.OSCILLATING
                break
            max_damping, stall_count = max(max_damping / 2, min_damping), 0
            damping = min(damping, max_damping)

    # The time average of oscillating coefficients is more accurate than any one iterate.
    state = average if stall_count else state
    status = status if _has_stable_predictions(history) else Status.UNSTABLE
    return SolverResult(solver, state, status, tuple(history))


def _try_step(
    solver: Solver[Any], state: SolverState[Any], options: LearningOptions, damping: float
) -> SolverState[Any] | None:
    """The next state, or None if it has diverged."""
    try:
        with np.errstate(all="ignore"):
            new = solver.run_step(state, options, damping)
    except np.linalg.LinAlgError, FloatingPointError, OverflowError:
        return None
    is_finite = isfinite(new.mean.sum() + new.noise_variance)
    return new if is_finite and new.rss < _DIVERGED_RSS * solver.design.sum_of_squares else None


def _compute_damping_factor(step: Floats, previous_step: Floats) -> float:
    """Steps that reverse each other overshoot; steps in one direction could be longer."""
    product = step.dot(previous_step)
    if product < -0.5 * sqrt(step.dot(step)) * sqrt(previous_step.dot(previous_step)):
        return 0.7
    return 1.2 if product > 0 else 1.0


def _has_stable_predictions(history: list[Iteration]) -> bool:
    changes = [iteration.prediction_change for iteration in history[-10:]]
    return bool(changes) and max(changes[-1], float(np.median(changes))) < _STABLE_CHANGE
