"""Which runs of a study are still to do, and caching each as it finishes."""

from polyamp.study.cache import RunCache
from polyamp.study.cells import Cell
from polyamp.study.fingerprint import compute_fingerprint
from polyamp.study.job import Job, Outcome
from polyamp.study.methods.reference import Mcmc
from polyamp.study.problems.table import Data
from polyamp.study.provenance import SOURCE_DIGEST, get_versions
from polyamp.study.scoring import Run
from polyamp.study.spec import Study


class RunTracker:
    """The runs of a study: those found in the cache, and those added since.

    Attributes
    ----------
    posterior_key : str
        Names the first cell's draws, which are annotated with all of its estimates. Empty if the
        study has no reference.
    """

    def __init__(self, study: Study, cells: list[Cell], data: Data | None, cache: RunCache) -> None:
        self._cells, self._cache = cells, cache
        self._methods = dict(zip(study.labels, study.estimators, strict=True))
        # Threads change round-off. Their number follows from the study, never from the jobs.
        self._threads = None if len(cells) == 1 else 1
        self._references = [key for key, value in self._methods.items() if isinstance(value, Mcmc)]
        options = {
            label: compute_fingerprint(method.get_cache_inputs())
            for label, method in self._methods.items()
        }
        common = compute_fingerprint(SOURCE_DIGEST, get_versions(), data, self._threads)
        self._cell_keys = [compute_fingerprint(common, cell) for cell in cells]
        references = [options[label] for label in self._references]
        self._run_keys = [
            {label: compute_fingerprint(key, options[label], references) for label in options}
            for key in self._cell_keys
        ]
        self._metadata = [cache.load_run(key) for key in self._cell_keys]
        self._runs = [
            {label: cache.load_run(keys[label]) for label in keys} for keys in self._run_keys
        ]
        self.posterior_key = compute_fingerprint(self._cell_keys[0], options) if references else ""

    def plan_jobs(self, needs_posterior: bool, has_posterior: bool) -> list[Job]:
        """A job for each cell that lacks a run. The reference joins any run that it must judge."""
        jobs = []
        for index, (cell, runs) in enumerate(zip(self._cells, self._runs, strict=True)):
            missing = {label for label, run in runs.items() if run is None}
            posterior = index == 0 and needs_posterior and bool(self._references)
            lost_draws = (
                posterior and not has_posterior and "r_hat" in (runs[self._references[0]] or {})
            )
            if self._metadata[index] is None or (posterior and missing) or lost_draws:
                missing = set(runs)
            if missing:
                missing.update(self._references)
                methods = {label: self._methods[label] for label in runs if label in missing}
                jobs.append(Job(index, cell, methods, posterior, self._threads))
        return jobs

    def add_outcome(self, outcome: Outcome) -> None:
        """Take in a job's runs. An error may not happen again, so a cell that had one is redone."""
        index = outcome.job.index
        self._metadata[index] = outcome.metadata
        self._runs[index] |= outcome.runs
        failed = {label for label, run in outcome.runs.items() if run["status"] == "error"}
        if failed.isdisjoint(self._references):
            for label, run in outcome.runs.items():
                if label not in failed:
                    self._cache.save_run(self._run_keys[index][label], run)
            self._cache.save_run(self._cell_keys[index], outcome.metadata)

    def get_results(self) -> tuple[list[Run], list[list[Run]]]:
        """Each cell's metadata, and its runs in the order of the estimators."""
        runs = [[run or {} for run in cell.values()] for cell in self._runs]
        return [metadata or {} for metadata in self._metadata], runs
