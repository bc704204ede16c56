import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.preprocessing import PolynomialFeatures

import polyamp
from polyamp.priors import Heredity, ScaleMixture, SoftThreshold, SpikeSlab
from polyamp.theory import amp_map, best_threshold, design_spectrum, state_evolution

GROUPS = ("linear", "square", "cross")
PAPER = SpikeSlab(
    {"linear": 0.2, "square": 0.2, "cross": 0.03}, {"linear": 1, "square": 0.5, "cross": 0.1}
)
PROBLEM = {"n_samples": 1440, "n_features": 100, "noise_variance": 0.004}


def make_uniform_prior(inclusion, variance):
    return SpikeSlab(dict.fromkeys(GROUPS, inclusion), dict.fromkeys(GROUPS, variance))


def test_is_a_public_name():
    assert polyamp.state_evolution is state_evolution


@pytest.mark.parametrize("n_samples", [300, 1200])
@pytest.mark.parametrize(
    ("solver", "n_features", "degree"), [("amp", 600, 1), ("vamp", 600, 1), ("vamp", 40, 2)]
)
def test_gaussian_priors_give_the_exact_error_of_ridge(solver, n_features, degree, n_samples):
    # With no spike the estimate is linear in y, so its error follows from the matrix alone.
    noise, true, wrong, assumed_noise = 4.0, 0.02, 0.05, 3.0
    X = np.random.default_rng(0).standard_normal((n_samples, n_features))
    expand = PolynomialFeatures(degree).fit(X)
    matrix, square = expand.transform(X), (expand.powers_ == 2).any(axis=1)
    slab = np.r_[0, np.ones(matrix.shape[1] - 1)]
    gain = np.linalg.solve(matrix.T @ matrix + np.diag(slab * assumed_noise / wrong), matrix.T)
    bias = (gain @ matrix - np.eye(len(slab))) * slab
    covariance = true * bias @ bias.T + noise * gain @ gain.T
    mean = np.r_[1, square[1:]]
    function_mse = mean @ covariance @ mean + (slab + square) @ covariance.diagonal()

    predicted = state_evolution(
        make_uniform_prior(1, true),
        n_samples=n_samples,
        n_features=n_features,
        degree=degree,
        noise_variance=noise,
        solver=solver,
        assumed_prior=make_uniform_prior(1, wrong),
        assumed_noise_variance=assumed_noise,
        # A dense prior feels that a small quadratic's bulk is wider than Marchenko-Pastur's.
        spectrum=design_spectrum(X, centered=True) if degree == 2 else None,
    )
    assert predicted.coef_mse == pytest.approx(covariance.diagonal().mean(), rel=0.02)
    assert predicted.function_mse == pytest.approx(function_mse, rel=0.02)
    assert predicted.test_mse == pytest.approx(function_mse + noise, rel=0.02)


def test_vamp_is_exact_for_ridge_on_any_spectrum():
    values = np.random.default_rng(0).lognormal(0, 2, 60)
    values *= 100 / values.sum()
    ridge = SpikeSlab({"linear": 1}, {"linear": 0.01})
    predicted = state_evolution(
        ridge,
        n_samples=80,
        n_features=100,
        degree=1,
        noise_variance=0.5,
        solver="vamp",
        spectrum=values,
    )
    error = (1 / (np.r_[values, np.zeros(40)] / 0.5 + 1 / (80 * 0.01))).sum() / 80
    assert predicted.function_mse == pytest.approx(error + (0.5 + error) / 80, rel=1e-6)


@pytest.mark.parametrize("n_samples", [300, 1200])
def test_the_default_spectrum_stands_in_for_the_designs_own(n_samples):
    X = np.random.default_rng(0).standard_normal((n_samples, 40))
    problem = {"n_samples": n_samples, "n_features": 40, "noise_variance": 0.004, "solver": "vamp"}
    measured = state_evolution(PAPER, spectrum=design_spectrum(X, centered=True), **problem)
    default = state_evolution(PAPER, **problem)
    assert default.function_mse == pytest.approx(measured.function_mse, rel=0.03)
    with pytest.raises(ValueError, match="centered=True"):
        state_evolution(PAPER, spectrum=np.sqrt(design_spectrum(X)), **problem)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.floats(0.01, 0.9), st.integers(20, 4000), st.floats(-6, 1), st.floats(0.01, 0.9))
