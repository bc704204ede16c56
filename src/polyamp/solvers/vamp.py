"""Vector AMP: the denoiser alternates with a ridge regression, solved by conjugate gradients."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal
from scipy.sparse.linalg import LinearOperator, cg

from polyamp.arrays import Floats
from polyamp.solvers.base import (
    LearningOptions,
    Solver,
    SolverState,
    compute_relative_change,
    interpolate,
)

# While the prior is far off, precise solves are wasted: a floor on the ridge keeps them short.
_WARM_UP_RIDGE = 0.1
_WARM_UP_STEPS = 6
_MAX_CG_STEPS = 500  # enough for a condition number near 10⁴; EP is faster beyond it
_LANCZOS_STEPS = 24  # the quadrature's error is then below the probe's
_MAX_EXACT_SPECTRUM_TERMS = 400  # with fewer terms, one probe is too noisy


class VAMPState(NamedTuple):
    """The denoiser's extrinsic message: the true coefficients plus noise of this variance."""

    mean: Floats
    variance: float
    step_count: int


class VAMP(Solver[VAMPState]):
    """Tolerates an uneven spectrum better than AMP, but not strongly correlated features."""

    name = "vamp"

    def run_step(
        self, state: SolverState[VAMPState], options: LearningOptions, damping: float
    ) -> SolverState[VAMPState]:
        design, size = self.design, len(self.design)
        mean, variance, step_count = _compute_message(state, damping)
        gradient, rss = design.compute_residual(mean)
        noise = state.noise_variance if options.learn_noise else options.min_noise_variance
        if options.learn_noise and state.is_initial:
            noise = max(options.min_noise_variance, 0.01 * noise)
        if options.learn_prior and step_count < _WARM_UP_STEPS:
            # Under a wrong prior, the denoiser underestimates an error that the residual shows.
            variance = max(variance, (rss - design.n * noise) / size / 2)
        min_ridge = _WARM_UP_RIDGE / 4 ** min(max(step_count - _WARM_UP_STEPS, 0), 100)
        ridge = max(noise / (variance + 1e-12 * noise), min_ridge)
        update = self._solve_ridge(gradient, ridge, state, noise)
        rss = max(rss - update @ gradient - ridge * (update @ update), 0.0)

        # The solve multiplies by s / (s + ridge) at each eigenvalue s. Dividing by the mean of that
        # removes the message's own error from the result: it is VAMP's Onsager correction.
        eigenvalue, weight = self._spectrum
        gain = eigenvalue / (eigenvalue + ridge)
        mean_gain = float(weight @ gain)
        # The probe can overestimate; n equal eigenvalues give the upper bound.
        dof = min(size * mean_gain, size / (size / design.n + ridge))
        noise_variance = options.estimate_noise_variance(rss, dof, design.n)
        error = variance * (gain - mean_gain) ** 2 + noise * gain / (eigenvalue + ridge)
        cavity = mean + update / mean_gain, float(weight @ error) / mean_gain**2
        prior = options.update_prior(state, self.metadata)
        posterior = prior.compute_posterior(self.metadata, *cavity)
        change = compute_relative_change(noise_variance, posterior, mean + update)
        change = (
            np.inf if ridge == min_ridge else max(change, (1 - noise_variance / noise) ** 2 / 10)
        )
        internal = VAMPState(mean, variance, step_count + 1)
        return SolverState(
            posterior.mean,
            *cavity,
            posterior,
            prior,
            noise_variance,
            rss,
            dof,
            change,
            change,
            internal,
        )

    def _solve_ridge(
        self, gradient: Floats, ridge: float, state: SolverState[VAMPState], noise: float
    ) -> Floats:
        """(AᵀA + ridge)⁻¹ gradient, to a tolerance that falls as the run converges."""
        matrix = LinearOperator(
            (len(gradient),) * 2, lambda x: self.design.apply_gram(x) + ridge * x, dtype=float
        )
        tolerance = float(np.clip(state.prediction_change**0.5 / 30, 1e-8, 0.01))
        tolerance *= np.sqrt(state.posterior.variance.sum() + noise) * (ridge + 0.1)
        solution, failed = cg(matrix, gradient, rtol=0, atol=tolerance, maxiter=_MAX_CG_STEPS)
        if failed:  # the Onsager correction holds for a converged solve alone
            raise np.linalg.LinAlgError("The design is too ill-conditioned for VAMP.")
        return solution

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats]:
        """Eigenvalues of AᵀA and their weights, by Lanczos quadrature on one random probe."""
        size = len(self.design)
        if size <= _MAX_EXACT_SPECTRUM_TERMS:
            return np.maximum(np.linalg.eigvalsh(self.design.gram), 0), np.full(size, 1 / size)
        vector = np.random.default_rng(self.seed).choice([-1, 1], size) / np.sqrt(size)
        previous, diagonal, off_diagonal = 0 * vector, [], [0.0]
        for _ in range(_LANCZOS_STEPS):
            image = self.design.apply_gram(vector) - off_diagonal[-1] * previous
            diagonal.append(image @ vector)
            image -= diagonal[-1] * vector
            off_diagonal.append(np.linalg.norm(image))
            if off_diagonal[-1] < 1e-6:
                break
            previous, vector = vector, image / off_diagonal[-1]
        eigenvalue, vectors = eigh_tridiagonal(diagonal, off_diagonal[1:-1])
        eigenvalue, weight = np.maximum(eigenvalue, 0), vectors[0] ** 2
        # Unit-norm columns have mean eigenvalue 1. In a wide design, the probe's error in that
        # comes from the size of its component in the null space.
        if size < 1.5 * self.design.n:
            return eigenvalue / (weight @ eigenvalue), weight
        weight /= weight @ eigenvalue
        return np.append(eigenvalue, 0.0), np.append(weight, 1 - weight.sum())


def _compute_message(state: SolverState[VAMPState], damping: float) -> VAMPState:
    """The denoiser's posterior divided by its cavity, damped."""
    posterior, cavity_variance = state.posterior, float(np.mean(state.cavity_variance))
    # With few terms the mean slope can exceed 1, and the quotient is then improper. As in EP, the
    # message is no wider than the coefficients themselves.
    max_variance = float((posterior.mean**2 + posterior.variance).max())
    slope = float(posterior.variance.mean()) / cavity_variance
    slope = min(slope, max_variance / (max_variance + cavity_variance), 1 - 1e-15)
    mean = state.cavity_mean + (posterior.mean - state.cavity_mean) / (1 - slope)
    variance = slope * cavity_variance / (1 - slope)
    if state.internal is None:
        return VAMPState(mean, variance, 0)
    old = state.internal
    return VAMPState(
        interpolate(old.mean, mean, damping),
        interpolate(old.variance, variance, damping),
        old.step_count,
    )
