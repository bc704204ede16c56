"""What every registered method must do. A new one inherits these tests."""

import pickle

import numpy as np
import pytest
from sklearn.preprocessing import PolynomialFeatures

from polyamp import Study
from polyamp.study.cells import build_cells
from polyamp.study.methods import METHODS
from polyamp.study.problems.table import Data
from polyamp.study.scoring import run_method

PRIOR = {"inclusion": {"linear": 0.6, "square": 0.6, "cross": 0.3}}


def run_entry(name, data=None, **keys):
    entry = {"name": name} | ({"draws": 100, "tune": 100, "chains": 2} if name == "mcmc" else {})
    study = Study(estimators=[entry], **keys)
    cell = build_cells(study, data)[0]
    problem = cell.draw_problem(data)
    for values in (problem.X, problem.y, problem.X_test):
        values.flags.writeable = False
    return problem, *run_method(pickle.loads(pickle.dumps(study.estimators[0])), problem, cell)


@pytest.mark.parametrize("name", METHODS)
def test_an_easy_problem_is_fitted_and_repeats(name):
    keys = {"n_features": 5, "n_samples": 400, "n_test": 100, "prior": PRIOR}
    problem, first, estimate = run_entry(name, **keys)
    assert first["status"] == "converged", first["message"]
    assert first["message"] == ""
    fraction = 1.0 if name in ("linear", "boosting") else 0.01
    assert first["function_mse"] < fraction * np.mean((problem.f_test - problem.y.mean()) ** 2)
    _, second, _ = run_entry(name, **keys)
    np.testing.assert_equal(first | {"seconds": 0}, second | {"seconds": 0})
    if estimate.polynomial is not None:
        design = PolynomialFeatures(first["fitted_degree"]).fit_transform(problem.X_test)
        np.testing.assert_allclose(design @ first["coef"], estimate.predict(problem.X_test))
    if len(first["function_mse_path"]):
        assert first["function_mse_path"][-1] == pytest.approx(first["function_mse"], rel=0.05)


@pytest.mark.parametrize("name", METHODS)
def test_a_table_with_missing_values_gives_a_score_or_a_reason(name):
    rng = np.random.default_rng(0)
    X = rng.normal([0, 300, -5], [1, 20, 0.01], (120, 3))
    y = X[:, 0] * (X[:, 1] - 280) / 20 + rng.normal(0, 0.1, 120)
    data = Data(X, y, ("a", "b c", "intercept"))
    _, found, _ = run_entry(name, data, table="t.csv", target="y", missing_fraction=0.03)
    assert found["status"] != "error", found["message"]
    if found["status"] in ("declined", "diverged"):
        assert found["message"]
        assert "test_mse" not in found
    else:
        assert found["test_mse"] < y.var()
