"""Reading the results of a comparison: its cells, its estimators and their average scores.

A cell is one value of every swept setting. A failed run has no score, so an average over the
other runs is optimistic. Whatever shows an average therefore also shows the number of failures.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import xarray as xr

from polyamp.io.results import OTHER_MODEL
from polyamp.report.style import SeriesStyle, get_axis_label, get_style

FAILED = ("diverged", "declined", "error")
LOSSES = {"log_loss": "Log loss", "deviance": "Poisson deviance"}
"""The scores of classes and of counts, with their titles."""
_STATUS_WORDS = {"max_iter": "unconverged", "error": "failed"}


def is_table(results: xr.Dataset) -> bool:
    """Whether this is cross-validation on a table, where no truth is known."""
    return results.attrs.get("problem") == "table"


def get_main_score(results: xr.Dataset) -> str:
    """The variable by which estimators are ranked."""
    for name in LOSSES:
        if has_values(results, name):
            return name
    has_function = has_values(results, "function_mse") or not has_values(results, "test_mse")
    return "function_mse" if has_function and not is_table(results) else "test_mse"


def has_values(results: xr.Dataset, name: str) -> bool:
    """Whether a variable applies to any run."""
    return name in results and bool(results[name].notnull().any())


def get_swept_dims(results: xr.Dataset) -> list[str]:
    """The settings that were given several values."""
    return [str(dim) for dim in results["status"].dims if dim not in ("estimator", "realization")]


def iter_cells(results: xr.Dataset, dims: Sequence[str]) -> Iterator[tuple[str, xr.Dataset]]:
    """The results at each combination of the settings ``dims``, with its name in words."""
    for index in product(*(range(results.sizes[dim]) for dim in dims)):
        cell = results.isel(dict(zip(dims, index, strict=True)))
        yield (
            "; ".join(f"{get_axis_label(dim)}: {format_setting(cell[dim].item())}" for dim in dims),
            cell,
        )


def format_setting(value: object) -> str:
    """A setting's value as text."""
    return f"{value:,g}" if isinstance(value, int | float) else str(value)


def iter_estimators(results: xr.Dataset) -> Iterator[tuple[SeriesStyle, xr.Dataset]]:
    """Each estimator's style and its runs.

    An estimator that the study relabelled keeps its method's style, unless another has that too.
    """
    kinds = results["kind"].values.tolist()
    for index, label in enumerate(results["estimator"].values.tolist()):
        kind = kinds[index]
        series = get_style(label if kinds.count(kind) > 1 else kind)
        yield (
            series if label == kind else replace(series, label=label),
            results.isel(estimator=index),
        )


def average_score(results: xr.Dataset, name: str, median: bool = False) -> xr.DataArray:
    """A score's mean or median over the realizations that have one.

    The errors on a table's folds are pooled, so that each row counts once.
    """
    score = results[name].astype(float)
    if median:
        some = score.notnull().any("realization")
        return score.where(some, 0).median("realization").where(some)
    if is_table(results) and name in ("test_mse", "coverage", *LOSSES):
        return score.weighted(results["n_test"]).mean("realization")
    return score.mean("realization")


def mask_cross_model(results: xr.Dataset) -> xr.Dataset:
    """The results with ``reference_distance`` only where it is from a fit's own posterior."""
    if "reference_distance" not in results:
        return results
    is_own = results["verdict"] != OTHER_MODEL
    return results.assign(reference_distance=results["reference_distance"].where(is_own))


def count_failures(results: xr.Dataset) -> xr.DataArray:
    """How many realizations gave no estimate."""
    return results["status"].isin(FAILED).sum("realization")


def format_counts(values: Iterable[str]) -> str:
    """Text such as ``"4 converged, 1 diverged"``. Empty values are left out."""
    return ", ".join(
        f"{count:,} {value}" for value, count in Counter(values).most_common() if value
    )


def describe_statuses(runs: xr.Dataset) -> str:
    """How one estimator's runs ended, such as ``"3 of 20 diverged"``."""
    statuses = np.ravel(runs["status"].values).tolist()
    counts = Counter(_STATUS_WORDS.get(status, status) for status in statuses)
    if len(counts) == 1:
        return next(iter(counts))
    del counts["converged"]
    return ", ".join(f"{count} of {len(statuses)} {status}" for status, count in counts.items())
