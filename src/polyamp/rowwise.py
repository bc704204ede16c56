"""Functions of per-row vectors, written once for NumPy arrays and for vectors on a Dask cluster.

On NumPy arrays each of these is a direct call. With a `ClusterVector` among the arguments, or in a
named tuple among them, ``function`` runs on the workers, and gets NumPy arrays there.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from polyamp.arrays import Floats, is_dask


def is_distributed(values: Any) -> bool:
    """Whether this is a `ClusterVector`, without importing Dask."""
    return hasattr(type(values), "defer_call")


def distribute_rows(values: Any, reference: Any) -> Any:
    """An array, Dask array or scalar in the blocks of ``reference``, if that is on a cluster."""
    if is_distributed(values) or not (is_dask(reference) or is_distributed(reference)):
        return values
    from polyamp.cluster_vector import ClusterVector  # Dask is optional

    sizes = reference.chunks[0] if is_dask(reference) else reference.block_sizes
    return ClusterVector.from_array(values, sizes)


def map_rows(function: Callable[..., Any], *arguments: Any, output_count: int = 0) -> Any:
    """``function(*arguments)``, whose result for a row depends on that row alone.

    It returns one vector, or a tuple of ``output_count``. On a cluster they are persisted.
    """
    if (vector := _find_distributed(arguments)) is None:
        return function(*arguments)
    result = vector.defer_call(function, *arguments).persist()
    return result.unpack_tuple(output_count) if output_count else result


def persist_rows(*vectors: Floats) -> tuple[Floats, ...]:
    """The vectors, evaluated now. Without this, an iterated expression grows with each step."""
    return map_rows(pack_tuple, *vectors, output_count=len(vectors))


def pack_tuple(*items: Any) -> tuple[Any, ...]:
    """The arguments. Vectors that are packed share one task for each block."""
    return items


def reduce_rows(
    function: Callable[..., Any], *arguments: Any, combine: Callable[[Any, Any], Any] = np.add
) -> Any:
    """``function(*arguments)``, with the blocks' results merged by ``combine``.

    Tuples are merged item by item. On a cluster this is one round trip.
    """
    if (vector := _find_distributed(arguments)) is None:
        return function(*arguments)
    return vector.defer_call(function, *arguments).reduce_blocks(combine)


def merge_blocks(*vectors: Any, max_rows: float = np.inf) -> tuple[Any, ...]:
    """The vectors as one block on one worker, where `reduce_rows` can apply any function.

    Past ``max_rows``, a cluster gives a seeded random sample of about that many rows.
    """
    if (vector := _find_distributed(vectors)) is None:
        return vectors
    return vector.merge_blocks(vectors, max_rows)


def split_block(values: Any, reference: Any) -> Any:
    """The inverse of `merge_blocks`: ``values`` in the blocks of ``reference``."""
    return values.split_block(reference.block_sizes) if is_distributed(values) else values


def expand_rows(values: Floats, is_selected: Any) -> Floats:
    """A vector with ``values`` at the rows that ``is_selected`` marks, and zero at the others."""
    if is_distributed(values):
        sizes = is_selected.defer_call(np.count_nonzero, is_selected).gather_blocks()
        values = values.insert_empty_blocks(sizes)  # type: ignore[attr-defined]
    return map_rows(_expand_block, is_selected, values)


def compute_variance(values: Floats, weight: Floats) -> Any:
    """The weighted variance of ``values``."""
    if not is_distributed(values):
        return np.cov(values, aweights=weight, ddof=0)
    return np.average((values - np.average(values, weights=weight)) ** 2, weights=weight)


def _expand_block(is_selected: Any, values: Floats) -> Floats:
    expanded = np.zeros(len(is_selected))
    expanded[is_selected] = values
    return expanded


def _find_distributed(arguments: tuple[Any, ...]) -> Any:
    for argument in arguments:
        for item in argument if isinstance(argument, tuple) else (argument,):
            if is_distributed(item):
                return item
    return None
