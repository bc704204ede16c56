"""Sobol indices of the fitted function, with their posterior uncertainty."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import qmc

from polyamp.arrays import Floats, split_rows
from polyamp.bases import MonomialBasis, OrthogonalBasis
from polyamp.bases.recurrence import discretize_distribution, get_quantile_functions
from polyamp.errors import suggest_name
from polyamp.inspection.anova import Marginal, PolynomialAnova, VarianceParts
from polyamp.inspection.columns import InputColumn, get_fit, list_input_columns, read_rows
from polyamp.posterior.extrapolation import control_extrapolation
from polyamp.posterior.result import FitResult

_DRAW_COUNT = 128  # gives a standard deviation to 6%
_MAX_DRAWN_VALUES = 2**23  # coefficients in one batch of draws: 64 MB
_SAMPLE_SIZE = 8192  # quasi-random points, for an error of about 0.002 in an index


def compute_sobol_indices(
    model: Any,
    distributions: Sequence[Any] | Mapping[str, Any] | None = None,
    *,
    X: Any = None,
) -> pd.DataFrame:
    """The fractions of the fitted function's variance that each input accounts for.

    Inputs are taken as independent. For a polynomial basis the indices are exact, unless the
    distributions reach so far past the training rows that extrapolation control applies. Then, and
    for other bases, they are estimated by quasi-Monte Carlo.

    Parameters
    ----------
    model : fitted estimator
    distributions : sequence, or mapping from column name, of scipy.stats distributions
    X : data frame or array
        A column without a distribution has that of its values in ``X``.

    Returns
    -------
    pandas.DataFrame
        By column: ``first_order``, the fraction that it explains alone; ``total``, with all its
        interactions; and ``first_order_std`` and ``total_std``, the root mean square difference
        between those and the indices of functions drawn from the posterior.
    """
    fit = get_fit(model)
    columns = list_input_columns(fit, model.encoding_)
    given = _match_distributions(columns, distributions, X is not None)
    rows = None if X is None else read_rows(model, X)
    marginals = [_build_marginal(fit, *pair, rows) for pair in zip(columns, given, strict=True)]
    bound = fit.max_predictive_variance if model.extrapolation != "polynomial" else np.inf
    parts = _decompose_exactly(fit, marginals, bound)
    if parts is None:
        first, second = _sample_inputs(fit, marginals, given)
        parts = _decompose_by_sampling(fit, first, second, marginals, bound)
    indices = np.array([parts.first_order, parts.total]) / (parts.variance + 1e-300)
    estimate = indices[..., 0].clip(0, 1)
    std = np.sqrt(np.mean((indices[..., 1:] - indices[..., :1]) ** 2, axis=-1))
    return pd.DataFrame(
        np.vstack([estimate, std]).T,
        pd.Index([one.column.name for one in columns], name="feature"),
        ["first_order", "total", "first_order_std", "total_std"],
    )


def _match_distributions(
    columns: list[InputColumn], distributions: Any, has_rows: bool
) -> list[Any]:
    """Each column's distribution, or None where ``X`` gives it."""
    names = [one.column.name for one in columns]
    if distributions is None or isinstance(distributions, Mapping):
        for name in (distributions or {}).keys() - set(names):
            hint = suggest_name(str(name), names)
            raise ValueError(f"distributions names {name!r}, which is not a column.{hint}")
        distributions = [(distributions or {}).get(name) for name in names]
    if not isinstance(distributions, Sequence):
        raise TypeError(
            "distributions must be a list with one scipy.stats distribution for each column, not a "
            f"{type(distributions).__name__}. To use the distribution of rows, pass X=rows."
        )
    if len(distributions) != len(names):
        raise ValueError(
            f"distributions has {len(distributions)} entries, and the model {len(names)} columns."
        )
    for one, name, distribution in zip(columns, names, distributions, strict=True):
        if distribution is None and not has_rows:
            raise ValueError(f"Column {name!r} has no distribution. Pass distributions, or X=rows.")
        if distribution is not None and one.column.kind == "text":
            raise ValueError(f"Column {name!r} holds text: its distribution must come from X=rows.")
    return list(distributions)


