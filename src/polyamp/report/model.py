"""The part of the report on what was fitted, from the tree that ``reference.annotate`` gives."""

import numpy as np
import xarray as xr

from polyamp.report.blocks import Block, FigureBlock, Section, Table, Text, format_number
from polyamp.report.effects import draw_effects


def get_title(idata: xr.DataTree) -> str:
    """The title of a report on one model."""
    if "model" not in idata.children:
        return "Is the fit the posterior mean?"
    return f"A model of {idata['model'].attrs['target']}"


def build_overview(idata: xr.DataTree, target: str | None = None) -> list[Block]:
    """The target, data, basis, prior, function and out-of-sample R². Empty without a model."""
    if "model" not in idata.children:
        return []
    texts, check = dict(idata["model"].attrs), idata["predictive_check"]
    texts["target"] = target or texts["target"]
    keys = ("target", "data", "basis", "prior", "noise", "equation")
    rows = [[key.capitalize(), texts[key]] for key in keys if texts[key]]
    shares = [f"{e.attrs['column']} {e.attrs['importance']:.0%}" for e in _list_effects(idata)]
    rows.append(["Shares of variance", ", ".join(shares)])
    observed = check.to_dataset()["observed"].values
    if observed.var() > 0:
        r_squared = 1 - np.mean((observed - check["loo_fitted"].values) ** 2) / observed.var()
        digits = int(np.clip(2 - np.log10(max(1 - r_squared, 1e-12)), 2, 8))
        method = "by leave-one-out importance sampling, under the prior above"
        rows.append(["Out-of-sample R²", f"{r_squared:.{digits}f}, {method}."])
    return [Table((), rows, text_columns=2)]


def build_sections(idata: xr.DataTree) -> list[Section]:
    """The effects, and the comparison of models."""
    return [
        Section("Effects", _build_effects(idata) if "model" in idata.children else []),
        Section("Models compared", _build_comparison(idata)),
    ]


def _list_effects(idata: xr.DataTree) -> list[xr.Dataset]:
    children = idata["model"].children
    return [children[f"effect_{index}"].to_dataset(inherit=False) for index in range(len(children))]


def _build_effects(idata: xr.DataTree) -> list[Block]:
    terms = idata["model"].to_dataset().to_dataframe()
    columns = {
        "inclusion_probability": ("Inclusion", "{:.2f}".format),
        "prior_probability": ("Prior", "{:.2g}".format),
        "centered_coef": ("Coefficient", format_number),
        "lower": ("5%", format_number),
        "upper": ("95%", format_number),
    }
    rows = [
        [str(name), *(formatter(term[key]) for key, (_, formatter) in columns.items())]
        for name, term in terms.iterrows()
    ]
    return [
        FigureBlock(
            draw_effects(_list_effects(idata)),
            "The most important columns",
            "Each curve sets one column to a value in every training row, and averages the fit.",
            "A band that is narrow beside the curve's rise. One that could hold a level line is no "
            "evidence of an effect.",
        ),
        Table(
            ["Most probable terms", *(title for title, _ in columns.values())],
            rows,
            "Inclusion is the posterior probability that a term is not zero, and Prior the same "
            "before the data.",
        ),
        *(Text(note, "note") for note in idata["model"].attrs["notes"].splitlines()),
    ]


def _build_comparison(idata: xr.DataTree) -> list[Block]:
    if "model_comparison" not in idata.children:
        return []
    table = idata["model_comparison"].to_dataset().to_dataframe()
    rows = [
        [str(name), *(f"{value:z,.1f}" for value in row.iloc[:-1]), f"{row['weight']:.2f}"]
        for name, row in table.iterrows()
    ]
    header = ["Model", "ELPD", "Its SE", "Parameters", "Difference", "Its SE", "Stacking weight"]
    note = (
        "ArviZ's comparison by expected log predictive density (ELPD), leaving one row out. Higher "
        "is better. A difference under two standard errors (SE) is no evidence."
    )
    return [Table(header, rows, note, highlights={(0, 1): "best"})]
