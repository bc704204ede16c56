from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from polyamp import AMPRegressor
from polyamp.bases import MonomialBasis
from polyamp.operators.design import Design
from polyamp.operators.rows import Rows
from polyamp.priors import TermMetadata
from polyamp.solvers.grouped import GroupedEP, GroupedSystem


def draw_spectra(row_count, rng):
    peaks = np.exp(-(((np.linspace(0, 1, 40) - np.linspace(0, 1, 5)[:, None]) / 0.2) ** 2))
    return rng.normal(size=(row_count, 5)) @ peaks + 0.01 * rng.normal(size=(row_count, 40))


def test_grouped_system_matches_the_dense_posterior(monkeypatch, rng):
    monkeypatch.setattr("polyamp.operators.design._COLUMN_BATCH_CELLS", 5000)
    X, basis, noise = draw_spectra(70, rng), MonomialBasis(40), 0.05
    rows = Rows.from_arrays(X, rng.normal(size=70), rng.uniform(0.5, 2, 70), len(basis))
    design = Design(basis.make_operator(rows))
    metadata = TermMetadata.from_basis(basis)
    metadata = replace(metadata, variance_scale=rng.uniform(0.5, 2, len(basis)))
    variance = 0.2**metadata.group * metadata.variance_scale
    system, columns = GroupedSystem(design, metadata), design.compute_columns()
    posterior = system.compute_posterior(1 / variance, 0 * variance, noise)

    covariance = np.linalg.inv(columns.T @ columns / noise + np.diag(1 / variance))
    mean = covariance @ columns.T @ design.target / noise
    row_variance = np.vecdot(columns @ covariance, columns)
    assert_allclose(posterior.mean, mean, atol=1e-8)
    assert posterior.rss == pytest.approx(np.sum((design.target - columns @ mean) ** 2))
    assert posterior.dof == pytest.approx(row_variance.sum() / noise)
    term_variance = 1 / (1 / posterior.cavity_variance + 1 / variance)
    explained = np.bincount(metadata.group, 1 - covariance.diagonal() / variance)
    assert_allclose(np.bincount(metadata.group, 1 - term_variance / variance), explained)
    truncated = system.compute_covariance(posterior, 1 / variance)
    excess = truncated.compute_quadratic_form(columns) - row_variance
    assert len(truncated.factor) < 35
    assert excess.min() > -1e-9
    assert excess.mean() < 0.005 * noise


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_grouped_ep_predicts_as_full_ep(monkeypatch, rng):
    X = draw_spectra(200, rng)
    y = np.vecdot(X @ rng.normal(size=(40, 40)), X)
    y = y / y.std() + 0.05 * rng.normal(size=200)
    # The last candidate is the dense one, whichever scores best.
    monkeypatch.setattr("polyamp.fitting.starts._MIN_RIDGE_GAIN", -np.inf)
    fits = []
    monkeypatch.setattr(
        "polyamp.fitting.candidates.select_best_fit",
        lambda found: fits.append(found[-1]) or fits[-1],
    )
    expected = AMPRegressor().fit(X[:80], y[:80]).predict(X[80:], return_std=True)
    assert not isinstance(fits[-1].solution.solver, GroupedEP)
    monkeypatch.setattr("polyamp.solvers.selection.suits_grouped_system", lambda *_: True)
    mean, std = AMPRegressor().fit(X[:80], y[:80]).predict(X[80:], return_std=True)
    assert isinstance(fits[-1].solution.solver, GroupedEP)
    assert_allclose(mean, expected[0], atol=0.005)  # a tenth of the noise's standard deviation
    assert_allclose(std, expected[1], rtol=0.03)
