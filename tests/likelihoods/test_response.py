"""Measurements through a nonlinearity."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.linear_model import LassoCV

from polyamp import AMPRegressor, load, reference, save
from polyamp.inspection import compute_effect
from polyamp.likelihoods import Clipping, NonlinearResponse, OneBit, Quantization, Saturation
from polyamp.likelihoods.response_functions import PolynomialResponse
from polyamp.reference.families import get_family
from polyamp.study import Study, compare

NAMED = [Saturation(1.0, 1.5), Clipping(-0.7, 0.7), Quantization(0.3), OneBit()]
POLYNOMIAL = PolynomialResponse((0.1, 1.0, 0.05, -0.1), (-1.0, 1.5))


def draw_problem(function, rng, row_count=180, term_count=300):
    coef = np.zeros(term_count)
    coef[: term_count // 10] = rng.normal(size=term_count // 10)
    X = rng.normal(size=(2 * row_count, term_count)) / np.linalg.norm(coef)
    y = function(X @ coef) + 0.02 * rng.normal(size=len(X))
    return X[:row_count], y[:row_count], X[row_count:], y[row_count:], coef


def compute_squared_sine(first, second):
    return 1 - (first @ second) ** 2 / (first @ first) / (second @ second)


@pytest.mark.parametrize("function", [*NAMED, POLYNOMIAL], ids=lambda kind: type(kind).__name__)
@pytest.mark.parametrize(("variance", "noise"), [(0.5, 1e-4), (0.01, 4e-4), (0.04, 0.3)])
def test_moments_match_a_fine_grid(function, variance, noise, rng):
    mean = rng.normal(size=20)
    y = rng.normal(function(rng.normal(mean, variance**0.5)), noise**0.5)
    grid = mean[:, None] + variance**0.5 * np.linspace(-7, 7, 20001)
    cavity = stats.norm.pdf(grid, mean[:, None], variance**0.5)
    weight = cavity * stats.norm.pdf(y[:, None], function(grid), noise**0.5)
    expected_mean = np.average(grid, 1, weight)
    expected_variance = np.average((grid - expected_mean[:, None]) ** 2, 1, weight)

    likelihood, variances = NonlinearResponse(function, variance=noise), np.full(20, variance)
    actual_mean, actual_variance = likelihood.compute_moments(y, mean, variances)
    assert_allclose(actual_mean, expected_mean, atol=0.03 * variance**0.5)
    assert_allclose(actual_variance, expected_variance, atol=0.05 * variance)
    predicted, _ = likelihood.compute_predictive_moments(mean, variances)
    assert_allclose(predicted, np.average(function(grid), 1, cavity), atol=0.01 * variance**0.5)


@given(*(st.floats(-limit, limit) for limit in (1e3, 1e3, 8, 8)))
def test_a_linear_response_is_the_gaussian_update(y, mean, log_variance, log_noise):
    variance, noise = np.exp([log_variance, log_noise])
    likelihood = NonlinearResponse(lambda z: 2 * z + 1, variance=noise)
    actual = likelihood.compute_moments(*np.array([[y, mean, variance]]).T)
    gain = 2 * variance / (4 * variance + noise)
    expected_variance = variance * noise / (4 * variance + noise)
    assert actual[0][0] == pytest.approx(mean + gain * (y - 2 * mean - 1), abs=1e-4)
    assert actual[1][0] == pytest.approx(expected_variance, rel=1e-3)


def test_known_and_learned_responses_beat_the_lasso(rng):
    X, y, X_test, y_test, coef = draw_problem(NAMED[0], rng)
    lasso_error = compute_squared_sine(LassoCV(cv=3, alphas=20, tol=1e-3).fit(X, y).coef_, coef)
    known = AMPRegressor(1, noise=NonlinearResponse(lambda z: np.tanh(1.5 * z))).fit(X, y)
    learned = AMPRegressor(1, noise=NonlinearResponse(degree=5)).fit(X, y)
    assert compute_squared_sine(known.coef_, coef) < 0.02 * lasso_error
    assert compute_squared_sine(learned.coef_, coef) < 0.1 * lasso_error
    assert known.coef_ @ coef == pytest.approx(coef @ coef, rel=0.03)
    assert np.sqrt(known.noise_variance_) == pytest.approx(0.02, rel=0.3)
    for model in (known, learned):
        assert np.std(model.predict(X_test) - y_test) < 0.04
        lower, upper = model.predict_interval(X_test, 0.9).T
        assert 0.82 < np.mean((lower <= y_test) & (y_test <= upper)) < 0.99


@pytest.mark.parametrize("solver", ["auto", "ep"])
def test_clipped_rows_of_correlated_features_in_large_units(solver, rng):
    X = rng.normal(size=(300, 6)) @ np.linalg.cholesky(0.7 + 0.3 * np.eye(6)).T
    y = np.clip(3500 + 900 * X[:, 0] - 400 * X[:, 1] * X[:, 2], 0, 4095) + rng.normal(0, 10, 300)
    model = AMPRegressor(noise=NonlinearResponse(Clipping(0, 4095)), solver=solver).fit(X, y)
    assert model.intercept_ == pytest.approx(3500, abs=5)
    assert_allclose(np.sort(model.coef_)[[0, -1]], [-400, 900], atol=5)
    assert np.abs(compute_effect(model, X, 0)["mean"]).max() > 1000


def test_a_given_noise_variance_stays(rng):
    X, y, *_ = draw_problem(NAMED[1], rng, 100, 30)
    model = AMPRegressor(1, noise=NonlinearResponse(NAMED[1]), noise_variance=1e-3).fit(X, y)
    assert model.noise_variance_ == 1e-3


@pytest.mark.parametrize(
    "options", [{"function": "clipping"}, {"function": NAMED[0]}, {"degree": 3}]
)
def test_named_and_learned_responses_are_saved(options, rng, tmp_path):
    X, y, X_test, *_ = draw_problem(NAMED[0], rng, 100, 30)
    model = AMPRegressor(1, noise=NonlinearResponse(**options)).fit(X, y)
    save(model, tmp_path / "model.nc")
    assert_array_equal(load(tmp_path / "model.nc").predict(X_test), model.predict(X_test))


def test_a_python_function_is_refused_by_save_and_validated_by_sampling(rng, tmp_path):
    X, y, *_ = draw_problem(np.tanh, rng, 150, 20)
    model = AMPRegressor(1, noise=NonlinearResponse(np.tanh)).fit(X, y)
    with pytest.raises(TypeError, match="A named response can be saved"):
        save(model, tmp_path / "model.nc")
    assert not list(tmp_path.iterdir())
    idata = reference.sample(model, X, y, 400, tune=250)
    assert reference.validate(model, idata).verdict == "agree"
    assert reference.validate(1.05 * model.coef_, idata).verdict == "disagree"


@pytest.mark.parametrize("function", [*NAMED, POLYNOMIAL, np.tanh], ids=lambda f: type(f).__name__)
def test_the_pymc_mean_is_the_response(function):
    import pytensor.tensor as pt

    fitted = np.linspace(-3, 3, 14)
    family = get_family(NonlinearResponse(function, variance=0.1), pt.as_tensor(fitted))
    assert_allclose(family.parameters["mu"].eval(mode="FAST_COMPILE"), function(fitted), atol=1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs a function, or a degree"),
        ({"function": np.tanh, "degree": 3}, "not both"),
        ({"function": "cliping"}, "Did you mean 'clipping'"),
        ({"degree": 0}, "from 1 to 15"),
        ({"function": np.log}, "defined for every real number"),
        ({"function": np.mean}, "each element"),
        ({"function": Clipping(50, 60)}, "outside the range"),
    ],
)
def test_bad_responses_are_refused(options, message, rng):
    X, y, *_ = draw_problem(np.tanh, rng, 60, 10)
    with pytest.raises(ValueError, match=message):
        AMPRegressor(1, noise=NonlinearResponse(**options)).fit(X, y)


def test_a_study_scores_known_learned_and_ignored_responses():
    study = Study(
        degree=1,
        n_features=20,
        n_samples=150,
        realizations=1,
        paths=False,
        prior={"variance": {"intercept": 0.01}},
        noise={"response": "clipping", "variance": 4e-4},
        estimators=[
            "amp",
            {"name": "empirical_bayes", "noise": {"response": "polynomial", "degree": 5}},
            "lasso",
        ],
    )
    known, learned, ignored = compare(study)["function_mse"].values.ravel()
    assert known < learned < 0.1 * ignored
    with pytest.raises(ValueError, match="needs a function and a variance"):
        Study(noise={"response": "clipping"})
    with pytest.raises(ValueError, match="'uper' is not a key"):
        Study(noise={"response": "clipping", "uper": 2})
