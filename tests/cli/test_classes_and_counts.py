from io import StringIO
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, cross_val_predict

from polyamp import AMPClassifier, AMPRegressor, load
from polyamp.cli import main

rng = np.random.default_rng(0)
FEATURES = pd.DataFrame(rng.normal(size=(150, 2)), columns=["a", "b"])
CODES = 1 * (rng.logistic(2 * FEATURES.a) > 0)
FIT = ("fit", "t.csv", "--target", "y", "--out", "m.nc")


def run_command(*args):
    return CliRunner().invoke(main, args, catch_exceptions=False)


def predict_table():
    return pd.read_csv(StringIO(run_command("predict", "m.nc", "t.csv").stdout))


@pytest.fixture
def write_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda **columns: FEATURES.assign(**columns).to_csv("t.csv", index=False)


@pytest.mark.parametrize("labels", [[0, 1], [False, True], ["no", "yes"], [-0.5, 2.0]], ids=str)
def test_a_two_valued_target_is_fitted_as_classes(write_table, labels):
    write_table(y=np.array(labels)[CODES])
    assert f"{labels[0]!r} and {labels[1]!r}, so they are treated" in run_command(*FIT).output
    table, expected = predict_table(), AMPClassifier().fit(FEATURES, CODES)
    assert_allclose(table[f"probability_{labels[1]}"], expected.predict_proba(FEATURES)[:, 1])
    assert table.prediction.tolist() == [labels[code] for code in expected.predict(FEATURES)]


def test_noise_overrides_the_choice(write_table):
    write_table(y=CODES)
    assert "fitted as a number" in run_command(*FIT, "--noise", "gaussian").output
    assert isinstance(load("m.nc"), AMPRegressor)
    write_table(y=np.array(["=low", "mid", "top"])[np.digitize(FEATURES.a, [-0.5, 0.5])])
    assert "--noise logit fits several classes" in run_command(*FIT).output
    assert "3 classes" in run_command(*FIT, "--noise", "probit").output
    assert set(predict_table().prediction) == {"'=low", "mid", "top"}


@pytest.mark.parametrize("marker", ["", "NA"])
def test_a_missing_label_is_named(write_table, marker):
    write_table(y=[marker, *np.array(["no", "yes"])[CODES[1:]]])
    assert "leaves the target missing" in run_command(*FIT).output


def test_the_exposure_is_read_again_for_predictions(write_table):
    years = np.geomspace(0.5, 20, 150)
    y = np.random.default_rng(1).poisson(years * np.exp(FEATURES.a / 2))
    write_table(y=y, years=years)
    assert "log(y) = " in run_command(*FIT, "--noise", "poisson", "--exposure", "years").output
    expected = AMPRegressor(noise="poisson").fit(FEATURES, y, exposure=years)
    assert_allclose(predict_table().prediction, expected.predict(FEATURES, exposure=years))
    assert run_command(*FIT, "--exposure", "years").exit_code == 2


def test_compare_scores_classes_by_log_loss(write_table):
    write_table(y=np.array(["no", "yes"])[CODES])
    options = "--estimators", "empirical_bayes,ridge,oracle", "--jobs", "1", "--out", "out"
    output = run_command("compare", "t.csv", "--target", "y", *options).output
    assert "treated as classes" in output
    assert "It needs additive noise, not Logit." in output
    folds = KFold(5, shuffle=True, random_state=0)
    expected = cross_val_predict(AMPClassifier(), FEATURES, CODES, cv=folds, method="predict_proba")
    loss = xr.load_dataset("out/results.nc").log_loss.mean("realization")
    assert loss.sel(estimator="empirical_bayes") == pytest.approx(log_loss(CODES, expected))
    assert loss.sel(estimator="ridge") < 1.15 * log_loss(CODES, expected)


def test_fit_passes_the_validated_model_to_the_report(write_table, monkeypatch):
    write_report = Mock(side_effect=lambda path, **_: path)  # rendering the figures is slow
    monkeypatch.setattr("polyamp.report.write_report", write_report)
    write_table(y=FEATURES.a + CODES)
    assert "Wrote report.html" in run_command(*FIT, "--degree", "1", "--report").output
    idata = write_report.call_args.kwargs["idata"]
    assert idata["model"].attrs["equation"].startswith("y = ")
    assert idata["validation"]["verdict"].item() == "agree"
