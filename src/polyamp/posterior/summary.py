"""A fit in words: its table of terms, and notes on the features."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from polyamp.arrays import Floats
from polyamp.bases.smooth import SmoothBasis
from polyamp.errors import check_level
from polyamp.posterior.contributions import compute_term_sizes
from polyamp.posterior.result import FitResult
from polyamp.priors import Decay, EffectSpikeSlab, Laplace

if TYPE_CHECKING:
    import pandas as pd

_MAX_LISTED = 8  # names in a sentence, and sentences of one kind
_TARGET_NOTES = {
    "binary": "The target has two values and was fitted as a number, so predictions can lie "
    "outside them. AMPClassifier gives probabilities.",
    "count": "The target looks like counts and was fitted with additive noise, so predictions can "
    "be negative. noise='negative_binomial' or 'poisson' fits counts.",
}


def summarize_terms(fit: FitResult, top: int | None = None, level: float = 0.9) -> pd.DataFrame:
    """One row a term, the most probable first; only the ``top`` if that is given."""
    import pandas as pd

    check_level(level)
    if isinstance(fit.basis, SmoothBasis) and isinstance(fit.prior, EffectSpikeSlab):
        return _summarize_effects(fit, fit.basis).iloc[:top]
    order = np.lexsort((-compute_term_sizes(fit), -fit.inclusion.round(2)))[:top]
    inclusion = fit.inclusion[order]
    prior_zero = fit.build_mixture().weight[0, order] if fit.prior.has_mixture else np.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        bayes_factor = inclusion / (1 - inclusion) * prior_zero / (1 - prior_zero)
        lower, upper = _compute_credible_bounds(
            fit.coef[order], fit.coef_std[order], inclusion, level
        )
    table = pd.DataFrame(
        {
            "group": np.array(fit.basis.group_names)[fit.basis.group[order]],
            "inclusion_probability": inclusion,
            "centered_coef": fit.coef[order],
            "centered_coef_std": fit.coef_std[order],
            "lower": lower,
            "upper": upper,
            "prior_probability": 1 - prior_zero,
            "bayes_factor": bayes_factor,
        },
        index=pd.Index(fit.basis.get_term_names(fit.features.names, order), name="term"),
    )
    table.attrs["origin"] = dict(zip(fit.features.names, fit.features.origin.tolist(), strict=True))
    return table


def _summarize_effects(fit: FitResult, basis: SmoothBasis) -> pd.DataFrame:
    """One row a main effect or pair, since its terms are in or out together."""
    import pandas as pd

    inclusion, prior = np.zeros((2, basis.effect[-1] + 1))
    np.maximum.at(inclusion, basis.effect, fit.inclusion)
    np.maximum.at(prior, basis.effect, 1 - fit.build_mixture().weight[0])
    with np.errstate(divide="ignore", invalid="ignore"):
        bayes_factor = inclusion / (1 - inclusion) * (1 - prior) / prior
    _, first_terms, term_count = np.unique(basis.effect, return_index=True, return_counts=True)
    size = np.sqrt(np.bincount(basis.effect, fit.coef**2 * basis.term_variance))
    columns = {
        "group": np.array(basis.group_names)[basis.group[first_terms]],
        "inclusion_probability": inclusion,
        "effect_size": size,
        "term_count": term_count,
        "prior_probability": prior,
        "bayes_factor": bayes_factor,
    }
    table = pd.DataFrame(
        columns, pd.Index(basis.get_effect_names(fit.features.names), name="effect")
    )
    return table.iloc[np.lexsort((-size, -inclusion.round(2)))]


def list_notes(fit: FitResult) -> list[str]:
    """Sentences on constant columns, interchangeable terms, and the choice of degree."""
    notes, names, representative = [], fit.features.names, fit.representative_index
    constant = _format_names([names[i] for i in np.flatnonzero(fit.features.constant)])
    if constant and fit.prior.scaling is not None:
        notes.append(f"Constant, so left out of the model: {constant}.")
    elif constant:
        notes.append(f"Constant, so the data say nothing of their effect: {constant}.")
    shared = np.unique(representative[representative != np.arange(len(representative))])
    for first in shared[:_MAX_LISTED]:
        terms = fit.basis.get_term_names(names, np.flatnonzero(representative == first))
        notes.append(f"Interchangeable, so they share their probability: {_format_names(terms)}.")
    if len(shared) > _MAX_LISTED:
        notes.append(f"{len(shared) - _MAX_LISTED:,} more sets of terms are interchangeable.")
    if fit.basis.is_nonparametric:
        notes.append(
            "A kernel basis is not sparse: every inclusion probability is 1, and single terms have "
            "no meaning. Use feature_importances_ or polyamp.inspection."
        )
    elif isinstance(fit.prior, Laplace):
        notes.append(
            "The Laplace prior has no point mass at zero, so every inclusion probability is 1. "
            "Judge terms by their credible intervals."
        )
    elif isinstance(fit.prior, Decay):
        notes.append(
            "The decay prior shrinks weak terms and has no spike, so every inclusion probability "
            "is 1. polyamp.inspection.compute_sobol_indices says which features matter."
        )
    elif (
        fit.prior_learned and not fit.prior.get_group_mixture(fit.basis.group_names).weight[0].any()
    ):
        notes.append(
            "No sparse fit did as well as one with all terms, so every inclusion probability is 1 "
            "and does not say which terms matter."
        )
    if fit.likelihood.is_additive and fit.target_type in _TARGET_NOTES:
        notes.append(_TARGET_NOTES[fit.target_type])
    basis = fit.basis
    if isinstance(basis, SmoothBasis) and len(basis.pairs) < basis.candidate_counts[1:].sum():
        notes.append(
            f"Screening chose {len(basis.pairs):,} of the {basis.candidate_counts[1]:,.0f} pairs "
            "of columns. The others are not in the model."
        )
    if len(fit.degree_scores):
        scores = ", ".join(f"{int(row[0])}: {row[1]:.4g}" for row in fit.degree_scores)
        loss = fit.likelihood.loss_name
        notes.append(f"Degree {fit.degree} was chosen. Leave-one-out {loss} by degree: {scores}.")
    return notes


def _compute_credible_bounds(mean: Floats, std: Floats, inclusion: Floats, level: float) -> Floats:
    """Equal-tailed bounds of the mixture of zero and a Gaussian that has these moments."""
    center = mean / inclusion
    scale = np.sqrt(np.maximum(std**2 / inclusion - (1 - inclusion) * center**2, 0))
    # Each tail lies in the Gaussian part if that has enough mass on its side of zero.
    distance = -scale * ndtri((1 - level) / 2 / inclusion)
    near_distance = -scale * ndtri(((1 - level) / 2 - (1 - inclusion)) / inclusion)
    lower = np.fmin(center - distance, 0) + np.fmax(center - near_distance, 0)
    upper = np.fmax(center + distance, 0) + np.fmin(center + near_distance, 0)
    return np.array([lower, upper])


def _format_names(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_LISTED:,} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(map(repr, names[:_MAX_LISTED])) + more
