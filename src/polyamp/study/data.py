"""Reading a study's table, from a file or a data frame."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polyamp.arrays import Ints
from polyamp.io.reading import Reading
from polyamp.io.tables import Table
from polyamp.io.tables.read import encode_table, prefix_errors
from polyamp.io.tables.sources import open_sheet
from polyamp.likelihoods.binary import Binary
from polyamp.preprocessing.encoding.categories import Labels
from polyamp.preprocessing.encoding.columns import ColumnEncoder
from polyamp.preprocessing.encoding.frames import convert_frame
from polyamp.preprocessing.encoding.sheet import Cells, Sheet
from polyamp.study.problems.table import Data
from polyamp.study.spec import Study


def read_data(study: Study) -> tuple[Data, tuple[str, ...]]:
    """The table, and sentences on how it was read. The column of ``groups`` is no feature."""
    target, reading, is_file = str(study.target), study.reader, isinstance(study.table, str)
    reading = replace(reading, drop=(*reading.drop, *filter(None, [study.groups])))
    with prefix_errors(study.table_name):
        if is_file:
            sheet = open_sheet(Path(study.table), [target], reading)
        else:
            sheet, categorical = convert_frame(study.table, list(map(str, study.table.columns)))
            text = categorical - set(sheet.find_columns([target]))
            reading = replace(
                reading, text=(*reading.text, *(sheet.names[i] for i in sorted(text)))
            )
        cells = {name: sheet[index] for index, name in enumerate(sheet.names)}
        groups = times = None
        if study.groups:
            groups = _index_groups(sheet[sheet.find_columns([study.groups])[0]], reading)
        if study.time:
            times = _index_times(sheet[sheet.find_columns([study.time])[0]], reading)
        as_classes = None if study.noise == "auto" else isinstance(study.likelihood, Binary)
        table = encode_table(sheet, target, None, reading, as_classes=as_classes)
        if len(table.classes) > 2:
            raise ValueError(f"A study takes two classes, and {target!r} has {len(table.classes)}.")
        if study.likelihood is not None:
            study.likelihood.validate_target(table.y, np.ones(len(table.y)))
    for key, codes, spare in (("groups", groups, 0), ("time", times, 1)):
        if codes is not None and codes.max() + 1 < study.realizations + spare:
            raise ValueError(
                f"{study.realizations} folds need {study.realizations + spare} distinct values of "
                f"{key}, and {getattr(study, key)!r} has {codes.max() + 1}."
            )
    if is_file:
        frame = _build_frame(table, cells, reading)
    else:
        excluded = sheet.find_columns([target, *reading.drop])
        frame = study.table[[c for i, c in enumerate(study.table.columns) if i not in excluded]]
    return Data(table.X, table.y, table.names, frame, groups, times, table.classes), table.notes


def _index_groups(cells: Cells, reading: Reading) -> Ints:
    labels = Labels.from_cells(cells, reading.missing)
    cells.reject_invalid(np.equal(labels.values, "")[labels.codes], "leaves the group missing.")
    return labels.codes


def _index_times(cells: Cells, reading: Reading) -> Ints:
    sheet = Sheet([cells.name], [cells.values], cells.row_numbers)
    encoder = ColumnEncoder.for_sheet(sheet, [0], reading)
    (column,), values = encoder.learn_columns(sheet, [0], text=(), keep=[0])
    if column.kind == "text":
        raise ValueError(f"time: column {cells.name!r} must hold numbers or dates.")
    cells.reject_invalid(np.isnan(values[:, 0]), "leaves the time missing.")
    return np.unique(values[:, 0], return_inverse=True)[1]


def _build_frame(table: Table, cells: dict[str, Cells], reading: Reading) -> pd.DataFrame:
    """A file's used columns, with numbers and dates as numbers, and text as text."""
    columns: dict[str, Any] = {}
    for column, features in zip(
        table.encoding.columns, table.encoding.feature_slices.values(), strict=True
    ):
        columns[column.name] = table.X[:, features.start]
        if column.kind == "text":
            labels = Labels.from_cells(cells[column.name], reading.missing)
            columns[column.name] = np.array([value or None for value in labels.values])[
                labels.codes
            ]
    return pd.DataFrame(columns, copy=False)
