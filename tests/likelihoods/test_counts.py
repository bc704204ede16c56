import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.linear_model import PoissonRegressor

from polyamp import AMPRegressor, SpikeSlab, load, save
from polyamp.likelihoods import Logit, NegativeBinomial, Poisson, Probit


@pytest.fixture
def data(rng):
    X, exposure = rng.normal(size=(3600, 4)), rng.lognormal(1, 1, 3600)
    return X, exposure, exposure * np.exp(0.3 + 0.5 * X[:, 0] - 0.3 * X[:, 1] * X[:, 2])


def test_log_densities_match_scipy():
    y, fitted = np.array([0.0, 1, 7, 300]), np.array([-2, 0.5, 1, 6])
    mean = np.exp(fitted)
    assert_allclose(Poisson().compute_log_density(y, fitted), stats.poisson.logpmf(y, mean))
    expected = stats.nbinom.logpmf(y, 2.5, 2.5 / (2.5 + mean))
    assert_allclose(NegativeBinomial(2.5).compute_log_density(y, fitted), expected)


@pytest.mark.parametrize(
    "likelihood", [Poisson(), Poisson(5.0), NegativeBinomial(0.5), Logit(), Probit()], ids=repr
)
@given(y=st.sampled_from([0, 1, 40]), mean=st.floats(-8, 8), log_variance=st.floats(-12, 1))
def test_scores_match_a_dense_grid(likelihood, y, mean, log_variance):
    y, variance = y if likelihood.supports_exposure else min(y, 1), np.exp(log_variance)
    grid = mean + np.sqrt(variance) * np.linspace(-60, 60, 12_001)
    log_weight = likelihood.compute_log_density(y, grid) - (grid - mean) ** 2 / (2 * variance)
    weight = np.exp(log_weight - log_weight.max())
    shift = np.average(grid - mean, weights=weight)
    tilted_variance = np.average((grid - mean - shift) ** 2, weights=weight)
    slope, curvature = likelihood.compute_score(*np.array([[y, mean, variance]]).T)
    assert slope[0] == pytest.approx(shift / variance, rel=2e-3, abs=1e-4)
    expected = (1 - tilted_variance / variance) / variance
    assert curvature[0] == pytest.approx(expected, rel=5e-3, abs=1e-3)


@pytest.mark.parametrize("solver", ["ep", "amp"])
def test_a_wide_prior_gives_poisson_regression_with_an_offset(data, solver, rng):
    X, exposure, mean = data
    y, noise = rng.poisson(mean), Poisson(learn_dispersion=False)
    model = AMPRegressor(1, noise=noise, prior=SpikeSlab(1.0, 100.0), solver=solver)
    model.fit(X, y, exposure=exposure)
    expected = PoissonRegressor(alpha=0, solver="newton-cholesky").fit(X, y / exposure, exposure)
    assert_allclose(model.coef_, expected.coef_, atol=1e-3)
    assert_allclose(model.predict(X, exposure=exposure), expected.predict(X) * exposure, rtol=0.01)


@pytest.mark.parametrize(
    ("noise", "parameter", "expected"),
    [("poisson", "dispersion", 1), ("poisson", "dispersion", 4), ("negative_binomial", "shape", 2)],
)
def test_dispersion_is_learned_and_intervals_cover(data, noise, parameter, expected, rng, tmp_path):
    X, exposure, mean = data
    shape = expected if parameter == "shape" else mean / (expected - 1 + 1e-9)
    y = rng.poisson(rng.gamma(shape, mean / shape))
    fitted = AMPRegressor(noise=noise).fit(X[:600], y[:600], exposure=exposure[:600])
    save(fitted, tmp_path / "model.nc")
    model = load(tmp_path / "model.nc")
    assert getattr(model.likelihood_, parameter) == pytest.approx(expected, rel=0.25)
    assert set(model.summary().query("inclusion_probability > 0.9").index) == {"x0", "x1 x2"}
    bounds = model.predict_interval(X, 0.8, exposure=exposure)
    assert_array_equal(bounds, fitted.predict_interval(X, 0.8, exposure=exposure).round().clip(0))
    lower, upper = bounds.T
    assert np.mean((lower < y) & (y < upper)) < 0.8 <= np.mean((lower <= y) & (y <= upper))


@pytest.mark.parametrize("noise", ["poisson", "negative_binomial"])
@pytest.mark.parametrize("log_rate", [-3, 18])
def test_rare_and_huge_counts_are_fitted(rng, noise, log_rate):
    X = rng.normal(size=(1000, 3))
    model = AMPRegressor(noise=noise).fit(X, rng.poisson(np.exp(log_rate + X[:, 0])))
    assert model.converged_
    assert_allclose(
        [model.intercept_, model.coef_[0]], [log_rate, 1], atol=0.4 if log_rate < 0 else 1e-3
    )


@pytest.mark.parametrize(
    ("options", "y", "exposure", "message"),
    [
        ({}, [1, -2, 3], None, "row 1 .* is negative: -2"),
        ({}, [1, 2, 3.5], None, "row 2 .* is not a whole number: 3.5"),
        ({}, [0, 0, 0], None, "Every count is zero"),
        ({}, [1, 2, 3], [1, 0, 1], "exposure is 0.0 in row 1"),
        ({}, [1, 2, 3], [1, 1], r"exposure has shape \(2,\)"),
        ({"noise": "gaussian"}, [1, 2, 3], 2.0, "exposure needs .* Gaussian"),
        ({"noise_variance": 1.0}, [1, 2, 3], None, "noise_variance does not apply to .*poisson"),
    ],
)
def test_invalid_input_is_named(options, y, exposure, message):
    with pytest.raises(ValueError, match=message):
        AMPRegressor(**{"noise": "poisson"} | options).fit([[0], [1], [2]], y, exposure=exposure)
