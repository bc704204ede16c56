"""The part of the report that compares estimators."""

import re
from itertools import islice
from pathlib import PurePath

import numpy as np
import xarray as xr

from polyamp.report import curves, scores
from polyamp.report.blocks import (
    Block,
    FigureBlock,
    Section,
    Table,
    Text,
    format_count,
    format_number,
)
from polyamp.report.style import get_axis_label

#: A sweep's figure has at most this many panels; past it the other settings take their first value.
MAX_PANELS = 6
#: At most this many different messages of failed runs are quoted.
MAX_MESSAGES = 30
#: At most this many cells get a table. All but the first few are folded away.
MAX_TABLES, OPEN_TABLES = 60, 3


def get_title(results: xr.Dataset) -> str:
    """The study's own title, or else one that names its table."""
    table = f" on {PurePath(results.attrs['table']).name}" if "table" in results.attrs else ""
    return results.attrs.get("title") or f"Estimators compared{table}"


def describe_study(results: xr.Dataset) -> str:
    """The problem and its size, in one line."""
    count = results.sizes["realization"]
    sizes = []
    for name, noun in (
        ("n_samples", "rows" if scores.is_table(results) else "training rows"),
        ("n_features", "features"),
        ("n_terms", "terms"),
    ):
        if scores.has_values(results, name):
            ends = dict.fromkeys([results[name].min().item(), results[name].max().item()])
            sizes.append(f"{' to '.join(f'{end:,.0f}' for end in ends)} {noun}")
    if scores.is_table(results):
        sizes.append(f"{count}-fold cross-validation, predicting “{results.attrs['target']}”")
        for key, verb in (("groups", "grouped"), ("time", "ordered")):
            sizes += [f"folds {verb} by “{results.attrs[key]}”"] if key in results.attrs else []
    else:
        sizes.append(format_count(count, "realization"))
    return " · ".join(sizes)


def build_sections(results: xr.Dataset) -> list[Section]:
    """The scores, the runs that failed, and the curves."""
    dims = scores.get_swept_dims(results)
    cells = list(islice(scores.iter_cells(results, dims), MAX_TABLES + 1))
    name, first = cells[0]
    where = f" {name}." if name else ""
    blocks: list[Block] = [
        _build_score_table(cell, name, index >= OPEN_TABLES)
        for index, (name, cell) in enumerate(cells[:MAX_TABLES])
    ]
    if len(cells) > MAX_TABLES:
        blocks.append(Text("The other settings' scores are in the results file.", "note"))
    blocks.append(Text(_explain_columns(results), "note"))
    blocks += [Text(note, "note") for note in results.attrs.get("notes", "").splitlines()]
    if scores.has_values(first, scores.get_main_score(first)):
        caption = "Each estimator's mean error on held-out rows and its time, set-up included."
        if results.sizes["realization"] > 1:
            caption += " Faint dots are single runs."
        expected = "Far to the left in both panels, and near any tick of state evolution."
        figure = curves.plot_errors_and_times(first)
        blocks.append(FigureBlock(figure, "Errors and times", caption + where, expected))
    paths = []
    if scores.has_values(first, "function_mse_path"):
        paths.append(
            FigureBlock(
                curves.plot_iterations(first),
                "Errors by iteration",
                "Mean error after each iteration. Dotted lines are state evolution, which predicts "
                f"undamped iterations on a large problem.{where}",
                "Curves fall and level off where state evolution does. A damped solver gets there "
                "later, and so does VAMP when it solves its linear step only in part.",
            )
        )
    return [
        Section("Estimators", blocks),
        Section("Runs that did not finish", _tabulate_failures(results)),
        Section("Over the settings", [p for dim in dims for p in _plot_sweeps(results, dim)]),
        Section("By iteration", paths),
    ]


def _build_score_table(cell: xr.Dataset, name: str, collapsed: bool) -> Table:
    score = scores.get_main_score(cell)
    columns = {
        scores.LOSSES.get(score, "Test MSE"): score,
        "Over var(y)": "relative_mse",
        "Predicted": f"predicted_{score if score in scores.LOSSES else 'function_mse'}",
        "Coefficient MSE": "coef_mse",
        "90% coverage": "coverage",
        "D from own posterior": "reference_distance",
        "D from other model": "cross_model_distance",
        "Iterations": "n_iter",
        "Seconds": "seconds",
    }
    means = {
        key: scores.average_score(cell, key)
        for key in columns.values()
        if scores.has_values(cell, key)
    }
    if scores.is_table(cell) and "test_mse" in means and (cell["target_variance"] > 0).all():
        means["relative_mse"] = means[score] / cell["target_variance"].mean()
    if cell.attrs.get("migrated_from") == 1:
        columns = {title.replace("own posterior", "MCMC"): key for title, key in columns.items()}
    columns = {title: key for title, key in columns.items() if key in means}
    failed = scores.count_failures(cell) > 0
    rows, highlights = [], {}
    for row, (series, runs) in enumerate(scores.iter_estimators(cell)):
        rows.append([series.label, scores.describe_statuses(runs)])
        if (runs["status"] != "converged").any():
            highlights[row, 1] = "bad" if failed[row] else "warning"
        for key in columns.values():
            value = means[key][row].item()
            text = (
                _FORMATTERS.get(key, format_number)(value)
                if np.isfinite(value)
                else format_number(value)
            )
            partial = failed[row] and runs.get(key, runs[score]).isnull().any()
            rows[-1].append(f"† {text}" if partial and not np.isnan(value) else text)
    if score in means:
        ranked = means[score].where(~failed & (cell["kind"] != "oracle")).values
        if np.isfinite(ranked).sum() > 1:
            highlights[int(np.nanargmin(ranked)), 2] = "best"
    header = [name if name and not collapsed else "Estimator", "Runs", *columns]
    return Table(
        header,
        rows,
        text_columns=2,
        highlights=highlights,
        collapsed_label=name if collapsed else "",
    )


