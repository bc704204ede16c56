import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_predict

from polyamp.cli import main
from polyamp.io.results import load_results


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(5, 1, (83, 3)), columns=["a", "b", "junk"])
    frame["y"] = frame.a * frame.b + rng.normal(0, 0.1, 83)
    frame["site"] = rng.choice(["north", "south"], 83)
    frame.to_csv("table.csv", index=False)
    return frame


def invoke(line):
    return CliRunner().invoke(main, ["compare", *line.split()], catch_exceptions=False)


def test_a_table_is_cross_validated(table, tmp_path):
    done = invoke("table.csv --target y --drop junk --jobs 1")
    assert done.exit_code == 0, done.output
    assert "site" in done.stderr
    results = load_results("polyamp-results/results.nc")
    assert (results.status == "converged").all()
    assert results.sizes["realization"] == 5
    assert results.function_mse.isnull().all()
    assert results.coef.sel(estimator="mcmc", term="a b").mean() == pytest.approx(1, abs=0.05)
    assert (results.verdict.sel(estimator="empirical_bayes") == "agree").all()
    X = np.column_stack([table.a, table.b, table.site == "north"])
    folds = KFold(5, shuffle=True, random_state=0)
    pooled = np.mean((cross_val_predict(LinearRegression(), X, table.y, cv=folds) - table.y) ** 2)
    (line,) = (line for line in done.stdout.splitlines() if line.startswith("linear"))
    assert line.split()[1:3] == [f"{pooled:.3g}", f"{pooled / np.var(table.y):.3g}"]
    for name in ("report.html", "posterior.nc"):
        assert (tmp_path / "polyamp-results" / name).exists()
        assert name in done.stdout


def test_options_take_precedence_over_a_files_keys(tmp_path):
    (tmp_path / "studies").mkdir()
    (tmp_path / "studies" / "s.toml").write_text(
        'table = "../table.csv"\ntarget = "y"\nreader = { drop = ["junk", "site"] }\n'
    )
    done = invoke("studies/s.toml --degree 1 --estimators ridge --sep , --out here --jobs 1")
    assert done.exit_code == 0, done.output
    assert load_results("here/results.nc").term.values.tolist() == ["intercept", "a", "b"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("table.csv", "name its target with --target"),
        ("--target y", "--target needs a table"),
        ("--drop a", "--drop needs a table"),
        ("table.csv --target z", "'z'"),
        ("absent.toml", "absent.toml: No such file"),
        ("wrong.toml", "wrong.toml: 'sead' is not a key. Did you mean 'seed'?"),
        ("--degree 0", "degree: must be a whole number"),
        ("--estimators amp,laso", "Did you mean 'lasso'?"),
        ("--out table.csv", "table.csv is a file"),
    ],
)
def test_a_mistake_is_one_line(line, message, tmp_path):
    (tmp_path / "wrong.toml").write_text("sead = 1")
    done = invoke(line)
    assert done.exit_code != 0
    (only,) = done.stderr.splitlines()
    assert message in only
    assert not (tmp_path / "polyamp-results").exists()


def test_a_study_with_no_answer_fails():
    done = invoke("table.csv --target y --estimators oracle --jobs 1")
    assert done.exit_code == 1
    assert "oracle, declined in 5 of 5" in done.stderr
