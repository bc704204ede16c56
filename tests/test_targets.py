import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp

from polyamp import AMPRegressor, load, reference, save


@pytest.fixture
def data(rng):
    X = rng.normal(size=(120, 3))
    return X, np.column_stack([X[:, 0], X[:, 1] * X[:, 2]]) + rng.normal(0, [0.1, 1], (120, 2))


@pytest.mark.parametrize("degree", [2, "auto"])
def test_each_target_gets_the_fit_that_it_would_get_alone(degree, data):
    X, Y = data
    model = AMPRegressor(degree).fit(X, Y)
    mean, std = model.predict(X, return_std=True)
    for index, y in enumerate(Y.T):
        alone = AMPRegressor(degree).fit(X, y)
        assert_array_equal([mean[:, index], std[:, index]], alone.predict(X, return_std=True))
        assert_array_equal(model.predict_interval(X)[:, index], alone.predict_interval(X))
        assert_array_equal(model.coef_[index, : len(alone.coef_)], alone.coef_)
        assert model.noise_variance_[index] == alone.noise_variance_
        assert model.equation().splitlines()[index] == alone.equation(f"y{index}")
        assert model.summary().loc[f"y{index}"].equals(alone.summary())
    assert model.inclusion_probability_.shape == (2, len(model.terms_))


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_names_the_targets_and_the_model_is_saved_whole(library, data, tmp_path):
    X, Y = data
    model = AMPRegressor().fit(X, library.DataFrame({"a": Y[:, 0], "b": Y[:, 1]}))
    save(model, tmp_path / "model.nc")
    loaded = load(tmp_path / "model.nc")
    assert [line[:3] for line in loaded.equation().splitlines()] == ["a =", "b ="]
    assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))
    assert_array_equal(loaded.origin_, model.origin_)
    assert_array_equal(loaded.estimators_[1].predict(X), model.predict(X)[:, 1])


def test_a_refit_on_one_target_forgets_the_others(data):
    X, Y = data
    assert AMPRegressor().fit(X, Y).fit(X, Y[:, 0]).predict(X).shape == (120,)


def test_the_reference_asks_for_one_target(data):
    with pytest.raises(ValueError, match=r"several targets.*estimators_"):
        reference.sample(AMPRegressor().fit(*data), *data)


def test_the_lorenz_system_has_exactly_its_seven_terms(rng):
    def compute_derivatives(_, state):
        x, y, z = state
        return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]

    times = np.linspace(0, 10, 1000)
    states = solve_ivp(compute_derivatives, (0, 10), [1, 1, 20], t_eval=times).y
    Y = np.transpose(compute_derivatives(0, states))
    Y += 0.01 * Y.std(axis=0) * rng.normal(size=Y.shape)
    model = AMPRegressor(origin="zero").fit(pd.DataFrame(states.T, columns=list("xyz")), Y)
    expected = [{"x": -10, "y": 10}, {"x": 28, "y": -1, "x z": -1}, {"z": -8 / 3, "x y": 1}]
    expected = pd.DataFrame(expected, columns=model.terms_).fillna(0).to_numpy()
    assert_array_equal(model.inclusion_probability_ > 0.5, expected != 0)
    assert_allclose(model.coef_, expected, atol=0.05)
