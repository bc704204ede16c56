import numpy as np
import pytest
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from polyamp import AMPRegressor, DivergenceError
from polyamp.fitting import starts
from polyamp.solvers import selection

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def draw_spectra(n_rows, n_features, rng):
    peaks = np.exp(-(((np.linspace(0, 1, n_features) - rng.random((8, 1))) / 0.15) ** 2))
    X = rng.normal(size=(n_rows, 8)) @ peaks + 0.01 * rng.normal(size=(n_rows, n_features))
    Z = X / X.std(axis=0)
    signal = np.vecdot(Z @ rng.normal(size=(n_features, n_features)), Z)
    return X + 1, signal / signal.std() + 0.05 * rng.normal(size=n_rows)


@pytest.mark.parametrize("prior", ["spike_slab", "heredity", "mixture"])
def test_wide_spectra_are_close_to_ridge(prior, rng):
    ridge = make_pipeline(
        StandardScaler(), PolynomialFeatures(), StandardScaler(), RidgeCV(np.logspace(-3, 5, 30))
    )
    ratios = []
    for _ in range(4):
        X, y = draw_spectra(360, 60, rng)
        model = AMPRegressor(prior=prior)
        mse, ridge_mse = (1 - m.fit(X[:60], y[:60]).score(X[60:], y[60:]) for m in (model, ridge))
        ratios.append(mse / ridge_mse)
        has_note = any("No sparse fit" in note for note in model.notes())
        assert has_note == (model.inclusion_probability_ == 1).all()
    assert np.median(ratios) < 1.25
    assert max(ratios) < 2


def test_a_few_collinear_rows_always_give_a_sane_fit(rng):
    for n_rows in [3, 4, 5, 7, 10] * 2:
        X = np.cumsum(rng.normal(size=(n_rows, 20)), axis=1)
        y = np.vecdot(X @ rng.normal(size=(20, 20)), X)
        model = AMPRegressor().fit(X, y)
        assert model.noise_variance_ <= 2 * y.var(ddof=1)
        assert np.mean((model.predict(X) - y) ** 2) <= 2 * y.var()


def test_a_small_max_iter_is_named_and_not_answered_by_ridge(rng):
    with pytest.raises(DivergenceError, match=r"after 3 iterations.*leave it at None\.$"):
        AMPRegressor(max_iter=3).fit(*draw_spectra(60, 60, rng))


def test_large_spectra_are_checked_against_ridge(monkeypatch, rng):
    monkeypatch.setattr(selection, "MAX_STEP_FLOPS", 0)
    monkeypatch.setattr(starts, "_MAX_ROUTINE_FLOPS", 0)
    X, y = draw_spectra(400, 60, rng)
    model = AMPRegressor().fit(X[:100], y[:100])
    assert (model.inclusion_probability_ == 1).all()
    assert any("No sparse fit" in note for note in model.notes())
    assert model.score(X[100:], y[100:]) > 0.99
