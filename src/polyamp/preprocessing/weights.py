"""From row weights and repeated rows to the observations that each row counts for.

A continuous target never repeats by chance, so a model would take exact copies, or large weights,
for data without noise. Copies are therefore merged, and the weights are scaled to Kish's effective
sample size. Only a table of discrete features and targets has counts that are real observations.
"""

from functools import cached_property
from math import ceil
from typing import Any, Literal, NamedTuple

import numpy as np

from polyamp.arrays import Flags, Floats, Ints, is_dask, split_rows
from polyamp.rowwise import (
    distribute_rows,
    is_distributed,
    map_rows,
    merge_blocks,
    reduce_rows,
    split_block,
)

WEIGHT_TYPES = ("auto", "frequency", "relative")

_MIN_SIZE, _MAX_SIZE = 2, 1e18  # observations: a variance needs two, and float64 counts the rest
_MIN_REPLICATES = 5  # mean copies of a row; accidental joins and bootstrap samples make fewer
_MIN_SINGLE_FRACTION = 0.2  # of distinct rows; survey weights leave fewer with the least count
_MAX_SAMPLED_ROWS = 5000  # enough to tell a discrete feature from a continuous one
_MAX_FACTOR_LEVELS = 4  # a feature with so few values is discrete, however few the rows

_MAX_FACTORIAL_CELLS = 1e6  # more distinct rows show by themselves that there is no noise
_MAX_SORTED_ROWS = 2**23  # 64 MB of a distributed vector, which one worker sorts at a time


class RowWeights(NamedTuple):
    """Arrays of shape (rows,).

    Attributes
    ----------
    count : array
        The observations that each row counts for; zero for a copy that was merged.
    source : integer array or None
        The row that each was merged into, or the row itself. None if no row was merged.
        On a cluster it is one block.
    weight_type : {"frequency", "relative"}
    """

    count: Floats  # type: ignore[assignment]
    source: Ints | None
    weight_type: Literal["frequency", "relative"]

    def restore_copies(self, values: Any) -> Any:
        """``values`` with each copy's taken from its source. From a cluster it is a Dask array."""
        if self.source is not None and len(values):
            values = split_block(map_rows(np.take, *merge_blocks(values), self.source), values)
        return values.to_dask_array() if is_distributed(values) else values


def resolve_weights(
    X: Any, y: Floats, weight: Floats, weight_type: str = "auto", is_discrete: bool = False
) -> RowWeights:
    """Interpret validated weights, and rows that are equal in features and target.

    ``is_discrete`` says that the target is a class or a count.
    """
    if weight_type not in WEIGHT_TYPES:
        choices = ", ".join(map(repr, WEIGHT_TYPES))
        raise ValueError(f"weight_type must be one of {choices}, not {weight_type!r}.")
    if weight_type == "frequency":
        return RowWeights(_check_frequencies(weight), None, "frequency")
    merged, source, is_used = weight / weight.max(), None, weight > 0
    if is_uniform := (merged[is_used] == 1).all():
        weight = merged  # one weight for all rows is a scale, whatever the table holds
    if _has_duplicates(y[is_used], len(y)):
        feature_hash = map_rows(_hash_rows, distribute_rows(X, X))
        row_hash = map_rows(_hash_with_target, feature_hash, y)
        is_whole = weight_type == "auto" and (weight % 1 == 0).all() and weight.sum() < _MAX_SIZE
        # Without copies or counts above 1 there is nothing to merge, and so no need for one
        # worker to hold all rows.
        if is_whole and is_uniform and not _has_duplicates(row_hash[is_used], len(y)):
            if is_discrete and _has_discrete_features(X, _find_lowest_rows(row_hash, is_used)):
                return RowWeights(weight, None, "frequency")
        elif is_whole or _has_duplicates(row_hash[is_used], len(y)):
            groups = map_rows(_RowGroups, *merge_blocks(row_hash, feature_hash, y, weight))
            source = map_rows(_RowGroups.find_sources, groups)
            if is_whole and _has_frequencies(X, groups, is_discrete):
                frequency = map_rows(_RowGroups.compute_frequencies, groups)
                return RowWeights(split_block(frequency, y), source, "frequency")
            if is_whole and _is_replicated_design(X, groups):
                return RowWeights(weight, None, "frequency")
            merged = split_block(map_rows(np.bincount, source, *merge_blocks(merged), len(y)), y)
    if is_used.sum() < _MIN_SIZE:
        raise ValueError("Only 1 row has a positive sample_weight: a fit needs at least 2 rows.")
    total = merged.sum()
    return RowWeights(
        merged * max(total / (merged @ merged), _MIN_SIZE / total), source, "relative"
    )


class _RowGroups:
    """The sets of equal rows of positive weight, in order of their hashes."""

    def __init__(self, row_hash: Ints, feature_hash: Ints, y: Floats, weight: Floats) -> None:
        self.feature_hash, self.y, self.weight = feature_hash, y, weight
        self.used = np.flatnonzero(weight)
        _, first, self.inverse = np.unique(
            row_hash[self.used], return_index=True, return_inverse=True
        )
        self.first = self.used[first]

    @cached_property
    def count(self) -> Ints:
        """Each set's observations, if the weights are whole numbers."""
        count = np.bincount(self.inverse, self.weight[self.used]).astype(np.int64)
        # Most rows having one count, which divides the others, is a scale on all weights.
        divisor = np.gcd.reduce(count)
        return count // divisor if np.mean(count == divisor) > 0.5 else count

    def find_sources(self) -> Ints:
        """The first row of each row's set."""
        source = np.arange(len(self.y))
        source[self.used] = self.first[self.inverse]
        return source

    def compute_frequencies(self) -> Floats:
        """Each set's count at its first row, and zero at the other rows."""
        return np.bincount(self.first, self.count, len(self.y))

    def has_chance_repeats(self) -> bool:
        """Whether most repeats are of rows whose features and target other rows have too."""
        repeats = self.count - 1.0

        def count_shared(values: Ints | Floats) -> float:
            _, inverse, sizes = np.unique(
                values[self.first], return_inverse=True, return_counts=True
            )
            return float(repeats @ (sizes[inverse] > 1))

        shared = min(count_shared(self.feature_hash), count_shared(self.y))
        return shared > float(repeats.sum()) / 2

    def is_replicated(self) -> bool:
        """Whether rows have many copies, and equal features always have equal targets."""
        has_copies = len(self.used) >= _MIN_REPLICATES * len(self.first)
        return has_copies and len(np.unique(self.feature_hash[self.first])) == len(self.first)


