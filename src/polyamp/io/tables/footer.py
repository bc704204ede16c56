"""Detecting the totals and notes below a table."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc

from polyamp.arrays import Floats, Ints
from polyamp.io.tables.grid import Grid
from polyamp.preprocessing.encoding.numbers import is_missing_marker, is_number, parse_leniently

type Statistic = Callable[[Floats], Any]

_MAX_FOOTER_ROWS = 20  # bounds the search, and is longer than footers are in practice
_TOTAL = re.compile(
    r"((grand|sub) ?)?(totals?|totale|totaal|sum|summe|suma|gesamt)( \(.*\))?\W*", re.I
)
_MEAN = re.compile(r"(mean|average|avg|mittelwert|moyenne)\W*", re.I)


@dataclass(frozen=True)
class FooterDetector:
    """Classifies the last of some ``rows`` of ``grid``. ``numeric`` flags the number columns."""

    grid: Grid
    numeric: list[bool]

    def count_rows(self, body: Ints) -> int:
        """How many of the last rows of ``body`` are not data."""
        if self.grid.width == 1 or len(body) < 2:
            return 0
        start, end = max(len(body) - _MAX_FOOTER_ROWS, 1), len(body)
        while end > start and self._is_note(body[:end]):
            end -= 1
        summaries = [row for row in range(start, end) if self._is_summary(body[: row + 1])]
        first = summaries[0] if summaries else end - 1
        if len(summaries) == end - first:
            rows = body[: first + 1]
            checks = [*self._check_columns(rows, np.sum), *self._check_columns(rows, np.mean)]
            if any(checks) or not checks:
                return len(body) - first
        if summaries or (end > start and self._is_aggregate(body[:end], np.sum)):
            raise ValueError(
                f"Row {body[first] + 1} looks like a summary of the rows above it. Give "
                f"--skip-footer {len(body) - first} to end the table before it, or "
                f"--skip-footer {len(body) - end} if it is data."
            )
        return len(body) - end

    def _is_note(self, rows: Ints) -> bool:
        """Whether the last row is a comment, and not data with missing values."""
        first, *rest = self.grid.get_row(rows[-1])
        if is_missing_marker(first) or is_number(first):
            return False
        is_comment = first.startswith(("#", "*", "`")) or re.match(r"[^\W\d][\w ]*:( |$)", first)
        is_prose = rows[-1] in self.grid.ragged and (is_comment or not any(map(is_number, rest)))
        if any(rest) and not is_prose:
            return False
        if self.numeric[0]:
            return bool(is_comment or re.search(r"[^\W\d]{2}|^\W+$", first))
        labels = self.grid.table.column(0).take(rows[: max(len(rows) // 2, 1)])
        is_long = " " in first and len(first) > 1.5 * pc.max(pc.utf8_length(labels)).as_py()
        follows_empty_row = rows[-1] - rows[-2] > 1 and rows[-2] - rows[0] == len(rows) - 2
        return bool(is_comment or is_long or follows_empty_row)

    def _is_summary(self, rows: Ints) -> bool:
        """Whether the last row is labelled as a total or a mean, and that label is no category."""
        cells = self.grid.get_row(rows[-1])
        for index, cell in enumerate(cells[: self.grid.width]):
            if _TOTAL.fullmatch(cell) or _MEAN.fullmatch(cell):
                labels = pc.utf8_trim_whitespace(self.grid.table.column(index).slice(rows[0]))
                if pc.sum(pc.equal(labels, cell)).as_py() > 1:
                    continue
                words = [text for text in cells if not (is_missing_marker(text) or is_number(text))]
                if self.numeric[index] or (_TOTAL.fullmatch(cell) and len(words) <= 1):
                    return True
                return self._is_aggregate(rows, np.mean if _MEAN.fullmatch(cell) else np.sum)
        return False

    def _is_aggregate(self, rows: Ints, statistic: Statistic) -> bool:
        """Whether all numbers in the last row are a statistic of those above, and not by chance."""
        match_count = 0
        for matches in self._check_columns(rows, statistic):
            if not matches:
                return False
            match_count += 1
        is_single_cell = sum(map(bool, self.grid.get_row(rows[-1]))) == 1
        return match_count > 1 or (match_count == 1 and is_single_cell)

    def _check_columns(self, rows: Ints, statistic: Statistic) -> Iterator[bool]:
        """For each informative column, whether its last number is a statistic of those above."""
        for index in np.flatnonzero(self.numeric).tolist():
            values = parse_leniently(self.grid.table.column(index).take(rows))
            above = values[:-1][np.isfinite(values[:-1])]
            if np.isfinite(values[-1]) and len(np.unique(above)) > 2:
                # Spreadsheets show rounded values, so a total differs slightly from their sum.
                with np.errstate(all="ignore"):
                    expected = statistic(above)
                    tolerance = 0.02 * above.std() + 1e-5 * abs(expected)
                    matches = bool(abs(values[-1] - expected) <= tolerance < np.inf)
                yield matches
