"""`compare`: run a study, and write what it gave."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import xarray as xr
from filelock import FileLock, Timeout
from tqdm.auto import tqdm

from polyamp.io.files import PathLike, check_writable, protect_inputs
from polyamp.io.results import read_posterior_key, save_posterior, save_results
from polyamp.study import workers
from polyamp.study.cache import RunCache
from polyamp.study.cells import build_cells
from polyamp.study.data import read_data
from polyamp.study.dataset import build_dataset
from polyamp.study.job import Job
from polyamp.study.problems.table import Data
from polyamp.study.spec import Study
from polyamp.study.tracker import RunTracker

RESULTS, POSTERIOR, REPORT = "results.nc", "posterior.nc", "report.html"
CACHE, LOCK = "cells", ".lock"


def compare(
    study: Study | PathLike | None = None,
    out: PathLike | None = None,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    cache: PathLike | None = None,
    progress: bool = True,
    report: bool = True,
    on_notes: Callable[[tuple[str, ...]], None] | None = None,
) -> xr.Dataset:
    """Run every estimator of a study on every one of its problems.

    Parameters
    ----------
    study : Study or path of a study file, optional
        By default, one draw of the paper's problem with seven estimators.
    out : directory, optional
        Gets ``results.nc``, ``report.html`` and, if the study has ``mcmc``, ``posterior.nc``.
    jobs : int, optional
        How many cells run at once. By default one for each core, up to eight. The results do not
        depend on it.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then run the cells.
    cache : directory, optional
        Runs are kept here as they finish, and found again by any study that has them. By default
        ``cells`` inside ``out``.
    progress : bool
        Whether to show a progress bar.
    report : bool
        Whether to write ``report.html`` into ``out``.
    on_notes : function, optional
        Before any run, it gets the sentences on how a table was read. They are also in the
        results' attribute ``notes``.

    Returns
    -------
    xarray.Dataset
        As described in ``docs/studies.md``. A run that failed has its status and message there.

    Examples
    --------
    >>> study = Study(n_features=10, n_samples=200, estimators=["amp", "lasso"])
    >>> compare(study, progress=False).function_mse.dims
    ('estimator', 'realization')
    """
    if jobs is not None and not (isinstance(jobs, int) and jobs >= 1):
        raise ValueError(f"jobs must be a whole number of at least 1, not {jobs!r}.")
    inputs = []
    if study is not None and not isinstance(study, Study):
        inputs.append(study)
        study = Study.from_file(study)
    study = study or Study()
    data, notes = read_data(study) if study.kind == "table" else (None, ())
    if data is not None and data.classes and study.noise == "auto":
        study = study.replace(noise="logit")
    if notes and on_notes:
        on_notes(notes)
    grid = build_cells(study, data)
    output_directory = None if out is None else Path(out)
    with _lock_directory(output_directory, [*inputs, study.table_name]):
        cache_directory = output_directory and output_directory / CACHE
        run_cache = RunCache(cache_directory if cache is None else Path(cache))
        tracker = RunTracker(study, grid, data, run_cache)
        key = tracker.posterior_key
        # The draws wait here until the study ends, so that the output files belong together.
        draws = cache_directory and cache_directory / f"{key}.nc"
        paths = [draws, output_directory / POSTERIOR] if output_directory and draws else []
        pending = tracker.plan_jobs(
            bool(paths), has_posterior=key in map(read_posterior_key, paths)
        )
        done = len(grid) - len(pending)
        with tqdm(
            None, "Comparing", len(grid), initial=done, unit="cell", disable=not progress
        ) as bar:
            on_step = bar.set_postfix_str if progress else None
            with closing(_dispatch_jobs(pending, data, jobs, scheduler, on_step)) as outcomes:
                for outcome in outcomes:
                    if draws and outcome.posterior is not None:
                        draws.parent.mkdir(exist_ok=True)
                        save_posterior(outcome.posterior, draws, key)
                    tracker.add_outcome(outcome)
                    bar.set_postfix_str("", refresh=False)
                    bar.update()

        results = build_dataset(study, grid, data, *tracker.get_results())
        if data is not None:
            results.attrs["notes"] = "\n".join(notes)
        if output_directory and draws:
            _write_outputs(output_directory, results, draws, key, report)
    return results


@contextmanager
def _lock_directory(directory: Path | None, inputs: list[PathLike]) -> Iterator[None]:
    """Hold the output directory. Fails before the runs if it is in use or can't be written."""
    if directory is None:
        yield
        return
    outputs = [directory / name for name in (RESULTS, POSTERIOR, REPORT, LOCK)]
    protect_inputs([directory, *outputs], inputs)
    if directory.exists() and not directory.is_dir():
        raise NotADirectoryError(f"{directory} is a file, and the results need a directory.")
    directory.mkdir(parents=True, exist_ok=True)
    for output in outputs:
        check_writable(output)
    try:
        lock = FileLock(directory / LOCK).acquire(blocking=False)
    except Timeout:
        raise BlockingIOError(
            f"Another comparison is writing to {directory}. Choose another --out."
        ) from None
    with lock:
        yield


def _dispatch_jobs(
    pending: list[Job],
    data: Data | None,
    jobs: int | None,
    scheduler: str | None,
    on_step: Callable[[str], None] | None,
) -> workers.Outcomes:
    if scheduler is not None and pending:
        return workers.run_on_cluster(pending, data, scheduler)
    n_workers = min(jobs or workers.get_default_job_count(), len(pending))
    if n_workers > 1:
        return workers.run_in_workers(pending, data, n_workers)
    return workers.run_in_process(pending, data, on_step)


def _write_outputs(
    directory: Path, results: xr.Dataset, draws: Path, key: str, report: bool
) -> None:
    save_results(results, directory / RESULTS)
    posterior = directory / POSTERIOR
    if read_posterior_key(draws) == key:
        shutil.move(draws, posterior)
    elif read_posterior_key(posterior) not in (None, key):
        posterior.unlink()  # an earlier study's draws, which these results do not describe
    if report:
        from polyamp.report import write_report

        if read_posterior_key(posterior) == key:
            with xr.open_datatree(posterior, engine="h5netcdf") as idata:
                write_report(directory / REPORT, results, idata)
        else:
            write_report(directory / REPORT, results)
