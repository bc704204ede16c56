import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from polyamp import ScaleMixture, SoftThreshold, SpikeSlab
from polyamp.priors import Mixture
from polyamp.priors.denoiser import compute_term_posterior

WEIGHT, VARIANCE = np.array([0.7, 0.2, 0.1]), np.array([0.0, 0.3, 4.0])
MIXTURE = Mixture(WEIGHT[:, None], VARIANCE[:, None])


@given(st.floats(-4, 4), st.floats(0.05, 3))
def test_moments_match_quadrature(cavity_mean, cavity_variance):
    grid = np.linspace(-15, 15, 6001)
    slab = sum(w * stats.norm.pdf(grid, 0, v**0.5) for w, v in [(0.2, 0.3), (0.1, 4.0)])
    joint = slab * stats.norm.pdf(cavity_mean, grid, cavity_variance**0.5)
    mass, first, second = (integrate.trapezoid(joint * grid**power, grid) for power in range(3))
    total = mass + 0.7 * stats.norm.pdf(cavity_mean, 0, cavity_variance**0.5)
    posterior = compute_term_posterior(np.array([cavity_mean]), cavity_variance, MIXTURE)
    assert posterior.inclusion[0] == pytest.approx(mass / total)
    assert posterior.mean[0] == pytest.approx(first / total, abs=1e-9)
    assert posterior.variance[0] == pytest.approx(second / total - (first / total) ** 2)
    assert posterior.second_moment.sum() == pytest.approx(second / total)


@given(st.floats(-6, 6), st.floats(0.01, 3))
def test_moments_are_derivatives_of_the_log_partition_function(cavity_mean, cavity_variance):
    step = 1e-3 * cavity_variance**0.5
    low, middle, high = (
        np.log(WEIGHT @ stats.norm.pdf(cavity_mean + shift, 0, np.sqrt(VARIANCE + cavity_variance)))
        for shift in (-step, 0, step)
    )
    posterior = compute_term_posterior(np.array([cavity_mean]), cavity_variance, MIXTURE)
    slope, curvature = (high - low) / (2 * step), (high - 2 * middle + low) / step**2
    assert posterior.mean[0] == pytest.approx(cavity_mean + cavity_variance * slope, abs=1e-5)
    assert posterior.variance[0] == pytest.approx(
        cavity_variance + cavity_variance**2 * curvature, rel=1e-3
    )


def test_extreme_inputs_stay_finite():
    posterior = compute_term_posterior(np.array([0.0, 1e8, -1e8]), 1e-20, MIXTURE)
    assert posterior.mean == pytest.approx([0, 1e8, -1e8])
    assert posterior.variance[1:] == pytest.approx(1e-20, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("build_prior", "message"),
    [
        (lambda: SpikeSlab({"linaer": 0.1}, {}), "'linaer' is not a group"),
        (lambda: SpikeSlab({"linear": 1.2}, {}), r"inclusion\['linear'\]"),
        (lambda: SpikeSlab({}, {"cross": 0}), r"variance\['cross'\]"),
        (lambda: ScaleMixture({"linear": [0.6, 0.6]}, {"linear": [1, 2]}), "at most 1"),
        (lambda: SoftThreshold(-1), "threshold"),
    ],
)
def test_a_wrong_prior_is_refused(build_prior, message):
    with pytest.raises(ValueError, match=message):
        build_prior()


@pytest.mark.parametrize("cavity_variance", [1e-30, 1e-6, 1.0, 1e9, 1e150])
def test_the_closed_form_matches_the_general_mixture(cavity_variance, rng):
    inclusion = np.append(rng.random(296) ** 8, [0, 0, 1, 1])
    slab = np.append([0, 0], 10 ** rng.uniform(-8, 8, 298))
    cavity_mean = rng.standard_cauchy(300) * cavity_variance**0.5
    weight, variance = np.array([1 - inclusion, inclusion]), np.array([0 * slab, slab])
    actual = compute_term_posterior(cavity_mean, cavity_variance, Mixture(weight, variance))
    padded = Mixture(*(np.vstack([part, np.zeros(300)]) for part in (weight, variance)))
    expected = compute_term_posterior(cavity_mean, cavity_variance, padded)
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs[: len(ours)], rtol=1e-9, atol=1e-200)
