from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.gaussian_process.kernels import Matern

from polyamp.bases import KernelBasis
from polyamp.bases.matern import KernelInputs, MaternKernel
from polyamp.bases.warping import InputWarp


@pytest.fixture
def kernel(rng):
    return MaternKernel(*rng.uniform(0.2, 0.9, size=(6, 3)), 0.7, 0.5, 0.3)


def compute_expected_kernel(kernel, left, right):
    """The same kernel from scikit-learn's, whose Matérn 3/2 has the rate √3 / length_scale."""
    additive, product = 0, kernel.product_variance
    for j, (rate, smoothness) in enumerate(zip(kernel.rate, kernel.smoothness, strict=True)):
        pair = left.warped[:, [j]], right.warped[:, [j]]
        correlation = (1 - smoothness) * Matern(1 / rate, nu=0.5)(*pair)
        correlation += smoothness * Matern(3**0.5 / rate, nu=1.5)(*pair)
        additive += kernel.additive_variance[j] * correlation
        product *= 1 + kernel.interaction_weight[j] * (correlation - 1)
    pair = left.warped, right.warped
    radial = kernel.smooth_variance * Matern(3**0.5 / kernel.radial_rate, nu=1.5)(*pair)
    radial += kernel.rough_variance * Matern(0.25 / kernel.radial_rate, nu=0.5)(*pair)
    inner = np.einsum("ij,j,kj->ik", left.clipped, kernel.quadratic_scale, right.clipped)
    return additive + product + radial + inner**2


def test_kernel_matches_scikit_learn(kernel, rng):
    left, right = (KernelInputs(*rng.normal(size=(2, size, 3))) for size in (9, 14))
    for other in (right, left):
        expected = compute_expected_kernel(kernel, left, other)
        assert_allclose(kernel.compute_parts(left, other).matrix, expected)
    assert_allclose(kernel.compute_diagonal(left), expected.diagonal())


@pytest.mark.parametrize("max_count", [10, 40])
def test_terms_and_residual_give_the_nystrom_approximation(kernel, rng, max_count):
    Z, new = rng.normal(size=(2, 40, 3))
    warp = InputWarp.from_rows(Z, np.ones(40))
    basis = KernelBasis.from_rows(warp, kernel, Z, max_count, 0.0)
    rows, centers = (KernelInputs(warp.transform(x), warp.clip(x)) for x in (new, basis.centers))
    cross = compute_expected_kernel(kernel, rows, centers)
    expected = cross @ np.linalg.solve(compute_expected_kernel(kernel, centers, centers), cross.T)
    columns = basis.compute_columns(new)[:, 3:]
    assert columns.shape == (40, max_count)
    assert_allclose(columns @ columns.T, expected)
    residual = (compute_expected_kernel(kernel, rows, rows) - expected).diagonal()
    assert_allclose(replace(basis, coef_variance=2).compute_truncation_variance(new), 2 * residual)


def test_repeated_rows_are_one_center(kernel, rng):
    Z = np.tile(rng.normal(size=(7, 3)), (5, 1))
    basis = KernelBasis.from_rows(InputWarp.from_rows(Z, np.ones(35)), kernel, Z, 35, 0.0)
    assert len(basis.centers) == 7


def test_term_names_differ_from_feature_names():
    features = ["kernel[0]", "b"]
    names = KernelBasis().for_features(features).get_term_names(features)
    assert names[:3] == ["kernel[0]", "b", "kernel_[0]"]


def test_learned_basis_refuses_other_features():
    with pytest.raises(ValueError, match="learned on 2 features, not 3"):
        KernelBasis().for_features("ab").for_features("abc")


@given(st.lists(st.tuples(st.integers(-50, 50), st.integers(1, 4)), min_size=1, max_size=60))
def test_warp_is_monotone_and_reads_weights_as_repeats(pairs):
    values, counts = np.array(pairs).T
    Z, grid = values[:, None] / 10, np.linspace(-9, 9, 200)[:, None]
    warped = InputWarp.from_rows(Z, counts).transform(grid)
    repeated = InputWarp.from_rows(Z.repeat(counts, axis=0), np.ones(counts.sum()))
    assert (np.diff(warped[:, 0]) >= -1e-12).all()
    assert_allclose(warped, repeated.transform(grid), atol=1e-9)
