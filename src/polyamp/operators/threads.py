"""BLAS thread limits. The cores go to our threads over row blocks or to BLAS, never to both."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

import scipy.linalg  # noqa: F401  (SciPy has its own BLAS, which must be loaded to be found)
from threadpoolctl import CONTROLLING_THREAD_OWNERSHIP, ThreadpoolController

_lock = Lock()
_saved_process_limits: list[list[int]] = []


@cache
def _find_libraries(per_thread: bool) -> list[Any]:
    """The BLAS libraries whose limit is per thread (MKL, OpenMP builds), or the other ones."""
    return [
        library
        for library in ThreadpoolController().select(user_api="blas").lib_controllers
        if per_thread == (library.internal_api == "mkl" or _uses_openmp(library))
    ]


def _uses_openmp(library: Any) -> bool:
    return bool(library.internal_api == "openblas" and library.threading_layer == "openmp")


def get_thread_count() -> int:
    """BLAS's thread count, which follows ``OMP_NUM_THREADS`` and joblib's limits."""
    if libraries := _find_libraries(False) + _find_libraries(True):
        return int(min(library.num_threads for library in libraries))
    # Apple's Accelerate has no controller, so the environment gives the limit.
    limits = (os.environ.get(name, "") for name in ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"))
    counts = [int(limit) for limit in limits if limit.isdecimal() and int(limit) > 0]
    return min(counts, default=os.process_cpu_count() or 1)


@contextmanager
def limit_blas_threads(count: int) -> Iterator[None]:
    """Give BLAS ``count`` threads for the duration of a ``with`` block.

    Fits in several threads end in any order. Each undoes the latest process-wide limit, so that
    the last one leaves BLAS as the first found it.
    """
    shared, local = _find_libraries(False), _find_libraries(True)
    with _lock:
        _saved_process_limits.append(_swap_limits(shared, [count] * len(shared)))
    saved_thread_limits = _swap_limits(local, [count] * len(local))
    try:
        yield
    finally:
        _swap_limits(local, saved_thread_limits)
        with _lock:
            _swap_limits(shared, _saved_process_limits.pop())


def create_thread_pool(worker_count: int) -> ThreadPoolExecutor:
    """A pool whose workers run BLAS on one thread, since they inherit no per-thread limit."""
    local = _find_libraries(True)
    return ThreadPoolExecutor(
        worker_count, initializer=_swap_limits, initargs=(local, [1] * len(local))
    )


def _swap_limits(libraries: Sequence[Any], counts: Sequence[int]) -> list[int]:
    """Set the thread counts and return the previous ones."""
    previous = [library.num_threads for library in libraries]
    # One thread at a time controls OpenBLAS. This pair of calls releases that role afterwards,
    # unless an enclosing `threadpool_limits` block holds it.
    CONTROLLING_THREAD_OWNERSHIP.increment()
    try:
        for library, count in zip(libraries, counts, strict=True):
            library.set_num_threads(count)
    finally:
        CONTROLLING_THREAD_OWNERSHIP.decrement()
    return previous
