"""Merged cells and error cells, in Excel and OpenDocument files."""

from itertools import groupby
from zipfile import ZipFile

import numpy as np
import openpyxl
import pytest
from numpy.testing import assert_array_equal
from openpyxl.worksheet.cell_range import CellRange

from polyamp.io.tables import read_rows, read_table
from polyamp.preprocessing.encoding.records import Column, Encoding

NAN = np.nan
NAMESPACES = {
    "office": "urn:oasis:names:tc:opendocument:xmlns:office:1.0",
    "table": "urn:oasis:names:tc:opendocument:xmlns:table:1.0",
    "text": "urn:oasis:names:tc:opendocument:xmlns:text:1.0",
    "calcext": "urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0",
}


def write_xlsx(path, rows, merges):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for merge in merges:
        book.active.merge_cells(merge)
    book.save(path)


def format_ods_cell(value, merge):
    attributes = 'office:value-type="string"'
    if value is None:
        return "<table:table-cell{}/>"
    if not isinstance(value, str):
        attributes = f'office:value-type="float" office:value="{value}"'
    elif value.startswith("#"):
        attributes = 'office:value-type="float" office:value="0" calcext:value-type="error"'
    if merge:
        attributes += f' table:number-rows-spanned="{merge.size["rows"]}"'
        attributes += f' table:number-columns-spanned="{merge.size["columns"]}"'
    return f"<table:table-cell {attributes}{{}}><text:p>{value}</text:p></table:table-cell>"


def write_ods(path, rows, merges):
    starts = {(merge.min_row, merge.min_col): merge for merge in map(CellRange, merges)}
    body = ""
    for top, row in enumerate(rows, 1):
        cells = [format_ods_cell(cell, starts.get((top, left))) for left, cell in enumerate(row, 1)]
        repeats = (
            (cell, len(list(group)))
            for cell, group in groupby(cells or [format_ods_cell(None, None)])
        )
        xml = "".join(cell.format(f' table:number-columns-repeated="{n}"') for cell, n in repeats)
        body += f"<table:table-row>{xml}</table:table-row>"
    namespaces = " ".join(f'xmlns:{prefix}="{uri}"' for prefix, uri in NAMESPACES.items())
    with ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="data">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )


@pytest.fixture(params=["xlsx", "ods"])
def write_workbook(request, tmp_path):
    def write_workbook(rows, *merges):
        path = tmp_path / f"table.{request.param}"
        (write_xlsx if request.param == "xlsx" else write_ods)(path, rows, merges)
        return path

    return write_workbook


HEADER = ["a", "b", "c", "y"]
BODY = [[10, 1, 1, 5], [10, 2, 7, 3], [20, 4, 4, 8], [20, 4, 4, 1]]
MERGED_BODY = [[10, 1, None, 5], [None, 2, 7, 3], [20, 4, None, 8], [None, None, None, 1]]
ENCODING = Encoding(tuple(map(Column, "abc")))
LAYOUTS = {
    "vertical, horizontal and block": ([HEADER, *MERGED_BODY], "A2:A3 A4:A5 B2:C2 B4:C5"),
    "title and note": (
        [["y"], [], HEADER, *BODY, ["Measured by hand"], []],
        "A1:D2 A8:D9",
    ),
    "narrow note": ([HEADER, *BODY, ["Measured by hand"]], "A6:B6"),
    "group name": ([["a", "size", None, "y"], [None, "b", "c"], *BODY], "A1:A2 B1:C1 D1:D2"),
    "group name and unit": (
        [["a", "size", None, "y"], ["kg", "b", "c"], *BODY],
        "B1:C1 D1:D2",
    ),
    "target in a group": ([["a", "b", "out"], [None, None, "c", "y"], *BODY], "A1:A2 B1:B2 C1:D1"),
    "units": ([HEADER, [None, "m", "kg"], *BODY], "A1:A2 D1:D2"),
    "wide cells": ([[*row, None] for row in [HEADER, *BODY]], "D1:E1 D2:E2 D3:E3 D4:E4 D5:E5"),
    "note beside the table": ([[*HEADER, None, "Remark"], *BODY], "F1:G3"),
    "total": ([HEADER, *BODY, ["Total", None, 16, 17]], "A6:B6"),
}


@pytest.mark.parametrize(("rows", "merges"), LAYOUTS.values(), ids=LAYOUTS)
def test_merged_cells_give_the_unmerged_table(write_workbook, rows, merges):
    path = write_workbook(rows, *merges.split())
    table = read_table(path, "y")
    assert table.names == ("a", "b", "c")
    assert_array_equal(np.column_stack([table.X, table.y]), BODY)
    assert_array_equal(read_rows(path, ENCODING).X, table.X)


def test_a_merged_name_applies_to_each_column_with_data(write_workbook):
    table = read_table(write_workbook([["a", "b", None, "y"], *BODY], "B1:C1"), "y")
    assert table.names == ("a", "b", "b (2)")


def test_a_merge_in_the_last_rows_keeps_them(write_workbook):
    path = write_workbook([["a"], [1], [2], [], []], "A3:A5")
    assert_array_equal(read_rows(path, Encoding((Column("a"),))).X, [[1], [2], [2], [2]])


def test_a_section_title_is_not_a_row_of_data(write_workbook):
    with pytest.raises(ValueError, match="leaves the target missing"):
        read_table(write_workbook([HEADER, *BODY, [2024], *BODY], "A6:D6"), "y")


@pytest.mark.parametrize("index", [0, 2, 4])
def test_a_row_of_errors_is_a_row_of_missing_values(write_workbook, index):
    rows = [row[:3] for row in BODY]
    path = write_workbook([HEADER[:3], *rows[:index], ["#N/A", "#N/A", "#NAME?"], *rows[index:]])
    assert_array_equal(read_rows(path, ENCODING).X, [*rows[:index], [NAN] * 3, *rows[index:]])


def test_an_error_is_missing_among_text_and_numbers(write_workbook):
    rows = [["kind", "a", "y"], ["p", "#DIV/0!", 1], ["#N/A", 2.5, 4], ["q", 3, 2], ["p", 1, 9]]
    table = read_table(write_workbook(rows), "y")
    assert_array_equal(table.X, [[0, NAN], [NAN, 2.5], [1, 3], [0, 1]])
