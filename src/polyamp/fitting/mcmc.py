"""Gibbs sampling of the selected fit's posterior, as a check of EP and as a fit of its own.

The chains condition on the prior and the noise variance that EP learned.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from polyamp.arrays import Floats, Ints
from polyamp.errors import TooLargeError
from polyamp.fitting.reweighting import CandidateFit
from polyamp.fitting.settings import Settings
from polyamp.posterior.status import Status
from polyamp.sampling.chain import Target
from polyamp.sampling.moments import Moments
from polyamp.sampling.sampler import (
    Samples,
    choose_moves,
    estimate_sweep_operations,
    needs_collapsed_moves,
    sample_posterior,
)

MAX_TERMS = 11_000  # a Gram matrix of 1 GB
_MAX_CHECKED_TERMS = 2000  # with more, a short run visits each term too rarely to judge it
_MAX_CHECKED_GRAM_FLOPS = 1e11  # a few seconds; a working set never builds the whole matrix
_MIN_RELATIVE_NOISE = 100  # times round-off; below it chains freeze, and EP's support is certain
_MAX_FEW_ROWS = 40  # EP's Gaussian cavities rest on averages over rows
_CHAIN_COUNT = 4  # their scatter measures the Monte Carlo error
_CHECK_DRAWS = 48  # of each chain, after half as many sweeps of warm-up
_MAX_DRAWS = {"auto": 144, "mcmc": 512}  # of each chain; longer runs are thinned
_RUN_GROWTH = 3  # earlier runs then cost under half the last
# The limit on one run. An operation takes about a nanosecond.
_MAX_OPERATIONS = {"auto": 2e9, "mcmc": 1e11}
# Half the reference's limits on D and on inclusion, which leaves room for Monte Carlo error.
_MAX_DISTANCE = 0.025
_MAX_INCLUSION_ERROR = 0.1
_TRAPPED_DEVIATIONS = 2  # the posterior variance of a count of terms is about its mean at most


def sample_if_needed(fit: CandidateFit, settings: Settings) -> CandidateFit:
    """The sampled fit, if that was requested or a short run contradicts ``fit``; else ``fit``."""
    solver, design = settings.solver, fit.problem.design
    # Terms that were grown on these rows have no posterior for a check to confirm.
    is_checked = solver == "auto" and not settings.grows_terms and _is_check_useful(fit)
    if not len(design) or not (solver == "mcmc" or is_checked):
        return fit
    posterior = _Posterior(fit, np.random.default_rng(settings.random_state))
    max_draws, is_optional = _MAX_DRAWS[solver], solver == "auto" and design.n >= _MAX_FEW_ROWS
    max_sweeps = _MAX_OPERATIONS[solver] / posterior.count_sweep_operations()
    if max_sweeps < _CHECK_DRAWS:
        weight = posterior.target.weight
        if solver == "auto" or (len(weight) == 2 and not weight[0].any()):
            return fit  # EP is exact under a Gaussian prior
        raise TooLargeError(
            f"solver='mcmc' can't afford {fit.result.inclusion.sum():,.0f} nonzero terms among "
            "collinear ones. Use solver='ep', fewer features or a lower degree."
        )
    sweeps = _CHECK_DRAWS if is_optional or max_draws > max_sweeps else max_draws
    run = posterior.run_chains(sweeps, max_draws)
    if is_optional and fit.solution.status == Status.CONVERGED and run.agrees_with_fit():
        return replace(fit, result=replace(fit.result, support_draws=run.pack_support()))
    while not run.is_precise() and _RUN_GROWTH * sweeps <= max_sweeps:
        run = posterior.run_chains(sweeps := _RUN_GROWTH * sweeps, max_draws)
    return run.build_fit()


def _is_check_useful(fit: CandidateFit) -> bool:
    """Whether the sampler applies and is affordable, and the solver is EP and may be inexact."""
    result = fit.result
    if fit.solution.solver.requires_independent_features or result.prior.has_custom_denoiser:
        return False
    if result.prior.build_sampler_coupling(fit.problem.metadata):
        # Short chains miss runs that EP finds, and a sweep over effects costs as much as its step.
        return False
    is_uncertain = (result.inclusion > 0) & (result.build_mixture().weight[0] > 0)
    return bool(
        result.likelihood.is_gaussian
        and 0 < is_uncertain.sum() <= _MAX_CHECKED_TERMS
        and len(fit.rows.y) * len(fit.problem.design) ** 2 <= _MAX_CHECKED_GRAM_FLOPS
        and result.noise_variance > _MIN_RELATIVE_NOISE * fit.problem.round_off_variance
        and fit.solution.status != Status.ILL_CONDITIONED
    )


class _Posterior:
    """The posterior on unit-norm columns, with interchangeable terms as separate unknowns.

    Attributes
    ----------
    terms, column : integer arrays
        The sampled terms' indices in the basis, and in the design.
    scale : array
        The factor from a sampled coefficient to that of its standardized term.
    """

    def __init__(self, fit: CandidateFit, rng: np.random.Generator) -> None:
        problem, design = fit.problem, fit.problem.design
        column = problem.expand_to_terms(np.arange(1.0, len(design) + 1)).astype(np.intp) - 1
        self.fit, self.rng, self.terms = fit, rng, np.flatnonzero(column >= 0)
        if len(self.terms) > MAX_TERMS:
            raise TooLargeError(
                f"solver='mcmc' takes {MAX_TERMS:,} terms, not {len(self.terms):,}."
            )
        self.column: Ints = column[self.terms]
        self.scale = (problem.coef_factor * problem.multiplicity)[self.terms]
        weight, variance = (part.take(self.terms, axis=1) for part in fit.result.build_mixture())
        variance *= (problem.term_scale[self.terms] / self.scale) ** 2
        gram = design.gram.T  # symmetric, and so in C order
        if len(self.terms) > len(design):
            gram = gram[np.ix_(self.column, self.column)]
        projection, sum_of_squares = design.correlation[self.column], design.sum_of_squares
        moments = Moments(
            gram, projection, 0 * projection, 0.0, sum_of_squares, design.weight, len(design.rows.y)
        )
        coupling = fit.result.prior.build_sampler_coupling(
            problem.all_terms.select_terms(self.terms)
        )
        noise_variance = fit.solution.state.noise_variance
        self.target = Target(moments, weight, variance, noise_variance, coupling=coupling)

    def count_sweep_operations(self) -> float:
        """The estimated cost of a run, warm-up included, for each of its sweeps."""
        inclusion = self.fit.result.inclusion[self.terms]
        moves = choose_moves(needs_collapsed_moves(self.target.moments.gram), inclusion)
        return 1.5 * _CHAIN_COUNT * estimate_sweep_operations(self.target, moves, inclusion.sum())

    def run_chains(self, sweeps: int, max_draws: int) -> _Run:
        """New chains of this many sweeps. No budget is passed, so the sampler adds none.

        If one is trapped, this run and later ones start from the solver's probable terms.
        """
        draws, thin = min(sweeps, max_draws), max(sweeps // max_draws, 1)
        samples = sample_posterior(
            self.target,
            self.rng,
            chains=_CHAIN_COUNT,
            draws=draws,
            tune=sweeps // 2,
            thin=thin,
            max_operations=0,
        )
        run, result = _Run(self, samples), self.fit.result
        if self.target.start is not None or not run.has_trapped_chain():
            return run
        is_probable = (result.inclusion * self.fit.problem.multiplicity)[self.terms] > 0.5
        coef = result.standardized_coef[self.terms] / self.scale
        self.target = self.target._replace(start=coef * is_probable)
        return self.run_chains(sweeps, max_draws)

    def average_copies(self, values: Floats) -> Floats:
        """Each term's mean over the terms that are interchangeable with it."""
        return (np.bincount(self.column, values) / np.bincount(self.column))[self.column]


