"""A basis and a prior that only this file defines run in a study, and the reference judges them."""

from dataclasses import dataclass

import numpy as np
import pytest

from polyamp import AMPRegressor, SpikeSlab, Study, compare
from polyamp.bases import BASES, Basis
from polyamp.priors import Mixture, Prior
from polyamp.schema import RecordSchema
from polyamp.study import planted, sinusoids

MCMC = {"name": "mcmc", "draws": 500, "tune": 100}


@dataclass(frozen=True)
class SineBasis(Basis):
    schema = RecordSchema("SineBasis", "n_features")

    @property
    def factors(self):
        return np.tile(np.arange(self.n_features), 2)[:, None]

    def get_term_names(self, features, index=None):
        names = [*features, *(f"sin({name})" for name in features)]
        return names if index is None else [names[term] for term in index]

    def compute_columns(self, Z, index=slice(None)):
        return np.hstack([Z, np.sin(2 * Z)])[:, index]


@dataclass(frozen=True)
class TwoSlabPrior(Prior):
    variance: float = 1.0

    def get_group_mixture(self, groups):
        ones = np.ones(len(groups))
        variances = [0, self.variance / 10, self.variance]
        return Mixture(np.outer([0.6, 0.2, 0.2], ones), np.outer(variances, ones))


class LearnedPrior(SpikeSlab):
    pass


def run_study(out=None, **keys):
    study = Study(n_features=3, n_samples=80, **keys)
    return compare(study, out, jobs=1, progress=False).squeeze("realization")


def compute_test_mse(model, problem):
    return np.mean((model.fit(problem.X, problem.y).predict(problem.X_test) - problem.y_test) ** 2)


def test_a_basis_object_is_fitted_and_judged(tmp_path):
    estimators = ["empirical_bayes", MCMC, "exact", "ridge"]
    results = run_study(tmp_path, problem="sinusoids", basis=SineBasis(), estimators=estimators)
    assert (results.message == "").all()
    expected = compute_test_mse(AMPRegressor(basis=SineBasis()), sinusoids(80, 3, seed=(0, 0)))
    assert results.test_mse[0] == pytest.approx(expected)
    assert results.test_mse[1] == pytest.approx(results.test_mse[2].item(), rel=0.02)
    assert results.verdict.sel(estimator="exact") == "agree"
    assert results.coef.notnull().all("term").values.tolist() == [False, False, False, True]
    assert "SineBasis" in results.attrs["study"]
    assert "sin(x0)" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_registered_name_is_an_option(monkeypatch):
    monkeypatch.setitem(BASES, "sine", SineBasis)
    results = run_study(estimators=[{"name": "ep", "basis": "sine"}])
    expected = compute_test_mse(
        AMPRegressor(basis="sine", solver="ep"), planted(80, 3, seed=(0, 0))
    )
    assert results.test_mse == pytest.approx(expected)


def test_a_prior_object_is_fixed_and_a_prior_class_is_learned():
    fixed, learned = {"name": "ep", "prior": TwoSlabPrior()}, {"prior": LearnedPrior}
    results = run_study(estimators=[fixed, {"name": "mixture"} | learned, "empirical_bayes", MCMC])
    model = AMPRegressor(solver="ep", prior=TwoSlabPrior(), noise_variance=0.004)
    assert results.test_mse[0] == pytest.approx(
        compute_test_mse(model, planted(80, 3, seed=(0, 0)))
    )
    assert results.test_mse[1] == pytest.approx(results.test_mse[2].item())
    assert results.verdict.values.tolist() == ["agree", "agree", "agree", ""]
