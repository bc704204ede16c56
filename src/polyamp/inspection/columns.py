"""The user's columns and levels, in terms of a model's features."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from polyamp.arrays import Floats, Ints
from polyamp.errors import suggest_name
from polyamp.posterior.contributions import get_contributions
from polyamp.posterior.result import FitResult
from polyamp.preprocessing.encoding.records import Column, Encoding
from polyamp.preprocessing.validation import validate_features

_DAY, _EPOCH = pd.Timedelta(days=1), pd.Timestamp(0)
_GRID_QUANTILES = (0.01, 0.99)  # a few outlying values would leave most of a grid without data


@dataclass(frozen=True)
class InputColumn:
    """A column of the user's table, and the indices of the features that it became."""

    column: Column
    features: Ints

    @property
    def levels(self) -> list[str]:
        """The levels of a text column."""
        return [*self.column.levels, *["(other)"] * self.column.pooled]

    def make_grid(self, X: Floats, size: int) -> Any:
        """All levels; or the distinct values, if they are few; or evenly spaced values."""
        if self.column.kind == "text":
            return np.array(self.levels, dtype=object)
        values = X[:, self.features[0]]
        grid = np.unique(values)
        if len(grid) > size:
            low, high = np.quantile(values, _GRID_QUANTILES)
            grid = (
                np.linspace(low, high, size) if low < high else np.linspace(grid[0], grid[-1], size)
            )
        return (
            (_EPOCH + grid * _DAY).astype("datetime64[s]") if self.column.kind == "date" else grid
        )

    def encode_values(self, values: Sequence[Any]) -> Floats:
        """The features at each value, shape (values, features)."""
        name = self.column.name
        if self.column.kind == "text":
            for value in map(str, values):
                if value not in self.levels:
                    hint = suggest_name(value, self.levels)
                    raise ValueError(f"Column {name!r} has no level {value!r}.{hint}")
            index = [self.levels.index(str(value)) for value in values]
            return np.eye(len(self.levels))[index, -len(self.features) :]
        try:
            if self.column.kind == "date":
                values = (pd.to_datetime(list(values), utc=True).tz_localize(None) - _EPOCH) / _DAY
            return np.asarray_chkfinite(values, dtype=float).reshape(len(values), 1)
        except (TypeError, ValueError) as error:
            raise ValueError(f"Column {name!r} takes finite {self.column.kind}s: {error}") from None


def get_fit(model: Any) -> FitResult:
    """The result of a fitted estimator that has one function."""
    check_is_fitted(model)
    if not isinstance(fit := getattr(model, "fit_", None), FitResult):
        raise ValueError(
            f"Pass a polyamp estimator with one target, not this {type(model).__name__}. "
            "One with several targets or classes holds them in estimators_."
        )
    return fit


def read_rows(model: Any, X: Any) -> Floats:
    """The model's features at these rows, with missing values imputed."""
    return get_fit(model).features.impute_missing(np.asarray(validate_features(model, X, False)))


def list_input_columns(fit: FitResult, encoding: Encoding | None) -> list[InputColumn]:
    """The columns that a model reads."""
    columns = encoding.columns if encoding else [Column(name) for name in fit.features.names]
    sizes = [len(column.features) for column in columns]
    indices = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    return list(map(InputColumn, columns, indices, strict=True))


def rank_columns(fit: FitResult, columns: list[InputColumn]) -> list[tuple[InputColumn, float]]:
    """The columns with their shares of the fitted function's variance, the largest first."""
    importances = get_contributions(fit).importances
    shares = [(one, float(importances[one.features].sum())) for one in columns]
    return sorted(shares, key=lambda pair: -pair[1])


def find_input_column(model: Any, key: str | int) -> InputColumn:
    """The column that has this name, or this position in the training table."""
    columns = {one.column.name: one for one in list_input_columns(get_fit(model), model.encoding_)}
    labels = getattr(model, "feature_names_in_", list(columns))
    if isinstance(key, Integral) and -len(labels) <= int(key) < len(labels):
        key = labels[int(key)]
    if key not in columns:
        raise ValueError(f"The model has no column {key!r}.{suggest_name(str(key), columns)}")
    return columns[str(key)]
