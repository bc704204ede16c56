"""Expectation propagation: VAMP with one variance a term in place of one for all."""

from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from polyamp.arrays import Floats
from polyamp.compilation import compile_kernel
from polyamp.errors import TooLargeError
from polyamp.operators.design import Design
from polyamp.operators.threads import limit_blas_threads
from polyamp.posterior.covariance import PosteriorCovariance
from polyamp.priors import TermMetadata
from polyamp.priors.denoiser import compute_term_posterior, denoise_term
from polyamp.solvers.base import LearningOptions, Solver, SolverState
from polyamp.solvers.linear import DualSystem, GaussianPosterior, LinearSystem, PrimalSystem

_MAX_BYTES = 4e9  # of work arrays; half the memory of a small laptop
_MAX_PRECISION_RATIO = 1e7  # of a site to its cavity; beyond it, round-off swamps the cavity


class EPState(NamedTuple):
    """The sites' precisions and shifts, shape (2, terms), and the posterior under them."""

    sites: Floats
    gaussian: GaussianPosterior


class EP(Solver[EPState]):
    """Safe on any design, but a step costs the cube of the smaller side."""

    name = "ep"
    requires_independent_features = False
    max_damping = 0.5
    max_iter = 500
    tol = 0.01  # its steps can shrink for a while, and then grow again

    def __init__(
        self, design: Design, metadata: TermMetadata, seed: int, system: LinearSystem | None = None
    ) -> None:
        super().__init__(design, metadata, seed)
        self.system = system or _build_system(design)

    def run_step(
        self, state: SolverState[EPState], options: LearningOptions, damping: float
    ) -> SolverState[EPState]:
        prior = options.update_prior(state, self.metadata)
        cavity = state.cavity_mean, np.full(len(state.mean), state.cavity_variance)
        mixture = prior.build_conditional_mixture(self.metadata, *cavity)
        sites = _compute_sites(*cavity, *mixture)
        if state.internal is not None:
            # Damping these natural parameters works where damping variances does not.
            sites = state.internal.sites + damping * (sites - state.internal.sites)
        old_noise = state.noise_variance if options.learn_noise else options.min_noise_variance
        with (
            limit_blas_threads(self.design.rows.threads) if self.system.is_large else nullcontext()
        ):
            gaussian = self.system.compute_posterior(sites[0], sites[1], old_noise)
        noise_variance = options.estimate_noise_variance(gaussian.rss, gaussian.dof, self.design.n)
        cavity = gaussian.cavity_mean, gaussian.cavity_variance
        if prior.couples_terms:
            mixture = prior.build_conditional_mixture(self.metadata, *cavity)
        posterior = compute_term_posterior(*cavity, mixture)
        prediction_change = coef_change = np.inf
        if state.internal is not None:
            step = (gaussian.mean - state.mean) / damping
            prediction_change = max(
                self.system.compute_fitted_square(step) / (noise_variance * (gaussian.dof + 1)),
                (1 - noise_variance / old_noise) ** 2,
            )
            coef_change = float(step @ step / (posterior.variance.sum() + noise_variance))
        return SolverState(
            gaussian.mean,
            *cavity,
            posterior,
            prior,
            noise_variance,
            gaussian.rss,
            gaussian.dof,
            prediction_change,
            coef_change,
            EPState(sites, gaussian),
        )

    def compute_covariance(self, state: SolverState[EPState]) -> PosteriorCovariance:
        assert state.internal is not None
        return self.system.compute_covariance(state.internal.gaussian, state.internal.sites[0])

    def is_ill_conditioned(self, state: SolverState[EPState]) -> bool:
        assert state.internal is not None
        return self.system.is_ill_conditioned(state.internal.gaussian, state.internal.sites[0])


def count_step_flops(row_count: float, term_count: int) -> float:
    """The operations in one step."""
    return min(2 * term_count**3 / 3, 2 * row_count**2 * term_count + 2 * row_count**3 / 3)


def is_affordable(design: Design, max_step_flops: float) -> bool:
    """Whether full EP fits in memory, and a step in ``max_step_flops``."""
    flops = count_step_flops(max(design.n + 1, len(design.rows.y)), len(design))
    return flops <= max_step_flops and _count_bytes(design) <= _MAX_BYTES


def _is_dual_cheaper(design: Design) -> bool:
    return count_step_flops(len(design.rows.y), len(design)) < count_step_flops(np.inf, len(design))


def _count_bytes(design: Design) -> int:
    """A run holds four float64 arrays of the size of its matrix."""
    return 8 * 4 * len(design) * (len(design.rows.y) if _is_dual_cheaper(design) else len(design))


def _build_system(design: Design) -> LinearSystem:
    if (byte_count := _count_bytes(design)) > _MAX_BYTES:
        raise TooLargeError(
            f"solver='ep' needs {byte_count / 1e9:,.1f} GB for {len(design.rows.y):,} rows and "
            f"{len(design):,} terms, and the limit is {_MAX_BYTES / 1e9:.0f} GB. A working "
            "set avoids that, but needs a prior with a spike that does not couple terms."
        )
    if _is_dual_cheaper(design):
        return DualSystem(design.compute_columns(), np.asarray(design.target))
    return PrimalSystem(design.gram, design.correlation, float(np.square(design.target).sum()))


@compile_kernel(error_model="numpy")
def _compute_sites(
    cavity_mean: Floats, cavity_variance: Floats, weight: Floats, slab: Floats
) -> Floats:
    """The Gaussians that, times the cavities, have the denoiser's means and variances."""
    sites = np.empty((2, len(cavity_mean)))
    responsibility, moment = np.empty(weight.shape), np.empty(weight.shape)
    for j in range(len(cavity_mean)):
        mean, variance = denoise_term(
            cavity_mean[j], cavity_variance[j], weight, slab, j, responsibility, moment
        )
        cavity_precision, max_variance = 1 / cavity_variance[j], 0.0
        for k in range(len(slab)):
            max_variance = max(max_variance, slab[k, j])
        max_precision = _MAX_PRECISION_RATIO * max(cavity_precision, 1 / max_variance)
        precision = max(1 / max(variance, 1 / max_precision) - cavity_precision, 1 / max_variance)
        sites[0, j] = precision
        sites[1, j] = mean * (precision + cavity_precision) - cavity_mean[j] * cavity_precision
    return sites
