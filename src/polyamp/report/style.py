"""The one style of all figures.

A method keeps its label, colour, marker and dashes everywhere. Colours come from the palettes of
Okabe and Ito and of Paul Tol, and no two methods share both a colour and a marker. Figures are
made without pyplot, and matplotlib's global settings are left as they were found.

Examples
--------
>>> fig, ax = figure()
>>> _ = ax.plot([1, 2], [3.0, 1.0], **get_style("amp").as_line())
>>> _ = ax.plot([1, 2], [2.9, 1.1], **get_style("amp").as_theory())
>>> _ = ax.set(xlabel=get_axis_label("iteration"), ylabel=get_axis_label("function_mse"))
>>> legend(fig)
"""

import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from typing import Any, Literal

import matplotlib.rcsetup
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from polyamp.report.blocks import format_number

INK, GREY, FAINT = "#22272e", "#6e7781", "#e6e9ed"
BLUE, SKY, GREEN, ORANGE = "#0072b2", "#56b4e9", "#009e73", "#e69f00"
RED, PINK, INDIGO, WINE = "#d55e00", "#cc79a7", "#332288", "#882255"
OLIVE, TEAL, PURPLE = "#999933", "#44aa99", "#aa4499"

#: For series that are not methods, such as chains or degrees. Use ``MARKERS`` along with it.
PALETTE = (BLUE, ORANGE, GREEN, PINK, INDIGO, RED, SKY, OLIVE)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")

_SOLID, _LONG, _DASH_DOT = "-", (0, (7, 1.5)), (0, (5, 1.5, 1, 1.5))


@dataclass(frozen=True)
class SeriesStyle:
    """How one method is drawn. Each method returns keywords for ``Axes.plot``."""

    label: str
    color: str
    marker: str
    dashes: Any = _SOLID

    def as_points(self, **changes: Any) -> dict[str, Any]:
        """Measured values, not joined."""
        return self.as_line(**{"linestyle": "none", **changes})

    def as_line(self, **changes: Any) -> dict[str, Any]:
        """A measured curve."""
        return {
            "label": escape_label(self.label),
            "color": self.color,
            "marker": self.marker,
            "markersize": 4.5,
            "linestyle": self.dashes,
            "linewidth": 1.5,
            **changes,
        }

    def as_theory(self, **changes: Any) -> dict[str, Any]:
        """What state evolution predicts for the method: dotted, with no marker."""
        label = f"{escape_label(self.label)}, state evolution"
        return self.as_line(**{"label": label, "marker": "", "linestyle": ":", **changes})


_SERIES_STYLES = {
    "amp": SeriesStyle("AMP", BLUE, "o"),
    "vamp": SeriesStyle("VAMP", GREEN, "s", _LONG),
    "swamp": SeriesStyle("SwAMP", PINK, "^", _DASH_DOT),
    "ep": SeriesStyle("EP", INDIGO, "v", _DASH_DOT),
    "empirical_bayes": SeriesStyle("Empirical Bayes", SKY, "D"),
    "heredity": SeriesStyle("Heredity prior", INDIGO, "P"),
    "mixture": SeriesStyle("Mixture prior", PURPLE, "X", _LONG),
    "laplace": SeriesStyle("Bayesian LASSO", GREEN, "P", _LONG),
    "student_t": SeriesStyle("Student-t noise", PURPLE, "s", _DASH_DOT),
    "auto_degree": SeriesStyle("Automatic degree", TEAL, "*"),
    "auto_basis": SeriesStyle("Automatic basis", GREEN, "X"),
    "mcmc": SeriesStyle("MCMC", INK, "d", _LONG),
    "exact": SeriesStyle("Exact posterior", INK, "*", _DASH_DOT),
    "lasso": SeriesStyle("LASSO", RED, "v"),
    "grouped_lasso": SeriesStyle("LASSO, a penalty a group", WINE, "<", _LONG),
    "soft_threshold": SeriesStyle("Soft threshold", ORANGE, ">", _DASH_DOT),
    "ridge": SeriesStyle("Ridge", ORANGE, "s"),
    "least_squares": SeriesStyle("Least squares", OLIVE, "p", _DASH_DOT),
    "linear": SeriesStyle("Linear fit", GREY, "h", _LONG),
    "boosting": SeriesStyle("Gradient boosting", WINE, "^"),
    "oracle": SeriesStyle("Oracle", GREY, "x", _DASH_DOT),
    "truth": SeriesStyle("Truth", INK, "x"),
}

_AXIS_LABELS = {
    "coef_mse": "Coefficient MSE",
    "coefficient_df": "Degrees of freedom of the coefficients",
    "correlation": "Correlation of neighbouring features",
    "cross_model_distance": "Distance D from another model's posterior",
    "function_mse": "Test MSE, noise-free function",
    "missing_fraction": "Fraction of cells missing",
    "n_features": "Number of features",
    "n_iter": "Iterations",
    "n_samples": "Number of training rows",
    "measurement_rate": "Measurement rate (rows per term)",
    "outlier_fraction": "Fraction of targets that are outliers",
    "reference_distance": "Distance D from MCMC",
    "log_loss": "Log loss, held-out classes",
    "deviance": "Poisson deviance, held-out counts",
    "test_mse": "Test MSE, held-out targets",
}


