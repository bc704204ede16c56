"""Encoding a pandas or polars data frame as `polyamp fit` encodes a table file."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from polyamp.io.reading import Reading
from polyamp.preprocessing.encoding.columns import ColumnEncoder
from polyamp.preprocessing.encoding.records import Encoding
from polyamp.preprocessing.encoding.sheet import Sheet


def convert_frame(frame: Any, names: Sequence[str]) -> tuple[Sheet, set[int]]:
    """The frame's columns under ``names``, and the indices of those with a categorical dtype."""
    if isinstance(frame, pd.DataFrame):
        arrays = [_convert_series(series) for _, series in frame.items()]
    else:
        arrays = pa.table(frame).columns
    categorical = {i for i, array in enumerate(arrays) if pa.types.is_dictionary(array.type)}
    return Sheet.from_frame(pa.table(arrays, list(names))), categorical


def learn_encoding(frame: Any, names: Sequence[str]) -> Encoding:
    """The encoding of a training frame. Only text can be left out as an identifier."""
    sheet, categorical = convert_frame(frame, names)
    if len(set(names)) < len(names):
        raise ValueError(f"The frame's column names must be unique to be encoded: {list(names)}.")
    sheet.header = sheet.names = list(names)
    indices = range(len(names))
    typed = {index for index in indices if not sheet[index].is_text}
    with _explain_errors():
        encoder = ColumnEncoder.for_sheet(sheet, indices, Reading())
        columns, _ = encoder.learn_columns(sheet, indices, text=categorical, keep=typed)
    notes = (note.replace("--keep", "A categorical dtype") for note in sheet.notes)
    return Encoding(columns, input_names=tuple(names), notes=tuple(notes))


def apply_encoding(encoding: Encoding, frame: Any, names: Sequence[str]) -> pd.DataFrame:
    """The features of a frame whose columns have these ``names``. Other columns are ignored."""
    sheet, _ = convert_frame(frame, names)
    required = [column.name for column in encoding.columns]
    position = {name: index for index, name in enumerate(names)}
    is_exact = position.keys() >= set(required)
    indices = [position[name] for name in required] if is_exact else sheet.find_columns(required)
    with _explain_errors():
        encoder = ColumnEncoder.for_sheet(sheet, indices, Reading(), encoding.missing)
        values = encoder.encode_columns(sheet, indices, encoding.columns)
    for note in sheet.notes:
        if "count as missing" in note:
            warnings.warn(note, stacklevel=2)
    return pd.DataFrame(values, columns=encoding.feature_names, copy=False)


def _convert_series(series: pd.Series) -> pa.Array | pa.ChunkedArray:
    if isinstance(series.dtype, pd.CategoricalDtype):  # Its categories may be of any type.
        codes = series.cat.codes.to_numpy()
        labels = pa.array(list(map(str, series.cat.categories)), pa.string())
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), labels)
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    try:
        return pa.array(series, from_pandas=True)
    except pa.ArrowException:  # values of several types
        return pa.array(np.array(list(map(str, series)), object), mask=series.isna().to_numpy())


@contextmanager
def _explain_errors() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if " --" in str(error):
            error.add_note(
                "In a data frame, set the column's dtype: numeric, datetime or category."
            )
        raise
