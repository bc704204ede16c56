"""The spectrum of the normalised design A. Eigenvalues are of AᵀA: squared singular values.

Before centring, A is the paper's matrix: a constant column and every term's column, each scaled to
unit norm. After centring it is the solvers' matrix: no constant column, and every column centred
and then scaled. A column with nothing left to scale stays zero.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigvalsh
from scipy.sparse.linalg import LinearOperator, eigsh

from polyamp.arrays import Floats
from polyamp.bases.monomial import MonomialBasis
from polyamp.errors import TooLargeError
from polyamp.theory.groups import describe_groups, require_count

MAX_TERMS = 20_000_000
MAX_CELLS = 150_000_000  # of the matrix that design_spectrum builds: 1.2 GB


class _Scaling(NamedTuple):
    """A term's column of A is ``(column - shift) * scale``, and the first is ``constant``."""

    shift: Floats
    scale: Floats
    constant: float


def top_eigenvalue(
    X: ArrayLike, degree: int = 2, *, interaction_only: bool = False, centered: bool = False
) -> float:
    """The square of the normalised design's largest singular value. The matrix is never built.

    Parameters
    ----------
    X : array of shape (rows, features)
    degree, interaction_only
        As in `AMPRegressor`.
    centered : bool
        False gives the paper's matrix, as in its Table I. True gives the solvers' matrix.
    """
    features, basis = _validate_features(X, degree, interaction_only)
    if basis.term_count > MAX_TERMS:
        raise TooLargeError(
            f"The design has {basis.term_count:,} terms; the limit is {MAX_TERMS:,}."
        )
    shift, scale, constant = _compute_scaling(features, basis, centered)
    if not (constant or scale.any()):
        return 0.0

    def apply_gram(values: Floats) -> Floats:  # with AAᵀ, whose nonzero eigenvalues are the same
        total = values.sum()
        coef = (basis.apply_adjoint(features, values) - shift * total) * scale**2
        return basis.evaluate_function(features, coef) - shift @ coef + constant**2 * total

    n_rows = len(features)
    # Before centring, the top eigenvalue stands far out and its vector is nearly constant.
    start = np.random.default_rng(0).standard_normal(n_rows) + (0 if centered else 10)
    operator = LinearOperator((n_rows, n_rows), matvec=apply_gram, dtype=float)
    ncv = min(n_rows, 20 if centered else 6)
    return float(eigsh(operator, 1, v0=start, ncv=ncv, tol=1e-5, return_eigenvectors=False)[0])


def predicted_top_eigenvalue(
    n_samples: int, n_features: int, degree: int = 2, *, interaction_only: bool = False
) -> float:
    """The paper's prediction of `top_eigenvalue` before centring, for standard Gaussian features.

    It is the Rayleigh quotient of the constant vector, and so a lower bound. At degree 2
    it is ``1 + N/3 + N(N + 1) / (2M)``, for M rows and N features.
    """
    require_count("n_samples", n_samples)
    _, size, mean, variance = describe_groups(MonomialBasis(n_features, degree, interaction_only))
    return float(1 + size @ np.where(mean != 0, mean**2 / (mean**2 + variance), 1 / n_samples))


def design_spectrum(
    X: ArrayLike, degree: int = 2, *, interaction_only: bool = False, centered: bool = False
) -> Floats:
    """All nonzero eigenvalues of the normalised design, the largest first.

    This builds the matrix, which may have up to 150 million entries. The arguments are those of
    `top_eigenvalue`. VAMP's state evolution takes the result with ``centered=True``.
    """
    features, basis = _validate_features(X, degree, interaction_only)
    if len(features) * basis.term_count > MAX_CELLS:
        raise TooLargeError(
            f"The whole spectrum needs a matrix of {len(features):,} by {basis.term_count:,}; the "
            f"limit is {MAX_CELLS:,} entries. top_eigenvalue does not build it."
        )
    shift, scale, constant = _compute_scaling(features, basis, centered)
    matrix = basis.compute_columns(features)
    matrix -= shift
    matrix *= scale
    if len(matrix) <= len(basis):
        gram = matrix @ matrix.T
        gram += constant**2
    else:
        border = constant * matrix.sum(axis=0, keepdims=True)
        corner = np.array([[constant**2 * len(matrix)]])
        gram = np.block([[corner, border], [border.T, matrix.T @ matrix]])
    del matrix
    values = eigvalsh(gram.T, overwrite_a=True, check_finite=False)[::-1]
    return values[values > len(values) * np.finfo(float).eps * max(values[0], 1)]


def _validate_features(
    X: ArrayLike, degree: int, interaction_only: bool
) -> tuple[Floats, MonomialBasis]:
    features = np.asarray(X, dtype=float)
    if features.ndim != 2 or len(features) < 2 or features.shape[1] == 0:
        raise ValueError(f"X needs at least 2 rows and 1 column, but has shape {features.shape}.")
    if not np.isfinite(features).all():
        raise ValueError("X holds NaN or infinity.")
    require_count("degree", degree)
    # A feature's unit does not change A, and this one keeps powers from overflowing.
    largest = np.abs(features).max(axis=0)
    basis = MonomialBasis(features.shape[1], degree, interaction_only)
    return features / np.where(largest > 0, largest, 1), basis


def _compute_scaling(X: Floats, basis: MonomialBasis, centered: bool) -> _Scaling:
    ones = np.ones(len(X))
    squares = basis.apply_adjoint(X**2, ones)
    shift = basis.apply_adjoint(X, ones) / len(X) if centered else np.zeros(len(basis))
    centered_squares = squares - len(X) * shift**2
    scale = np.where(centered_squares > 1e-12 * squares, centered_squares, np.inf) ** -0.5
    return _Scaling(shift, scale, 0.0 if centered else len(X) ** -0.5)
