"""Is an estimate the posterior mean? Yes, no, or the chains can't tell."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from polyamp.posterior.result import FitResult
from polyamp.priors import SoftThreshold
from polyamp.reference.draws import Draws
from polyamp.reference.estimates import Estimate, read_estimate
from polyamp.sampling.mixing import MIN_CHECKED_INCLUSION

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

THRESHOLD = 0.05  # an excess of expected squared error that no user would notice
MAX_FLOOR = THRESHOLD / 4  # Monte Carlo error then seldom changes the verdict
_MAX_LISTED_TERMS = 10
_MAX_MEAN_SHIFT = 1e-6  # of a feature, in its standard deviations: more than round-off

type Verdict = Literal["agree", "disagree", "inconclusive"]


@dataclass(frozen=True, repr=False)
class Validation:
    """How an estimate compares with MCMC. It prints as plain sentences.

    Attributes
    ----------
    verdict : {"agree", "disagree", "inconclusive"}
    solver : str
        What was checked.
    sentence, details : str
        The verdict with its reason and any remedy, and the comparison of single terms.
    distance, coef_distance, fitted_distance : float
        D: the fraction by which the estimate's expected squared error exceeds the least possible.
        ``distance`` is the larger of D on coefficients and D on fitted values.
    floor, coef_floor, fitted_floor : float
        The D that Monte Carlo error alone would give.
    gaps : DataFrame
        The ten terms that add most to D on coefficients, with both sides' values.
    inclusion_gap : float
        The largest gap between inclusion probabilities. NaN if the estimate has none.
    std_ratio : float
        The median of the estimate's standard deviation over MCMC's, on the checked terms.
    r_hat, ess_bulk, ess_tail : float
        The worst values over the checked terms and the intercept.
    n_checked, n_always_zero : int
        Terms included more than 5% of the time in some chain, and terms never included.
    """

    verdict: Verdict
    solver: str
    sentence: str
    details: str
    chains_sentence: str
    distance: float
    coef_distance: float
    fitted_distance: float
    floor: float
    coef_floor: float
    fitted_floor: float
    gaps: pd.DataFrame = field(compare=False)
    inclusion_gap: float
    std_ratio: float
    r_hat: float
    ess_bulk: float
    ess_tail: float
    n_checked: int
    n_always_zero: int

    def __repr__(self) -> str:
        return "\n".join((self.sentence, self.details, self.chains_sentence))


def validate(model: Any, idata: xr.DataTree, *, name: str | None = None) -> Validation:
    """Judge whether an estimate is the posterior mean.

    Parameters
    ----------
    model : AMPRegressor, Exact or array of shape (terms,)
        A fitted model, or raw coefficients in the order of ``model.coef_``.
    idata : xarray.DataTree
        From `sample`, or from PyMC's samplers on `build_model`. It may have been saved and read.
    name : str, optional
        What to call the estimate.
    """
    draws = Draws(idata)
    return judge_estimate(read_estimate(model, draws.data, name), draws)


def judge_estimate(estimate: Estimate, draws: Draws) -> Validation:
    """The verdict on one estimate."""
    on_coef, on_fitted = draws.compute_distances(estimate.mean[None])[0].tolist()
    findings = set(map(_classify_distance, (on_coef, on_fitted), draws.floor, strict=True))
    verdict: Verdict = "inconclusive"
    if not draws.failure_reason and "disagree" in findings:
        verdict = "disagree"
    elif not draws.failure_reason and findings == {"agree"}:
        verdict = "agree"
    gaps, distance = _tabulate_differences(estimate, draws), float(np.max([on_coef, on_fitted]))
    inclusion_gap = float(np.abs(estimate.inclusion - draws.inclusion).max())
    varied = draws.is_checked & (draws.std > 0)
    ratio = float(np.median(estimate.std[varied] / draws.std[varied])) if varied.any() else np.nan
    details = _format_details(gaps, inclusion_gap, ratio)
    if np.isfinite([distance, *draws.floor]).all():
        details = (
            f"D is {on_coef:.2g} on coefficients and {on_fitted:.2g} on fitted values, with Monte "
            f"Carlo floors of {draws.floor.coef:.2g} and {draws.floor.fitted:.2g}. {details}"
        )
    sentences = [_format_verdict(verdict, estimate.name, distance, draws)]
    if estimate.fit is not None and estimate.fit.solver == "mcmc":
        sentences.append("The fit was sampled too: this compares independent runs of one sampler.")
    if verdict == "disagree":
        sentences += [_describe_difference(on_fitted, gaps), _suggest_remedy(estimate.fit, draws)]
    return Validation(
        verdict=verdict,
        solver=estimate.name,
        sentence=" ".join(sentences),
        details=details,
        distance=distance,
        coef_distance=on_coef,
        fitted_distance=on_fitted,
        gaps=gaps,
        inclusion_gap=inclusion_gap,
        std_ratio=ratio,
        **describe_chains(draws),
    )


def describe_chains(draws: Draws) -> dict[str, Any]:
    """The fields of `Validation` that are the same for every estimate."""
    n_checked, n_zero = int(draws.is_checked.sum()), int((draws.nonzero_fraction == 0).sum())
    r_hat, reason = float(draws.diagnostics["r_hat"].max()), draws.failure_reason
    bulk, tail = (float(draws.diagnostics[name].min()) for name in ("ess_bulk", "ess_tail"))
    outcome = f"fail their checks: {reason}" if reason else "pass their checks"
    sentence = f"The chains {outcome}."
    if not np.isnan(r_hat + bulk + tail):
        sentence += (
            f" Over the intercept and the {_count_terms(n_checked)} included more than "
            f"{MIN_CHECKED_INCLUSION:.0%} of the time, R-hat is at most {r_hat:.3f} and the "
            f"effective sample size is at least {bulk:,.0f} ({tail:,.0f} in the tails)."
        )
    if n_zero:
        sentence += f" Counted apart, with no check possible: {_count_terms(n_zero)} always zero."
    return {
        "chains_sentence": sentence,
        "floor": float(np.max(draws.floor)),
        "coef_floor": draws.floor.coef,
        "fitted_floor": draws.floor.fitted,
        "n_checked": n_checked,
        "n_always_zero": n_zero,
        "r_hat": r_hat,
        "ess_bulk": bulk,
        "ess_tail": tail,
    }


def _classify_distance(distance: float, floor: float) -> Verdict:
    """Monte Carlo error adds about its floor to D; a high floor may add much more."""
    if floor <= MAX_FLOOR:
        if distance <= THRESHOLD:
            return "agree"
        return "disagree" if distance - floor > THRESHOLD else "inconclusive"
    return "disagree" if distance**0.5 - 3 * floor**0.5 > THRESHOLD**0.5 else "inconclusive"


def _format_verdict(verdict: Verdict, name: str, distance: float, draws: Draws) -> str:
    if reason := draws.failure_reason:
        text = f"The check of {name} is inconclusive: {reason}. Run more chains or draws."
    elif verdict == "inconclusive":
        text = (
            f"The check of {name} is inconclusive: a Monte Carlo floor of {max(draws.floor):.2g} "
            f"is too high to tell its distance of {distance:.2g} from {THRESHOLD}. Take more draws."
        )
    else:
        subject = "The estimate" if name == "the estimate" else name
        side = "within" if verdict == "agree" else "above"
        text = (
            f"{subject} {verdict}s with MCMC: its distance D from the posterior mean is "
            f"{distance:.2g}, {side} the limit of {THRESHOLD}."
        )
    if draws.hierarchical:
        return text + " The reference is fully Bayesian, so D includes the cost of plug-in values."
    if draws.idata["constant_data"]["prior_learned"].item():
        return text + " The verdict is conditional on the prior that was learned from these data."
    return text


def _describe_difference(fitted_distance: float, gaps: pd.DataFrame) -> str:
    terms = ", ".join(gaps.index[:3])
    if fitted_distance <= THRESHOLD:
        return f"The predictions agree, but single coefficients differ, most of all {terms}."
    return f"The predictions differ, and of the coefficients most of all {terms}."


def _suggest_remedy(fit: FitResult | None, draws: Draws) -> str:
    """The call that gives the posterior mean, unless the draws are of another posterior."""
    if fit is None or isinstance(fit.prior, SoftThreshold):
        return 'AMPRegressor(solver="mcmc"), with the prior of the draws, fits the posterior mean.'
    data, stored = draws.data, draws.idata["constant_data"]
    prior_variance = np.prod(fit.build_mixture(), axis=0).sum(axis=0)
    if not np.isclose(fit.noise_variance, data.noise_variance, atol=0) or not np.allclose(
        stored.get("prior_variance", prior_variance), prior_variance, atol=0
    ):
        return (
            "The draws are under another prior or noise variance than this fit. For its own "
            "posterior, call reference.sample(model, X, y) on it."
        )
    feature_mean = np.average(data.features, axis=0, weights=data.frequency) + data.origin
    shift = np.abs(feature_mean - fit.features.mean) / fit.features.scale
    if (data.precision == 1).all() and shift.max() > _MAX_MEAN_SHIFT:
        return "The draws are on other rows or weights than this fit. Pass its training data."
    if fit.solver == "mcmc":
        return "Its run was too short: reference.posterior_mean(idata) is the more exact."
    return (
        'To fit the posterior itself, use AMPRegressor(solver="mcmc") with the same other '
        "arguments, or polyamp fit --solver mcmc."
    )


def _tabulate_differences(estimate: Estimate, draws: Draws) -> pd.DataFrame:
    import pandas as pd

    squares = ((estimate.mean - draws.mean) * draws.column_scale) ** 2
    top = np.argsort(-squares, kind="stable")[:_MAX_LISTED_TERMS]
    columns = {
        "estimate": estimate.mean,
        "mcmc_mean": draws.mean,
        "estimate_std": estimate.std,
        "mcmc_std": draws.std,
        "estimate_inclusion": estimate.inclusion,
        "mcmc_inclusion": draws.inclusion,
        "share_of_distance": squares / (squares.sum() or 1),
    }
    index = pd.Index(draws.names[top], name="term")
    return pd.DataFrame({label: values[top] for label, values in columns.items()}, index)


def _format_details(gaps: pd.DataFrame, inclusion_gap: float, std_ratio: float) -> str:
    largest = [
        f"{name} ({row['estimate']:.4g} against {row['mcmc_mean']:.4g})"
        for name, row in gaps.head(3).iterrows()
    ]
    text = f"The largest gaps are in {', '.join(largest)}."
    if np.isfinite(inclusion_gap):
        text += f" Inclusion probabilities differ by at most {inclusion_gap:.2g}."
    if np.isfinite(std_ratio):
        text += f" Standard deviations are {std_ratio:.2f} times MCMC's at the median."
    return text


def _count_terms(count: int) -> str:
    return f"{count:,} term{'s' * (count != 1)}"
