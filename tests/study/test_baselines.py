from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Lasso, LassoCV, LinearRegression
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from polyamp.study import Problem, planted
from polyamp.study.methods import parse_method
from polyamp.study.methods.base import DeclinedError, Task
from polyamp.study.methods.lasso_folds import Folds
from polyamp.study.methods.oracle import posterior_mean


def expand_features(X):
    return PolynomialFeatures(2, include_bias=False).fit_transform(X)


def standardize_columns(problem):
    scaler = StandardScaler().fit(expand_features(problem.X))
    return scaler.transform(expand_features(problem.X)), scaler


def compute_error(name, problem, task=None):
    estimate = parse_method(name).fit(problem, task or Task())
    return np.mean((estimate.predict(problem.X_test) - problem.f_test) ** 2)


@settings(derandomize=True, deadline=None, max_examples=12)
@given(st.sampled_from([30, 100]), st.sampled_from([0.0, 0.9]), st.integers(0, 99))
def test_folds_give_scikit_learns_cross_validated_error(rows, correlation, seed):
    problem = planted(rows, 8, correlation=correlation, noise_variance=0.1, seed=seed)
    matrix, _ = standardize_columns(problem)
    folds = Folds(np.asfortranarray(matrix), problem.y - problem.y.mean(), 5)
    folds.min_error = 0.0  # asks for the tightest tolerance
    for alpha in (0.2, 0.03):
        lasso = Lasso(alpha, tol=1e-12, max_iter=100_000)
        expected = np.mean((cross_val_predict(lasso, matrix, problem.y) - problem.y) ** 2)
        assert folds.compute_error(np.full(44, alpha)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", ["lasso", "grouped_lasso"])
@pytest.mark.parametrize("correlation", [0.0, 0.999])
def test_lasso_meets_its_optimality_conditions(name, correlation):
    problem = planted(150, 12, correlation=correlation, noise_variance=1e-5)
    estimate = parse_method(name).fit(problem, Task())
    penalty, _ = estimate.detail
    slope = (
        (problem.y - estimate.predict(problem.X)) @ standardize_columns(problem)[0] / 150 / penalty
    )
    active = estimate.polynomial.coef != 0
    assert estimate.converged
    np.testing.assert_allclose(slope[active], np.sign(estimate.polynomial.coef[active]), atol=0.01)
    assert np.abs(slope).max() < 1.01


def test_the_path_goes_past_the_end_of_lassocvs():
    problem = planted(300, 15, noise_variance=1e-6)
    matrix, scaler = standardize_columns(problem)
    stock = LassoCV(cv=5).fit(matrix, problem.y)
    stock_error = np.mean(
        (stock.predict(scaler.transform(expand_features(problem.X_test))) - problem.f_test) ** 2
    )
    assert parse_method("lasso").fit(problem, Task()).detail[0][0] < stock.alphas_[-1]
    assert compute_error("lasso", problem) < stock_error / 10


def test_lasso_has_lassocvs_folds_on_an_ordered_table():
    # The target drifts with the rows' order, which shuffled folds would not notice.
    drawn = planted(300, 4, noise_variance=0.1)
    X = drawn.X[np.argsort(drawn.X[:, 0])]
    X -= X.mean(axis=0)
    problem = Problem(X, np.abs(X[:, 0]) ** 3 + drawn.y / 10, X, drawn.y)
    penalty = parse_method("lasso").fit(problem, Task()).detail[0][0]
    alphas = penalty * 10 ** (np.arange(-12, 13) / 6)
    stock = LassoCV(cv=5, alphas=alphas, tol=1e-10).fit(standardize_columns(problem)[0], problem.y)
    errors = stock.mse_path_.mean(axis=1)
    assert errors[12] < 1.01 * errors.min()


def test_one_penalty_a_group_helps_when_groups_differ():
    problems = [planted(130, 20, seed=seed) for seed in range(5)]
    ratios = [
        compute_error("grouped_lasso", problem) / compute_error("lasso", problem)
        for problem in problems
    ]
    assert np.median(ratios) < 0.9


def test_lassos_iterates_are_scikit_learns():
    problem, lasso, iterates = planted(80, 10), parse_method("lasso"), []
    estimate = lasso.fit(problem, Task())
    lasso.trace_iterates(problem, Task(), estimate, iterates.append)
    matrix, scaler = standardize_columns(problem)
    for sweeps in (1, 5):
        with pytest.warns(match="did not converge"):
            stock = Lasso(estimate.detail[0][0], max_iter=sweeps).fit(matrix, problem.y)
        np.testing.assert_allclose(
            iterates[sweeps - 1].coef, stock.coef_ / scaler.scale_, atol=1e-9
        )
    np.testing.assert_allclose(iterates[-1].coef, estimate.polynomial.coef, atol=1e-3)


@pytest.mark.parametrize("rows", [10, 20, 21, 22, 100])
@pytest.mark.parametrize("duplicate", [False, True])
def test_least_squares_is_the_pseudoinverse(rows, duplicate):
    problem = planted(rows, 5)
    if duplicate:
        problem.X[:, 1] = problem.X[:, 0]
    matrix, scaler = standardize_columns(problem)
    expected = np.linalg.pinv(matrix, rcond=1e-10) @ problem.y / scaler.scale_
    found = parse_method("least_squares").fit(problem, Task()).polynomial.coef
    np.testing.assert_allclose(found, expected, atol=1e-7)


def test_the_oracle_is_the_gaussian_process_on_the_support():
    problem = planted(15, 10, coefficient_df=3)
    design = np.column_stack([np.ones(15), expand_features(problem.X)])
    variance = np.append(10, problem.truth.slab_variance)
    kernel = design * variance @ design.T + 0.004 * np.eye(15)
    expected = variance * (design.T @ np.linalg.solve(kernel, problem.y))
    coef, intercept = posterior_mean(problem)
    np.testing.assert_allclose(np.append(intercept, coef), expected, atol=1e-8)


def test_gaps_get_the_training_means():
    problem = planted(60, 4, missing_fraction=0.2)
    X, X_test = (
        np.where(np.isnan(rows), np.nanmean(problem.X, axis=0), rows)
        for rows in (problem.X, problem.X_test)
    )
    np.testing.assert_allclose(
        parse_method("linear").fit(problem, Task(1)).predict(problem.X_test),
        LinearRegression().fit(X, problem.y).predict(X_test),
    )


@pytest.mark.parametrize("name", ["lasso", "ridge", "least_squares"])
def test_a_tables_units_origin_and_constant_columns_do_not_matter(name):
    drawn = planted(80, 4)
    table = Problem(drawn.X, drawn.y, drawn.X_test, drawn.y_test)

    def shift_problem(X):
        return np.column_stack([X * [1e-6, 1, 1e6, 1] + [0, 1e6, 0, 273], np.full(len(X), 0.1)])

    other = replace(table, X=shift_problem(table.X), X_test=shift_problem(table.X_test))
    first, second = (
        parse_method(name).fit(one, Task()).predict(one.X_test) for one in (table, other)
    )
    np.testing.assert_allclose(first, second, atol=1e-4)


@pytest.mark.parametrize("name", ["lasso", "grouped_lasso", "ridge", "least_squares"])
def test_a_constant_target_is_predicted(name):
    problem = replace(planted(30, 3), y=np.full(30, 2.5))
    np.testing.assert_allclose(parse_method(name).fit(problem, Task()).predict(problem.X_test), 2.5)


@pytest.mark.parametrize("name", ["lasso", "ridge", "least_squares"])
def test_a_huge_expansion_is_declined(name):
    with pytest.raises(DeclinedError, match="The limit is 8 GB"):
        parse_method(name).fit(planted(50, 500, degree=1), Task(degree=5))


@pytest.mark.parametrize("name", ["lasso", "ridge"])
def test_baselines_choose_a_degree_too(name):
    problem = planted(300, 6, degree=3)
    assert compute_error(name, problem, Task("auto")) < compute_error(name, problem, Task(2)) / 10
