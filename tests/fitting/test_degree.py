import numpy as np
import pytest

from polyamp import AMPRegressor
from polyamp.fitting.degree import MAX_TERMS, list_degree_bases
from polyamp.study import planted


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize("noise", [0.0, 0.5])
def test_the_planted_degree_is_chosen(degree, noise, rng):
    for _ in range(3):
        X = rng.normal(size=(300, 4))
        y = X[:, 3] + X[:, :degree].prod(axis=1) + noise * rng.normal(size=300)
        model = AMPRegressor(degree="auto").fit(X, y)
        assert model.degree_ == degree
        assert list(model.degree_scores_)[:4] == [1, 2, 3, 4]


def test_score_is_the_leave_one_out_error(rng):
    X = rng.normal(size=(80, 1))
    y = X[:, 0] + rng.normal(size=80)
    model = AMPRegressor(degree="auto").fit(X, y)
    errors = [
        AMPRegressor(degree=1).fit(np.delete(X, i, 0), np.delete(y, i)).predict(X[[i]])[0] - y[i]
        for i in range(80)
    ]
    assert model.degree_scores_[1] == pytest.approx(np.mean(np.square(errors)), rel=0.02)


def test_the_budget_limits_the_degrees():
    assert [basis.degree for basis in list_degree_bases(["x"] * 100)] == [1, 2]
    assert max(map(len, list_degree_bases(["x"] * 20))) <= MAX_TERMS
    assert [basis.degree for basis in list_degree_bases(["x"] * 2, interaction_only=True)] == [1, 2]


def test_a_large_cubic_is_fitted_without_its_matrix():
    problem = planted(4000, 30, degree=3)
    model = AMPRegressor(degree=3).fit(problem.X, problem.y)
    k = np.count_nonzero(problem.truth.coef)
    error = np.mean((model.predict(problem.X_test) - problem.f_test) ** 2)
    assert error < 1.5 * 0.004 * k / (4000 - k)


def test_the_degree_rises_past_five_while_that_helps(rng):
    X = rng.uniform(-1, 1, size=(200, 1))
    y = np.cos(8 * np.arccos(X[:, 0])) + 0.01 * rng.normal(size=200)  # a Chebyshev polynomial
    assert AMPRegressor(degree="auto").fit(X, y + 3 * X[:, 0] ** 6).degree_ == 8
