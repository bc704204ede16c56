"""The sampler on plain arrays, against enumeration and quadrature."""

import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import softmax

from polyamp.sampling.chain import Chain, Moves, Target
from polyamp.sampling.hyperpriors import GroupHyperprior, NoiseHyperprior
from polyamp.sampling.latent import LatentModel, LatentRows, StudentTRows
from polyamp.sampling.moments import compute_moments
from polyamp.sampling.sampler import sample_posterior


def make_data(row_count=25, term_count=7, correlation=0.6):
    rng = np.random.default_rng(2)
    shared = rng.normal(size=(row_count, 1))
    noise = rng.normal(size=(row_count, term_count))
    columns = correlation**0.5 * shared + (1 - correlation) ** 0.5 * noise + 1
    return columns, 2 + columns[:, 0] - 0.5 * columns[:, -1] + rng.normal(size=row_count)


def make_target(columns, y, inclusion=0.3, **options):
    ones = np.ones(columns.shape[1])
    moments = compute_moments([(columns.copy(), y, np.ones(len(y)))])
    weight, variance = np.array([ones - inclusion, ones * inclusion]), np.array([0 * ones, ones])
    return Target(moments, weight, variance, 1.0, **options)


@given(st.integers(1, 9), st.floats(0, 5))
def test_moments_of_blocks_match_a_dense_projection(split, intercept_weight):
    columns, y = make_data(10, 3)
    weight = np.linspace(0.5, 2, 10)
    blocks = [(columns[i].copy(), y[i], weight[i]) for i in (slice(split), slice(split, None))]
    moments = compute_moments(blocks, intercept_weight)
    precision = np.diag(weight) - np.outer(weight, weight) / (weight.sum() + intercept_weight)
    np.testing.assert_allclose(moments.gram, columns.T @ precision @ columns)
    np.testing.assert_allclose(moments.projection, columns.T @ precision @ y)
    assert moments.sum_of_squares == pytest.approx(y @ precision @ y)


@pytest.mark.parametrize("min_visit_probability", [1.0, 0.3])
@pytest.mark.parametrize("collapsed", [False, True])
@pytest.mark.parametrize("has_latent", [False, True])
def test_each_sweep_matches_enumeration(
    enumerate_posterior, min_visit_probability, collapsed, has_latent
):
    columns, y = make_data()
    nearly_gaussian = StudentTRows(y, np.ones(25), np.ones(25), 1e6)
    latent = LatentModel(nearly_gaussian, columns.T.copy()) if has_latent else None
    chain = Chain(make_target(columns, y, latent=latent), np.random.default_rng(0))
    trace = chain.allocate_trace(4000)
    moves = Moves(collapsed, np.linspace(min_visit_probability, 1, 7))
    chain.record_draws(moves, 3, np.ones(4000), trace)
    mean, std, inclusion = enumerate_posterior(columns, y, np.full(7, 0.3), np.ones(7), 1.0)
    found_mean, found_inclusion, _ = chain.get_averages()
    assert np.abs(found_inclusion - inclusion).max() < 0.03
    assert np.abs((found_mean - mean) / std).max() < 0.08
    assert np.abs(trace["coef"].std(axis=0) - std).max() < 0.02
    assert trace["intercept"].mean() == pytest.approx(np.mean(y - columns @ mean), abs=0.03)
    np.testing.assert_array_equal(trace["component"] > 0, trace["coef"] != 0)


@pytest.mark.parametrize("has_latent", [False, True])
def test_a_scale_free_noise_prior_gives_the_t_distribution(has_latent):
    columns, y = make_data(10, 1)
    latent = LatentModel(StudentTRows(y, np.ones(10), np.ones(10), 1e6), columns.T.copy())
    target = make_target(columns, y, 1.0, updates=(NoiseHyperprior(10, shape=0),))
    target = target._replace(variance=1e8 * target.variance, latent=latent if has_latent else None)
    slope = sample_posterior(target, np.random.default_rng(0), chains=2, tune=50).trace["coef"]
    line = stats.linregress(columns[:, 0], y)
    assert stats.kstest(slope.ravel(), stats.t(8, line.slope, line.stderr).cdf).pvalue > 0.01
    assert slope.var() == pytest.approx(line.stderr**2 * 8 / 6, rel=0.12)


