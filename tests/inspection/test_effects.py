import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.inspection import partial_dependence
from sklearn.preprocessing import PolynomialFeatures

from polyamp import AMPRegressor, SpikeSlab, load, save
from polyamp.inspection import compute_contrast, compute_effect, compute_mean_interval, plot_effects
from polyamp.report.style import render_figure


@pytest.fixture(scope="module")
def shops():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "price": rng.normal(100, 20, 400),
            "shelf": rng.choice(["Bad", "Good", "$Medium$"], 400),
            "urban": rng.choice(["No", "Yes"], 400),
            "opened": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 400), "D"),
            "mean": rng.normal(size=400),
        }
    )
    y = -0.1 * frame.price + frame.shelf.map({"Bad": 0, "Good": 5, "$Medium$": 2})
    y += (frame.urban == "Yes") + rng.normal(size=400)
    return AMPRegressor().fit(frame, y), frame, y


@pytest.mark.parametrize("n_rows", [6, 80])
def test_effects_match_bayesian_linear_regression(n_rows, rng):
    X, y = rng.normal(1, size=(n_rows, 3)), rng.normal(size=n_rows)
    model = AMPRegressor(prior=SpikeSlab(1.0, 0.5), noise_variance=0.3, solver="ep").fit(X, y)
    expand = PolynomialFeatures().fit_transform
    covariance = np.linalg.inv(expand(X).T @ expand(X) / 0.3 + np.diag([0] + [2] * 9))
    coef = covariance @ expand(X).T @ y / 0.3

    def assert_posterior(actual, weights):
        mean, std = weights @ coef, np.sqrt(np.vecdot(weights @ covariance, weights))
        expected = [mean, std, *stats.norm.interval(0.8, mean, std)]
        for name, values in zip(("mean", "std", "lower", "upper"), expected, strict=True):
            assert_allclose(np.ravel(actual[name]), values, rtol=1e-3, atol=1e-3)

    def average_columns(values):
        rows = X.copy()
        rows[:, list(values)] = list(values.values())
        return expand(rows).mean(axis=0)

    curve = np.array([average_columns({1: value}) for value in (-1, 2)])
    surface = np.array([average_columns({2: a, 0: b}) for a in (0, 1, 3) for b in (-1, 2)])
    options = {"grid": [-1, 2], "level": 0.8}
    assert_posterior(compute_effect(model, X, "x1", **options), curve)
    centered = compute_effect(model, X, 1, centered=True, **options)
    assert_posterior(centered, curve - expand(X).mean(axis=0))
    options["grid"] = {"x2": [0, 1, 3], "x0": [-1, 2]}
    assert_posterior(compute_effect(model, X, ("x2", "x0"), **options), surface)
    assert_posterior(compute_contrast(model, X, "x1", 2, -1, level=0.8), np.diff(curve, axis=0))
    assert_posterior(compute_mean_interval(model, X, level=0.8), expand(X))


def test_the_mean_is_scikit_learns_partial_dependence(rng):
    X = rng.normal(5, 2, (200, 3))
    model = AMPRegressor().fit(X, X[:, 0] * X[:, 1] + rng.normal(size=200))
    expected = partial_dependence(model, X, [0], grid_resolution=7)
    effect = compute_effect(model, X, 0, grid=expected["grid_values"][0])
    assert_allclose(effect["mean"], expected["average"][0])


def test_a_contrast_of_levels_is_that_of_least_squares(shops, tmp_path):
    model, frame, y = shops
    A = np.column_stack(
        [
            frame.shelf == "Good",
            frame.shelf == "$Medium$",
            frame.price,
            frame.urban == "Yes",
            y * 0 + 1,
        ]
    ).astype(float)
    coef, (rss,), *_ = np.linalg.lstsq(A, y)
    std = np.sqrt(np.linalg.inv(A.T @ A).diagonal() * rss / 395)
    save(model, tmp_path / "model.nc")
    for fitted in (model, load(tmp_path / "model.nc")):
        for index, arguments in ((0, ("shelf", "Good", "Bad")), (3, ("urban", "Yes", "No"))):
            contrast = compute_contrast(fitted, frame, *arguments)
            assert contrast["mean"] == pytest.approx(coef[index], abs=0.3 * std[index])
            assert contrast["std"] == pytest.approx(std[index], rel=0.12)


def test_effects_are_in_the_users_levels_and_dates(shops):
    model, frame, _ = shops
    effect = compute_effect(model, frame, "shelf")
    expected = model.predict(frame.assign(shelf="Good")).mean()
    assert effect["mean"].sel(shelf="Good") == pytest.approx(expected)
    dates = compute_effect(model, frame, "opened")
    expected = model.predict(frame.assign(opened=dates.opened.values[3])).mean()
    assert dates["mean"][3] == pytest.approx(expected)


def test_the_figure_has_a_panel_for_each_column_and_keeps_text(shops):
    model, frame, _ = shops
    figure = plot_effects(model, frame)
    assert [ax.get_xlabel() for ax in figure.axes][:3] == ["shelf", "price", "urban"]
    assert b">$Medium$<" in render_figure(figure, "svg")
    assert plot_effects(model, frame, [("price", "shelf")]).axes[0].get_ylabel() == "shelf"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("Price", 1, 2), "no column 'Price'. Did you mean 'price'"),
        (("shelf", "good", "Bad"), "no level 'good'. Did you mean 'Good'"),
        (("price", "high", 2), "'price' takes finite numbers"),
    ],
)
def test_a_wrong_column_or_value_is_named(shops, arguments, message):
    with pytest.raises(ValueError, match=message):
        compute_contrast(*shops[:2], *arguments)
