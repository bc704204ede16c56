import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from polyamp import AMPRegressor
from polyamp.preprocessing import imputation

COVARIANCE = 0.9 ** np.abs(np.subtract.outer(range(4), range(4)))


def blank(X, share, rng):
    return np.where(rng.random(X.shape) < share, np.nan, X)


def conditional(row):
    gap = np.isnan(row)
    gain = COVARIANCE[np.ix_(gap, ~gap)] @ np.linalg.inv(COVARIANCE[np.ix_(~gap, ~gap)])
    return gain @ row[~gap], COVARIANCE[np.ix_(gap, gap)] - gain @ COVARIANCE[np.ix_(~gap, gap)]


def test_gaps_get_their_conditional_mean(rng):
    X = blank(rng.normal(size=(60, 4)), 0.4, rng)
    filled, _ = imputation.impute_values(X, np.zeros(4), np.ones(4), COVARIANCE, np.ones(60))
    for row, result in zip(X, filled, strict=True):
        assert_allclose(result[np.isnan(row)], conditional(row)[0], atol=1e-12)
    assert_allclose(filled[~np.isnan(X)], X[~np.isnan(X)])


@pytest.mark.parametrize("missing_fraction", [0.1, 0.8])  # compiled and shared inverses
def test_imputation_matches_dense_conditionals(missing_fraction, rng):
    covariance, hessian = np.cov(rng.normal(size=(2, 50, 80)).reshape(50, -1)), np.eye(50) + 0.3
    mean, scale, weight = rng.normal(size=50), rng.uniform(1, 9, 50), rng.random(12)
    missing = np.tile(rng.random((6, 50)) < missing_fraction, (2, 1))
    Z, gradient = rng.normal(size=(2, 12, 50))
    X = np.where(missing, np.nan, mean + scale * Z)
    imputed, total = imputation.impute_values(X, mean, scale, covariance, weight)
    errors = imputation.MissingPattern(missing, covariance).compute_imputation_error(
        gradient, hessian
    )
    expected_total = np.zeros((50, 50))
    for row, mask in enumerate(missing):
        gain = np.linalg.solve(covariance[np.ix_(~mask, ~mask)], covariance[~mask]).T
        assert_allclose(imputed[row], mean + scale * (gain @ Z[row, ~mask]), atol=1e-9)
        residual = covariance - gain @ covariance[~mask]
        expected_total += weight[row] * residual
        product = hessian @ residual
        curvature = np.trace(product @ product) / 2 + np.trace(product) ** 2 / 4
        expected = gradient[row] @ residual @ gradient[row] + curvature
        assert errors[row] == pytest.approx(expected, abs=1e-9)
    assert_allclose(total, expected_total, atol=1e-9)


def test_noise_is_not_overestimated_when_nearly_all_rows_have_missing_values(rng):
    X = rng.normal(size=(4000, 30))
    y = X.sum(axis=1) + 0.1 * rng.normal(size=4000)
    model = AMPRegressor(degree=1).fit(blank(X, 0.15, rng), y)
    assert model.converged_
    assert model.noise_variance_ < 0.05  # the true one is 0.01, and imputation adds about 4.5


def test_error_from_gaps_matches_simulation(rng):
    missing = np.array([[True, True, False, False]])
    slope, hessian = rng.normal(size=(1, 4)), np.diag([4.0, -2, 1, 1]) + 1
    _, spread = conditional(np.where(missing[0], np.nan, 0))
    step = np.pad(rng.multivariate_normal([0, 0], spread, 400_000), [(0, 0), (0, 2)])
    change = step @ slope[0] + np.vecdot(step @ hessian, step) / 2
    predicted = imputation.MissingPattern(missing, COVARIANCE).compute_imputation_error(
        slope, hessian
    )
    assert predicted[0] == pytest.approx(np.mean(change**2), rel=0.02)


def test_fit_with_gaps_beats_mean_imputation_and_covers(rng):
    complete = 50 + rng.multivariate_normal(np.zeros(4), COVARIANCE, 4000)
    Z = complete - 50
    y = 2 * Z[:, 0] - Z[:, 2] + 0.5 * Z[:, 1] * Z[:, 3] + 0.1 * rng.normal(size=4000)
    X = blank(complete, 0.1, rng)
    model = AMPRegressor().fit(X[:1000], y[:1000])
    imputed = make_pipeline(SimpleImputer(), AMPRegressor()).fit(X[:1000], y[:1000])
    X, y, complete = X[1000:], y[1000:], complete[1000:]
    assert 1 - model.score(X, y) < 0.6 * (1 - imputed.score(X, y))
    assert model.noise_variance_ == pytest.approx(0.01, rel=0.2)
    low, high = model.predict_interval(X).T
    gapped = np.isnan(X).any(axis=1)
    assert 0.85 < np.mean(((low < y) & (y < high))[gapped]) < 0.95
    assert ((high - low) > np.diff(model.predict_interval(complete))[:, 0])[gapped].mean() > 0.99


def test_empty_rows_and_columns_are_accepted(rng):
    X = rng.normal(size=(100, 3))
    y = X[:, 0] + 0.1 * rng.normal(size=100)
    X[:, 2], X[7] = np.nan, np.nan
    model = AMPRegressor().fit(X, y)
    mean, std = model.predict(X, return_std=True)
    assert mean[7] == pytest.approx(y.mean(), abs=0.1)
    assert std[7] == pytest.approx(y.std(), rel=0.15)
    assert "'x2'" in model.notes()[0]


def test_missing_value_in_a_row_of_negligible_weight_is_imputed(rng):
    X, weight = rng.normal(size=(100, 2)), np.append(1e-15, np.ones(99))
    y = X[:, 0] + 0.1 * rng.normal(size=100)
    X[0, 1] = np.nan
    expected = AMPRegressor(1).fit(X[1:], y[1:])
    model = AMPRegressor(1).fit(X, y, sample_weight=weight)
    assert_allclose(model.coef_, expected.coef_, atol=2e-3)
