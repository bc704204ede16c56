"""LASSO on the standardised expansion, with its penalty chosen by cross-validation."""

from typing import Annotated

import numpy as np
from pydantic import Field

from polyamp.arrays import Floats, Ints
from polyamp.bases.monomial import MonomialBasis
from polyamp.study.methods.base import DeclinedError, Estimate, Method, Recorder, Task
from polyamp.study.methods.expansion import Scaling, check_memory, fit_best_degree
from polyamp.study.methods.generalized import fit_generalized_linear
from polyamp.study.methods.lasso_folds import Folds, run_coordinate_descent
from polyamp.study.problems import Problem

_STEP = 10 ** (1 / 6)  # between penalties on the path
_MAX_PATH_LENGTH = 55  # nine decades
_MAX_STALLED_STEPS = 9  # penalties without a gain, after which the path ends
_LARGE_ACTIVE_SET = (
    500  # with this many active terms, the path ends as soon as the error clearly rises
)
_MIN_IMPROVEMENT_RATIO = 0.999
_MAX_ITERATES = 3000


class Lasso(Method):
    """One penalty for all terms. The path goes on until the best penalty lies inside it.

    The folds are contiguous, as in ``LassoCV``. Shuffled ones put a row's neighbours in its
    training set, and on ordered tables choose penalties too small for high-leverage rows.
    """

    ignores_response = True

    folds: Annotated[int, Field(ge=2, le=20)] = 5

    def fit_generalized(self, problem: Problem, task: Task) -> Estimate:
        return fit_generalized_linear(problem, task, "l1")

    def fit(self, problem: Problem, task: Task) -> Estimate:
        return fit_best_degree(problem, task, self._fit_basis)

    def trace_iterates(
        self, problem: Problem, task: Task, estimate: Estimate | None, record: Recorder
    ) -> None:
        """Coordinate descent from zero at the chosen penalty, one sweep over all terms a step."""
        if estimate is None or estimate.polynomial is None:
            return
        basis = estimate.polynomial.basis
        penalty, tolerance = estimate.detail
        check_memory(len(basis) * (len(problem.y) + len(basis)))
        scaling, matrix, target = Scaling.expand_problem(problem, basis)
        matrix /= penalty * np.sqrt(len(target))
        gram, moment = matrix.T @ matrix, target @ matrix / np.sqrt(len(target))
        weights: Floats = np.zeros(len(basis))
        variance = float(target.var())
        for _ in range(_MAX_ITERATES):
            weights, duality_gap, _ = run_coordinate_descent(
                gram, moment, variance, weights, tolerance, 1
            )
            record(scaling.to_polynomial(weights / penalty))
            if duality_gap <= tolerance * variance:
                break

    def _fit_basis(self, problem: Problem, basis: MonomialBasis) -> tuple[float, Estimate]:
        rows, size = len(problem.y), basis.term_count
        if rows < self.folds:
            raise DeclinedError(
                f"It needs a row for each of its {self.folds} folds, and has {rows}."
            )
        check_memory(2 * rows * size + (self.folds + 2) * min(size, 6 * rows) ** 2)
        scaling, matrix, target = Scaling.expand_problem(problem, basis)
        search = _Search(Folds(matrix, target, self.folds))
        search.follow_path()
        self._refine_penalties(search, basis)
        folds = search.restore_best()
        weights = folds.refit_all_rows(search.penalty)
        return search.error, scaling.to_estimate(
            weights,
            converged=folds.converged,
            message="" if folds.converged else "Coordinate descent did not close the duality gap.",
            n_iter=folds.sweeps,
            detail=(search.penalty, folds.tolerance),
        )

    def _refine_penalties(self, search: _Search, basis: MonomialBasis) -> None:
        search.vary_penalties(np.zeros(len(basis), dtype=np.intp), np.sqrt(_STEP))


class GroupedLasso(Lasso):
    """One penalty for each group of terms, searched from the best common one."""

    def _refine_penalties(self, search: _Search, basis: MonomialBasis) -> None:
        for step in (_STEP**2, _STEP, np.sqrt(_STEP)):
            search.vary_penalties(basis.group, step)

    def fit_generalized(self, problem: Problem, task: Task) -> Estimate:
        return Method.fit_generalized(self, problem, task)


class _Search:
    """The penalties of least cross-validated error so far, and the folds' solutions there."""

    def __init__(self, folds: Folds) -> None:
        self._folds = folds
        self.penalty = np.full(folds.matrix.shape[1], folds.largest_penalty or 1.0)
        self.error, self._weights = folds.compute_error(self.penalty), folds.weights.copy()

    def follow_path(self) -> None:
        """Lower one common penalty until the error has stopped falling."""
        penalty, stalled_steps = self.penalty, 0
        for _ in range(_MAX_PATH_LENGTH):
            penalty, best = penalty / _STEP, self.error
            error = self._try_penalty(penalty)
            stalled_steps = 0 if error < _MIN_IMPROVEMENT_RATIO * best else stalled_steps + 1
            is_large = np.count_nonzero(self._folds.weights[0]) > _LARGE_ACTIVE_SET
            if stalled_steps == _MAX_STALLED_STEPS or (
                is_large and (error > 1.01 * best or stalled_steps >= 3)
            ):
                return

    def vary_penalties(self, group: Ints, step: float) -> None:
        """Multiply or divide each group's penalty by ``step`` for as long as that helps."""
        for index in range(group.max() + 1):
            start = self.error
            for factor in (step, 1 / step):
                best = np.inf
                while self.error < _MIN_IMPROVEMENT_RATIO * best:
                    best = self.error
                    self.restore_best()
                    self._try_penalty(np.where(group == index, factor, 1.0) * self.penalty)
                if self.error < start:
                    break

    def restore_best(self) -> Folds:
        """Put the best solutions back, as the start for the next."""
        self._folds.weights[:] = self._weights
        return self._folds

    def _try_penalty(self, penalty: Floats) -> float:
        error = self._folds.compute_error(penalty)
        if error < self.error:
            self.penalty, self.error, self._weights = penalty, error, self._folds.weights.copy()
        return error
