"""Effects, contrasts and the mean function, with credible intervals.

Each is a linear function of the coefficients, so its variance follows from their covariance.
"""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import stdtrit

from polyamp.arrays import Floats, Ints, split_rows
from polyamp.errors import check_level
from polyamp.inspection.columns import InputColumn, find_input_column, get_fit, read_rows
from polyamp.posterior.prediction import compute_fitted_values
from polyamp.posterior.result import FitResult
from polyamp.preprocessing.validation import validate_features

_GRID_SIZES = {1: 50, 2: 20}  # points a column, for a curve and for a surface
_MAX_TERM_EVALUATIONS = 1e8  # a few seconds; past it, interactions are averaged over a sample
_MIN_SAMPLE_SIZE = 200  # rows


def compute_effect(
    model: Any,
    X: Any,
    feature: str | int | Sequence[str | int],
    *,
    grid: Sequence[Any] | Mapping[str, Sequence[Any]] | None = None,
    level: float = 0.9,
    centered: bool = False,
) -> xr.Dataset:
    """The partial dependence of the fitted value on one column, or on two.

    At each point of the grid, the column is set to that value in every row of ``X``, and the fitted
    values are averaged. For a classifier or a count, they are log odds or log rates.

    Parameters
    ----------
    model : fitted estimator
    X : data frame or array
        The rows to average over, usually the training rows.
    feature : str, int, or a pair of them
        A column's name or position.
    grid : sequence, or mapping from column name to sequence, optional
        By default all levels, or values between the 1st and 99th percentile of ``X``.
    level : float
        The probability of the pointwise credible band.
    centered : bool
        Subtract the average fitted value of ``X``, and its uncertainty with it.

    Returns
    -------
    xarray.Dataset
        ``mean``, ``std``, ``lower`` and ``upper``, with one dimension for each column.
    """
    keys: Any = feature if isinstance(feature, list | tuple) else [feature]
    columns = [find_input_column(model, key) for key in keys]
    names = [one.column.name for one in columns]
    if len(set(names)) != len(names) or len(names) not in _GRID_SIZES:
        raise ValueError(f"feature must be one column or two different ones, not {feature!r}.")
    if not isinstance(grid, Mapping):
        grid = {} if grid is None else dict.fromkeys(names, grid)
    if unknown := grid.keys() - set(names):
        raise ValueError(f"grid names {sorted(unknown)}, and feature is {names}.")
    rows = read_rows(model, X)
    return compute_partial_dependence(get_fit(model), rows, columns, grid, level, centered)


def compute_partial_dependence(
    fit: FitResult,
    rows: Floats,
    columns: Sequence[InputColumn],
    grid: Mapping[str, Sequence[Any]] | None = None,
    level: float = 0.9,
    centered: bool = False,
) -> xr.Dataset:
    """`compute_effect` on encoded, complete rows."""
    names, size = [one.column.name for one in columns], _GRID_SIZES[len(columns)]
    grids = [
        list(grid[name]) if grid and name in grid else one.make_grid(rows, size)
        for name, one in zip(names, columns, strict=True)
    ]
    encoded = (one.encode_values(values) for one, values in zip(columns, grids, strict=True))
    points = np.array([np.concatenate(point) for point in product(*encoded)])
    features = np.concatenate([one.features for one in columns])
    average, change = _average_columns(fit, rows, features, points)
    summary = _summarize_functional(fit, change + (0 if centered else average), not centered, level)
    # A column may be called like one of the variables.
    dims = [f"{name}_value" if name in summary else name for name in names]
    shape = [len(values) for values in grids]
    return xr.Dataset(
        {key: (dims, values.reshape(shape)) for key, values in summary.items()},
        dict(zip(dims, grids, strict=True)),
        {
            "level": level,
            "scale": "fitted value" if fit.likelihood.is_additive else "linear predictor",
        },
    )


def compute_contrast(
    model: Any, X: Any, feature: str | int, value: Any, reference: Any, *, level: float = 0.9
) -> pd.Series:
    """The average change in the fitted value when a column goes from ``reference`` to ``value``.

    The other parameters are those of `compute_effect`.

    Returns
    -------
    pandas.Series
        ``mean``, ``std``, ``lower`` and ``upper``.
    """
    fit, column = get_fit(model), find_input_column(model, feature)
    points = column.encode_values([value, reference])
    _, change = _average_columns(fit, read_rows(model, X), column.features, points)
    summary = _summarize_functional(fit, change[:1] - change[1:], False, level)
    return pd.DataFrame(summary).iloc[0].rename(f"{column.column.name}: {value} - {reference}")


