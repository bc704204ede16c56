import pickle
from dataclasses import dataclass, fields, is_dataclass, replace

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from polyamp import AMPRegressor, Heredity, ScaleMixture, SoftThreshold, SpikeSlab, load, save
from polyamp.io.models import Saved, read_saved, write_saved
from polyamp.preprocessing.encoding.records import Column, Encoding

GROUPS = ("linear", "square", "cross")
STATED = SpikeSlab(dict.fromkeys(GROUPS, 0.3), dict.fromkeys(GROUPS, 1) | {"intercept": np.inf})

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 5))
Y = 1 + X[:, 0] - 2 * X[:, 1] * X[:, 2] + 0.1 * rng.normal(size=300)
NEW = np.vstack([rng.normal(size=(20, 5)), np.full(5, 50.0), [np.nan, 1, 2, np.nan, 0]])


@pytest.fixture(scope="module")
def model():
    return AMPRegressor().fit(X + 10, Y)


@pytest.fixture
def path(tmp_path, model):
    save(model, tmp_path / "model.nc")
    return tmp_path / "model.nc"


def assert_same(left, right):
    assert type(left) is type(right) or isinstance(left, np.generic)
    if is_dataclass(left):
        for part in fields(left):
            if part.compare:
                assert_same(getattr(left, part.name), getattr(right, part.name))
    elif isinstance(left, np.ndarray):
        assert_array_equal(left, right, strict=True)
    else:
        assert left == right


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"solver": "amp", "extrapolation": "polynomial"},
        {"solver": "vamp", "prior": STATED, "noise_variance": 0.01},
        {"prior": Heredity(STATED.inclusion, STATED.variance, (1, 2, 1, 1, 0.5))},
        {"prior": ScaleMixture(dict.fromkeys(GROUPS, (0.1, 0.2)), {g: [1, 4] for g in GROUPS})},
        {"prior": SoftThreshold(2.0), "solver": "amp"},
        {"prior": "heredity", "keep_terms": {"x3", "x0 x4"}},
        {"prior": "mixture", "interaction_only": True, "degree": np.int64(3)},
        {"noise": "student_t", "degree": "auto", "keep_terms": ["x4"], "random_state": None},
    ],
    ids=lambda params: ",".join(params),
)
def test_a_loaded_model_is_the_fitted_one(tmp_path, params):
    fitted = AMPRegressor(**params).fit(X, Y)
    save(fitted, tmp_path / "model.nc")
    loaded = load(tmp_path / "model.nc")
    assert_same(fitted.fit_, loaded.fit_)
    assert loaded.get_params() == fitted.get_params()
    assert_array_equal(loaded.coef_, fitted.coef_)
    assert_array_equal(loaded.predict(NEW, return_std=True), fitted.predict(NEW, return_std=True))
    assert_array_equal(loaded.predict_interval(NEW), fitted.predict_interval(NEW))


def test_a_learned_prior_survives_as_a_parameter(tmp_path, model):
    save(AMPRegressor(prior=model.prior_).fit(X + 10, Y), tmp_path / "model.nc")
    assert load(tmp_path / "model.nc").prior == model.prior_


@pytest.mark.parametrize(
    "state",
    [np.random.RandomState(3), np.random.default_rng(3), np.random.Generator(np.random.Philox(3))],
)
def test_a_generator_goes_on_where_it_was(tmp_path, model, state):
    write_saved(Saved(model.fit_, {"random_state": state}, False), tmp_path / "model.nc")
    assert load(tmp_path / "model.nc").random_state.normal() == state.normal()


def test_odd_column_names_survive(tmp_path):
    names = ["a b", "größe/м²", "", "x\0\n'\"", "term"]
    frame = pd.DataFrame(X, columns=names)
    fitted = AMPRegressor(keep_terms=np.array(["term"])).fit(frame, Y)
    save(fitted, tmp_path / "größe.nc")
    loaded = load(tmp_path / "größe.nc")
    assert list(loaded.feature_names_in_) == names
    assert loaded.terms_ == fitted.terms_
    assert loaded.keep_terms == ["term"]
    assert_array_equal(loaded.predict(frame), fitted.predict(frame))


def test_the_encoding_lasts_until_the_next_fit(path, model):
    columns = (
        Column("a", "text", levels=("p", "q"), pooled=True),
        Column("b", "date"),
        Column("c"),
    )
    encoding = Encoding(columns, "y", ("-999",))
    save(model, path, encoding=encoding)
    loaded = pickle.loads(pickle.dumps(load(path)))
    save(loaded, path)
    assert read_saved(path).encoding == encoding
    save(loaded.fit(X, Y), path)
    assert read_saved(path).encoding is None
    with pytest.raises(ValueError, match="encoding gives 1 features"):
        save(model, path, encoding=Encoding((Column("a"),)))


def test_other_programs_can_evaluate_the_polynomial(path, model):
    file = xr.load_dataset(path)
    assert list(file.term.values) == model.terms_
    centered = np.column_stack([X + 10 - file.features_origin.values, np.ones(len(X))])
    terms = centered[:, file.factors.values].prod(axis=2)
    by_hand = file.centered_intercept.item() + terms @ file.centered_coef.values
    assert_allclose(by_hand, model.predict(X + 10), atol=1e-10)


def test_what_cannot_be_saved_leaves_the_old_file(path, model):
    @dataclass(frozen=True)
    class Homemade(SpikeSlab):
        pass

    before = path.read_bytes()
    with pytest.raises(NotFittedError):
        save(AMPRegressor(), path)
    with pytest.raises(TypeError, match="takes an AMPRegressor"):
        save(path, model)
    with pytest.raises(TypeError, match="prior is a Homemade"):
        write_saved(Saved(replace(model.fit_, prior=Homemade({}, {})), {}, False), path)
    assert path.read_bytes() == before


def test_a_flipped_bit_is_found(path):
    data = path.read_bytes()
    for position in [*range(0, len(data) - 80, 97), len(data) - 1]:
        path.write_bytes(data[:position] + bytes([data[position] ^ 4]) + data[position + 1 :])
        with pytest.raises(ValueError, match="damaged"):
            load(path)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.99])
def test_a_cut_file_is_found(path, share):
    data = path.read_bytes()
    kept = data[: int(share * len(data))]
    for damaged in (kept, kept.ljust(len(data), b"\1")):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            load(path)


def test_a_copy_by_another_program_loads_unless_it_was_edited(path, model):
    file = xr.load_dataset(path)
    file.assign_attrs(history="copied").to_netcdf(path)
    assert_array_equal(load(path).predict(NEW), model.predict(NEW))
    file.assign(centered_coef=2 * file.centered_coef).to_netcdf(path)
    with pytest.raises(ValueError, match="edited"):
        load(path)


def test_a_newer_file_says_to_upgrade(path):
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(ValueError, match=r"newer polyamp.*version is 99.*Upgrade"):
        load(path)


@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
def test_another_netcdf_file_is_named_as_such(path, engine):
    xr.Dataset({"a": ("b", [1.0])}).to_netcdf(path, engine=engine)
    with pytest.raises(ValueError, match="netCDF file, but not a polyamp model"):
        load(path)
