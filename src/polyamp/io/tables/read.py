"""Reading a training table, and reading rows to predict."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from polyamp.arrays import Floats
from polyamp.io.files import PathLike
from polyamp.io.reading import Reading
from polyamp.io.tables.classes import MISSING_REASON, read_classes
from polyamp.io.tables.sources import open_sheet
from polyamp.preprocessing.encoding.columns import ColumnEncoder
from polyamp.preprocessing.encoding.numbers import parse_numbers
from polyamp.preprocessing.encoding.records import Encoding
from polyamp.preprocessing.encoding.sheet import Cells, Sheet
from polyamp.preprocessing.encoding.text import format_count, format_list


@dataclass(frozen=True)
class Table:
    """A table to train on.

    Attributes
    ----------
    X : array of shape (rows, features)
        NaN marks a missing value.
    y : array of shape (rows,)
    weight : array of shape (rows,), or None
    names : tuple of str
        The features' names, all different.
    encoding : Encoding
        What `read_rows` needs to turn another file into the same features.
    notes : tuple of str
        Sentences on what was left out or converted.
    classes : tuple
        The sorted labels, if the target was read as classes. ``y`` then holds indices into them.
    exposure : array of shape (rows,), or None
    """

    X: Floats
    y: Floats
    weight: Floats | None
    names: tuple[str, ...]
    encoding: Encoding
    notes: tuple[str, ...]
    classes: tuple[Any, ...] = ()
    exposure: Floats | None = None


@dataclass(frozen=True)
class PredictionTable:
    """Rows to predict: their features, the requested columns unchanged, and notes."""

    X: Floats
    copied: tuple[Cells, ...]
    notes: tuple[str, ...]
    exposure: Floats | None = None


def read_table(
    path: PathLike,
    target: str,
    *,
    weight: str | None = None,
    reading: Reading | None = None,
    exposure: str | None = None,
    as_classes: bool | None = False,
) -> Table:
    """Read a table to train on. Every column but the target and the weight is a feature.

    Parameters
    ----------
    path : path
        Parquet and workbooks are identified by their extension. Anything else is delimited text.
    target : str
    weight : str, optional
        A column of row weights.
    reading : Reading, optional
        Resolves what the file leaves ambiguous.
    exposure : str, optional
        A column of exposures, for counts.
    as_classes : bool or None
        Whether the target holds labels. With None it does if it has exactly two values.

    Raises
    ------
    ValueError
        If the file is ambiguous or invalid. The message names the row, the column and the option.
    """
    reading = reading or Reading()
    with prefix_errors(path):
        required = [name for name in (target, weight, exposure) if name is not None]
        if target == weight:
            raise ValueError(f"{target!r} can't be both the target and the weight.")
        if exposure in (target, weight or target):
            raise ValueError(f"{exposure!r} can't be the exposure and the target or the weight.")
        sheet = open_sheet(Path(path), required, reading)
        return encode_table(sheet, target, weight, reading, exposure, as_classes)


def encode_table(
    sheet: Sheet,
    target: str,
    weight: str | None,
    reading: Reading,
    exposure: str | None = None,
    as_classes: bool | None = False,
) -> Table:
    """`read_table` on columns that are in memory."""
    reserved = sheet.find_columns([n for n in (target, weight, exposure) if n is not None])
    options = (reading.text, reading.drop, reading.keep)
    text, drop, keep = (set(sheet.find_columns(names)) for names in options)
    sheet.reject_duplicates([*reserved, *drop])
    if conflicts := (text | drop).intersection(reserved):
        name = sheet.names[min(conflicts)]
        raise ValueError(f"{name!r} is no feature, so --text and --drop don't apply to it.")
    used = [index for index in sheet.find_nonempty_columns() if index not in drop]
    encoder = ColumnEncoder.for_sheet(sheet, used, reading)
    cells = sheet[reserved[0]]
    labels = None if as_classes is False else read_classes(encoder, cells, bool(as_classes))
    classes, y = labels or ((), _read_required_column(encoder, cells, "target"))
    if classes and as_classes is None:
        override = "" if isinstance(classes[0], str) else " --noise gaussian fits it as a number."
        sheet.notes.append(
            f"The target {cells.name!r} has two values, {classes[0]!r} and {classes[1]!r}, so they "
            f"are treated as classes.{override}"
        )
    exposures = None if exposure is None else _read_exposure(encoder, sheet[reserved[-1]])
    weights = None
    if weight is not None:
        weights = _read_required_column(encoder, sheet[reserved[1]], "weight")
        sheet[reserved[1]].reject_invalid(weights < 0, "is negative, which a weight can't be.")
    features = [index for index in used if index not in reserved]
    columns, X = encoder.learn_columns(sheet, features, text, keep)
    encoding = Encoding(columns, sheet.names[reserved[0]], reading.missing, weight=weight or "")
    if exposure is not None:
        encoding = replace(encoding, exposure=sheet.names[reserved[-1]])
    names, notes = tuple(encoding.feature_names), tuple(sheet.notes)
    return Table(X, y, weights, names, encoding, notes, classes, exposures)


def read_rows(
    path: PathLike,
    encoding: Encoding,
    *,
    by_name: bool = True,
    copy: Sequence[str] = (),
    reading: Reading | None = None,
) -> PredictionTable:
    """Read rows to predict, as the features of the training table.

    Parameters
    ----------
    path : path
    encoding : Encoding
        Columns are found by its names, in any order. Other columns are ignored.
    by_name : bool
        False if the names are generated. A file that lacks them is then matched by position.
    copy : sequence of str
        Columns to return unchanged.
    reading : Reading, optional
    """
    reading = reading or Reading()
    names = [column.name for column in encoding.columns]
    with prefix_errors(path):
        sheet = open_sheet(Path(path), names, reading)
        copied = sheet.find_columns(copy)
        if by_name or set(names) <= set(sheet.names):
            indices = sheet.find_columns(names)
            sheet.reject_duplicates(indices)
        else:
            indices = _match_by_position(sheet, len(names), copied)
        encoder = ColumnEncoder.for_sheet(sheet, range(len(sheet.names)), reading, encoding.missing)
        exposure = None
        if encoding.exposure:
            exposure = _read_exposure(encoder, sheet[sheet.find_columns([encoding.exposure])[0]])
        X = encoder.encode_columns(sheet, indices, encoding.columns)
    copies = tuple(sheet[index] for index in copied)
    return PredictionTable(X, copies, tuple(sheet.notes), exposure)


def read_column(path: PathLike, name: str, role: str, reading: Reading, as_classes: bool) -> Any:
    """One complete column, as numbers or as class labels. Errors call it the ``role``."""
    with prefix_errors(path):
        sheet = open_sheet(Path(path), [name], reading)
        encoder = ColumnEncoder.for_sheet(sheet, range(len(sheet.names)), reading)
        cells = sheet[sheet.find_columns([name])[0]]
        if as_classes and (labels := read_classes(encoder, cells, True)):
            return np.array(labels[0])[labels[1].astype(int)]
        return _read_required_column(encoder, cells, role)


def _read_required_column(encoder: ColumnEncoder, cells: Cells, role: str) -> Floats:
    numbers = parse_numbers(cells, encoder.style)
    if np.isnan(numbers.values).all():
        hint = " --noise logit fits several classes." * (role == "target")
        cells.reject_invalid(numbers.invalid, f"is not a number, which the {role} must be.{hint}")
    values = encoder.validate_numbers(cells, numbers)
    cells.reject_invalid(np.isnan(values), MISSING_REASON.format(role))
    return values


def _read_exposure(encoder: ColumnEncoder, cells: Cells) -> Floats:
    values = _read_required_column(encoder, cells, "exposure")
    cells.reject_invalid(values <= 0, "is not positive, which an exposure must be.")
    return values


def _match_by_position(sheet: Sheet, count: int, copied: list[int]) -> list[int]:
    ignored = {*copied, sheet.find_index_column()}
    indices = [index for index in sheet.find_nonempty_columns() if index not in ignored]
    if len(indices) != count:
        raise ValueError(
            f"The model was fitted on {format_count(count, 'unnamed column')}, and the table has "
            f"{len(indices)}. Give just those, in order, or call them x0, x1 and so on."
        )
    names = format_list([sheet.names[index] for index in indices])
    sheet.notes.append(f"The model has no column names, so these are taken in order: {names}.")
    return indices


@contextmanager
def prefix_errors(path: PathLike) -> Iterator[None]:
    """Start the message of a ValueError with the table's name."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
