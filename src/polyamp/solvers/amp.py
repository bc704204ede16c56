"""Approximate message passing.

With A the design, η the denoiser and b its mean slope times terms / rows, AMP is::

    z ← y - A x + b z          (b z is the Onsager term)
    x ← η(x + Aᵀz),  with noise variance |z|² / rows

z is always c (y - A u) for a number c and an average u of past estimates. Storing those in place
of z makes a step one stateless pass over the rows.
"""

from typing import NamedTuple

from polyamp.arrays import Floats
from polyamp.solvers.base import (
    LearningOptions,
    Solver,
    SolverState,
    compute_relative_change,
    interpolate,
)

# A negligible coefficient's square, over the cavity variance, is this fraction of the last squared
# step. It is from 3% to 22% of a standard error.
_NEGLIGIBLE_FRACTION, _MIN_NEGLIGIBLE_SQUARE, _MAX_NEGLIGIBLE_SQUARE = 0.01, 1e-3, 0.05
_MIN_APPROXIMATED_CHANGE = 1e-4  # below the default tol², and above the approximations' effect


class AMPState(NamedTuple):
    """The damped estimate x, and the factors of z."""

    x: Floats
    c: float
    cu: Floats


class AMP(Solver[AMPState]):
    """The fastest solver. A poor choice when features are correlated or heavy-tailed."""

    name = "amp"
    requires_mixture = False
    max_rss_growth = 1.5

    def run_step(
        self, state: SolverState[AMPState], options: LearningOptions, damping: float
    ) -> SolverState[AMPState]:
        n = self.design.n
        b = state.dof / n
        if state.internal is None:
            c = 1 / max(1 - b, 0.05)
            x, cu = state.mean, c * state.mean
        else:
            x, c, cu = state.internal
            x = interpolate(x, state.mean, damping)
            cu = interpolate(cu, state.mean + b * cu, damping)
            c = interpolate(c, 1 + b * c, damping)
        u = cu / c
        gradient, rss = self._compute_gradient(u, state)
        noise_variance = options.estimate_noise_variance(rss, n - n / c, n)
        cavity = x + c * gradient, c * noise_variance
        prior = options.update_prior(state, self.metadata)
        posterior = prior.compute_posterior(self.metadata, *cavity)
        change = compute_relative_change(noise_variance, posterior, x, u)
        dof = float(posterior.variance.sum()) / cavity[1]
        internal = AMPState(x, c, cu)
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

    def _compute_gradient(self, u: Floats, state: SolverState[AMPState]) -> tuple[Floats, float]:
        """Aᵀ(y - A u) and the RSS. On a large design they are approximate while steps are long."""
        if not self.design.has_costly_passes or state.prediction_change < _MIN_APPROXIMATED_CHANGE:
            return self.design.compute_residual(u)
        square = max(_NEGLIGIBLE_FRACTION * state.prediction_change, _MIN_NEGLIGIBLE_SQUARE)
        negligible = u * (u * u < min(square, _MAX_NEGLIGIBLE_SQUARE) * state.cavity_variance)
        gradient, rss = self.design.compute_residual(u - negligible, is_coarse=True)
        return gradient - negligible, rss  # each column's product with itself is 1
