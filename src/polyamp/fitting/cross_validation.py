"""Compare models on rows that their learning has not seen.

A fit's leave-one-out error is optimistic: the row that is left out helped to pick the terms and
the hyperparameters. With few rows, the whole fit is therefore repeated on folds.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from polyamp.arrays import Floats
from polyamp.bases import Basis
from polyamp.errors import DivergenceError
from polyamp.fitting.calibration import compute_calibration
from polyamp.fitting.candidates import CandidateList, compute_scores
from polyamp.fitting.reweighting import CandidateFit
from polyamp.likelihoods import RowCavity
from polyamp.operators.rows import Rows
from polyamp.posterior.prediction import predict_distribution
from polyamp.preprocessing.statistics import FeatureStatistics, compute_feature_statistics

type Search = Callable[[CandidateList, FeatureStatistics], object]

_FOLD_COUNT = 5
_MIN_ROWS = 2 * _FOLD_COUNT
# Folds are skipped past both limits. Refits are then slow, and one row has little influence.
_MAX_ROWS, _MAX_CELLS = 2000, 5e6
_GAIN_WITH_FOLDS, _GAIN_WITHOUT_FOLDS = 1, 2  # in standard errors of the leave-one-out error
_CHANCE_LEVEL = 0.1  # a bound on the probability that a useless term passes for a gain


@dataclass(frozen=True)
class ComparedModel:
    """The best fit of a ``search`` on all rows, and the means to repeat that search on folds."""

    fit: CandidateFit
    search: Search
    candidates: CandidateList

    @classmethod
    def from_search(
        cls, search: Search, parent: CandidateList, statistics: FeatureStatistics
    ) -> Self:
        """Run ``search`` under the settings of ``parent``. Raises if every fit diverges."""
        candidates = CandidateList(parent.settings, parent.callback)
        search(candidates, statistics)
        return cls(candidates.select_best(), search, candidates)

    @classmethod
    def from_basis(cls, basis: Basis, parent: CandidateList, statistics: FeatureStatistics) -> Self:
        """The model whose search fits ``basis`` from each start."""
        return cls.from_search(lambda fits, rows: fits.fit_basis(rows, basis), parent, statistics)

    def is_better_than(self, incumbent: ComparedModel, min_fold_gain: float) -> bool:
        """Whether this model has clearly less leave-one-out error, and the folds confirm it.

        ``min_fold_gain`` is the gain that the folds must show, in standard errors.
        """
        rows, fits = self.fit.problem.statistics.rows, [incumbent.fit, self.fit]
        max_rows = max(_MAX_ROWS, _MAX_CELLS / max(len(fit.result.basis) for fit in fits))
        has_folds = rows.is_local and _MIN_ROWS <= len(rows.y) <= max_rows
        mse, standard_error = compute_scores(fits)
        margin = (_GAIN_WITH_FOLDS if has_folds else _GAIN_WITHOUT_FOLDS) * standard_error[0]
        # By chance, the best of p useless terms gains up to 2 log(p / level) squared errors.
        chance_gain = 2 * np.log(len(self.fit.result.basis) / _CHANCE_LEVEL) / rows.count.sum()
        margin = max(margin, mse[1] * np.expm1(min(chance_gain, 100)))
        # Exact fits differ by round-off alone.
        if mse[1] >= mse[0] - margin - self.fit.problem.round_off_variance:
            return False
        if not has_folds:
            return True
        losses = np.array([incumbent.held_out_loss, self.held_out_loss]) + np.finfo(float).tiny
        if not (is_finite := np.isfinite(losses).all(axis=1)).all():
            return bool(is_finite[1])
        # Under a robust likelihood, outliers would dominate the comparison.
        weight = rows.count * (self.fit.row_weight if len(self.fit.row_weight) else 1)
        mse = np.average(losses, axis=1, weights=weight)
        # The standard error of the log ratio, by the delta method.
        variance = np.average((losses[0] / mse[0] - losses[1] / mse[1]) ** 2, weights=weight)
        return bool(np.log(mse[0] / mse[1]) > min_fold_gain * np.sqrt(variance / weight.sum()))

    @cached_property
    def held_out_loss(self) -> Floats:
        """Each row's loss under a fit of the other folds; infinite if such a fit diverges."""
        statistics, cavity = self.fit.problem.statistics, self.fit.leave_one_out.cavity
        rows, names = statistics.observed_rows, statistics.features.names
        X, loss = rows.stack_blocks(lambda block: block.X), np.full(len(rows.y), np.inf)
        offset = np.broadcast_to(rows.offset, len(X))
        rng = np.random.default_rng(self.candidates.settings.random_state)
        folds = rng.permutation(len(X)) % _FOLD_COUNT
        for fold in range(_FOLD_COUNT):
            train, test = folds != fold, folds == fold
            part = Rows.from_arrays(X[train], rows.y[train], rows.count[train], len(names))
            part.observed_y, part.offset = rows.observed_y[train], offset[train]
            statistics = compute_feature_statistics(part, names, None)
            try:
                fit = self.from_search(self.search, self.candidates, statistics).fit
            except DivergenceError:
                break
            result = replace(fit.result, **compute_calibration(fit))
            mean, variance, imputation, *_ = predict_distribution(
                result, X[test], True, offset[test]
            ).fitted
            held_out = RowCavity(cavity.y[test], mean, variance, imputation, cavity.frequency[test])
            loss[test] = result.likelihood.compute_loss(held_out)
        return loss
