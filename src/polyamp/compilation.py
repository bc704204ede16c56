"""The decorator that compiles the package's Numba kernels and caches them on disk."""

import hashlib
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
from numba import njit
from numba.core.caching import FunctionCache
from numba.extending import is_jitted


def compile_kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile ``function`` in nopython mode on its first call. Use it bare or with options.

    The machine code is cached if a cache directory is writable, and is recompiled when any kernel
    or constant that it uses changes, in whichever file.

    Parameters
    ----------
    function : callable
    **options
        Passed to `numba.njit`, such as ``nogil`` or ``fastmath``.
    """
    if function is None:
        return partial(compile_kernel, **options)
    kernel = njit(**options)(function)
    with suppress(RuntimeError):  # Numba found no writable cache directory
        kernel._cache = _DependencyCache(function)
    return kernel


class _DependencyCache(FunctionCache):
    """Numba's cache, whose key covers one source file, with the dependencies added to the key."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.source_stamp = self._impl.locator.get_source_stamp()

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        dependencies = repr(list(_find_dependencies(self._py_func, set())))
        return (*super()._index_key(sig, codegen), hashlib.sha256(dependencies.encode()).digest())

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs a recompilation, not the fit
            super().save_overload(sig, data)


def _find_dependencies(function: Any, visited: set[Any]) -> Iterator[object]:
    """The source stamps of the kernels that ``function`` reaches, and the constants they read."""
    names, namespace = function.__code__.co_names, function.__globals__
    values = [namespace[name] for name in names if name in namespace]
    modules = [vars(value) for value in values if isinstance(value, ModuleType) and value is not np]
    values += [module[name] for module in modules for name in names if name in module]
    for value in values:
        if is_jitted(value) and value not in visited:
            visited.add(value)
            yield getattr(vars(value)["_cache"], "source_stamp", None)
            yield from _find_dependencies(value.py_func, visited)
        elif isinstance(value, np.ndarray):
            yield pickle.dumps(value)
        elif isinstance(value, int | float | tuple | type | np.generic):
            yield value
