"""The point about which the polynomial is sparse, where that is not the features' mean."""

from typing import Literal

import numpy as np

from polyamp.arrays import Floats
from polyamp.bases import MonomialBasis
from polyamp.fitting.candidates import CandidateList
from polyamp.fitting.settings import Settings
from polyamp.operators.rows import Rows
from polyamp.preprocessing.statistics import compute_feature_statistics

_MIN_SAVED_TERMS = 20  # a smaller saving does not pay for a second fit
_SIGNIFICANT_SQUARE = 9  # three posterior standard deviations


def get_origin(settings: Settings, n_features: int) -> Floats | Literal["auto", "mean"]:
    """The origin that the settings fix, or the rule by which the features' means give it."""
    if (prior := settings.fixed_prior) is None and settings.origin != "zero":
        return "mean" if settings.origin == "mean" else "auto"
    if prior is None or prior.scaling is None:
        if settings.origin == "mean":
            raise ValueError(
                "origin='mean' needs a learned prior: a fixed one is on the raw terms."
            )
        return np.zeros(n_features)
    if len(prior.scaling.origin) != n_features:
        raise ValueError(
            f"The prior was learned on {len(prior.scaling.origin)} features, not {n_features}."
        )
    return prior.scaling.origin


def search_origins(candidates: CandidateList, rows: Rows) -> None:
    """Refit about the features' minima, if the best fit has far fewer terms about them.

    Counts and indicators act from their minimum. Centred, each of their products brings in both
    linear terms. The minimum moves with the data, so the fit stays invariant to shifts.
    """
    settings = candidates.settings
    if (
        settings.origin != "auto"
        or settings.fixed_prior
        or not settings.supports_correlated_features
    ):
        return
    fit, zero = candidates.select_best().result, np.zeros(())
    features, basis = fit.features, fit.basis
    is_centered = (features.origin != 0) & ~features.constant
    if (
        not isinstance(basis, MonomialBasis)
        or basis.degree == 1
        or is_centered.sum() < _MIN_SAVED_TERMS
    ):
        return
    origin = np.where(is_centered, rows.compute_range()[0], features.origin)
    shift = features.origin - origin
    coef, _ = basis.to_raw(fit.coef, zero, shift)
    variance, _ = basis.to_raw(fit.coef_std**2, zero, -(shift**2))
    term_count = np.sum(fit.coef**2 > _SIGNIFICANT_SQUARE * fit.coef_std**2)
    if term_count - np.sum(coef**2 > _SIGNIFICANT_SQUARE * variance) >= _MIN_SAVED_TERMS:
        candidates.fit_basis(compute_feature_statistics(rows, features.names, origin), basis)
