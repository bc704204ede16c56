import numpy as np
import pandas as pd
import pytest

from polyamp import AMPRegressor, load, save


@pytest.fixture
def fitted(rng):
    X = pd.DataFrame(rng.normal([2000, 0, 0], [5, 1, 1], (300, 3)), columns=["year", "a b", "c"])
    y = 3 + 0.5 * (X["year"] - 2000) * X["a b"] + 0.01 * rng.normal(size=300)
    return AMPRegressor().fit(X, y), X


def test_summary_is_labelled_and_sorted(fitted):
    model, _ = fitted
    table = model.summary()
    assert table.index[0] == "year `a b`"
    assert table["centered_coef"].iloc[0] == pytest.approx(0.5, abs=1e-3)
    assert list(table.loc[model.terms_, "centered_coef_std"]) == list(model.centered_coef_std_)
    assert len(model.summary(top=2)) == 2


def test_equation_evaluates_to_the_predictions(fitted):
    model, X = fitted
    formula = model.equation().removeprefix("y = ").replace("^", "**")
    assert "c" not in formula
    assert np.abs(X.eval(formula) - model.predict(X)).max() < 0.02
    assert model.equation(max_terms=1).endswith("smaller terms)")


def evaluate_equation(model, X):
    text = model.equation(max_terms=None).removeprefix("y = ").replace("^", "**")
    return eval(text, {f"x{index}": column for index, column in enumerate(X.T)})


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("noise", [1e-4, 0.1, 10])
@pytest.mark.parametrize("kind", ["indicators", "offset", "timestamps", "collinear"])
def test_the_equation_is_the_model(kind, noise, rng):
    X = {
        "indicators": np.c_[rng.integers(0, 2, (150, 3)), np.eye(3)[rng.integers(0, 3, 150)]],
        "offset": rng.normal(50, 5, (150, 5)),
        "timestamps": rng.normal(1.7e9, 3, (150, 5)),
        "collinear": rng.normal(size=(150, 1)) + 0.05 * rng.normal(size=(150, 5)),
    }[kind]
    Z = X - X.min(axis=0)
    y = np.pi * Z[:, 0] + 7 * np.e * Z[:, 0] * Z[:, 4] + rng.normal(0, noise, 150)
    model = AMPRegressor().fit(X, y)
    error = np.mean((evaluate_equation(model, X) - model.predict(X)) ** 2)
    assert error < 0.015 * model.noise_variance_


def test_the_equation_has_the_coefficients_of_the_summary(rng):
    X = pd.DataFrame({"wood": rng.random(400) < 0.7, "salt": rng.normal(size=400)}).astype(float)
    model = AMPRegressor().fit(X, 2 * X["wood"] * X["salt"] - X["wood"] + rng.normal(0, 0.1, 400))
    text, coef = model.equation(digits=3), model.summary()["centered_coef"]
    wood = f"(wood - {X['wood'].mean():.3g})"
    assert f"- {-coef['wood']:.3g}*{wood} " in text
    assert f"+ {coef['wood salt']:.3g}*{wood}*salt" in text


def test_importances_of_ishigami_are_its_shapley_effects(rng, tmp_path):
    X = rng.uniform(-np.pi, np.pi, (3000, 3))
    y = np.sin(X[:, 0]) * (1 + 0.1 * X[:, 2] ** 4) + 7 * np.sin(X[:, 1]) ** 2
    model = AMPRegressor(degree=9).fit(X, y)
    first, second, pair = (1 + np.pi**4 / 50) ** 2 / 2, 49 / 8, 8 * np.pi**8 / 22500
    expected = np.array([first + pair / 2, second, pair / 2]) / (first + second + pair)
    assert model.feature_importances_ == pytest.approx(expected, abs=0.03)
    save(model, tmp_path / "model.nc")
    assert (load(tmp_path / "model.nc").feature_importances_ == model.feature_importances_).all()


def test_effects_that_cancel_have_little_importance(rng):
    X = rng.normal(size=(1000, 3))
    X[:, 1] = X[:, 0] + 0.01 * X[:, 1]
    y = 20 * (X[:, 0] - X[:, 1]) + X[:, 2] + rng.normal(0, 0.01, 1000)
    importances = AMPRegressor(degree=1).fit(X, y).feature_importances_
    assert importances[2] == pytest.approx(1 / 1.04, abs=0.02)
