import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from polyamp import Study, compare
from polyamp.io.results import load_results, read_posterior_key, save_results
from polyamp.report import write_report
from polyamp.study import summarize

VERSION_1 = Path(__file__).parent / "data" / "version_1"


@pytest.fixture(scope="module")
def results():
    estimators = [{"name": "lasso", "label": "größer"}, "boosting"]
    study = Study(n_features=[3, 20], n_samples=40, estimators=estimators)
    return compare(study, jobs=1, progress=False)


def test_results_come_back_as_they_were(results, tmp_path):
    save_results(results, tmp_path / "results.nc")
    xr.testing.assert_identical(load_results(tmp_path / "results.nc"), results)


def test_a_failed_write_leaves_the_old_file(results, tmp_path):
    save_results(results, tmp_path / "results.nc")
    with pytest.raises(ValueError, match="serialize"):
        save_results(results.assign(bad=np.array({}, dtype=object)), tmp_path / "results.nc")
    assert [path.name for path in tmp_path.iterdir()] == ["results.nc"]
    assert "bad" not in load_results(tmp_path / "results.nc")


def test_other_files_get_a_clear_message(results, tmp_path):
    path = tmp_path / "results.nc"
    with pytest.raises(FileNotFoundError):
        load_results(path)
    results.assign_attrs(format_version=3).to_netcdf(path)
    with pytest.raises(ValueError, match="format version 3"):
        load_results(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ValueError, match="damaged"):
        load_results(path)
    assert read_posterior_key(path) is None
    xr.Dataset({"a": 1}).to_netcdf(path)
    with pytest.raises(ValueError, match="does not hold the results"):
        load_results(path)


@pytest.mark.skipif(sys.platform == "win32", reason="needs RLIMIT_FSIZE")
def test_a_file_size_limit_gives_an_error_and_no_segfault(results, tmp_path):
    save_results(results, path := tmp_path / "results.nc")
    code = (
        "import resource, sys; from polyamp.io.results import load_results, save_results;"
        "results = load_results(sys.argv[1]);"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000));"
        "save_results(results, sys.argv[1])"
    )
    process = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert process.returncode == 1
    assert "File too large" in process.stderr.splitlines()[-1]
    assert list(tmp_path.iterdir()) == [path]
    xr.testing.assert_identical(load_results(path), results)


def test_version_1_results_keep_every_value(tmp_path):
    stored, loaded = (
        xr.load_dataset(VERSION_1 / "results.nc"),
        load_results(VERSION_1 / "results.nc"),
    )
    for name in stored.variables:
        xr.testing.assert_identical(loaded[name], stored[name])
    assert loaded.attrs == stored.attrs | {"format_version": 2, "migrated_from": 1}
    assert len(summarize(stored)) == 8
    save_results(stored, tmp_path / "results.nc")
    xr.testing.assert_identical(load_results(tmp_path / "results.nc"), loaded)


def test_version_1_results_and_draws_give_a_report(tmp_path):
    with xr.open_datatree(VERSION_1 / "posterior.nc") as idata:
        path = write_report(tmp_path / "report.html", load_results(VERSION_1 / "results.nc"), idata)
    page = path.read_text(encoding="utf-8")
    for expected in ("Forest plot", "Errors by iteration", "have format 1", "D from MCMC"):
        assert expected in page
    assert "own posterior</th>" not in page


def test_a_version_1_study_draws_the_same_problems():
    stored, study = (
        load_results(VERSION_1 / "results.nc"),
        Study.from_file(VERSION_1 / "study.toml"),
    )
    # Version 1 wrote out each estimator's default noise, which a study file leaves implicit.
    keys = json.loads(stored.attrs["study"])
    assert {entry.pop("noise", "gaussian") for entry in keys["estimators"]} == {"gaussian"}
    assert Study(**keys).as_json() == study.as_json()
    assert study.labels == stored.estimator.values.tolist()
    results = compare(study.replace(estimators=["lasso", "oracle"]), jobs=1, progress=False)
    for name in ("true_coef", "function_mse"):
        expected = stored.sel(estimator=results.estimator.values)[name]
        np.testing.assert_allclose(results[name], expected, rtol=1e-6)