_FORMATTERS = {
    "coverage": "{:.0%}".format,
    "n_iter": "{:,.0f}".format,
    "reference_distance": lambda value: format_number(value, 2),
    "cross_model_distance": lambda value: format_number(value, 2),
    "seconds": lambda value: format_number(value, 2),
}


def _explain_columns(results: xr.Dataset) -> str:
    """What the columns of the score tables mean."""
    if loss := scores.LOSSES.get(scores.get_main_score(results)):
        parts = [
            f"{loss} is the mean over held-out rows. LASSO, ridge and the linear fit are "
            "generalised linear models with a cross-validated penalty."
        ]
    elif scores.is_table(results):
        parts = [
            "Test MSE is pooled over the held-out folds. Over var(y), 1 is no better than the mean."
        ]
    else:
        is_noisy = scores.get_main_score(results) == "test_mse"
        against = "held-out targets" if is_noisy else "the noise-free function"
        parts = [f"Scores are means over realizations. Test MSE is against {against}."]
    if scores.has_values(results, "predicted_function_mse"):
        parts.append("Predicted is state evolution's score, an average over all such problems.")
    if scores.has_values(results, "reference_distance") or scores.has_values(
        results, "cross_model_distance"
    ):
        parts.append(
            "D is the fraction by which an estimate's expected squared error exceeds the posterior "
            "mean's, on average over the runs. From a fit's own posterior, it checks the solver. "
            "From the other model, which is MCMC's, it measures how far the two models differ."
        )
    if results.attrs.get("migrated_from") == 1 and scores.has_values(results, "reference_distance"):
        parts.append(
            "These results have format 1, in which D and the verdict of an estimator without "
            "MCMC's prior and noise refer to that other model's posterior."
        )
    if (results["kind"] == "oracle").any():
        parts.append("The oracle is told which terms are in the truth.")
    if (results["status"] == "max_iter").any():
        parts.append("An unconverged run did not pass its own check of convergence; it is scored.")
    failure_count = scores.count_failures(results)
    if ((failure_count > 0) & (failure_count < results.sizes["realization"])).any():
        parts.append("† Some runs failed. This mean leaves out their errors, so it is optimistic.")
    return " ".join(parts)


def _tabulate_failures(results: xr.Dataset) -> list[Block]:
    """Why runs failed. Messages that differ only in their numbers are quoted once."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for series, runs in scores.iter_estimators(results):
        for status, text in zip(
            runs["status"].values.flat, runs["message"].values.flat, strict=True
        ):
            if status in scores.FAILED:
                groups.setdefault((series.label, status, re.sub(r"\d+", "", text)), []).append(text)
    rows = [[*key[:2], texts[0], f"{len(texts):,}"] for key, texts in groups.items()]
    note = "The results file has every run's own message."
    header = ["Estimator", "Status", "Why", "Runs"]
    return [Table(header, rows[:MAX_MESSAGES], note, text_columns=3)] if rows else []


def _plot_sweeps(results: xr.Dataset, dim: str) -> list[FigureBlock]:
    others = [other for other in scores.get_swept_dims(results) if other != dim]
    where = ""
    if np.prod([results.sizes[other] for other in others]) > MAX_PANELS:
        name, results = next(scores.iter_cells(results, others))
        where = f" {name}."
    captions = {
        scores.get_main_score(results): ("Test error", "A low curve with no missing points."),
        "reference_distance": ("Distance from MCMC", "At most 0.05, where the two agree."),
    }
    return [
        FigureBlock(
            curves.plot_sweep(results, dim, name),
            f"{title} by {get_axis_label(dim).lower()}",
            "Means over realizations. A hollow point leaves out runs that failed, and a point is "
            f"missing if all did.{where}",
            expected,
        )
        for name, (title, expected) in captions.items()
        if scores.has_values(results, name)
    ]
