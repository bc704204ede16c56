"""Finding the table among a file's rows: the header, and the titles, units and totals around it."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polyamp.arrays import Ints
from polyamp.io.reading import Reading
from polyamp.io.tables.footer import FooterDetector
from polyamp.io.tables.grid import Grid
from polyamp.preprocessing.encoding.numbers import is_missing_marker, is_number
from polyamp.preprocessing.encoding.sheet import Sheet
from polyamp.preprocessing.encoding.text import format_count, normalize_text, quote_text

_HEADER_SEARCH_ROWS = 100  # bounds the search, and is longer than preambles are in practice
_TYPE_SAMPLE_ROWS = 25  # enough to tell number columns from text


def contains_name(grid: Grid, names: Sequence[str]) -> bool:
    """Whether a row that could be the header contains one of ``names``."""
    rows = grid.get_rows(grid.find_nonempty_rows()[:_HEADER_SEARCH_ROWS])
    return any(_count_matches(rows, names))


def find_header_row(grid: Grid, names: Sequence[str], reading: Reading) -> int:
    """The index of the header, or -1 for none. By default it is detected from ``names``."""
    nonempty = grid.find_nonempty_rows()
    if not len(nonempty):
        raise ValueError("The file is empty.")
    if reading.header_row is None:
        rows = grid.get_rows(nonempty[:_HEADER_SEARCH_ROWS])
        return int(nonempty[_detect_header(rows, names)])
    if reading.header_row > 0 and reading.header_row - 1 not in nonempty:
        raise ValueError(f"--header-row {reading.header_row} is empty or past the end.")
    return reading.header_row - 1


def find_table(grid: Grid, header_row: int, reading: Reading) -> Sheet:
    """The data rows of ``grid`` below the index ``header_row``, under their names."""
    nonempty, notes = grid.find_nonempty_rows(), []
    if reading.header_row is None and header_row > nonempty[0]:
        above = format_count(int((nonempty < header_row).sum()), "row")
        notes.append(f"The header is row {header_row + 1}. Left out {above} above it.")
    header = grid.get_row(header_row) if header_row >= 0 else [""] * grid.width
    body = nonempty[nonempty > header_row]

    head = grid.get_rows(body[:_TYPE_SAMPLE_ROWS])
    numeric = _find_numeric_columns(head, grid.width)
    if header_row >= 0 and len(head) > 1 and _is_unit_row(head[0], numeric):
        notes.append(f"Left out row {body[0] + 1}, which holds units: {_format_row(head[0])}.")
        body = body[1:]
    footer = reading.skip_footer
    if footer is None:
        footer = FooterDetector(grid, numeric).count_rows(body)
        if footer:
            first = _format_row(grid.get_row(body[-footer]))
            notes.append(
                f"Left out {format_count(footer, 'row')} of totals or notes, from row "
                f"{body[-footer] + 1}: {first}. --skip-footer 0 keeps them."
            )
    body = body[: max(len(body) - footer, 0)]
    if not len(body):
        raise ValueError("The table has no rows of data.")

    span = np.arange(body[0], body[-1] + 1)
    if grid.width == 1:  # here an empty line is an empty cell
        body = span
    table = grid.table.slice(body[0], len(span))
    if len(body) < len(span):
        table = table.take(body - body[0])
        empty = np.setdiff1d(span, body)
        notes.append(f"Skipped {format_count(len(empty), 'empty row')}, from row {empty[0] + 1}.")
    _reject_ragged(grid, body)
    header = _align_header(header, table, grid, header_row)
    return Sheet(header, table.columns, body + 1, grid.sep, notes)


def _count_matches(rows: list[list[str]], names: Sequence[str]) -> list[int]:
    keys = {normalize_text(name).casefold() for name in names} - {""}
    return [len(keys.intersection(normalize_text(cell).casefold() for cell in row)) for row in rows]


def _detect_header(rows: list[list[str]], names: Sequence[str]) -> int:
    """The first mostly filled row with the most of ``names``, unless data lie above it."""
    sizes = [sum(map(bool, row)) for row in rows]
    usual_size = sorted(sizes)[len(sizes) * 3 // 4]
    is_full = [size > usual_size / 2 for size in sizes]
    matches = _count_matches(rows, names)
    best = max(range(len(rows)), key=lambda row: (matches[row], is_full[row]))
    is_data = [
        size >= usual_size and sum(map(is_number, row)) > size / 2
        for row, size in zip(rows[: best + 1], sizes, strict=False)
    ]
    if any(is_data[:best]):  # the name occurs as a value
        best = is_full.index(True)
    elif matches[best]:
        return best
    if is_data[best]:
        raise ValueError(
            f"The first row holds numbers, not column names: {_format_row(rows[best])}. Without a "
            "header, give --header-row 0, and the columns are called column1, column2 and so on. "
            "If these are the names, give --header-row with the row's number."
        )
    return best


def _find_numeric_columns(rows: list[list[str]], width: int) -> list[bool]:
    columns = zip(*((row + [""] * width)[:width] for row in rows), strict=True)
    present = ([cell for cell in column if not is_missing_marker(cell)] for column in columns)
    return [0 < sum(map(is_number, cells)) >= len(cells) / 2 for cells in present]


def _is_unit_row(row: list[str], numeric: list[bool]) -> bool:
    """Whether a row has words in all its number columns, as in ``cm, kg, m/s``."""
    pairs = [pair for pair in zip(row, numeric, strict=False) if not is_missing_marker(pair[0])]
    units = [cell for cell, is_numeric in pairs if is_numeric]
    if not units or any(
        re.search(r"(?<![\w^/*-])\d(?!/)|^-?\d+(?![\d/])|^-?inf", cell, re.IGNORECASE)
        for cell in units
    ):
        return False
    return len(units) > 1 or len(units) == len(pairs) < len(numeric)


def _reject_ragged(grid: Grid, body: Ints) -> None:
    for row in np.intersect1d(list(grid.ragged), body).astype(int).tolist():
        cells = grid.ragged[row]
        if len(cells) < grid.width or "".join(cells[grid.width :]).strip():
            raise ValueError(
                f"Row {row + 1} has {format_count(len(cells), 'cell')} where the others have "
                f"{grid.width}: {_format_row(cells)}. Correct the row, or give --sep, "
                "--header-row or --skip-footer."
            )


def _align_header(header: list[str], table: pa.Table, grid: Grid, header_row: int) -> list[str]:
    """One name for each column."""
    if header[0] == "#" and len(header) == table.num_columns + 1:  # as numpy.savetxt writes it
        header = header[1:]
    width, size = table.num_columns, len(header)
    if size >= width and not any(header[width:]):
        return header[:width]
    if size < width:
        if not any(pc.any(pc.not_equal(column, "")).as_py() for column in table.columns[size:]):
            return header + [""] * (width - size)
        labels = table.column(0).to_pylist()
        is_counter = labels == [str(row + 1) for row in range(len(labels))]
        is_unique_text = len(set(labels)) == len(labels) and not any(map(is_number, labels))
        if size == width - 1 and (is_counter or is_unique_text) and not grid.may_split_numbers:
            return ["", *header]  # R writes no name above its row names
    raise ValueError(
        f"The header in row {header_row + 1} has {format_count(size, 'name')}, but the rows have "
        f"{format_count(width, 'cell')}. If numbers hold commas, they need quotes or another "
        "separator. Otherwise name every column, or give --sep or --header-row."
    )


def _format_row(cells: list[str]) -> str:
    return quote_text(", ".join(filter(None, cells)))
