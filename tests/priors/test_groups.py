import numpy as np
import pytest
from numpy.testing import assert_array_equal

from polyamp import AMPRegressor, Heredity, ScaleMixture, SpikeSlab, load, save

GROUPS = ("linear", "square", "cross")


@pytest.mark.parametrize(
    ("prior_class", "values"),
    [
        (SpikeSlab, (0.3, 100.0)),
        (Heredity, (1, 2)),
        (ScaleMixture, ((0.2, 0.1), (1.0, 9.0))),
        (ScaleMixture, (0.3, 100.0)),
    ],
)
def test_one_value_serves_all_groups(prior_class, values, rng, tmp_path):
    X = rng.normal(size=(60, 3))
    y = 5 + X[:, 0] * X[:, 1] + rng.normal(size=60)
    by_group = prior_class(*(dict.fromkeys(GROUPS, value) for value in values))
    model = AMPRegressor(prior=prior_class(*values)).fit(X, y)
    assert_array_equal(model.coef_, AMPRegressor(prior=by_group).fit(X, y).coef_)
    save(model, tmp_path / "model.nc")
    assert load(tmp_path / "model.nc").prior_ == prior_class(*values)


@pytest.mark.parametrize("typo", ["linaer", "sqaure", "cros", "Linear", "intercpt"])
@pytest.mark.parametrize("prior_class", [SpikeSlab, ScaleMixture])
def test_a_misspelt_group_is_refused_at_construction(prior_class, typo):
    with pytest.raises(ValueError, match=f"'{typo}' is not a group. Did you mean"):
        prior_class({typo: 0.1}, 1.0)


@pytest.mark.parametrize(
    ("inclusion", "message"),
    [
        ({"linear": 0.1, "genes": 0.2}, "'genes' is not a group. The model's groups are linear"),
        ({"square": 0.1}, "no inclusion for 'linear'"),
    ],
)
def test_keys_are_checked_against_the_model_at_fit_time(inclusion, message, rng):
    model = AMPRegressor(1, prior=SpikeSlab(inclusion, 1.0))
    with pytest.raises(ValueError, match=message):
        model.fit(rng.normal(size=(20, 2)), rng.normal(size=20))


def test_groups_of_a_basis_and_of_higher_degrees_are_accepted():
    prior = SpikeSlab({"store levels": 0.75, "linear": 0.5, "x^2 y": 0.1}, 2.0)
    weight, _ = prior.get_group_mixture(("linear", "store levels"))
    assert_array_equal(weight[1], [0.5, 0.75])


@pytest.mark.parametrize("values", [("0.3", 1.0), (0.3, None), ([0.1], 1.0), (0.3, np.inf)])
def test_a_value_that_is_not_a_valid_number_is_named(values):
    with pytest.raises(ValueError, match=r"(inclusion|variance) must be a"):
        SpikeSlab(*values)
