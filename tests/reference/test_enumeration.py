from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import softmax
from sklearn.preprocessing import PolynomialFeatures

from polyamp import AMPRegressor, ScaleMixture, SpikeSlab, reference
from polyamp.errors import TooLargeError
from polyamp.reference import enumeration, specification

MIXTURE = ScaleMixture(
    weight={"linear": (0.3, 0.2), "square": (0.1, 0.0), "cross": (0.5, 0.5)},
    variance={"linear": (0.1, 3.0), "square": (0.2, 2.0), "cross": (0.01, 1.0)},
)


def enumerate_densely(model, X, y, intercept_variance):
    """Means, deviations and inclusion (intercept first), from the rows' dense covariance."""
    weight, variance = specification.specify_posterior(model, X, y, None).mixture
    design = PolynomialFeatures(2).fit_transform(X)
    logs, parts = [], []
    for choice in product(*(np.flatnonzero(column) for column in weight.T)):
        chosen = choice, np.arange(len(choice))
        prior = np.r_[intercept_variance, variance[chosen]]
        covariance = design * prior @ design.T + model.noise_variance * np.eye(len(y))
        logs.append(
            np.log(weight[chosen]).sum() + stats.multivariate_normal.logpdf(y, cov=covariance)
        )
        gain = np.linalg.solve(covariance, design * prior).T
        mean = gain @ y
        parts.append([mean, mean**2 + prior - np.diag(gain @ design) * prior, prior > 0])
    mean, square, inclusion = np.tensordot(softmax(logs), np.array(parts), 1)
    return mean, np.sqrt(square - mean**2), inclusion


def assert_matches(found, expected, tolerance):
    mean, std, inclusion = expected
    np.testing.assert_allclose(np.r_[found.intercept, found.coef], mean, atol=tolerance)
    np.testing.assert_allclose(found.centered_coef_std, std[1:], atol=tolerance)
    np.testing.assert_allclose(found.inclusion, inclusion[1:], atol=tolerance)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(2, 20), st.floats(0, 0.999), st.floats(0.01, 3), st.integers(0, 99))
def test_matches_dense_algebra(problem, n_rows, correlation, noise, seed):
    model, X, y = problem(n_rows, 2, correlation, noise, seed)
    assert_matches(reference.exact(model, X, y), enumerate_densely(model, X, y, 10), 1e-7)


def test_mixture_with_a_flat_intercept(problem):
    _, X, y = problem(15, 2, 0.7)
    model = AMPRegressor(prior=MIXTURE, noise_variance=0.5)
    assert_matches(reference.exact(model, X, y), enumerate_densely(model, X, y, 1e6), 1e-5)


def test_small_blocks_and_batches_change_nothing(problem, monkeypatch):
    model, X, y = problem(25, 3, 0.5)
    monkeypatch.setattr(specification, "_GRAM_BLOCK_CELLS", 40)
    monkeypatch.setattr(enumeration, "_BATCH_CELLS", 50)
    assert_matches(reference.exact(model, X + 1, y), enumerate_densely(model, X + 1, y, 10), 1e-7)


def test_weights_are_frequencies(problem):
    model, X, y = problem(20, 3)
    weight = np.arange(20) % 3
    model.set_params(weight_type="frequency")
    weighted = reference.exact(model, X, y, sample_weight=weight)
    repeated = reference.exact(model, X.repeat(weight, axis=0), y.repeat(weight))
    np.testing.assert_allclose(weighted.coef, repeated.coef, atol=1e-10)


def test_kept_terms_do_not_count_toward_the_limit(problem):
    _, X, y = problem(60, 6)
    prior = SpikeSlab(
        {"linear": 0.5, "square": 0, "cross": 1}, {"linear": 1, "square": 1, "cross": 1}
    )
    model = AMPRegressor(prior=prior, noise_variance=0.5, keep_terms=["x0^2"])
    found = reference.exact(model, X, y)
    assert found.inclusion[6] == pytest.approx(1)
    assert found.inclusion[12] == found.coef[12] == 0


def test_refusals(problem, with_student_t):
    with pytest.raises(TooLargeError, match=r"27 terms.*2\^22"):
        reference.exact(*problem(30, 6))
    model, X, y = problem(30, 2)
    with pytest.raises(ValueError, match="Gaussian noise"):
        reference.exact(with_student_t(model, X, y), X, y)