class ProbitRows(NamedTuple):
    """A likelihood that only this file defines: the sign of the fitted value plus noise."""

    sign: np.ndarray

    def draw_latent(self, fitted, noise, previous, rng):
        tail = stats.norm.isf(rng.random(len(fitted)) * stats.norm.cdf(self.sign * fitted))
        return LatentRows(fitted + self.sign * tail, np.ones(len(fitted)), tail)


def test_another_likelihood_matches_quadrature():
    columns, y = make_data(20, 1)
    columns, sign = columns - 1, np.sign(y - np.median(y) + np.resize([1, -1], 20))
    latent = LatentModel(ProbitRows(sign), columns.T.copy(), intercept_weight=1.0)
    target = make_target(columns, sign, 0.02, latent=latent)
    samples = sample_posterior(target, np.random.default_rng(0), chains=2, tune=100, draws=2000)
    grid = np.linspace(-4, 4, 161)
    fitted = grid[:, None, None] + grid[:, None] * columns[:, 0]
    likelihood = stats.norm.pdf(grid) @ stats.norm.cdf(sign * fitted).prod(axis=-1)
    slab = 0.02 * softmax(-(grid**2) / 2) * likelihood
    total = slab.sum() + 0.98 * likelihood[80]
    assert 0.1 < slab.sum() / total < 0.9
    assert samples.inclusion.mean() == pytest.approx(slab.sum() / total, abs=0.04)
    assert samples.mean.mean() == pytest.approx(slab @ grid / total, abs=0.04)


def test_both_sweeps_agree_under_student_t_with_hyperpriors():
    columns, y = make_data(40, 5, 0.0)
    y[:3] += 20
    frequency, draws = 1.0 + np.arange(40) % 2, []
    latent = LatentModel(StudentTRows(y, frequency, np.ones(40), 3.0), columns.T.copy())
    target = make_target(columns, y, latent=latent)
    groups = GroupHyperprior(target.weight, target.variance, np.arange(5) % 2)
    target = target._replace(updates=(groups, NoiseHyperprior(frequency.sum())))
    for collapsed in (False, True):
        chain = Chain(target, np.random.default_rng(0))
        trace = chain.allocate_trace(3000)
        chain.record_draws(Moves(collapsed, np.ones(5)), 2, np.ones(3000), trace)
        draws.append(np.c_[trace["coef"], trace["intercept"], trace["noise_variance"]][100:])
    difference = (draws[0].mean(axis=0) - draws[1].mean(axis=0)) / draws[1].std(axis=0)
    assert np.abs(difference).max() < 0.15


def test_the_budget_limits_the_thinning():
    target = make_target(*make_data())
    unlimited, limited = (
        sample_posterior(target, np.random.default_rng(0), max_operations=budget)
        for budget in (np.inf, 1e6)
    )
    assert unlimited.sweeps_per_draw > limited.sweeps_per_draw == 1
    assert unlimited.is_mixed


def test_stuck_chains_are_not_reported_as_mixed():
    columns, y = make_data(30, 150, 0.0)
    target = make_target(columns, y)._replace(noise_variance=1e-8)
    assert not sample_posterior(target, np.random.default_rng(0), draws=100, tune=0).is_mixed


def test_the_package_needs_only_arrays():
    code = "import sys, polyamp.sampling.sampler, polyamp.sampling.hyperpriors; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pymc", "xarray", "pandas", "polyamp.solvers"} & set(modules)


@pytest.mark.parametrize("frequent_terms", [None, [], [0, 600, 1299]])
def test_windowed_sweeps_match_enumeration(enumerate_posterior, frequent_terms):
    # Seven correlated terms lie in different windows, among terms whose prior is all spike.
    index, (columns, y) = [0, 3, 511, 512, 600, 1100, 1299], make_data()
    padded, inclusion = np.ones((25, 1300)), np.zeros(1300)
    padded[:, index], inclusion[index] = columns, 0.3
    target, moves = make_target(padded, y, inclusion), Moves(False, np.ones(1300))
    if frequent_terms is not None:
        frequent = np.array(frequent_terms, dtype=int)
        moves = Moves(False, np.ones(1300), frequent, target.moments.gram.take(frequent, axis=1))
    chain = Chain(target, np.random.default_rng(0))
    chain.record_draws(moves, 100, np.ones(200), chain.allocate_trace(200))
    mean, std, inclusion = enumerate_posterior(columns, y, np.full(7, 0.3), np.ones(7), 1.0)
    found_mean, found_inclusion, _ = chain.get_averages()
    assert np.abs(found_inclusion[index] - inclusion).max() < 0.03
    assert np.abs((found_mean[index] - mean) / std).max() < 0.08
