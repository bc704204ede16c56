"""Copying the value of a merged range to its cells. A workbook stores it in the first alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile

from python_calamine import CellError, CellErrorType

from polyamp.arrays import Ints

type Range = tuple[tuple[int, int], tuple[int, int]]

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}value-type"


@dataclass
class Worksheet:
    """Cell values, and the first and last (row, column) of each merged range, counted from 0."""

    rows: list[list[Any]]
    merges: list[Range]

    def expand_vertical_merges(self, header_row: int) -> None:
        """Resolve the header's merges, and fill the first column of each merge below it.

        Merges that are empty, or that span the table's width as titles and notes do, are dropped.
        """
        rows, width = self.rows, len(self.rows[0])
        used = [column for column in range(width) if any(row[column] != "" for row in rows)]
        self.merges = [
            ((top, left), (bottom, min(right, width - 1)))
            for (top, left), (bottom, right) in self.merges
            if top < len(rows) and left < width and rows[top][left] != ""
            if not left <= used[0] < used[-1] <= right
        ]
        if header_row >= 0:
            self._collapse_header(header_row)
        for (top, left), (bottom, _) in self.merges:
            if top > header_row:
                if header_row < 0 or rows[header_row][left] != "":  # else a note beside the table
                    rows.extend([""] * width for _ in range(len(rows), bottom + 1))
                for row in rows[top : bottom + 1]:
                    row[left] = rows[top][left]

    def expand_horizontal_merges(self, data_rows: Ints, header: Sequence[str]) -> None:
        """Fill the other columns of each merge in ``data_rows``. Unnamed columns are padding."""
        selected = set(data_rows.tolist())
        for (top, left), (bottom, right) in self.merges:
            columns = [
                index for index in range(left, right + 1) if header[index] or not any(header)
            ]
            for row in selected.intersection(range(top, bottom + 1)):
                for column in columns:
                    self.rows[row][column] = self.rows[row][left]

    def _is_header_merge(self, merge: Range, header_row: int) -> bool:
        """Whether ``merge`` names a column. A note beside the table can also cover the header."""
        (top, left), (bottom, _) = merge
        if not top <= header_row <= bottom or all(
            row[left] == "" for row in self.rows[bottom + 1 :]
        ):
            return False
        groups = {
            start[1] for start, end in self.merges if start[0] == header_row and start[1] < end[1]
        }
        named = [
            index
            for index, name in enumerate(self.rows[header_row])
            if name != "" and index not in groups
        ]
        below = self.rows[header_row + 1 : bottom + 1]
        return not any(type(row[index]) in (int, float) for row in below for index in named)

    def _collapse_header(self, header_row: int) -> None:
        """Put one name for each column in ``header_row``, and clear the rows merged with it.

        A name is the column's first cell in those rows, unless that is merged over several
        columns: such a group name applies only to columns that have data but no name of their own.
        """
        merges = [merge for merge in self.merges if self._is_header_merge(merge, header_row)]
        first = min((start[0] for start, _ in merges), default=header_row)
        last = max((end[0] for _, end in merges), default=header_row)
        group_names = {}
        for (top, left), (_, right) in self.merges:
            if first <= top <= last and left < right:
                for column in range(left, right + 1):
                    if column == left or any(row[column] != "" for row in self.rows[last + 1 :]):
                        group_names[column] = self.rows[top][left]
                self.rows[top][left] = ""
        header_rows, names = self.rows[first : last + 1], []
        for column, cells in enumerate(zip(*header_rows, strict=True)):
            names.append(next((cell for cell in cells if cell != ""), group_names.get(column, "")))
        for row in header_rows:
            row[:] = [""] * len(row)
        self.rows[header_row] = names


def read_ods_annotations(path: Path, worksheets: Mapping[str, Worksheet]) -> None:
    """Add what calamine omits from an OpenDocument file: merges, and errors stored as zero."""
    with ZipFile(path) as archive:
        document = ElementTree.fromstring(archive.read("content.xml"))
    for table in document.iter(f"{_TABLE}table"):
        if not (worksheet := worksheets.get(table.get(f"{_TABLE}name", ""))):
            continue
        top = 0
        for row in table.iter(f"{_TABLE}table-row"):
            left, height = 0, _get_count(row, "rows-repeated")
            for cell in row:
                width = _get_count(cell, "columns-repeated")
                bottom = top + _get_count(cell, "rows-spanned") - 1
                right = left + _get_count(cell, "columns-spanned") - 1
                if (bottom, right) != (top, left):
                    for offset in range(min(height, len(worksheet.rows))):
                        worksheet.merges.append(((top + offset, left), (bottom + offset, right)))
                if cell.get(_VALUE_TYPE) == "error":
                    error = CellError(CellErrorType.NA, "#N/A")
                    for values in worksheet.rows[top : top + height]:
                        values[left : left + width] = [error for _ in values[left : left + width]]
                left += width
            top += height


def _get_count(element: ElementTree.Element, attribute: str) -> int:
    return int(element.get(f"{_TABLE}number-{attribute}", 1))
