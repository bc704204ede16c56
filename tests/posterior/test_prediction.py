import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import PolynomialFeatures

from polyamp import AMPRegressor, SpikeSlab
from polyamp.study import planted

GROUPS = ("linear", "square", "cross")


@pytest.mark.parametrize("n_rows", [8, 200])
def test_std_matches_bayesian_linear_regression(n_rows, rng):
    X, new = rng.normal(1, size=(n_rows, 5)), rng.normal(size=(6, 5))
    variance = dict.fromkeys(GROUPS, 0.5) | {"intercept": 4}
    prior = SpikeSlab(dict.fromkeys(GROUPS, 1.0), variance)
    model = AMPRegressor(prior=prior, noise_variance=0.3).fit(X, rng.normal(size=n_rows))
    A, B = map(PolynomialFeatures().fit_transform, (X, new))
    covariance = np.linalg.inv(A.T @ A / 0.3 + np.diag([1 / 4] + [2] * 20))
    expected = np.sqrt(0.3 + np.vecdot(B @ covariance, B))
    mean, std = model.predict(new, return_std=True)
    assert_allclose(std, expected, rtol=1e-6)
    assert_allclose(model.predict_interval(new, 0.95)[:, 1], mean + 1.959964 * expected, rtol=1e-5)


@pytest.mark.parametrize("solver", ["amp", "ep"])
def test_variance_of_the_fitted_value_matches_its_error(solver):
    errors, variances = [], []
    for seed in range(8):
        problem = planted(700, 30, seed=seed)
        model = AMPRegressor(solver=solver).fit(problem.X, problem.y)
        mean, std = model.predict(problem.X_test, return_std=True)
        errors.append(np.mean((mean - problem.f_test) ** 2))
        variances.append(np.mean(std**2 - model.noise_variance_))
    assert np.mean(variances) == pytest.approx(np.mean(errors), rel=0.25)


def test_intervals_follow_noise_that_is_not_gaussian_and_are_nested(rng):
    X = rng.normal(size=(6000, 3))
    y = X[:, 0] + rng.laplace(size=6000)
    model = AMPRegressor().fit(X[:3000], y[:3000])
    for level in (0.5, 0.9):
        low, high = model.predict_interval(X[3000:], level).T
        assert np.mean((low < y[3000:]) & (y[3000:] < high)) == pytest.approx(level, abs=0.04)
    highs = [model.predict_interval(X[:1], level)[0, 1] for level in np.linspace(0.01, 0.999, 50)]
    assert (np.diff(highs) > 0).all()
    with pytest.raises(ValueError, match="level"):
        model.predict_interval(X, 90)


@pytest.mark.parametrize("shape", [(30, 10), (300, 4), (600, 35)])
def test_predict_holds_the_same_rows_with_and_without_std(shape, rng):
    X = rng.normal(size=shape)
    model = AMPRegressor().fit(X, X[:, 0] * X[:, 1] + rng.normal(size=len(X)))
    new = X * np.geomspace(1, 100, len(X))[:, None]
    held = model.predict(new)
    assert_allclose(held, model.predict(new, return_std=True)[0])
    assert (held != model.set_params(extrapolation="polynomial").predict(new)).any()


@pytest.mark.parametrize("curvature", [0, 0.02])
def test_a_trend_continues_inside_its_interval(curvature, rng):
    time, errors, covered = np.arange(100.0), [], []
    expected = 3 * 350 + curvature * 350**2
    for _ in range(20):
        y = 3 * time + curvature * time**2 + rng.normal(0, 10, 100)
        model = AMPRegressor().fit(time[:, None], y)
        ((lower, upper),) = model.predict_interval([[350.0]])
        errors.append(model.predict([[350.0]])[0] / expected - 1)
        covered.append(lower < expected < upper)
    assert abs(np.median(errors)) < 0.03
    assert np.mean(covered) >= 0.8


def test_a_recording_error_is_contained_and_its_interval_holds_both_values(rng):
    X = 6 + rng.normal(size=(500, 1)) + 0.1 * rng.normal(size=(500, 3))
    y = X[:, 0] * X[:, 1] + X[:, 1] ** 2 + rng.normal(size=500)
    model, row = AMPRegressor().fit(X, y), np.array([[6, 30, 6]])
    ((lower, upper),) = model.predict_interval(row)
    assert y.min() < model.predict(row)[0] < y.max()
    assert lower < 6 * 6 + 6**2
    assert upper > 6 * 30 + 30**2


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("shape", [(8, 1), (15, 2), (35, 12)])
def test_intervals_cover_with_few_rows(shape, rng):
    coverage, n_rows = [], shape[0]
    for _ in range(80):
        X = rng.normal(size=(n_rows + 200, shape[1]))
        y = X[:, 0] + 1.5 * X[:, -1] + rng.normal(size=len(X))
        lower, upper = AMPRegressor().fit(X[:n_rows], y[:n_rows]).predict_interval(X[n_rows:]).T
        coverage.append(np.mean((lower < y[n_rows:]) & (y[n_rows:] < upper)))
    assert np.mean(coverage) == pytest.approx(0.9, abs=0.035)


@pytest.mark.parametrize(("n_features", "solver"), [(3, "ep"), (40, "amp")])
def test_the_width_follows_noise_that_grows_with_the_prediction(n_features, solver, rng):
    X = rng.normal(size=(8000, n_features))
    signal = X[:, 0] + 0.5 * X[:, 1] * X[:, 2]
    std = 0.2 * np.exp(0.5 * np.clip(signal, -2, 2))
    y = signal + std * rng.normal(size=8000)
    model = AMPRegressor(solver=solver).fit(X[:3000], y[:3000])
    (lower, upper), y, order = model.predict_interval(X[3000:]).T, y[3000:], signal[3000:].argsort()
    coverage = ((lower < y) & (y < upper))[order].reshape(4, -1).mean(axis=1)
    assert_allclose(coverage, 0.9, atol=0.04)
    assert np.mean(np.abs(np.log(model.predict(X, return_std=True)[1] / std))) < 0.15


def test_constant_noise_mostly_gets_a_constant_width(rng):
    fits = [
        AMPRegressor(1).fit(X, X[:, 0] + rng.normal(size=600))
        for X in rng.normal(size=(40, 600, 1))
    ]
    assert np.mean([model.fit_.noise_scale.size > 0 for model in fits]) <= 0.15
