"""Rows that live in a Dask array. Blocks and per-row vectors stay on the workers; sums travel."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from polyamp.arrays import Floats
from polyamp.operators.rows import SAMPLE_SIZE, Block, Rows, draw_uniform, split_blocks
from polyamp.operators.threads import get_thread_count
from polyamp.rowwise import distribute_rows, map_rows, pack_tuple


class ClusterRows(Rows):
    """One block for each chunk of rows. Dask rebuilds a lost block from the array's graph.

    ``blocks`` and the per-row attributes are instances of `ClusterVector`.
    """

    is_local = False
    blocks: Any

    def __init__(self, blocks: Any, y: Any, count: Any, term_count: int) -> None:
        self._local_blocks = split_blocks(len(y), term_count)
        self.blocks = self._stored_blocks = blocks
        self.y, self.count, self.precision = y, count, np.full_like(y, 1.0)
        self.observed_y, self.offset = y, np.zeros(())
        self.threads = get_thread_count()

    @classmethod
    def from_dask(cls, X: Any, y: Any, count: Any, offset: Any, term_count: int) -> Self:
        """The rows of ``X`` whose ``count`` is not zero."""
        sizes = count.defer_call(np.count_nonzero, count).gather_blocks()
        vectors = (y, count) if offset is None else (y, count, offset)
        packed = count.defer_call(_select_used_rows, distribute_rows(X, X), *vectors)
        blocks, y, count, *offsets = packed.drop_empty_blocks(sizes).unpack_tuple(1 + len(vectors))
        rows = cls(blocks, y, count, term_count)
        rows.offset = offsets[0] if offsets else rows.offset
        return rows

    def map_blocks[T](self, function: Callable[[Block], T], threaded: bool = True) -> Iterable[T]:
        return self.stack_blocks(function).gather_blocks()

    def sum_blocks(
        self, function: Callable[[Block], tuple[Any, ...]], threaded: bool = True
    ) -> list[Any]:
        return list(self.stack_blocks(function).reduce_blocks(np.add))

    def stack_blocks(self, function: Callable[[Block], Any]) -> Any:
        return self.blocks.defer_call(function, self.blocks)

    def take_sample(self) -> Block:
        return self.stack_blocks(partial(Block.take_rows, rows=slice(SAMPLE_SIZE))).compute_block(0)

    def draw_normal(self, rng: np.random.Generator) -> Floats:
        seed = int(rng.integers(2**63))
        return map_rows(_draw_normal, self.count, seed, self.blocks.enumerate_blocks())

    def transform_blocks(self, function: Callable[[Block], Block]) -> Self:
        rows = copy(self)
        rows.blocks = rows._stored_blocks = map_rows(function, self.blocks)
        return rows

    def with_target(self, y: Floats, precision: Floats) -> Self:
        rows = copy(self)
        rows.y, rows.precision = (distribute_rows(part, self.blocks) for part in (y, precision))
        weight = rows.count * rows.precision
        rows.blocks = self.blocks.defer_call(_replace_target, self._stored_blocks, rows.y, weight)
        return rows

    def append_block(self, block: Block) -> Self:
        rows, size = copy(self), len(block.y)
        packed = self.blocks.defer_call(pack_tuple, self.blocks, self.y, self.count, self.precision)
        packed = packed.append_block((block, block.y, np.ones(size), block.weight), size)
        rows.blocks, rows.y, rows.count, rows.precision = packed.unpack_tuple(4)
        rows._stored_blocks = rows.blocks
        return rows

    def _draw_blocks(self, fraction: float) -> list[Block]:
        starts = np.cumsum([0, *self.blocks.block_sizes]).tolist()
        arguments = self.blocks, self.blocks.enumerate_blocks(), starts, self._local_blocks
        return self.blocks.defer_call(_draw_rows, *arguments, fraction).gather_blocks()


def _draw_rows(
    block: Block, index: int, starts: list[int], local_blocks: list[slice], fraction: float
) -> Block:
    """The block's rows of the sample that a local fit draws, so that chunks change no result."""
    ends = [
        np.clip(starts[index : index + 2], part.start, part.stop) - part.start
        for part in local_blocks
    ]
    uniform = np.concatenate([draw_uniform(*pair.tolist()) for pair in ends])
    return block.take_rows(uniform < fraction)


def _select_used_rows(X: Floats, y: Floats, count: Floats, *others: Floats) -> tuple[Any, ...]:
    """The block of the rows of nonzero ``count``, followed by each vector at those rows."""
    index = slice(None) if count.all() else count > 0
    y, count = y[index], count[index]
    block = Block(np.asarray(X, dtype=float)[index], y, count)
    return block, y, count, *(vector[index] for vector in others)


def _replace_target(block: Block, y: Floats, weight: Floats) -> Block:
    return replace(block, y=y, weight=weight)


def _draw_normal(count: Floats, seed: int, block_index: int) -> Floats:
    return np.random.default_rng([seed, block_index]).standard_normal(len(count))
