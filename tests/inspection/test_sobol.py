"""Sobol indices against closed forms and enumeration."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from polyamp import AMPRegressor
from polyamp.bases import Basis
from polyamp.inspection import compute_sobol_indices
from polyamp.posterior.covariance import PosteriorCovariance
from polyamp.study import SURROGATE_FUNCTIONS, draw_surrogate_problem

INDICES = ["first_order", "total"]


@dataclass(frozen=True)
class ProductBasis(Basis):
    """Two features and their product, in a class for which no closed form is known."""

    @property
    def factors(self):
        return np.array([[0, 2], [1, 2], [0, 1]])

    def get_term_names(self, features, index=None):
        return ["a", "b", "a b"]

    def compute_columns(self, Z, index=slice(None)):
        return np.column_stack([Z, Z.prod(axis=1)])[:, index]


def test_ishigami_from_100_rows():
    problem = draw_surrogate_problem("ishigami", 100, seed=1)
    model = AMPRegressor("auto", basis="orthogonal").fit(problem.X, problem.y)
    table = compute_sobol_indices(model, SURROGATE_FUNCTIONS["ishigami"].distributions)
    first, second, joint = (1 + np.pi**4 / 50) ** 2 / 2, 49 / 8, 8 * np.pi**8 / 22_500
    expected = np.array([[first, first + joint], [second, second], [0, joint]])
    assert_allclose(table[INDICES], expected / (first + second + joint), atol=1e-4)
    assert list(table) == [*INDICES, "first_order_std", "total_std"]


@pytest.mark.parametrize(
    ("basis", "tolerance"),
    [("monomial", 1e-6), ("orthogonal", 1e-6), (ProductBasis(), 0.005), ("kernel", 0.02)],
)
def test_a_product_under_other_distributions_than_the_rows(rng, basis, tolerance):
    X = rng.uniform(-2, 6, (60, 2))
    model = AMPRegressor(basis=basis).fit(X, X.prod(axis=1))
    table = compute_sobol_indices(model, {"x0": stats.norm(2, 1), "x1": stats.poisson(3)})
    # The variance of x0 x1 is 3² · 1 + 2² · 3 + 1 · 3.
    assert_allclose(table[INDICES], np.array([[9, 12], [12, 15]]) / 24, atol=tolerance)


@pytest.mark.parametrize("basis", ["monomial", "orthogonal"])
def test_the_rows_distribution_keeps_a_text_column_whole(rng, basis):
    frame = pd.DataFrame({"c": rng.choice(list("uvw"), 30), "x": rng.random(30)})
    y = frame.x**2 * frame.c.map({"u": 1, "v": 4, "w": -1}) + rng.normal(0, 0.1, 30)
    model = AMPRegressor(3, basis=basis, extrapolation="polynomial").fit(frame, y)
    grid = pd.DataFrame(product(frame.c, frame.x), columns=["c", "x"])
    values = model.predict(grid).reshape(30, 30)
    expected = [[values.mean(1 - axis).var(), values.var(axis).mean()] for axis in (0, 1)]
    table = compute_sobol_indices(model, X=frame)
    assert list(table.index) == ["c", "x"]
    assert_allclose(table[INDICES], expected / values.var(), atol=1e-9)


@pytest.mark.parametrize("basis", ["monomial", ProductBasis()])
def test_the_std_matches_the_delta_method(rng, basis):
    X = rng.normal(size=(2000, 2))
    model = AMPRegressor(basis=basis).fit(X, X.sum(axis=1) + rng.normal(size=2000))
    # a² / (a² + b²) has the gradient (1, -1) / 2 at a = b = 1, and each has variance 1 / rows.
    table = compute_sobol_indices(model, [stats.norm()] * 2)
    assert_allclose(table.first_order_std, (0.5 / 2000) ** 0.5, rtol=0.25)


def test_unbounded_inputs_do_not_reach_the_polynomials_tails(rng):
    laws = [stats.lognorm(0.8), stats.uniform()]
    X = np.column_stack([law.rvs(300, random_state=rng) for law in laws])
    model = AMPRegressor("auto", basis="orthogonal").fit(X, np.log(X[:, 0]) + 3 * X[:, 1])
    expected = np.array([0.64, 0.75]) / 1.39
    assert_allclose(compute_sobol_indices(model, laws).total, expected, atol=0.03)


@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_draws_have_the_posterior_covariance(rng, sign):
    diagonal, factor = np.array([1.0, 2, 3]), np.array([[0.6, 0.9]])
    draws = PosteriorCovariance.from_factor(diagonal, factor, sign).draw_deviations(100_000, rng)
    expected = np.diag(diagonal) + sign * np.pad(factor.T @ factor, (0, 1))
    assert_allclose(np.cov(draws), expected, atol=0.05)


def test_invalid_distributions_are_refused(rng):
    X = rng.random((20, 2))
    model = AMPRegressor(1).fit(X, X[:, 0])
    with pytest.raises(ValueError, match="'x0' has no distribution"):
        compute_sobol_indices(model)
    with pytest.raises(ValueError, match="1 entries, and the model 2 columns"):
        compute_sobol_indices(model, [stats.norm()])
    with pytest.raises(ValueError, match="'x2', which is not a column"):
        compute_sobol_indices(model, {"x2": stats.norm()}, X=X)
    with pytest.raises(TypeError, match="pass X=rows"):
        compute_sobol_indices(model, X)
