"""Progress of a fit: the user's callback, and a progress bar after a delay."""

from collections.abc import Callable
from multiprocessing import parent_process
from threading import RLock

import numpy as np
from tqdm import tqdm

from polyamp.arrays import Floats
from polyamp.bases import MonomialBasis
from polyamp.fitting.problem import ReducedProblem
from polyamp.solvers.base import Solver, SolverState

type Callback = Callable[[Floats, float], object]

_DELAY_SECONDS = 4  # shorter fits print nothing


class _Bar(tqdm):
    """A tqdm that starts no monitor thread, and whose lock starts no resource tracker process."""

    monitor_interval = 0
    _lock = RLock()


class Progress:
    """Called after every iteration. Worker processes show no bar."""

    def __init__(self, callback: Callback | None) -> None:
        self._callback = callback
        is_worker = parent_process() is not None
        self._bar = _Bar(
            desc="Fitting", delay=_DELAY_SECONDS, leave=False, mininterval=0.5, disable=is_worker
        )

    def __call__(self, problem: ReducedProblem, solver: Solver, state: SolverState) -> None:
        if self._callback is not None:
            coef, intercept = problem.compute_coefficients(state.mean)
            if isinstance(basis := problem.basis, MonomialBasis):
                origin = problem.statistics.features.origin
                coef, constant = basis.to_raw(coef, np.asarray(intercept), origin)
                intercept = float(constant)
            self._callback(coef, intercept)
        self.report_step(solver.name, state.noise_variance)

    def report_step(self, method: str, noise_variance: float) -> None:
        """Advance the bar alone, for a step that has no coefficients."""
        self._bar.set_postfix_str(f"{method}, noise variance {noise_variance:.3g}", refresh=False)
        self._bar.update()

    def close(self) -> None:
        """Clear the bar."""
        self._bar.close()
