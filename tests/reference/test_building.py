"""The PyMC model as a part of the user's own, against exact posteriors."""

from itertools import product

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn.preprocessing import PolynomialFeatures

from polyamp import AMPRegressor, reference

QUIET = {"cores": 1, "random_seed": 0, "quiet": True, "compute_convergence_checks": False}


def get_draws(idata, name):
    values = idata["posterior"][name].values
    return values.reshape(-1, *values.shape[2:])


def assert_same_means(first, second, names, tolerance):
    for name in names:
        ours, theirs = get_draws(first, name), get_draws(second, name)
        difference = np.abs(ours.mean(axis=0) - theirs.mean(axis=0))
        assert (difference <= tolerance * theirs.std(axis=0) + 0.01).all(), name


def test_a_random_intercept_matches_enumeration(problem):
    model, X, y = problem(24, 2, 0.3, noise=3.0, seed=1)
    store = np.arange(24) % 4
    y = y + np.array([2, -1, 0, -2.5])[store]
    with pm.Model():
        mu = reference.add_mean_function(model, X, y)
        effect, sigma = pm.Normal("effect", 0, 1.5, shape=4), pm.LogNormal("sigma", 0.5, 0.5)
        pm.Normal("y", mu + effect[store], sigma, observed=y)
        ours = pm.sample(2500, tune=300, chains=1, step=reference.build_step(mu), **QUIET)
    assert {"n_terms", "diverging"} <= set(ours["sample_stats"].data_vars)

    design, grid = PolynomialFeatures(include_bias=False).fit_transform(X), np.geomspace(0.7, 5, 40)
    inclusion, variance = np.array([[0.4, 0.4, 0.3, 0.1, 0.3], [1, 1, 0.5, 0.3, 0.5]])
    supports = np.array(list(np.ndindex(*[2] * 5)))
    shared = 10 + 1.5**2 * (store == store[:, None])
    logs, effects = [], []
    for support, std in product(supports, grid):
        covariance = design * variance * support @ design.T + shared + std**2 * np.eye(24)
        logs.append(
            stats.multivariate_normal.logpdf(y, cov=covariance)
            + stats.bernoulli.logpmf(support, inclusion).sum()
            + stats.norm.logpdf(np.log(std), 0.5, 0.5)
        )
        effects.append(1.5**2 * np.bincount(store, np.linalg.solve(covariance, y)))
    effect = get_draws(ours, "effect")
    assert (np.abs(effect.mean(axis=0) - softmax(logs) @ effects) < 0.3 * effect.std(axis=0)).all()
    weight = softmax(logs).reshape(32, 40)
    found = get_draws(ours, "included").mean(axis=0)
    assert np.abs(found - weight.sum(axis=1) @ supports).max() < 0.04
    assert get_draws(ours, "sigma").mean() == pytest.approx(weight.sum(axis=0) @ grid, rel=0.03)


@pytest.mark.parametrize(
    ("prior", "noise", "hierarchical"),
    [("mixture", "student_t", False), ("spike_slab", "gaussian", True)],
)
def test_the_step_matches_sample_on_the_whole_model(problem, prior, noise, hierarchical):
    _, X, y = problem(40, 2, noise=1.0)
    X, weight = np.c_[X + 3, np.ones(40)], 1 + np.arange(40) % 3
    y[:2] += 12 * (noise == "student_t")
    model = AMPRegressor(prior=prior, noise=noise).fit(X, y, weight)
    options = {"hierarchical": hierarchical, "sample_weight": weight}
    with reference.build_model(model, X, y, **options) as built:
        stepped = pm.sample(
            1500, tune=200, chains=1, step=reference.build_step(built["mu"]), **QUIET
        )
    names = ["centered_coef", "centered_intercept", "included"]
    names += ["noise_variance", "group_inclusion"] * hierarchical
    assert_same_means(stepped, reference.sample(model, X, y, 500, **options), names, 0.2)


@pytest.mark.parametrize(
    "add_likelihood",
    [
        lambda mu, y: pm.Normal("y", 2 * mu, 1, observed=y),
        lambda mu, y: pm.Normal("y", mu[::-1], 1, observed=y),
        lambda mu, y: pm.Normal("y", mu, pm.math.exp(mu), observed=y),
        lambda mu, y: pm.Laplace("y", mu, 1, observed=y),
        lambda mu, y: pm.Normal("y", mu + mu.tag.variables[1][0], 1, observed=y),
        lambda mu, y: (pm.Normal("y", mu, 1, observed=y), pm.Potential("penalty", -mu.var())),
    ],
)
def test_the_step_refuses_models_whose_conditionals_it_lacks(problem, add_likelihood):
    model, X, y = problem(20, 2)
    with pm.Model() as own:
        mu = reference.add_mean_function(model, X, y)
        add_likelihood(mu, y)
        point = {value.name: np.zeros(5, value.dtype) for value in own.value_vars}
        with pytest.raises(ValueError, match="The Gibbs step needs"):
            reference.build_step(mu).step(point | {"centered_intercept": np.array(0.0)})


def test_prior_predictive_draws_follow_the_prior(learned):
    model, X, y, _ = learned
    with reference.build_model(model, X, y):
        idata = pm.sample_prior_predictive(4000, random_seed=0)
    prior, (weight, variance) = idata["prior"].isel(chain=0), model.fit_.build_mixture()
    coef = prior["centered_coef"].values
    assert np.abs((coef != 0).mean(axis=0) - weight[1]).max() < 0.03
    assert (coef / variance[1] ** 0.5)[coef != 0].std() == pytest.approx(1, abs=0.03)
    assert prior["centered_intercept"].std() == pytest.approx(y.std(), rel=0.05)
    errors = idata["prior_predictive"]["y"].values - prior["mu"].values
    assert errors.var() == pytest.approx(model.noise_variance_, rel=0.02)
