"""Text columns as indicators: which levels get one, and which level a cell holds."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polyamp.arrays import Ints
from polyamp.preprocessing.encoding.sheet import Cells
from polyamp.preprocessing.encoding.text import index_unique_keys, normalize_text

MAX_LEVELS = 2_000  # indicators are stored densely, so further levels share one
MAX_INDICATOR_CELLS = 2**28  # 2 GiB for one column, which lowers MAX_LEVELS on long tables
_MAX_UNPOOLED_LEVELS = 10  # with so few, even a rare level has its own indicator
_TOP_LEVELS, _MIN_TOP_LEVEL_ROWS = 50, 3  # a few small levels add little to the model's size
_MIN_LEVEL_ROWS = 5  # hundreds of smaller levels are an identifier with repeats


class Labels(NamedTuple):
    """A column's sorted distinct values, and each row's index among them. "" is missing."""

    values: list[str]
    codes: Ints

    @classmethod
    def from_cells(cls, cells: Cells, missing: Sequence[str]) -> Labels:
        """Only empty cells and ``missing`` are missing: "NA" and "None" can be categories."""
        encoded = cells.to_text().combine_chunks().dictionary_encode()
        texts = (unicodedata.normalize("NFKC", text) for text in encoded.dictionary.to_pylist())
        labels = ["" if label in missing else label for label in map(normalize_text, texts)]
        values, codes = np.unique(np.array(labels, dtype=object), return_inverse=True)
        return cls(values.tolist(), codes[np.asarray(encoded.indices)])

    def count_levels(self) -> Counter[str]:
        """The number of rows with each value that is not missing."""
        counts = zip(self.values, np.bincount(self.codes).tolist(), strict=True)
        return Counter({value: count for value, count in counts if value})


def select_levels(counts: Counter[str], is_forced: bool) -> tuple[str, ...]:
    """The sorted levels that get an indicator: none for an identifier, unless ``is_forced``."""
    row_count = counts.total()
    if len(counts) <= _MAX_UNPOOLED_LEVELS and (is_forced or len(counts) < max(row_count, 3)):
        return tuple(counts)
    levels = [
        level
        for rank, (level, count) in enumerate(counts.most_common())
        if count >= _MIN_LEVEL_ROWS
        or (rank < _TOP_LEVELS and (is_forced or count >= _MIN_TOP_LEVEL_ROWS))
    ]
    if not is_forced and sum(counts[level] for level in levels) <= row_count / 2:
        return ()
    limit = min(MAX_LEVELS, max(MAX_INDICATOR_CELLS // row_count, _TOP_LEVELS))
    return tuple(sorted(levels[:limit]))


def match_levels(values: Sequence[str], levels: Sequence[str]) -> Ints:
    """Each value's index in ``levels``, or -1.

    A value without an exact match may match in another letter case, or as a number: a spreadsheet
    turns the code 01 into 1, and pandas turns 1 into 1.0.
    """
    exact = index_unique_keys(levels)
    normalized = index_unique_keys([normalize_level(level) for level in levels])
    return np.array([exact.get(v, normalized.get(normalize_level(v), -1)) for v in values])


def normalize_level(value: str) -> str:
    """``value`` without letter case, a final period, or a number's leading and trailing zeros."""
    whole, point, fraction = value.casefold().partition(".")
    if whole.removeprefix("-").isdigit() and (fraction.isdigit() or not fraction):
        return f"{whole.lstrip('0')}.{fraction.rstrip('0')}"
    return whole + point + fraction if fraction else whole or point
