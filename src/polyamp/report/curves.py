"""The figures of a comparison: errors and times, by iteration, and over a swept setting."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from polyamp.arrays import Floats
from polyamp.report import scores, style


def plot_errors_and_times(cell: xr.Dataset) -> Figure:
    """Each estimator's error, beside state evolution, and its time, for one cell."""
    score, count = scores.get_main_score(cell), cell.sizes["estimator"]
    fig, axes = style.figure(1, 2, size=(9.6, 1.3 + 0.32 * count), sharey=True)
    labels = []
    for row, (series, runs) in enumerate(scores.iter_estimators(cell)):
        failed = scores.count_failures(runs).item() > 0
        labels.append(
            style.escape_label(series.label)
            + (f" ({scores.describe_statuses(runs)})" if failed else "")
        )
        for ax, name in zip(axes, (score, "seconds"), strict=True):
            values = runs[name]
            if values.size > 1:
                ax.plot(values, [row] * values.size, ".", color=series.color, alpha=0.3)
            mean = scores.average_score(runs, name)
            ax.plot(
                mean,
                row,
                **series.as_points(label=None, markersize=8, **_get_hollow_style(failed)),
            )
        if scores.has_values(runs, f"predicted_{score}"):
            predicted = scores.average_score(runs, f"predicted_{score}")
            axes[0].plot(predicted, row, "|", color=style.INK, ms=15, label="State evolution")
    if scores.has_values(cell, "floor_mse"):
        floor = scores.average_score(cell, "floor_mse")
        axes[0].axvline(floor.item(), color=style.GREY, linestyle="--", label="Best polynomial")
    axes[0].set_yticks(range(count), labels)
    axes[0].set(ylim=(count - 0.5, -0.5), xlabel=style.get_axis_label(score))
    axes[1].set(xlabel="Seconds a fit")
    for ax in axes:
        style.use_log_scale(ax, "x")
    style.legend(fig)
    return fig


def plot_iterations(
    cell: xr.Dataset, levels: Sequence[str] = ("mcmc", "exact", "oracle")
) -> Figure:
    """Mean errors after each iteration, with state evolution, for one cell.

    A run that has ended keeps its last value. Runs that failed are left out, and the legend says
    so. The methods in ``levels`` are drawn as horizontal lines.
    """
    names = [
        name for name in ("coef_mse", "function_mse") if scores.has_values(cell, f"{name}_path")
    ]
    fig, axes = style.figure(1, len(names), size=(9.6, 4.2), squeeze=False)
    for ax, name in zip(axes[0], names, strict=True):
        for series, runs in scores.iter_estimators(cell):
            failed = scores.count_failures(runs).item()
            label = style.escape_label(series.label) + (
                f" ({scores.describe_statuses(runs)})" if failed else ""
            )
            if failed < runs.sizes["realization"]:
                runs = runs.isel(realization=~runs["status"].isin(scores.FAILED).values)
            if scores.has_values(runs, f"{name}_path"):
                ax.plot(
                    *_average_paths(runs[f"{name}_path"]),
                    **series.as_line(label=label, markevery=0.12),
                )
                if scores.has_values(runs, f"predicted_{name}_path"):
                    ax.plot(
                        *_average_paths(runs[f"predicted_{name}_path"]),
                        **series.as_theory(),
                    )
            elif runs["kind"].item() in levels and scores.has_values(runs, name):
                level = scores.average_score(runs, name).item()
                ax.axhline(
                    level,
                    **series.as_line(label=label, marker="", linewidth=1, zorder=1.9),
                )
        ax.set(xlabel="Iteration", ylabel=style.get_axis_label(name))
        style.use_log_scale(ax, "x")
        style.use_log_scale(ax, "y")
    style.legend(fig)
    return fig