def _build_marginal(
    fit: FitResult, column: InputColumn, distribution: Any, rows: Floats | None
) -> Marginal:
    features = column.features
    if distribution is None:
        assert rows is not None
        nodes, count = np.unique(rows[:, features], axis=0, return_counts=True)
        weight = count / count.sum()
    else:
        values, weight = discretize_distribution(distribution)
        nodes = values[:, None]
    origin, scale = fit.features.origin[features], fit.features.scale[features]
    return Marginal(features, (nodes - origin) / scale, weight)


def _decompose_exactly(
    fit: FitResult, marginals: list[Marginal], bound: float
) -> VarianceParts | None:
    """The parts for the posterior mean and then for draws, or None if they are not exact."""
    if not isinstance(fit.basis, MonomialBasis | OrthogonalBasis):
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        anova, mean = PolynomialAnova(fit.basis, marginals), fit.standardized_coef[:, None]
        if not anova.has_finite_moments:
            return None
        rng, size = (
            np.random.default_rng(0),
            min(max(_MAX_DRAWN_VALUES // len(mean), 1), _DRAW_COUNT),
        )
        parts, uncertainty = [anova.decompose_variance(mean)], []
        for _ in range(_DRAW_COUNT // size):
            deviations = fit.covariance.draw_deviations(size, rng)
            parts.append(anova.decompose_variance(mean + deviations))
            uncertainty.append(anova.decompose_variance(deviations).variance)
    if not np.mean(uncertainty) <= bound:
        return None
    return VarianceParts(*(np.concatenate(part, axis=-1) for part in zip(*parts, strict=True)))


def _sample_inputs(fit: FitResult, marginals: list[Marginal], distributions: list[Any]) -> Floats:
    """Two independent samples of standardized rows, shape (2, rows, features)."""
    points = qmc.Sobol(2 * len(marginals), bits=52, rng=0).random(_SAMPLE_SIZE)
    points = points.T.reshape(2, len(marginals), -1).swapaxes(0, 1)
    Z = np.empty((2, _SAMPLE_SIZE, fit.basis.n_features))
    for (features, nodes, weight), law, uniform in zip(
        marginals, distributions, points, strict=True
    ):
        if law is None:
            Z[..., features] = nodes[np.searchsorted(weight.cumsum()[:-1], uniform)]
        else:
            values = get_quantile_functions(law)[0](uniform[..., None])
            Z[..., features] = (values - fit.features.origin[features]) / fit.features.scale[
                features
            ]
    return Z


def _decompose_by_sampling(
    fit: FitResult, first: Floats, second: Floats, marginals: list[Marginal], bound: float
) -> VarianceParts:
    """Saltelli's estimator of first-order variances, and Jansen's of total ones."""
    deviations = fit.covariance.draw_deviations(_DRAW_COUNT, np.random.default_rng(0))
    coef = np.column_stack([fit.standardized_coef, deviations])
    offset = np.append(fit.intercept, -fit.covariance.center @ deviations)

    def evaluate_functions(Z: Floats) -> Floats:
        parts = split_rows(len(Z), len(coef))
        values = np.vstack([fit.basis.compute_columns(Z[rows]) @ coef for rows in parts]) + offset
        variance = np.mean(values[:, 1:] ** 2, axis=1)
        if (far := variance > bound).any():
            # The held value: a continued trend at a few far points would dominate every variance.
            _, values[far, 0] = control_extrapolation(fit, Z[far], values[far, 0], variance[far])
            values[far, 1:] *= np.sqrt(bound / variance[far, None])
        values[:, 1:] += values[:, :1]
        return values

    base, other = evaluate_functions(first), evaluate_functions(second)
    both = np.vstack([base, other])
    centered, first_order, total = other - both.mean(axis=0), [], []
    for features, _, _ in marginals:
        hybrid = first.copy()
        hybrid[:, features] = second[:, features]
        change = evaluate_functions(hybrid) - base
        total.append(np.mean(change**2, axis=0) / 2)
        first_order.append(np.minimum(np.mean(centered * change, axis=0), total[-1]))
    return VarianceParts(np.array(first_order), np.array(total), both.var(axis=0))
