import numpy as np
import pytest
from numpy.testing import assert_allclose

from polyamp import AMPRegressor, SpikeSlab


@pytest.fixture
def data(rng):
    X = rng.normal([3, -2, 0.05], size=(300, 3))
    return X, X[:, 0] * X[:, 1] + 0.1 * rng.normal(size=300)


@pytest.mark.parametrize(
    ("origin", "is_centered", "terms"),
    [
        ("zero", [0, 0, 0], {"x0 x1"}),
        ("auto", [1, 1, 0], {"x0", "x1", "x0 x1"}),
        ("mean", [1, 1, 1], {"x0", "x1", "x0 x1"}),
    ],
)
def test_the_model_is_sparse_about_the_origin(origin, is_centered, terms, data):
    model = AMPRegressor(origin=origin).fit(*data)
    assert_allclose(model.origin_, data[0].mean(axis=0) * is_centered)
    assert set(np.array(model.terms_)[model.inclusion_probability_ > 0.5]) == terms
    refit = AMPRegressor(origin=origin, prior=model.prior_).fit(*data)
    assert_allclose(refit.origin_, model.origin_)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"origin": 0}, "origin must be one of 'auto', 'mean', 'zero'"),
        ({"origin": "mean", "prior": SpikeSlab(0.5, 1.0)}, "needs a learned prior"),
    ],
)
def test_an_invalid_origin_is_refused(settings, message, data):
    with pytest.raises(ValueError, match=message):
        AMPRegressor(**settings).fit(*data)
