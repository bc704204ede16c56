"""The reference on a basis, a prior and a likelihood that only this file defines."""

from dataclasses import dataclass, field, replace

import numpy as np
import pymc as pm
import pytest
import xarray as xr

from polyamp import AMPRegressor, SpikeSlab, reference
from polyamp.bases import Basis
from polyamp.likelihoods import Gaussian
from polyamp.schema import RecordSchema


@dataclass(frozen=True)
class BumpBasis(Basis):
    """Gaussian bumps of the first feature. It holds an array, as data-dependent bases do."""

    schema = RecordSchema("BumpBasis", "n_features", "centers")
    centers: np.ndarray = field(default_factory=lambda: np.linspace(-2, 2, 5))

    @property
    def factors(self):
        return np.zeros((len(self.centers), 1), dtype=int)

    def get_term_names(self, features, index=None):
        names = np.array([f"bump({features[0]}, {center:g})" for center in self.centers])
        return list(names if index is None else names[index])

    def compute_columns(self, Z, index=slice(None)):
        return np.exp(-((Z[:, :1] - self.centers[index]) ** 2))


def test_saved_draws_of_another_basis_validate(enumerate_posterior, rng, tmp_path):
    X, y = 10 + 30 * rng.normal(size=(60, 2)), rng.normal(size=60)
    fit = AMPRegressor().fit(X, y).fit_
    basis = BumpBasis(2)
    columns = basis.compute_columns((X - fit.features.origin) / fit.features.scale)
    y += 2 * columns[:, 1]
    mean, std, inclusion = enumerate_posterior(columns, y, np.full(5, 0.3), np.ones(5), 1.0)
    prior = SpikeSlab({"all": 0.3}, {"all": 1.0})
    fit = replace(fit, basis=basis, prior=prior, likelihood=Gaussian(1.0))
    fit = replace(fit, coef=mean, coef_std=std, inclusion=inclusion)

    reference.sample(fit, X, y, log_likelihood=True).to_netcdf(tmp_path / "draws.nc", "w")
    idata = xr.load_datatree(tmp_path / "draws.nc", engine="h5netcdf")
    assert "coef" not in idata["posterior"]
    for estimate in (fit, reference.exact(fit, X, y)):
        check = reference.validate(estimate, idata)
        assert check.verdict == "agree"
        assert check.inclusion_gap < 0.02
    assert reference.validate(0 * mean, idata).verdict == "disagree"
    with pytest.raises(ValueError, match="different terms"):
        reference.validate(AMPRegressor().fit(X, y), idata)
    with reference.build_model(fit, X, y):
        options = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}
        density = pm.compute_log_likelihood(
            idata.isel(draw=slice(5), missing_dims="ignore"), **options
        )
    np.testing.assert_allclose(density["log_likelihood"]["y"], idata["log_likelihood"]["y"][:, :5])


def test_parts_that_the_sampler_lacks_are_refused(problem):
    class CoupledPrior(SpikeSlab):
        def build_conditional_mixture(self, metadata, cavity_mean, cavity_variance):
            return self.build_mixture(metadata)

    class OtherNoise(Gaussian):
        pass

    model, X, y = problem(20, 2)
    fit = model.fit(X, y).fit_
    with pytest.raises(ValueError, match="CoupledPrior"):
        reference.sample(replace(fit, prior=CoupledPrior(0.5, 1.0)), X, y)
    other = replace(fit, likelihood=OtherNoise(1.0))
    with pytest.raises(ValueError, match=r"draws can't hold .*OtherNoise"):
        reference.sample(other, X, y, draws=5, tune=5, log_likelihood=True)
