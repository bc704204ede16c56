"""Charts as data. Matplotlib draws them here, and ``templates/charts.js`` in exported pages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from polyamp.report import style

BAYES = replace(style.get_style("amp"), label="Posterior mean")
L1 = style.get_style("soft_threshold")


@dataclass(frozen=True)
class Series:
    """A line or points. The fields from ``label`` to ``alpha`` are those of ``Axes.plot``.

    With ``x=None`` it is a horizontal line at ``y``. With ``lower`` it is the band from there to
    ``y``. Values that are not finite are not drawn.
    """

    x: ArrayLike | None
    y: ArrayLike
    label: str = ""
    color: str = style.GREY
    marker: str = ""
    markersize: float = 4.5
    linestyle: Any = "-"
    linewidth: float = 1.0
    alpha: float = 1.0
    lower: ArrayLike | None = None


@dataclass(frozen=True)
class Panel:
    """One pair of axes. Limits that are None follow the data."""

    series: Sequence[Series]
    xlabel: str
    ylabel: str
    xscale: str = "linear"
    yscale: str = "linear"
    xlim: tuple[float | None, float | None] = (None, None)
    ylim: tuple[float | None, float | None] = (None, None)
    title: str = ""


@dataclass(frozen=True)
class Chart:
    """Panels with one legend, and a ``description`` for screen readers."""

    description: str
    panels: Sequence[Panel]


def build_line(
    x: ArrayLike | None, y: ArrayLike, line: style.SeriesStyle, **changes: Any
) -> Series:
    """A curve without markers."""
    return Series(x, y, **line.as_line(marker="", **changes))


def build_marker(x: float, y: float, marker: style.SeriesStyle, label: str = "") -> Series:
    """One large point: the sliders' position, or a measured run."""
    return Series([x], [y], **marker.as_points(label=label, markersize=9))


def draw_chart(chart: Chart) -> Figure:
    """The chart as a matplotlib figure."""
    size = (7.5, 4.0) if len(chart.panels) == 1 else (8.4, 3.8)
    fig, axes = style.figure(1, len(chart.panels), size=size, squeeze=False)
    for ax, panel in zip(axes[0], chart.panels, strict=True):
        ax.set(xscale=panel.xscale, yscale=panel.yscale)
        for series in panel.series:
            _draw_series(ax, series)
        ax.set(xlabel=panel.xlabel, ylabel=panel.ylabel, xlim=panel.xlim, ylim=panel.ylim)
        ax.set_title(panel.title, fontsize=10)
        if panel.xscale == "log":
            style.use_log_scale(ax, "x")
    style.legend(fig)
    return fig


def _draw_series(ax: Axes, series: Series) -> None:
    options = dict(vars(series))
    x, y, lower = options.pop("x"), options.pop("y"), options.pop("lower")
    if lower is not None:
        options = {name: options[name] for name in ("label", "color", "alpha")}
        ax.fill_between(x, lower, y, linewidth=0, **options)
    elif x is not None:
        ax.plot(x, y, **options)
    elif np.isfinite(y):
        ax.axhline(y, **options)
