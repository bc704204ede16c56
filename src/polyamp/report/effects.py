"""Effects as curves with bands, in the user's columns and levels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from polyamp.report import style

_PANELS_PER_ROW = 3
_MAX_LEVEL_LABELS = 15  # more would overlap; the levels are then sorted by their effect
_MAX_DISCRETE_VALUES = 3  # so few values are drawn as points, since nothing lies between them


def draw_effects(effects: Sequence[xr.Dataset]) -> Figure:
    """One panel for each result of `polyamp.inspection.compute_effect`."""
    n_columns = 2 if len(effects) == 4 else min(len(effects), _PANELS_PER_ROW)
    n_rows = -(-len(effects) // n_columns)
    with style.use_style():
        figure = Figure((max(3.3 * n_columns, 5), 2.7 * n_rows + 0.4), layout="constrained")
        scale, level = effects[0].attrs["scale"], effects[0].attrs["level"]
        figure.suptitle(f"Average {scale}, with {100 * level:g}% credible bands")
        first_curve: Axes | None = None
        for index, effect in enumerate(effects, start=1):
            if len(effect.sizes) == 2:
                _draw_surface(figure.add_subplot(n_rows, n_columns, index), effect)
                continue
            ax = figure.add_subplot(n_rows, n_columns, index, sharey=first_curve)
            first_curve = first_curve or ax
            _draw_curve(ax, effect)
    return figure


def _draw_curve(ax: Axes, effect: xr.Dataset) -> None:
    (name,) = effect.sizes
    is_text, size = effect[name].dtype.kind in "OU", effect.sizes[name]
    if is_text and size > _MAX_LEVEL_LABELS:
        effect = effect.sortby("mean")
    mean, lower, upper = (effect[key].values for key in ("mean", "lower", "upper"))
    position = _label_axis(ax.xaxis, effect[name].rename(effect.attrs.get("column", name)))
    if is_text or size <= _MAX_DISCRETE_VALUES:
        errors, marker_size = [mean - lower, upper - mean], 5 if size <= _MAX_LEVEL_LABELS else 1
        ax.errorbar(position, mean, errors, fmt="o", markersize=marker_size, color=style.BLUE)
        ax.margins(x=0.5 / size)
    else:
        ax.fill_between(position, lower, upper, color=style.BLUE, alpha=0.25, linewidth=0)
        ax.plot(position, mean, color=style.BLUE)


def _draw_surface(ax: Axes, effect: xr.Dataset) -> None:
    first, second = effect["mean"].dims
    x, y = _label_axis(ax.xaxis, effect[first]), _label_axis(ax.yaxis, effect[second])
    ax.grid(False)
    ax.figure.colorbar(ax.pcolormesh(x, y, effect["mean"].values.T, shading="nearest"), ax=ax)


def _label_axis(axis: Any, values: xr.DataArray) -> np.ndarray:
    """Label the axis, and return the position of each value on it."""
    label, positions = style.escape_label(values.name), values.values
    if positions.dtype.kind in "OU":
        labels, positions = positions, np.arange(len(positions))
        if len(labels) > _MAX_LEVEL_LABELS:
            axis.set_ticks([])
            label += f" ({len(labels):,} levels)"
        else:
            texts = [style.escape_label(text, 14) for text in labels]
            is_crowded = axis.axis_name == "x" and sum(map(len, texts)) > 24
            axis.set_ticks(positions, texts, rotation=90 * is_crowded)
    elif positions.dtype.kind == "M":
        axis.set_major_formatter(ConciseDateFormatter(locator := AutoDateLocator(maxticks=6)))
        axis.set_major_locator(locator)
    elif len(positions) <= _MAX_DISCRETE_VALUES:
        axis.set_ticks(positions)
    axis.set_label_text(label)
    return positions
