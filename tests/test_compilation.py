import importlib
import sys

import pytest
from numba.core.caching import CacheImpl

from polyamp.compilation import compile_kernel

HEADER = "from polyamp.compilation import compile_kernel\n"
INNER = HEADER + "OFFSET = {}\n@compile_kernel(inline='always')\ndef scale(x):\n    return {} * x\n"
OUTER = HEADER + "{}\n@compile_kernel\ndef evaluate(x):\n    return {}\n"


@pytest.mark.parametrize(
    ("statement", "expression"),
    [
        ("from inner_kernel import OFFSET, scale", "scale(x) + OFFSET"),
        ("import inner_kernel", "inner_kernel.scale(x) + inner_kernel.OFFSET"),
    ],
)
def test_cache_follows_changes_in_other_files(tmp_path, monkeypatch, statement, expression):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "outer_kernel.py").write_text(OUTER.format(statement, expression))

    def run_kernel(offset, factor):
        (tmp_path / "inner_kernel.py").write_text(INNER.format(offset, factor))
        importlib.invalidate_caches()
        kernel = importlib.import_module("outer_kernel").evaluate
        value = kernel(1)
        del sys.modules["inner_kernel"], sys.modules["outer_kernel"]
        return value, kernel.stats.cache_hits.total()

    assert run_kernel(0, 2) == (2, 0)
    assert run_kernel(0, 2) == (2, 1)
    assert run_kernel(0, 30) == (30, 0)
    assert run_kernel(100, 30) == (130, 0)


def test_kernel_runs_without_a_cache_directory(monkeypatch):
    monkeypatch.setattr(CacheImpl, "_locator_classes", [])
    kernel = compile_kernel(lambda x: x + 1)
    assert kernel(1) == 2
    assert kernel.stats.cache_path is None
