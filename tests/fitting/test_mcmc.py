import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from polyamp import AMPRegressor, SpikeSlab, load, save
from polyamp.fitting import mcmc
from polyamp.study import planted

FIXED = {"degree": 1, "prior": SpikeSlab(0.1, 4.0), "noise_variance": 0.25}


def draw_collinear(rng, row_count=60):
    X = rng.normal(size=(row_count, 1)) + 0.1 * rng.normal(size=(row_count, 10))
    return X, 3 + X[:, 0] + 0.5 * rng.normal(size=row_count)


def test_sampled_fit_matches_enumeration(enumerate_posterior, rng):
    X, y = draw_collinear(rng)
    model = AMPRegressor(solver="mcmc", **FIXED).fit(X, y)
    mean, std, inclusion = enumerate_posterior(X, y, 0.1, np.full(10, 4.0), 0.25)
    assert (model.solver_, model.converged_) == ("mcmc", True)
    assert_allclose(model.coef_, mean, atol=0.1 * std.max())
    assert_allclose(model.centered_coef_std_, std, atol=0.15 * std.max())
    assert_allclose(model.inclusion_probability_, inclusion, atol=0.04)
    assert model.intercept_ == pytest.approx(y.mean() - X.mean(axis=0) @ mean, abs=0.005)


def test_sampled_predictions_match_the_gaussian_posterior(rng):
    X, y = draw_collinear(rng)
    model = AMPRegressor(1, prior=SpikeSlab(1.0, 4.0), noise_variance=0.25, solver="mcmc").fit(X, y)
    A, X_test = np.column_stack([np.ones(60), X]), rng.normal(size=(20, 10))
    covariance = np.linalg.inv(A.T @ A / 0.25 + np.diag([0] + [0.25] * 10))
    A_test = np.column_stack([np.ones(20), X_test])
    mean, std = model.predict(X_test, return_std=True)
    assert_allclose(mean, A_test @ covariance @ A.T @ y / 0.25)
    assert_allclose(std**2, 0.25 + np.vecdot(A_test @ covariance, A_test), rtol=0.12)


@pytest.mark.filterwarnings("ignore:Predictions converged")
def test_default_fit_repairs_ep_on_collinear_features(enumerate_posterior, rng):
    errors = {"ep": [], "auto": []}
    for _ in range(8):
        X, y = draw_collinear(rng)
        _, _, inclusion = enumerate_posterior(X, y, 0.1, np.full(10, 4.0), 0.25)
        for solver, values in errors.items():
            model = AMPRegressor(solver=solver, **FIXED).fit(X, y)
            values.append(np.abs(model.inclusion_probability_ - inclusion).max())
    assert max(errors["ep"]) > 0.2
    assert max(errors["auto"]) < 0.15


def test_default_fit_keeps_ep_where_the_check_agrees(rng):
    X = rng.normal(size=(300, 5))
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=300)
    model = AMPRegressor().fit(X, y)
    assert model.solver_ == "ep"
    assert_array_equal(model.coef_, AMPRegressor(solver="ep").fit(X, y).coef_)
    frequency = np.unpackbits(model.fit_.support_draws, axis=0).mean(axis=0)
    assert_allclose(frequency, model.inclusion_probability_, atol=0.15)


def test_few_rows_are_sampled_reproducibly(rng):
    X, y = draw_collinear(rng, 20)
    first, second, other = (AMPRegressor(random_state=seed).fit(X, y) for seed in (0, 0, 1))
    assert first.solver_ == "mcmc"
    assert_array_equal(first.coef_, second.coef_)
    assert (first.coef_ != other.coef_).any()


def test_amp_is_not_checked(monkeypatch):
    monkeypatch.delattr(mcmc, "sample_posterior")
    problem = planted(800, 40)
    assert AMPRegressor().fit(problem.X, problem.y).solver_ == "amp"


def test_chains_that_miss_the_precision_are_reported(monkeypatch, rng):
    monkeypatch.setattr(mcmc, "_MAX_DISTANCE", 1e-9)
    monkeypatch.setitem(mcmc._MAX_OPERATIONS, "auto", 1e7)
    with pytest.warns(ConvergenceWarning, match="did not mix"):
        model = AMPRegressor(**FIXED).fit(*draw_collinear(rng))
    assert (model.solver_, model.converged_) == ("mcmc", False)


def test_a_run_past_the_budget_is_not_started(monkeypatch, rng):
    monkeypatch.setattr(mcmc, "_MAX_OPERATIONS", {"auto": 1, "mcmc": 1})
    X = rng.normal(size=(30, 2))
    y = X[:, 0] + rng.normal(size=30)
    assert AMPRegressor().fit(X, y).solver_ == "ep"
    assert AMPRegressor(prior=SpikeSlab(1.0, 1.0), solver="mcmc").fit(X, y).solver_ == "ep"
    with pytest.raises(ValueError, match="solver='mcmc' can't afford"):
        AMPRegressor(solver="mcmc").fit(X, y)


def test_interchangeable_terms_match_enumeration(enumerate_posterior, rng):
    X = rng.normal(size=(80, 3))
    X, y = np.column_stack([X, -2 * X[:, 0]]), X[:, 0] + rng.normal(size=80)
    model = AMPRegressor(1, solver="mcmc").fit(X, y)
    weight, variance = model.fit_.build_mixture()
    mean, std, inclusion = enumerate_posterior(X, y, weight[1], variance[1], model.noise_variance_)
    assert_allclose(model.coef_, mean, atol=0.02)
    assert_allclose(model.centered_coef_std_[[0, 3]], std[[0, 3]], rtol=0.05)
    assert_allclose(model.inclusion_probability_, inclusion, atol=0.03)


def test_sampled_fit_is_saved_whole(rng, tmp_path):
    X, y = draw_collinear(rng)
    model = AMPRegressor(solver="mcmc").fit(X, y)
    save(model, tmp_path / "model.nc")
    loaded = load(tmp_path / "model.nc")
    assert loaded.solver_ == "mcmc"
    assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))
    assert loaded.summary().equals(model.summary())


def test_sampling_does_not_import_pymc():
    code = (
        "import sys, numpy as np, polyamp; X = np.random.default_rng(0).normal(size=(30, 2));"
        "polyamp.AMPRegressor(solver='mcmc').fit(X, X[:, 0] + np.sin(9 * X[:, 1]));"
        "assert not {'pymc', 'pytensor', 'arviz'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("seed", range(2))
def test_a_chain_that_freezes_on_a_wrong_support_does_not_replace_a_recovery(seed):
    problem = planted(200, 50, correlation=0.5, seed=seed)
    model = AMPRegressor().fit(problem.X, problem.y)
    assert np.mean((model.predict(problem.X_test) - problem.f_test) ** 2) < 0.01
