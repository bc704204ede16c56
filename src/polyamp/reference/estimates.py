"""Any estimate of the coefficients, rewritten on the basis of the draws."""

from typing import Any, NamedTuple

import numpy as np

from polyamp.arrays import Floats
from polyamp.posterior.result import FitResult
from polyamp.priors import SoftThreshold
from polyamp.reference.enumeration import Exact
from polyamp.reference.observations import Observations
from polyamp.reference.specification import get_fit_result

_SOLVER_NAMES = {"swamp": "SwAMP"}


class Estimate(NamedTuple):
    """Arrays of shape (terms,). ``inclusion`` and ``std`` are NaN where the estimate has none."""

    name: str
    mean: Floats
    inclusion: Floats
    std: Floats
    fit: FitResult | None = None


def read_estimate(source: Any, data: Observations, name: str | None = None) -> Estimate:
    """From a fitted model, an `Exact`, or the coefficients of the raw monomials."""
    fit, size = get_fit_result(source), len(data.basis)
    inclusion = std = unknown = np.full(size, np.nan)
    if fit is not None:
        if not _has_same_terms(fit, data):
            raise ValueError(
                f"The model and the draws have different terms: {fit.basis} against {data.basis}."
            )
        solver = _SOLVER_NAMES.get(fit.solver, fit.solver.upper())
        label = solver if name is None or name.upper() == solver.upper() else f"{name} ({solver})"
        mean, origin = fit.coef, fit.features.origin
        if not isinstance(fit.prior, SoftThreshold):
            inclusion, std = fit.inclusion, fit.coef_std
    elif isinstance(source, Exact):
        label, mean, origin = name or "enumeration", source.centered_coef, source.origin
        inclusion, std = source.inclusion, source.centered_coef_std
    elif hasattr(source, "fit"):
        raise ValueError("Pass a fitted AMPRegressor, or an array of raw coefficients.")
    else:
        label, mean, origin = (name or "the estimate", np.asarray(source, float), 0 * data.origin)
    if mean.shape != (size,):
        raise ValueError(
            f"Expected {size} coefficients, in the order of model.coef_ and without the "
            f"intercept, but got the shape {mean.shape}."
        )
    if not np.isfinite(mean).all():
        raise ValueError(f"The coefficients of {label} are not all finite.")
    if data.basis.is_polynomial and (origin != data.origin).any():
        # Moving the origin mixes every term into the shorter ones, whose variance is then unknown.
        mean, _ = data.basis.to_raw(mean, np.zeros(()), origin - data.origin)
        inclusion = std = unknown
    return Estimate(label, mean, inclusion, std, fit)


def _has_same_terms(fit: FitResult, data: Observations) -> bool:
    """Monomials can be moved to another origin. Other terms must be the same functions."""
    if type(fit.basis) is not type(data.basis) or len(fit.basis) != len(data.basis):
        return False
    if data.basis.is_polynomial:
        return fit.basis == data.basis
    rows, columns = next(data.iterate_blocks())
    standardized = (data.features[rows] + data.origin - fit.features.origin) / fit.features.scale
    scale = fit.basis.get_term_scale(fit.features.scale)
    return np.allclose(fit.basis.compute_columns(standardized) * scale, columns)
