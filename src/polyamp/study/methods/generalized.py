"""The baselines on classes and counts: penalised generalised linear models."""

from typing import Any

import numpy as np

from polyamp.arrays import Floats
from polyamp.bases.monomial import MonomialBasis
from polyamp.study.methods.base import Estimate, Task
from polyamp.study.methods.expansion import Scaling, check_memory, fit_best_degree
from polyamp.study.problems import Problem

_FOLD_COUNT = 5
_PATH = np.logspace(0, -7, 22)  # of the largest penalty: from a constant fit to as good as none
_MAX_L2_PENALTY = 1e3  # per row and unit of the target's mean; the fit is then all but constant
_MIN_LOSS_RISE = 1.002  # two penalties in a row this far above the least loss end the path
_MAX_NEWTON_STEPS = 25  # from a warm start, most fits need three


def fit_generalized_linear(problem: Problem, task: Task, penalty: str) -> Estimate:
    """Logistic or Poisson regression on the expansion, with a cross-validated penalty."""
    assert problem.likelihood is not None
    is_binary = not problem.likelihood.supports_exposure

    def fit_basis(problem: Problem, basis: MonomialBasis) -> tuple[float, Estimate]:
        check_memory(3 * len(problem.y) * basis.term_count)
        scaling, matrix, _ = Scaling.expand_problem(problem, basis)
        loss, model = select_penalty(matrix, problem.y, is_binary, penalty, task.seed)
        predict = scaling.to_estimate(model.coef).predict
        shift = model.intercept - scaling.target_mean
        return loss, Estimate(lambda X: model.compute_mean(predict(X) + shift))

    return fit_best_degree(problem, task, fit_basis)


def compute_loss(y: Floats, predicted: Floats, is_binary: bool) -> float:
    """The log loss of probabilities, or the mean Poisson deviance of expected counts."""
    from sklearn.metrics import log_loss, mean_poisson_deviance

    if is_binary:
        return float(log_loss(y, np.clip(predicted, 0, 1), labels=[0, 1]))
    return float(mean_poisson_deviance(y, np.clip(predicted, 1e-12, 1e100)))


def select_penalty(
    matrix: Floats, y: Floats, is_binary: bool, penalty: str, seed: int = 0
) -> tuple[float, PenalizedModel]:
    """The least cross-validated loss, and the fit of all rows that has its penalty.

    ``matrix`` has standardised columns, and ``penalty`` is "l1" or "l2".
    """
    from sklearn.model_selection import KFold

    largest = _MAX_L2_PENALTY * y.mean()
    if penalty == "l1":
        largest = np.abs((y - y.mean()) @ matrix).max() / len(y)
    splits = list(KFold(min(_FOLD_COUNT, len(y)), shuffle=True, random_state=seed).split(y))
    models, losses = [PenalizedModel(is_binary, penalty) for _ in range(len(splits) + 1)], []
    for strength in largest * _PATH:
        predicted = np.zeros(len(y))
        for model, (train, test) in zip(models, splits, strict=False):
            model.fit(matrix[train], y[train], strength)
            predicted[test] = model.compute_mean(matrix[test] @ model.coef + model.intercept)
        losses.append(compute_loss(y, predicted, is_binary))
        if min(losses[-2:]) > _MIN_LOSS_RISE * min(losses):
            break
    for strength in largest * _PATH[: np.argmin(losses) + 1]:
        models[-1].fit(matrix, y, strength)
    return min(losses), models[-1]


class PenalizedModel:
    """Logistic or Poisson regression by scikit-learn's solvers. Each fit starts from the last."""

    def __init__(self, is_binary: bool, penalty: str) -> None:
        self.is_binary, self.penalty, self._solver = is_binary, penalty, None
        self.coef, self.intercept = np.zeros(0), 0.0

    def compute_mean(self, fitted: Floats) -> Floats:
        """The inverse link."""
        expected = np.exp(np.clip(fitted, -200, 200))
        return expected / (1 + expected) if self.is_binary else expected

    def fit(self, matrix: Floats, y: Floats, strength: float) -> None:
        """Minimise the mean negative log likelihood plus ``strength`` times the penalty."""
        from sklearn.linear_model import LogisticRegression, PoissonRegressor

        if not len(self.coef):
            mean = (y.sum() + 0.5) / (len(y) + 1)
            self.coef = np.zeros(matrix.shape[1])
            self.intercept = np.log(mean / (1 - mean) if self.is_binary else mean)
        if not np.ptp(y):  # a fold may hold one class alone
            return
        if self.penalty == "l1":
            self._fit_lasso(np.asfortranarray(matrix), y, strength)
            return
        kind: Any = LogisticRegression if self.is_binary else PoissonRegressor
        solver: Any = self._solver or kind(warm_start=True, max_iter=300)
        alpha = strength * (len(y) if self.is_binary else 1)  # a summed loss, or a mean one
        self._solver = solver.set_params(alpha=alpha).fit(matrix, y)
        self.coef, self.intercept = solver.coef_.ravel(), np.ravel(solver.intercept_)[0]

    def _fit_lasso(self, matrix: Floats, y: Floats, strength: float) -> None:
        """Proximal Newton steps, as in glmnet: scikit-learn has no L1 Poisson regression."""
        from sklearn.linear_model import Lasso

        solver = Lasso(warm_start=True, tol=1e-3)
        for _ in range(_MAX_NEWTON_STEPS):
            fitted = matrix @ self.coef + self.intercept
            mean = self.compute_mean(fitted)
            weight = np.maximum(mean * (1 - mean) if self.is_binary else mean, 1e-3 * y.mean())
            solver.coef_, solver.alpha = self.coef.copy(), strength / weight.mean()
            solver.fit(matrix, fitted + (y - mean) / weight, sample_weight=weight)
            change = matrix @ solver.coef_ + solver.intercept_ - fitted
            # A long step of an exponential overshoots.
            fraction = 1.0 if self.is_binary else 1 / max(change.max() / 2, 1)
            self.coef += fraction * (solver.coef_ - self.coef)
            self.intercept += fraction * (solver.intercept_ - self.intercept)
            if np.average(change**2, weights=weight) < 1e-3:
                return
