"""LASSO on every cross-validation fold at once, by scikit-learn's coordinate descent.

``LassoCV`` sweeps all columns for each fold and penalty. Here descent runs on the Gram matrix of
the columns that may be active, and one product with the whole matrix checks the others for all
folds together. The solutions are the same.
"""

import warnings
from itertools import pairwise

import numpy as np
from scipy import linalg

from polyamp.arrays import Flags, Floats, Ints

_SCREENING_FRACTION = (
    0.9  # a column whose correlation is this fraction of its penalty joins the working set
)
_INITIAL_CAPACITY = (
    6000  # columns of the Gram matrices at the start; pages not written to cost no memory
)
_MAX_SWEEPS, _MAX_ROUNDS = 300, 30
_MAX_NEWTON_FLOPS = 2e9  # the cubes of the sizes of the systems solved between two rounds of sweeps


class Folds:
    """Contiguous folds of a standardised matrix. One more fit, the last, holds no rows out.

    Attributes
    ----------
    weights : array of shape (folds + 1, columns)
        The latest solutions, from which the next ones start.
    sweeps : int
        Passes of coordinate descent so far.
    converged : bool
        Whether the latest solutions met the tolerance.
    """

    def __init__(self, matrix: Floats, target: Floats, n_folds: int) -> None:
        self.matrix, self.target = matrix, target
        edges = np.linspace(0, len(target), n_folds + 1).round().astype(int)
        self._held_out = [*(slice(*ends) for ends in pairwise(edges)), slice(0, 0)]
        self._rows = np.append(len(target) - np.diff(edges), len(target))
        self._training = np.ones((n_folds + 1, len(target)))
        for row, held_out in zip(self._training, self._held_out, strict=True):
            row[held_out] = 0
        self._means = self._training @ matrix / self._rows[:, None]
        self.weights = np.zeros((n_folds + 1, matrix.shape[1]))
        self._moments = self._compute_correlations(slice(None))[0]
        self._slopes = self._moments.copy()
        self._known = np.empty(0, dtype=np.intp)
        self._grams = np.empty((n_folds + 1, 0, 0))
        self.min_error = float(target.var())
        self.sweeps, self.converged = 0, True

    @property
    def largest_penalty(self) -> float:
        """The penalty above which every fit is zero."""
        return float(np.abs(self._moments).max())

    @property
    def tolerance(self) -> float:
        """The duality gap asked for, as a fraction of the target's variance.

        scikit-learn's 1e-4 is too loose when the noise itself is about that fraction.
        """
        return float(np.clip(1e-2 * self.min_error / (self.target.var() or 1), 1e-11, 1e-4))

    def compute_error(self, penalty: Floats) -> float:
        """The cross-validated mean squared error with one penalty a column."""
        residual = self._solve_fits(penalty, slice(0, -1))
        error = float(np.sum(residual**2 * (1 - self._training[:-1])) / len(self.target))
        self.min_error = min(self.min_error, error)
        return error

    def refit_all_rows(self, penalty: Floats) -> Floats:
        """The solution on all rows."""
        self.weights[-1] = self.weights[:-1].mean(axis=0)
        self._slopes[-1] = 0
        self._solve_fits(penalty, slice(-1, None))
        return self.weights[-1]

    def _solve_fits(self, penalty: Floats, fits: slice) -> Floats:
        """Grow the working sets until all columns are optimal. Returns the residuals."""
        working = self.weights[fits] != 0
        converged = np.ones(len(working), dtype=bool)
        pending = converged.copy()
        while pending.any():
            working |= np.abs(self._slopes[fits]) > _SCREENING_FRACTION * penalty
            self._extend_grams(working.any(axis=0))
            for row, fit in enumerate(range(len(self.weights))[fits]):
                if pending[row]:
                    converged[row] = self._solve_working_set(fit, working[row], penalty)
            self._slopes[fits], residual = self._compute_correlations(fits)
            pending = ((np.abs(self._slopes[fits]) > penalty) & ~working).any(axis=1)
        self.converged = bool(converged.all())
        return residual

    def _compute_correlations(self, fits: slice) -> tuple[Floats, Floats]:
        """Each column's mean product with the training residuals, and the residuals of all rows."""
        weights, training, rows = self.weights[fits], self._training[fits], self._rows[fits, None]
        used = np.flatnonzero(weights.any(axis=0))
        few = 3 * len(used) < weights.shape[1]
        fitted = weights[:, used] @ self.matrix.T[used] if few else weights @ self.matrix.T
        residual = self.target - fitted
        residual -= np.sum(residual * training, axis=1, keepdims=True) / rows
        return (residual * training / rows) @ self.matrix, residual

    def _extend_grams(self, needed: Flags) -> None:
        """Extend each fit's Gram matrix to the needed columns."""
        new = np.setdiff1d(np.flatnonzero(needed), self._known)
        if not len(new):
            return
        old = len(self._known)
        self._known = np.append(self._known, new)
        size = len(self._known)
        if size > self._grams.shape[1]:
            capacity = min(max(3 * size // 2, _INITIAL_CAPACITY), self.matrix.shape[1])
            grams, self._grams = self._grams, np.empty((len(self._grams), capacity, capacity))
            self._grams[:, :old, :old] = grams[:, :old, :old]
        known = self.matrix.T[self._known]
        parts = [known[old:, held_out] @ known[:, held_out].T for held_out in self._held_out]
        total = sum(parts)
        for gram, part, rows, means in zip(
            self._grams, parts, self._rows, self._means[:, self._known], strict=True
        ):
            gram[old:size, :size] = (total - part) / rows - np.outer(means[old:], means)
            gram[:old, old:size] = gram[old:size, :old].T

    def _solve_working_set(self, fit: int, working: Flags, penalty: Floats) -> bool:
        """Solve one fit on its working set. Dividing columns by their penalties makes those 1."""
        indices = np.flatnonzero(working[self._known])
        if not len(indices):
            return True
        chosen = self._known[indices]
        own = penalty[chosen]
        gram = self._grams[fit][np.ix_(indices, indices)]
        gram /= own
        gram /= own[:, None]
        moment, weights = self._moments[fit, chosen] / own, self.weights[fit, chosen] * own
        variance = float(np.delete(self.target, self._held_out[fit]).var())
        for _ in range(_MAX_ROUNDS):
            weights, duality_gap, sweeps = run_coordinate_descent(
                gram, moment, variance, weights, self.tolerance, _MAX_SWEEPS
            )
            self.sweeps += sweeps
            converged = duality_gap <= self.tolerance * variance
            if converged:
                break
            _take_newton_steps(gram, moment, weights)
        self.weights[fit, chosen] = weights / own
        return bool(converged)


def run_coordinate_descent(
    gram: Floats, moment: Floats, variance: float, start: Floats, tol: float, max_sweeps: int
) -> tuple[Floats, float, int]:
    """Minimise ``w·gram·w / 2 - moment·w + |w|₁``. Returns w, the duality gap and the sweeps."""
    from sklearn import config_context
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import lasso_path

    with warnings.catch_warnings(), config_context(skip_parameter_validation=True):
        warnings.simplefilter("ignore", ConvergenceWarning)
        # Given a Gram matrix, scikit-learn reads only the shape of X and the norm of y.
        _, weights, is_missing, sweeps = lasso_path(
            np.zeros((1, len(moment))),
            np.sqrt([variance]),
            alphas=[1.0],
            precompute=gram,
            Xy=moment,
            coef_init=start,
            tol=tol,
            max_iter=max_sweeps,
            check_input=False,
            return_n_iter=True,
        )
    return weights[:, 0], float(is_missing[0]), sweeps[0]


def _take_newton_steps(gram: Floats, moment: Floats, weights: Floats) -> None:
    """Move to the minimum for the present signs, dropping each weight that reaches zero.

    On collinear columns descent alone would need millions of sweeps.
    """
    active: Ints = np.flatnonzero(weights)
    work = 0.0
    while len(active) and work < _MAX_NEWTON_FLOPS:
        work += float(len(active)) ** 3
        block, current = gram[np.ix_(active, active)], weights[active]
        slope = moment[active] - block @ current - np.sign(current)
        block[np.diag_indices(len(active))] *= 1 + 1e-11
        step = linalg.cho_solve(linalg.cho_factor(block, check_finite=False), slope)
        distance_to_zero = np.divide(
            -current, step, out=np.full(len(current), np.inf), where=current * step < 0
        )
        first = distance_to_zero.argmin()
        weights[active] += min(distance_to_zero[first], 1.0) * step
        if distance_to_zero[first] > 1:
            return
        weights[active[first]] = 0
        active = np.delete(active, first)
