"""Every registered likelihood inherits these tests, and so do two that only this file defines."""

from dataclasses import dataclass, fields

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize, stats
from scipy.special import gammaln

from polyamp import AMPRegressor, SpikeSlab, load, save
from polyamp.likelihoods import LIKELIHOODS, Likelihood, RowCavity
from polyamp.schema import RecordSchema


@dataclass(frozen=True)
class LogisticNoise(Likelihood):
    schema = RecordSchema("LogisticNoise", "scale")

    scale: float = 0.5

    def compute_log_density(self, y, fitted):
        return stats.logistic.logpdf(y, fitted, self.scale)

    def compute_predictive_moments(self, mean, variance):
        return mean, np.sqrt(variance + (np.pi * self.scale) ** 2 / 3)


@dataclass(frozen=True)
class GammaResponse(Likelihood):
    """A gamma distribution of shape 4, with a log link."""

    def compute_log_density(self, y, fitted):
        return 4 * (np.log(4 * y) - fitted - y * np.exp(-fitted)) - np.log(y) - gammaln(4)

    def compute_predictive_moments(self, mean, variance):
        expected = np.exp(mean + variance / 2)
        return expected, expected * np.sqrt(1.25 * np.exp(variance) - 1)


@pytest.fixture(
    params=[*LIKELIHOODS.values(), LogisticNoise, GammaResponse], ids=lambda kind: kind.__name__
)
def likelihood(request):
    values = {"variance": 0.3, "df": 5.0}
    names = values.keys() & {field.name for field in fields(request.param)}
    return request.param(**{name: values[name] for name in names})


@pytest.mark.parametrize(("mean", "variance"), [(0.3, 1e-4), (-1, 0.5), (2, 30)])
def test_moments_match_adaptive_quadrature(likelihood, mean, variance):
    def integrate_power(power):
        def compute_integrand(fitted):
            density = np.exp(likelihood.compute_log_density(np.ones(()), fitted))
            return (fitted - mean) ** power * density * stats.norm.pdf(fitted, mean, variance**0.5)

        bounds = mean + 10 * variance**0.5 * np.array([-1, 1])
        return integrate.quad(compute_integrand, *bounds, points=[mean], epsabs=0, limit=200)[0]

    mass, first, second = map(integrate_power, range(3))
    actual = likelihood.compute_moments(*np.array([[1.0, mean, variance]]).T)
    assert actual[0][0] - mean == pytest.approx(first / mass, rel=5e-3)
    assert actual[1][0] == pytest.approx(second / mass - (first / mass) ** 2, rel=0.01)


def test_a_site_moves_the_cavity_to_the_tilted_mean(likelihood):
    y, mean, variance = np.ones(3), np.array([-1, 0.3, 2]), np.array([0.05, 0.2, 0.1])
    sites = likelihood.compute_sites(RowCavity(y, mean, variance, np.zeros(3), np.ones(3)))
    gain = variance / (variance + likelihood.working_variance / sites.precision)
    expected = likelihood.compute_moments(y, mean, variance)[0] - mean
    assert_allclose(gain * (sites.target - mean), expected, rtol=0.01)


def test_intervals_are_nested_and_widen_with_the_fitted_variance(likelihood):
    mean, variance = np.ones(2), np.array([0.01, 1.0])
    narrow, wide = (likelihood.compute_interval(mean, variance, level) for level in (0.5, 0.95))
    assert (np.diff([wide[0], narrow[0], narrow[1], wide[1]], axis=0) >= 0).all()
    assert np.diff(likelihood.compute_predictive_moments(mean, variance)[1]) > 0


@pytest.mark.parametrize("solver", ["ep", "amp"])
@pytest.mark.parametrize("likelihood", [LogisticNoise(), GammaResponse()], ids=repr)
def test_a_likelihood_object_gives_the_maximum_likelihood_fit(likelihood, solver, rng):
    X = rng.normal(size=(1500, 3))
    signal = 0.5 + X @ [0.4, -0.3, 0.2]
    y = np.exp(signal) * rng.gamma(4, 1 / 4, 1500)
    if isinstance(likelihood, LogisticNoise):
        y = rng.logistic(signal, 0.5)
    prior = SpikeSlab({"linear": 1.0}, {"linear": 100.0})
    model = AMPRegressor(1, noise=likelihood, prior=prior, solver=solver).fit(X, y)
    optimum = optimize.minimize(
        lambda point: -likelihood.compute_log_density(y, point[0] + X @ point[1:]).sum(),
        np.zeros(4),
    )
    assert model.converged_
    assert_allclose([model.intercept_, *model.coef_], optimum.x, atol=0.003)


def test_a_likelihood_object_fits_a_learned_prior_and_is_saved(rng, tmp_path):
    X = rng.normal(size=(1000, 6))
    signal = X[:, 0] - X[:, 1] * X[:, 2]
    y = rng.logistic(signal, 0.5)
    model = AMPRegressor(noise=LogisticNoise()).fit(X[:400], y[:400])
    assert np.mean((model.predict(X[400:]) - signal[400:]) ** 2) < 0.03
    lower, upper = model.predict_interval(X[400:]).T
    assert np.mean((lower < y[400:]) & (y[400:] < upper)) == pytest.approx(0.9, abs=0.04)
    save(model, tmp_path / "model.nc")
    assert_array_equal(load(tmp_path / "model.nc").predict_interval(X), model.predict_interval(X))
