import numpy as np
import pytest
from numpy.testing import assert_allclose

from polyamp import AMPRegressor, SpikeSlab
from polyamp.reference import specification
from polyamp.sampling import quadratic


@pytest.mark.parametrize("interaction_only", [False, True])
@pytest.mark.parametrize("intercept_variance", [np.inf, 0.1])
@pytest.mark.parametrize("feature_mean", [0.5, 1e7])  # uncentred sums would cancel at the second
def test_shared_fourth_moments_match_the_dense_gram_matrix(
    interaction_only, intercept_variance, feature_mean, monkeypatch, rng
):
    X, y = feature_mean + rng.normal(size=(90, 14)) * rng.uniform(1, 3, 14), 3 + rng.random(90)
    groups = dict.fromkeys(("linear", "square", "cross"), 0.5)
    prior = SpikeSlab(groups, groups | {"intercept": intercept_variance})
    model = AMPRegressor(prior=prior, noise_variance=1.0, interaction_only=interaction_only)
    posterior = specification.specify_posterior(model, X, y, rng.uniform(1, 2, 90))
    expected = posterior.compute_moments(posterior.live_terms)
    monkeypatch.setattr(specification, "_MIN_QUADRATIC_TERMS", 0)
    monkeypatch.setattr(quadratic, "_BATCH_PAIRS", 16)
    monkeypatch.setattr(quadratic, "_BLOCK_CELLS", 3000)
    if feature_mean < 1:
        monkeypatch.delattr(specification, "compute_moments")
    for actual, value in zip(
        posterior.compute_moments(posterior.live_terms), expected, strict=True
    ):
        assert_allclose(actual, value, rtol=1e-9, atol=1e-9)
