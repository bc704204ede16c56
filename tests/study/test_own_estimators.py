"""Users' regressors, data frames, generators and folds."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from polyamp import AMPRegressor, Study, compare
from polyamp.study import planted

FOLDS = KFold(5, shuffle=True, random_state=0)


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=60), "site": rng.choice(["n", "s", "w"], 60)})
    return frame.assign(y=frame.a + 2 * (frame.site == "s") + rng.normal(0, 0.1, 60))


def run_study(out=None, **keys):
    return compare(Study(**keys), out, jobs=1, progress=False, report=False)


def cross_validate(model, X, y, cv=FOLDS, **options):
    return -cross_val_score(model, X, y, cv=cv, scoring="neg_mean_squared_error", **options)


@pytest.mark.parametrize("source", ["pandas", "polars", "file"])
def test_scores_are_scikit_learns(frame, source, tmp_path):
    frame.to_csv(tmp_path / "table.csv", index=False)
    table = {"pandas": frame, "polars": pl.from_pandas(frame), "file": tmp_path / "table.csv"}[
        source
    ]
    encoder = make_column_transformer((OneHotEncoder(), ["site"]), (StandardScaler(), ["a"]))
    pipeline, forest = make_pipeline(encoder, Ridge(5)), RandomForestRegressor(3)
    results = run_study(table=table, target="y", estimators=[pipeline, forest, Ridge(1), Ridge(9)])
    assert results.estimator.values.tolist() == [
        "Pipeline",
        "RandomForestRegressor",
        "Ridge",
        "Ridge 2",
    ]
    assert not hasattr(forest, "estimators_")
    X = pd.get_dummies(frame[["a", "site"]])
    expected = [cross_validate(pipeline, frame, frame.y)]
    for model in (RandomForestRegressor(3, random_state=0), Ridge(1), Ridge(9)):
        expected.append(cross_validate(model, X, frame.y))
    np.testing.assert_allclose(results.test_mse, expected)


def test_failing_estimators_keep_their_rows_and_change_no_data(frame, tmp_path):
    class Failing(RegressorMixin, BaseEstimator):
        def fit(self, X, y):
            X[:], y[:] = 0, 0
            raise KeyError("oops")

        def predict(self, X):
            return X

    estimators = [Failing(), Lasso(1e-9, max_iter=1), "linear", AMPRegressor(1)]
    results = compare(Study(table=frame, target="y", estimators=estimators), tmp_path, jobs=1)
    assert results.status.values[:, 0].tolist() == ["error", "max_iter", "converged", "converged"]
    assert (results.test_mse[2:] < 0.05).all()
    assert results.coverage[3].mean() > 0.7
    assert "KeyError: &#39;oops&#39;" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_missing_values_get_the_mean_unless_the_pipeline_imputes(frame):
    frame = frame[["a", "y"]].assign(a=frame.a.where(frame.a < 1))
    own = make_pipeline(SimpleImputer(strategy="constant", fill_value=1.5), Ridge())
    results = run_study(table=frame, target="y", estimators=[own, Ridge()])
    models = (own, make_pipeline(SimpleImputer(), Ridge()))
    expected = [cross_validate(model, frame[["a"]], frame.y) for model in models]
    np.testing.assert_allclose(results.test_mse, expected)


def test_grouped_folds(frame):
    frame["patient"] = np.repeat(list("abcdefghij"), 6)
    results = run_study(table=frame, target="y", groups="patient", estimators=["linear"])
    X, cv = pd.get_dummies(frame[["a", "site"]]), GroupKFold(5, shuffle=True, random_state=0)
    expected = cross_validate(LinearRegression(), X, frame.y, cv, groups=frame.patient)
    np.testing.assert_allclose(results.test_mse[0], expected)


def test_time_ordered_folds_keep_equal_times_together(frame):
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(60) // 5, "D")
    shuffled = frame.sample(frac=1, random_state=0)
    keys = {"time": "day", "reader": {"drop": ["day", "site"]}, "estimators": ["linear"]}
    results = run_study(table=shuffled, target="y", **keys)
    expected = cross_validate(LinearRegression(), frame[["a"]], frame.y, TimeSeriesSplit(5))
    np.testing.assert_allclose(results.test_mse[0], expected)


def draw_line(seed, slope, rows=30):
    X = np.random.default_rng(seed).normal(size=(2 * rows, 1))
    return X[:rows], slope * X[:rows, 0], X[rows:], slope * X[rows:, 0] + 1


def test_a_generators_lists_are_dimensions(tmp_path):
    parameters = {"slope": [2, 3], "rows": 20}
    study = Study(problem=draw_line, parameters=parameters, realizations=2, estimators=["linear"])
    results = compare(study, tmp_path, jobs=1).squeeze("estimator")
    np.testing.assert_allclose(results.coef.sel(term="x0"), [[2, 2], [3, 3]])
    np.testing.assert_allclose(results.test_mse, 1)
    assert (results.n_samples, results.slope.values.tolist()) == (20, [2, 3])
    assert "against held-out targets" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_generator_can_plant_a_polynomial():
    results = run_study(
        problem=lambda seed: planted(200, 4, degree=3, seed=seed), estimators=["oracle"]
    )
    assert results.sizes["term"] == 35
    assert results.coef_mse < 1e-4


def test_a_study_file_imports_from_its_directory(frame, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    frame.to_csv(tmp_path / "table.csv", index=False)
    (tmp_path / "beside_study.py").write_text("from sklearn.linear_model import Ridge as Mine")
    (tmp_path / "study.toml").write_text(
        'table = "table.csv"\ntarget = "y"\n[[estimators]]\n'
        'estimator = "sklearn.pipeline.Pipeline"\nparameters.steps = [\n'
        '["scale", { estimator = "sklearn.preprocessing.StandardScaler" }],\n'
        '["fit", { estimator = "beside_study:Mine", parameters = { alpha = 20.0 } }]]'
    )
    results = compare(tmp_path / "study.toml", jobs=1, progress=False)
    model, X = make_pipeline(StandardScaler(), Ridge(20)), pd.get_dummies(frame[["a", "site"]])
    np.testing.assert_allclose(results.test_mse[0], cross_validate(model, X, frame.y))


SCRIPT = """
import sys
import numpy as np, pandas as pd
from sklearn.base import BaseEstimator
from polyamp import Study, compare

