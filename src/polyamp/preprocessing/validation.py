"""The one place where users' arrays are validated, for the estimators and the reference."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from polyamp.arrays import Floats, is_dask
from polyamp.likelihoods import Likelihood
from polyamp.rowwise import distribute_rows, map_rows

# Within these bounds, sums of squares and their reciprocals stay inside float64.
_MAX_TARGET, _MIN_TARGET_RANGE = 1e100, 1e-40
_MIN_ZERO_FRACTION = 0.2  # with so many zero counts, Gaussian intervals reach well below zero


def get_feature_names(estimator: Any) -> list[str]:
    """The encoded features' names, the training frame's column names, or ``x0``, ``x1``, ..."""
    if estimator.encoding_ is not None:
        return list(estimator.encoding_.feature_names)
    return resolve_names(getattr(estimator, "feature_names_in_", ()), estimator.n_features_in_)


def validate_features(estimator: Any, X: Any, reset: bool) -> Any:
    """`encode_columns` and `convert_features`, with scikit-learn's checks of names and number.

    With ``reset``, it learns the estimator's ``encoding_``, which is None if all is numeric.
    """
    if reset:
        estimator.encoding_ = None
        if _find_non_numeric_columns(X):
            from polyamp.preprocessing.encoding.frames import learn_encoding

            estimator.encoding_ = learn_encoding(X, resolve_names(X.columns, X.shape[1]))
    encoded = encode_columns(estimator, X)
    converted = convert_features(encoded)
    # A model of a table file has its encoded features as scikit-learn's inputs.
    has_raw_inputs = estimator.encoding_ is not None and estimator.encoding_.input_names
    if reset or encoded is not X or not has_raw_inputs:
        validate_data(
            estimator, X if has_raw_inputs else encoded, reset=reset, skip_check_array=True
        )
    return converted


def encode_columns(estimator: Any, X: Any) -> Any:
    """The user's columns as a frame of the model's features, or ``X`` if it needs no encoding."""
    encoding, labels = getattr(estimator, "encoding_", None), list(getattr(X, "columns", ()))
    if encoding is None:
        return X
    has_features = set(encoding.feature_names) <= set(labels)
    has_columns = {column.name for column in encoding.columns} <= set(labels)
    if has_features and not has_columns:
        return X
    if not encoding.input_names and (
        not has_columns or (has_features and not _find_non_numeric_columns(X))
    ):
        return X
    import pandas as pd

    from polyamp.preprocessing.encoding.frames import apply_encoding

    if not labels or not all(isinstance(label, str) for label in labels):
        X = X if labels else pd.DataFrame(np.asarray(X)).infer_objects()
        labels = list(encoding.input_names)
        if X.shape[1] != len(labels):
            raise ValueError(
                f"X has {X.shape[1]} columns, and the training frame had {len(labels)}."
            )
    return apply_encoding(encoding, X, labels)


def convert_features(X: Any) -> Any:
    """``X`` in float64, with NaN for missing and masked values, and no infinities.

    A Dask array stays one, and each block is validated as it is read.
    """
    if is_dask(X):
        if X.ndim != 2 or np.isnan(X.shape).any():
            raise ValueError(
                "A Dask array must have two dimensions and known sizes: see compute_chunk_sizes()."
            )
        # Filtering rows can leave empty chunks.
        chunks = tuple(size for size in X.chunks[0] if size) or (0,)
        return X.rechunk({0: chunks, 1: -1}).map_blocks(_convert_block, meta=np.zeros((0, 0)))
    for column in _find_non_numeric_columns(X):
        if not _is_numeric(column):
            raise ValueError(
                f"Column {column.name!r} holds {column.dtype} values, not numbers. Only a model "
                "that was fitted on such a column can encode it."
            )
    values = check_array(_fill_masked(X), dtype=np.float64, ensure_all_finite=False, input_name="X")
    return _check_finite(values, getattr(X, "columns", ()))


def get_target_name(y: Any) -> str:
    """The name of a series; empty for anything else."""
    name = None if is_dask(y) else getattr(y, "name", None)
    return name if isinstance(name, str) else ""


def convert_targets(y: Any, X: Any) -> list[tuple[str, Floats]]:
    """The name and values of one target, or of each column of a table of several."""
    y = resolve_chunk_sizes(y) if is_dask(y) else y
    y = y if y is None or hasattr(y, "shape") else np.asarray(y)
    if y is None or len(y.shape) != 2 or y.shape[1] < 2:
        return [(get_target_name(y), convert_target(y, X))]
    columns = [getattr(y, "iloc", y)[:, index] for index in range(y.shape[1])]
    return [
        (get_target_name(column) or f"y{index}", convert_target(column, X))
        for index, column in enumerate(columns)
    ]


def convert_target(y: Any, X: Any) -> Floats:
    """``y`` as a finite float64 vector, which is on the workers if ``X`` is a Dask array."""
    n_rows = X.shape[0]
    if y is None:
        raise ValueError("The estimator requires y to be passed, but the target y is None.")
    label = f"The target {name!r}" if (name := get_target_name(y)) else "The target y"
    values = _convert_vector(flatten_dask_column(y), label, X)
    values = values if values.ndim == 1 else column_or_1d(values, warn=True)
    if len(values) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {n_rows}, {len(values)}.")
    if not np.isfinite(values).all():
        row = int(np.argmin(np.isfinite(values)))
        cause = "missing (NaN)" if np.isnan(values[row]) else "infinity"
        raise ValueError(f"{label} is {cause} in row {row}, counting from 0.")
    if max(values.max(), -values.min()) > _MAX_TARGET:
        raise ValueError(f"{label} holds values above {_MAX_TARGET:g}. Rescale it.")
    if 0 < np.ptp(values) < _MIN_TARGET_RANGE:
        raise ValueError(f"{label} varies by less than {_MIN_TARGET_RANGE:g}. Rescale it.")
    return distribute_rows(values, X)


def convert_weights(sample_weight: Any, X: Any) -> Floats:
    """``sample_weight`` as a finite, non-negative float64 vector; ones if it is None."""
    if (n_rows := X.shape[0]) < 2:
        raise ValueError("1 sample is too few: a fit needs at least 2 rows.")
    if sample_weight is None:
        return distribute_rows(1.0, X) if is_dask(X) else np.ones(n_rows)
    weight = _convert_vector(_repeat_scalar(sample_weight, X), "sample_weight", X)
    if weight.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weight.shape}, and X has {n_rows} rows.")
    is_valid = np.isfinite(weight) & (weight >= 0)
    if not is_valid.all():
        row = int(np.argmin(is_valid))
        raise ValueError(f"sample_weight is {weight[row]} in row {row}. Weights must be 0 or more.")
    if not weight.any():
        raise ValueError("Every sample_weight is zero, so no row is left to fit.")
    return distribute_rows(weight, X)


def convert_exposure(exposure: Any, X: Any, likelihood: Likelihood) -> Floats | None:
    """The log of ``exposure``, which is each row's offset; None if it is None."""
    if exposure is None:
        return None
    if not likelihood.supports_exposure:
        raise ValueError(
            "exposure needs noise='poisson' or 'negative_binomial', and this model has "
            f"{type(likelihood).__name__} noise."
        )
    values, n_rows = _convert_vector(_repeat_scalar(exposure, X), "exposure", X), X.shape[0]
    if values.shape != (n_rows,):
        raise ValueError(f"exposure has shape {values.shape}, and X has {n_rows} rows.")
    if not (is_valid := np.isfinite(values) & (values > 0)).all():
        row = int(np.argmin(is_valid))
        raise ValueError(f"exposure is {values[row]} in row {row}. It must be positive and finite.")
    return distribute_rows(np.log(values), X)


