import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad
from sklearn.preprocessing import PolynomialFeatures

from polyamp.errors import TooLargeError
from polyamp.theory import (
    MarchenkoPastur,
    design_spectrum,
    predicted_top_eigenvalue,
    top_eigenvalue,
)


def dense_eigenvalues(X, degree, interaction_only, centered):
    expand = PolynomialFeatures(degree, interaction_only=interaction_only)
    matrix = expand.fit_transform(X)
    if centered:
        matrix = (matrix - matrix.mean(axis=0))[:, 1:]
    values = np.linalg.svdvals(matrix / np.linalg.norm(matrix, axis=0)) ** 2
    return values[values > 1e-13]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(2, 60), st.integers(1, 6), st.integers(1, 3), st.booleans(), st.booleans())
def test_matches_a_dense_svd(n_rows, n_features, degree, interaction_only, centered):
    X = np.random.default_rng(n_rows).standard_normal((n_rows, n_features))
    expected = dense_eigenvalues(X, degree, interaction_only, centered)
    options = {"interaction_only": interaction_only, "centered": centered}
    np.testing.assert_allclose(design_spectrum(X, degree, **options), expected, atol=1e-9)
    assert top_eigenvalue(X, degree, **options) == pytest.approx(expected[0], rel=1e-5)


@pytest.mark.parametrize(
    ("n_rows", "n_features", "measured", "predicted"),
    [(1000, 10, 4.99, 4.39), (2000, 20, 8.41, 7.77), (4500, 50, 18.63, 17.95)],
)
def test_rows_of_the_papers_first_table(n_rows, n_features, measured, predicted):
    rng = np.random.default_rng(0)
    tops = [top_eigenvalue(rng.standard_normal((n_rows, n_features))) for _ in range(20)]
    assert np.mean(tops) == pytest.approx(measured, abs=0.1)
    assert predicted_top_eigenvalue(n_rows, n_features) == pytest.approx(predicted, abs=0.006)


@pytest.mark.parametrize("degree", [2, 3, 4])
def test_prediction_is_the_energy_along_the_constant_vector(degree):
    X = np.random.default_rng(0).standard_normal((20_000, 6))
    matrix = PolynomialFeatures(degree).fit_transform(X)
    second_moment = (matrix.mean(axis=0) ** 2 / (matrix**2).mean(axis=0)).sum()
    assert predicted_top_eigenvalue(*X.shape, degree) == pytest.approx(second_moment, rel=0.03)
    assert second_moment < top_eigenvalue(X, degree)


def test_centring_removes_the_outlier_of_a_quadratic_and_leaves_those_of_a_cubic():
    rng = np.random.default_rng(0)
    X, law = rng.standard_normal((2000, 40)), MarchenkoPastur(2000, 860)
    previous, after = design_spectrum(X), design_spectrum(X, centered=True)
    assert previous[0] > 4 * law.edges[1]
    assert max(previous[1], after[0]) < 1.25 * law.edges[1]
    assert law.distance(after) < 0.03
    # A feature x is correlated with every x y², which leaves one large value a feature.
    cubic = design_spectrum(rng.standard_normal((4000, 14)), 3, centered=True)
    assert cubic[13] > 1.5 * cubic[14]


def test_units_and_dead_columns_change_nothing():
    X = np.random.default_rng(0).standard_normal((40, 3))
    other = np.column_stack([X * [1e-150, 1, 1e150], np.zeros(40)])
    np.testing.assert_allclose(design_spectrum(other, 3), design_spectrum(X, 3), atol=1e-10)
    assert top_eigenvalue(np.ones((5, 2)), centered=True) == 0


@pytest.mark.parametrize("shape", [(900, 300), (500, 500), (300, 900)])
def test_the_law_describes_a_gaussian_matrix(shape):
    law = MarchenkoPastur(*shape)
    assert quad(law.density, *law.edges)[0] == pytest.approx(1, abs=1e-6)
    matrix = np.random.default_rng(0).standard_normal(shape) / np.sqrt(shape[0])
    values = np.linalg.svdvals(matrix) ** 2
    assert law.distance(values) < 0.015
    assert law.distance(1.5 * values) > 0.1


def test_refusals():
    with pytest.raises(TooLargeError, match="top_eigenvalue"):
        design_spectrum(np.ones((1000, 200)), 3)
    with pytest.raises(TooLargeError, match="terms"):
        top_eigenvalue(np.ones((2, 1000)), 4)
    with pytest.raises(ValueError, match="NaN"):
        top_eigenvalue([[1.0], [np.nan]])
    with pytest.raises(ValueError, match="shape"):
        top_eigenvalue(np.ones(5))
