"""The fit of ``basis="kernel"``: learn the kernel on a sample, then solve on all rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from polyamp.arrays import Floats
from polyamp.bases.kernel import KernelBasis
from polyamp.bases.matern import KernelInputs
from polyamp.bases.warping import InputWarp
from polyamp.errors import TooLargeError
from polyamp.fitting.candidates import CandidateList
from polyamp.fitting.marginal_likelihood import TrainingRows, learn_hyperparameters
from polyamp.fitting.problem import ReducedProblem, find_kept_terms
from polyamp.fitting.reweighting import CandidateFit
from polyamp.fitting.solving import Candidate
from polyamp.operators.cached import MAX_CACHED_CELLS
from polyamp.operators.rows import Rows
from polyamp.preprocessing.features import Features
from polyamp.preprocessing.statistics import FeatureStatistics
from polyamp.priors import PriorScaling, SpikeSlab
from polyamp.rowwise import merge_blocks, reduce_rows
from polyamp.solvers.base import LearningOptions, SolverState, compute_gcv_error
from polyamp.solvers.ep import EP, EPState
from polyamp.solvers.selection import SOLVERS, InterceptOnlySolver, SolverClass

MAX_FEATURES = 2500  # a learning step then takes about a second
_SAMPLE_SIZE = 10_000  # rows; learning reads about this many in all its steps
_CENTER_COUNTS = (1000, 2000)  # the limit for many and for few rows; cost is rows * centres²
_MAX_CENTER_CELLS = 0.8 * MAX_CACHED_CELLS  # the rest is for the linear terms
_MAX_PIVOT_ROWS = 3000  # rows among which the centres are picked; their kernel matrix is held
_RESIDUAL_SAMPLE_SIZE = 300  # rows, for a mean that is needed to about 10%
# Where the kernel can interpolate, the noise estimate would fall without end and to no effect. It
# gets this many steps, and stays above this fraction of the cross-validation error.
_MAX_STEPS, _MIN_NOISE_FRACTION = 4, 0.02
_OUTLIER_RATIO = 20  # of a squared error to the median: three Gaussian standard deviations
_MAX_MEDIAN_ROWS = 2**18  # of a Dask array; they give the median to about 0.5%
_TOLERANCE = 0.02  # times the noise variance: the kernel's variance that the terms may leave out


class _ConjugateEP(EP):
    """Under a Gaussian prior a step is exact. Further steps only adjust the variances."""

    max_damping = 1.0
    tol = 0.2
    _step_count = 0

    def run_step(
        self, state: SolverState[EPState], options: LearningOptions, damping: float
    ) -> SolverState[EPState]:
        self._step_count += 1
        if self._step_count > _MAX_STEPS and state.internal is not None:
            return replace(state, prediction_change=0.0, coef_change=0.0)
        # The noise is updated before the solve, not after. At a leverage near 1, leave-one-out
        # errors need the very noise variance under which the covariance was computed.
        if state.internal is not None:
            residual = state.rss, state.dof, self.design.n
            noise = replace(options, learn_prior=False).estimate_noise_variance(*residual)
            floor = options.learn_noise * _MIN_NOISE_FRACTION * compute_gcv_error(*residual)
            state = replace(state, noise_variance=max(noise, floor))
        state = super().run_step(state, options, damping)
        assert state.internal is not None
        return replace(state, noise_variance=state.internal.gaussian.noise_variance)


class _FixedPriorEP(_ConjugateEP):
    """For a robust likelihood, under which a growing prior variance would absorb the outliers."""

    def run_step(
        self, state: SolverState[EPState], options: LearningOptions, damping: float
    ) -> SolverState[EPState]:
        return super().run_step(state, replace(options, learn_prior=False), damping)


def fit_kernel_basis(candidates: CandidateList, statistics: FeatureStatistics) -> None:
    """Add the fit of a kernel basis that is learned from these rows."""
    settings, features = candidates.settings, statistics.features
    if len(features.names) > MAX_FEATURES:
        raise TooLargeError(
            f"basis='kernel' takes up to {MAX_FEATURES:,} features, not {len(features.names):,}."
        )
    if settings.fixed_prior is not None:
        raise ValueError(
            f"basis={settings.basis!r} learns its prior, so it takes no prior object. To reuse a "
            "model's prior_, also pass its fit_.basis as basis."
        )
    rows, likelihood = statistics.rows, settings.build_likelihood()
    is_robust = likelihood.is_additive and not likelihood.is_gaussian
    if not likelihood.is_gaussian or statistics.has_missing_values:
        # The kernel is learned from Gaussian rows, whose targets and weights a first fit gives.
        first_settings = replace(settings, noise="gaussian") if is_robust else settings
        first = CandidateList(first_settings, candidates.callback)
        _add_fit(first, statistics, rows, _ConjugateEP)
        rows = _downweight_outliers(first.select_best()) if is_robust else first.select_best().rows
    _add_fit(candidates, statistics, rows, _FixedPriorEP if is_robust else _ConjugateEP)


def _downweight_outliers(fit: CandidateFit) -> Rows:
    """The fit's rows, with little weight on those whose leave-one-out error is large."""
    rows, squares = fit.rows, (fit.rows.y - fit.leave_one_out.cavity.mean) ** 2
    median = reduce_rows(np.median, *merge_blocks(squares, max_rows=_MAX_MEDIAN_ROWS))
    typical = median + fit.problem.round_off_variance
    excess = np.maximum(squares / typical - _OUTLIER_RATIO, 0)
    return rows.with_target(rows.y, rows.precision / (1 + excess) ** 2)