def _has_frequencies(X: Any, groups: _RowGroups, is_discrete: bool) -> bool:
    """Whether the copies and whole-number weights are real observations."""
    single_fraction, index = reduce_rows(
        lambda groups: (np.mean(groups.count == 1), groups.first[:_MAX_SAMPLED_ROWS]), groups
    )
    # Where a class is rare or certain, rows of equal features seldom differ in it.
    is_unweighted = is_discrete and single_fraction > _MIN_SINGLE_FRACTION
    if is_unweighted and _has_discrete_features(X, index):
        return True
    return reduce_rows(_RowGroups.has_chance_repeats, groups)


def _is_replicated_design(X: Any, groups: _RowGroups) -> bool:
    """Whether the rows are replicates of a factorial design, without noise."""
    max_rows = _MAX_FACTORIAL_CELLS / X.shape[1]
    index = reduce_rows(
        lambda groups: (
            groups.first if len(groups.first) <= max_rows and groups.is_replicated() else None
        ),
        groups,
    )
    return index is not None and _is_factorial(_take_rows(X, index))


def _has_duplicates(values: Any, row_count: int) -> bool:
    """Whether two of up to ``row_count`` values are equal."""
    if reduce_rows(_has_equal_values, values, combine=np.logical_or):
        return True
    if not is_distributed(values):
        return False
    count = ceil(row_count / _MAX_SORTED_ROWS)
    partition = map_rows(lambda part: _hash_rows(part[:, None] * 1.0) % count, values)
    return any(
        reduce_rows(_has_equal_values, *merge_blocks(values[partition == index]))
        for index in range(count)
    )


def _has_equal_values(values: Floats) -> bool:
    values = np.sort(values)
    return bool((values[1:] == values[:-1]).any())


def _find_lowest_rows(row_hash: Ints, is_used: Flags) -> Flags:
    """A sample of distinct rows: the `_MAX_SAMPLED_ROWS` used ones of lowest hash."""

    def select_lowest(*hashes: Ints) -> Ints:
        return np.sort(np.concatenate(hashes))[:_MAX_SAMPLED_ROWS]

    lowest = reduce_rows(select_lowest, row_hash[is_used], combine=select_lowest)
    return is_used & (row_hash <= lowest[-1])


def _take_rows(X: Any, index: Any) -> Floats:
    """The rows at an index array or a mask, on the client. They may come in any order."""
    if not is_dask(X):
        return X[index]
    if is_distributed(index):
        return np.asarray(distribute_rows(X, X)[index])
    return X[np.sort(index)].compute()


def _check_frequencies(weight: Floats) -> Floats:
    if not _MIN_SIZE <= weight.sum() <= _MAX_SIZE:
        raise ValueError(
            f"sample_weight sums to {weight.sum():.3g}, which is too "
            f"{'few' if weight.sum() < _MIN_SIZE else 'many'} rows for weight_type='frequency'. "
            "Scale it to the number of observations, or use weight_type='relative'."
        )
    return weight


def _has_discrete_features(X: Any, index: Any) -> bool:
    """Whether every feature's values recur among the distinct rows at ``index``."""
    sample = _take_rows(X, index)
    level_count = max(len(np.unique(column)) for column in sample.T)
    return level_count <= max(_MAX_FACTOR_LEVELS, len(sample) / 2)


def _is_factorial(X: Floats) -> bool:
    """Whether these distinct rows fill a good part of a grid of discrete features.

    Rows then repeat by design, and equal targets show that there is no noise.
    """
    sizes = [np.unique(column, return_counts=True)[1] for column in X.T]
    n_rows = X.shape[0]
    if max(map(len, sizes)) > max(_MAX_FACTOR_LEVELS, n_rows / 2):
        return False
    # The other rows that would equal a given one if the features were independent.
    return bool(n_rows * np.prod([np.square(size / n_rows).sum() for size in sizes]) > 0.25)


def _hash_with_target(feature_hash: Ints, y: Floats) -> Ints:
    return feature_hash ^ _mix_bits(_hash_rows(y[:, None]))


def _hash_rows(X: Floats) -> Ints:
    """A 64-bit hash of each row. Integer sums, unlike BLAS's, are the same wherever a row is."""
    salt = _mix_bits(np.arange(1, X.shape[1] + 1, dtype=np.uint64))
    hashes = np.empty(len(X), np.uint64)
    for rows in split_rows(*X.shape):
        canonical = np.where(np.isnan(X[rows]), np.inf, X[rows] + 0.0)  # one NaN, and one zero
        hashes[rows] = _mix_bits(canonical.view(np.uint64) + salt).sum(axis=1)
    return hashes


def _mix_bits(bits: Ints) -> Ints:
    """A bijection of 64-bit words, in which every input bit affects every output bit."""
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(32))