def get_style(method: str) -> SeriesStyle:
    """The style of a method. One that is not listed gets a style that depends on its name alone."""
    if method in _SERIES_STYLES:
        return _SERIES_STYLES[method]
    code = zlib.crc32(method.encode())
    colors, markers = (*PALETTE, WINE, TEAL, PURPLE), "8HPXp<>"
    return SeriesStyle(
        method,
        colors[code % len(colors)],
        markers[code % len(markers)],
        (_SOLID, _LONG, _DASH_DOT)[code % 3],
    )


def get_axis_label(name: str) -> str:
    """The axis label for a variable or dimension of the results."""
    return _AXIS_LABELS.get(name) or escape_label(name.replace("_", " ").capitalize())


def escape_label(text: object, width: int = 40) -> str:
    """A user's text, safe to draw: on one line, at most ``width`` long, and never mathtext."""
    line = "".join(char if char.isprintable() else " " for char in str(text))
    if len(line) > width:
        line = f"{line[: width // 2]}…{line[-((width - 1) // 2) :]}"
    # Legends leave out labels that start with an underscore.
    return (" " if line.startswith("_") else "") + line.replace("$", r"\$")


def figure(
    rows: int = 1, columns: int = 1, *, size: tuple[float, float] | None = None, **options: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, as from ``pyplot.subplots``, which takes the same ``options``.

    ``size`` is in inches. Pyplot does not know of the figure, so it needs no closing.
    """
    size = size or (min(3.0 + 3.4 * columns, 9.6), 0.8 + 2.9 * rows)
    with use_style():
        fig = Figure(figsize=size, layout="constrained")
        axes = fig.subplots(rows, columns, **options)
    for ax in fig.axes:
        # Ticks are made when the figure is drawn, which may be outside this style.
        ax.tick_params(which="both", color=GREY, labelcolor=INK, labelsize=9, grid_color=FAINT)
    return fig, axes


def legend(owner: Figure | Axes, **options: Any) -> None:
    """Add a legend with each label once: inside an axes, or outside the panels of a figure."""
    entries: dict[str, Any] = {}
    for ax in owner.axes if isinstance(owner, Figure) else [owner]:
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True):
            entries.setdefault(label, handle)
    if not entries:
        return
    if isinstance(owner, Figure):
        fitting = int(owner.get_figwidth() / (0.7 + 0.07 * max(map(len, entries))))
        below = {"loc": "outside lower center", "ncols": max(fitting, 1)}
        beside = len(entries) > 3 * fitting and len(owner.axes) == 1
        options = ({"loc": "outside right center"} if beside else below) | options
    with use_style():
        owner.legend(list(entries.values()), list(entries), **options)


def use_log_scale(ax: Axes, axis: Literal["x", "y"]) -> None:
    """Make an axis logarithmic, once its data are drawn, if they are positive and spread widely."""
    low, high = ax.dataLim.intervalx if axis == "x" else ax.dataLim.intervaly
    if 0 < 5 * low < high:
        ax.set(**{f"{axis}scale": "log"})
        scaled = ax.xaxis if axis == "x" else ax.yaxis
        scaled.set_major_formatter(_format_tick)
        if high < 100 * low:
            scaled.set_major_locator(LogLocator(subs=(1, 2, 5)))
        scaled.set_minor_locator(NullLocator())


def _format_tick(tick: float, _: object) -> str:
    return format_number(tick, 1)


def render_figure(fig: Figure, kind: str = "png", dpi: int = 110) -> bytes:
    """A figure as the bytes of a ``"png"`` or ``"svg"`` file, the same from run to run."""
    buffer = BytesIO()
    metadata = {"Date": None, "Creator": None} if kind == "svg" else {"Software": None}
    with use_style(), warnings.catch_warnings():
        if kind == "svg":  # Its text is set by the viewer, which has fonts for other scripts.
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
        fig.savefig(buffer, format=kind, dpi=dpi, metadata=metadata)
    return buffer.getvalue()


@contextmanager
def use_style() -> Iterator[None]:
    """Within this block matplotlib has these settings, whatever the user's own are."""
    settings = {
        "axes.axisbelow": True,
        "axes.edgecolor": GREY,
        "axes.grid": True,
        "axes.labelcolor": INK,
        "axes.prop_cycle": matplotlib.rcsetup.cycler(color=PALETTE),
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlesize": 10,
        "font.size": 10,
        "grid.color": FAINT,
        "legend.fontsize": 9,
        "legend.frameon": False,
        "legend.handlelength": 2.6,
        "svg.fonttype": "none",
        "svg.hashsalt": "polyamp",
        "text.color": INK,
    }
    with matplotlib.style.context(["default", settings]):
        yield
