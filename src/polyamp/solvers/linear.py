"""The Gaussian half of EP: least squares under one Gaussian site for each term.

Term j's site is exp(shift_j θ - precision_j θ² / 2). Its cavity is its posterior without that
site. The Cholesky factor is taken on the smaller side of the design.
"""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import blas, lapack

from polyamp.arrays import Floats
from polyamp.compilation import compile_kernel
from polyamp.posterior.covariance import PosteriorCovariance

JITTER = 1e-15  # times the trace; keeps round-off from making a matrix indefinite
_MAX_JITTER_DOF = 1e-3  # the jitter may determine this fraction of one parameter


class GaussianPosterior(NamedTuple):
    """The solution, each term's cavity, and the factor that gives the covariance."""

    mean: Floats
    cavity_mean: Floats
    cavity_variance: Floats
    rss: float
    dof: float
    factor: Floats
    noise_variance: float


class LinearSystem(Protocol):
    """What EP needs of a design."""

    is_large: bool
    """Whether BLAS's threads pay."""

    def compute_posterior(
        self, precision: Floats, shift: Floats, noise: float
    ) -> GaussianPosterior:
        """The posterior under these sites and this noise variance."""

    def compute_fitted_square(self, x: Floats) -> float:
        """|A x|²."""

    def compute_covariance(
        self, gaussian: GaussianPosterior, precision: Floats
    ) -> PosteriorCovariance:
        """The covariance of a posterior whose sites had this ``precision``."""

    def is_ill_conditioned(self, gaussian: GaussianPosterior, precision: Floats) -> bool:
        """Whether the jitter changed that posterior."""


class PrimalSystem(LinearSystem):
    """For more rows than terms: works from AᵀA, Aᵀy and yᵀy."""

    def __init__(self, gram: Floats, correlation: Floats, sum_of_squares: float) -> None:
        self.gram, self.correlation = np.asfortranarray(gram), correlation
        self.sum_of_squares = sum_of_squares
        self.is_large = len(gram) > 800  # enough for BLAS's threads to pay

    def compute_posterior(
        self, precision: Floats, shift: Floats, noise: float
    ) -> GaussianPosterior:
        precision = np.maximum(precision, JITTER * len(precision) / noise)
        matrix = self.gram.copy(order="F")
        matrix.ravel("K")[:: len(matrix) + 1] += noise * precision
        lower = compute_cholesky(matrix)
        mean, _ = lapack.dpotrs(lower, self.correlation + noise * shift, lower=1, overwrite_b=1)
        inverse, _ = lapack.dtrtri(lower, lower=1, overwrite_c=1)
        cavity_mean, cavity_variance, explained, dof = _compute_cavities(
            inverse.T, mean, precision, shift, self.correlation, noise
        )
        rss = max(self.sum_of_squares - explained, 0.0)
        return GaussianPosterior(mean, cavity_mean, cavity_variance, rss, dof, inverse, noise)

    def compute_fitted_square(self, x: Floats) -> float:
        return float(x @ blas.dsymv(1.0, self.gram, x))

    def compute_covariance(
        self, gaussian: GaussianPosterior, precision: Floats
    ) -> PosteriorCovariance:
        factor = np.sqrt(gaussian.noise_variance) * gaussian.factor
        return PosteriorCovariance.from_factor(np.zeros(len(precision)), factor)

    def is_ill_conditioned(self, gaussian: GaussianPosterior, precision: Floats) -> bool:
        jitter = np.maximum(JITTER * len(precision) - gaussian.noise_variance * precision, 0)
        return bool(jitter @ np.square(gaussian.factor).sum(axis=0) > _MAX_JITTER_DOF)


class DualSystem(LinearSystem):
    """For more terms than rows: works from A and y."""

    def __init__(self, columns: Floats, target: Floats) -> None:
        self.columns, self.target = np.asfortranarray(columns), target
        self.is_large = len(columns) * columns.size > 2e8

    def compute_posterior(
        self, precision: Floats, shift: Floats, noise: float
    ) -> GaussianPosterior:
        variance = 1 / precision
        site_mean, std = shift * variance, np.sqrt(variance)
        scaled = self.columns * std
        matrix = blas.dsyrk(1.0, scaled, lower=1)
        matrix.ravel("K")[:: len(matrix) + 1] += max(noise, JITTER * variance.sum())
        inverse, _ = lapack.dtrtri(compute_cholesky(matrix), lower=1, overwrite_c=1)
        whitened = blas.dtrmm(1.0, inverse, scaled, lower=1, overwrite_b=1)
        error = self.target - blas.dgemv(1.0, self.columns, site_mean)
        innovation = blas.dtrmv(inverse, error, lower=1)
        gradient = blas.dgemv(1.0, whitened, innovation, trans=1) / std
        information = np.vecdot(whitened.T, whitened.T) * precision
        residual = noise * blas.dtrmv(inverse, innovation, lower=1, trans=1)
        return GaussianPosterior(
            site_mean + variance * gradient,
            site_mean + gradient / information,
            np.maximum(1 / information - variance, noise),
            float(residual @ residual),
            float(variance @ information),
            whitened,
            noise,
        )

    def compute_fitted_square(self, x: Floats) -> float:
        return float(np.square(blas.dgemv(1.0, self.columns, x)).sum())

    def compute_covariance(
        self, gaussian: GaussianPosterior, precision: Floats
    ) -> PosteriorCovariance:
        factor = gaussian.factor / np.sqrt(precision)  # Woodbury's identity
        return PosteriorCovariance.from_factor(1 / precision, factor, sign=-1.0)

    def is_ill_conditioned(self, gaussian: GaussianPosterior, precision: Floats) -> bool:
        return bool(gaussian.noise_variance < JITTER * np.sum(1 / precision))


@compile_kernel(error_model="numpy", fastmath={"reassoc", "contract"})
def _compute_cavities(
    upper: Floats, mean: Floats, precision: Floats, shift: Floats, correlation: Floats, noise: float
) -> tuple[Floats, Floats, float, float]:
    """The cavities' means and variances, the explained sum of squares, and the effective dof."""
    cavity_mean, cavity_variance = np.empty(len(mean)), np.empty(len(mean))
    explained = dof = 0.0
    for j in range(len(mean)):
        variance = 0.0
        for value in upper[j, j:]:
            variance += value * value
        variance *= noise
        term_dof = max(1 - precision[j] * variance, 1e-12)  # the rows' fraction of the precision
        gradient = precision[j] * mean[j] - shift[j]
        cavity_variance[j] = variance / term_dof
        cavity_mean[j] = mean[j] + cavity_variance[j] * gradient
        # The normal equations give AᵀA mean = Aᵀy - noise * gradient.
        explained += mean[j] * (correlation[j] + noise * gradient)
        dof += term_dof
    return cavity_mean, cavity_variance, explained, dof


def compute_cholesky(matrix: Floats) -> Floats:
    """The lower factor, which overwrites ``matrix``."""
    lower, failed = lapack.dpotrf(matrix, lower=1, clean=1, overwrite_a=1)
    if failed:
        raise np.linalg.LinAlgError("The posterior precision is not positive definite.")
    return lower
