"""Reading a worksheet of an Excel or OpenDocument workbook."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from zipfile import BadZipFile

import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from polyamp.io.reading import Reading
from polyamp.io.tables.grid import Grid
from polyamp.io.tables.layout import contains_name, find_header_row, find_table
from polyamp.io.tables.merged_cells import Worksheet, read_ods_annotations
from polyamp.preprocessing.encoding.sheet import Sheet
from polyamp.preprocessing.encoding.text import format_list


def read_workbook(path: Path, names: Sequence[str], reading: Reading) -> Sheet:
    """The table on ``reading.sheet``, or on the only visible sheet that has one of ``names``."""
    worksheets = _load_worksheets(path, reading.sheet)
    if not worksheets:
        raise ValueError(f"The {'workbook' if reading.sheet is None else 'sheet'} is empty.")
    grids = {title: _build_grid(worksheet) for title, worksheet in worksheets.items()}
    titles = [title for title, grid in grids.items() if contains_name(grid, names)] or list(grids)
    if len(titles) > 1:
        raise ValueError(f"The table may be on any of {format_list(titles)}. Choose with --sheet.")
    worksheet, grid = worksheets[titles[0]], grids[titles[0]]
    header_row = find_header_row(grid, names, reading)
    if worksheet.merges:
        worksheet.expand_vertical_merges(header_row)
        grid = _build_grid(worksheet)
    sheet = find_table(grid, header_row, reading)
    if len(grids) > 1:
        sheet.notes.insert(0, f"Read the sheet {titles[0]!r}.")
    worksheet.expand_horizontal_merges(sheet.row_numbers - 1, sheet.header)
    rows = [worksheet.rows[number - 1] for number in sheet.row_numbers]
    sheet.columns = [_build_column(cells) for cells in zip(*rows, strict=True)]
    return sheet


def _load_worksheets(path: Path, requested: str | None) -> dict[str, Worksheet]:
    """The candidate worksheets that are not empty, by title."""
    is_ods, worksheets = path.suffix.lower() == ".ods", {}
    try:
        with open(path, "rb") as file, CalamineWorkbook.from_filelike(file) as book:
            for title in _select_titles(book, requested):
                source = book.get_sheet_by_name(title, load_merged_cells=not is_ods)
                rows = source.to_python(skip_empty_area=False, preserve_errors=True)
                if rows:
                    worksheets[title] = Worksheet(rows, [] if is_ods else source.merged_cell_ranges)
        if is_ods:
            read_ods_annotations(path, worksheets)
    except (CalamineError, BadZipFile, SyntaxError) as error:
        raise ValueError(f"The file is damaged, locked or not a workbook: {error}") from None
    return worksheets


def _select_titles(book: CalamineWorkbook, requested: str | None) -> list[str]:
    titles = book.sheet_names
    if requested is None:
        return [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        ]
    if requested in titles:
        return [requested]
    if requested.isdecimal() and 1 <= int(requested) <= len(titles):
        return [titles[int(requested) - 1]]
    raise ValueError(f"There is no sheet {requested!r}. The sheets are {format_list(titles, 12)}.")


def _build_grid(worksheet: Worksheet) -> Grid:
    columns = enumerate(zip(*worksheet.rows, strict=True))
    return Grid(pa.table({str(index): list(map(_format_cell, cells)) for index, cells in columns}))


def _build_column(cells: Sequence[object]) -> pa.ChunkedArray:
    """A column with null for errors. Stored numbers don't depend on the decimal mark."""
    values = [None if cell == "" or isinstance(cell, CellError) else cell for cell in cells]
    if all(value is None or type(value) in (int, float) for value in values):
        return pa.chunked_array([values], pa.float64())
    return pa.chunked_array([list(map(_format_unambiguously, values))], pa.string())


def _format_cell(cell: object) -> str:
    if isinstance(cell, CellError):
        return "#N/A"  # a missing value marker, so that the row is not empty
    if isinstance(cell, timedelta):
        cell = cell / timedelta(days=1)
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _format_unambiguously(cell: object) -> str:
    """Among text cells, the stored number 1.234 must not be parsed as 1234."""
    text = "" if cell is None else _format_cell(cell)
    is_ambiguous = isinstance(cell, float) and text[-4:-3] == "." and "e" not in text
    return text + "0" if is_ambiguous else text
