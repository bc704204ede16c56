import subprocess
import sys
from io import StringIO

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

from polyamp import AMPRegressor, load, save
from polyamp.cli import main

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "id": [f"P{i}" for i in range(120)],
        "heat": rng.normal(300, 5, 120),
        "flow rate": rng.normal(size=120),
        "oven": rng.choice(["gas", "wood"], 120),
    }
)
FRAME["y"] = FRAME["flow rate"] ** 2 + 3 * (FRAME.oven == "wood") + 0.1 * rng.normal(size=120)
FRAME.loc[5, "heat"] = np.nan
FEATURES = FRAME[["heat", "flow rate"]].assign(**{"oven=wood": FRAME.oven == "wood"})


def run_command(*args):
    return CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)


def parse_csv(text):
    return pd.read_csv(StringIO(text))


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("t.csv", index=False)
    return tmp_path


@pytest.fixture
def fitted(directory):
    return run_command("fit", "t.csv", "--target", "y", "--out", "m.nc")


def test_fit_says_what_it_did(fitted):
    assert fitted.exit_code == 0
    for note in ("Left out column 'id'", "'oven' is text", "'heat' has 1 missing value"):
        assert note in fitted.stderr
    for part in ("120 rows, 3 features", "Solver: ep, converged", load("m.nc").equation()):
        assert part in fitted.stdout


def test_the_commands_give_the_estimators_numbers(fitted):
    model, direct = load("m.nc"), AMPRegressor().fit(FEATURES, FRAME.y)
    assert model.get_params() == direct.get_params()
    assert_allclose(model.coef_, direct.coef_, rtol=1e-9)
    FRAME.iloc[:, ::-1].to_csv("new.csv", sep=";", decimal=",", index=False)
    result = parse_csv(run_command("predict", "m.nc", "new.csv", "--level", 0.5).stdout)
    assert list(result) == ["prediction", "std", "lower", "upper"]
    assert_array_equal(result[["prediction", "std"]].T, model.predict(FEATURES, return_std=True))
    assert_array_equal(result[["lower", "upper"]], model.predict_interval(FEATURES, 0.5))


def test_every_parameter_is_an_option(directory):
    params = {
        "degree": "auto",
        "basis": "monomial",
        "origin": "mean",
        "solver": "ep",
        "prior": "heredity",
        "noise": "student_t",
        "noise_variance": 0.01,
        "extrapolation": "polynomial",
        "max_iter": 300,
        "tol": 0.05,
        "damping": 0.5,
        "random_state": 4,
        "weight_type": "relative",
    }
    options = [f"--{name.replace('_', '-')}={value}" for name, value in params.items()]
    options += ["--interaction-only", "--keep-terms", "heat"]
    assert run_command("fit", "t.csv", "--target", "y", "--out", "m.nc", *options).exit_code == 0
    assert load("m.nc").get_params() == params | {"interaction_only": True, "keep_terms": ["heat"]}


def test_weights_reach_the_estimator(directory):
    weight = rng.integers(1, 4, len(FRAME))
    FRAME.assign(n=weight).to_csv("t.csv", index=False)
    run_command("fit", "t.csv", "--target", "y", "--weight", "n", "--out", "m.nc")
    assert_allclose(load("m.nc").coef_, AMPRegressor().fit(FEATURES, FRAME.y, weight).coef_, 1e-9)


@pytest.mark.parametrize("extrapolation", ["hold", "polynomial"])
@pytest.mark.parametrize("convert", [pd.DataFrame, np.asarray])
def test_a_model_from_python_predicts_on_the_command_line(directory, convert, extrapolation):
    model = AMPRegressor(extrapolation=extrapolation).fit(convert(FEATURES * 1.0), FRAME.y)
    save(model, "m.nc")
    new = FEATURES * [1, 30, 1]
    new.to_csv("new.csv", index=False)
    assert run_command("predict", "m.nc", "new.csv", "--out", "p.csv").stdout == ""
    result = parse_csv((directory / "p.csv").read_text())
    assert_array_equal(result.prediction, model.predict(convert(new)))


def test_copied_text_is_no_formula(fitted):
    ids = ["=1+1", "-2.5", 'a,"b"', "007"]
    FRAME[:4].assign(**{"@id": ids}).to_csv("new.csv", index=False)
    result = parse_csv(run_command("predict", "m.nc", "new.csv", "--copy", "@id").stdout)
    assert list(result["'@id"]) == ["'=1+1", *ids[1:]]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit t.csv --target y --out ./t.csv", "would overwrite the input"),
        ("predict m.nc t.csv --out t.csv", "would overwrite the input"),
        ("predict m.nc t.csv --out m.nc", "would overwrite the input"),
        ("fit absent.csv --target y --out m.nc", "absent.csv: No such file"),
        ("fit t.csv --target y --out absent/m.nc", "directory does not exist"),
        ("fit t.csv --target id --out m.nc", "is not a number"),
        ("fit t.csv --target y --out m.nc --degree 0", "--degree"),
        ("fit t.csv --target y --out m.nc --degree 5000", "limit"),
        ("fit t.csv --target y --out m.nc --keep-terms cold", "cold"),
        ("fit t.csv --out m.nc", "Missing option '--target'"),
        ("predict t.csv m.nc", "not a polyamp model"),
        ("predict m.nc t.csv --level 90", "--level"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(fitted, directory, command, message):
    before = {path: path.read_bytes() for path in directory.iterdir()}
    result = run_command(*command.split())
    (error,) = (line for line in result.stderr.splitlines() if not line.startswith("Note: "))
    assert result.exit_code != 0
    assert error.startswith("Error: ")
    assert message in error
    assert {path: path.read_bytes() for path in directory.iterdir()} == before


def test_predict_loads_nothing_it_can_do_without_and_minds_no_closed_pipe(fitted):
    pd.concat([FRAME.dropna()] * 40).to_csv("long.csv", index=False)
    command = [sys.executable, "-X", "importtime", "-m", "polyamp", "predict", "m.nc", "long.csv"]
    with open("log", "w+") as log:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as process:
            assert process.stdout.readline() == b"prediction,std,lower,upper\n"
            process.stdout.close()
        log.seek(0)
        lines = log.read().splitlines()
    assert process.returncode == 141
    assert all(line.startswith("import time:") for line in lines)
    imported = {line.split("|")[-1].strip() for line in lines}
    assert "numpy" in imported
    assert not imported & {"sklearn", "numba", "pymc", "xarray", "matplotlib"}


@pytest.mark.parametrize(
    ("option", "choice"), [("--solver", "vamp"), ("--prior", "heredity"), ("--noise", "student_t")]
)
def test_an_unknown_part_is_a_usage_error(directory, option, choice):
    result = run_command("fit", "t.csv", "--target", "y", "--out", "m.nc", option, "unknown")
    assert result.exit_code == 2
    assert choice in result.stderr
