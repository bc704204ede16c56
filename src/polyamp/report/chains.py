"""Figures of the chains themselves: diagnostics, traces and ranks."""

import warnings
from functools import partial
from itertools import cycle, islice
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from polyamp.report import style

#: A trace shows at most this many evenly spaced draws of each chain.
MAX_DRAWS = 1000


def plot_diagnostics(terms: xr.Dataset) -> Figure:
    """Histograms of R-hat, ESS and the relative MCSE of the checked terms, with their limits."""
    min_ess = terms.attrs["ess_limit"]
    panels = [
        ("R-hat", terms["r_hat"], terms.attrs["r_hat_limit"]),
        (
            "ESS, the lesser of bulk and tail",
            np.fmin(terms["ess_bulk"], terms["ess_tail"]),
            min_ess,
        ),
        ("MCSE of the mean, in posterior sd", terms["mcse_mean"] / terms["std"], min_ess**-0.5),
    ]
    fig, axes = style.figure(1, 3, size=(9.6, 3.0))
    for ax, (label, values, limit) in zip(axes, panels, strict=True):
        finite = np.asarray(values)[np.isfinite(values)]
        edges = np.histogram_bin_edges(np.append(finite, limit), bins=30)
        ax.stairs(np.histogram(finite, edges)[0], edges, fill=True, color=style.GREY)
        ax.axvline(limit, color=style.RED, linestyle="--", label="Limit")
        ax.set(xlabel=label)
        ax.locator_params(axis="x", nbins=4)
        ax.locator_params(axis="y", nbins=5, integer=True)
    axes[0].set(ylabel="Terms")
    style.legend(fig)
    return fig


def plot_traces_and_ranks(draws: xr.DataArray, min_ess: float) -> Figure:
    """ArviZ's trace plot and, given several chains, its rank plot, in a row for each term.

    The band is three standard deviations for chains that together have an ESS of ``min_ess``.
    """
    import arviz_plots

    names = [style.escape_label(name) for name in draws["term"].values]
    step = -(-draws.sizes["draw"] // MAX_DRAWS)
    draws = draws.transpose("chain", "draw", "term")[:, ::step].astype(float)
    draws = draws.assign_coords(term=range(len(names)), chain=range(len(draws)))  # as ArviZ counts
    chains = draws.sizes["chain"]
    ranked = chains > 1 and draws.sizes["draw"] > 3
    size = (9.6, 0.8 + 1.25 * len(names))
    fig, axes = style.figure(len(names), 1 + ranked, size=size, sharex="col", squeeze=False)
    colors = list(islice(cycle(style.PALETTE), chains))

    def draw_panel(plot: Any, values: xr.DataArray, column: int, **visuals: Any) -> None:
        data = values.to_dataset(name="coef")
        canvas = xr.Dataset(
            {"figure": np.array(fig, dtype=object), "plot": ("term", axes[:, column])},
            {"term": data["term"]},
        )
        collection = arviz_plots.PlotCollection(
            data,
            xr.DataTree(canvas),
            aes={"color": ["chain"], "overlay": ["chain"]},
            backend="matplotlib",
            color=colors,
        )
        with warnings.catch_warnings():  # The page reports a low ESS itself.
            warnings.filterwarnings("ignore", "At least one parameter has an ESS below")
            plot(
                xr.DataTree.from_dict({"posterior": data}),
                sample_dims=["chain", "draw"],
                plot_collection=collection,
                backend="matplotlib",
                visuals={"title": False, "xlabel": False, **visuals},
            )

    thin = {"width": 0.5, "alpha": 0.7, "rasterized": True}
    draw_panel(arviz_plots.plot_trace, draws, 0, trace=thin, divergence=False)
    axes[-1, 0].set(xlabel="Draw")
    if ranked:
        # ArviZ's uniformity test assumes independent draws. The band replaces its marks and text.
        plot = partial(arviz_plots.plot_rank, stats={"ecdf_pit": {"gamma": np.inf}})
        lines = thin | {"width": 1.2}
        draw_panel(plot, _break_ties(draws), 1, ecdf_lines=lines, ref_line=False, remove_axis=False)
        rank = np.linspace(0, 1, 101)
        band = 3 * np.sqrt(rank * (1 - rank) * (chains - 1) / min_ess)
        for ax in axes[:, 1]:
            for annotation in list(ax.texts):
                annotation.remove()
            ax.fill_between(rank, -band, band, color=style.FAINT, zorder=0)
            ax.autoscale(axis="y")
        axes[0, 1].set_title(
            "Each chain's fraction of ranks below, less its fair fraction", loc="left"
        )
        axes[-1, 1].set(xlabel="Rank among all draws")
    for ax, name in zip(axes[:, 0], names, strict=True):
        ax.set_title(name, loc="left")
        ax.locator_params(axis="y", nbins=3)
    return fig


def _break_ties(draws: xr.DataArray) -> xr.DataArray:
    """Ranks with ties broken at random. Left tied, the spike's zeros would look like a fault."""
    flat = draws.values.reshape(-1, draws.sizes["term"])
    order = np.lexsort((np.random.default_rng(0).random(flat.shape), flat), axis=0)
    return draws.copy(data=order.argsort(axis=0).reshape(draws.shape).astype(float))
