"""Tables and figures of a study's results, for every page to use."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from polyamp.report import comparison, curves, scores, style
from polyamp.report.blocks import Block, FigureBlock, Table, Text, format_count, format_number

_DEFAULT_SCORE = "function_mse", "Test MSE"


def get_score(
    results: xr.Dataset, estimator: str, median: bool = False, name: str = "function_mse"
) -> xr.DataArray:
    """An estimator's average score in each cell. NaN where a run failed: no claim rests on it."""
    if estimator not in results["estimator"]:
        raise ValueError(f"This page needs the estimator {estimator!r} in its study file.")
    runs = results.sel(estimator=estimator, drop=True)
    return scores.average_score(runs, name, median).where(scores.count_failures(runs) == 0)


def compute_ratio(
    results: xr.Dataset, numerator: str, denominator: str, median: bool = False
) -> xr.DataArray:
    """One estimator's average test MSE over another's, in each cell."""
    return get_score(results, numerator, median) / get_score(results, denominator, median)


def tabulate_claims(claims: Mapping[str, object]) -> Table:
    """Each of the paper's claims, and in how many cases it holds, from one boolean a case."""
    rows = [
        [claim, f"{np.sum(holds):d} of {np.size(holds)}", "yes" if np.all(holds) else "no"]
        for claim, holds in zip(claims, map(np.array, claims.values()), strict=True)
        if np.size(holds)
    ]
    return Table(["The paper's claim", "Cases in which it holds", "Reproduced"], rows)


def describe_setup(results: xr.Dataset) -> Text:
    """The study's title and size, and every run that did not converge."""
    unconverged = "; ".join(
        f"{series.label}, {scores.describe_statuses(runs)}"
        for series, runs in scores.iter_estimators(results)
        if (runs["status"] != "converged").any()
    )
    size = comparison.describe_study(results).replace(" · ", ", ")
    status = f"Runs that did not converge: {unconverged}. Those that gave an estimate are scored."
    return Text(f"{results.attrs['title']}: {size}. {status if unconverged else 'All converged.'}")


def present_results(
    results: xr.Dataset, extra_rows: Mapping[str, xr.DataArray], median: bool = False
) -> list[Block]:
    """A table of test MSE with a column for each cell, the set-up, and a figure of a sweep."""
    (dim,) = scores.get_swept_dims(results) or [""]
    rows, name = [], scores.get_main_score(results)
    name, title = (name, scores.LOSSES[name]) if name in scores.LOSSES else _DEFAULT_SCORE
    for series, runs in scores.iter_estimators(results):
        errors = np.ravel(scores.average_score(runs, name, median))
        counts = np.ravel(scores.count_failures(runs))
        rows.append([series.label])
        for error, count in zip(errors, counts, strict=True):
            rows[-1].append(format_number(error) + (f" ({count} failed)" if count else ""))
    rows += [[label, *map(format_number, np.ravel(row))] for label, row in extra_rows.items()]
    header = ["", title]
    if dim:
        header = [
            style.get_axis_label(dim),
            *map(scores.format_setting, results[dim].values.tolist()),
        ]
    realizations = format_count(results.sizes["realization"], "realization")
    note = f"{title} is the {'median' if median else 'mean'} of {realizations}."
    if scores.count_failures(results).any():
        note += " Leaving out failed runs biases it downward, and a ratio is then not given."
    blocks: list[Block] = [Table(header, rows, note), describe_setup(results)]
    if dim:
        figure = curves.plot_sweep(results, dim, name, median)
        blocks.append(FigureBlock(figure, f"{title} by {header[0].lower()}"))
    return blocks
