import os
import signal
from contextlib import suppress

import numpy as np
import pytest
import xarray as xr

from polyamp import Study, compare
from polyamp.study import tracker
from polyamp.study.methods import METHODS
from polyamp.study.methods.least_squares import LeastSquares

KEYS = {"n_features": 3, "n_samples": [30, 40], "realizations": 2, "estimators": ["counted"]}


@pytest.fixture
def fits(monkeypatch):
    """Registers a method that notes its fits, and on the nth calls ``fits.hooks[n]``."""

    class Fits(list):
        hooks: dict

    seen = Fits()
    seen.hooks = {}

    class Counted(LeastSquares):
        def warm_up(self, problem, task):
            pass

        def fit(self, problem, task):
            seen.append(len(problem.y))
            seen.hooks.get(len(seen), lambda: None)()
            return super().fit(problem, task)

    monkeypatch.setitem(METHODS, "counted", Counted())
    return seen


def run_study(out, **keys):
    return compare(Study(**keys), out, jobs=1, progress=False, report=False).drop_vars("seconds")


def test_ctrl_c_stops_even_a_library_that_swallows_it_and_the_study_resumes(fits, tmp_path):
    def send_sigint():
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)

    fits.hooks[3] = send_sigint
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run_study(tmp_path, **KEYS)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
    assert not (tmp_path / "results.nc").exists()
    resumed = run_study(tmp_path, **KEYS)
    assert fits == [30, 30, 40, 40, 40]
    xr.testing.assert_identical(resumed, run_study(None, **KEYS))


@pytest.mark.parametrize(
    ("change", "n_new"),
    [
        ({}, 0),
        ({"title": "New", "estimators": ["oracle", {"name": "counted", "label": "new"}]}, 0),
        ({"realizations": 3}, 2),
        ({"n_samples": [40, 50]}, 2),
        ({"seed": 1}, 4),
        ({"noise_variance": 0.1}, 4),
        ({"n_test": 50}, 4),
        ({"interaction_only": True}, 4),
        ({"prior": {"variance": {"intercept": 3}}}, 4),
        ({"estimators": [{"name": "counted", "degree": 1}]}, 4),
    ],
)
def test_a_changed_study_redoes_what_changed_and_no_more(fits, tmp_path, change, n_new):
    run_study(tmp_path, **KEYS)
    changed = run_study(tmp_path, **KEYS | change)
    assert len(fits) == 4 + n_new
    xr.testing.assert_identical(changed, run_study(None, **KEYS | change))


def test_another_version_redoes_all(fits, tmp_path, monkeypatch):
    run_study(tmp_path, **KEYS)
    monkeypatch.setattr(tracker, "get_versions", lambda: {"polyamp": "99"})
    run_study(tmp_path, **KEYS)
    assert len(fits) == 8


def test_a_changed_table_redoes_all(fits, tmp_path):
    table, values = tmp_path / "table.csv", np.random.default_rng(0).normal(size=(30, 3))
    for first, total in [(1.0, 5), (1.0, 5), (2.0, 10)]:
        values[0, 0] = first
        np.savetxt(table, values, delimiter=",", header="a,b,y", comments="")
        os.utime(table, (0, 0))
        run_study(tmp_path / "out", table=table, target="y", estimators=["counted"])
        assert len(fits) == total


@pytest.mark.parametrize("fraction", [0, 0.01, 0.5, 0.99])
def test_half_written_cells_are_harmless(fits, tmp_path, fraction):
    whole = run_study(tmp_path, **KEYS)
    for path in (tmp_path / "cells").iterdir():
        os.truncate(path, int(fraction * path.stat().st_size))
    xr.testing.assert_identical(run_study(tmp_path, **KEYS), whole)


def test_an_error_is_tried_again(fits, tmp_path):
    fits.hooks[2] = lambda: np.empty(2**50)
    assert "MemoryError" in run_study(tmp_path, **KEYS).message.values[0, 0, 1]
    assert (run_study(tmp_path, **KEYS).status == "converged").all()
    assert len(fits) == 5


def test_studies_can_share_a_cache(fits, tmp_path):
    for _ in range(2):
        compare(Study(**KEYS), cache=tmp_path, jobs=1, progress=False)
    assert len(fits) == 4


def test_an_input_is_never_overwritten(tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("a,y\n" + "".join(f"{i % 7}.5,{i}\n" for i in range(20)))
    (tmp_path / "report.html").symlink_to(table)
    with pytest.raises(ValueError, match="would overwrite the input"):
        compare(Study(table=table, target="y"), tmp_path)
    assert table.read_text().startswith("a,y")


def test_a_second_comparison_is_refused_while_the_output_directory_is_in_use(fits, tmp_path):
    def start_second_comparison():
        with pytest.raises(BlockingIOError, match="Another comparison is writing"):
            run_study(tmp_path, n_features=2, n_samples=20, estimators=["oracle"])

    fits.hooks[2] = start_second_comparison
    assert (run_study(tmp_path, **KEYS).status == "converged").all()
    assert xr.load_dataset(tmp_path / "results.nc").estimator.values.tolist() == ["counted"]
    assert (
        run_study(tmp_path, n_features=2, n_samples=20, estimators=["oracle"]).status == "converged"
    )