def _add_fit(
    candidates: CandidateList, statistics: FeatureStatistics, rows: Rows, solver: SolverClass
) -> None:
    """Learn the basis from the working targets and precisions of ``rows``, and fit it."""
    settings, features = candidates.settings, statistics.features
    basis, term_variance, noise_variance = _learn_basis(candidates, features, rows)
    scaling = PriorScaling(features.origin, term_variance, basis.group)
    ones = dict.fromkeys(basis.group_names, 1.0)
    prior = SpikeSlab(ones, ones, scaling=scaling)
    is_kept = find_kept_terms(basis, features.names, settings.keep_terms)
    problem = ReducedProblem.from_basis(statistics, basis, prior, is_kept)
    solver = SOLVERS.get(settings.solver, solver) if len(problem.design) else InterceptOnlySolver
    fit = candidates.fit_candidate(Candidate(problem, prior, [solver], noise_variance))
    if fit is not None:
        coef_variance = float(fit.result.build_mixture().variance[:, -1].max())
        fit.result = replace(fit.result, basis=replace(basis, coef_variance=coef_variance))


def _learn_basis(
    candidates: CandidateList, features: Features, rows: Rows
) -> tuple[KernelBasis, Floats, float]:
    """The basis, each coefficient's prior variance in the user's units, and the noise variance."""
    precision = np.average(rows.precision, weights=rows.count)
    rows = rows.with_target(rows.y, rows.precision / precision)
    sample = rows.draw_random_sample(_SAMPLE_SIZE)
    Z = features.standardize_rows(sample.X) * ~features.constant
    warp = InputWarp.from_rows(Z, sample.weight)
    y = sample.y - np.average(sample.y, weights=sample.weight)
    variance = float(np.average(y**2, weights=sample.weight)) + 1e-100
    inputs = KernelInputs(warp.transform(Z), Z)
    training = TrainingRows(inputs, y / variance**0.5, sample.weight, rows.count.mean())
    rng = np.random.default_rng(candidates.settings.random_state)
    report = partial(candidates.callback.report_step, "kernel")
    kernel, linear_variance, noise_variance = learn_hyperparameters(
        training, len(rows.y), rng, lambda noise: report(noise * variance)
    )
    max_count = int(np.clip(_MAX_CENTER_CELLS / len(rows.y), *_CENTER_COUNTS))
    pivot_rows = Z[np.sort(rng.permutation(len(Z))[:_MAX_PIVOT_ROWS])]
    tolerance = _TOLERANCE * noise_variance / sample.weight.mean()
    basis = KernelBasis.from_rows(warp, kernel, pivot_rows, max_count, tolerance)
    residual = basis.compute_residual(rng.permutation(Z)[:_RESIDUAL_SAMPLE_SIZE])
    basis = replace(basis, mean_residual=float(residual.mean()))
    term_variance = np.append(linear_variance * ~features.constant, np.ones(len(basis.centers)))
    term_variance *= variance / basis.get_term_scale(features.scale) ** 2
    return basis, term_variance, noise_variance * variance
