"""The published values are those of the Tree-AMP package (github.com/sphinxteam/tramp), from
examples/glm/data/cs_critical_lines.csv and examples/figures/sparse_regression.csv."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import cumulative_trapezoid

from polyamp.priors import SpikeSlab
from polyamp.theory import amp_map, critical_rate, critical_samples, predict_mmse, state_evolution

TERM_COUNT = 100_000
GROUPED = SpikeSlab(
    {"linear": 0.2, "square": 0.2, "cross": 0.03}, {"linear": 1, "square": 0.5, "cross": 0.1}
)


def build_linear_problem(rate, noise_variance=0.0):
    size = {"n_samples": round(rate * TERM_COUNT) + 1, "n_features": TERM_COUNT}
    return {**size, "degree": 1, "noise_variance": noise_variance}


def test_amp_thresholds_match_published_values():
    published = {0.1: 0.2075, 0.2: 0.3560, 0.4: 0.5894, 0.6: 0.7720, 0.8: 0.9116}
    # They were found by bisection, to 0.001.
    np.testing.assert_allclose(critical_rate(list(published)), list(published.values()), atol=1e-3)


@pytest.mark.parametrize(("rate", "expected"), [(0.1, 0.449349), (0.3, 0.337773), (0.48, 0.221513)])
def test_mmse_matches_published_values_in_the_impossible_region(rate, expected):
    prediction = predict_mmse(SpikeSlab(0.5, 1.0), **build_linear_problem(rate))
    assert prediction.coef_mse == pytest.approx(expected, rel=1e-4)
    assert not prediction.is_hard


@pytest.mark.parametrize(("rate", "amp_mse"), [(0.51, 0.200304), (0.6, 0.131503), (0.68, 0.049153)])
def test_mmse_is_zero_in_the_hard_region_where_amp_has_its_published_error(rate, amp_mse):
    prior, problem = SpikeSlab(0.5, 1.0), build_linear_problem(rate)
    prediction = predict_mmse(prior, **problem)
    assert prediction.is_hard
    assert prediction.coef_mse < 1e-15
    assert state_evolution(prior, **problem).coef_mse == pytest.approx(amp_mse, rel=1e-3)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(20, 3000), st.floats(-5, 1))
def test_equals_state_evolution_unless_hard_and_is_then_lower(n_samples, log_noise):
    problem = {"n_samples": n_samples, "n_features": 100, "noise_variance": 10**log_noise}
    prediction, evolution = predict_mmse(GROUPED, **problem), state_evolution(GROUPED, **problem)
    if prediction.is_hard:
        assert prediction.function_mse < 0.9 * evolution.function_mse
    else:
        assert prediction.function_mse == pytest.approx(evolution.function_mse, rel=1e-4)
        assert prediction.coef_mse == pytest.approx(evolution.coef_mse, rel=1e-4)


def test_mutual_information_of_a_gaussian_prior_is_a_log_determinant():
    X = np.random.default_rng(0).standard_normal((300, 500))
    X -= X.mean(axis=0)
    expected = np.linalg.slogdet(np.eye(300) + 0.02 * X @ X.T / 0.5)[1] / 2
    prediction = predict_mmse(
        SpikeSlab(1.0, 0.02), n_samples=300, n_features=500, degree=1, noise_variance=0.5
    )
    assert prediction.mutual_information == pytest.approx(expected, rel=0.005)


def test_the_noisy_transition_obeys_maxwells_equal_area_rule():
    # By the I-MMSE relation, the potential is an integral of state evolution's map alone.
    variance, outcomes = np.geomspace(0.004, 300, 600), []
    for n_samples in range(280, 400, 15):
        problem = {"n_samples": n_samples, "n_features": 100, "noise_variance": 0.004}
        slope = 1 - amp_map(GROUPED, variance, **problem) / variance
        expected = variance[cumulative_trapezoid(slope, np.log(variance), initial=0).argmin()]
        prediction = predict_mmse(GROUPED, **problem)
        assert prediction.cavity_variance == pytest.approx(expected, rel=0.02)
        outcomes.append(prediction.is_hard)
    assert (outcomes[0], outcomes[-1]) == (False, True)


def test_the_information_theoretic_threshold_counts_the_nonzero_terms():
    expected = 1 + 0.2 * 200 + 0.03 * 4950
    assert critical_samples(GROUPED, n_features=100, denoiser="optimal") == pytest.approx(expected)
    below, above = (
        predict_mmse(GROUPED, n_samples=count, n_features=100, noise_variance=0.0).function_mse
        for count in (189, 190)
    )
    assert above < 1e-12 < 1 < below
