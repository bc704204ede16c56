"""State evolution against the means of real runs, on twenty draws of the paper's problem."""

from functools import cache

import numpy as np
import pytest

from polyamp import AMPRegressor, ScaleMixture, SpikeSlab
from polyamp.bases.monomial import MonomialBasis
from polyamp.study.problems import default_prior, planted
from polyamp.theory import best_threshold, state_evolution

TERMS = MonomialBasis(100)
PRIOR = default_prior(TERMS)
DENSER = SpikeSlab(dict.fromkeys(TERMS.group_names, 0.2), dict.fromkeys(TERMS.group_names, 0.3))


@cache
def draw_problems(n_samples):
    return [planted(n_samples, seed=seed) for seed in range(20)]


def compute_errors(problem, coef, intercept):
    gaps = np.append(coef - problem.truth.coef, intercept - problem.truth.intercept)
    return np.mean(gaps**2), np.mean(
        (TERMS.evaluate_function(problem.X_test, gaps[:-1]) + gaps[-1]) ** 2
    )


@pytest.mark.parametrize(
    ("n_samples", "solver", "assumed", "assumed_noise"),
    [
        (5400, "amp", PRIOR, 0.004),
        (1440, "amp", PRIOR, 0.004),
        (720, "amp", PRIOR, 0.004),
        (1440, "vamp", PRIOR, 0.004),
        (5400, "amp", "threshold", None),
        (1440, "amp", "threshold", None),
        (1440, "amp", DENSER, None),
        (1440, "amp", PRIOR, 0.1),
    ],
)
def test_fixed_point(n_samples, solver, assumed, assumed_noise):
    sizes = {"n_samples": n_samples, "n_features": 100, "noise_variance": 0.004}
    prior = best_threshold(PRIOR, **sizes) if assumed == "threshold" else assumed
    predicted = state_evolution(
        PRIOR, solver=solver, assumed_prior=prior, assumed_noise_variance=assumed_noise, **sizes
    )
    model = AMPRegressor(prior=prior, noise_variance=assumed_noise, solver=solver)
    measured = [
        compute_errors(problem, model.fit(problem.X, problem.y).coef_, model.intercept_)
        for problem in draw_problems(n_samples)
    ]
    expected = np.mean(measured, axis=0)
    np.testing.assert_allclose([predicted.coef_mse, predicted.function_mse], expected, rtol=0.15)


def test_first_iterations():
    def record_path(problem):
        steps = []
        model = AMPRegressor(prior=PRIOR, noise_variance=0.004, solver="amp")
        model.fit(
            problem.X,
            problem.y,
            on_iteration=lambda *fit: steps.append(compute_errors(problem, *fit)),
        )
        return steps[:2]

    predicted = state_evolution(PRIOR, n_samples=1440, n_features=100, noise_variance=0.004)
    paths = np.column_stack([predicted.coef_mse_path, predicted.function_mse_path])
    measured = np.mean([record_path(problem) for problem in draw_problems(1440)], axis=0)
    np.testing.assert_allclose(paths[:2], measured, rtol=0.15)


def test_scale_mixture_with_a_slab_at_the_noise_level():
    weight, variance = (0.3, 0.05), (1e-5, 1.0)
    prior = ScaleMixture({"linear": weight}, {"linear": variance})
    rng, measured = np.random.default_rng(0), []
    for _ in range(20):
        coef = rng.normal(0, np.sqrt(rng.choice([*variance, 0], 800, p=[*weight, 0.65])))
        X = rng.standard_normal((400, 800))
        y = X @ coef + rng.normal(0, np.sqrt(0.004), 400)
        model = AMPRegressor(1, prior=prior, noise_variance=0.004, solver="amp").fit(X, y)
        measured.append(np.sum((model.coef_ - coef) ** 2) + model.intercept_**2)
    predicted = state_evolution(
        prior, n_samples=400, n_features=800, noise_variance=0.004, degree=1
    )
    assert predicted.function_mse == pytest.approx(np.mean(measured), rel=0.15)
