"""Splitting the text of a CSV or TSV file into cells."""

import csv
import re
from collections import Counter
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from polyamp.io.tables.grid import Grid
from polyamp.preprocessing.encoding.sheet import match_pattern, to_mask

_SEPARATORS = "\t;|,"  # commas also occur inside numbers and names, so they lose a tie
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_NO_SEPARATOR = "\x1f"
_SAMPLE_LINES = 200  # enough for the data rows to outnumber any title


def parse_delimited(text: str, sep: str | None) -> Grid:
    """The cells of a text whose lines end in a line feed."""
    sample = _sample_lines(text)
    if not sample:
        raise ValueError("The file is empty.")
    if sample[0].count("\0") > len(sample[0]) / 4:
        raise ValueError("The file is not text in this encoding. Give --encoding, e.g. utf-16-le.")
    sep = _find_separator(sample) if sep is None else _SEPARATOR_NAMES.get(sep, sep)
    if len(sep) != 1 or not sep.isascii() or sep in '"\r\n':
        raise ValueError(f"--sep must be one ASCII character, 'tab' or 'space', not {sep!r}.")
    if sep == " ":
        text = re.sub(r"(?m)^ | $", "", re.sub(r"[ \t]+", " ", text))
    elif any(f'{sep} "' in line for line in sample):
        text = re.sub(f'{re.escape(sep)} +"', lambda _: f'{sep}"', text)
    width, _ = _find_modal_width(_sample_lines(text), sep)
    has_quotes = '"' in text
    if width == 1:  # "" is a row with a missing value, not an empty line
        text = re.sub(r'(?m)^""$', "\u200b", text)
    data = text.encode()
    del text
    table, ragged = _parse_csv(data if data.endswith(b"\n") else data + b"\n", sep, width)
    grid = Grid(table, ragged, sep, may_split_numbers=sep == "," and not has_quotes)
    if has_quotes:
        _reject_open_quotes(grid, sep)
    return grid


def _sample_lines(text: str) -> list[str]:
    lines = (match[0] for match in re.finditer(r"[^\n]+", text))
    return list(islice(filter(str.strip, lines), _SAMPLE_LINES))


def _find_separator(sample: list[str]) -> str:
    """The separator that gives the most lines the same number of cells."""
    if declaration := re.fullmatch(r'"?sep=(.)"?[,;]* *', sample[0]):  # Excel's convention
        return declaration[1]
    shapes = {sep: _find_modal_width(sample, sep) for sep in _SEPARATORS}
    lines = {sep: count for sep, (width, count) in shapes.items() if width > 1}
    if lines:
        is_decimal_column = "," not in sample[0] and all(
            re.fullmatch(r"\s*[-+]?\d+(,\d+)?\s*", line) for line in sample[1:]
        )
        return _NO_SEPARATOR if is_decimal_column else max(lines, key=lines.__getitem__)
    width, count = _find_modal_width([" ".join(line.split()) for line in sample], " ")
    ends_in_numbers = re.search(r"(^|\s)[-+]?[\d.]+(e[-+]?\d+)?(\s|$)", sample[-1], re.IGNORECASE)
    return " " if width > 1 and count > len(sample) / 2 and ends_in_numbers else _NO_SEPARATOR


def _find_modal_width(sample: list[str], sep: str) -> tuple[int, int]:
    """The row length that accounts for the most cells, and the number of rows that have it."""
    try:
        widths = Counter(map(len, csv.reader(sample, delimiter=sep, skipinitialspace=sep != " ")))
    except csv.Error:  # a quote that never closes under this separator
        widths = Counter(line.count(sep) + 1 for line in sample)
    return max(widths.items(), key=lambda item: item[0] * item[1])


def _parse_csv(data: bytes, sep: str, width: int) -> tuple[pa.Table, dict[int, list[str]]]:
    invalid_lines: dict[int, str] = {}

    def record_invalid_row(row: arrow_csv.InvalidRow) -> str:
        invalid_lines[row.number - 1] = row.text
        return "skip"

    names = [str(index) for index in range(width)]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            # Rows are numbered only on one thread.
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
            arrow_csv.ParseOptions(
                delimiter=sep,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=record_invalid_row,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
        ragged = {
            row: next(csv.reader([line], delimiter=sep)) for row, line in invalid_lines.items()
        }
    except pa.ArrowInvalid, csv.Error:
        raise ValueError('A quote (") opens a cell and is never closed.') from None
    if ragged:
        padded = [(cells + [""] * width)[:width] for cells in ragged.values()]
        extra = pa.table(list(map(list, zip(*padded, strict=True))), schema=table.schema)
        is_ragged = np.isin(np.arange(len(table) + len(ragged)), list(ragged))
        order = np.argsort(np.argsort(is_ragged, kind="stable"))
        table = pa.concat_tables([table, extra]).take(order)
    return table, ragged


def _reject_open_quotes(grid: Grid, sep: str) -> None:
    """After an unclosed quote, the following rows are parsed as lines inside one cell."""
    code = rf"\x{ord(sep):02x}"
    row_pattern = rf"\n([^\n{code}]*{code}){{{min(grid.width - 1, 20)}}}"
    number_pattern = rf"(\n|{code}) *-?[\d.]+ *(\n|{code}|$)"
    for column in grid.table.columns:
        multiline = np.flatnonzero(to_mask(pc.match_substring(column, "\n")))
        if len(multiline):
            cells = column.take(multiline)
            unclosed = match_pattern(cells, row_pattern) & match_pattern(cells, number_pattern)
            if unclosed.any():
                raise ValueError(
                    f'Row {multiline[unclosed][0] + 1}: a quote (") opens a cell and is not '
                    "closed, so the next rows would be lost."
                )
