"""Atomic file writes, and checks that an output is writable and is not an input."""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

type PathLike = str | os.PathLike[str]

_partial_files: set[Path] = set()


def protect_inputs(outputs: Iterable[PathLike], inputs: Iterable[PathLike]) -> None:
    """Raise ValueError if an output is an input, under any spelling or through any link."""
    sources = [source for source in inputs if os.path.isfile(source)]
    for output in outputs:
        target = os.path.realpath(output)  # where `write_atomically` writes
        for source in sources:
            if os.path.exists(target) and os.path.samefile(target, source):
                raise ValueError(
                    f"Writing {output} would overwrite the input {source}. Choose another --out."
                )


def check_writable(path: PathLike) -> None:
    """Raise OSError if ``path`` can't be written, so that a long job fails before it starts."""
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, "Expected a file, not a directory", str(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "Its directory does not exist", str(path))
    paths = [target] if _is_stream(path) else [target, target.parent]
    if not all(os.access(entry, os.W_OK) for entry in paths if entry.exists()):
        raise PermissionError(errno.EACCES, "Permission denied", str(path))


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path to write, which replaces ``path`` if the block succeeds.

    After an error or an interruption, ``path`` is as it was. A link is followed, and a replaced
    file's permissions are kept. A pipe or a device can't be replaced, so it is yielded itself.
    """
    check_writable(path)
    if _is_stream(path):
        yield Path(path)
        return
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{uuid4().hex[:12]}.partial{target.suffix}")
    _partial_files.add(temporary)
    try:
        yield temporary
        with open(temporary, "r+b") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)
        _partial_files.discard(temporary)


def remove_partial_files() -> None:
    """Delete the temporary files of this process's unfinished atomic writes."""
    for path in list(_partial_files):
        with suppress(OSError):  # not created yet, or still open on Windows
            path.unlink()


def _is_stream(path: PathLike) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)
