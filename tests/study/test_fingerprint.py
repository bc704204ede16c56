import importlib
import subprocess
import sys
import threading

import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from polyamp.study.fingerprint import compute_fingerprint

SOURCE = """
from sklearn.base import BaseEstimator, RegressorMixin

OFFSET = 1

def shift(y):
    return y + OFFSET

class Base(RegressorMixin, BaseEstimator):
    @property
    def scale(self):
        return 2

class Model(Base):
    def __init__(self, rate=3, tags=frozenset("abcdef")):
        self.rate, self.tags = rate, tags

    def fit(self, X, y):
        import local_helper
        self.mean_ = sum(shift(value) * 4 for value in y) * self.scale
        return self
"""


def fingerprint_source(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return compute_fingerprint(namespace["Model"]())


@pytest.mark.parametrize(
    ("old", "new"),
    [("= 1", "= 5"), ("y +", "y -"), ("return 2", "return 5"), ("=3", "=5"), ("* 4", "* 5")],
)
def test_an_edit_to_any_reachable_code_changes_it(old, new):
    assert fingerprint_source(SOURCE) == fingerprint_source("\n\n" + SOURCE)
    assert fingerprint_source(SOURCE) != fingerprint_source(SOURCE.replace(old, new))


def test_an_edit_to_a_module_that_a_method_imports_changes_it(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "local_helper.py").write_text("RATE = 1")
    importlib.invalidate_caches()
    before = fingerprint_source(SOURCE)
    (tmp_path / "local_helper.py").write_text("RATE = 10")
    assert fingerprint_source(SOURCE) != before


def test_it_is_the_same_in_another_process():
    code = "from polyamp.study.fingerprint import compute_fingerprint as f; print(f(Model()))"
    process = subprocess.run([sys.executable, "-c", SOURCE + code], capture_output=True, text=True)
    assert process.stdout.strip() == fingerprint_source(SOURCE)


def test_nested_parameters_and_closures_count():
    def fingerprint_pipeline(power, depth):
        transformer = FunctionTransformer(lambda X: X**power)
        return compute_fingerprint(
            make_pipeline(transformer, RandomForestRegressor(max_depth=depth))
        )

    assert len({fingerprint_pipeline(*pair) for pair in [(1, 1), (1, 1), (2, 1), (1, 2)]}) == 3


def test_what_cannot_be_serialized_matches_nothing():
    lock = threading.Lock()
    assert compute_fingerprint(lock) != compute_fingerprint(lock)
