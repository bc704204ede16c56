"""Store verdicts beside the draws, so that a report can be made from the saved tree alone."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from polyamp.reference.draws import MIN_ESS, Draws
from polyamp.reference.estimates import read_estimate
from polyamp.reference.predictive import compute_predictive_check
from polyamp.reference.specification import get_fit_result
from polyamp.reference.verdict import THRESHOLD, describe_chains, judge_estimate
from polyamp.sampling.mixing import MAX_R_HAT

if TYPE_CHECKING:
    import xarray as xr

_BY_ESTIMATE = (
    "verdict",
    "sentence",
    "details",
    "distance",
    "coef_distance",
    "fitted_distance",
    "inclusion_gap",
    "std_ratio",
)


def annotate(
    idata: xr.DataTree,
    estimates: Mapping[str, Any],
    truth: ArrayLike | None = None,
    *,
    models: Mapping[str, xr.DataTree] | None = None,
) -> xr.DataTree:
    """A shallow copy of the draws, with all that a report needs.

    It gains the groups ``validation`` and ``predictive_check``; ``model`` if the first estimate is
    a fitted model; and ``model_comparison`` with ``models``.

    Parameters
    ----------
    idata : xarray.DataTree
    estimates : mapping from name to what `validate` takes
        The first is the one that a report leads with.
    truth : array of shape (terms,), optional
        The true raw coefficients, without the intercept.
    models : mapping from name to draws, optional
        Models of the same rows to compare by leave-one-out cross-validation. ``idata`` is among
        them, as "This model" unless it is listed.
    """
    from polyamp.reference.description import compare_models, describe_model

    draws, annotated = Draws(idata), idata.copy()
    annotated["validation"] = _build_validation_group(draws, estimates, truth)
    annotated["predictive_check"] = check = compute_predictive_check(draws)
    model = next(iter(estimates.values()), None)
    if (fit := get_fit_result(model)) is not None:
        annotated["model"] = describe_model(model, fit, draws.data)
    if models:
        checks = {} if any(tree is idata for tree in models.values()) else {"This model": check}
        for name, tree in models.items():
            checks[name] = check if tree is idata else compute_predictive_check(Draws(tree))
        annotated["model_comparison"] = compare_models(checks)
    return annotated


def report(
    model: Any,
    idata: xr.DataTree,
    path: str | PathLike[str] = "report.html",
    *,
    estimates: Mapping[str, Any] | None = None,
    truth: ArrayLike | None = None,
    models: Mapping[str, xr.DataTree] | None = None,
) -> Path:
    """Write the model, its checks and ArviZ's figures as one self-contained HTML page.

    Parameters
    ----------
    model, idata
        As in `validate`.
    path : path
    estimates : mapping from name to what `validate` takes, optional
        Further estimates to lay over the figures, such as ``{"lasso": coef}``.
    truth, models
        As in `annotate`.
    """
    from polyamp.report import write_report

    fit, others = get_fit_result(model), estimates or {}
    name = "estimate" if fit is None else fit.solver
    while name in others:
        name += " (checked)"
    annotated = annotate(idata, {name: model, **others}, truth, models=models)
    return write_report(Path(path), results=None, idata=annotated)


def _build_validation_group(
    draws: Draws, sources: Mapping[str, Any], truth: ArrayLike | None
) -> xr.Dataset:
    import xarray as xr

    basis, checked = draws.data.basis, np.flatnonzero(draws.is_checked)
    by_term = {
        "mean": draws.mean,
        "std": draws.std,
        "inclusion": draws.inclusion,
        "column_scale": draws.column_scale,
        "checked": draws.is_checked.astype(np.int8),
    }
    if truth is not None:
        by_term["truth"] = read_estimate(truth, draws.data, "the truth").mean
    for name, values in draws.diagnostics.items():
        by_term[name] = np.full(len(basis), np.nan)
        by_term[name][checked] = values[: len(checked)]

    estimates = [read_estimate(source, draws.data, name) for name, source in sources.items()]
    verdicts = [judge_estimate(estimate, draws) for estimate in estimates]
    by_both = {}
    for part in ("mean", "inclusion", "std"):
        rows = [getattr(estimate, part) for estimate in estimates]
        by_both[f"estimate_{part}"] = np.reshape(rows, (-1, len(basis)))
    std = np.where(draws.std, draws.std, np.nan)
    by_both["gap"] = (by_both["estimate_mean"] - draws.mean) / std
    return xr.Dataset(
        {name: ("term", values) for name, values in by_term.items()}
        | {name: (("estimate", "term"), values) for name, values in by_both.items()}
        | {name: ("estimate", [getattr(item, name) for item in verdicts]) for name in _BY_ESTIMATE},
        {
            "term": draws.names,
            "term_group": ("term", np.array(basis.group_names)[basis.group]),
            "estimate": list(sources),
        },
        {
            "variable": draws.variable,
            "threshold": THRESHOLD,
            "r_hat_limit": MAX_R_HAT,
            "ess_limit": MIN_ESS,
            "chains_pass": int(not draws.failure_reason),
            **describe_chains(draws),
        },
    )
