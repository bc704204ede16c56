"""The spline and Fourier bases, through the estimator, the command and studies."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from polyamp import AMPRegressor, Study, compare, load, save
from polyamp.bases import FourierBasis, SplineBasis
from polyamp.cli import main
from polyamp.errors import TooLargeError
from polyamp.inspection import compute_contrast, compute_effect, find_credible_sets
from polyamp.operators.rows import Rows

NOISE = 0.3
each_basis = pytest.mark.parametrize("basis", ["spline", "fourier"])


def draw_table(row_count, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(-2, 2, (row_count, 4)), columns=["a", "b", "c", "unused"])
    frame["count"] = rng.integers(4, size=row_count)
    frame["site"] = rng.choice(["north", "south", "west"], row_count)
    signal = np.sin(3 * frame.a) + frame.b * np.tanh(frame.c) + (frame["count"] == 2)
    signal += 2 * (frame.site == "west")
    return frame, signal.to_numpy(), signal.to_numpy() + NOISE * rng.normal(size=row_count)


def compute_coverage(model, X, y):
    lower, upper = model.predict_interval(X).T
    return np.mean((lower <= y) & (y <= upper))


def draw_hours(rng):
    frame = pd.DataFrame({"hour": rng.uniform(0, 72, 150)})
    frame["y"] = np.exp(np.cos(frame.hour * np.pi / 12)) + 0.1 * rng.normal(size=150)
    return frame


@pytest.fixture(scope="module", params=["spline", "fourier"])
def model(request):
    frame, _, y = draw_table(400, seed=0)
    return AMPRegressor(basis=request.param).fit(frame, y)


@given(st.sampled_from([SplineBasis, FourierBasis]), st.integers(2, 200), st.floats(0, 2))
def test_main_effects_are_orthogonal_on_the_weighted_rows(basis_class, level_count, skew):
    rng = np.random.default_rng(level_count)
    X = rng.choice(np.sinh(skew * rng.normal(size=level_count)) + rng.random(level_count), (80, 1))
    weight = rng.uniform(0.5, 2, 80)
    rows, units = Rows.from_arrays(X, weight, weight, 1), (X.mean(axis=0), X.std(axis=0))
    basis = basis_class().for_features(["x"]).adapt_to_rows(rows, *units)
    columns = basis.compute_columns((X - units[0]) / units[1])
    assert len(basis) < len(np.unique(X))
    assert_allclose(weight @ columns / weight.sum(), 0, atol=1e-5)
    covariance = columns.T * weight @ columns / weight.sum()
    assert_allclose(covariance[1:, 1:], np.diag(basis.term_variance[1:]), atol=1e-3)
    assert_allclose(covariance[0, 1:], 0, atol=1e-5)
    moved = basis.adapt_to_rows(rows, np.array([3.0]), np.array([0.5]))
    assert_allclose(moved.compute_columns((X - 3) / 0.5), columns, atol=1e-6)


def test_planted_effects_are_found_and_intervals_cover(model):
    frame, signal, y = draw_table(2000, seed=1)
    assert np.mean((model.predict(frame) - signal) ** 2) < 0.25 * NOISE**2
    assert 0.85 < compute_coverage(model, frame, y) < 0.95
    table = model.summary()
    probable = set(table.index[table.inclusion_probability > 0.9])
    # On finite rows, the product has small main effects about the features' means.
    assert probable - {"b", "c"} == {"a", "b c", "count", "site"}
    assert len(table) == 6 + 15
    assert table.term_count["count"] == table.term_count["site"] == 3
    assert table.effect_size["a"] == pytest.approx(np.sin(3 * frame.a).std(), rel=0.1)
    assert {terms[0] for terms in find_credible_sets(model, 0.9).terms} == probable


def test_an_effect_has_one_inclusion_probability(model):
    by_effect = pd.Series(model.inclusion_probability_).groupby(model.fit_.basis.effect)
    assert_allclose(by_effect.min(), by_effect.max(), atol=1e-9)


def test_inspection_recovers_a_curve_and_a_contrast(model):
    frame = draw_table(300, seed=2)[0]
    effect = compute_effect(model, frame, "a")["mean"]
    assert np.std(effect.values - np.sin(3 * effect["a"].values)) < 0.1
    contrast = compute_contrast(model, frame, "site", "west", "north")
    assert abs(contrast["mean"] - 2) < 3 * contrast["std"] < 0.2


def test_a_saved_model_predicts_the_same(model, tmp_path):
    frame = draw_table(50, seed=3)[0]
    save(model, tmp_path / "model.nc")
    loaded = load(tmp_path / "model.nc")
    assert_array_equal(loaded.predict_interval(frame), model.predict_interval(frame))
    assert loaded.summary().equals(model.summary())
    assert loaded.fit_.basis == model.fit_.basis


def test_a_fitted_basis_and_prior_can_be_fixed(model):
    frame, _, y = draw_table(400, seed=0)
    fixed = AMPRegressor(basis=model.fit_.basis, prior=model.prior_).fit(frame, y)
    assert_allclose(fixed.predict(frame), model.predict(frame), atol=0.1 * NOISE)


@each_basis
def test_smoothness_is_learned_for_each_effect(basis, rng):
    X, grid = rng.uniform(-1, 1, (500, 2)), np.linspace(-0.95, 0.95, 200)
    y = X[:, 0] + np.sin(10 * X[:, 1]) + NOISE * rng.normal(size=500)
    model = AMPRegressor(1, basis=basis).fit(X, y)
    assert np.std(model.predict(np.outer(grid, [1, 0])) - grid) < 0.04
    assert np.std(model.predict(np.outer(grid, [0, 1])) - np.sin(10 * grid)) < 0.08


@each_basis
def test_pure_noise_gives_no_effect(basis, rng):
    models = [
        AMPRegressor(basis=basis).fit(rng.normal(size=(80, 4)), rng.normal(size=80))
        for _ in range(10)
    ]
    assert sum(model.inclusion_probability_.max() > 0.5 for model in models) <= 1


@each_basis
def test_a_line_continues_and_a_curve_stays_bounded(basis, rng):
    X = rng.uniform(-2, 2, (200, 2))
    y = 2 * X[:, 0] + np.cos(3 * X[:, 1]) + 0.1 * rng.normal(size=200)
    model = AMPRegressor(basis=basis).fit(X, y)
    mean, std = model.predict([[0, 0], [6, 0], [0, 6], [1e9, -1e9]], return_std=True)
    assert mean[1] == pytest.approx(13, abs=0.3)
    assert np.abs(mean[2]) < 2
    assert np.abs(mean[3]) < 100
    assert (std[1:] > std[0]).all()


@each_basis
def test_weights_equal_repeated_rows(basis, rng):
    X, count = rng.normal(size=(80, 2)), rng.integers(4, size=80)
    y = np.sin(2 * X[:, 0]) * X[:, 1] + NOISE * rng.normal(size=80)
    model = AMPRegressor(basis=basis, weight_type="frequency")
    weighted = model.fit(X, y, sample_weight=count).predict(X)
    repeated = model.fit(X.repeat(count, axis=0), y.repeat(count)).predict(X)
    assert_allclose(weighted, repeated, atol=1e-5)


@each_basis
def test_rows_with_missing_values_get_wide_intervals_and_little_weight(basis, rng):
    X = rng.normal(size=(1500, 2))
    signal = np.cos(2 * X[:, 0]) + X[:, 1]  # flat at the imputed value
    y, is_missing = signal + 0.1 * rng.normal(size=1500), rng.random(1500) < 0.25
    X[is_missing, 0] = np.nan
    model, is_test = AMPRegressor(basis=basis).fit(X[:300], y[:300]), np.arange(1500) >= 300
    complete, incomplete = is_test & ~is_missing, is_test & is_missing
    assert np.median(np.abs(model.predict(X[complete]) - signal[complete])) < 0.03
    assert 0.82 < compute_coverage(model, X[complete], y[complete]) < 0.97
    assert compute_coverage(model, X[incomplete], y[incomplete]) > 0.82


@each_basis
def test_degenerate_columns_are_fitted(basis, rng):
    x = rng.normal(size=100)
    columns = {"x": x, "copy": x, "constant": 1.0, "empty": np.nan, "flag": x > 1}
    frame = pd.DataFrame(columns | {"t=1": rng.normal(size=100), "t=2": 1e9 + rng.normal(size=100)})
    model = AMPRegressor(basis=basis).fit(frame, np.sin(2 * x))
    assert_allclose(model.predict(frame), np.sin(2 * x), atol=0.03)
    assert model.summary().inclusion_probability[["constant", "t=1", "t=2"]].max() < 0.1


def test_screening_finds_the_pair_among_many_features_and_keeps_a_named_one(rng):
    X = rng.normal(size=(150, 25))
    y = X[:, 17] * X[:, 23] + NOISE * rng.normal(size=150)
    model = AMPRegressor(basis=SplineBasis(size=4), keep_terms=["x20 x24"]).fit(X, y)
    table = model.summary()
    assert set(table.index[table.inclusion_probability > 0.9]) == {"x17 x23", "x20 x24"}
    assert "of the 300 pairs" in model.notes()[-1]


def test_the_command_takes_a_period(rng, tmp_path):
    draw_hours(rng).to_csv(tmp_path / "hours.csv", index=False)
    arguments = ["fit", f"{tmp_path}/hours.csv", "--target=y", f"--out={tmp_path}/model.nc"]
    result = CliRunner().invoke(main, [*arguments, "--basis=fourier", "--period=hour=24"])
    assert result.exit_code == 0, result.output
    later = pd.DataFrame({"hour": 24_000 + np.arange(24.0)})
    expected = np.exp(np.cos(later.hour * np.pi / 12))
    assert_allclose(load(tmp_path / "model.nc").predict(later), expected, atol=0.1)
    for options, message in (
        (["--period=hour=24"], "--period needs --basis fourier"),
        (["--basis=fourier", "--period=hour"], "expected COLUMN=NUMBER"),
        (["--basis=fourier", "--period=hour=0"], "must be a positive number"),
        (["--basis=fourier", "--period=huor=24"], "Did you mean 'hour'?"),
    ):
        assert message in CliRunner().invoke(main, arguments + options).output


def test_a_study_takes_a_period(rng, tmp_path):
    draw_hours(rng).to_csv(tmp_path / "hours.csv", index=False)
    study = Study(
        table=tmp_path / "hours.csv",
        target="y",
        realizations=2,
        basis={"name": "fourier", "periods": {"hour": 24}},
        estimators=[
            "empirical_bayes",
            {"name": "empirical_bayes", "basis": "spline", "label": "spline"},
        ],
    )
    assert Study(**json.loads(study.as_json())).basis == FourierBasis(periods={"hour": 24})
    periodic, spline = compare(study, jobs=1)["test_mse"].mean("realization").values
    assert periodic < min(spline, 0.015)
    with pytest.raises(ValueError, match="'period' is not a key"):
        Study(basis={"name": "fourier", "period": 24})


@pytest.mark.parametrize(
    "options",
    [{"degree": 3}, {"degree": "auto"}, {"interaction_only": True}, {"prior": "heredity"}],
)
def test_options_that_do_not_apply_are_named(options, rng):
    with pytest.raises(ValueError, match=f"{next(iter(options))}=.* with basis='spline'"):
        AMPRegressor(basis="spline", **options).fit(rng.normal(size=(20, 2)), rng.normal(size=20))


def test_too_many_features_are_refused(rng):
    with pytest.raises(TooLargeError, match="limit of SplineBasis is 4,000"):
        AMPRegressor(basis="spline").fit(rng.normal(size=(20, 1001)), rng.normal(size=20))