def compute_mean_interval(model: Any, X: Any, *, level: float = 0.9) -> pd.DataFrame:
    """Credible intervals for the expected target at each row, without the noise.

    Returns
    -------
    pandas.DataFrame
        ``mean``, ``std``, ``lower`` and ``upper`` by row: probabilities for a classifier.
    """
    fit, rows = get_fit(model), np.asarray(validate_features(model, X, reset=False))
    fitted = compute_fitted_values(fit, rows, hold=model.extrapolation != "polynomial")
    variance = fitted.variance + fitted.imputation_variance
    std, quantile = np.sqrt(variance), _get_quantile(fit, level)

    def compute_response(mean: Floats, variance: Floats | float = 0.0) -> Floats:
        return fit.likelihood.compute_predictive_moments(mean, np.zeros(len(mean)) + variance)[0]

    summary = {
        "mean": compute_response(fitted.mean, variance),
        "std": (compute_response(fitted.mean + std) - compute_response(fitted.mean - std)) / 2,
        "lower": compute_response(fitted.lowest_mean - quantile * std),
        "upper": compute_response(fitted.highest_mean + quantile * std),
    }
    return pd.DataFrame(summary, X.index if isinstance(X, pd.DataFrame) else None)


def _average_columns(
    fit: FitResult, X: Floats, features: Ints, points: Floats
) -> tuple[Floats, Floats]:
    """The terms' means over the rows, and their change when ``features`` are set to each point."""
    basis, Z = fit.basis, fit.features.standardize_rows(X)
    points = (points - fit.features.origin[features]) / fit.features.scale[features]

    def compute_means(rows: Floats, index: Ints) -> Floats:
        total = np.zeros(len(index))
        for part in split_rows(len(rows), len(index)):
            total += basis.compute_columns(rows[part], index).sum(axis=0)
        return total / len(rows)

    average, change = compute_means(Z, np.arange(len(basis))), np.zeros((len(points), len(basis)))
    is_set = np.isin(basis.factors, features)
    is_main = (is_set | (basis.factors == basis.n_features)).all(axis=1)
    main, shared = np.flatnonzero(is_main), np.flatnonzero(is_set.any(axis=1) & ~is_main)
    rows = np.repeat(Z[:1], len(points), axis=0)
    rows[:, features] = points
    change[:, main] = basis.compute_columns(rows, main) - average[main]
    if len(shared):
        size = max(int(_MAX_TERM_EVALUATIONS / len(points) / len(shared)), _MIN_SAMPLE_SIZE)
        rows = Z[np.random.default_rng(0).permutation(len(Z))[:size]]
        sample_average = compute_means(rows, shared)
        for point, row in zip(points, change, strict=True):
            rows[:, features] = point
            row[shared] = compute_means(rows, shared) - sample_average
    return average, change


def _summarize_functional(
    fit: FitResult, weights: Floats, with_intercept: bool, level: float
) -> dict[str, Floats]:
    """The posterior of ``weights @ coef``, plus the intercept if that is asked for."""
    covariance = fit.covariance
    mean = weights @ fit.standardized_coef + with_intercept * fit.intercept
    variance = covariance.compute_quadratic_form(weights - with_intercept * covariance.center)
    std = np.sqrt(variance + with_intercept * covariance.level)
    half_width = _get_quantile(fit, level) * std
    return {"mean": mean, "std": std, "lower": mean - half_width, "upper": mean + half_width}


def _get_quantile(fit: FitResult, level: float) -> float:
    """Student's quantile where the noise was estimated, and else the Gaussian one."""
    check_level(level)
    dof = np.inf
    if fit.noise_learned and fit.likelihood.is_additive:
        n_rows = fit.noise_variance / fit.covariance.level
        # A prior without a spike includes all terms, and spends far fewer degrees of freedom.
        dof = max(n_rows - 1 - fit.inclusion.sum(), n_rows / 4, 1)
    return float(stdtrit(dof, (1 + level) / 2))
