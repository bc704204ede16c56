"""The work on one cell. It needs no file, so that any process on any machine can do it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from polyamp.study.cells import Cell
from polyamp.study.methods import METHODS, Method
from polyamp.study.methods.base import Estimate, Task
from polyamp.study.methods.bayesian import Iterative, Modelled
from polyamp.study.problems import Problem, planted
from polyamp.study.problems.table import Data
from polyamp.study.scoring import Run, capture_errors, run_method
from polyamp.study.verdicts import judge_estimates

# Thread limits and warning filters belong to the process, and a Dask worker may have many threads.
_JOB_LOCK = threading.Lock()
_warmed_up: set[str] = set()
_SMALL_SHAPE = (200, 4)  # rows and features
_LARGE_SHAPE = (2500, 100)  # large enough to get single precision
_MIN_LARGE_SIZE = 1e6  # rows times terms


@dataclass(frozen=True)
class Job:
    """Some methods to run on a cell.

    Attributes
    ----------
    index : int
        The cell's index in the study.
    cell : Cell
    methods : dict from label to Method
    keep_posterior : bool
        Whether to send the reference's draws back.
    threads : int or None
        The limit on BLAS and OpenMP threads.
    """

    index: int
    cell: Cell
    methods: dict[str, Method]
    keep_posterior: bool
    threads: int | None


class Outcome(NamedTuple):
    """What a job found: the problem's metadata, the runs by label, and perhaps a DataTree."""

    job: Job
    metadata: Run
    runs: dict[str, Run]
    posterior: Any


def run_job(job: Job, data: Data | None, on_step: Callable[[str], None] | None = None) -> Outcome:
    """Draw the cell's problem and run the methods. ``on_step`` gets each label in turn."""
    on_step = on_step or (lambda label: None)
    with _JOB_LOCK:
        problem = job.cell.draw_problem(data)
        large = len(problem.y) * job.cell.get_basis(data).term_count > _MIN_LARGE_SIZE
        runs: dict[str, Run] = {}
        estimates: dict[str, Estimate] = {}
        for label, method in job.methods.items():
            on_step(label)
            _warm_up(method, job, large)
            # The warm-up may have loaded a library with threads of its own.
            with threadpool_limits(job.threads):
                runs[label], estimate = run_method(method, problem, job.cell)
            if estimate is not None:
                estimates[label] = estimate
        on_step("checks")
        with threadpool_limits(job.threads):
            posterior = judge_estimates(problem, job.methods, estimates, runs, job.cell.task.seed)
    return Outcome(job, _get_metadata(problem), runs, posterior if job.keep_posterior else None)


def _warm_up(method: Method, job: Job, large: bool) -> None:
    """Once in each process, so that imports and compilation do not count as a method's time."""
    steps = [(method, _SMALL_SHAPE)]
    if isinstance(method, Iterative | Modelled):
        # A tiny problem may get another solver than the real one, and other kernels.
        shapes = [_SMALL_SHAPE, _LARGE_SHAPE] if large else [_SMALL_SHAPE]
        steps += [(METHODS["amp"], shape) for shape in shapes]
    for warmed_method, size in steps:
        if (key := repr((warmed_method, size))) not in _warmed_up:
            with capture_errors({}), threadpool_limits(job.threads):
                names = tuple(f"x{i}" for i in range(size[1]))  # frames have their own imports
                warmed_method.warm_up(replace(planted(*size, n_test=2), names=names), Task())
            _warmed_up.add(key)


def _get_metadata(problem: Problem) -> Run:
    metadata: Run = {"n_test": len(problem.y_test), "floor_mse": problem.floor}
    if problem.truth is not None:
        metadata["true_coef"] = np.append(problem.truth.intercept, problem.truth.coef)
    return metadata
