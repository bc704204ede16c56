import tracemalloc
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold
from sklearn.preprocessing import PolynomialFeatures

from polyamp.study.problems import planted, select_fold, sinusoids
from polyamp.study.problems.table import Data
from polyamp.study.problems.waves import _compute_floor


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(1, 6), st.integers(1, 4), st.booleans(), st.integers(0, 1000))
def test_planted_function_is_the_stated_polynomial(n_features, degree, only, seed):
    problem = planted(5, n_features, n_test=9, degree=degree, interaction_only=only, seed=seed)
    expand = PolynomialFeatures(degree, interaction_only=only, include_bias=False)
    expected = expand.fit_transform(problem.X_test) @ problem.truth.coef + problem.truth.intercept
    np.testing.assert_allclose(problem.f_test, expected, atol=1e-10)


def test_coefficients_follow_the_papers_prior():
    truths = [planted(2, 100, n_test=1, seed=seed).truth for seed in range(300)]
    coef, group = np.array([truth.coef for truth in truths]), truths[0].basis.group
    for index, (probability, variance) in enumerate([(0.2, 1), (0.2, 0.5), (0.03, 0.1)]):
        values = coef[:, group == index].ravel()
        assert stats.binomtest(np.count_nonzero(values), values.size, probability).pvalue > 1e-3
        assert stats.kstest(values[values != 0] / np.sqrt(variance), "norm").pvalue > 1e-3
    assert stats.kstest([truth.intercept / 10**0.5 for truth in truths], "norm").pvalue > 1e-3


def test_student_t_coefficients():
    truth = planted(2, 400, n_test=1, coefficient_df=2).truth
    cross = truth.coef[(truth.basis.group == 2) & (truth.coef != 0)] / np.sqrt(0.1)
    assert stats.kstest(cross, stats.t(2).cdf).pvalue > 1e-3
    assert not truth.gaussian


def test_noise_has_the_stated_variance():
    problem = planted(2, 3, n_test=20_000, noise_variance=0.3)
    assert np.var(problem.y_test - problem.f_test) == pytest.approx(0.3, rel=0.04)


def test_correlation_is_autoregressive():
    X = planted(40_000, 4, correlation=0.8).X
    lags = np.abs(np.subtract.outer(range(4), range(4)))
    np.testing.assert_allclose(np.cov(X.T), 0.8**lags, atol=0.025)


@pytest.mark.parametrize(
    ("distribution", "expected"),
    [("student_t", stats.t(5, scale=0.6**0.5)), ("lognormal", stats.lognorm(1))],
)
def test_feature_laws(distribution, expected):
    assert (
        stats.kstest(planted(5000, 4, features=distribution).X.ravel(), expected.cdf).pvalue > 1e-3
    )


def test_genotypes_are_binomial_counts_with_the_same_law_in_test_rows():
    problem = planted(20_000, 5, n_test=20_000, features="genotype")
    frequency = problem.X.mean(axis=0) / 2
    assert set(np.unique(problem.X)) == {0, 1, 2}
    np.testing.assert_allclose((problem.X_test == 2).mean(axis=0), frequency**2, atol=0.015)


def test_outliers_and_gaps_change_nothing_else():
    clean = planted(1000, 20)
    corrupted = planted(1000, 20, outlier_fraction=0.05, missing_fraction=0.1)
    shift = np.abs(corrupted.y - clean.y)
    np.testing.assert_allclose(shift[shift > 0], np.full(50, 100 * np.sqrt(0.004)))
    np.testing.assert_array_equal(corrupted.y_test, clean.y_test)
    np.testing.assert_array_equal(corrupted.complete.X, clean.X)
    for X, whole in [(corrupted.X, clean.X), (corrupted.X_test, clean.X_test)]:
        assert np.isnan(X).mean() == pytest.approx(0.1, abs=0.01)
        np.testing.assert_array_equal(X[~np.isnan(X)], whole[~np.isnan(X)])


def test_a_seed_keeps_its_polynomial_across_sizes_and_seeds_differ():
    first = planted(50, 10, seed=(0, 1)).truth.coef
    np.testing.assert_array_equal(planted(70, 10, correlation=0.5, seed=(0, 1)).truth.coef, first)
    assert not np.array_equal(planted(50, 10, seed=(1, 0)).truth.coef, first)


def test_the_expanded_matrix_is_never_built():
    tracemalloc.start()
    planted(2000, 200)  # its matrix would take 325 MB
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


@pytest.mark.parametrize(("degree", "correlation"), [(1, 0.0), (1, 0.7), (2, 0.0)])
def test_the_sinusoids_floor_is_what_least_squares_reaches_with_many_rows(degree, correlation):
    problem = sinusoids(2, 8, n_test=150_000, correlation=correlation, floor_degree=degree)
    expanded = PolynomialFeatures(degree, include_bias=False).fit_transform(problem.X_test)
    residual = problem.f_test - LinearRegression().fit(expanded, problem.f_test).predict(expanded)
    squares = residual**2
    assert abs(squares.mean() - problem.floor) < 4 * stats.sem(squares) < 0.15 * problem.floor


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_the_floors_formula_against_quadrature(degree):
    rng = np.random.default_rng(0)
    frequency, phase = rng.normal(0, 0.8, (2, 3)), rng.uniform(0, 6, 3)
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    X, weights = np.array(list(product(nodes, nodes))), np.outer(weights, weights).ravel()
    f = np.sin(X @ frequency + phase) @ [0.1, 0.3, 0.6]
    expanded = PolynomialFeatures(degree).fit_transform(X)
    best = LinearRegression().fit(expanded, f, weights).predict(expanded)
    expected = np.average((f - best) ** 2, weights=weights)
    assert _compute_floor(frequency.T @ frequency, phase, degree) == pytest.approx(
        expected, rel=1e-8
    )


def test_no_floor_is_claimed_for_other_features():
    assert np.isnan(sinusoids(5, 4, features="lognormal").floor)


def test_folds_are_scikit_learns_and_share_their_missing_values():
    X, y = np.arange(120.0).reshape(40, 3), np.arange(40.0)
    seen = []
    for index, (train, test) in enumerate(KFold(5, shuffle=True, random_state=3).split(X)):
        problem = select_fold(Data(X, y, ("a", "b", "c")), index, missing_fraction=0.2, seed=3)
        np.testing.assert_array_equal(problem.y, train)
        np.testing.assert_array_equal(problem.y_test, test)
        seen.append(np.vstack([problem.X, problem.X_test])[np.argsort([*train, *test])])
    np.testing.assert_array_equal(seen[0], seen[4])
    assert np.isnan(seen[0]).any()
    assert not np.isnan(X).any()
