"""Text, categorical and date columns in data frames."""

from io import StringIO

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_selection import SelectFromModel

from polyamp import AMPRegressor, load, reference, save
from polyamp.cli import main

EFFECTS = {"north": 0.0, "south": 3.0, "west": -2.0}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    days = rng.integers(0, 300, 150)
    frame = pd.DataFrame(
        {
            "name": ["".join(rng.choice(list("abcdef"), 12)) for _ in range(150)],
            "price": rng.normal(size=150),
            "site": rng.choice(list(EFFECTS), 150),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
            "open": rng.random(150) < 0.5,
        }
    )
    f = 2 * frame.price + frame.site.map(EFFECTS) + 0.01 * days
    return frame, f, f + rng.normal(0, 0.1, 150)


@pytest.fixture(scope="module")
def model(data):
    frame, _, y = data
    return AMPRegressor(1).fit(frame, y)


def test_the_fit_is_that_of_indicators_and_days(data, model):
    frame, f, y = data
    days = (frame.day - pd.Timestamp("1970-01-01")).dt.days
    columns = [frame.price, pd.get_dummies(frame.site), days, frame.open]
    expected = AMPRegressor(1).fit(np.column_stack(columns).astype(float), y)
    assert_allclose(model.coef_, expected.coef_)
    assert model.terms_ == ["price", "site=north", "site=south", "site=west", "day", "open"]
    assert np.std(model.predict(frame) - f) < 0.03
    assert any("Left out column 'name'" in note for note in model.notes())


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).cast({"site": pl.Categorical, "day": pl.Date}),
        lambda frame: frame.astype({"site": "category", "day": str}).set_index(frame.price),
        lambda frame: frame.astype(object),
        lambda frame: frame.convert_dtypes(),
    ],
)
def test_other_dtypes_give_the_same_fit(data, model, convert):
    frame, _, y = data
    assert_allclose(AMPRegressor(1).fit(convert(frame), y).coef_, model.coef_)
    assert_allclose(model.predict(convert(frame)), model.predict(frame))


def test_unnamed_columns_are_matched_by_position(data, model):
    frame, _, y = data
    unnamed = AMPRegressor(1).fit(frame.set_axis(range(5), axis=1), y)
    assert unnamed.terms_[:2] == ["x1", "x2=north"]
    assert_allclose(unnamed.predict(frame.to_numpy()), model.predict(frame))
    with pytest.raises(ValueError, match="4 columns, and the training frame had 5"):
        unnamed.predict(frame.to_numpy()[:, :4])


def test_categories_may_be_numbers_or_intervals(data):
    frame, _, y = data
    codes = frame.site.map({"north": 1, "south": 2, "west": 3})
    X = pd.DataFrame({"code": codes.astype("category"), "band": pd.cut(frame.price, [-9, 0, 9])})
    model = AMPRegressor(1).fit(X, y)
    assert model.encoding_.feature_names == ["code=1", "code=2", "code=3", "band=(0, 9]"]
    assert_array_equal(model.predict(X.assign(code=codes * 1.0)), model.predict(X))


def test_an_unseen_level_counts_as_missing(data, model):
    row = data[0][:1]
    with pytest.warns(UserWarning, match="count as missing: 'east'"):
        unseen = model.predict(row.assign(site="east"), return_std=True)
    assert_array_equal(unseen, model.predict(row.assign(site=None), return_std=True))
    assert unseen[1] > 5 * model.predict(row, return_std=True)[1]


def test_scikit_learn_sees_the_frames_columns(data, model):
    frame = data[0]
    selector = SelectFromModel(model, threshold=0.01, importance_getter="feature_importances_")
    assert list(selector.fit(frame, data[2]).get_feature_names_out()) == ["price", "site", "day"]
    with pytest.raises(ValueError, match="no column 'site'"):
        model.predict(frame.drop(columns="site"))


def test_the_encoding_is_saved_and_is_the_commands(data, model, tmp_path, monkeypatch):
    frame, _, y = data
    monkeypatch.chdir(tmp_path)
    save(model, "frame.nc")
    loaded = load("frame.nc")
    assert_array_equal(loaded.predict(frame), model.predict(frame))
    assert (loaded.notes(), list(loaded.feature_names_in_)) == (model.notes(), list(frame))
    frame.assign(y=y).to_csv("table.csv", index=False)
    output = CliRunner().invoke(main, "predict frame.nc table.csv").stdout
    assert_allclose(pd.read_csv(StringIO(output)).prediction, model.predict(frame))
    CliRunner().invoke(main, "fit table.csv --target y --degree 1 --out file.nc")
    assert load("file.nc").terms_ == model.terms_
    assert_allclose(load("file.nc").predict(frame), model.predict(frame))


def test_the_reference_takes_the_frame(data, model):
    frame, _, y = data
    exact = reference.exact(model, frame, y)
    idata = reference.sample(model, frame, y, draws=500, tune=100, cores=1)
    assert list(idata.posterior.term.values) == model.terms_
    assert reference.validate(exact, idata).fitted_distance < 0.05
