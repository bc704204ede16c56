"""Names for the array types in annotations, and the chunks that rows are processed in."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

# NumPy's stubs give each function a dtype of its own, so these names are for the reader.
type Floats = NDArray[Any]
type Ints = NDArray[Any]
type Flags = NDArray[np.bool_]

_CHUNK_CELLS = 2**14  # a chunk of rows stays in cache, and is not paged in afresh
_MIN_CHUNK_ROWS = 256  # below this, matrix products lose more than the cache gains


def split_rows(n_rows: int, width: int) -> Iterator[slice]:
    """Slices that cover the rows, sized for work arrays with ``width`` columns."""
    width = max(width, 1)
    step = max(_CHUNK_CELLS // width, min(_MIN_CHUNK_ROWS, max(1, 2**24 // width)))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def is_dask(array: Any) -> bool:
    """Whether this is a Dask array, without importing Dask."""
    return "dask.array" in sys.modules and isinstance(array, sys.modules["dask.array"].Array)


def append_column(X: Any, values: Floats | None) -> Any:
    """``X`` with one more column, or itself if ``values`` is None.

    For a Dask array, ``values`` is a `ClusterVector`.
    """
    if values is None:
        return X
    column = values.to_dask_array() if is_dask(X) else values  # type: ignore[attr-defined]
    joined = np.concatenate([X, column[:, None]], axis=1)
    return joined.rechunk({0: X.chunks[0], 1: -1}) if is_dask(X) else joined  # type: ignore[attr-defined]


def map_row_blocks(function: Callable[[Floats], Any], X: Any, width: int | None = None) -> Any:
    """``function(X)``, of shape (rows,) or (rows, width). On a Dask array it is lazy."""
    if not is_dask(X):
        return function(X)
    if width is None:
        return X.map_blocks(function, drop_axis=1, meta=np.zeros(0))
    return X.map_blocks(function, chunks=(X.chunks[0], (width,)), meta=np.zeros((0, 0)))
