"""The reference under likelihoods that are known by their log density alone."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from polyamp import AMPClassifier, AMPRegressor, SpikeSlab, reference
from polyamp.likelihoods import Logit, NegativeBinomial, Poisson, Probit
from polyamp.reference.specification import specify_posterior
from polyamp.sampling.chain import Moves
from polyamp.sampling.metropolis import MetropolisChain

PRIOR = SpikeSlab({"linear": 0.4}, {"linear": 1.5, "intercept": 2.0})
LOG_DENSITIES = {
    Logit(): lambda y, z: stats.bernoulli.logpmf(y, special.expit(z)),
    Probit(): lambda y, z: stats.norm.logcdf(np.where(y, z, -z)),
    Poisson(2.0, False): lambda y, z: stats.poisson.logpmf(y, np.exp(z)) / 2,
    NegativeBinomial(1.5, False): lambda y, z: stats.nbinom.logpmf(y, 1.5, 1.5 / (1.5 + np.exp(z))),
}


def fit_small_model(likelihood, rng):
    X = rng.normal(size=(12, 2)) @ [[1, 0.8], [0, 0.6]]
    exposure = rng.uniform(0.5, 2, 12) if likelihood.supports_exposure else None
    offset = 0.0 if exposure is None else np.log(exposure)
    y = likelihood.draw_target(X[:, 0] + offset, rng)
    model = AMPRegressor(1, noise=likelihood, prior=PRIOR).fit(X, y, exposure=exposure)
    return model, X, y, exposure, offset


def integrate_posterior(compute_log_density, X, y, offset):
    """Means, second moments and inclusion probabilities of the intercept and both terms."""
    grid, points, log_weights = np.linspace(-4.9, 4.9, 34), [], []
    for support in product([False, True], repeat=2):
        axes = [grid, *(grid if is_included else [0.0] for is_included in support)]
        point = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
        slab = np.log(0.4 * (grid[1] - grid[0])) + stats.norm.logpdf(point[:, 1:], 0, 1.5**0.5)
        log_prior = np.where(support, slab, np.log(0.6)).sum(axis=1) - point[:, 0] ** 2 / 4
        fitted = point[:, :1] + point[:, 1:] @ X.T + offset
        points.append(point)
        log_weights.append(log_prior + compute_log_density(y, fitted).sum(axis=1))
    point, weight = np.concatenate(points), special.softmax(np.concatenate(log_weights))
    return weight @ np.hstack([point, point**2, point[:, 1:] != 0])


@pytest.mark.parametrize(
    ("likelihood", "collapsed"), list(zip(LOG_DENSITIES, [True, False, False, True], strict=True))
)
def test_a_chain_matches_quadrature_even_with_a_wrong_guide(likelihood, collapsed, rng):
    model, X, y, exposure, offset = fit_small_model(likelihood, rng)
    specification = specify_posterior(model, X, y, None, exposure=exposure)
    guide = specification.guide._replace(mean=specification.guide.mean * 0.5 + 0.3)
    chain = MetropolisChain(replace(specification, guide=guide).build_target(), rng)
    trace = chain.allocate_trace(3000)
    chain.record_draws(Moves(collapsed, np.array([0.7, 1.0])), 1, np.ones(3000), trace)
    point = np.column_stack([trace["intercept"], trace["coef"]])
    batches = np.hstack([point, point**2, trace["component"]]).reshape(30, 100, -1).mean(axis=1)[1:]
    error = batches.mean(axis=0) - integrate_posterior(LOG_DENSITIES[likelihood], X, y, offset)
    assert (np.abs(error) < 4 * stats.sem(batches)).all()
    assert stats.sem(batches)[-2:].max() < 0.03


@pytest.mark.parametrize("likelihood", LOG_DENSITIES, ids=repr)
def test_the_pymc_model_has_the_same_likelihood(likelihood, rng):
    model, X, y, exposure, offset = fit_small_model(likelihood, rng)
    pymc_model = reference.build_model(model, X, y, exposure=exposure)
    variables = pymc_model.observed_RVs + pymc_model.potentials
    point = {"included": [1, 1], "centered_coef_slab__": [0.5, -1.0], "centered_intercept": 0.3}
    actual = pymc_model.compile_logp(variables, mode="FAST_COMPILE")(point)
    fitted = 0.3 + X @ [0.5, -1.0] * 1.5**0.5 + offset
    assert_allclose(actual, LOG_DENSITIES[likelihood](y, fitted).sum())


def test_a_classifier_gets_a_verdict_and_replicated_labels(rng):
    X = rng.normal(size=(300, 3))
    y = np.where(rng.logistic(1.5 * X[:, 0] - X[:, 1] * X[:, 2]) > 0, "yes", "no")
    model = AMPClassifier().fit(X, y)
    idata = reference.sample(model, X, y, 400, tune=250, posterior_predictive=True)
    assert reference.validate(model, idata).verdict == "agree"
    assert reference.validate(1.3 * model.coef_, idata).verdict == "disagree"
    replicated = idata["posterior_predictive"]["y"].mean(("chain", "draw"))
    assert_allclose(replicated, model.predict_proba(X)[:, 1], atol=0.07)
    with pytest.raises(ValueError, match="Use reference.sample for Logit"):  # noqa: RUF043
        reference.exact(model, X, y)
