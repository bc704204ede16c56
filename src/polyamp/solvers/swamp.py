"""Swept AMP: terms are updated one at a time, in random order, each from the latest residual."""

from typing import NamedTuple

import numpy as np

from polyamp.arrays import Floats, Ints
from polyamp.compilation import compile_kernel
from polyamp.priors.denoiser import denoise_term
from polyamp.priors.mixture import TermPosterior
from polyamp.solvers.base import LearningOptions, Solver, SolverState, compute_relative_change


class SweptAMPState(NamedTuple):
    """AMP's z is ``residual + fitted_variance * onsager``."""

    sweep_count: int
    residual: Floats
    onsager: Floats


class SweptAMP(Solver[SweptAMPState]):
    """More stable than AMP on uneven designs, but a sweep costs rows times terms without BLAS."""

    name = "swamp"
    supports_distributed_rows = False

    def run_step(
        self, state: SolverState[SweptAMPState], options: LearningOptions, damping: float
    ) -> SolverState[SweptAMPState]:
        design, n = self.design, self.design.n
        mean, variance = state.mean.copy(), state.posterior.variance.copy()
        if state.internal is None:
            sweep_count, residual = 0, design.target - design.matvec(mean)
            onsager = residual / max(1 - state.dof / n, 0.05) / np.mean(state.cavity_variance)
        else:
            sweep_count, residual, onsager = state.internal
            residual = residual.copy()
        order = np.random.default_rng([self.seed, sweep_count]).permutation(len(design))
        prior = options.update_prior(state, self.metadata)
        mixture = prior.build_conditional_mixture(
            self.metadata, state.cavity_mean, state.cavity_variance
        )
        cavity = np.empty(len(design)), np.empty(len(design))
        posterior = TermPosterior(mean.copy(), variance, *np.empty((2, *mixture.weight.shape)))
        settings = (*mixture, options.min_noise_variance, options.learn_noise, n, damping)
        for batch, columns in design.iterate_columns(order):
            arrays = (mean, residual, onsager, *cavity, *posterior)
            _sweep_columns(np.ascontiguousarray(columns.T), batch, settings, arrays)
        onsager = (residual + variance.sum() / n * onsager) / cavity[1][order[-1]]
        rss, dof = float(residual @ residual), float((variance / cavity[1]).sum())
        noise_variance = options.estimate_noise_variance(rss, min(dof, 0.95 * n), n)
        change = compute_relative_change(noise_variance, posterior, state.mean)
        internal = SweptAMPState(sweep_count + 1, residual, onsager)
        return SolverState(
            mean, *cavity, posterior, prior, noise_variance, rss, dof, change, change, internal
        )


@compile_kernel(nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _sweep_columns(columns: Floats, terms: Ints, settings: tuple, arrays: tuple) -> None:
    """Update ``arrays`` in place for each of ``terms``. ``columns`` has shape (terms, rows)."""
    weight, slab, min_noise_variance, learn_noise, n, damping = settings
    mean, residual, onsager, cavity_mean, cavity_variance = arrays[:5]
    posterior_mean, variance, responsibility, moment = arrays[5:]
    fitted_variance = variance.sum() / n
    for position, term in enumerate(terms):
        column = columns[position]
        gradient = sum_of_squares = 0.0
        for i in range(len(column)):
            z = residual[i] + fitted_variance * onsager[i]
            gradient += column[i] * z
            sum_of_squares += z * z
        cavity_mean[term] = mean[term] + gradient
        if learn_noise:
            cavity_variance[term] = max(sum_of_squares / n, min_noise_variance)
        else:
            cavity_variance[term] = min_noise_variance + fitted_variance
        posterior_mean[term], new_variance = denoise_term(
            cavity_mean[term], cavity_variance[term], weight, slab, term, responsibility, moment
        )
        change = damping * (posterior_mean[term] - mean[term])
        fitted_variance = max(fitted_variance + (new_variance - variance[term]) / n, 0.0)
        mean[term] += change
        variance[term] = new_variance
        for i in range(len(column)):
            residual[i] -= change * column[i]
