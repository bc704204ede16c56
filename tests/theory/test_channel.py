import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.stats import norm

from polyamp.priors import Mixture, SoftThreshold
from polyamp.priors.denoiser import compute_term_posterior
from polyamp.priors.soft_threshold import apply_soft_threshold
from polyamp.theory import risk


def spike_slab(inclusion, variance):
    return Mixture(np.array([[1 - inclusion], [inclusion]]), np.array([[0.0], [variance]]))


@pytest.mark.parametrize("cavity_variance", [1e-9, 1e-5, 1e-2, 10.0])
def test_least_error_is_the_mean_posterior_variance_by_adaptive_quadrature(cavity_variance):
    inclusion, noise, wide = 0.03, np.sqrt(cavity_variance), np.sqrt(1 + cavity_variance)

    def weighted_variance(mean_gain):
        slab = inclusion * np.exp(-0.5 * (mean_gain / wide) ** 2) / wide
        total = slab + (1 - inclusion) * np.exp(-0.5 * (mean_gain / noise) ** 2) / noise
        gain = 1 / (1 + cavity_variance)
        return (
            slab
            * (gain * cavity_variance + (1 - slab / total) * (gain * mean_gain) ** 2)
            / np.sqrt(2 * np.pi)
        )

    knees = [step * noise for step in (3, 6, 9)]
    expected = 2 * quad(weighted_variance, 0, 10 * wide, points=knees, epsabs=0, limit=200)[0]
    mse, slope = risk(spike_slab(inclusion, 1.0), cavity_variance)
    assert mse[0] == pytest.approx(expected, rel=1e-7, abs=0)
    assert slope[0] == pytest.approx(expected / cavity_variance, rel=1e-7)


@pytest.mark.parametrize("denoiser", [SoftThreshold(1.3), spike_slab(0.6, 0.2)])
def test_a_mismatched_denoiser_matches_simulation(denoiser):
    rng = np.random.default_rng(0)
    truth = Mixture(np.array([[0.7], [0.2], [0.1]]), np.array([[0.0], [0.3], [4.0]]))
    theta = rng.normal(0, np.sqrt(rng.choice(truth.variance[:, 0], 400_000, p=truth.weight[:, 0])))
    mean_gain = theta + rng.normal(0, 0.3, len(theta))

    def estimate(values):
        if isinstance(denoiser, SoftThreshold):
            return apply_soft_threshold(values, 1.3 * 0.2)
        return compute_term_posterior(values, 0.2**2, denoiser).mean

    errors = (estimate(mean_gain) - theta) ** 2
    slopes = (estimate(mean_gain + 1e-6) - estimate(mean_gain - 1e-6)) / 2e-6
    for predicted, sample in zip(
        risk(truth, 0.3**2, denoiser, 0.2**2), (errors, slopes), strict=True
    ):
        assert abs(predicted[0] - sample.mean()) < 4 * sample.std() / np.sqrt(len(sample))


def test_soft_threshold_pays_its_bias_in_full_on_huge_coefficients():
    cut = 1.5
    on_zero = 2 * ((1 + cut**2) * norm.sf(cut) - cut * norm.pdf(cut))
    mse = risk(spike_slab(0.1, 1e20), 1.0, SoftThreshold(cut)).mse[0]
    assert mse == pytest.approx(0.1 * (1 + cut**2) + 0.9 * on_zero, rel=1e-8)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.floats(1e-3, 1), st.floats(-8, 2), st.floats(0.1, 5), st.floats(1e-3, 1))
def test_no_denoiser_beats_the_posterior_mean(inclusion, log_variance, threshold, wrong):
    truth, cavity_variance = spike_slab(inclusion, 1.0), 10**log_variance
    minimum = risk(truth, cavity_variance).mse[0]
    assert minimum >= inclusion * cavity_variance / (1 + cavity_variance) * (
        1 - 1e-9
    )  # knowing the support
    for baseline in (SoftThreshold(threshold), spike_slab(wrong, threshold)):
        assert minimum <= risk(truth, cavity_variance, baseline).mse[0] * (1 + 1e-9)


@pytest.mark.parametrize("cavity_variance", [0.0, -1.0, np.nan, np.inf])
def test_refuses_impossible_noise(cavity_variance):
    with pytest.raises(ValueError, match="positive and finite"):
        risk(spike_slab(0.1, 1.0), cavity_variance)
