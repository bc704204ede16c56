import doctest

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

from polyamp import AMPClassifier, AMPRegressor, SpikeSlab, classifier, load, save
from polyamp.bases import BASES
from polyamp.inspection import compute_contrast, compute_mean_interval


@pytest.fixture
def data(rng):
    X = rng.normal(size=(4400, 5))
    probability = expit(0.5 + 1.5 * X[:, 0] - X[:, 1] * X[:, 2])
    return X, 1 * (rng.random(len(X)) < probability), probability


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([AMPClassifier()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_docstring_example():
    assert doctest.testmod(classifier) == (0, 3)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_probabilities_are_calibrated(data, link):
    X, y, probability = data
    predicted = AMPClassifier(link=link).fit(X[:400], y[:400]).predict_proba(X[400:])[:, 1]
    assert log_loss(y[400:], predicted) < 1.03 * log_loss(y[400:], probability[400:])
    for rows in np.array_split(np.argsort(predicted), 4):
        assert predicted[rows].mean() == pytest.approx(probability[400:][rows].mean(), abs=0.07)


@pytest.mark.parametrize("solver", ["ep", "amp", "vamp"])
def test_a_gaussian_prior_gives_l2_logistic_regression(data, solver):
    X, y, _ = data
    model = AMPClassifier(1, prior=SpikeSlab(1.0, 0.01), solver=solver).fit(X, y)
    expected = LogisticRegression(alpha=100, tol=1e-8).fit(X, y)
    assert_allclose(model.coef_, expected.coef_[0], atol=0.003)
    assert model.intercept_ == pytest.approx(expected.intercept_[0], abs=0.003)


@pytest.mark.parametrize(("row_count", "solver"), [(12, "auto"), (300, "auto"), (300, "amp")])
def test_separable_classes_have_a_finite_fit(rng, row_count, solver):
    X = rng.normal(size=(row_count, 2))
    model = AMPClassifier(solver=solver).fit(X, X[:, 0] > 0)
    assert model.converged_
    assert np.abs(model.coef_).max() < 1000
    near, far = model.predict_proba([[1e-3, 0], [1.5, 0]])[:, 1]
    assert 0.05 < near < 0.95
    assert far > 0.8


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-1, 1], [0.5, 1.5]])
def test_labels_do_not_change_the_fit(data, labels, tmp_path):
    X, y = data[0][:200], data[1][:200]
    save(AMPClassifier().fit(X, np.array(labels)[y]), tmp_path / "model.nc")
    model, expected = load(tmp_path / "model.nc"), AMPClassifier().fit(X, y)
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))
    assert_array_equal(model.predict(X), np.array(labels)[expected.predict(X)], strict=True)
    assert model.equation().startswith(f"logit(P(y = {labels[1]})) = ")


def test_more_classes_go_one_against_the_rest(rng, tmp_path):
    X = rng.normal(size=(300, 3))
    y = np.array(["a", "b", "c"])[np.argmax(2 * X + rng.gumbel(size=X.shape), axis=1)]
    model = AMPClassifier().fit(X, y)
    expected = np.array([AMPClassifier().fit(X, y == c).predict_proba(X)[:, 1] for c in "abc"])
    assert_allclose(model.predict_proba(X), (expected / expected.sum(axis=0)).T)
    assert model.coef_.argmax(axis=1).tolist() == [0, 1, 2]
    assert model.summary(1).index.tolist() == [("a", "x0"), ("b", "x1"), ("c", "x2")]
    save(model, tmp_path / "model.nc")
    assert_array_equal(load(tmp_path / "model.nc").predict_proba(X), model.predict_proba(X))
    assert_array_equal(model.predict(da.from_array(X, (100, 3))).compute(), model.predict(X))


def test_a_frame_with_text_and_missing_values_is_fitted_and_inspected(rng):
    frame = pd.DataFrame({"x": rng.normal(size=900), "group": rng.choice(["a", "b"], 900)})
    y = rng.random(900) < expit(frame.x + 1.5 * (frame.group == "b") - 1)
    frame.loc[::10, "x"] = np.nan
    model = AMPClassifier().fit(frame, y)
    contrast = compute_contrast(model, frame, "group", "b", "a", level=0.99)
    assert 0.8 < contrast["lower"] < 1.5 < contrast["upper"]
    assert_allclose(compute_mean_interval(model, frame)["mean"], model.predict_proba(frame)[:, 1])


@pytest.mark.parametrize("basis", BASES)
def test_every_basis_classifies(rng, basis):
    X = rng.uniform(-2, 2, size=(1300, 2))
    probability = expit(2 * X[:, 0] ** 2 - 2.5)
    y = rng.random(1300) < probability
    predicted = AMPClassifier(basis=basis).fit(X[:300], y[:300]).predict_proba(X[300:])
    assert log_loss(y[300:], predicted) < 1.12 * log_loss(y[300:], probability[300:])


def test_a_rare_class_does_not_overshoot(rng):
    X = rng.normal(size=(2000, 1)) @ [[1, 0.5]] + [0, 1] * rng.normal(size=(2000, 1))
    model = AMPClassifier(1).fit(X, rng.logistic(-6 + 2.7 * X[:, 0]) > 0)
    assert model.converged_
    assert_allclose([model.intercept_, model.coef_[0]], [-6, 2.7], rtol=0.25)


def test_random_labels_seldom_give_a_probable_term(rng):
    fits = (
        AMPClassifier().fit(rng.normal(size=(200, 6)), rng.random(200) < 0.4) for _ in range(15)
    )
    assert sum(model.inclusion_probability_.max() > 0.5 for model in fits) <= 3


def test_equal_rows_of_discrete_features_count_as_observations(rng):
    X = rng.geometric(0.6, size=(600, 4)).astype(float)
    assert AMPClassifier(1).fit(X, X.sum(axis=1) > 8).weight_type_ == "frequency"


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a"] * 6, "one class, 'a'"),
        (["a", "b", np.nan] * 2, r"missing \(NaN\) in row 2"),
        (np.array(["a", 1] * 3, dtype=object), "mixes labels"),
        (np.linspace(0, 1, 6), "continuous"),
    ],
)
def test_invalid_labels_are_named(rng, y, message):
    with pytest.raises(ValueError, match=message):
        AMPClassifier().fit(rng.normal(size=(6, 2)), y)


def test_a_regressor_notes_a_two_valued_target(data):
    X, y, probability = data
    assert "AMPClassifier" in AMPRegressor().fit(X[:100], y[:100]).notes()[0]
    assert AMPRegressor().fit(X[:100], probability[:100]).notes() == []
