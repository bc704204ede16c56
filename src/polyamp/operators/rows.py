"""The training rows, in blocks. All work on the data is a function of one block."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from polyamp.arrays import Flags, Floats, Ints, split_rows
from polyamp.operators.threads import create_thread_pool, get_thread_count

SAMPLE_SIZE = 48
"""Rows that a search looks at first. What is distinct on them is distinct on all rows."""


@dataclass(frozen=True)
class Block:
    """Some rows. ``X`` is the caller's array, and is standardized a chunk at a time."""

    X: Floats
    y: Floats
    weight: Floats
    origin: Floats | float = 0.0
    scale: Floats | float = 1.0
    cache: dict[Any, Any] = field(default_factory=dict)

    def iterate_standardized(self, width: int = 0) -> Iterator[tuple[slice, Floats]]:
        """Chunks of ``(x - origin) / scale``, sized for work arrays with ``width`` columns."""
        for rows in split_rows(len(self.X), max(width, self.X.shape[1])):
            Z = np.subtract(self.X[rows], self.origin, dtype=float, order="C")
            Z *= 1 / self.scale
            yield rows, Z

    def iterate_kernel_inputs(self, float32: bool) -> Iterable[tuple[slice, Floats]]:
        """The standardized rows: in float64 chunks, or whole in float32, which is cached."""
        if not float32:
            return self.iterate_standardized()
        if "float32" not in self.cache:
            whole = np.empty(self.X.shape, dtype=np.float32)
            for rows, Z in self.iterate_standardized():
                whole[rows] = Z
            self.cache["float32"] = whole
        return [(slice(None), self.cache["float32"])]

    def with_scaling(self, origin: Floats, scale: Floats) -> Self:
        """The rows under another standardization, to which nothing that is cached applies."""
        return replace(self, origin=origin, scale=scale, cache={})

    def take_rows(self, rows: slice | Flags | Ints) -> Self:
        """Some of the rows."""
        return replace(self, X=self.X[rows], y=self.y[rows], weight=self.weight[rows], cache={})


