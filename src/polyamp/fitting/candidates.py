"""The list of competing fits, and the one score that selects among them."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from polyamp.arrays import Floats
from polyamp.bases.base import Basis
from polyamp.errors import DivergenceError
from polyamp.fitting.problem import ReducedProblem, find_kept_terms
from polyamp.fitting.progress import Progress
from polyamp.fitting.reweighting import CandidateFit, fit_with_reweighting
from polyamp.fitting.settings import Settings
from polyamp.fitting.solving import Candidate, IterationLimitError
from polyamp.fitting.starts import build_default_candidate, list_alternative_candidates
from polyamp.likelihoods import Likelihood, RowCavity
from polyamp.preprocessing.statistics import FeatureStatistics
from polyamp.priors import LEARNED_PRIORS, Markov, Prior, SpikeSlab
from polyamp.rowwise import compute_variance, map_rows, reduce_rows

_STANDARD_ERRORS = 2  # a smaller difference in score may be chance
# Between priors on classes or counts, one standard error decides, if it is at least this many rows'
# loss. That is about two nats, which pure noise seldom gains.
_MIN_DISCRETE_GAIN = 3
_ROUND_OFF_MARGIN = 0.005  # times the noise variance; exact fits differ by round-off alone


class Scores(NamedTuple):
    """Each fit's leave-one-out loss, and the standard error of its difference from the lowest."""

    mse: Floats
    standard_error: Floats


class CandidateList:
    """The fits so far. Each stage of the search reads them and adds more."""

    def __init__(self, settings: Settings, callback: Progress) -> None:
        self.settings, self.callback = settings, callback
        self.fits: list[CandidateFit] = []
        self.degree_scores = np.zeros((0, 3))  # as in FitResult
        self._errors: list[DivergenceError] = []

    def fit_basis(
        self, statistics: FeatureStatistics, basis: Basis, prior_class: type[Prior] | None = None
    ) -> CandidateFit | None:
        """Add the fits of ``basis`` from each start, and return the best, or None if all fail.

        ``prior_class`` replaces the learned prior that the settings name.
        """
        settings, first_index = self.settings, len(self.fits)
        features = statistics.features
        basis = basis.adapt_to_rows(statistics.observed_rows, features.origin, features.scale)
        is_kept = find_kept_terms(basis, features.names, settings.keep_terms)
        requested = (
            LEARNED_PRIORS[settings.prior] if isinstance(settings.prior, str) else settings.prior
        )
        prior = settings.fixed_prior or prior_class or requested
        problem = ReducedProblem.from_basis(
            statistics, basis, settings.fixed_prior, is_kept, prior.couples_terms
        )
        fit = self.fit_candidate(default := build_default_candidate(problem, prior, settings))
        was_interrupted = fit is None and isinstance(self._errors[-1], IterationLimitError)
        if settings.fixed_prior is None and not was_interrupted:
            for candidate in list_alternative_candidates(default, fit, settings):
                self.fit_candidate(candidate)
            if fit and isinstance(fit.result.prior, Markov) and not fit.result.prior.has_runs:
                self._add_independent_fits(statistics, basis, first_index)
        return select_best_fit(self.fits[first_index:]) if self.fits[first_index:] else None

    def fit_candidate(self, candidate: Candidate) -> CandidateFit | None:
        """Add one fit and return it, or return None if it diverges."""
        try:
            self.fits.append(fit_with_reweighting(candidate, self.settings, self.callback))
        except DivergenceError as error:
            self._errors.append(error)
            return None
        return self.fits[-1]

    def _add_independent_fits(
        self, statistics: FeatureStatistics, basis: Basis, first_index: int
    ) -> None:
        """Where the Markov fits from ``first_index`` on found no runs, add those of correlation 0.

        With few rows, a chain that is learned in vain can lead to a worse optimum. So only those
        of its fits that converged stay to compete.
        """
        markov_fits = self.fits[first_index:]
        del self.fits[first_index:]
        has_fit = self.fit_basis(statistics, basis, SpikeSlab) is not None
        for fit in self.fits[first_index:]:
            prior = fit.result.prior
            assert isinstance(prior, SpikeSlab)
            markov = Markov(prior.inclusion, prior.variance, 0.0, scaling=prior.scaling)
            fit.result = replace(fit.result, prior=markov)
        self.fits += [fit for fit in markov_fits if fit.result.converged or not has_fit]

    def select_best(self) -> CandidateFit:
        """The best fit so far. If there is none, raises the first candidate's error."""
        if not self.fits:
            raise self._errors[0]
        return select_best_fit(self.fits)


def select_best_fit(fits: list[CandidateFit]) -> CandidateFit:
    """The simplest fit whose score is within two standard errors of the lowest.

    The simplest has the smallest basis and, among those, the fewest expected nonzero terms.
    """
    if len(fits) == 1:
        return fits[0]
    mse, standard_error = compute_scores(fits)
    round_off = _ROUND_OFF_MARGIN * min(fit.result.noise_variance for fit in fits)
    round_off *= fits[0].result.likelihood.is_additive
    margin = _STANDARD_ERRORS * standard_error
    if fits[0].result.likelihood.is_discrete and len({len(fit.result.basis) for fit in fits}) == 1:
        row_count = fits[0].problem.statistics.rows.count.sum()
        margin = np.maximum(standard_error, _MIN_DISCRETE_GAIN * mse.min() / row_count)
    is_eligible = mse <= mse.min() + margin + round_off
    eligible = [fits[index] for index in np.flatnonzero(is_eligible)]
    return min(eligible, key=lambda fit: (len(fit.result.basis), fit.result.inclusion.sum()))


def compute_scores(fits: list[CandidateFit]) -> Scores:
    """Score fits of the same rows."""
    rows = fits[0].problem.statistics.rows
    closest = min(fits, key=lambda fit: fit.result.noise_variance)
    losses = map_rows(
        _stack_losses,
        [fit.result.likelihood for fit in fits],
        closest.row_weight,
        *(fit.leave_one_out.cavity for fit in fits),
    )
    is_additive, total = closest.result.likelihood.is_additive, rows.count.sum()
    # A high-leverage row has a huge leave-one-out error, which extrapolation control would prevent.
    max_loss = max(
        reduce_rows(partial(np.max, axis=1), losses, combine=np.maximum).min(),
        compute_variance(rows.observed_y, rows.count) * is_additive,
    )
    losses = np.minimum(losses, max_loss) + np.finfo(float).tiny
    mse = reduce_rows(partial(np.sum, axis=1), losses * rows.count) / total
    variance = reduce_rows(_sum_squared_differences, losses, mse, rows.count) / total
    return Scores(mse, mse.min() * np.sqrt(variance / total))


def _stack_losses(
    likelihoods: list[Likelihood], row_weight: Floats, *cavities: RowCavity
) -> Floats:
    """The losses, shape (fits, rows). Without ``row_weight``, outliers would dominate them."""
    pairs = zip(likelihoods, cavities, strict=True)
    losses = np.array([likelihood.compute_loss(cavity) for likelihood, cavity in pairs])
    return losses * row_weight if len(row_weight) else losses


def _sum_squared_differences(losses: Floats, mse: Floats, count: Floats) -> Floats:
    # This gives the error of the log ratio, by the delta method. Unlike that of the plain
    # difference, it does not grow with the worse fit's errors.
    relative = losses / mse[:, None]
    return ((relative - relative[mse.argmin()]) ** 2 * count).sum(axis=1)
