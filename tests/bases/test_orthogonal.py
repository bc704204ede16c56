"""The orthonormal polynomials against SciPy's, and the operator against the explicit matrix."""

from math import factorial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

from polyamp import AMPRegressor
from polyamp.bases import OrthogonalBasis
from polyamp.bases.multi_index import MultiIndex
from polyamp.operators.orthogonal import OrthogonalOperator
from polyamp.operators.rows import Rows
from polyamp.priors import SpikeSlab
from polyamp.theory import state_evolution


def adapt_basis(X, **options):
    """A basis that takes the rows of ``X`` as they are."""
    rows, n = Rows.from_arrays(X, np.zeros(len(X)), np.ones(len(X)), 1), X.shape[1]
    basis = OrthogonalBasis(**options).for_features([f"x{j}" for j in range(n)])
    return basis.adapt_to_rows(rows, np.zeros(n), np.ones(n))


@pytest.mark.parametrize(
    ("distribution", "compute_expected"),
    [
        (stats.uniform(-1, 2), lambda k, x: special.eval_legendre(k, x) * (2 * k + 1) ** 0.5),
        (stats.norm(), lambda k, x: special.eval_hermitenorm(k, x) / factorial(k) ** 0.5),
        (stats.Normal(), lambda k, x: special.eval_hermitenorm(k, x) / factorial(k) ** 0.5),
        (stats.expon(), lambda k, x: special.eval_laguerre(k, x) * (-1) ** k),
    ],
)
def test_distributions_give_the_classical_polynomials(distribution, compute_expected):
    x = np.linspace(0, 1, 7)
    columns = adapt_basis(x[:, None], distributions=[distribution], degree=25).compute_columns(
        x[:, None]
    )
    assert_allclose(columns.T, [compute_expected(k, x) for k in range(1, 26)], atol=1e-7)


def test_a_discrete_distribution_has_as_many_polynomials_as_points():
    law, x = stats.binom(4, 0.3), np.arange(5.0)[:, None]
    columns = adapt_basis(x, distributions=[law], degree=6).compute_columns(x)
    assert_allclose(
        (columns.T * law.pmf(x[:, 0])) @ columns, np.diag([1, 1, 1, 1, 0, 0]), atol=1e-12
    )


def test_fitted_polynomials_are_nearly_orthonormal_on_new_rows(rng):
    def draw_rows(n):
        return np.column_stack([rng.uniform(5, 9, n), rng.normal(-3, 2, n), rng.random(n) < 0.2])

    basis = adapt_basis(draw_rows(3000), degree=2)
    columns = basis.compute_columns(draw_rows(50_000))
    expected = [name != "P2(c)" for name in basis.get_term_names(["a", "b", "c"])]
    assert_allclose(columns.T @ columns / len(columns), np.diag(expected), atol=0.2)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=6), min_size=1, max_size=8))
def test_selected_terms_are_products_of_hermite_polynomials(terms):
    factors = np.array([sorted(term) + [4] * (6 - len(term)) for term in terms])
    basis, Z = OrthogonalBasis(4).select_terms(factors), np.linspace(-2, 2, 12).reshape(3, 4)
    powers = np.array([np.bincount(term, minlength=4) for term in terms])
    expected = special.eval_hermitenorm(powers, Z[:, None]) / special.factorial(powers) ** 0.5
    assert_allclose(basis.compute_columns(Z), expected.prod(axis=2), atol=1e-12)
    assert MultiIndex.from_factors(factors, 4).degree.tolist() == list(map(len, terms))


def test_the_matrix_free_operator_matches_the_columns(rng):
    X, y = rng.gamma(3, size=(300, 17)), rng.normal(size=300)
    basis = adapt_basis(X, degree=3)
    operator = basis.make_operator(Rows.from_arrays(X, y, np.ones(300), len(basis)))
    matrix, coef = basis.compute_columns(X), rng.normal(size=len(basis))
    assert isinstance(operator, OrthogonalOperator)
    assert_allclose(operator.matvec(coef), matrix @ coef)
    assert_allclose(operator.compute_residual_sums(coef).adjoint, (y - matrix @ coef) @ matrix)
    assert_allclose(operator.compute_residual_sums(squared=True).adjoint, y @ matrix**2)


def test_amp_on_hermite_cubics_follows_state_evolution(rng):
    n_features, n_samples, noise_variance, errors = 16, 1500, 0.01, []
    prior = SpikeSlab(inclusion=0.1, variance=0.01)
    options = {"distributions": [stats.norm()] * n_features, "degree": 3}
    for _ in range(3):
        X = rng.normal(size=(n_samples, n_features))
        basis = adapt_basis(X, **options)
        coef = rng.normal(0, 0.1, len(basis)) * (rng.random(len(basis)) < 0.1)
        y = basis.evaluate_function(X, coef) + rng.normal(0, noise_variance**0.5, n_samples)
        model = AMPRegressor(basis=OrthogonalBasis(**options), solver="amp", prior=prior).fit(X, y)
        errors.append(np.sum((model.centered_coef_ - coef) ** 2))
    predicted = state_evolution(
        prior,
        n_samples=n_samples,
        n_features=n_features,
        noise_variance=noise_variance,
        degree=3,
        basis="orthogonal",
    )
    # Each error sums about 100 squares, so the mean of three has a standard error of 10%.
    assert np.mean(errors) == pytest.approx(predicted.function_mse, rel=0.35)


def test_a_basis_without_a_degree_takes_the_estimators(rng):
    X, basis = rng.random((60, 2)), OrthogonalBasis(distributions=[stats.uniform(), None])
    model = AMPRegressor(4, basis=basis).fit(X, X[:, 0] ** 4 + X[:, 1])
    assert (model.degree_, model.terms_[-2]) == (4, "P1(x0) P3(x1)")
    assert model.predict([[0.5, 0.5]]) == pytest.approx(0.5625, abs=1e-6)


def test_invalid_distributions_are_refused(rng):
    with pytest.raises(TypeError, match=r"scipy\.stats distributions"):
        OrthogonalBasis(distributions=[(0, 1)])
    with pytest.raises(ValueError, match="invalid parameters"):
        OrthogonalBasis(distributions=[stats.uniform(0, -1)])
    with pytest.raises(ValueError, match="1 distributions, and X has 2"):
        AMPRegressor(basis=OrthogonalBasis(distributions=[None])).fit(np.eye(2), [0, 1])
