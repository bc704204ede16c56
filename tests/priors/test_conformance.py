"""Every registered prior inherits these tests, and so does one that only this file defines."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from polyamp import AMPRegressor, load, reference, save
from polyamp.bases import MonomialBasis
from polyamp.priors import LEARNED_PRIORS, Mixture, Prior, TermMetadata
from polyamp.priors.learning import SufficientStatistics
from polyamp.schema import RecordSchema
from polyamp.solvers.selection import SOLVERS


@dataclass(frozen=True)
class PooledPrior(Prior):
    """One inclusion probability and one slab variance for all groups."""

    schema = RecordSchema("PooledPrior", "probability", "slab_variance", "scaling")

    probability: float
    slab_variance: float

    def get_group_mixture(self, groups):
        columns = [1 - self.probability, self.probability], [0, self.slab_variance]
        return Mixture(*(np.outer(column, np.ones(len(groups))) for column in columns))

    @classmethod
    def build_initial_prior(cls, metadata, sum_of_squares, row_count):
        return cls(0.1, sum_of_squares / metadata.variance_scale.sum() / 0.1)

    def update_hyperparameters(self, statistics):
        spike_weight = np.full(len(statistics.metadata.group_names), 1 - self.probability)
        count, second_moment = statistics.compute_slab_moments(spike_weight)
        probability = (count.sum() + 1) / (count.size + 2)
        return PooledPrior(float(probability), float(second_moment.sum() / count.sum()))


@pytest.fixture(params=[*LEARNED_PRIORS, "pooled"])
def name(request, monkeypatch):
    monkeypatch.setitem(LEARNED_PRIORS, "pooled", PooledPrior)
    return request.param


@pytest.fixture
def metadata():
    return TermMetadata.from_basis(MonomialBasis(30))


@pytest.fixture
def prior(name, metadata):
    return LEARNED_PRIORS[name].build_initial_prior(metadata, 50.0, 200)


@pytest.fixture
def data(rng):
    X = rng.normal(size=(200, 4))
    return X, 2 * X[:, 0] - X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=200)


def test_mixture_is_a_distribution_whose_first_component_is_the_spike(prior, metadata):
    is_kept = metadata.index % 7 == 0
    weight, variance = prior.build_mixture(replace(metadata, always_included=is_kept))
    assert weight.shape == variance.shape == (len(weight), len(metadata.index))
    assert_allclose(weight.sum(axis=0), 1)
    assert weight.min() >= 0
    assert not variance[0].any()
    assert variance[1:].min() > 0
    assert not weight[0, is_kept].any()


def test_a_subset_of_terms_keeps_its_mixture(prior, metadata):
    index = np.arange(5, 400, 9)
    subset = prior.build_mixture(metadata.select_terms(index))
    assert_allclose(subset, np.array(prior.build_mixture(metadata))[..., index])


def test_posterior_follows_from_the_conditional_mixture(prior, metadata, rng):
    cavity = rng.normal(size=len(metadata.index)), rng.uniform(0.1, 1, len(metadata.index))
    weight, variance = prior.build_conditional_mixture(metadata, *cavity)
    joint = weight * stats.norm.pdf(cavity[0], 0, np.sqrt(variance + cavity[1]))
    responsibility = joint / joint.sum(axis=0)
    posterior = prior.compute_posterior(metadata, *cavity)
    assert_allclose(posterior.responsibility, responsibility)
    gain = (responsibility * variance / (variance + cavity[1])).sum(axis=0)
    assert_allclose(posterior.mean, gain * cavity[0])


def test_learning_recovers_the_fraction_and_size_of_nonzero_terms(prior, metadata, rng):
    if not prior.has_spike:
        pytest.skip("The family has no zero terms. Its own test file covers its learning.")
    coef = rng.normal(0, 3, len(metadata.index)) * (rng.random(len(metadata.index)) < 0.4)
    cavity_mean = coef + rng.normal(0, 0.01, len(coef))
    for _ in range(30):
        posterior = prior.compute_posterior(metadata, cavity_mean, 1e-4)
        prior = prior.update_hyperparameters(
            SufficientStatistics(metadata, posterior, 1e-4, 1e-4, cavity_mean)
        )
    weight, variance = prior.build_mixture(metadata)
    assert 1 - weight[0].mean() == pytest.approx(np.mean(coef != 0), abs=0.03)
    assert (weight * variance).sum() == pytest.approx(coef @ coef, rel=0.2)


@pytest.mark.parametrize("solver", SOLVERS)
def test_learned_prior_finds_the_planted_terms(name, solver, data):
    model = AMPRegressor(prior=name, solver=solver).fit(*data)
    assert isinstance(model.prior_, LEARNED_PRIORS[name])
    is_found = model.inclusion_probability_ > 0.9
    if not model.prior_.has_spike:
        is_found = np.abs(model.centered_coef_) > 4 * model.centered_coef_std_
    assert set(np.array(model.terms_)[is_found]) == {"x0", "x1 x2"}


def test_learned_prior_can_be_fixed_and_saved(name, data, tmp_path):
    learned = AMPRegressor(prior=name).fit(*data)
    fixed = AMPRegressor(prior=learned.prior_).fit(*data)
    assert_allclose(fixed.predict(data[0]), learned.predict(data[0]), atol=0.02)
    save(fixed, tmp_path / "model.nc")
    loaded = load(tmp_path / "model.nc")
    assert loaded.prior_ == fixed.prior_
    assert_array_equal(loaded.predict(data[0]), fixed.predict(data[0]))


def test_prior_runs_in_the_reference(name, data):
    model = AMPRegressor(prior=name).fit(*data)
    draws = reference.sample(model, *data, draws=500, random_seed=0)
    assert reference.validate(model, draws).verdict == "agree"


def test_a_fixed_prior_of_a_new_class_matches_enumeration(enumerate_posterior, rng):
    X = rng.normal(size=(100, 6))
    y = 0.3 * X[:, 0] + rng.normal(size=100)
    model = AMPRegressor(1, prior=PooledPrior(0.3, 0.2), noise_variance=1.0).fit(X, y)
    mean, _, inclusion = enumerate_posterior(X, y, 0.3, np.full(6, 0.2), 1.0)
    assert_allclose(model.coef_, mean, atol=0.01)
    assert_allclose(model.inclusion_probability_, inclusion, atol=0.03)
