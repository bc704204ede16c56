"""Opening a table file: delimited text, Parquet or a workbook, identified by its extension."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from polyamp.io.reading import Reading
from polyamp.io.tables.delimited import parse_delimited
from polyamp.io.tables.layout import find_header_row, find_table
from polyamp.preprocessing.encoding.sheet import Sheet

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def open_sheet(path: Path, names: Sequence[str], reading: Reading) -> Sheet:
    """The table in a file. The header is the row that contains the most of ``names``."""
    path.stat()  # a missing file gets the same error in every format
    suffix = path.suffix.lower()
    if suffix in _WORKBOOK_SUFFIXES:
        from polyamp.io.tables.workbook import read_workbook

        return read_workbook(path, names, reading)
    if reading.sheet is not None:
        raise ValueError(f"--sheet is for workbooks ({', '.join(_WORKBOOK_SUFFIXES)}).")
    if suffix in (".parquet", ".pq"):
        return _read_parquet(path, reading)
    grid = parse_delimited(_read_text(path, reading.encoding), reading.sep)
    return find_table(grid, find_header_row(grid, names, reading), reading)


def _read_text(path: Path, encoding: str) -> str:
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding) as file:
            return str(file.read())
    except UnicodeError:
        raise ValueError(
            f"The file is not {encoding.removesuffix('-sig')} text. Give its --encoding, such as "
            "cp1252 or utf-16. A workbook or Parquet file needs its usual extension."
        ) from None
    except LookupError:
        raise ValueError(f"--encoding {encoding} is not a known text encoding.") from None
    except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
        raise ValueError(f"The file can't be decompressed: {error}.") from None


def _read_parquet(path: Path, reading: Reading) -> Sheet:
    from pyarrow import parquet

    try:
        table = parquet.read_table(path) if path.is_dir() else parquet.ParquetFile(path).read()
    except PermissionError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"The file is damaged, or is not Parquet: {error}") from None
    return Sheet.from_frame(table.slice(0, max(len(table) - (reading.skip_footer or 0), 0)))
