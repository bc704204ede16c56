"""Sparse Bayesian polynomial regression by approximate message passing.

The names in ``__init__.pyi`` load on first use, so that ``polyamp --help`` imports nothing heavy.
"""

from importlib.metadata import version

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = version("polyamp")
