"""Generalised AMP: AMP whose residual is the score of any likelihood.

With A the design, η the denoiser, and v the posterior variance of a typical fitted value::

    p ← A x - v s                (v s is the Onsager term)
    s, c ← the slope and the negative curvature in p of log ∫ p(y | z) N(z; p, v) dz
    x ← η(x + Aᵀs / c̄),  with noise variance 1 / c̄, for the mean curvature c̄

For Gaussian noise this is `AMP`, which needs one pass over the rows where this needs two.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polyamp.arrays import Floats
from polyamp.likelihoods import Likelihood, RowCavity
from polyamp.rowwise import map_rows, persist_rows, reduce_rows
from polyamp.solvers.base import (
    MIN_RESIDUAL_FRACTION,
    LearningOptions,
    Solver,
    SolverState,
    compute_relative_change,
    interpolate,
)

_MAX_LOG_SCALE_STEP = 0.2  # the Onsager term holds only for a state that changes gradually


class GAMPState(NamedTuple):
    """The damped estimate, and the rows' side of the iteration."""

    x: Floats
    intercept: float
    """The damped mean of the fitted values."""
    intercept_step: float
    score: Floats
    curvature: float
    variance: float
    """That of every row's cavity."""
    cavity: RowCavity
    likelihood: Likelihood


class GAMP(Solver[GAMPState]):
    """Fits ``options.likelihood`` and learns its parameters. It needs independent features.

    The state's ``noise_variance`` and ``rss`` are those of the Gaussian problem that is as
    informative. A row's curvature may be negative, which Gaussian sites can't express.
    """

    name = "amp"
    requires_mixture = False
    max_iter = 500

    def run_step(
        self, state: SolverState[GAMPState], options: LearningOptions, damping: float
    ) -> SolverState[GAMPState]:
        design, rows = self.design, self.design.rows
        old = state.internal or self._initialize_state(state, options)
        damping = damping if state.internal else 1.0
        root_count = np.sqrt(rows.count)
        intercept = old.intercept + old.intercept_step
        # The intercept is one more unit-norm column, and its prior is flat.
        variance = (float(state.posterior.variance.sum()) + 1 / old.curvature) / design.weight
        variance = interpolate(old.variance, variance, damping)
        fitted = intercept + design.matvec(state.mean) / root_count + rows.offset
        mean, old_score = persist_rows(fitted - variance * old.score, old.score)
        old = old._replace(score=old_score)
        cavity = old.cavity._replace(mean=mean, variance=np.full_like(mean, variance))
        likelihood = old.likelihood
        if state.internal is not None:
            likelihood = likelihood.learn_parameters(cavity, likelihood.working_variance is None)
        new_score, row_curvature = map_rows(likelihood.compute_score, *cavity[:3], output_count=2)
        if likelihood.has_weak_scale and options.learn_prior and state.internal is not None:
            # Parameter expansion: EM alone would take hundreds of steps to find the scale.
            factor = _estimate_scale_factor(cavity, new_score, row_curvature) ** damping
            factor = min(factor, 1.0) if likelihood.is_separated(cavity) else factor
            state, old, intercept = *_rescale_state(state, old, factor), intercept * factor
            variance *= factor**2
            cavity = cavity._replace(
                mean=cavity.mean * factor, variance=cavity.variance * factor**2
            )
            new_score, row_curvature = map_rows(
                likelihood.compute_score, *cavity[:3], output_count=2
            )
        score = interpolate(old.score, new_score, damping)
        sums = reduce_rows(_sum_scores, rows.count, row_curvature, score)
        curvature_sum, score_sum, score_square_sum = map(float, sums)
        curvature = curvature_sum / design.weight
        if not curvature > 0:
            # Under the right model the two means are equal, and this one is never negative.
            curvature = float(rows.count @ new_score**2) / design.weight
        curvature = interpolate(old.curvature, curvature, damping)
        x = interpolate(old.x, state.mean, damping)
        intercept = interpolate(old.intercept, intercept, damping)

        # A prior on the intercept acts on the fitted value at the origin.
        offset = design.mean[design.index] / design.norm[design.index]
        prior_precision = 1 / state.prior.intercept_variance
        prior_score = -prior_precision * (intercept - float(offset @ x))
        gradient = design.rmatvec(root_count * score) - offset * prior_score
        intercept_precision = curvature * design.weight + prior_precision
        intercept_step = (score_sum + prior_score) / intercept_precision
        term_cavity = x + gradient / curvature, 1 / curvature
        prior = options.update_prior(state, self.metadata)
        posterior = prior.compute_posterior(self.metadata, *term_cavity)

        dof = float(posterior.variance.sum()) * curvature
        residual_fraction = max(1 - dof / design.n, MIN_RESIDUAL_FRACTION)
        noise_variance = residual_fraction / curvature
        change = max(
            compute_relative_change(noise_variance, posterior, x),
            intercept_step**2 * intercept_precision / (dof + 1),
            (1 - curvature / old.curvature) ** 2 / damping**2,
        )
        return SolverState(
            posterior.mean,
            *term_cavity,
            posterior,
            prior,
            noise_variance,
            min(score_square_sum * noise_variance**2, design.sum_of_squares),
            dof,
            change,
            change,
            GAMPState(x, intercept, intercept_step, score, curvature, variance, cavity, likelihood),
        )

    def _initialize_state(
        self, state: SolverState[GAMPState], options: LearningOptions
    ) -> GAMPState:
        """The rows' side before the first step, from the working target's mean and variance."""
        assert options.likelihood is not None
        design, rows = self.design, self.design.rows
        zeros = np.full_like(rows.y, 0.0)
        cavity = RowCavity(rows.observed_y, zeros, zeros, zeros, rows.count)
        curvature = design.n / design.sum_of_squares
        likelihood = options.likelihood.initialize_parameters(rows.observed_y)
        return GAMPState(state.mean, design.y_mean, 0.0, zeros, curvature, 0.0, cavity, likelihood)


def _sum_scores(count: Floats, curvature: Floats, score: Floats) -> tuple[Floats, ...]:
    return count @ curvature, count @ score, count @ score**2


def _estimate_scale_factor(cavity: RowCavity, score: Floats, curvature: Floats) -> float:
    """A Fisher scoring step for the factor on all fitted values that maximises the evidence."""
    row_slope = score * cavity.mean + cavity.variance * (score**2 - curvature)
    slope, information = reduce_rows(
        lambda count, slope: (count @ slope, count @ slope**2), cavity.frequency, row_slope
    )
    # One more unit of information bounds the step where the rows have none.
    step = slope / (information + 1)
    return float(np.exp(np.clip(step, -_MAX_LOG_SCALE_STEP, _MAX_LOG_SCALE_STEP)))


def _rescale_state(
    state: SolverState[GAMPState], old: GAMPState, factor: float
) -> tuple[SolverState[GAMPState], GAMPState]:
    """The states for coefficients ``factor`` times larger. The prior follows at its next update."""
    posterior = state.posterior._replace(
        mean=state.posterior.mean * factor,
        variance=state.posterior.variance * factor**2,
        second_moment=state.posterior.second_moment * factor**2,
    )
    state = replace(
        state,
        mean=state.mean * factor,
        cavity_variance=state.cavity_variance * factor**2,
        posterior=posterior,
    )
    return state, old._replace(
        x=old.x * factor,
        intercept=old.intercept * factor,
        score=old.score / factor,
        curvature=old.curvature / factor**2,
    )
