"""Where jobs run: in this process, in processes on this machine, or on a Dask cluster."""

import os
import signal
import threading
import warnings
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, nullcontext, redirect_stderr
from io import StringIO
from multiprocessing.connection import Connection, Pipe

from joblib import Parallel, cpu_count, delayed, parallel_config

from polyamp.study import provenance
from polyamp.study.job import Job, Outcome, run_job
from polyamp.study.problems.table import Data

type Outcomes = Generator[Outcome]

_CONNECT_SECONDS = 10
_RESUME_HINT = "Finished cells are cached if the study has an output directory"
_MAX_DEFAULT_JOBS = 8  # a cell of the paper's size can take 2 GB


def get_default_job_count() -> int:
    """One process for each core that this one may use, up to eight."""
    return min(cpu_count(), _MAX_DEFAULT_JOBS)


def run_in_process(
    jobs: list[Job], data: Data | None, on_step: Callable[[str], None] | None
) -> Outcomes:
    """Run the jobs one by one. A lone job names each method as it starts, to show some progress.

    Without ``on_step``, the progress line of a long fit is hidden too.
    """
    for job in jobs:
        with nullcontext() if on_step else redirect_stderr(StringIO()):
            outcome = run_job(job, data, on_step if len(jobs) == 1 else None)
        yield outcome


def run_in_workers(jobs: list[Job], data: Data | None, n_workers: int) -> Outcomes:
    """Run the jobs in new processes, which end with this generator or with this process."""
    reader, writer = Pipe(duplex=False)
    with parallel_config("loky", inner_max_num_threads=1):
        parallel = Parallel(
            n_workers,
            return_as="generator_unordered",
            batch_size=1,
            max_nbytes=None,  # A killed process would leave its memory-mapped files behind.
            initializer=_exit_with_parent,
            initargs=(reader,),
        )
    try:
        with _block_sigint():
            outcomes = parallel(delayed(run_job)(job, data) for job in jobs)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="joblib")  # on cancelled or restarted workers
            yield from outcomes
    except BrokenExecutor:
        raise ChildProcessError(
            f"A worker was killed, most likely for lack of memory. {_RESUME_HINT}: "
            "run it again with fewer jobs."
        ) from None
    finally:
        writer.close()


def run_on_cluster(jobs: list[Job], data: Data | None, address: str) -> Outcomes:
    """Run the jobs on a Dask cluster, which gives a lost worker's jobs to the others."""
    import distributed

    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise ConnectionError(f"No Dask scheduler answers at {address}.") from None
    with client:
        if not client.nthreads():
            warnings.warn(f"The cluster at {address} has no worker yet. Waiting.", stacklevel=2)
        # As a task's result, and not scattered, the table is sent once and survives any worker.
        shared = data and client.submit(Data, *data, pure=False)
        source = provenance.SOURCE_DIGEST
        futures = distributed.as_completed(
            (client.submit(_run_if_same_source, source, job, shared, pure=False) for job in jobs),
            loop=client.loop,
        )
        try:
            for future in futures:
                yield future.result()
        except distributed.KilledWorker:
            raise ChildProcessError(
                f"One cell killed several workers, most likely for lack of memory. {_RESUME_HINT}."
            ) from None
        except distributed.CancelledError:
            raise ConnectionError(f"The scheduler at {address} was lost. {_RESUME_HINT}.") from None


@contextmanager
def _block_sigint() -> Iterator[None]:
    """Processes started in this block get no Ctrl-C, not even while they are still importing."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _run_if_same_source(source: str, job: Job, data: Data | None) -> Outcome:
    if source != provenance.SOURCE_DIGEST:
        raise ValueError(
            "A worker has another version of polyamp than the process that started the study. "
            "Install the same one everywhere, and restart the workers."
        )
    return run_job(job, data)


def _exit_with_parent(reader: Connection) -> None:
    """Leave Ctrl-C to the parent, and exit when its end of the pipe closes.

    Every operating system closes that end when the parent dies, even if it was killed.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def wait_for_close() -> None:
        try:
            reader.poll(None)
        finally:
            os._exit(1)

    threading.Thread(target=wait_for_close, daemon=True).start()
