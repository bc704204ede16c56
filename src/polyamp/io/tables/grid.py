"""Every row of a file as text, before the header and the footer are found."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polyamp.arrays import Ints
from polyamp.preprocessing.encoding.sheet import to_mask


@dataclass(frozen=True)
class Grid:
    """A file's cells. ``ragged`` maps the index of each row of another length to its cells."""

    table: pa.Table
    ragged: dict[int, list[str]] = field(default_factory=dict)
    sep: str | None = None
    may_split_numbers: bool = False
    """Whether a decimal comma would have been parsed as a separator."""

    @property
    def width(self) -> int:
        """The usual number of cells in a row."""
        return int(self.table.num_columns)

    def get_rows(self, rows: Ints) -> list[list[str]]:
        """The trimmed cells of the rows with these indices."""
        columns = self.table[: rows.max(initial=0) + 1].take(rows).to_pydict().values()
        return [
            [cell.strip() for cell in self.ragged.get(row, cells)]
            for row, cells in zip(rows.tolist(), zip(*columns, strict=True), strict=True)
        ]

    def get_row(self, row: int) -> list[str]:
        """The trimmed cells of the row with this index."""
        cells = self.ragged.get(row) or self.table.slice(row, 1).to_pylist()[0].values()
        return [cell.strip() for cell in cells]

    def find_nonempty_rows(self) -> Ints:
        """The indices of the rows that have a value."""
        empty = np.ones(len(self.table), dtype=bool)
        for column in self.table.columns:
            if not empty.any():
                break
            empty[empty] = to_mask(pc.equal(pc.utf8_trim_whitespace(column.filter(empty)), ""))
        for row, cells in self.ragged.items():
            empty[row] = not "".join(cells).strip()
        return np.flatnonzero(~empty)
