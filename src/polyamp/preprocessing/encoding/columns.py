"""Encoding columns as features. Their types are inferred in training, and reused afterwards."""

import re
from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow.compute as pc

from polyamp.arrays import Floats
from polyamp.io.reading import Reading
from polyamp.preprocessing.encoding.categories import (
    Labels,
    match_levels,
    normalize_level,
    select_levels,
)
from polyamp.preprocessing.encoding.dates import parse_dates
from polyamp.preprocessing.encoding.numbers import (
    NumberFormat,
    ParsedNumbers,
    is_missing_marker,
    parse_numbers,
)
from polyamp.preprocessing.encoding.records import Column
from polyamp.preprocessing.encoding.sheet import Cells, Sheet, match_pattern
from polyamp.preprocessing.encoding.text import format_count, format_list

_INDEX = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__|\.\.\.1|_+")
_ID = re.compile(r"(?i:(.*[ _.-])?(id|uid|key)|id[ _.-].*)|.*[a-z](Id|ID)")
_COUNTER = re.compile(
    r"(?i)(#|idx|index|level_0|no|nr|rowid|rownames|(row|obs|observation|record|case|sample|"
    r"serial|subject|patient|line|s|sl|sr)[ _.]*(#|no|nr|num|number)|row|obs|observation|record|"
    r"case|sample|serial|subject|patient)\.?"
)
_NUMBER_LIKE = r"^[<>≤≥~≈=']* ?[-+−]?[$€£¥₹]? ?[.,]?\pN[\pN.,' ]*\PN{0,12}$|^\PN{0,8}\d+[.,]\d"
_MIN_MEASUREMENTS = 13  # fewer distinct values may be categories, such as age bands or months

type LearnedColumn = tuple[Column, Floats] | None


