"""Adaptive polynomial chaos, as a user of the estimator meets it."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import eval_legendre

import polyamp
from polyamp import AMPRegressor, Study, compare
from polyamp.bases import OrthogonalBasis
from polyamp.cli import main
from polyamp.errors import TooLargeError
from polyamp.inspection import compute_contrast, compute_effect
from polyamp.study import draw_surrogate_problem


def fit_chaos(X, y, sample_weight=None, **options):
    model = AMPRegressor("auto", **{"basis": "orthogonal"} | options)
    return model.fit(X, y, sample_weight=sample_weight)


def compute_wave(X):
    return np.sin(4 * X[:, 0]) + X[:, 0] * X[:, 1]


def draw_wave(rng, n_rows, noise=0.1):
    X = rng.random((n_rows, 2))
    return X, compute_wave(X) + rng.normal(0, noise, n_rows)


def compute_wave_error(model):
    X = np.random.default_rng(1).random((500, 2))
    return np.mean((model.predict(X) - compute_wave(X)) ** 2)


def compute_coverage(model, X, y):
    lower, upper = model.predict_interval(X).T
    return np.mean((lower <= y) & (y <= upper))


def test_ishigami_is_resolved_from_100_rows():
    problem = draw_surrogate_problem("ishigami", 100)
    model = fit_chaos(problem.X, problem.y)
    assert model.converged_
    assert model.degree_ >= 16
    assert np.mean((model.predict(problem.X_test) - problem.y_test) ** 2) < 1e-8 * problem.y.var()
    assert compute_coverage(model, problem.X_test, problem.y_test) > 0.8


def test_isolated_terms_of_high_degree_are_found(rng):
    X = rng.uniform(-1, 1, (400, 8))
    y = eval_legendre(3, X[:, 0]) * eval_legendre(2, X[:, 5]) + eval_legendre(9, X[:, 7])
    y += X[:, 1] * X[:, 2] * X[:, 3]
    model = fit_chaos(X[:150], y[:150])
    assert np.median(np.abs(model.predict(X[150:]) - y[150:])) < 1e-6


def test_noise_is_estimated_and_covered(rng):
    model = fit_chaos(*draw_wave(rng, 400))
    assert model.noise_variance_ == pytest.approx(0.01, rel=0.25)
    assert compute_coverage(model, *draw_wave(rng, 2000)) == pytest.approx(0.9, abs=0.05)
    assert compute_wave_error(model) < 0.001


def test_pure_noise_gives_nearly_the_mean(rng):
    model = fit_chaos(rng.random((100, 4)), rng.normal(size=100))
    assert np.mean(model.predict(rng.random((500, 4))) ** 2) < 0.15


def test_a_kink_stays_bounded_outside_the_training_range(rng):
    X = rng.uniform(-1, 1, (120, 2))
    model = fit_chaos(X, np.abs(X[:, 0]) + X[:, 1])
    outside = np.array([[1.03, 0], [-1.1, 0], [1.3, 0]])
    assert model.degree_ >= 20
    assert_allclose(model.predict(outside), np.abs(outside[:, 0]), atol=1)
    assert compute_coverage(model, outside, np.abs(outside[:, 0])) == 1


def test_weights_equal_repeats_and_units_do_not_matter(rng):
    (X, y), count = draw_wave(rng, 50), rng.integers(0, 3, 50)
    weighted = fit_chaos(X, y, count, weight_type="frequency")
    rows = np.repeat(np.arange(50), count)
    repeated = fit_chaos(1e3 * X[rows] + 5e4, 1e-6 * y[rows], weight_type="frequency")
    assert_allclose(1e6 * repeated.predict(1e3 * X + 5e4), weighted.predict(X), atol=1e-4)


def test_missing_values_and_outliers(rng):
    X, y = draw_wave(rng, 200)
    incomplete = np.where(rng.random(X.shape) < 0.05, np.nan, X)
    assert compute_wave_error(fit_chaos(incomplete, y)) < 0.005
    y[:8] += 10
    assert compute_wave_error(fit_chaos(X, y, noise="student_t")) < 0.003


def test_discrete_text_and_constant_columns_and_their_effects(rng):
    frame = pd.DataFrame(
        {"x": rng.random(200), "k": rng.integers(0, 3, 200), "c": rng.choice(list("abc"), 200)}
    ).assign(one=1.0)
    y = np.sin(4 * frame.x) + frame.k**2 + 2 * (frame.c == "b") * frame.x + rng.normal(0, 0.01, 200)
    model = fit_chaos(frame, y)
    assert not [
        name for name in model.terms_ if "P3(k" in name or "(one" in name or name.count("c=") > 1
    ]
    contrast = compute_contrast(model, frame, "c", "b", "a")
    assert contrast["mean"] == pytest.approx(2 * frame.x.mean(), abs=4 * contrast["std"])
    assert contrast["std"] < 0.005
    assert_allclose(np.diff(compute_effect(model, frame, "k")["mean"]), [1, 3], atol=0.01)


def test_constant_features_give_the_mean():
    assert fit_chaos(np.ones((4, 2)), [1.0, 2, 3, 6]).predict([[1, 5]]) == pytest.approx(3)


@pytest.mark.parametrize(
    "options",
    [
        {"prior": "heredity"},
        {"solver": "mcmc"},
        {"noise_variance": 0.01},
        {"keep_terms": ["P9(x1)"]},
    ],
    ids=lambda options: next(iter(options)),
)
def test_other_settings_apply(rng, options):
    model = fit_chaos(*draw_wave(rng, 150), **options)
    assert compute_wave_error(model) < 0.003
    assert type(model.prior_).__name__.lower() == options.get("prior", "decay")
    assert set(options.get("keep_terms", [])) <= set(model.terms_)
    assert (model.noise_variance_ == 0.01) == ("noise_variance" in options)


def test_too_many_features_are_refused():
    with pytest.raises(TooLargeError, match="at most 500 features"):
        fit_chaos(np.eye(501)[:5], np.arange(5.0))


def test_a_saved_model_predicts_the_same(rng, tmp_path):
    X, y = draw_wave(rng, 60)
    model = fit_chaos(X, y, basis=OrthogonalBasis(distributions=[stats.uniform(), None]))
    polyamp.save(model, tmp_path / "model.nc")
    loaded = polyamp.load(tmp_path / "model.nc")
    assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))
    assert (loaded.basis, loaded.prior_) == (model.basis, model.prior_)


def test_the_reference_agrees(rng):
    X, y = draw_wave(rng, 80)
    model = fit_chaos(X, y)
    draws = polyamp.reference.sample(model, X, y, draws=500, chains=4, random_seed=0)
    assert polyamp.reference.validate(model, draws).verdict == "agree"


def test_the_commands_fit_and_predict(rng, tmp_path):
    X, y = draw_wave(rng, 80, noise=0)
    table, model, output = (str(tmp_path / name) for name in ("t.csv", "m.nc", "p.csv"))
    pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y}).to_csv(table, index=False)
    options = ["--target", "y", "--basis", "orthogonal", "--degree", "auto"]
    for command in (
        ["fit", table, *options, "--out", model],
        ["predict", model, table, "--out", output],
    ):
        result = CliRunner().invoke(main, command, catch_exceptions=False)
        assert result.exit_code == 0, result.output
    assert_allclose(pd.read_csv(output)["prediction"], y, atol=1e-5)


def test_a_study_of_surrogate_functions():
    estimators = ["empirical_bayes", {"name": "ridge", "degree": 2}]
    study = Study(
        problem="surrogate", function=["ishigami", "park"], n_samples=80, estimators=estimators
    )
    error = compare(study, jobs=1)["function_mse"]
    assert (error.isel(estimator=0) < 0.1 * error.isel(estimator=1)).all()
