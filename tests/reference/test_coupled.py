"""Enumeration, the sampler and the PyMC model under priors that couple terms."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax
from sklearn.base import clone

from polyamp import AMPRegressor, Markov, reference
from polyamp.bases import SplineBasis
from polyamp.priors import EffectSpikeSlab
from polyamp.reference.specification import specify_posterior
from polyamp.sampling.chain import Chain
from polyamp.sampling.latent import DensityModel, LatentModel, StudentTRows
from polyamp.sampling.metropolis import MetropolisChain
from polyamp.sampling.moments import compute_moments
from polyamp.sampling.sampler import choose_moves

GROUPS = ("main", "pair")
EFFECT_PRIOR = EffectSpikeSlab(
    {"main": 0.5, "pair": 0.3},
    dict.fromkeys(GROUPS, (1.0,)),
    dict.fromkeys(GROUPS, (0.7, 0.3)),
    sizes=(0.5,),
    bandwidths=(1.0, 9.0),
)


class Case:
    """A small problem on correlated features, and its posterior by a dense sum over all states."""

    def __init__(self, name):
        rng, feature_count = np.random.default_rng(0), 7 if name == "markov" else 2
        self.X = X = rng.normal(size=(30, feature_count)) + 0.5 * rng.normal(size=(30, 1))
        self.y = y = (
            (1.5 if name == "markov" else 0.3) * X[:, 1]
            + 0.1 * X[:, 0] * X[:, 1]
            + rng.normal(size=30)
        )
        if name == "markov":
            options = {"degree": 1, "prior": Markov(0.3, 0.2, 0.7), "keep_terms": ["x4"]}
        else:
            options = {"basis": SplineBasis(size=3), "prior": EFFECT_PRIOR}
        self.model = AMPRegressor(**options, noise_variance=1.0).fit(X, y)
        fit = self.model.fit_
        weight, variance = fit.build_mixture()
        if name == "markov":
            chain = np.array(list(product(range(2), repeat=7)))
            transition = np.array([[0.91, 0.09], [0.21, 0.79]])
            prior = weight[chain[:, 0], 0] * transition[chain[:, :-1], chain[:, 1:]].prod(axis=1)
            self.states = np.where(np.arange(7) == 4, 1, chain)  # its state in the chain is hidden
        else:
            chain = np.array(list(product(range(3), repeat=3)))
            main, pair = np.array([0.5, 0.35, 0.15]), np.array([0.7, 0.21, 0.09])
            prior = main[chain[:, 0]] * main[chain[:, 1]] * pair[chain[:, 2]]
            self.states = chain[:, fit.basis.effect]
        self.chain, self.prior = chain, prior
        columns = fit.basis.compute_columns(fit.features.standardize_rows(X))
        columns = (columns - columns.mean(axis=0)) * fit.basis.get_term_scale(fit.features.scale)
        logs, means, y = np.log(prior), [], y - y.mean()
        for index, slab in enumerate(variance[self.states, np.arange(len(fit.basis))]):
            covariance = columns * slab @ columns.T + np.eye(30)
            logs[index] += stats.multivariate_normal.logpdf(y, cov=covariance)
            means.append(slab * (np.linalg.solve(covariance, y) @ columns))
        self.mean, self.inclusion = softmax(logs) @ means, softmax(logs) @ (self.states > 0)


@pytest.fixture(scope="module", params=["markov", "effects"])
def case(request):
    return Case(request.param)


def test_enumeration_matches_the_dense_sum(case):
    exact = reference.exact(case.model, case.X, case.y)
    assert ((case.inclusion > 0.1) & (case.inclusion < 0.9)).sum() >= 3
    assert_allclose(exact.centered_coef, case.mean, atol=1e-10)
    assert_allclose(exact.inclusion, case.inclusion, atol=1e-10)


@pytest.mark.parametrize(
    ("case", "moves"),
    [
        *product(["markov", "effects"], ["collapsed", "latent", "metropolis"]),
        ("markov", "single-site"),
        ("markov", "subset"),
    ],
    indirect=["case"],
)
def test_sampler_matches_the_dense_sum(case, moves):
    specification = specify_posterior(case.model, case.X, case.y, None)
    target, ones = specification.build_target(), np.ones(30)
    columns = specification.observations.compute_columns(specification.live_terms)
    if moves == "latent":  # Student-t noise that is Gaussian in effect
        target = target._replace(latent=LatentModel(StudentTRows(case.y, ones, ones, 1e9), columns))
    if moves == "metropolis":  # the Gaussian density, with proposals from a wrong surrogate
        y, weight = 0.8 * case.y, 0.6 * ones
        density = DensityModel(lambda f: -np.sum((case.y - f) ** 2) / 2, columns, y, weight, np.inf)
        moments = compute_moments([(columns.T.copy(), y, weight)])
        target = target._replace(moments=moments, density=density)
    kind = choose_moves(moves != "single-site", case.inclusion)
    if moves == "subset":
        kind = kind._replace(visit_probability=np.full(len(case.mean), 0.7))
    chain = (MetropolisChain if target.density else Chain)(target, np.random.default_rng(0))
    count = (9000 if target.density else 6000) if specification.block_index is None else 3000
    trace = chain.allocate_trace(count)
    chain.record_draws(kind, 1, np.ones(count), trace)
    # Four standard errors, from the means of 20 batches.
    for draws, expected in ((trace["coef"], case.mean), (trace["component"] > 0, case.inclusion)):
        error = draws.reshape(20, count // 20, -1).mean(axis=1).std(axis=0) / 20**0.5
        assert error.max() < 0.03
        assert (np.abs(draws.mean(axis=0) - expected) <= 4 * error + 1 / count).all()
    assert_allclose(chain.get_averages()[1], (trace["component"] > 0).mean(axis=0), atol=0.03)
    assert_allclose(chain.get_averages()[0], trace["coef"].mean(axis=0), atol=0.01)


def test_pymc_model_has_the_coupled_prior(case):
    model = reference.build_model(case.model, case.X, case.y)
    is_markov = isinstance(case.model.prior, Markov)
    variable = model["included" if is_markov else "effect_component"]
    logp = model.compile_fn(
        model.logp([variable, *model.potentials]),
        inputs=[model.rvs_to_values[variable]],
        mode="FAST_COMPILE",
    )
    states, inverse = np.unique(
        case.states if is_markov else case.chain, axis=0, return_inverse=True
    )
    actual = [np.exp(logp({variable.name: state})) for state in states]
    assert_allclose(actual, np.bincount(inverse, case.prior))


def test_the_mcmc_solver_matches_the_dense_sum(case):
    model = clone(case.model).set_params(solver="mcmc").fit(case.X, case.y)
    assert model.solver_ == "mcmc"
    assert_allclose(model.inclusion_probability_, case.inclusion, atol=0.1)
    assert_allclose(model.centered_coef_, case.mean, atol=0.05)


def test_unsupported_uses_are_refused(case):
    with (
        reference.build_model(case.model, case.X, case.y) as model,
        pytest.raises(ValueError, match="couples them"),
    ):
        reference.build_step(model["mu"])
    with pytest.raises(ValueError, match=f"{type(case.model.prior).__name__} couples them"):
        reference.sample(case.model, case.X, case.y, hierarchical=True)


def test_verdict_on_a_spline_fit_survives_saving(rng, tmp_path):
    import xarray as xr

    X = rng.normal(size=(150, 2))
    y = np.sin(2 * X[:, 0]) + 0.3 * rng.normal(size=150)
    model = AMPRegressor(basis="spline").fit(X, y)
    draws = reference.sample(model, X, y, draws=250, tune=100, cores=1)
    draws.to_netcdf(tmp_path / "draws.nc")
    with xr.open_datatree(tmp_path / "draws.nc") as stored:
        assert reference.validate(model, stored).verdict == "agree"
    assert reference.validate(1.2 * model.centered_coef_, draws).verdict == "disagree"
    assert draws["posterior"]["effect_component"].sizes["effect"] == 3
