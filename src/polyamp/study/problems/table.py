"""Cross-validation: each fold of a table is one problem."""

from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from polyamp.arrays import Floats, Ints
from polyamp.study.problems.base import Problem, corrupt_data


class Data(NamedTuple):
    """A study's table.

    Attributes
    ----------
    X, y, names
        The encoded features, the target, and the features' names.
    frame : data frame or None
        The columns before encoding.
    groups, times : integer arrays or None
        Each row's index among the distinct groups, or among the sorted distinct times.
    classes : tuple
        The labels that 0 and 1 stand for, if the target holds classes.
    """

    X: Floats
    y: Floats
    names: tuple[str, ...]
    frame: Any = None
    groups: Ints | None = None
    times: Ints | None = None
    classes: tuple[Any, ...] = ()


def select_fold(
    data: Data, index: int, *, n_folds: int = 5, missing_fraction: float = 0.0, seed: int = 0
) -> Problem:
    """One split. With ``missing_fraction``, the same values are missing in every fold."""
    from sklearn.utils import _safe_indexing  # public, despite its name

    train, test = _split_rows(data, index, n_folds, seed)
    X = corrupt_data(Problem(data.X, data.y, data.X[:0], np.empty(0)), seed, missing_fraction).X
    problem = Problem(X[train], data.y[train], X[test], data.y[test], names=data.names)
    if missing_fraction or data.frame is None:
        return problem
    return replace(
        problem,
        select_frames=lambda: (_safe_indexing(data.frame, train), _safe_indexing(data.frame, test)),
    )


def _split_rows(data: Data, index: int, n_folds: int, seed: int) -> tuple[Ints, Ints]:
    from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

    if data.times is not None:
        # Distinct times are split, so that rows of one time are never on both sides.
        splits = TimeSeriesSplit(n_folds).split(np.unique(data.times))
        train, test = next(islice(splits, index, None))
        return np.flatnonzero(np.isin(data.times, train)), np.flatnonzero(np.isin(data.times, test))
    splitter = KFold if data.groups is None else GroupKFold
    splits = splitter(n_folds, shuffle=True, random_state=seed).split(data.X, groups=data.groups)
    return next(islice(splits, index, None))