def test_what_holds_under_the_true_prior(inclusion, n_samples, log_noise, wrong):
    prior = make_uniform_prior(inclusion, 1.0)
    problem = {"n_samples": n_samples, "n_features": 40, "noise_variance": 10**log_noise}
    amp = state_evolution(prior, **problem)
    assert (np.diff(amp.function_mse_path) <= 1e-12 * amp.function_mse_path[1:]).all()
    vamp = state_evolution(prior, solver="vamp", **problem)
    assumed_noise = state_evolution(prior, assumed_noise_variance=10**log_noise, **problem)
    assert vamp.function_mse == pytest.approx(amp.function_mse, rel=1e-3)
    assert assumed_noise.function_mse == pytest.approx(amp.function_mse, rel=1e-3)
    for baseline in (best_threshold(prior, **problem), make_uniform_prior(wrong, 3.0)):
        error = state_evolution(prior, assumed_prior=baseline, **problem).function_mse
        assert amp.function_mse <= error * (1 + 1e-4)


@pytest.mark.parametrize("n_samples", [720, 5400])
def test_no_threshold_beats_the_best(n_samples):
    problem = PROBLEM | {"n_samples": n_samples}
    errors = [
        state_evolution(PAPER, assumed_prior=threshold, **problem).function_mse
        for threshold in (
            best_threshold(PAPER, **problem),
            *map(SoftThreshold, np.arange(1, 3, 0.05)),
        )
    ]
    assert errors[0] <= min(errors[1:]) < 1.02 * errors[0]


def test_the_path_iterates_the_map():
    path = state_evolution(PAPER, **PROBLEM).spread_path
    np.testing.assert_allclose(amp_map(PAPER, path[:-1], **PROBLEM), path[1:])


def test_other_priors_reduce_to_the_spike_and_slab():
    split = ScaleMixture(
        {group: (0.3 * fraction, 0.7 * fraction) for group, fraction in PAPER.inclusion.items()},
        {group: (variance, variance) for group, variance in PAPER.variance.items()},
    )
    scaled = Heredity(PAPER.inclusion, {"linear": 0.5, "square": 0.125, "cross": 0.025}, (2,) * 100)
    expected = state_evolution(PAPER, **PROBLEM).coef_mse_path
    for prior in (split, scaled):
        np.testing.assert_allclose(state_evolution(prior, **PROBLEM).coef_mse_path, expected)


def test_heredity_with_faint_features_is_a_smaller_problem():
    prior = Heredity(PAPER.inclusion, PAPER.variance, (1.0,) * 60 + (1e-14,) * 40)
    smaller = state_evolution(PAPER, **PROBLEM | {"n_features": 60})
    assert state_evolution(prior, **PROBLEM).function_mse == pytest.approx(smaller.function_mse)


def test_divergence_and_the_iteration_limit_are_told():
    diverged = state_evolution(PAPER, assumed_prior=SoftThreshold(0.1), **PROBLEM)
    assert (diverged.converged, diverged.coef_mse, diverged.test_mse) == (False, np.inf, np.inf)
    stopped = state_evolution(PAPER, max_iter=3, **PROBLEM)
    assert (stopped.converged, stopped.n_iter) == (False, 3)


@pytest.mark.parametrize("solver", ["amp", "vamp"])
@pytest.mark.parametrize("noise", [0.0, 2.0])
def test_with_no_signal_only_the_intercept_is_in_error(solver, noise):
    result = state_evolution(
        make_uniform_prior(0, 1.0), solver=solver, **PROBLEM | {"noise_variance": noise}
    )
    assert result.converged
    assert result.function_mse == pytest.approx(noise / 1440)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n_samples": 1}, "n_samples"),
        ({"n_samples": 10.5}, "n_samples"),
        ({"n_features": 0}, "n_features"),
        ({"degree": "auto"}, "degree"),
        ({"degree": 50}, "degrees up to"),
        ({"degree": 3}, r"no inclusion for 'x\^3'"),
        ({"noise_variance": -1}, "noise_variance"),
        ({"noise_variance": np.nan}, "noise_variance"),
        ({"assumed_noise_variance": 0}, "assumed_noise_variance"),
        ({"max_iter": 0}, "max_iter"),
        ({"tol": 0.5}, "tol"),
        ({"solver": "ep"}, "'amp' and 'vamp'"),
        ({"spectrum": [1.0]}, "solver='vamp'"),
        ({"solver": "vamp", "spectrum": [np.nan]}, "finite"),
        ({"solver": "vamp", "assumed_prior": SoftThreshold()}, "solver='amp'"),
        ({"prior": SoftThreshold()}, "assumed_prior"),
        ({"prior": "spike_slab"}, "prior object"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        state_evolution(**{"prior": PAPER, **PROBLEM, **change})
