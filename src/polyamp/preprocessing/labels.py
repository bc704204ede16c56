"""A classifier's labels as indices of classes."""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from polyamp.arrays import Flags, Floats, Ints, is_dask
from polyamp.preprocessing.validation import flatten_dask_column, resolve_chunk_sizes
from polyamp.rowwise import distribute_rows, is_distributed, map_rows, merge_blocks, reduce_rows

MAX_CLASSES = 1000  # each is a fit of its own; a target with more is a measurement or an identifier


def encode_labels(y: Any, weight: Floats) -> tuple[Any, Ints]:
    """The sorted labels of the rows of positive weight, and each row's index among them or -1."""
    import pandas as pd

    if y is None:
        raise ValueError("The estimator requires y to be passed, but the target y is None.")
    if is_dask(y):
        y = flatten_dask_column(resolve_chunk_sizes(y))
        is_aligned = is_distributed(weight) and y.shape == weight.shape
        y = distribute_rows(y, weight) if is_aligned else y.compute()
    labels, is_missing, is_infinite = map_rows(_convert_labels, y, output_count=3)
    if len(labels) != len(weight):
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {len(weight)}, {len(labels)}."
        )
    if is_missing.any():
        row = int(np.argmax(is_missing))
        raise ValueError(f"The target y is missing (NaN) in row {row}, counting from 0.")
    if is_infinite.any():
        raise ValueError("The target y contains infinity, which is no label.")
    labels = distribute_rows(labels, weight)
    try:
        block_classes = map_rows(np.unique, labels[weight > 0])
        classes, class_count = reduce_rows(_list_classes, *merge_blocks(block_classes))
    except TypeError:
        raise ValueError("The target y mixes labels of types that can't be sorted.") from None
    if len(classes) < 2:
        raise ValueError(
            f"The rows to fit hold one class, {classes.tolist()[0]!r}, and a classifier needs two."
        )
    if len(classes) > 2:  # any two values are classes, even 0.5 and 1.5
        # Repeats prevent scikit-learn's warning that most labels are distinct.
        check_classification_targets(np.tile(classes, 2) if is_distributed(labels) else labels)
    if class_count > MAX_CLASSES:
        raise ValueError(
            f"The target y has {class_count:,} classes, and the limit is {MAX_CLASSES:,}. "
            "AMPRegressor fits a numeric target."
        )
    return classes, map_rows(pd.Index(classes).get_indexer, labels)


def _convert_labels(labels: Any) -> tuple[Any, Flags, Flags]:
    """The labels as a vector, which of them are missing, and which are infinite."""
    import pandas as pd

    if np.ma.is_masked(labels):
        labels = np.where(labels.mask, None, labels.data)  # type: ignore[call-overload]
    # NumPy would turn a NaN in a list of strings into the label "nan".
    is_missing = pd.isna(np.asarray(labels, dtype=object if isinstance(labels, list) else None))
    labels = column_or_1d(np.asarray(labels), warn=True)
    is_infinite = np.isinf(labels) if labels.dtype.kind == "f" else np.zeros(len(labels), bool)
    return labels, is_missing, is_infinite


def _list_classes(labels: Any) -> tuple[Any, int]:
    """The first `MAX_CLASSES` distinct labels, and the number of all."""
    classes = np.unique(labels)
    return classes[:MAX_CLASSES], len(classes)
