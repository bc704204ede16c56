"""Conformance tests for operators. Each is compared with a dense matrix."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.preprocessing import PolynomialFeatures
from threadpoolctl import threadpool_limits

from polyamp.bases import Basis, MonomialBasis
from polyamp.operators.design import Design
from polyamp.operators.matrix import MatrixOperator
from polyamp.operators.rows import Rows


def expand_features(X, basis):
    options = {"interaction_only": basis.interaction_only, "include_bias": False}
    return PolynomialFeatures(basis.degree, **options).fit_transform(X)


def normalize_matrix(matrix, y, weight):
    """The weighted, centred and normalized matrix, and the target to match."""
    both = np.column_stack([matrix, y])
    both = (both - np.average(both, axis=0, weights=weight)) * np.sqrt(weight)[:, None]
    return both[:, :-1] / np.linalg.norm(both[:, :-1], axis=0), both[:, -1]


def make_design(X, y, basis, n_terms):
    return Design(basis.make_operator(Rows.from_arrays(X, y, np.ones(len(y)), n_terms)))


@pytest.mark.parametrize("kind", ["polynomial", "function", "dense", "sparse"])
@given(
    st.builds(MonomialBasis, st.integers(1, 5), st.integers(1, 3), st.booleans()),
    st.sampled_from([5, 513, 1100]),
    st.booleans(),
)
def test_operator_matches_the_dense_matrix(kind, basis, n_rows, in_blocks):
    rng = np.random.default_rng(0)
    X, y = rng.normal(0.5, size=(n_rows, basis.n_features)), rng.normal(3, size=n_rows)
    X[3:] *= rng.random(X[3:].shape) < 0.6
    weight, x = rng.uniform(0.5, 2, n_rows), rng.normal(size=len(basis))
    matrix, rows = expand_features(X, basis), Rows.from_arrays(X, y, weight, 10**9 * in_blocks)
    operator = {
        "polynomial": basis.make_operator(rows),
        "function": Basis.make_operator(basis, rows),
        "dense": MatrixOperator.from_matrix(matrix, y, weight),
        "sparse": MatrixOperator.from_matrix(sparse.coo_array(matrix), y, weight),
    }[kind]
    assert_allclose(operator.matvec(x), matrix @ x, atol=1e-10)
    assert_allclose(operator.rmatvec(y), y @ matrix, atol=1e-9)

    design, (A, target) = Design(operator), normalize_matrix(matrix, y, weight)
    gradient, rss = design.compute_residual(x)
    assert_allclose(gradient, A.T @ (target - A @ x), atol=1e-10)
    assert rss == pytest.approx(np.square(target - A @ x).sum())
    assert_allclose(design.matvec(x), A @ x, atol=1e-10)
    assert_allclose(design.rmatvec(y), y @ A, atol=1e-10)
    assert_allclose(design.apply_gram(x), A.T @ A @ x, atol=1e-10)
    assert_allclose(design.compute_columns(), A, atol=1e-12)
    assert_allclose(design.target, target, atol=1e-12)
    new, old = np.arange(0, len(basis), 2), np.arange(1, len(basis), 2)
    own, cross = design.compute_gram_blocks(new, old)
    assert_allclose(own, A[:, new].T @ A[:, new], atol=1e-12)
    assert_allclose(cross, A[:, new].T @ A[:, old], atol=1e-12)


def test_large_design_turns_to_float64_when_the_residual_is_tiny(rng):
    basis, X, weight = MonomialBasis(60), rng.normal(size=(5400, 60)), np.ones(5400)
    A, _ = normalize_matrix(expand_features(X, basis), weight, weight)
    x = rng.normal(size=len(basis))
    design = make_design(X, A @ x, basis, len(basis))
    exact = x * design.norm / np.linalg.norm(design.compute_columns() * design.norm, axis=0)
    assert_allclose(design.compute_residual(x / 2)[0], A.T @ (A @ x) / 2, atol=1e-4)
    assert design.compute_residual(exact)[1] < 1e-24 * design.sum_of_squares


def test_sparse_coefficients_on_many_features(rng):
    basis, X, y = MonomialBasis(250), rng.normal(size=(20, 250)), rng.normal(size=20)
    x = rng.normal(size=len(basis)) * (rng.random(len(basis)) < 0.05)
    A, target = normalize_matrix(expand_features(X, basis), y, np.ones(20))
    gradient, _ = make_design(X, y, basis, 1).compute_residual(x)
    assert_allclose(gradient, A.T @ (target - A @ x), atol=1e-9)


def test_threads_do_not_change_the_sums(rng):
    X, y, basis = rng.normal(size=(900, 6)), rng.normal(size=900), MonomialBasis(6)
    x, results = rng.normal(size=len(basis)), []
    for threads in (1, 2):
        with threadpool_limits(threads):
            design = make_design(X, y, basis, 10**9)
        results.append(design.compute_residual(x)[0])
    assert_array_equal(*results)


def test_norm_survives_a_large_offset(rng):
    X = 1e9 + rng.normal(size=(200, 1))
    design = make_design(X, X[:, 0], MonomialBasis(1, 1), 1)
    assert design.norm[0] == pytest.approx(np.sqrt(200) * X.std(), rel=1e-6)


@pytest.mark.parametrize("feature_count", [1, 2, 7, 12, 29])
@pytest.mark.parametrize("density", [0, 0.1, 1])
@pytest.mark.parametrize("squared", [False, True])
def test_tiles_match_the_dense_matrix(feature_count, density, squared, rng):
    X, (y, weight) = rng.normal(3, 2, (1200, feature_count)), rng.uniform(1, 2, (2, 1200))
    basis = MonomialBasis(feature_count, 2)
    rows = Rows.from_arrays(X, y, weight, len(basis))
    coef = rng.normal(size=len(basis)) * (rng.random(len(basis)) < density)
    for origin in (3.0, 1.0):  # the second must not find the first one's tiles
        scaled = rows.transform_blocks(lambda block, at=origin: block.with_scaling(at, 2.0))
        operator = basis.make_operator(scaled)
        actual = operator.compute_residual_sums(coef, squared=squared, dtype=np.float32)
        matrix = PolynomialFeatures(2, include_bias=False).fit_transform((X - origin) / 2)
        residual = y - matrix ** (1 + squared) @ coef
        expected = (weight * residual) @ matrix ** (1 + squared)
        assert_allclose(actual.adjoint, expected, atol=1e-5 * np.abs(expected).max())
        assert_allclose(actual.sum_of_squares, weight @ residual**2, rtol=1e-5)


@pytest.mark.parametrize("df", [1.5, 100])
@pytest.mark.parametrize("magnitude", [1e-9, 1, 1e9])
def test_integer_adjoint_obeys_its_rounding_bound(df, magnitude, rng):
    X, y = rng.standard_t(df, (1700, 14)), magnitude * rng.standard_t(df, 1700)
    X[:, 3], X[:, 4] = 0, X[:, 4] > 0
    y[:544] = np.abs(y[:544])  # with equal signs, a tile's sums are as large as they can be
    weight, basis = rng.lognormal(0, 2, 1700), MonomialBasis(14, 2)
    operator = basis.make_operator(Rows.from_arrays(X, y, weight, len(basis)))
    actual = operator.compute_residual_sums(dtype=np.int16).adjoint
    expected = (weight * y) @ PolynomialFeatures(2, include_bias=False).fit_transform(X)
    norms = np.sqrt(np.abs(weight * y) @ np.column_stack([X, np.ones(1700)]) ** 2)
    assert (np.abs(actual - expected) <= 1e-4 * norms[basis.factors].prod(axis=1)).all()
    assert np.abs(actual - expected).max() > 1e-7 * np.abs(expected).max()  # it did round
