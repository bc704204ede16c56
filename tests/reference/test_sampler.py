"""The sampler against independent truth."""

import numpy as np
import pytest
from scipy import stats

from polyamp import AMPRegressor, ScaleMixture, SpikeSlab, reference
from polyamp.sampling.collapsed import run_collapsed_sweeps

MIXTURE = ScaleMixture(
    weight=dict.fromkeys(("linear", "square", "cross"), (0.25, 0.1)),
    variance=dict.fromkeys(("linear", "square", "cross"), (0.05, 2.0)),
)
SPARSE = SpikeSlab(
    {"linear": 0.2, "square": 0.2, "cross": 0.03}, {"linear": 1, "square": 0.5, "cross": 0.3}
)


def compute_inclusion(idata):
    return idata["posterior"]["included"].mean(("chain", "draw")).values


@pytest.mark.parametrize("correlation", [0.0, 0.9])
def test_twenty_terms_match_enumeration(problem, correlation):
    model, X, y = problem(40, 5, correlation, noise=1.0)
    exact, idata = reference.exact(model, X, y), reference.sample(model, X, y, draws=2500)
    check = reference.validate(exact, idata)
    assert np.abs(compute_inclusion(idata) - exact.inclusion).max() < 0.02
    assert check.verdict == "agree"
    assert check.distance < 0.001
    assert check.inclusion_gap < 0.01
    assert check.std_ratio == pytest.approx(1, abs=0.03)
    assert reference.posterior_mean(idata)[1] == pytest.approx(exact.intercept, abs=0.01)


def test_duplicate_columns_share_their_probability(problem):
    model, X, y = problem(60, 3, noise=1e-6)
    X, y = np.c_[X, -X[:, 0]], y + 2 * X[:, 0]
    exact, idata = reference.exact(model, X, y), reference.sample(model, X, y)
    assert exact.inclusion[0] == pytest.approx(exact.inclusion[3], abs=1e-6)
    assert reference.validate(exact, idata).inclusion_gap < 0.02


@pytest.mark.parametrize("collapsed", [False, True])
@pytest.mark.parametrize("df", [np.inf, 1e6])
def test_a_mixture_with_an_included_term_matches_enumeration(
    problem, with_student_t, monkeypatch, collapsed, df
):
    model, X, y = problem(25, 3, 0.6, noise=1.0, seed=2)
    exact = reference.exact(model.set_params(keep_terms=["x1"], prior=MIXTURE), X, y)
    monkeypatch.setattr("polyamp.sampling.sampler.needs_collapsed_moves", lambda _: collapsed)
    idata = reference.sample(with_student_t(model, X, y, df), X, y, chains=2, draws=2000)
    assert (idata["posterior"].attrs["moves"] == "collapsed") == collapsed
    check = reference.validate(exact, idata)
    assert check.inclusion_gap < 0.03
    assert check.distance < 0.005
    assert check.std_ratio == pytest.approx(1, abs=0.04)


def test_student_t_with_weights_matches_quadrature(with_student_t):
    rng = np.random.default_rng(0)
    x, weight = rng.standard_normal(12), rng.uniform(0.3, 2.5, 12)
    y = 0.4 * x + 0.7 * rng.standard_t(3, 12) + 9 * (np.arange(12) == 3)
    prior = SpikeSlab({"linear": 0.3}, {"linear": 1.0, "intercept": 2.0})
    model = AMPRegressor(degree=1, prior=prior, noise_variance=0.5, weight_type="frequency")
    model.fit_ = with_student_t(model, x[:, None], y)
    idata = reference.sample(model, x[:, None], y, sample_weight=weight)

    grid = np.linspace(-3, 3, 301)
    residual = y - grid[:, None, None] - grid[:, None] * x
    likelihood = np.exp(stats.t.logpdf(residual, 3, scale=0.5**0.5) @ weight)
    slope_prior = 0.3 * stats.norm.pdf(grid) * (grid[1] - grid[0])
    slab = stats.norm.pdf(grid, scale=2**0.5) @ likelihood * slope_prior
    total = slab.sum() + 0.7 * stats.norm.pdf(grid, scale=2**0.5) @ likelihood[:, 150]
    assert 0.1 < slab.sum() / total < 0.9
    assert compute_inclusion(idata)[0] == pytest.approx(slab.sum() / total, abs=0.03)
    assert reference.posterior_mean(idata)[0][0] == pytest.approx(slab @ grid / total, abs=0.015)
    assert idata["conditional"]["row_weight"].mean("chain").argmin("row") == 3


def test_annealing_mixes_with_fewer_rows_than_terms(problem):
    model, X, y = problem(200, 35, noise=0.004, prior=SPARSE)
    idata = reference.sample(model, X, y)
    assert idata["posterior"].attrs["moves"] == "single-site"
    assert reference.validate(model.fit(X, y), idata).verdict == "agree"


def test_collinear_columns_get_collapsed_moves(problem):
    model, X, y = problem(120, 14, 0.95, noise=0.05, prior=SPARSE)
    idata = reference.sample(model, X, y)
    assert idata["posterior"].attrs["moves"] == "collapsed"
    check = reference.validate(reference.posterior_mean(idata)[0], idata)
    assert check.r_hat <= 1.01
    assert check.ess_bulk >= 1000


@pytest.mark.parametrize("kind", ["gaussian", "mixture", "student_t", "hierarchical"])
def test_calibration(problem, with_student_t, kind):
    model, X, y = problem(12, 2, 0.8)
    if kind == "mixture":
        model.set_params(prior=MIXTURE)
    if kind == "student_t":
        model = with_student_t(model, X, y)
    found = reference.calibrate(model, X, 150, 9, tune=30, hierarchical=kind == "hierarchical")
    assert found.histogram.sum(axis=0).tolist() == [150] * len(found.names)
    assert found.p_value > 0.01


def test_calibration_catches_a_faulty_sampler(problem, monkeypatch):
    def run_overconfident_sweeps(gram, projection, weight, variance, noise, *rest):
        run_collapsed_sweeps(gram, projection, weight, variance, noise / 4, *rest)

    monkeypatch.setattr("polyamp.sampling.chain.run_collapsed_sweeps", run_overconfident_sweeps)
    model, X, _ = problem(12, 2, 0.8)
    assert reference.calibrate(model, X, 150, 9, tune=30).p_value < 1e-4


def test_hierarchy_recovers_a_misstated_noise(problem):
    model, X, y = problem(400, 3, noise=0.5)
    idata = reference.sample(model.set_params(noise_variance=0.02), X, y, 500, hierarchical=True)
    posterior = idata["posterior"]
    assert posterior["noise_variance"].mean() == pytest.approx(0.5, rel=0.2)
    assert posterior["group"].values.tolist() == ["linear", "square", "cross"]
    assert "fully Bayesian" in reference.validate(model.fit(X, y), idata).sentence


def test_a_large_sparse_problem_needs_one_sweep_a_draw(problem):
    model, X, y = problem(1200, 45, noise=0.004, prior=SPARSE)
    idata = reference.sample(model, X, y, chains=2)
    assert idata["posterior"].attrs["warm_up_sweeps"] == 1050  # with the screening of terms
    assert idata["posterior"].attrs["sweeps_per_draw"] == 1
    assert reference.validate(model.fit(X, y), idata).verdict == "agree"
