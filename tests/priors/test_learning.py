import numpy as np
import pytest

from polyamp import AMPRegressor
from polyamp.priors import LEARNED_PRIORS
from polyamp.study import planted, sinusoids


def compute_test_mse(problem, **settings):
    model = AMPRegressor(**settings).fit(problem.X, problem.y)
    return np.mean((model.predict(problem.X_test) - problem.f_test) ** 2)


@pytest.mark.parametrize("name", [name for name, kind in LEARNED_PRIORS.items() if kind.has_spike])
def test_learned_prior_finds_the_planted_one(name):
    problem = planted(3000, 80)
    model = AMPRegressor(prior=name).fit(problem.X, problem.y)
    truth = problem.truth
    cross = truth.coef[truth.basis.group == 2]
    assert model.prior_.inclusion["cross"] == pytest.approx(np.mean(cross != 0), rel=0.15)
    assert model.noise_variance_ == pytest.approx(0.004, rel=0.1)
    fixed_prior_mse = compute_test_mse(problem, prior=truth.prior, noise_variance=0.004)
    assert compute_test_mse(problem, prior=name) < 1.1 * fixed_prior_mse


@pytest.mark.parametrize("name", LEARNED_PRIORS)
def test_passing_the_learned_prior_back_gives_the_same_model(name, rng):
    X = rng.normal([300, 0, 5, 2], [10, 1, 0.1, 1], size=(200, 4))
    X = np.column_stack([X, X[:, 0] * 1.8 + 32, X[:, 3] > 2])
    y = 0.1 * X[:, 0] + X[:, 1] * X[:, 3] + rng.normal(size=200)
    first = AMPRegressor(prior=name).fit(X, y)
    second = AMPRegressor(prior=first.prior_).fit(X, y)
    assert second.predict(X) == pytest.approx(first.predict(X), abs=0.01)
    assert second.inclusion_probability_ == pytest.approx(first.inclusion_probability_, abs=0.02)


def test_heredity_gains_where_interactions_follow_the_features():
    problems = [sinusoids(720, 100, seed=seed) for seed in range(3)]
    ratios = [
        compute_test_mse(problem, prior="heredity") / compute_test_mse(problem)
        for problem in problems
    ]
    assert np.mean(ratios) < 0.9


def test_importances_rank_the_features_that_matter(rng):
    X = rng.normal(size=(400, 8))
    y = 2 * X[:, 5] + X[:, 5] * X[:, 2] + 0.1 * rng.normal(size=400)
    importances = AMPRegressor(prior="heredity").fit(X, y).feature_importances_
    assert importances == pytest.approx([0, 0, 0.1, 0, 0, 0.9, 0, 0], abs=0.03)


def test_mixture_gains_on_heavy_tailed_coefficients():
    problems = [planted(1440, coefficient_df=2, noise_variance=1, seed=seed) for seed in range(8)]
    ratios = [
        compute_test_mse(problem, prior="mixture") / compute_test_mse(problem)
        for problem in problems
    ]
    assert np.mean(ratios) < 1
