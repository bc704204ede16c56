import gzip
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import parquet

from polyamp.io.reading import Reading
from polyamp.io.tables import read_rows, read_table

FRAME = pd.DataFrame(
    {
        "size": [1.234, np.nan, 2.125, -7.375],
        "kind": ["NA", "EU", None, "EU"],
        "sure": [True, False, True, True],
        "day": pd.to_datetime(["1970-01-02", "1970-02-01", None, "1969-12-31"]),
        "y": [1, 2, 3, 5],
    },
    index=[7, 3, 9, 4],
)
X = [[1.234, 1, 1, 1], [np.nan, 0, 0, 31], [2.125, np.nan, 1, np.nan], [-7.375, 0, 1, -1]]

WRITERS = {
    "t.csv": FRAME.to_csv,
    "t.CSV.gz": FRAME.to_csv,
    "t.tsv": lambda path: FRAME.to_csv(path, sep="\t", index=False),
    "t.parquet": FRAME.to_parquet,
    "categories.pq": FRAME.astype({"kind": "category"}).to_parquet,
    "polars.parquet": lambda path: pl.from_pandas(FRAME).write_parquet(path),
    "t.xlsx": FRAME.to_excel,
    "offset.xlsx": lambda path: FRAME.to_excel(path, startrow=3, startcol=2, index=False),
    "offset-index.xlsx": lambda path: FRAME.to_excel(path, startcol=2),
}


def write_workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_features(tmp_path, read_content, name):
    WRITERS[name](tmp_path / name)
    table = read_table(tmp_path / name, "y")
    assert table.names == ("size", "kind=NA", "sure", "day")
    assert_array_equal(table.X, X)
    assert_array_equal(read_rows(tmp_path / name, read_content(FRAME.to_csv()).encoding).X, X)


def test_parquet_types(tmp_path):
    columns = {
        "decimal": [Decimal("1.234"), Decimal("0.100")],
        "single": np.float32([0.1, 3]),
        "large": [2**60 + 1, None],
        "date": [date(1970, 1, 3), None],
        "zoned": pa.array([0, 43_200_000], pa.timestamp("ms", "Asia/Tokyo")),
        "span": [timedelta(hours=6), None],
        "digits": ["1.5", "2"],
        "list": [[1], [2]],
        "bytes": [b"\xff", b"\x00"],
        "nothing": [None, None],
        "y": [1, 2],
    }
    parquet.write_table(pa.table(columns), tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet", "y")
    expected = [
        [1.234, float(np.float32(0.1)), 2.0**60, 2, 0, 0.25, 1.5],
        [0.1, 3, np.nan, np.nan, 0.5, np.nan, 2],
    ]
    assert_array_equal(table.X, expected)
    assert sum("Left out" in note for note in table.notes) == 3
    with pytest.raises(ValueError, match="'list' holds list"):
        read_table(tmp_path / "t.parquet", "list")


def test_an_invalid_parquet_cell_names_its_row(tmp_path):
    FRAME.assign(size=[1, 2, np.inf, 4]).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(ValueError, match="'size', row 3: 'inf' is infinite"):
        read_table(tmp_path / "t.parquet", "y")


def test_the_sheet_is_the_one_with_the_target(tmp_path):
    data = [["Title"], [], ["a", "y"], [1, 2], [4, 3], [2, 7], ["Total", "=SUM(B4:B6)"]]
    path = write_workbook(tmp_path / "t.xlsx", about=[["Made on", datetime(2024, 1, 1)]], data=data)
    table = read_table(path, "y")
    assert_array_equal(table.X, [[1], [4], [2]])
    assert table.notes[0] == "Read the sheet 'data'."


def test_two_matching_sheets_need_the_option(tmp_path):
    path = write_workbook(
        tmp_path / "t.xlsx", train=[["a", "y"], [1, 2]], test=[["a", "y"], [3, 4]]
    )
    with pytest.raises(ValueError, match=r"'train', 'test'\. Choose with --sheet"):
        read_table(path, "y")
    for sheet in ("test", "3"):
        assert read_table(path, "y", reading=Reading(sheet=sheet)).y == [4]
    with pytest.raises(ValueError, match="no sheet 'other'"):
        read_table(path, "y", reading=Reading(sheet="other"))


def test_stored_numbers_ignore_the_decimal_mark_of_typed_ones(tmp_path):
    rows = [["a", "b", "y"], [1.234, 1.234, "0,5"], [2.345, "NA", "1,5"], [3.456, 2.5, "2,5"]]
    table = read_table(write_workbook(tmp_path / "t.xlsx", data=rows), "y")
    assert_array_equal(table.X, [[1.234, 1.234], [2.345, np.nan], [3.456, 2.5]])
    assert_array_equal(table.y, [0.5, 1.5, 2.5])


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx", "t.CSV.gz"])
def test_a_truncated_file_gets_a_message(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(ValueError, match=r"damaged|can't be decompressed"):
        read_table(path, "y")


def test_a_compressed_file_without_its_extension_is_not_guessed_at(read_content):
    with pytest.raises(ValueError, match="usual extension"):
        read_content(gzip.compress(b"a,y\n1,2\n"))
