import doctest
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from polyamp import AMPRegressor, SpikeSlab, estimators
from polyamp.fitting import progress


@pytest.fixture
def data(rng):
    X = rng.normal([0, 3, -2, 0], [1, 2, 0.5, 1], size=(150, 4))
    return X, 1 + X[:, 0] * X[:, 1] - X[:, 2] ** 2 + 0.3 * rng.normal(size=150)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([AMPRegressor(), AMPRegressor(solver="ep")])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_docstring_example():
    assert doctest.testmod(estimators) == (0, 3)


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize("interaction_only", [False, True])
def test_raw_coefficients_reproduce_predictions(data, degree, interaction_only):
    X, y = data
    model = AMPRegressor(degree, interaction_only=interaction_only).fit(X, y)
    expansion = PolynomialFeatures(degree, interaction_only=interaction_only, include_bias=False)
    assert_allclose(expansion.fit_transform(X) @ model.coef_ + model.intercept_, model.predict(X))
    assert model.terms_ == list(expansion.get_feature_names_out())


@pytest.mark.parametrize(
    "settings",
    [{}, {"solver": "amp"}, {"noise": "student_t"}, {"degree": "auto"}, {"prior": "heredity"}],
)
def test_a_weight_is_a_repeated_row(data, settings, rng):
    X, y = data
    X[5, 2] = np.nan
    count = rng.integers(0, 4, len(y))
    weighted = AMPRegressor(**settings).fit(X, y, sample_weight=count)
    repeated = AMPRegressor(**settings).fit(X.repeat(count, axis=0), y.repeat(count))
    assert_allclose(weighted.predict_interval(3 * X), repeated.predict_interval(3 * X), rtol=1e-5)
    assert_allclose(weighted.inclusion_probability_, repeated.inclusion_probability_, atol=1e-6)


def test_pipeline_grid_search_and_pickle(data):
    X, y = data
    pipeline = make_pipeline(StandardScaler(), AMPRegressor())
    search = GridSearchCV(pipeline, {"ampregressor__degree": [1, 2]}, cv=3).fit(X, y)
    assert search.best_params_ == {"ampregressor__degree": 2}
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_name_the_terms(data, frame):
    X, y = data
    table = frame(dict(zip(["a", "b", "a b", "c"], X.T, strict=True)))
    model = AMPRegressor().fit(table, y)
    assert len(set(model.terms_)) == 14
    assert model.summary().loc["a b", "group"] == "cross"
    assert_allclose(model.predict(table), AMPRegressor().fit(X, y).predict(X))


def test_kept_terms_have_no_spike(data):
    idle = ["x3", "x0 x3"]
    free, kept = (
        AMPRegressor(keep_terms=terms).fit(*data).summary().loc[idle, "inclusion_probability"]
        for terms in (None, idle)
    )
    assert (free < 0.2).all()
    assert (kept == 1).all()


def test_a_stated_prior_drops_and_moves_nothing(data):
    X, y = data
    X[:, 3] = 0
    groups = ["linear", "square", "cross"]
    prior = SpikeSlab(dict.fromkeys(groups, 0.3), dict.fromkeys(groups, 2.0))
    model = AMPRegressor(prior=prior).fit(X, y)
    assert not model.origin_.any()
    assert model.prior_ == prior
    assert model.inclusion_probability_[3] == pytest.approx(0.3)
    assert model.centered_coef_std_[3] == pytest.approx(np.sqrt(0.6))


def test_callback_sees_every_iteration_and_long_fits_show_progress(data, monkeypatch, capsys):
    seen = []
    model = AMPRegressor().fit(*data, on_iteration=lambda coef, intercept: seen.append(coef))
    assert len(seen) == model.n_iter_
    assert_allclose(seen[-1], model.coef_)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)
    monkeypatch.setattr(progress, "parent_process", lambda: None)
    AMPRegressor().fit(*data)
    assert "Fitting" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"degree": 0}, "degree must be"),
        ({"degree": 2.5}, "degree must be"),
        ({"solver": "gamp"}, "solver must be one of 'auto'"),
        ({"prior": "horseshoe"}, "prior must be"),
        ({"noise": "cauchy"}, "noise must be"),
        ({"noise_variance": -1}, "noise_variance must be"),
        ({"damping": 1.5}, "damping must be"),
        ({"keep_terms": "x0"}, "keep_terms must be a list"),
        ({"keep_terms": ["x1 x0"]}, "'x1 x0', which is not a term"),
        ({"prior": SpikeSlab({"linear": 0.1}, {"linear": 1})}, "no inclusion for 'square'"),
    ],
)
def test_a_wrong_setting_is_named(data, settings, message):
    with pytest.raises(ValueError, match=message):
        AMPRegressor(**settings).fit(*data)


@pytest.mark.parametrize("seed", range(3))
def test_a_stated_intercept_with_one_hot_columns(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.eye(3)[rng.integers(0, 3, 200)], rng.normal(size=200)])
    signal = 1 + X[:, 0] * X[:, 3]
    groups = ["linear", "square", "cross"]
    prior = SpikeSlab(dict.fromkeys(groups, 0.3), dict.fromkeys([*groups, "intercept"], 2.0))
    model = AMPRegressor(prior=prior).fit(X, signal + 0.01 * rng.normal(size=200))
    assert_allclose(model.predict(X), signal, atol=0.02)
    assert model.summary().loc["x0 x1", "inclusion_probability"] == pytest.approx(0.3)
