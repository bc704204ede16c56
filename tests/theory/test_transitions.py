import numpy as np
import pytest
from scipy.stats import norm

from polyamp.priors import ScaleMixture, SpikeSlab
from polyamp.theory import best_threshold, critical_rate, critical_samples, state_evolution

PRIORS = [
    SpikeSlab(
        {"linear": 0.2, "square": 0.2, "cross": 0.03}, {"linear": 1, "square": 0.5, "cross": 0.1}
    ),
    ScaleMixture(
        dict.fromkeys(("linear", "square", "cross"), (0.1, 0.05)),
        dict.fromkeys(("linear", "square", "cross"), (1e-4, 1.0)),
    ),
]


def test_l1_curve_is_donoho_and_tanners():
    # Their curve in parametric form: rows per term, and nonzero coefficients per row.
    z = np.linspace(0.2, 3.2, 16)
    rate = 2 * norm.pdf(z) / (z + 2 * (norm.pdf(z) - z * norm.sf(z)))
    per_row = 1 - z * norm.sf(z) / norm.pdf(z)
    np.testing.assert_allclose(critical_rate(rate * per_row, "l1"), rate, rtol=1e-5)


def test_bayes_lies_between_counting_and_l1():
    inclusion = np.array([0.001, 0.03, 0.2, 0.5, 0.9])
    bayes = critical_rate(inclusion)
    assert (inclusion < bayes).all()
    assert (bayes < critical_rate(inclusion, "l1")).all()


@pytest.mark.parametrize("denoiser", ["bayes", "l1"])
def test_curves_end_at_the_corners(denoiser):
    np.testing.assert_allclose(critical_rate([0, 1], denoiser), [0, 1], atol=1e-5)


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("denoiser", ["bayes", "l1"])
def test_state_evolution_fails_just_below_and_recovers_just_above(prior, denoiser):
    def error(n_samples):
        problem = {"n_samples": round(n_samples), "n_features": 100, "noise_variance": 0.0}
        assumed = best_threshold(prior, **problem) if denoiser == "l1" else None
        return state_evolution(prior, assumed_prior=assumed, **problem).function_mse

    critical = critical_samples(prior, n_features=100, denoiser=denoiser)
    assert error(0.97 * critical) > 1e-5
    assert error(1.03 * critical) < 1e-14


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="'bayes' or 'l1'"):
        critical_rate(0.1, "lasso")
    with pytest.raises(ValueError, match="inclusion"):
        critical_rate(1.5)