class Constant(BaseEstimator):
    def fit(self, X, y):
        with open("fits.txt", "a") as log:
            log.write(".")
        return self
    def predict(self, X):
        return np.full(len(X), 1.0)

frame = pd.DataFrame({"site": list("ab" * 10), "y": 0.0})
study = Study(table=frame, target="y", estimators=[Constant()], realizations=2)
compare(study, "out", jobs=int(sys.argv[1]), report=False)
"""


def test_a_class_in_an_unguarded_script_is_cached_until_its_code_changes(tmp_path):
    def run_script(source, jobs):
        (tmp_path / "script.py").write_text(source)
        subprocess.run([sys.executable, "script.py", str(jobs)], cwd=tmp_path, check=True)
        error = xr.load_dataset(tmp_path / "out" / "results.nc").test_mse.mean().item()
        return error, len((tmp_path / "fits.txt").read_text())

    assert run_script(SCRIPT, jobs=2) == (1, 2)
    assert run_script(SCRIPT, jobs=1) == (1, 2)
    assert run_script(SCRIPT.replace("1.0", "2.0"), jobs=1) == (4, 4)


def test_changed_parameters_are_not_cached(frame, tmp_path):
    keys = {"table": frame, "target": "y"}
    run_study(tmp_path, estimators=[Ridge(1)], **keys)
    changed, fresh = (run_study(out, estimators=[Ridge(50)], **keys) for out in (tmp_path, None))
    xr.testing.assert_equal(changed.test_mse, fresh.test_mse)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"estimators": ["sklearn.svm.SVRR"]}, "'sklearn.svm.SVRR' can't be imported"),
        ({"estimators": [StandardScaler()]}, "StandardScaler is no regressor"),
        ({"estimators": [{"estimator": Ridge, "parameters": {"alfa": 1}}]}, "Ridge: .*'alfa'"),
        ({"groups": "site"}, "5 folds need 5 distinct values of groups, and 'site' has 3"),
        ({"groups": "sit"}, "Did you mean 'site'"),
        ({"time": "site"}, "must hold numbers or dates"),
        ({"time": "a", "groups": "site"}, "not both"),
        ({"table": np.zeros((3, 3))}, "must be a path or a data frame"),
    ],
)
def test_a_mistake_is_named(frame, keys, message):
    with pytest.raises(ValueError, match=message):
        run_study(**{"table": frame, "target": "y"} | keys)


def test_a_generators_wrong_shapes_are_named():
    with pytest.raises(ValueError, match="inconsistent shapes"):
        run_study(problem=lambda seed: (np.ones((5, 2)), np.ones(4), np.ones((3, 2)), np.ones(3)))
