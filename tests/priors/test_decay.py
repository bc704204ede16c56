"""The decay prior recovers the variances that drew a set of coefficients."""

import numpy as np

from polyamp.bases import OrthogonalBasis
from polyamp.priors import Decay, TermMetadata
from polyamp.priors.learning import SufficientStatistics


def test_learning_recovers_a_rate_for_each_feature(rng):
    basis = OrthogonalBasis(3, degree=12)
    metadata, noise_variance = TermMetadata.from_basis(basis), 1e-12
    log_variance = np.array([-0.5, -1.0, -2.0, 0.0])[basis.factors].sum(axis=1)
    observed = rng.normal(0, np.sqrt(np.exp(log_variance) + noise_variance))
    prior = Decay.build_initial_prior(metadata, observed @ observed, 1000)
    for _ in range(30):
        posterior = prior.compute_posterior(metadata, observed, noise_variance)
        statistics = SufficientStatistics(metadata, posterior, noise_variance, noise_variance)
        prior = prior.update_hyperparameters(statistics)
    learned = prior.build_mixture(metadata).variance[1]
    # The log variances span 23. A single coefficient gives its own with a deviation of 2.2.
    assert np.sqrt(np.mean((np.log(learned) - log_variance) ** 2)) < 0.6
    np.testing.assert_allclose(prior.predict_variance(basis.multi_index), learned)
    assert 4 < prior.count_hyperparameter_dof(statistics) < len(basis) / 5
