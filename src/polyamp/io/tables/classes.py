"""A table's target column as classes."""

from typing import Any

import numpy as np

from polyamp.arrays import Floats
from polyamp.preprocessing.encoding.categories import Labels
from polyamp.preprocessing.encoding.columns import ColumnEncoder
from polyamp.preprocessing.encoding.numbers import is_missing_marker, parse_numbers
from polyamp.preprocessing.encoding.sheet import Cells

MISSING_REASON = "leaves the {} missing. Fill it in or remove the row."


def read_classes(
    encoder: ColumnEncoder, cells: Cells, is_forced: bool
) -> tuple[tuple[Any, ...], Floats] | None:
    """The sorted labels and each row's index among them.

    Unless ``is_forced``, it is None for a column that does not have exactly two values.
    """
    numbers = parse_numbers(cells, encoder.style)
    if numbers.invalid.any():
        labels = Labels.from_cells(cells, encoder.style.missing)
        # Beside one other label, a word such as "None" is a class, and beside more it is missing.
        has_markers = len(labels.count_levels()) > 2
        is_missing = [not v or (has_markers and is_missing_marker(v)) for v in labels.values]
        values, missing = np.array(labels.values)[labels.codes], np.take(is_missing, labels.codes)
    else:
        values, missing = numbers.values, np.isnan(numbers.values)
    classes = np.unique(values[~missing])
    if not (is_forced or len(classes) == 2):
        return None
    cells.reject_invalid(missing, MISSING_REASON.format("target"))
    codes = np.searchsorted(classes, values).astype(float)
    if classes.dtype.kind == "f":
        encoder.validate_numbers(cells, numbers)
        if cells.to_text()[0].as_py().lower() in ("true", "false") and classes.max() <= 1:
            classes = classes.astype(bool)
        elif (classes % 1 == 0).all() and np.abs(classes).max() < 2**53:
            classes = classes.astype(int)
    return tuple(classes.tolist()), codes
