"""A hash of any object that changes when its values or its code do, for the keys of cached runs.

``joblib.hash`` and ``pickle`` record a class or function by name, so they miss an edit to its body.
"""

import dis
import hashlib
import pickle
import sys
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any
from uuid import uuid4

_LIBRARY_DIRECTORIES = {"site-packages", "dist-packages"}


def compute_fingerprint(*values: object) -> str:
    """A hex digest. It is random if a value can't be serialized, so that it matches nothing."""
    pickler = _HashingPickler()
    try:
        pickler.dump(values)
    except Exception:
        return uuid4().hex
    return pickler.digest.hexdigest()[:32]


class _HashingPickler(pickle.Pickler):
    """Hashes an installed package by its files, and other code by what it executes and reads."""

    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self.write, self._visited = self.digest.update, set[object]()
        super().__init__(self)
        self.fast = True  # no memo, so that the identity of equal objects does not matter

    def persistent_id(self, obj: Any) -> Any:
        if isinstance(obj, set | frozenset):
            return sorted(obj, key=repr)
        if isinstance(obj, CodeType):
            return obj.co_code, obj.co_consts, obj.co_names, obj.co_varnames
        if isinstance(obj, classmethod | staticmethod | property | cached_property):
            return [getattr(obj, name, None) for name in ("__func__", "fget", "fset", "func")]
        if not isinstance(obj, type | FunctionType | ModuleType):
            return None
        module = obj.__name__ if isinstance(obj, ModuleType) else str(obj.__module__)
        name = getattr(obj, "__qualname__", "")
        if "<locals>" not in name and (version := _identify_library(module.partition(".")[0])):
            return module, name, version
        if obj in self._visited:
            return module, name
        self._visited.add(obj)
        if isinstance(obj, FunctionType):
            closure = [cell.cell_contents for cell in obj.__closure__ or ()]
            references = _find_references(obj.__code__, obj.__globals__)
            return obj.__code__, obj.__defaults__, obj.__kwdefaults__, closure, references
        members = {key: value for key, value in vars(obj).items() if _is_defined(key, value)}
        return module, name, getattr(obj, "__bases__", ()), members


def _is_defined(name: str, value: object) -> bool:
    """Whether a member of a class or module is its author's, and not the interpreter's."""
    if name.startswith(("_abc_", "__annotate")):
        return False
    return not name.startswith("__") or isinstance(value, FunctionType)


def _find_references(code: CodeType, namespace: dict[str, Any]) -> list[Any]:
    """The globals that a function reads, and the files of the packages that it imports."""
    references: list[Any] = []
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            references.append(namespace.get(instruction.argval))
        elif instruction.opname == "IMPORT_NAME":
            packages = (instruction.argval, namespace.get("__package__") or "")
            references += [_list_files(name.partition(".")[0]) for name in packages if name]
        elif isinstance(instruction.argval, CodeType):
            references += _find_references(instruction.argval, namespace)
    return references


@cache
def _identify_library(package: str) -> str:
    """A version of an installed package, or empty for other code. polyamp's is in every key."""
    if package == "polyamp" or package in sys.stdlib_module_names:
        return sys.version
    path = Path(getattr(sys.modules.get(package), "__file__", None) or "")
    if package == "__main__" or _LIBRARY_DIRECTORIES.isdisjoint(path.parts):
        return ""
    return compute_fingerprint(_list_files(package))


def _list_files(package: str) -> list[tuple[str, int, int]]:
    """The name, size and modification time of each code file of a top-level package."""
    if (spec := find_spec(package)) is None:
        return []
    paths = [Path(spec.origin)] if spec.origin and spec.has_location else []
    for directory in spec.submodule_search_locations or ():
        paths += (
            path for path in Path(directory).rglob("*") if path.suffix in (".py", ".so", ".pyd")
        )
    return sorted((path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in paths)