class Rows:
    """Blocks in this process, worked on by threads.

    Attributes
    ----------
    y, count : arrays of shape (rows,)
        The vector that residuals are taken from, and the observations that each row counts for.
    precision : array of shape (rows,)
        The noise variance over each row's own. A block's ``weight`` is ``count * precision``.
    observed_y : array of shape (rows,)
        The target as it was given. Under a likelihood with a link, ``y`` is a working target.
    offset : float or array of shape (rows,)
        The known part of each row's fitted value, which ``y`` leaves out.
    """

    is_local = True

    def __init__(
        self, blocks: Sequence[Any], sizes: Sequence[int], y: Floats, count: Floats
    ) -> None:
        self.blocks, self.sizes = list(blocks), list(sizes)
        self.y, self.count, self.precision = y, count, np.ones(len(y))
        self.observed_y, self.offset = y, np.zeros(())
        self.threads = get_thread_count()
        self._pool = create_thread_pool(max(self.threads - 1, 1))

    @classmethod
    def from_arrays(cls, X: Floats, y: Floats, count: Floats, n_terms: int) -> Self:
        """The rows in the blocks of `split_blocks`."""
        parts = split_blocks(len(y), n_terms)
        blocks = [Block(X[part], y[part], count[part]) for part in parts]
        return cls(blocks, [len(block.y) for block in blocks], y, count)

    def map_blocks[T](self, function: Callable[[Block], T], threaded: bool = True) -> Iterable[T]:
        """``function`` of every block. Unthreaded, one result is alive at a time."""
        n_threads = min(self.threads, len(self.blocks))
        if n_threads == 1 or not threaded:
            return map(function, self.blocks)
        edges = [len(self.blocks) * thread // n_threads for thread in range(n_threads + 1)]
        first, *others = (map(function, self.blocks[start:stop]) for start, stop in pairwise(edges))
        futures = [self._pool.submit(list, batch) for batch in others]
        return [*first, *(result for future in futures for result in future.result())]

    def sum_blocks(
        self, function: Callable[[Block], tuple[Any, ...]], threaded: bool = True
    ) -> list[Any]:
        """The sums over the blocks of the tuple that ``function`` returns."""
        results = iter(self.map_blocks(function, threaded))
        sums = list(next(results))
        for result in results:
            sums = [old + new for old, new in zip(sums, result, strict=True)]
        return sums

    def stack_blocks(self, function: Callable[[Block], Floats]) -> Floats:
        """The blocks' results, one under the other."""
        return np.concatenate(list(self.map_blocks(function)))

    def take_sample(self) -> Block:
        """Up to `SAMPLE_SIZE` rows of the first block."""
        return self.blocks[0].take_rows(slice(SAMPLE_SIZE))

    def draw_random_sample(self, size: int) -> Block:
        """A copy of about ``size`` rows, or of all if there are no more."""
        blocks = self._draw_blocks(size / len(self.y))
        parts = ([getattr(block, name) for block in blocks] for name in ("X", "y", "weight"))
        return Block(*map(np.concatenate, parts))  # type: ignore[arg-type]

    def draw_normal(self, rng: np.random.Generator) -> Floats:
        """A standard Gaussian number for each row."""
        return rng.standard_normal(len(self.y))

    def compute_range(self) -> tuple[Floats, Floats]:
        """Each feature's minimum and maximum, ignoring missing values."""
        lows, highs = zip(*self.map_blocks(_compute_range), strict=True)
        return np.fmin.reduce(lows), np.fmax.reduce(highs)

    def transform_blocks(self, function: Callable[[Block], Block]) -> Self:
        """These rows with ``function`` applied to each block."""
        return self._with_blocks([function(block) for block in self.blocks])

    def with_target(self, y: Floats, precision: Floats) -> Self:
        """These rows with another target and ``precision``."""
        parts = np.hsplit(np.array([self.count * precision, y]), np.cumsum(self.sizes)[:-1])
        pairs = zip(self.blocks, parts, strict=True)
        rows = self._with_blocks([replace(b, weight=weight, y=part) for b, (weight, part) in pairs])
        rows.precision, rows.y = precision, y
        return rows

    def append_block(self, block: Block) -> Self:
        """These rows and one more block, whose weights are precisions."""
        rows = self._with_blocks([*self.blocks, block])
        rows.sizes = [*self.sizes, len(block.y)]
        rows.y = np.append(self.y, block.y)
        rows.count = np.append(self.count, np.ones(len(block.y)))
        rows.precision = np.append(self.precision, block.weight)
        return rows

    def _draw_blocks(self, fraction: float) -> list[Block]:
        return [_draw_rows(block, fraction) for block in self.blocks]

    def _with_blocks(self, blocks: list[Any]) -> Self:
        rows = copy(self)
        rows.blocks = blocks
        return rows


def split_blocks(row_count: int, term_count: int) -> list[slice]:
    """Blocks whose number follows the work alone, so that sums agree on every machine."""
    size = row_count * term_count
    n_blocks = min(1 if size < 4e6 else 2 if size < 2e8 else 8, row_count)
    return [slice(*ends) for ends in pairwise(np.linspace(0, row_count, n_blocks + 1, dtype=int))]


def draw_uniform(start: int, stop: int) -> Floats:
    """The numbers that decide if a block's rows from ``start`` to ``stop`` are in a sample."""
    return np.random.Generator(np.random.PCG64(0).advance(start)).random(stop - start)


def _draw_rows(block: Block, fraction: float) -> Block:
    return block.take_rows(np.flatnonzero(draw_uniform(0, len(block.y)) < fraction))


def _compute_range(block: Block) -> tuple[Floats, Floats]:
    return np.fmin.reduce(block.X), np.fmax.reduce(block.X)
