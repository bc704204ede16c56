import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from polyamp import AMPRegressor, SpikeSlab, load, save


@pytest.mark.parametrize("solver", ["amp", "vamp", "swamp", "ep"])
def test_the_warning_names_max_iter_when_that_ended_the_run(solver, rng, tmp_path):
    X = rng.normal(size=(300, 4))
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=300)
    with pytest.warns(ConvergenceWarning, match="reached max_iter after 14 iterations"):
        model = AMPRegressor(solver=solver, max_iter=14, tol=1e-14).fit(X, y)
    save(model, tmp_path / "model.nc")
    assert not model.converged_
    assert load(tmp_path / "model.nc").fit_.status == "max_iter"


def fit_diffuse_polynomial(x, y, degree):
    prior = SpikeSlab(inclusion=1.0, variance=1e20)
    return AMPRegressor(degree, prior=prior, noise_variance=1e-4).fit(x[:, None], y)


@pytest.mark.parametrize(("low", "degree"), [(-9, 10), (100, 6), (2000, 4)])
def test_an_ill_conditioned_fixed_prior_is_reported(low, degree, rng):
    x = rng.uniform(low, low + 6, 70)
    with pytest.warns(ConvergenceWarning, match="ill-conditioned"):
        model = fit_diffuse_polynomial(x, np.sin(x) + rng.normal(0, 0.01, 70), degree)
    assert not model.converged_


@pytest.mark.parametrize(("low", "degree"), [(-3, 10), (-9, 4)])
def test_a_well_conditioned_diffuse_prior_gives_least_squares(low, degree, rng):
    x = rng.uniform(low, low + 6, 70)
    y = np.sin(x) + rng.normal(0, 0.01, 70)
    model = fit_diffuse_polynomial(x, y, degree)
    assert model.converged_
    expected = np.polynomial.Polynomial.fit(x, y, degree).convert().coef
    assert_allclose([model.intercept_, *model.coef_], expected, rtol=1e-4, atol=1e-8)
