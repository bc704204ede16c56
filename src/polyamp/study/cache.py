"""Finished runs on disk, each under a hash of all that it depends on.

A changed study, table or package gives other hashes, so nothing stale can be found. Files appear
whole or not at all, and one that can't be read counts as absent. They are not pickles, as
``joblib.Memory``'s are, so that loading a shared cache runs no code.
"""

from pathlib import Path
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np

from polyamp.io.files import write_atomically
from polyamp.study.scoring import Run


class RunCache:
    """A directory of runs. Without a directory it stores nothing."""

    def __init__(self, directory: Path | None) -> None:
        self.directory = directory
        if directory is not None:
            directory.mkdir(parents=True, exist_ok=True)

    def load_run(self, key: str) -> Run | None:
        """The run stored under a key, if there is one."""
        if self.directory is None:
            return None
        try:
            with open(self.directory / f"{key}.npz", "rb") as file, np.load(file) as stored:
                return {part: stored[part][()] for part in stored}
        except OSError, ValueError, EOFError, BadZipFile, ZlibError:
            return None

    def save_run(self, key: str, run: Run) -> None:
        """Store a run."""
        if self.directory is not None:
            with write_atomically(self.directory / f"{key}.npz") as temporary:
                np.savez_compressed(temporary, allow_pickle=False, **run)