def infer_target_type(y: Floats) -> str:
    """``"binary"`` for two values, ``"count"`` for whole numbers that pile up at 0, or ``""``."""
    low, high = y.min(), y.max()
    if low < high and len(y) > 2 and ((y == low) | (y == high)).all():
        return "binary"
    is_count = low == 0 < high and (y == 0).mean() >= _MIN_ZERO_FRACTION and not (y % 1).any()
    return "count" if is_count else ""


def resolve_names(labels: Sequence[Any], n_features: int) -> list[str]:
    """A frame's column labels if all are strings, otherwise ``x0``, ``x1`` and so on."""
    if len(labels) and all(isinstance(label, str) for label in labels):
        return [str(label) for label in labels]
    return [f"x{index}" for index in range(n_features)]


def resolve_chunk_sizes(values: Any) -> Any:
    """A Dask array with known sizes, which those of a Dask data frame's column are not."""
    return values.copy().compute_chunk_sizes() if np.isnan(values.shape).any() else values


def flatten_dask_column(y: Any) -> Any:
    """A Dask array of one column as a vector, with scikit-learn's warning. Others as they are."""
    if not (is_dask(y) and y.shape[1:] == (1,)):
        return y
    column_or_1d(np.zeros((1, 1)), warn=True)
    return y[:, 0]


