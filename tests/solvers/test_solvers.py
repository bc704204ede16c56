"""Every registered solver inherits these tests."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso
from sklearn.preprocessing import PolynomialFeatures

from polyamp import AMPRegressor, DivergenceError, SoftThreshold, SpikeSlab
from polyamp.solvers.selection import SOLVERS
from polyamp.study import planted
from polyamp.study.methods.oracle import posterior_mean

GROUPS = ("linear", "square", "cross")
expand_features = PolynomialFeatures(include_bias=False).fit_transform


def compute_mse_and_oracle_mse(problem, model):
    coef, intercept = posterior_mean(problem)
    oracle_mse = expand_features(problem.X_test) @ coef + intercept
    mse = model.predict(problem.X_test)
    return np.mean((mse - problem.f_test) ** 2), np.mean((oracle_mse - problem.f_test) ** 2)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("intercept_variance", [np.inf, 1e-3])
def test_gaussian_prior_gives_ridge_regression(solver, intercept_variance, rng):
    X = rng.normal(size=(300, 6))
    y = 1 + expand_features(X) @ rng.normal(size=27) + rng.normal(size=300)
    variance = dict.fromkeys(GROUPS, 0.5) | {"intercept": intercept_variance}
    prior = SpikeSlab(dict.fromkeys(GROUPS, 1.0), variance)
    model = AMPRegressor(prior=prior, noise_variance=1.0, solver=solver, tol=1e-5).fit(X, y)
    A = np.column_stack([np.ones(300), expand_features(X)])
    exact = np.linalg.solve(A.T @ A + np.diag([1 / intercept_variance] + [2] * 27), A.T @ y)
    assert_allclose([model.intercept_, *model.coef_], exact, atol=1e-4)
    assert (model.solver_, model.converged_) == (solver, True)


@pytest.mark.parametrize("solver", SOLVERS)
def test_posterior_matches_enumeration(solver, enumerate_posterior, rng):
    X = rng.normal(size=(1000, 3))
    y = 0.1 * X[:, 0] + 0.08 * X[:, 1] * X[:, 2] + rng.normal(size=1000)
    prior = SpikeSlab(dict.fromkeys(GROUPS, 0.3), dict.fromkeys(GROUPS, 0.02))
    model = AMPRegressor(prior=prior, noise_variance=1.0, solver=solver).fit(X, y)
    mean, std, inclusion = enumerate_posterior(expand_features(X), y, 0.3, np.full(9, 0.02), 1.0)
    assert_allclose(model.coef_, mean, atol=0.1 * std.max())
    assert_allclose(model.centered_coef_std_, std, rtol=0.1)
    assert_allclose(model.inclusion_probability_, inclusion, atol=0.03)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("is_fixed", [True, False])
@pytest.mark.parametrize("n_samples", [400, 8000])
def test_close_to_the_oracle(solver, is_fixed, n_samples):
    errors = []
    for seed in range(6):
        problem = planted(n_samples, 36, seed=seed)
        settings = {"prior": problem.truth.prior, "noise_variance": 0.004} if is_fixed else {}
        model = AMPRegressor(solver=solver, **settings).fit(problem.X, problem.y)
        errors.append(compute_mse_and_oracle_mse(problem, model))
    mse, oracle_mse = np.sum(errors, axis=0)
    assert mse < 1.35 * oracle_mse


@pytest.mark.parametrize(
    "options",
    [
        {"correlation": 0.8},
        {"features": "student_t"},
        {"features": "genotype"},
    ],
)
def test_auto_is_close_to_the_oracle_on_hard_features(options):
    problem = planted(2000, 100, **options)
    mse, oracle_mse = compute_mse_and_oracle_mse(problem, AMPRegressor().fit(problem.X, problem.y))
    assert mse < 1.5 * oracle_mse


def test_working_set_agrees_with_full_ep(monkeypatch):
    problem = planted(900, 36, correlation=0.7)
    full = AMPRegressor(solver="ep").fit(problem.X, problem.y)
    monkeypatch.setattr("polyamp.solvers.selection.MAX_STEP_FLOPS", 0)
    subset = AMPRegressor(solver="ep").fit(problem.X, problem.y)
    assert len(subset.fit_.covariance.block) < len(full.fit_.covariance.block) / 2
    (mean, std), (subset_mean, subset_std) = (
        m.predict(problem.X_test, True) for m in (full, subset)
    )
    predictive_variance = std**2 - full.noise_variance_
    assert np.mean((mean - subset_mean) ** 2) < 0.05 * predictive_variance.mean()
    assert np.median(
        (subset_std**2 - subset.noise_variance_) / predictive_variance
    ) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("solver", ["amp", "vamp", "swamp"])
def test_a_named_solver_that_fails_says_what_to_use(solver, rng):
    X = rng.normal(size=(300, 1)) + 1e-4 * rng.normal(size=(300, 12))
    y = 1e4 * (X[:, 0] - X[:, 1]) + X[:, 2] ** 2 + 0.01 * rng.normal(size=300)
    with pytest.raises(DivergenceError, match=f"{solver}.*correlated.*solver='auto'"):
        AMPRegressor(solver=solver).fit(X, y)


def test_auto_moves_on_when_amp_fails(monkeypatch):
    monkeypatch.setattr(
        "polyamp.solvers.selection.list_solvers", lambda *_: [SOLVERS["amp"], SOLVERS["ep"]]
    )
    problem = planted(400, 20, correlation=0.98)
    with pytest.raises(DivergenceError):
        AMPRegressor(solver="amp").fit(problem.X, problem.y)
    model = AMPRegressor().fit(problem.X, problem.y)
    assert model.solver_ == "ep"
    assert model.noise_variance_ == pytest.approx(0.004, rel=0.25)


def test_soft_threshold_solves_lasso():
    problem = planted(400, 30, noise_variance=0.1)
    threshold = SoftThreshold(1.5)
    model = AMPRegressor(prior=threshold, solver="amp", tol=1e-7).fit(problem.X, problem.y)
    alpha = threshold.penalty(model.noise_variance_, np.count_nonzero(model.coef_), 400)
    A = expand_features(problem.X)
    lasso = Lasso(alpha, tol=1e-12, max_iter=100_000).fit(A / A.std(axis=0), problem.y)
    assert_allclose(model.coef_, lasso.coef_ / A.std(axis=0), atol=1e-6)


def test_inclusion_probabilities_are_calibrated():
    probability, included = [], []
    for seed in range(12):
        problem = planted(1500, 60, noise_variance=8.0, seed=seed)
        probability.append(AMPRegressor().fit(problem.X, problem.y).inclusion_probability_)
        included.append(problem.truth.coef != 0)
    probability, included = np.concatenate(probability), np.concatenate(included)
    bins = np.digitize(probability, [0.02, 0.05, 0.2, 0.8])
    for bin_index in range(5):
        expected = probability[bins == bin_index]
        assert len(expected) > 100
        # The count of nonzero terms is a sum of Bernoulli variables with these probabilities.
        difference = included[bins == bin_index].sum() - expected.sum()
        assert abs(difference) < 3.5 * np.sqrt(expected @ (1 - expected))


@pytest.mark.parametrize("solver", ["amp", "vamp", "swamp"])
@pytest.mark.parametrize(
    ("row_count", "feature_count", "correlation"), [(25, 1, 0), (50, 2, 0), (3000, 4, 0.6)]
)
def test_named_solvers_fit_tables_with_few_terms(
    solver, row_count, feature_count, correlation, rng
):
    for _ in range(600 // row_count + 1):
        X = rng.normal(size=(row_count, feature_count))
        X = np.sqrt(1 - correlation) * X + np.sqrt(correlation) * rng.normal(size=(row_count, 1))
        y = 3 * X[:, -1] + X[:, 0] ** 2 + rng.normal(0, 0.3, row_count)
        actual, expected = (AMPRegressor(solver=s).fit(X, y).predict(X) for s in (solver, "ep"))
        assert np.mean((actual - expected) ** 2) < 0.1 * 0.3**2
