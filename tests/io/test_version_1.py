"""The files come from data/make_version_1.py, run by the first release. Never rewrite them."""

import json
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from polyamp import load, save
from polyamp.io.models import read_saved
from polyamp.io.tables import read_rows
from polyamp.schema import RecordSchema

DIRECTORY = Path(__file__).parent / "data" / "version_1"
MODEL_NAMES = sorted(path.stem for path in DIRECTORY.glob("*.csv"))


@pytest.fixture(params=["as stored", "saved again"])
def get_path(request, tmp_path):
    def get_path(name):
        if request.param == "as stored":
            return DIRECTORY / f"{name}.nc"
        save(load(DIRECTORY / f"{name}.nc"), tmp_path / "model.nc")
        return tmp_path / "model.nc"

    return get_path


def test_every_fixture_is_found():
    assert len(MODEL_NAMES) == 12


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_predictions_are_those_of_the_release(name, get_path):
    path, expected = get_path(name), pd.read_csv(DIRECTORY / f"{name}.csv")
    model, encoding = load(path), read_saved(path).encoding
    X = expected.iloc[:, :-4].to_numpy()
    if encoding is not None:
        X = read_rows(DIRECTORY / f"{name}.csv", encoding).X
        X = pd.DataFrame(X, columns=model.feature_names_in_)
    actual = np.column_stack([*model.predict(X, return_std=True), model.predict_interval(X)])
    expected, is_complete = expected.iloc[:, -4:].to_numpy(), ~np.isnan(np.asarray(X)).any(axis=1)
    assert_allclose(actual[is_complete], expected[is_complete], rtol=1e-9)
    # Imputation inverts the features' covariance, which indicators make nearly singular.
    round_off = np.finfo(float).eps * np.linalg.cond(model.fit_.features.covariance)
    assert_allclose(actual[~is_complete], expected[~is_complete], rtol=max(round_off, 1e-9))


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_attributes_are_those_of_the_release(name, get_path):
    model, expected = load(get_path(name)), json.loads((DIRECTORY / f"{name}.json").read_text())
    assert repr(model.prior_) == expected.pop("prior_")
    assert len(model.notes()) == len(expected.pop("notes"))
    scores = {int(degree): score for degree, score in expected.pop("degree_scores_").items()}
    assert getattr(model, "degree_scores_", {}) == scores
    for attribute in ("coef_", "intercept_"):  # computed on loading, with round-off
        assert_allclose(getattr(model, attribute), expected.pop(attribute), rtol=1e-9, atol=1e-12)
    for attribute, value in expected.items():
        assert_array_equal(getattr(model, attribute, ()), value)
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.equation().startswith("y = ")


def test_every_schema_covers_the_fields_of_its_class():
    assert {"Fit", "Terms", "Frame", "SpikeSlab", "Column"} <= RecordSchema.registry.keys()
    for schema in RecordSchema.registry.values():
        names = [
            field.name for field in fields(schema.record_class) if field.compare and field.init
        ]
        assert sorted(schema.fields.values()) == sorted(names)
