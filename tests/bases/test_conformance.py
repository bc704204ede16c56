"""Every registered basis inherits these tests, and so does one that only this file defines."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from polyamp import AMPRegressor, load, save
from polyamp.bases import BASES, Basis
from polyamp.bases.smooth import SmoothBasis
from polyamp.operators.rows import Rows
from polyamp.schema import RecordSchema

NAMES = ("a", "b", "c")


@dataclass(frozen=True)
class TanhBasis(Basis):
    """Each feature, and its hyperbolic tangent."""

    schema = RecordSchema("TanhBasis", "n_features")

    @property
    def factors(self):
        return np.tile(np.arange(self.n_features), 2)[:, None]

    def get_term_names(self, features, index=None):
        names = [*features, *(f"tanh({name})" for name in features)]
        return names if index is None else [names[term] for term in index]

    def compute_columns(self, Z, index=slice(None)):
        return np.hstack([Z, np.tanh(2 * Z)])[:, index]


@pytest.fixture(params=[*BASES.values(), TanhBasis], ids=lambda kind: kind.__name__)
def basis(request):
    basis = request.param().for_features(NAMES)
    if not isinstance(basis, SmoothBasis):
        return basis
    Z, ones = np.random.default_rng(0).normal(size=(300, 3)), np.ones(300)
    basis = basis.adapt_to_rows(Rows.from_arrays(Z, ones, ones, 1), np.zeros(3), np.ones(3))
    return basis.add_pairs([(0, 2)], Z, ones, max_frequency=2)


def test_terms_are_described_consistently(basis):
    names, index = basis.get_term_names(NAMES), np.arange(len(basis))[::-2]
    assert len(set(names)) == len(names) == len(basis) == len(basis.group) == len(basis.factors)
    assert basis.get_term_names(NAMES, index) == [names[term] for term in index]
    assert set(basis.group) == set(range(len(basis.group_names)))
    assert basis.gaussian_variance.shape == (len(basis.group_names),)


def test_a_term_depends_on_its_factors_alone(basis, rng):
    Z = rng.normal(size=(20, 3))
    for feature, step in enumerate(np.eye(3)):
        changed = ~np.isclose(basis.compute_columns(Z + step), basis.compute_columns(Z)).all(axis=0)
        assert_array_equal(changed, (basis.factors == feature).any(axis=1))


def test_products_match_the_columns(basis, rng):
    Z, coef, y = rng.normal(size=(20, 3)), rng.normal(size=len(basis)), rng.normal(size=20)
    matrix, index = basis.compute_columns(Z), np.arange(len(basis))[::-2]
    assert_allclose(basis.compute_columns(Z, index), matrix[:, index])
    assert_allclose(basis.evaluate_function(Z, coef), matrix @ coef)
    assert_allclose(basis.evaluate_squares(Z, coef), matrix**2 @ coef)
    assert (basis.compute_norm_bound(Z) >= (1 - 1e-12) * np.linalg.norm(matrix, axis=1)).all()
    operator = basis.make_operator(Rows.from_arrays(Z, y, np.ones(20), len(basis)))
    assert_allclose(operator.matvec(coef), matrix @ coef)
    assert_allclose(operator.rmatvec(y), y @ matrix)
    steps = 1e-6 * np.eye(3)
    slopes = [(basis.compute_columns(Z + step) - matrix) @ coef / 1e-6 for step in steps]
    assert_allclose(basis.compute_gradient(Z, coef), np.transpose(slopes), rtol=1e-3, atol=1e-3)


def test_a_basis_object_fits_predicts_and_is_saved(basis, rng, tmp_path):
    X = rng.normal(size=(600, 3))
    X /= X[:300].std(axis=0)
    signal = 3 * basis.compute_columns(X, np.array([len(basis) - 1]))[:, 0]
    X[7, 0] = np.nan
    model = AMPRegressor(basis=basis).fit(X[:300], signal[:300] + rng.normal(0, 0.1, 300))
    mean, std = model.predict(X[300:], return_std=True)
    assert np.mean((mean - signal[300:]) ** 2) < 0.003
    assert np.median(std) == pytest.approx(0.1, rel=0.2)
    assert model.feature_importances_.argmax() in basis.factors[-1]
    save(model, tmp_path / "model.nc")
    assert_array_equal(load(tmp_path / "model.nc").predict(X), model.predict(X))


def test_polynomial_attributes_name_the_basis_that_lacks_them(rng):
    model = AMPRegressor(basis=TanhBasis()).fit(rng.normal(size=(30, 2)), rng.normal(size=30))
    assert not hasattr(model, "coef_")
    with pytest.raises(ValueError, match=r"equation\(\) needs basis='monomial'.*TanhBasis"):
        model.equation()
