"""What was fitted, as groups of a tree of draws, so that a report needs nothing but the tree."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from polyamp.arrays import Floats
from polyamp.inspection.columns import InputColumn, list_input_columns, rank_columns
from polyamp.inspection.effects import compute_partial_dependence
from polyamp.posterior.equation import format_equation
from polyamp.posterior.result import FitResult
from polyamp.posterior.summary import list_notes, summarize_terms
from polyamp.reference.observations import Observations

_MAX_EFFECTS, _MAX_TERMS, _MAX_GROUPS = 9, 12, 6  # the description fits on about two screens


def describe_model(model: Any, fit: FitResult, data: Observations) -> xr.DataTree:
    """The model in words, its most probable terms, and one child for each important effect."""
    encoding = getattr(model, "encoding_", None)
    columns = list_input_columns(fit, encoding)
    target = (encoding and encoding.target) or fit.target_name
    texts = {
        "target": target,
        "data": _describe_data(columns, data),
        "basis": _describe_basis(fit),
        "prior": _describe_prior(fit),
        "noise": _describe_noise(fit),
        "equation": _describe_equation(model, fit, target),
        "notes": "\n".join(list_notes(fit)),
    }
    importance = rank_columns(fit, columns)[:_MAX_EFFECTS]
    rows = data.features + data.origin
    terms = summarize_terms(fit, _MAX_TERMS).drop(columns="group").rename_axis("probable_term")
    groups = {"/": xr.Dataset.from_dataframe(terms.set_axis(terms.index.astype(object)))}
    groups["/"].attrs = texts
    for index, (column, share) in enumerate(importance):
        effect = compute_partial_dependence(fit, rows, [column])
        # A column's name may hold a slash, which netCDF does not allow in a dimension.
        effect = effect.rename(dict.fromkeys(effect.sizes, "value"))
        groups[f"effect_{index}"] = effect.assign_attrs(column=column.column.name, importance=share)
    return xr.DataTree.from_dict(groups)


def compare_models(checks: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """ArviZ's comparison of models of the same rows, from their predictive checks."""
    from arviz_stats import compare
    from arviz_stats.utils import ELPDDataLOO

    observed, results = next(iter(checks.values()))["observed"], {}
    for name, check in checks.items():
        if not check["observed"].equals(observed):
            raise ValueError(f"The draws of {name!r} are of other rows, so they can't be compared.")
        if np.isnan(check.attrs["elpd_loo"]):
            raise ValueError(f"{name!r} has too few draws for leave-one-out scores.")
        totals = [check.attrs[key] for key in ("elpd_loo", "elpd_loo_se", "p_loo", "n_draws")]
        good_k = check.attrs["good_k"]
        has_warning = bool((check["pareto_k"] > good_k).any())
        results[name] = ELPDDataLOO(
            **dict(zip(("elpd", "se", "p", "n_samples"), totals, strict=True)),
            n_data_points=len(observed),
            scale="log",
            warning=has_warning,
            good_k=good_k,
            elpd_i=check["elpd"],
            pareto_k=check["pareto_k"],
        )
    table = compare(results, round_to="none")[["elpd", "se", "p", "elpd_diff", "dse", "weight"]]
    return xr.Dataset.from_dataframe(
        table.set_axis(table.index.astype(object).rename("model_name"))
    )


def _describe_equation(model: Any, fit: FitResult, target: str) -> str:
    """Empty if the function is no polynomial, or the target is not its value or a link's."""
    if not (fit.basis.is_polynomial and (fit.likelihood.is_additive or fit.likelihood.link_name)):
        return ""
    if hasattr(model, "classes_"):  # the left side names the positive class
        return model.equation(target, max_terms=_MAX_TERMS)
    return format_equation(fit, target, max_terms=_MAX_TERMS)


def _describe_data(columns: list[InputColumn], data: Observations) -> str:
    kinds = [one.column.kind for one in columns]
    counts = [
        f"{kinds.count(kind):,} {label}"
        for kind, label in (("number", "numeric"), ("text", "categorical"), ("date", "date"))
        if kind in kinds
    ]
    text = f"{len(data.y):,} rows. Columns: {', '.join(counts)}."
    if (data.frequency != 1).any():
        total = data.frequency.sum()
        text += f" With their weights and merged copies, they count for {total:,.0f} observations."
    if incomplete := np.count_nonzero(data.precision < 1):
        text += f" Rows with imputed values: {incomplete:,}."
    return text


def _describe_basis(fit: FitResult) -> str:
    if fit.basis.is_polynomial:
        is_restricted = getattr(fit.basis, "interaction_only", False)
        kind = "Products of distinct features" if is_restricted else "All monomials"
        return f"{kind} up to degree {fit.degree}: {len(fit.basis):,} terms."
    summary = (type(fit.basis).__doc__ or type(fit.basis).__name__).partition("\n")[0].rstrip(".")
    return f"{summary}: {len(fit.basis):,} terms."


def _describe_prior(fit: FitResult) -> str:
    source = "learned from these rows" if fit.prior_learned else "fixed in advance"
    if not fit.prior.has_mixture:
        return f"None: {fit.prior!r} is a penalty."
    inclusion: Floats = 1 - fit.build_mixture().weight[0]
    if ((inclusion == 1) | (inclusion == 0)).all():
        return f"Every term is in the model, and is shrunk toward zero by an amount {source}."
    groups = [
        f"{name} {inclusion[is_member].mean():.2g}"
        for index, name in enumerate(fit.basis.group_names[:_MAX_GROUPS])
        if (is_member := (fit.basis.group == index) & (inclusion > 0)).any()
    ]
    more = ", and more" * (len(fit.basis.group_names) > _MAX_GROUPS)
    return (
        f"{type(fit.prior).__name__}, {source}. Each coefficient is exactly zero or comes from a "
        f"zero-mean slab. Its prior probability of the slab, by group: {', '.join(groups)}{more}."
    )


def _describe_noise(fit: FitResult) -> str:
    if not fit.likelihood.is_additive:
        text = fit.likelihood.format_description()
        return f"{text[0].upper()}{text[1:]}."
    scale = f"{fit.noise_variance**0.5:.3g}"
    text = f"Gaussian, with standard deviation {scale}."
    if np.isfinite(fit.noise_df):
        text = f"Student-t, with scale {scale} and {fit.noise_df:.3g} degrees of freedom."
    if fit.noise_scale.size:
        low, high = fit.noise_scale[1].min(), fit.noise_scale[1].max()
        text += f" Prediction intervals scale it by {low:.2g} to {high:.2g}, with the prediction."
    return text
