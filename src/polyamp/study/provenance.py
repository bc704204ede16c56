"""Which code gave a result."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

import polyamp

_PACKAGES = ("polyamp", "numpy", "scipy", "numba", "scikit-learn", "pymc", "arviz", "xarray")
_PRESENTATION = {"cli", "lessons", "report", "reproduce"}  # no number depends on these


@cache
def get_versions() -> dict[str, str]:
    """The versions of polyamp and of the libraries that its numbers depend on."""
    return {package: version(package) for package in _PACKAGES}


def _hash_source() -> str:
    root, digest = Path(polyamp.__file__).parent, hashlib.sha256()
    for parts in sorted(path.relative_to(root).parts for path in root.rglob("[!.]*.py")):
        if parts[0] not in _PRESENTATION:
            digest.update(root.joinpath(*parts).read_text(encoding="utf-8").encode())
    return digest.hexdigest()


SOURCE_DIGEST = _hash_source()
"""A hash of polyamp's code as imported. In a checkout it changes while the version stays."""
