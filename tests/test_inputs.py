"""Inputs that break similar tools, with default settings."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from polyamp import AMPRegressor, DivergenceError
from polyamp.errors import TooLargeError

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)
expand = PolynomialFeatures(include_bias=False).fit_transform


def signal(X):
    return 2 + X[:, 0] - 0.5 * X[:, 1] ** 2 + X[:, 0] * X[:, 2]


@pytest.fixture(params=[(200, 4), (60, 16), (800, 40)], ids=["tall", "wide", "large"])
def data(request, rng):
    X = rng.normal(size=request.param)
    return X, signal(X) + 0.1 * rng.normal(size=len(X))


@pytest.mark.parametrize("factor", [1e6, 1e-6])
def test_the_targets_unit_does_not_matter(data, factor):
    X, y = data
    plain, scaled = AMPRegressor().fit(X, y), AMPRegressor().fit(X, factor * y)
    assert_allclose(scaled.predict_interval(X) / factor, plain.predict_interval(X), atol=1e-7)
    assert_allclose(scaled.inclusion_probability_, plain.inclusion_probability_, atol=1e-7)


def test_the_features_units_do_not_matter(data):
    X, y = data
    unit = np.logspace(-6, 6, X.shape[1])
    plain, scaled = AMPRegressor().fit(X, y), AMPRegressor().fit(X * unit, y)
    assert_allclose(scaled.coef_ * expand(unit[None])[0], plain.coef_, atol=1e-8)


@pytest.mark.parametrize("degree", [2, 3])
def test_the_features_origin_does_not_matter(degree, rng):
    X = rng.normal(size=(200, 3))
    y = signal(X) + 0.1 * rng.normal(size=200)
    intervals = [
        AMPRegressor(degree).fit(X + origin, y).predict_interval(X + origin)
        for origin in (20.0, np.array([2000, -273.15, 1.7e9]))
    ]
    assert_allclose(*intervals, atol=1e-4)


@pytest.mark.parametrize("value", [0.0, 0.1, -3e12])
def test_a_constant_target(data, value):
    X, _ = data
    model = AMPRegressor().fit(X, np.full(len(X), value))
    assert_allclose(model.predict_interval(2 * X), value, rtol=1e-12, atol=1e-30)
    assert not model.coef_.any()


def test_a_target_without_noise(data):
    X, _ = data
    model = AMPRegressor().fit(X, signal(X))
    assert model.equation() == "y = 2 + 1*x0 + 1*x0*x2 - 0.5*x1^2"
    assert_allclose(model.predict(3 * X), signal(3 * X), atol=1e-6)
    assert_allclose(model.predict_interval(X), np.c_[signal(X), signal(X)], atol=1e-3)
    assert model.converged_


def test_a_constant_column_is_zero_and_named(data):
    X, y = data
    wobbly = np.where(np.arange(len(X)) % 2, 0.1 + 0.2, 0.3)
    frame = pd.DataFrame(X).add_prefix("x").assign(batch=7.0, wobbly=wobbly)
    model = AMPRegressor().fit(frame, y)
    idle = ["batch" in term or "wobbly" in term for term in model.terms_]
    assert not model.coef_[idle].any()
    assert not model.inclusion_probability_[idle].any()
    assert "'batch', 'wobbly'" in model.notes()[0]
    plain = AMPRegressor().fit(X, y).predict(X)
    assert_allclose(model.predict(frame.assign(batch=1e6)), plain, atol=1e-8)


def test_only_constant_columns_give_the_mean(rng):
    y = rng.normal(size=30)
    mean, std = AMPRegressor().fit(np.ones((30, 2)), y).predict(np.zeros((1, 2)), return_std=True)
    assert (mean[0], std[0]) == pytest.approx((y.mean(), y.std(ddof=1) * np.sqrt(31 / 30)))


@pytest.mark.parametrize("strength", [0.15, 1.0])
def test_duplicate_columns_share_their_probability(strength, enumerate_posterior, rng):
    a, b = rng.normal(10, size=(2, 300))
    X = pd.DataFrame({"a": a, "b": b, "minus": 32 - 1.8 * a})
    y = strength * (a + (a - 10) * (b - 10)) + rng.normal(size=300)
    model = AMPRegressor().fit(X, y)
    weight, slab = model.fit_.build_mixture()
    mean, std, inclusion = enumerate_posterior(
        expand(X - model.origin_), y, weight[1], slab[1], model.noise_variance_
    )
    assert_allclose(model.inclusion_probability_, inclusion, atol=0.05)
    assert (np.abs(model.centered_coef_ - mean) < 0.15 * std).all()
    assert_allclose(model.centered_coef_std_, std, rtol=0.1)
    assert model.inclusion_probability_[0] == model.inclusion_probability_[2]
    assert any("'a', 'minus'" in note for note in model.notes())


@pytest.mark.parametrize("shift", [0, 5])
def test_indicators_have_no_squares_and_no_empty_products(shift, rng):
    level = rng.integers(0, 3, 200)
    X = np.column_stack([np.eye(3)[level], rng.choice([2.0, 7.0], 200), rng.normal(size=200)])
    y = level + X[:, 0] * X[:, 4] + 0.1 * rng.normal(size=200)
    model = AMPRegressor().fit(X + shift, y)
    dropped = {
        term for term, p in zip(model.terms_, model.inclusion_probability_, strict=True) if not p
    }
    assert dropped == {"x0^2", "x1^2", "x2^2", "x3^2", "x0 x1", "x0 x2", "x1 x2"}
    assert model.noise_variance_ == pytest.approx(0.01, rel=0.3)


@pytest.mark.parametrize("shape", [(30, 20), (80, 30), (150, 25)])
def test_pure_noise_is_not_taken_for_signal(shape, rng):
    noise, excess, found = [], [], []
    for _ in range(24):
        X, y = rng.normal(size=shape), rng.normal(size=shape[0])
        model = AMPRegressor().fit(X, y)
        noise.append(model.noise_variance_ / y.var())
        excess.append(np.mean((model.predict(rng.normal(size=shape)) - y.mean()) ** 2))
        found.append(model.inclusion_probability_.max() > 0.5)
    assert np.median(noise) >= 0.8
    assert np.mean(excess) < 0.1
    assert np.mean(found) <= 0.25


def test_a_dense_signal_is_close_to_ridge(rng):
    X = np.cumsum(rng.normal(size=(1200, 15)), axis=1)
    terms = StandardScaler().fit_transform(expand(X))
    y = terms @ rng.normal(size=135) + 2 * rng.normal(size=1200)
    ridge = make_pipeline(
        StandardScaler(), PolynomialFeatures(), StandardScaler(), RidgeCV(np.logspace(-3, 5, 30))
    )
    ours, theirs = (
        1 - model.fit(X[:200], y[:200]).score(X[200:], y[200:]) for model in (AMPRegressor(), ridge)
    )
    assert ours < 1.25 * theirs


@pytest.mark.parametrize("distance", [1e4, 1e200])
def test_a_far_out_row_gets_a_sane_prediction_and_a_wide_interval(distance, rng):
    X = rng.normal(size=(100, 4))
    y = signal(X) + rng.normal(size=100)
    model, far = AMPRegressor().fit(X, y), np.array([[0.5, distance, 0, 0]])
    mean, std = model.predict(far, return_std=True)
    assert y.min() - np.ptp(y) < mean[0] < y.max() + np.ptp(y)
    assert std[0] > 100 * y.std()
    assert_array_equal(model.predict(X), model.set_params(extrapolation="polynomial").predict(X))
    assert model.predict(np.minimum(far, 1e4))[0] < -1e7


@pytest.mark.parametrize("shape", [(2, 1), (3, 1), (2, 5), (3, 5), (50, 1)])
def test_tiny_tables_fit(shape, rng):
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    model = AMPRegressor().fit(X, y)
    assert np.isfinite(model.predict_interval(X + 1)).all()
    assert np.mean((model.predict(X) - y) ** 2) <= y.var()
    with pytest.raises(ValueError, match="1 sample is too few"):
        AMPRegressor().fit(X[:1], y[:1])


@pytest.mark.parametrize("dtype", [np.int8, np.int64, bool, np.float32])
def test_any_array_gives_the_float64_result_and_is_untouched(dtype, rng):
    X = np.asfortranarray(rng.integers(0, 2 if dtype is bool else 100, (200, 8)), dtype)[::2, ::2]
    y = (signal(X.astype(float)) + rng.normal(size=100)).astype(np.float32)
    X.flags.writeable = y.flags.writeable = False
    clean = np.ascontiguousarray(X, float)
    expected = AMPRegressor().fit(clean, y.astype(float)).predict(clean)
    assert_allclose(AMPRegressor().fit(X, y).predict(X), expected, rtol=1e-9)
    assert_array_equal(clean, X)


def test_bad_cells_are_named(rng):
    X, y = pd.DataFrame(rng.normal(size=(20, 2)), columns=["a", "b"]), pd.Series(range(20))
    model = AMPRegressor().fit(X, y)
    with pytest.raises(ValueError, match=r"'price' is missing.*row 7"):
        AMPRegressor().fit(X, y.rename("price").where(y != 7))
    X.loc[3, "b"] = -np.inf
    for call in (lambda: AMPRegressor().fit(X, y), lambda: model.predict(X)):
        with pytest.raises(ValueError, match="'b' is infinite in row 3"):
            call()


@pytest.mark.parametrize("columns", [["b", "a"], ["a"]])
def test_reordered_or_absent_columns_are_refused(columns, rng):
    X = pd.DataFrame(rng.normal(size=(20, 2)), columns=["a", "b"])
    with pytest.raises(ValueError, match="feature names"):
        AMPRegressor().fit(X, X["a"]).predict(X[columns])


def test_a_huge_expansion_is_refused_before_any_allocation(rng):
    X = rng.normal(size=(10, 1000))
    AMPRegressor().fit(X[:, :2], X[:, 0])
    tracemalloc.start()
    with pytest.raises(TooLargeError, match=r"167,668,501 terms.*limit is 10,000,000"):
        AMPRegressor(degree=3).fit(X, X[:, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


def test_an_unfinished_run_is_never_returned(data):
    model = AMPRegressor().fit(*data)
    with pytest.raises(DivergenceError, match=r"not converged.*Raise max_iter"):
        model.set_params(max_iter=2).fit(*data)
    assert not hasattr(model, "coef_")


def test_masked_cells_are_gaps(rng):
    X = rng.normal(size=(100, 3))
    y, hidden = signal(X), rng.random(X.shape) < 0.05
    masked = np.ma.masked_equal(np.where(hidden, -999, X), -999)
    expected = AMPRegressor().fit(np.where(hidden, np.nan, X), y)
    assert_array_equal(AMPRegressor().fit(masked, y).coef_, expected.coef_)
    with pytest.raises(ValueError, match="missing"):
        AMPRegressor().fit(X, masked[:, 0])


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize(
    "values",
    [["Ely", "Rye"], pd.to_datetime(["2020-01-01", None]), pd.to_timedelta([1, 2], unit="s")],
)
def test_columns_and_targets_that_are_not_numbers_are_named(convert, values):
    frame = convert(pd.DataFrame({"a": [1.0, 2.0], "odd": values}))
    model = AMPRegressor().fit(pd.DataFrame({"a": [1.0, 2.0], "odd": [0, 1]}), [1, 2])
    with pytest.raises(ValueError, match=r"Column 'odd' holds .* not numbers"):
        model.predict(frame)
    with pytest.raises(ValueError, match=r"target 'odd' holds .* not numbers"):
        AMPRegressor().fit(frame[["a"]], frame["odd"])


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_nullable_columns_have_gaps(convert, rng):
    X = pd.DataFrame({"n": [1, None, 3, 4] * 10, "flag": [True, False, None, True, False] * 8})
    y = rng.normal(size=40)
    expected = AMPRegressor().fit(X.astype(float), y).coef_
    assert_allclose(AMPRegressor().fit(convert(X.convert_dtypes()), y).coef_, expected)


def test_scales_past_floating_point_are_refused(rng):
    X = rng.normal(size=(20, 3))
    with pytest.raises(ValueError, match="varies by less than"):
        AMPRegressor().fit(X, 1e-60 * signal(X))
    with pytest.raises(ValueError, match="too many rows"):
        AMPRegressor(weight_type="frequency").fit(X, signal(X), sample_weight=1e300)