def _repeat_scalar(value: Any, X: Any) -> Any:
    if not np.isscalar(value):
        return value
    if not is_dask(X):
        return np.full(X.shape[0], value)
    import dask.array as da

    return da.full(X.shape[0], value, chunks=X.chunks[:1])


def _convert_vector(values: Any, label: str, X: Any = None) -> Floats:
    """``values`` in float64. A Dask vector stays on the workers if it matches a Dask ``X``."""
    if is_dask(values):
        if is_dask(X) and (values := resolve_chunk_sizes(values)).shape == X.shape[:1]:
            return map_rows(_convert_vector, distribute_rows(values, X), label)
        values = values.compute()
    if hasattr(values, "dtype") and not _is_numeric(values):
        raise ValueError(f"{label} holds {values.dtype} values, not numbers.")
    if type(values) is np.ndarray and values.dtype == np.float64 and values.ndim == 1:
        return np.ascontiguousarray(values)
    return check_array(
        _fill_masked(values), ensure_2d=False, dtype=np.float64, ensure_all_finite=False, order="C"
    )


def _fill_masked(values: Any) -> Any:
    """Masked cells as NaN. Conversion alone would take what lies under the mask as data."""
    return values.astype(float).filled(np.nan) if np.ma.is_masked(values) else values


def _find_non_numeric_columns(X: Any) -> list[Any]:
    """The text, date and categorical columns of a pandas or polars frame."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas is not None and isinstance(X, pandas.DataFrame):
        columns = [X.iloc[:, i] for i, dtype in enumerate(X.dtypes) if dtype.kind not in "biuf"]
    elif polars is not None and isinstance(X, polars.DataFrame):
        columns = [column for column in X if not column.dtype.is_numeric()]
    else:
        return []
    categorical = ("category", "Categorical", "Enum")
    return [c for c in columns if str(c.dtype).startswith(categorical) or not _is_numeric(c)]


def _is_numeric(column: Any) -> bool:
    """Dates don't count: they convert in an unstated unit, and a missing one to -9e18."""
    values = np.asarray(column)
    if values.dtype.kind in "OSU":
        try:
            values.astype(float)
        except TypeError, ValueError:
            return getattr(column.dtype, "kind", "O") in "biuf"  # nullable, with missing values
    return values.dtype.kind not in "mM"


def _check_finite(X: Floats, labels: Sequence[Any], first_row: int = 0) -> Floats:
    with np.errstate(all="ignore"):
        if np.isfinite(X.sum()):
            return X
    infinite = np.isinf(X)
    if infinite.any():
        row, column = np.unravel_index(infinite.argmax(), X.shape)
        name = resolve_names(labels, X.shape[1])[column]
        raise ValueError(f"Column {name!r} is infinite in row {first_row + row}, counting from 0.")
    return X


def _convert_block(X: Any, block_info: Any = None) -> Floats:
    values = np.asarray(_fill_masked(X), dtype=float)
    return _check_finite(values, (), block_info[0]["array-location"][0][0])
