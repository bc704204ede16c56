"""A table's cells under their column names, before their types are inferred."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polyamp.arrays import Flags, Ints
from polyamp.errors import suggest_name
from polyamp.preprocessing.encoding.text import (
    WHITESPACE,
    format_list,
    index_unique_keys,
    make_unique_names,
    normalize_text,
    quote_text,
)


@dataclass(frozen=True)
class Cells:
    """One column. ``row_numbers`` holds each cell's row in the file, counted from 1."""

    name: str
    values: pa.ChunkedArray
    row_numbers: Ints

    @property
    def is_text(self) -> bool:
        """Whether the type must be inferred, as for every column of a CSV file."""
        return bool(pa.types.is_string(self.values.type))

    @property
    def is_scalar(self) -> bool:
        """False for Arrow's lists, structs and raw bytes."""
        return not (pa.types.is_nested(self.values.type) or "binary" in str(self.values.type))

    @property
    def is_empty(self) -> bool:
        """Whether every cell is empty."""
        return self.is_scalar and not to_mask(pc.not_equal(self.to_text(), "")).any()

    def to_text(self) -> pa.ChunkedArray:
        """The cells as trimmed text, with "" for an empty one."""
        if not self.is_scalar:
            raise ValueError(f"Column {self.name!r} holds {self.values.type} values.")
        return pc.utf8_trim(self.values.cast(pa.string()).fill_null(""), WHITESPACE)

    def reject_invalid(self, invalid: Flags, reason: str) -> None:
        """Raise ValueError with the column, row and value of the first ``invalid`` cell, if any."""
        if not invalid.any():
            return
        first = int(invalid.argmax())
        value, row = self.to_text()[first].as_py(), self.row_numbers[first]
        location = f"row {row}" if row == first + 1 else f"row {row} (data row {first + 1})"
        if invalid.sum() > 1:
            location += f" and {invalid.sum() - 1:,} more"
        cell = quote_text(value) if value else "an empty cell"
        raise ValueError(f"Column {self.name!r}, {location}: {cell} {reason}")


@dataclass
class Sheet:
    """Columns under the names in ``header``, which may be empty or repeated."""

    header: list[str]
    columns: list[pa.ChunkedArray]
    row_numbers: Ints
    sep: str | None = None
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.header = [normalize_text(name) for name in self.header]
        self.names = make_unique_names(self.header)

    @classmethod
    def from_frame(cls, frame: Any) -> Self:
        """The sheet of an Arrow table, or of a pandas or polars data frame."""
        table = pa.table(frame)
        if not len(table):
            raise ValueError("The table has no rows of data.")
        columns = [_normalize_type(column) for column in table.columns]
        return cls(table.column_names, columns, np.arange(len(table)) + 1)

    def __getitem__(self, index: int) -> Cells:
        return Cells(self.names[index], self.columns[index], self.row_numbers)

    def find_nonempty_columns(self) -> list[int]:
        """The indices of the columns that have a name or a value."""
        return [index for index, name in enumerate(self.header) if name or not self[index].is_empty]

    def find_index_column(self) -> int | None:
        """The index of the first column, if it has no name and others have one."""
        first = next(iter(self.find_nonempty_columns()), 0)
        return first if any(self.header) and not self.header[first] else None

    def find_columns(self, names: Sequence[str]) -> list[int]:
        """The index of each named column. Letter case is ignored where that is unambiguous."""
        names = make_unique_names(map(normalize_text, dict.fromkeys(names)))
        exact, requested = index_unique_keys(self.names), set(names)
        others = ["" if name in requested else name for name in self.names]
        caseless = index_unique_keys([name.casefold() for name in others])
        indices = [exact.get(name, caseless.pop(name.casefold(), -1)) for name in names]
        if absent := [name for name, index in zip(names, indices, strict=True) if index < 0]:
            raise ValueError(
                f"The table has no column {format_list(absent)}.{suggest_name(absent[0], others)}"
                f" Its columns are {format_list(self.names, 12)}."
                + (" If the separator is wrong, give --sep." if len(self.names) == 1 else "")
            )
        return indices

    def reject_duplicates(self, indices: Sequence[int]) -> None:
        """Raise ValueError if a column in ``indices`` shares its name with one outside them."""
        selected = set(indices)
        others = {name for index, name in enumerate(self.header) if name and index not in selected}
        for name in (self.header[index] for index in indices):
            if name in others:
                raise ValueError(f"The table has more than one column called {name!r}. Rename one.")


def to_mask(condition: pa.ChunkedArray) -> Flags:
    """An Arrow boolean array as a NumPy one, with False for null."""
    return np.asarray(condition.fill_null(False), dtype=bool)


def match_pattern(text: pa.ChunkedArray, pattern: str) -> Flags:
    """Which cells contain a match of the regular expression ``pattern``."""
    return to_mask(pc.match_substring_regex(text, pattern))


def _normalize_type(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """``column`` in one of the few Arrow types that the encoder supports."""
    dtype = column.type
    if pa.types.is_dictionary(dtype):
        # Arrow can't take from polars' string views, so the dictionary is converted first.
        encoded = column.combine_chunks()
        return _normalize_type(pa.chunked_array([encoded.dictionary])).take(encoded.indices)
    if pa.types.is_large_string(dtype) or pa.types.is_string_view(dtype):
        return column.cast(pa.string())
    if pa.types.is_timestamp(dtype):
        return column.cast(pa.timestamp(dtype.unit))  # in UTC
    if pa.types.is_duration(dtype):
        days = np.asarray(column) / np.timedelta64(1, "D")
        return pa.chunked_array([pa.array(days, from_pandas=True)])
    if pa.types.is_floating(dtype):
        doubles = column.cast(pa.float64())
        return pc.if_else(pc.is_nan(doubles), None, doubles)
    if isinstance(dtype, pa.BaseExtensionType):
        return column.cast(dtype.storage_type)
    return column
