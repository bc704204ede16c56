"""Figures that set estimates beside the posterior, and the posterior beside the data."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from polyamp.arrays import Floats
from polyamp.report import style

#: The forest plot's close-up reaches this many posterior standard deviations on a linear scale.
LINEAR_RANGE = 3


def plot_forest(
    terms: xr.Dataset, draws: xr.DataArray, overlays: Mapping[style.SeriesStyle, Floats]
) -> Figure:
    """The posterior's 50% and 90% intervals of some terms, with estimates laid over them.

    Intervals can be a thousand times narrower than the coefficients, so a second panel measures
    everything from the posterior mean, in posterior standard deviations.
    """
    count = terms.sizes["term"]
    rows = np.arange(count)
    ends = draws.quantile([0.05, 0.95, 0.25, 0.75], ("chain", "draw")).values
    mean, std = terms["mean"].values, terms["std"].where(terms["std"] > 0).values
    fig, axes = style.figure(1, 2, size=(9.6, 1.5 + 0.34 * count), sharey=True)
    offsets = np.linspace(-0.3, 0.3, len(overlays) + 1) if overlays else np.zeros(1)
    for ax, shift, unit in ((axes[0], 0, terms["column_scale"].values), (axes[1], mean, 1 / std)):
        low, high, inner_low, inner_high = (ends - shift) * unit
        line = rows + offsets[0]
        ax.hlines(line, low, high, color=style.GREY, linewidth=1.2, label="MCMC")
        ax.hlines(line, inner_low, inner_high, color=style.GREY, linewidth=4, label=None)
        ax.plot((mean - shift) * unit, line, "|", color=style.INK)
        for offset, (series, values) in zip(offsets[1:], overlays.items(), strict=True):
            ax.plot((values - shift) * unit, rows + offset, **series.as_points())
        ax.grid(False, axis="y")
        for row in rows[::2]:
            ax.axhspan(row - 0.5, row + 0.5, color=style.FAINT, alpha=0.45, linewidth=0, zorder=0)
    axes[0].set_yticks(rows, [style.escape_label(name, 32) for name in terms["term"].values])
    axes[0].set(ylim=(count - 0.5, -0.5), xlabel="Coefficient × sd of its term's column")
    axes[1].set(xlabel="Offset from the posterior mean, in posterior sd")
    _use_symlog_scale(axes[1])
    style.legend(fig)
    return fig


def plot_against_mcmc(terms: xr.Dataset, series: style.SeriesStyle) -> Figure:
    """One estimate against MCMC, term by term: means and, if it has them, inclusion and spread."""
    scale = terms["column_scale"]
    panels = [
        ("Means × sd of the column", terms["mean"] * scale, terms["estimate_mean"] * scale),
        ("Inclusion probabilities", terms["inclusion"], terms["estimate_inclusion"]),
        (
            "Posterior sd × sd of the column",
            terms["std"] * scale,
            terms["estimate_std"] * scale,
        ),
    ]
    panels = panels[:1] + [panel for panel in panels[1:] if panel[2].notnull().any()]
    fig, axes = style.figure(1, len(panels), size=(1.2 + 2.8 * len(panels), 3.3), squeeze=False)
    for ax, (title, reference_values, estimate_values) in zip(axes[0], panels, strict=True):
        ax.plot(
            reference_values,
            estimate_values,
            **series.as_points(markersize=3.5, alpha=0.6, rasterized=True),
        )
        _draw_diagonal(ax)
        ax.set(title=title, xlabel="MCMC", ylabel=style.escape_label(series.label))
        ax.locator_params(nbins=5)
    return fig


def plot_predictive_check(check: xr.Dataset) -> Figure:
    """The observed target and residuals among those that the posterior predicts."""
    observed, fitted = check["observed"].values, check["fitted"].values
    replicates = check["replicate_y"].transpose(..., "row").values
    fig, axes = style.figure(1, 3, size=(9.6, 3.4))
    for ax, shift, label in ((axes[0], 0, "Target"), (axes[1], fitted, "Target less fitted value")):
        pooled = np.vstack([observed, replicates]) - shift
        edges = np.histogram_bin_edges(pooled[0], int(np.clip(np.sqrt(observed.size), 5, 40)))
        width = edges[1] - edges[0]
        edges = edges[0] + width * np.arange(-3, edges.size + 3)
        counts = np.array([np.histogram(values, edges)[0] for values in pooled])
        low, high = np.quantile(counts[1:], [0.05, 0.95], axis=0)
        ax.stairs(high, edges, baseline=low, fill=True, color=style.SKY, label="Predicted, 90%")
        ax.stairs(counts[0], edges, color=style.INK, linewidth=1.2, label="Observed")
        ax.set(xlabel=label, ylabel="Rows", ylim=(0, None))
    axes[2].plot(fitted, observed - fitted, ".", color=style.INK, ms=3, alpha=0.4, rasterized=True)
    interval = np.quantile(replicates - fitted, [0.05, 0.95])
    axes[2].axhspan(*interval, color=style.SKY, alpha=0.5, linewidth=0, zorder=0)
    axes[2].set(xlabel="Fitted value", ylabel="Target less fitted value")
    for ax in axes:
        ax.locator_params(nbins=5)
    style.legend(fig)
    return fig


def plot_pareto_k(check: xr.Dataset) -> Figure:
    """Each row's Pareto k, with the limit up to which its leave-one-out estimate is reliable."""
    k, limit = check["pareto_k"].values, check.attrs["good_k"]
    rows = check["row"].values
    fig, ax = style.figure(size=(9.6, 2.8))
    ax.plot(rows[k <= limit], k[k <= limit], ".", color=style.GREY, ms=4, rasterized=True)
    ax.plot(rows[k > limit], k[k > limit], "x", color=style.RED, ms=5, rasterized=True)
    ax.axhline(limit, color=style.RED, linestyle="--", label="Limit")
    ax.set(xlabel="Training row", ylabel="Pareto k")
    style.legend(fig)
    return fig


def _draw_diagonal(ax: Axes) -> None:
    """Give both axes the same range, and draw the line of equality."""
    ends = [*ax.get_xlim(), *ax.get_ylim()]
    span = (min(ends), max(ends))
    ax.plot(span, span, color=style.GREY, linewidth=0.8, zorder=1)
    ax.set(xlim=span, ylim=span)


def _use_symlog_scale(ax: Axes) -> None:
    """Keep the intervals readable when an estimate is far outside them."""
    half_width = np.abs(ax.dataLim.intervalx).max()
    if 3 * LINEAR_RANGE < half_width < np.inf:
        ax.set_xscale(
            "symlog", linthresh=LINEAR_RANGE, linscale=1 + np.log10(half_width / LINEAR_RANGE)
        )
        decades = 10.0 ** np.arange(1, np.log10(half_width) + 1)
        far = decades[:: 1 + decades.size // 3]
        ticks = [*-far, -2, 0, 2, *far]
        ax.set_xticks(ticks, [f"{tick:g}".replace("-", "−") for tick in ticks])
        ax.set_xlim(-1.5 * half_width, 1.5 * half_width)
