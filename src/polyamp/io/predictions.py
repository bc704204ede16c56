"""Writing predictions as CSV."""

import csv
from collections.abc import Mapping, Sequence
from io import StringIO
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from polyamp.arrays import Floats
from polyamp.preprocessing.encoding.sheet import Cells
from polyamp.preprocessing.encoding.text import make_unique_names

_BATCH_ROWS = 2**16  # bounds the memory for formatted text


def write_predictions(
    columns: Mapping[str, Floats], copied: Sequence[Cells], out: BinaryIO
) -> None:
    """Write UTF-8 CSV. Numbers have the fewest digits that read back to the same bits."""
    names = make_unique_names([*columns, *(cells.name for cells in copied)])
    header = StringIO()
    csv.writer(header, lineterminator="\n").writerow(_escape_formulas(pa.array(names)).to_pylist())
    out.write(header.getvalue().encode())
    values = (_escape_formulas(pa.array(v)) if v.dtype.kind == "U" else v for v in columns.values())
    table = pa.table(
        [*values, *(_escape_formulas(cells.to_text()) for cells in copied)], names=names
    )
    arrow_csv.write_csv(
        table, out, arrow_csv.WriteOptions(include_header=False, batch_size=_BATCH_ROWS)
    )
    out.flush()


def _escape_formulas(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Put an apostrophe before whatever a spreadsheet would run as a formula."""
    is_number = pc.match_substring_regex(text, r"^[-+][\d.,]*([eE][-+]?\d+)?$")
    return pc.if_else(is_number, text, pc.replace_substring_regex(text, r"^([-+=@])", r"'\1"))
