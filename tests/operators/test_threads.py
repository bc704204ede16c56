import os
import threading
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_limits

from polyamp.operators import threads
from polyamp.operators.threads import get_thread_count, limit_blas_threads


def test_overlapping_fits_leave_blas_as_it_was():
    with limit_blas_threads(2):
        first, second = limit_blas_threads(1), limit_blas_threads(1)
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert get_thread_count() == 1
        second.__exit__(None, None, None)
        assert get_thread_count() == 2


def test_another_thread_controls_blas_after_a_limit():
    def get_limited_count(limit):
        with threadpool_limits(limit):
            return get_thread_count()

    with limit_blas_threads(1):
        pass
    with ThreadPoolExecutor(1) as pool:
        assert list(pool.map(get_limited_count, [1, 2])) == [1, 2]


def test_thread_count_without_a_blas_controller(monkeypatch):
    monkeypatch.setattr(threads, "_find_libraries", lambda per_thread: [])
    monkeypatch.setattr(os, "process_cpu_count", lambda: 8)
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert get_thread_count() == 8
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert get_thread_count() == 3


class PerThreadLibrary(threading.local):
    num_threads = 8

    def set_num_threads(self, count):
        self.num_threads = count


def test_per_thread_limits_reach_workers_and_are_restored(monkeypatch):
    library = PerThreadLibrary()
    monkeypatch.setattr(threads, "_find_libraries", lambda per_thread: [library] * per_thread)
    with threads.create_thread_pool(1) as pool:
        assert pool.submit(get_thread_count).result() == 1
        library.set_num_threads(4)
        first, second = limit_blas_threads(2), limit_blas_threads(2)
        first.__enter__()
        pool.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        pool.submit(second.__exit__, None, None, None).result()
        assert (get_thread_count(), pool.submit(get_thread_count).result()) == (4, 1)
