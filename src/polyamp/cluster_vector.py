"""A per-row vector whose blocks stay on the workers of a Dask cluster.

A Dask array adds a task per block for each arithmetic operation, and the scheduler keeps the tasks
behind a persisted result, to rebuild it if a worker dies. Over hundreds of iterations they would
outgrow the vectors. Here a whole expression is one task per block.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from inspect import signature
from itertools import pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from polyamp.arrays import Floats
from polyamp.cluster_tasks import Expression, build_tasks, reduce_tasks, wrap_value

_REDUCTIONS = np.add, np.minimum, np.maximum, np.logical_or, np.logical_and


class ClusterVector(Expression, NDArrayOperatorsMixin):
    """One value for each block of rows: usually an array, but any object will do.

    NumPy's elementwise functions are deferred, and reductions return numbers. Any other NumPy
    function or array method gathers the vector on the client, which keeps a user's likelihood
    correct. The library calls those through `polyamp.rowwise`.
    """

    ndim = 1

    def __init__(self, block_sizes: Sequence[int], **expression: Any) -> None:
        super().__init__(**expression)
        self.block_sizes = tuple(block_sizes)
        self._reductions: dict[Any, Any] = {}

    @classmethod
    def from_array(cls, values: Any, block_sizes: Sequence[int]) -> ClusterVector:
        """A Dask array, NumPy array or scalar, split by rows. A Dask array is not yet computed."""
        if isinstance(values, da.Array):
            chunks = (tuple(block_sizes), *values.shape[1:])
            return cls(block_sizes, parts=list(values.rechunk(chunks).to_delayed().ravel()))
        if not np.ndim(values):
            sizes = cls(block_sizes, parts=list(block_sizes))
            return sizes.defer_call(np.full, sizes, values)
        parts = np.split(values, np.cumsum(block_sizes)[:-1])
        return cls(block_sizes, parts=[wrap_value(part) for part in parts]).persist()

    @property
    def shape(self) -> tuple[int]:
        """The number of rows."""
        return (len(self),)

    def defer_call(self, function: Callable[..., Any], *arguments: Any) -> ClusterVector:
        """``function(*arguments)`` on each block, evaluated within the tasks that use it."""
        arguments = tuple(
            self.defer_call(partial(_build_tuple, type(item)), *item)
            if isinstance(item, tuple) and any(isinstance(part, ClusterVector) for part in item)
            else item
            for item in arguments
        )
        return ClusterVector(self.block_sizes, function=function, arguments=arguments)

    def persist(self) -> ClusterVector:
        """This vector, held in the workers' memory. It does not wait for them."""
        return ClusterVector(self.block_sizes, parts=list(dask.persist(*build_tasks(self))))

    def unpack_tuple(self, count: int) -> tuple[ClusterVector, ...]:
        """A vector for each of the ``count`` items of the blocks' tuples."""
        return tuple(self.defer_call(operator.getitem, self, index) for index in range(count))

    def reduce_blocks(self, combine: Callable[[Any, Any], Any]) -> Any:
        """The blocks' values, merged on the workers."""
        return reduce_tasks(build_tasks(self), combine).compute()

    def gather_blocks(self) -> list[Any]:
        """The blocks' values, on the client."""
        return list(dask.compute(*build_tasks(self)))

    def compute_block(self, index: int) -> Any:
        """One block's value, on the client."""
        return build_tasks(self, [index])[0].compute()

    def enumerate_blocks(self) -> ClusterVector:
        """Each block's index."""
        return ClusterVector(self.block_sizes, parts=list(range(len(self.block_sizes))))

    def append_block(self, value: Any, size: int) -> ClusterVector:
        """This vector and one more block, of ``size`` rows."""
        parts = [*build_tasks(self), wrap_value(value)]
        return ClusterVector([*self.block_sizes, size], parts=parts).persist()

    def drop_empty_blocks(self, block_sizes: Sequence[int]) -> ClusterVector:
        """The blocks whose new size, in ``block_sizes``, is not zero."""
        index = np.flatnonzero(block_sizes).tolist()
        parts = build_tasks(self, index)
        return ClusterVector([int(block_sizes[i]) for i in index], parts=parts).persist()

    def insert_empty_blocks(self, block_sizes: Sequence[int]) -> ClusterVector:
        """The inverse of `drop_empty_blocks`."""
        tasks = iter(build_tasks(self))
        parts = [next(tasks) if size else wrap_value(np.zeros(0)) for size in block_sizes]
        return ClusterVector(block_sizes, parts=parts)

    def merge_blocks(self, vectors: Sequence[Any], max_rows: float) -> tuple[ClusterVector, ...]:
        """See `polyamp.rowwise.merge_blocks`."""
        fraction = max_rows / len(self)
        samples = self.defer_call(_sample_block, self.enumerate_blocks(), fraction, *vectors)
        task = dask.delayed(_concatenate_blocks, pure=False)(*build_tasks(samples))
        merged = ClusterVector([int(min(len(self), max_rows))], parts=[task]).persist()
        return merged.unpack_tuple(len(vectors))

    def split_block(self, block_sizes: Sequence[int]) -> ClusterVector:
        """A vector of one block, in blocks of ``block_sizes``."""
        (task,), copy_rows = build_tasks(self), dask.delayed(_copy_rows, pure=False)
        parts = [copy_rows(task, *ends) for ends in pairwise(np.cumsum([0, *block_sizes]).tolist())]
        return ClusterVector(block_sizes, parts=parts).persist()

    def to_dask_array(self) -> da.Array:
        """A Dask array of floats with these blocks."""
        pairs = zip(self.persist().parts, self.block_sizes, strict=True)
        return da.concatenate([da.from_delayed(part, (size,), float) for part, size in pairs])

    def sum(self) -> Any:
        """The sum over the rows."""
        return self._reduce(np.add)

    def min(self) -> Any:
        """The least value."""
        return self._reduce(np.minimum)

    def max(self) -> Any:
        """The greatest value."""
        return self._reduce(np.maximum)

    def any(self) -> bool:
        """Whether a value is nonzero."""
        return bool(self._reduce(np.logical_or))

    def all(self) -> bool:
        """Whether no value is zero."""
        return bool(self._reduce(np.logical_and))

    def mean(self) -> Any:
        """The mean over the rows."""
        return self.sum() / len(self)

    def var(self) -> Any:
        """The variance over the rows."""
        if np.var not in self._reductions:
            self._reductions[np.var] = ((self - self.mean()) ** 2).mean()
        return self._reductions[np.var]

    def __len__(self) -> int:
        return sum(self.block_sizes)

    def __iter__(self) -> Iterator[Any]:
        return iter(np.asarray(self))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"ClusterVector has no attribute {name!r}.")
        return getattr(np.asarray(self), name)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, ClusterVector):  # a mask, whose result is only fit for reductions
            return self.defer_call(operator.getitem, self, key)
        if not isinstance(key, int) or key < 0:
            return np.asarray(self)[key]
        index = int(np.searchsorted(np.cumsum(self.block_sizes), key, side="right"))
        row = key - sum(self.block_sizes[:index])
        return self.defer_call(operator.getitem, self, row).compute_block(index)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.asarray(np.concatenate(self.gather_blocks()), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if isinstance(options.get("out", [None])[0], ClusterVector):
            del options["out"]  # an augmented assignment binds a new vector
        inputs = tuple(
            self.from_array(item, self.block_sizes)
            if isinstance(item, np.ndarray) and item.shape == self.shape
            else item
            for item in inputs
        )
        is_aligned = all(isinstance(item, ClusterVector) or not np.ndim(item) for item in inputs)
        if method == "__call__" and is_aligned and not options:
            if ufunc is np.matmul:
                return self.defer_call(ufunc, *inputs).reduce_blocks(np.add)
            if ufunc.signature is None and ufunc.nout == 1:
                return self.defer_call(ufunc, *inputs)
        return getattr(ufunc, method)(*map(_gather_values, inputs), **options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        implementation = _FUNCTIONS.get(function)
        if implementation and options.keys() <= signature(implementation).parameters.keys():
            return implementation(*arguments, **options)
        options = {name: _gather_values(value) for name, value in options.items()}
        return function(*map(_gather_values, arguments), **options)

    def _reduce(self, ufunc: np.ufunc) -> Any:
        """A round trip costs more than a pass, so the first one takes all of `_REDUCTIONS`."""
        if ufunc not in self._reductions:
            self._reductions |= self.defer_call(_reduce_block, self).reduce_blocks(
                _merge_reductions
            )
        return self._reductions[ufunc]


def _compute_average(values: Any, weights: Any = 1.0) -> Any:
    if isinstance(values, np.ndarray) or isinstance(weights, np.ndarray):
        return np.average(np.asarray(values), weights=np.asarray(weights))
    total, weight = values.defer_call(_sum_weighted, values, weights).reduce_blocks(np.add)
    return total / weight


def _find_first(values: ClusterVector, extreme: Any) -> int:
    """The first row that holds ``extreme``."""
    rows = values.defer_call(_find_first_in_block, values, extreme).gather_blocks()
    index = next(index for index, row in enumerate(rows) if len(row))
    return sum(values.block_sizes[:index]) + int(rows[index][0])


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.argmax: lambda values: _find_first(values, values.max()),
    np.argmin: lambda values: _find_first(values, values.min()),
    np.average: _compute_average,
    np.full_like: lambda values, fill, dtype=float: ClusterVector.from_array(
        np.array(fill, dtype), values.block_sizes
    ),
    np.mean: lambda values: values.mean(),
    np.sum: lambda values: values.sum(),
    np.ptp: lambda values: values.max() - values.min(),
}


def _gather_values(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return _build_tuple(type(value), *map(_gather_values, value))
    return np.asarray(value) if isinstance(value, ClusterVector) else value


def _build_tuple(kind: Any, *items: Any) -> Any:
    return getattr(kind, "_make", kind)(items)


def _reduce_block(values: Floats) -> dict[np.ufunc, Any] | None:
    with np.errstate(all="ignore"):  # the sum may overflow where only the range is needed
        return {ufunc: ufunc.reduce(values) for ufunc in _REDUCTIONS} if len(values) else None


def _merge_reductions(*results: dict[np.ufunc, Any]) -> dict[np.ufunc, Any]:
    with np.errstate(all="ignore"):
        return {ufunc: ufunc.reduce([result[ufunc] for result in results]) for ufunc in _REDUCTIONS}


def _sum_weighted(values: Floats, weights: Floats | float) -> tuple[float, float]:
    return (values * weights).sum(), np.broadcast_to(weights, values.shape).sum()


def _find_first_in_block(values: Floats, value: Any) -> Floats:
    return np.flatnonzero(values == value)[:1]


def _sample_block(seed: int, fraction: float, *vectors: Floats) -> tuple[Floats, ...]:
    if fraction >= 1:
        return vectors
    is_drawn = np.random.default_rng(seed).random(len(vectors[0])) < fraction
    return tuple(vector[is_drawn] for vector in vectors)


def _concatenate_blocks(*blocks: tuple[Floats, ...]) -> tuple[Floats, ...]:
    return tuple(map(np.concatenate, zip(*blocks, strict=True)))


def _copy_rows(values: Floats, start: int, stop: int) -> Floats:
    return values[start:stop].copy()  # a view would keep the whole vector alive
