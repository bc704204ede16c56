"""The forward-backward denoiser, and the Markov prior in the estimator, theory and studies."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import softmax

from polyamp import AMPRegressor, Markov, SpikeSlab, Study, compare, state_evolution
from polyamp.bases import MonomialBasis
from polyamp.priors import Mixture, TermMetadata
from polyamp.priors.coupling import run_forward_backward
from polyamp.priors.denoiser import compute_term_posterior
from polyamp.priors.mixture import Coupling
from polyamp.study import planted
from polyamp.theory import predict_mmse

SPARSE = SpikeSlab({"linear": 0.1}, {"linear": 1.0})


def draw_runs(run_length, row_count, feature_count, seed, noise_variance=0.01):
    options = {"degree": 1, "prior": SPARSE, "noise_variance": noise_variance, "n_test": 1}
    return planted(row_count, feature_count, run_length=run_length, seed=seed, **options)


def compute_error(model, problem):
    return np.mean((model.fit(problem.X, problem.y).coef_ - problem.truth.coef) ** 2)


@given(st.lists(st.sampled_from([0, 0.3, 0.95, 1]), min_size=4, max_size=4), st.integers(0, 99))
def test_forward_backward_matches_a_sum_over_all_components(links, seed):
    rng, correlation = np.random.default_rng(seed), np.array([0.0, *links])
    weight, variance = rng.dirichlet(np.ones(3)), rng.lognormal(size=(3, 5)) * [[0], [1], [9]]
    cavity, order = (rng.normal(0, 2, 5), rng.uniform(0.2, 1, 5)), rng.permutation(5)
    states = np.array(list(product(range(3), repeat=5)))
    is_same = np.diff(states, prepend=-1) == 0
    std = np.sqrt(variance[states, order] + cavity[1][order])
    joint = (correlation * is_same + (1 - correlation) * weight[states]).prod(axis=1)
    joint *= stats.norm.pdf(cavity[0][order], 0, std).prod(axis=1)
    joint /= joint.sum()
    mixture = Mixture(np.repeat(weight[:, None], 5, axis=1), variance)
    conditional, switch = run_forward_backward(mixture, Coupling(order, correlation), *cavity)
    responsibility = compute_term_posterior(*cavity, conditional).responsibility[:, order]
    assert_allclose(responsibility, [joint @ (states == k) for k in range(3)], atol=1e-12)
    assert_allclose(switch[1:], (joint @ ~is_same)[1:], atol=1e-12)


def test_a_block_survives_evidence_beyond_the_range_of_floats():
    mixture = Mixture(np.full((3, 2), 1 / 3), np.array([[0, 0], [1, 1e-12], [4, 4.0]]))
    cavity = np.array([1.0, 1.0]), 1e-8
    coupling = Coupling(np.arange(2), np.array([0.0, 1.0]))
    conditional, _ = run_forward_backward(mixture, coupling, *cavity)
    log_density = stats.norm.logpdf(1, 0, np.sqrt(mixture.variance + 1e-8)).sum(axis=1)
    responsibility = compute_term_posterior(*cavity, conditional).responsibility
    assert_allclose(responsibility.T, [softmax(log_density)] * 2, atol=1e-12)


def test_each_power_has_a_chain_that_passes_over_kept_terms():
    basis = MonomialBasis(3)
    names = np.array(basis.get_term_names("abc"))
    metadata = TermMetadata.from_basis(basis, always_included=names == "b")
    coupling = Markov(0.1, 1.0, {"linear": 0.5, "square": 0.2, "cross": 0.9}).build_coupling(
        metadata
    )
    assert names[coupling.order].tolist() == ["a", "c", "a^2", "b^2", "c^2"]
    assert_allclose(coupling.correlation, [0, 0.25, 0, 0.2, 0.2])


def test_runs_are_recovered_from_too_few_rows_for_an_independent_prior(rng):
    X, coef = rng.normal(size=(100, 500)), rng.normal(size=500) * (np.arange(500) % 100 // 10 == 4)
    problem = SimpleNamespace(
        X=X, y=X @ coef + 0.1 * rng.normal(size=100), truth=SimpleNamespace(coef=coef)
    )
    independent_error = compute_error(AMPRegressor(1, solver="ep"), problem)
    expected = np.corrcoef(coef[1:] != 0, coef[:-1] != 0)[0, 1]
    for solver in ("auto", "amp"):
        model = AMPRegressor(1, prior="markov", solver=solver)
        assert compute_error(model, problem) < 0.25 * independent_error
        assert model.prior_.correlation["linear"] == pytest.approx(expected, abs=0.08)


def test_an_independent_support_costs_nothing():
    problem, model = draw_runs(1, 100, 200, seed=0), AMPRegressor(1, prior="markov")
    assert compute_error(model, problem) < 1.1 * compute_error(AMPRegressor(1), problem)
    assert not model.prior_.has_runs


def test_equal_columns_keep_their_positions_in_the_chain():
    problem = draw_runs(8, 150, 200, seed=1)
    X, support = problem.X.copy(), np.flatnonzero(problem.truth.coef)
    source = next(j for j in support if {j - 1, j + 1} <= set(support))
    copy = next(j for j in range(2, 198) if not problem.truth.coef[j - 2 : j + 3].any())
    X[:, copy] = X[:, source]
    inclusion = AMPRegressor(1, prior="markov").fit(X, problem.y).inclusion_probability_
    assert inclusion[source] > 0.9
    assert inclusion[copy] < 0.1


def test_state_evolution_predicts_amp():
    problems = [draw_runs(10, 600, 2000, seed, noise_variance=60.0) for seed in range(8)]
    prior = problems[0].truth.prior
    model = AMPRegressor(1, prior=prior, noise_variance=60.0, solver="amp")
    measured = np.mean([compute_error(model, problem) for problem in problems])
    # The error follows the number of nonzero terms, which varies by a third between problems.
    measured *= 0.1 / np.mean([problem.truth.coef != 0 for problem in problems])
    sizes = {"n_samples": 600, "n_features": 2000, "noise_variance": 60.0, "degree": 1}
    assert state_evolution(prior, **sizes, tol=1e-3).coef_mse == pytest.approx(measured, rel=0.15)
    assert state_evolution(prior, **sizes, assumed_prior=SPARSE).coef_mse > 1.5 * measured


def test_a_study_draws_runs_of_the_requested_length():
    support = draw_runs(10, 2, 100_000, seed=0).truth.coef != 0
    assert support.mean() == pytest.approx(0.1, rel=0.1)
    assert support.sum() / np.sum(support[1:] > support[:-1]) == pytest.approx(10, rel=0.1)
    assert_array_equal(*(draw_runs(length, 2, 99, 0).truth.coef != 0 for length in (1, None)))
    estimators = [{"name": "empirical_bayes", "prior": "markov"}]
    sizes = {"n_samples": 60, "n_features": 60, "degree": 1, "paths": False}
    results = compare(Study(**sizes, run_length=[1, 8], estimators=estimators), jobs=1)
    assert results["function_mse"].sizes["run_length"] == 2
    assert (results["function_mse"] < 0.01).all()


def test_unsupported_uses_are_named(rng):
    X, y = rng.normal(size=(30, 3)), rng.normal(size=30)
    with pytest.raises(ValueError, match=r"correlation must be a number in \[0, 1\)"):
        Markov(0.1, 1.0, 1.0)
    with pytest.raises(ValueError, match="prior='markov' does not work with basis='spline'"):
        AMPRegressor(prior="markov", basis="spline").fit(X, y)
    with pytest.raises(ValueError, match="prior='markov' needs basis='monomial', not Orthogonal"):
        AMPRegressor(prior="markov", basis="orthogonal").fit(X, y)
    with pytest.raises(ValueError, match="predict_mmse needs independent terms, and Markov"):
        predict_mmse(Markov(0.1, 1.0), n_samples=50, n_features=9, noise_variance=1.0)