@dataclass(frozen=True)
class ColumnEncoder:
    """Encodes the columns of one table, and appends each conversion to ``notes``."""

    style: NumberFormat
    date_format: str | None
    notes: list[str]

    @classmethod
    def for_sheet(
        cls, sheet: Sheet, indices: Iterable[int], reading: Reading, missing: tuple[str, ...] = ()
    ) -> Self:
        """An encoder for the number format of the columns at ``indices``."""
        style = NumberFormat.infer_from(sheet, indices, reading, missing)
        return cls(style, reading.date_format, sheet.notes)

    def learn_columns(
        self, sheet: Sheet, indices: Iterable[int], text: Container[int], keep: Container[int]
    ) -> tuple[tuple[Column, ...], Floats]:
        """The encodings and the features of the columns at ``indices``, which ``sheet`` releases.

        Columns in ``text`` are categorical. Those in ``keep`` are not tested for being identifiers.
        """
        index_column, learned = sheet.find_index_column(), []
        for index in indices:
            cells = sheet[index]
            result = self._learn_column(cells, index == index_column, index in text, index in keep)
            sheet.columns[index] = None  # the text takes more memory than the numbers
            if result:
                learned.append(result)
                if cells.name != sheet.header[index] and any(sheet.header):
                    self.notes.append(
                        f"Column {index + 1} has no unique name. It is {cells.name!r}."
                    )
        if not learned:
            raise ValueError(" ".join(["No column is left to predict from.", *self.notes]))
        columns, blocks = zip(*learned, strict=True)
        return columns, np.hstack(blocks)

    def encode_columns(
        self, sheet: Sheet, indices: Iterable[int], columns: Iterable[Column]
    ) -> Floats:
        """The features of the columns at ``indices``, by the encodings in ``columns``."""
        pairs = zip(columns, indices, strict=True)
        return np.hstack([self._encode_column(column, sheet[index]) for column, index in pairs])

    def _learn_column(
        self, cells: Cells, is_index: bool, as_text: bool, keep: bool
    ) -> LearnedColumn:
        """A training column's encoding and features, or None if it is dropped."""
        if not cells.is_scalar:
            return self._drop_column(cells, f"it holds {cells.values.type} values.")
        if as_text:
            return self._learn_text(cells, is_forced=True)
        # An explicit format may be all digits, as %Y%m%d is, so it goes before the numbers.
        dates = parse_dates(cells, self.style, self.date_format) if self.date_format else None
        if dates is None:
            numbers = parse_numbers(cells, self.style)
            is_plain = not numbers.invalid.any() and not numbers.unit
            if is_plain and not np.isnan(numbers.values).all():
                return self._learn_number(cells, numbers, is_index, keep)
            dates = parse_dates(cells, self.style, None)
        if dates is not None:
            self.notes.append(f"Column {cells.name!r} holds dates or times, counted in days.")
            column = Column(cells.name, "date", date_format=dates.format)
            return column, self._note_missing(cells, dates.days)
        if self._is_numeric(cells, numbers):
            return self._learn_number(cells, numbers, is_index, keep)
        return self._learn_text(cells, is_forced=keep)

    def _encode_column(self, column: Column, cells: Cells) -> Floats:
        """The features of a column that was learned on another table, shape (rows, features)."""
        if column.kind == "text":
            labels = Labels.from_cells(cells, self.style.missing)
            return self._build_indicators(column, cells, labels)
        if column.kind == "date":
            dates = parse_dates(cells, self.style, self.date_format, column.date_format)
            if dates is None:
                cells.reject_invalid(
                    ~self.style.find_missing(cells.to_text()),
                    "is not a date, as in the training table. Correct it or give --date-format.",
                )
            days = dates.days if dates else np.full(len(cells.values), np.nan)
            return self._note_missing(cells, days)
        numbers = parse_numbers(cells, self.style)
        units = (numbers.unit, column.unit)
        if units[0] != units[1] and (all(units) or "%" in units):
            expected = f"in {column.unit!r}" if column.unit else "plain"
            cells.reject_invalid(
                np.isfinite(numbers.values), f"is unlike the training values, {expected}."
            )
        return self._note_missing(cells, self.validate_numbers(cells, numbers))

    def validate_numbers(self, cells: Cells, numbers: ParsedNumbers, hint: str = "") -> Floats:
        """The values, once every cell is known to be a finite number or missing."""
        expected = f" in {numbers.unit!r}" if numbers.unit else ""
        if self.style.is_explicit:
            expected += f" with the decimal mark {self.style.decimal!r}"
        cells.reject_invalid(
            numbers.invalid,
            f"is not a number{expected}. Correct it, or give --missing for a marker{hint}.",
        )
        cells.reject_invalid(
            np.isinf(numbers.values), "is infinite. Correct it, or leave the cell empty."
        )
        if numbers.unit:
            self.notes.append(f"Column {cells.name!r} is read as numbers in {numbers.unit!r}.")
        if numbers.has_thousands:
            self.notes.append(f"Column {cells.name!r} is read with thousands separators.")
        return numbers.values

    def _is_numeric(self, cells: Cells, numbers: ParsedNumbers) -> bool:
        """Whether so much of a column is numbers that its other cells must be errors."""
        valid = numbers.values[~np.isnan(numbers.values)]
        distinct_count = len(np.unique(valid))
        others = pc.unique(cells.to_text().filter(numbers.invalid))
        is_number_like = match_pattern(others, _NUMBER_LIKE)
        text_count = int((~is_number_like).sum())
        if distinct_count + is_number_like.sum() >= max(_MIN_MEASUREMENTS, text_count):
            return True
        if numbers.unit:  # few values, such as 1st and 2nd, or 4wd and fwd, are categories
            return distinct_count > max(2 * len(others), 1)
        return bool(0 < len(valid) >= numbers.invalid.sum() or distinct_count > len(others))

    def _learn_number(
        self, cells: Cells, numbers: ParsedNumbers, is_index: bool, keep: bool
    ) -> LearnedColumn:
        name, values = cells.name, numbers.values
        is_id = bool(_ID.fullmatch(name))
        if not keep and is_id and numbers.invalid.any():
            return self._learn_text(cells, is_forced=False)
        hint = f", --text {name!r} for categories, or --drop {name!r}"
        self.validate_numbers(cells, numbers, hint)
        if not keep and len(values) > 2 and (values == np.round(values)).all():
            counts_rows = values[0] in (0, 1) and (np.diff(values) == 1).all()
            is_unique = len(np.unique(values)) > 0.9 * len(values)
            if is_index or _INDEX.fullmatch(name) or (is_unique and is_id):
                return self._drop_column(cells, "it is an identifier. --keep uses it.")
            if _COUNTER.fullmatch(name) and is_unique and np.ptp(values) < 10 * len(values):
                return self._drop_column(cells, "it numbers the rows. --keep uses it.")
            if counts_rows:
                self.notes.append(f"Column {name!r} counts the rows, and is used. See --drop.")
            elif is_id:
                self.notes.append(f"Column {name!r} is used as a number. For codes, give --text.")
        return Column(name, unit=numbers.unit), self._note_missing(cells, values)

    def _learn_text(self, cells: Cells, is_forced: bool) -> LearnedColumn:
        labels = Labels.from_cells(cells, self.style.missing)
        counts = labels.count_levels()
        if len(counts) <= 1 and all(map(is_missing_marker, counts)):
            return self._drop_column(cells, "it has no values.")
        if len(labels.values) == 1:
            return self._drop_column(cells, f"it is always {format_list(labels.values)}.")
        # Beside a single value, as in a column of ticks, an empty cell is the other category.
        levels = tuple(labels.values) if len(counts) == 1 else select_levels(counts, is_forced)
        if not levels:
            return self._drop_column(
                cells,
                f"with {len(counts):,} different values in {len(cells.row_numbers):,} rows it "
                "looks like an identifier. --keep uses it.",
            )
        column = Column(cells.name, "text", levels=levels, pooled=len(levels) < len(counts))
        size, names = format_count(len(column.features), "indicator"), format_list(column.features)
        note = f"Column {cells.name!r} is text, and became {size}: {names}."
        if column.pooled:
            note += f" '(other)' pools {format_count(len(counts) - len(levels), 'rare level')}."
        self.notes.append(note)
        key_counts = Counter(map(normalize_level, levels))
        if similar := [level for level in levels if key_counts[normalize_level(level)] > 1]:
            self.notes.append(
                f"Column {cells.name!r} has levels that differ only in letter case or "
                f"punctuation, and are kept apart: {format_list(similar)}."
            )
        return column, self._build_indicators(column, cells, labels, is_training=True)

    def _build_indicators(
        self, column: Column, cells: Cells, labels: Labels, is_training: bool = False
    ) -> Floats:
        level = match_levels(labels.values, column.levels)
        unknown = [v for v, index in zip(labels.values, level, strict=True) if v and index < 0]
        if column.pooled:
            level[(level < 0) & np.array([bool(v) for v in labels.values])] = len(column.levels)
        if unknown and not is_training:
            outcome = "count as '(other)'" if column.pooled else "count as missing"
            self.notes.append(
                f"Column {cells.name!r} has levels that are rare or unseen in the training table. "
                f"They {outcome}: {format_list(unknown)}."
            )
        level = level[labels.codes, None]
        size = len(column.levels) + column.pooled
        indicators = level == np.arange(size - len(column.features), size)
        return self._note_missing(cells, np.where(level < 0, np.nan, indicators))

    def _note_missing(self, cells: Cells, values: Floats) -> Floats:
        values = values.reshape(len(cells.row_numbers), -1)
        is_missing = np.isnan(values[:, 0])
        if is_missing.any():
            texts = pc.unique(cells.to_text().filter(is_missing)).to_pylist()
            markers = [text for text in texts if text]
            self.notes.append(
                f"Column {cells.name!r} has {format_count(int(is_missing.sum()), 'missing value')}"
                + (f" ({format_list(markers, 3)})" if markers else "")
                + ", imputed from the other columns."
            )
        return values

    def _drop_column(self, cells: Cells, reason: str) -> LearnedColumn:
        self.notes.append(f"Left out column {cells.name!r}: {reason}")
        return None
