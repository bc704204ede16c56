import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from polyamp.solvers.linear import DualSystem, PrimalSystem


@given(st.integers(2, 12), st.integers(1, 12), st.booleans())
def test_both_sides_match_the_dense_posterior(n_rows, n_terms, is_dual):
    rng = np.random.default_rng(n_rows + n_terms)
    A, y = rng.normal(size=(n_rows, n_terms)), rng.normal(size=n_rows)
    A /= np.linalg.norm(A, axis=0)
    precision, shift = rng.uniform(0.1, 5, n_terms), rng.normal(size=n_terms)
    system = DualSystem(A, y) if is_dual else PrimalSystem(A.T @ A, A.T @ y, y @ y)
    gaussian = system.compute_posterior(precision, shift, 0.3)

    covariance = np.linalg.inv(A.T @ A / 0.3 + np.diag(precision))
    mean, variance = covariance @ (A.T @ y / 0.3 + shift), np.diag(covariance)
    assert_allclose(gaussian.mean, mean)
    assert_allclose(1 / gaussian.cavity_variance, 1 / variance - precision)
    assert_allclose(gaussian.cavity_mean / gaussian.cavity_variance, mean / variance - shift)
    assert gaussian.rss == pytest.approx(np.square(y - A @ mean).sum())
    assert gaussian.dof == pytest.approx(np.trace(A @ covariance @ A.T) / 0.3)
    record = system.compute_covariance(gaussian, precision)
    actual = np.diag(record.diagonal) + record.sign * record.factor.T @ record.factor
    assert_allclose(actual, covariance, atol=1e-12)
