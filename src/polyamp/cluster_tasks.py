"""Dask tasks from a deferred expression on blocks of rows."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from itertools import batched
from typing import Any, NamedTuple

import dask
import numpy as np

_FAN_IN = 8  # results that one task merges, and so holds in memory together


class Expression:
    """Either ``parts``, a task or an integer for each block, or ``function(*arguments)``."""

    def __init__(
        self,
        parts: Sequence[Any] = (),
        function: Callable[..., Any] | None = None,
        arguments: Sequence[Any] = (),
    ) -> None:
        self.parts, self.function, self.arguments = parts, function, arguments


class _Slot(NamedTuple):
    """The result of a program's step."""

    step: int


class _Program:
    """An expression without its data, in which a shared subexpression is one step."""

    def __init__(self) -> None:
        self.steps: list[tuple[Callable[..., Any] | None, list[Any]]] = []
        self.error_state: Any = np.geterr()

    def add_step(self, value: Any, inputs: list[Sequence[Any]], slots: dict[int, _Slot]) -> Any:
        """The slot of an expression, whose parts go to ``inputs``. A constant is returned as is."""
        if not isinstance(value, Expression):
            return value
        if id(value) not in slots:
            arguments = [self.add_step(item, inputs, slots) for item in value.arguments]
            slots[id(value)] = _Slot(len(self.steps))
            self.steps.append((value.function, arguments))
            if value.function is None:
                inputs.append(value.parts)
        return slots[id(value)]

    def __call__(self, *parts: Any) -> Any:
        results, inputs = list[Any](), iter(parts)
        with np.errstate(**self.error_state):
            for function, arguments in self.steps:
                values = [results[a.step] if isinstance(a, _Slot) else a for a in arguments]
                results.append(next(inputs) if function is None else function(*values))
        return results[-1]


def build_tasks(expression: Expression, index: Iterable[int] | None = None) -> list[Any]:
    """One task for each block, or for those at ``index``."""
    program, inputs = _Program(), list[Sequence[Any]]()
    program.add_step(expression, inputs, {})
    blocks = list(zip(*inputs, strict=True))
    blocks = blocks if index is None else [blocks[i] for i in index]
    if expression.function is None:
        return [part for (part,) in blocks]
    run_program = dask.delayed(program, name="polyamp", pure=False, traverse=False)
    return [run_program(*parts) for parts in blocks]


def reduce_tasks(tasks: list[Any], combine: Callable[[Any, Any], Any]) -> Any:
    """A task that merges the results of ``tasks`` in a tree. Results of None are skipped."""
    merge = dask.delayed(partial(_merge_results, combine), name="merge", pure=False)
    while len(tasks) > 1:
        tasks = [merge(*batch) for batch in batched(tasks, _FAN_IN, strict=False)]
    return tasks[0]


def wrap_value(value: Any) -> Any:
    """A task whose result is ``value``."""
    return dask.delayed(value, pure=False, traverse=False)


def _merge_results(combine: Callable[[Any, Any], Any], *results: Any) -> Any:
    present = [result for result in results if result is not None]
    if present and isinstance(present[0], tuple):
        return tuple(reduce(combine, items) for items in zip(*present, strict=True))
    return reduce(combine, present) if present else None
