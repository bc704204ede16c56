import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

from polyamp import AMPRegressor, Study, compare, reference
from polyamp.bases import KernelBasis, MonomialBasis, OrthogonalBasis
from polyamp.cli import main
from polyamp.errors import NotPolynomialError, TooLargeError
from polyamp.fitting import kernel
from polyamp.io.models import load, save

NOISE_STD = 0.1


def draw_rows(row_count, seed=0):
    """Features, target and noise-free target. The last of four features has no effect."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, size=(row_count, 4))
    f = np.sin(3 * X[:, 0]) + np.abs(X[:, 1]) * np.tanh(X[:, 2])
    return X, f + NOISE_STD * rng.normal(size=row_count), f


X, y, _ = draw_rows(150)
X_TEST, Y_TEST, F_TEST = draw_rows(600, seed=1)


def compute_error(model, rows=X_TEST):
    return np.mean((model.predict(rows) - F_TEST) ** 2) / F_TEST.var()


def compute_coverage(model, rows=X_TEST):
    lower, upper = model.predict_interval(rows, 0.9).T
    return np.mean((lower <= Y_TEST) & (upper >= Y_TEST))


@pytest.fixture(scope="module")
def model():
    return AMPRegressor(basis="kernel").fit(X, y)


def test_a_non_polynomial_function_is_learned(model):
    assert compute_error(model) < 0.1 * compute_error(AMPRegressor().fit(X, y))
    assert 0.85 < compute_coverage(model) < 0.96
    assert model.feature_importances_[3] < 0.02 < model.feature_importances_[:3].min()


def test_the_posterior_is_that_of_a_dense_gaussian_model(model):
    fit = model.fit_
    train, test = (fit.basis.compute_columns(fit.features.standardize_rows(x)) for x in (X, X_TEST))
    variance = fit.build_mixture().variance[1] * fit.basis.get_term_scale(fit.features.scale) ** 2
    train, test = train - train.mean(axis=0), test - train.mean(axis=0)
    covariance = (train * variance) @ train.T + fit.noise_variance * np.eye(len(y))
    expected = y.mean() + (test * variance) @ train.T @ np.linalg.solve(covariance, y - y.mean())
    assert_allclose(model.predict(X_TEST), expected, atol=0.1 * NOISE_STD)


def test_the_reference_agrees():
    small = AMPRegressor(basis="kernel").fit(X[:40], y[:40])
    draws = reference.sample(small, X[:40], y[:40], draws=500, chains=4, random_seed=0)
    assert reference.validate(small, draws).verdict == "agree"


def test_units_do_not_matter(model):
    scale, shift = np.array([1e-6, 1e3, 1, 7]), np.array([0, 1e6, -50, 0])
    other = AMPRegressor(basis="kernel").fit(X * scale + shift, 1e8 * y + 3e8)
    assert_allclose(
        other.predict(X_TEST * scale + shift) / 1e8 - 3, model.predict(X_TEST), atol=0.02
    )


def test_frequency_weights_equal_repeated_rows():
    count = np.arange(60) % 3
    weighted, repeated = (AMPRegressor(basis="kernel", weight_type="frequency") for _ in "ab")
    weighted.fit(X[:60], y[:60], sample_weight=count)
    repeated.fit(X[:60].repeat(count, axis=0), y[:60].repeat(count))
    assert_allclose(weighted.predict(X_TEST), repeated.predict(X_TEST), atol=0.02)


def test_missing_values_widen_the_intervals(rng):
    train, test = (np.where(rng.random(x.shape) < 0.05, np.nan, x) for x in (X, X_TEST))
    fitted = AMPRegressor(basis="kernel").fit(train, y)
    width, is_missing = np.ptp(fitted.predict_interval(test), axis=1), np.isnan(test[:, 0])
    assert np.median(width[is_missing]) > 2 * np.median(width[~is_missing])
    assert compute_error(fitted) < 0.1
    assert 0.83 < compute_coverage(fitted, test) < 0.97


def test_student_t_noise_resists_outliers():
    corrupted = y + 8 * (np.arange(len(y)) % 25 == 0)
    assert compute_error(AMPRegressor(basis="kernel", noise="student_t").fit(X, corrupted)) < 0.1


def test_limits_on_sample_centers_and_cache(monkeypatch):
    monkeypatch.setattr(kernel, "_SAMPLE_SIZE", 150)
    monkeypatch.setattr(kernel, "_CENTER_COUNTS", (100, 100))
    rows, target, _ = draw_rows(1000)
    cached = AMPRegressor(basis="kernel").fit(rows, target)
    monkeypatch.setattr("polyamp.operators.cached.MAX_CACHED_CELLS", 0)
    assert_allclose(AMPRegressor(basis="kernel").fit(rows, target).predict(X), cached.predict(X))
    assert len(cached.terms_) == 104
    assert compute_error(cached) < 0.03
    assert 0.85 < compute_coverage(cached) < 0.96


@pytest.mark.parametrize("basis", ["kernel", "auto"])
def test_degenerate_tables(basis):
    fit = AMPRegressor(basis=basis).fit
    assert_allclose(fit(X[:20], np.full(20, 3.0)).predict(X[20:25]), 3)
    assert_allclose(fit(np.ones((20, 2)), y[:20]).predict(X[:5, :2]), y[:20].mean())
    assert np.isfinite(fit(X[:2], y[:2]).predict_interval(1e9 * X[:5])).all()


def test_saved_model_predicts_alike(model, tmp_path):
    save(model, tmp_path / "model.nc")
    loaded = load(tmp_path / "model.nc")
    assert_array_equal(loaded.predict_interval(X_TEST), model.predict_interval(X_TEST))


def test_polynomial_attributes_and_bad_settings_raise(model):
    for get_attribute in (lambda: model.coef_, lambda: model.intercept_, model.equation):
        with pytest.raises(NotPolynomialError, match="KernelBasis"):
            get_attribute()
    with pytest.raises(ValueError, match="takes no prior object"):
        AMPRegressor(basis="auto", prior=model.prior_).fit(X, y)
    with pytest.raises(TooLargeError, match="up to 2,500 features"):
        AMPRegressor(basis="kernel").fit(np.eye(3, 2501), y[:3])


def test_learned_basis_and_prior_can_be_reused(model):
    again = AMPRegressor(basis=model.fit_.basis, prior=model.prior_).fit(X, y)
    assert_allclose(again.predict(X_TEST), model.predict(X_TEST), atol=NOISE_STD)


def test_auto_takes_the_kernel_or_the_sparse_polynomial(rng):
    assert isinstance(AMPRegressor(basis="auto").fit(X, y).fit_.basis, KernelBasis)
    wide = rng.normal(size=(80, 15))
    target = (wide[:, :5] * wide[:, 5:10]).sum(axis=1) + NOISE_STD * rng.normal(size=80)
    assert AMPRegressor(basis="auto").fit(wide, target).degree_ == 2
    kept = AMPRegressor(basis="auto", keep_terms=["x0 x1"]).fit(X[:40, :2], y[:40])
    assert isinstance(kept.fit_.basis, MonomialBasis)


def test_auto_takes_orthogonal_polynomials_for_a_simulator():
    model = AMPRegressor(basis="auto").fit(X[:60, :2], np.exp(X[:60, 0]) * np.cos(X[:60, 1] / 2))
    assert isinstance(model.fit_.basis, OrthogonalBasis)


def test_command_fits_a_categorical_column(tmp_path):
    level = np.where(X[:80, 3] > 0, "high", "low")
    table = pd.DataFrame({"x": X[:80, 0], "level": level})
    table["y"] = np.sin(3 * table.x) * np.where(level == "high", 1, -1)
    table.to_csv(source := tmp_path / "table.csv", index=False)
    path, runner = tmp_path / "model.nc", CliRunner()
    result = runner.invoke(main, f"fit '{source}' --target y --basis kernel --out '{path}'")
    assert result.exit_code == 0, result.output
    assert "level=" in result.output
    assert load(path).noise_variance_ < 0.01


def test_study_takes_the_basis(tmp_path):
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(table := tmp_path / "t.csv", index=False)
    results = compare(
        Study(table=table, target="y", realizations=2, estimators=["auto_basis", "ridge"]),
        jobs=1,
    )
    automatic, ridge = results["test_mse"].mean("realization").values.ravel()
    assert automatic < 0.5 * ridge
