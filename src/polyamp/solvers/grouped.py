"""EP under a Gaussian prior with one variance for each group, on a design that is never built.

The rows' covariance is then a weighted sum of one fixed matrix for each group, so a step costs
rows³ and two passes, in place of rows² times terms.
"""

from contextlib import AbstractContextManager

import numpy as np
from scipy.linalg import blas, eigh, lapack

from polyamp.arrays import Floats
from polyamp.operators.design import Design
from polyamp.operators.threads import limit_blas_threads
from polyamp.posterior.covariance import PosteriorCovariance
from polyamp.priors import TermMetadata
from polyamp.solvers.ep import EP
from polyamp.solvers.linear import JITTER, GaussianPosterior, LinearSystem, compute_cholesky

_MAX_OMITTED_VARIANCE = 0.005  # of the noise's; it widens an interval by a quarter of a percent


class GroupedSystem(LinearSystem):
    """`DualSystem` for sites of mean zero whose variances are their group's times a fixed scale.

    Means, the residual and each group's summed variance are exact. A term's cavity has its group's
    mean information.
    """

    is_large = True

    def __init__(self, design: Design, metadata: TermMetadata) -> None:
        self.design, self.target = design, np.asarray(design.target)
        self.group = np.unique(metadata.group, return_inverse=True)[1]
        scale = metadata.variance_scale * metadata.multiplicity
        self.size = np.bincount(self.group)
        self.scale = scale / (np.bincount(self.group, scale) / self.size)[self.group]
        with self.use_blas_threads():
            self.grams = design.get_row_grams(self.group, self.scale)

    def use_blas_threads(self) -> AbstractContextManager[None]:
        """Lift the limit on BLAS's threads."""
        return limit_blas_threads(self.design.rows.threads)

    def compute_posterior(
        self, precision: Floats, shift: Floats, noise: float
    ) -> GaussianPosterior:
        variance, matrix = self._compute_prior_covariance(precision)
        matrix.ravel("K")[:: len(matrix) + 1] += max(noise, JITTER * variance.sum())
        lower = compute_cholesky(matrix)
        dual, _ = lapack.dpotrs(lower, self.target, lower=1)
        inverse, _ = lapack.dpotri(lower, lower=1, overwrite_c=1)
        # Both matrices hold their lower triangles only.
        traces = [
            2 * np.vdot(inverse.T, gram.T) - inverse.diagonal() @ gram.diagonal()
            for gram in self.grams
        ]
        information = (traces / self.size)[self.group]
        with limit_blas_threads(1):
            gradient = self.design.rmatvec(dual)
        return GaussianPosterior(
            variance * gradient,
            gradient / information,
            np.maximum(1 / information - variance, noise),
            float(noise**2 * (dual @ dual)),
            float(variance @ information),
            np.zeros((0, 0)),
            noise,
        )

    def compute_fitted_square(self, x: Floats) -> float:
        return float(np.square(self.design.matvec(x)).sum())

    def compute_covariance(
        self, gaussian: GaussianPosterior, precision: Floats
    ) -> PosteriorCovariance:
        """Woodbury's identity, without the eigenvectors along which the rows say almost nothing."""
        variance, matrix = self._compute_prior_covariance(precision)
        noise = max(gaussian.noise_variance, JITTER * variance.sum())
        with self.use_blas_threads():
            eigenvalue, vectors = eigh(matrix, overwrite_a=True, check_finite=False, driver="evd")
            eigenvalue = np.maximum(eigenvalue, 0)
            omitted = np.cumsum(eigenvalue**2 / (eigenvalue + noise)) / len(eigenvalue)
            first = min(np.searchsorted(omitted, _MAX_OMITTED_VARIANCE * noise), len(omitted) - 1)
            whitening = np.asfortranarray(vectors[:, first:] / np.sqrt(eigenvalue[first:] + noise))
            factor = np.empty((whitening.shape[1], len(variance)))
            for index, columns in self.design.iterate_columns(np.arange(len(variance))):
                factor[:, index] = blas.dgemm(1.0, columns, whitening, trans_a=1).T
        factor *= variance
        return PosteriorCovariance.from_factor(variance, factor, sign=-1.0)

    def is_ill_conditioned(self, gaussian: GaussianPosterior, precision: Floats) -> bool:
        return bool(gaussian.noise_variance < JITTER * np.sum(1 / precision))

    def sum_grams(self, weights: Floats) -> Floats:
        """The lower triangle of the groups' matrices, summed with these weights."""
        total = np.zeros_like(self.grams[0])
        for weight, gram in zip(weights, self.grams, strict=True):
            blas.daxpy(gram.ravel("K"), total.ravel("K"), a=weight)
        return total

    def _compute_prior_covariance(self, precision: Floats) -> tuple[Floats, Floats]:
        """Each term's variance, and the lower triangle of the fitted values' covariance."""
        group_variance = np.bincount(self.group, 1 / precision) / self.size
        return group_variance[self.group] * self.scale, self.sum_grams(group_variance)


class GroupedEP(EP):
    """For a `SpikeSlab` whose inclusion probabilities are all 1."""

    max_damping = 1.0  # the sites are the prior, so they can't oscillate

    def __init__(self, design: Design, metadata: TermMetadata, seed: int) -> None:
        super().__init__(design, metadata, seed, GroupedSystem(design, metadata))