def over_setting(
    ax: Axes, results: xr.Dataset, dim: str, name: str, *, median: bool = False, theory: bool = True
) -> None:
    """Draw each estimator's average of ``name`` against the one swept setting ``dim``.

    A point that leaves out failed runs is hollow and is not joined to the curve.
    """
    results, positions = _set_up_x_axis(ax, results, dim)
    partial = False
    for series, runs in scores.iter_estimators(results):
        if not scores.has_values(runs, name):
            continue
        mean, failed = scores.average_score(runs, name, median), scores.count_failures(runs) > 0
        ax.plot(positions, mean.where(~failed), **series.as_line())
        if mean.where(failed).notnull().any():
            ax.plot(
                positions,
                mean.where(failed),
                **series.as_points(label=None, **_get_hollow_style(True)),
            )
            partial = True
    for series, predicted in _get_predictions(results, name) if theory else ():
        ax.plot(positions, predicted, **series.as_theory())
    if partial:
        ax.plot(
            [],
            [],
            linestyle="none",
            color=style.GREY,
            label="Some runs failed",
            **_get_hollow_style(True),
        )
    if name == "function_mse" and scores.has_values(results, "floor_mse"):
        floor = scores.average_score(results, "floor_mse", median)
        ax.plot(positions, floor, "--", color=style.GREY, label="Best polynomial")
    ax.set(xlabel=style.get_axis_label(dim), ylabel=style.get_axis_label(name))
    style.use_log_scale(ax, "y")


def plot_sweep(results: xr.Dataset, dim: str, name: str, median: bool = False) -> Figure:
    """``over_setting``, with a panel for each combination of the other swept settings."""
    panels = list(
        scores.iter_cells(
            results, [other for other in scores.get_swept_dims(results) if other != dim]
        )
    )
    columns = min(len(panels), 2)
    rows = -(-len(panels) // columns)
    size = (9.6 if columns > 1 or results.sizes["estimator"] > 5 else 7.5, 1.0 + 3.3 * rows)
    fig, axes = style.figure(rows, columns, size=size, squeeze=False)
    for ax, (title, panel) in zip(axes.flat, panels, strict=False):
        over_setting(ax, panel, dim, name, median=median)
        ax.set_title(title.replace("; ", "\n"), fontsize=10)
    for ax in axes.flat[len(panels) :]:
        ax.remove()
    style.legend(fig)
    return fig


def _get_predictions(
    results: xr.Dataset, name: str
) -> list[tuple[style.SeriesStyle, xr.DataArray]]:
    """State evolution's fixed points. Bayes-optimal solvers share one, which is given once."""
    distinct: list[tuple[style.SeriesStyle, xr.DataArray]] = []
    for series, runs in scores.iter_estimators(results):
        if scores.has_values(runs, f"predicted_{name}"):
            mean = scores.average_score(runs, f"predicted_{name}")
            if not any(np.allclose(mean, seen, 0.02, 0, equal_nan=True) for _, seen in distinct):
                distinct.append((series, mean))
    return distinct


def _set_up_x_axis(ax: Axes, results: xr.Dataset, dim: str) -> tuple[xr.Dataset, Floats]:
    """Lay out the horizontal axis; give the results in its order, and their positions on it."""
    values = results[dim].values
    if values.dtype.kind in "iuf" and np.isfinite(values).all():
        results = results.sortby(dim)
        positions = results[dim].values.astype(float)
        if positions[0] > 0 and positions[-1] >= 4 * positions[0]:
            ax.set_xscale("log")
    else:
        positions = np.arange(len(values), dtype=float)
    transformed, ticks = ax.xaxis.get_transform().transform(positions), [0]
    for index, position in enumerate(transformed):
        if (
            position - transformed[ticks[-1]] > np.ptp(transformed) / 13
        ):  # Closer labels would overlap.
            ticks.append(index)
    labels = [
        style.escape_label(scores.format_setting(value))
        for value in results[dim].values[ticks].tolist()
    ]
    ax.set_xticks(positions[ticks], labels)
    ax.set_xticks([], minor=True)
    return results, positions


def _average_paths(paths: xr.DataArray) -> tuple[Floats, Floats]:
    """The mean over realizations, up to the last iteration of the longest."""
    table = paths.transpose("iteration", "realization").to_pandas()
    table = table.loc[: table.last_valid_index()].ffill()
    return table.index.to_numpy(), table.mean(axis=1).to_numpy()


def _get_hollow_style(failed: bool) -> dict[str, Any]:
    return {"marker": "o", "markerfacecolor": "white"} if failed else {}
