import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from polyamp import AMPRegressor
from polyamp.preprocessing.weights import resolve_weights
from polyamp.rowwise import distribute_rows

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def make_table(kind, rng):
    X = rng.normal(size=(48, 5))
    if kind != "continuous":
        X = rng.integers(0, 2, (48, 3)).astype(float)
    y = 2 * X[:, 0] + rng.normal(size=48)
    return X, y.round(1) if kind == "rounded" else y


@pytest.mark.parametrize("kind", ["continuous", "factorial", "rounded"])
@pytest.mark.parametrize(("copies", "scale"), [(2, None), (10, None), (1, 100), (1, 1 / 48)])
def test_copies_and_the_scale_of_weights_do_not_change_the_fit(kind, copies, scale, rng):
    X, y = make_table(kind, rng)
    expected = AMPRegressor().fit(X, y).predict_interval(X)
    model = AMPRegressor().fit(np.tile(X, (copies, 1)), np.tile(y, copies), scale)
    assert_allclose(model.predict_interval(X), expected, atol=1e-6)


@given(st.floats(1e-200, 1e200))
def test_relative_weights_sum_to_the_effective_size(scale):
    X, y = make_table("continuous", rng := np.random.default_rng(0))
    weight = rng.lognormal(size=48)
    count = resolve_weights(X, y, scale * weight).count
    assert_allclose(count, weight * weight.sum() / np.square(weight).sum())


def test_a_frequency_table_has_the_standard_errors_of_its_observations(rng):
    X = rng.integers(0, 3, (3000, 2)).astype(float)
    y = rng.binomial(4, 0.2 + 0.2 * X[:, 0]).astype(float)
    cells, count = np.unique(np.column_stack([X, y]), axis=0, return_counts=True)
    residual = y - np.polyval(np.polyfit(X[:, 0], y, 1), X[:, 0])
    expected = residual.std() / X[:, 0].std() / np.sqrt(3000)
    for data in ((X, y), (cells[:, :2], cells[:, 2], count)):
        model = AMPRegressor(1).fit(*data)
        assert model.weight_type_ == "frequency"
        assert model.centered_coef_std_[0] == pytest.approx(expected, rel=0.03)
    assert AMPRegressor(1, weight_type="relative").fit(X, y).centered_coef_std_[0] > 5 * expected


@pytest.mark.parametrize("n_levels", [2, 5])
def test_a_target_that_the_level_determines_is_fitted_exactly(n_levels, rng):
    X = np.tile(np.eye(n_levels), (40, 1))
    y = X @ rng.normal(size=n_levels)
    assert_allclose(AMPRegressor().fit(X, y).predict(X), y, atol=1e-4)


def test_frequency_overrides_the_choice(rng):
    X, y = make_table("continuous", rng)
    plain = AMPRegressor(1).fit(X, y)
    counted = AMPRegressor(1, weight_type="frequency").fit(X, y, 100)
    assert counted.centered_coef_std_[0] == pytest.approx(
        plain.centered_coef_std_[0] / 10, rel=0.15
    )
    with pytest.raises(ValueError, match="weight_type must be one of"):
        AMPRegressor(weight_type="survey").fit(X, y)


def test_copies_are_found_with_missing_values_signed_zeros_and_on_dask():
    X = np.array([[np.nan, 0.0], [1, 2], [-np.nan, -0.0], [2, 1], [1, 2], [1, 2]])
    y = np.array([1.5, 2, 1.5, 2, 2, 3])
    for rows in (X, da.from_array(X, chunks=(4, 2))):
        vectors = (distribute_rows(vector, rows) for vector in (y, np.ones(6)))
        assert_array_equal(resolve_weights(rows, *vectors, "relative").source, [0, 1, 0, 3, 1, 5])


def test_each_copy_gets_its_student_t_weight(rng):
    X, y = make_table("continuous", rng)
    weight = AMPRegressor(noise="student_t").fit(np.tile(X, (2, 1)), np.tile(y, 2)).row_weight_
    assert_array_equal(weight[:48], weight[48:])
    assert weight.all()


def test_a_masked_dask_array_gives_the_local_fit(rng):
    X, y = make_table("continuous", rng)
    masked = np.ma.masked_greater(np.where(rng.random(X.shape) < 0.1, 999, X), 900)
    expected = AMPRegressor().fit(masked.filled(np.nan), y)
    lazy = da.from_array(masked, chunks=(20, 3))
    model = AMPRegressor().fit(lazy, y)
    assert_allclose(model.coef_, expected.coef_, atol=1e-8)
    assert_allclose(model.predict(lazy), expected.predict(masked), atol=1e-8)