@dataclass
class _Run:
    """The draws of one run, and their summaries."""

    posterior: _Posterior
    samples: Samples

    @cached_property
    def covariance_factor(self) -> tuple[Ints, Floats]:
        """The terms that were ever nonzero, and a factor F of their covariance FᵀF."""
        draws = np.concatenate(self.samples.trace["coef"])
        active = np.flatnonzero(draws.any(axis=0))
        factor = (draws[:, active] - draws[:, active].mean(axis=0)) / np.sqrt(len(draws) - 1)
        return active, np.linalg.qr(factor, "r") if len(active) < len(draws) else factor

    @cached_property
    def total_variances(self) -> Floats:
        """The summed posterior variances of the coefficients and of the fitted values."""
        (active, factor), target = self.covariance_factor, self.posterior.target
        gram = target.moments.gram[np.ix_(active, active)]
        totals = np.array([np.vdot(factor, factor), np.vdot(factor @ gram, factor)])
        return totals + 1e-3 * target.noise_variance

    def pack_support(self) -> Ints:
        """The value of `FitResult.support_draws`."""
        is_nonzero = np.concatenate(self.samples.trace["component"]) > 0
        packed = np.zeros((len(is_nonzero) // 8, len(self.posterior.fit.result.coef)), np.uint8)
        packed[:, self.posterior.terms] = np.packbits(is_nonzero, axis=0)
        return packed

    def compute_variances(self, active: Ints) -> Floats:
        """Posterior variances, from the Rao-Blackwellised inclusion, which helps rare terms."""
        draws = np.concatenate(self.samples.trace["coef"])[:, active]
        inclusion, is_nonzero = self.samples.inclusion.mean(axis=0)[active], draws != 0
        mean, variance = draws.mean(axis=0, where=is_nonzero), draws.var(axis=0, where=is_nonzero)
        return inclusion * (variance + (1 - inclusion) * mean**2)

    def compute_distance(self, error: Floats) -> float:
        """The reference's D: squared error over posterior variance, in coefficients or fits."""
        squares = error @ error, error @ self.posterior.target.moments.gram @ error
        return float(max(squares / self.total_variances))

    def agrees_with_fit(self) -> bool:
        """Whether the solver's means and inclusion probabilities match the draws'."""
        posterior, result = self.posterior, self.posterior.fit.result
        error = (
            self.samples.mean.mean(axis=0)
            - result.standardized_coef[posterior.terms] / posterior.scale
        )
        inclusion_error = self.samples.inclusion.mean(axis=0) - result.inclusion[posterior.terms]
        return bool(
            self.compute_distance(posterior.average_copies(error)) <= _MAX_DISTANCE
            and np.abs(posterior.average_copies(inclusion_error)).max() <= _MAX_INCLUSION_ERROR
        )

    def has_trapped_chain(self) -> bool:
        """Whether a chain holds far more terms than the solver, and the run is not precise.

        With few rows and little noise, a chain can freeze on a wrong support, which needs many
        more terms to fit the rows than the sparse one that EP found.
        """
        count = self.posterior.fit.result.inclusion[self.posterior.terms].sum()
        excess = self.samples.inclusion.sum(axis=1).max() - count
        return bool(excess > _TRAPPED_DEVIATIONS * np.sqrt(count)) and not self.is_precise()

    def is_precise(self) -> bool:
        """Whether the Monte Carlo error, from the scatter between chains, is negligible."""
        average, chain_count = self.posterior.average_copies, len(self.samples.mean)
        errors = self.samples.mean - self.samples.mean.mean(axis=0)
        distance = sum(self.compute_distance(average(error)) for error in errors)
        inclusion_std = np.std([average(chain) for chain in self.samples.inclusion], axis=0, ddof=1)
        return bool(
            distance / chain_count / (chain_count - 1) <= _MAX_DISTANCE / 2
            and inclusion_std.max() / np.sqrt(chain_count) <= _MAX_INCLUSION_ERROR * 0.75
        )

    def build_fit(self) -> CandidateFit:
        """The solver's fit, with the posterior's summaries taken from the draws."""
        posterior, (active, factor) = self.posterior, self.covariance_factor
        fit, terms, scale = posterior.fit, posterior.terms, posterior.scale
        problem, result = fit.problem, fit.result
        mean = np.bincount(posterior.column, self.samples.mean.mean(axis=0))
        coef, intercept = problem.compute_coefficients(mean)
        inclusion = result.inclusion.copy()
        inclusion[terms] = posterior.average_copies(self.samples.inclusion.mean(axis=0))
        # A term that no draw included keeps the solver's variance, scaled to its inclusion.
        variance = (result.coef_std * problem.term_scale) ** 2
        variance *= np.minimum(inclusion / (result.inclusion + 1e-300), 1)
        diagonal, factor = variance.copy(), np.ascontiguousarray(factor * scale[active])
        diagonal[terms[active]] = 0
        variance[terms[active]] = self.compute_variances(active) * scale[active] ** 2
        variance[terms] = posterior.average_copies(variance[terms] / scale**2) * scale**2
        status = Status.CONVERGED if self.is_precise() else Status.NOT_MIXED
        if fit.solution.status == Status.MAX_ROUNDS:
            status = Status.MAX_ROUNDS
        dof = self.total_variances[1] / posterior.target.noise_variance
        result = replace(
            result,
            coef=coef,
            intercept=intercept,
            coef_std=np.sqrt(variance) / problem.term_scale,
            inclusion=inclusion,
            covariance=replace(
                result.covariance, diagonal=diagonal, block=terms[active], factor=factor, sign=1.0
            ),
            support_draws=self.pack_support(),
            solver="mcmc",
        )
        solution = fit.solution._replace(state=replace(fit.solution.state, dof=dof), status=status)
        return replace(fit, solution=solution, result=result)
