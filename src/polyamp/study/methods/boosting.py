"""Gradient-boosted trees: they show when a polynomial is the wrong model."""

from typing import Any

from polyamp.likelihoods.binary import Binary
from polyamp.study.methods.base import Estimate, Method, Task, predict_expected
from polyamp.study.methods.expansion import average_columns, impute_means
from polyamp.study.problems import Problem
from polyamp.study.validation import Count, Positive

_MIN_VALIDATED_ROWS = 50  # a tenth of the rows decide when to stop


class Boosting(Method):
    """scikit-learn's histogram gradient boosting. On classes and counts it stops early."""

    max_iter: Count = 100
    learning_rate: Positive = 0.1

    def fit(self, problem: Problem, task: Task) -> Estimate:
        from sklearn import ensemble

        means, likelihood = average_columns(problem.X), problem.likelihood
        options: dict[str, Any] = self.model_dump(include={"max_iter", "learning_rate"})
        if likelihood is not None and likelihood.is_discrete:
            # Without it, a small table's probabilities and rates are far too extreme.
            options["early_stopping"] = len(problem.y) >= _MIN_VALIDATED_ROWS
            options["loss"] = "poisson" if likelihood.supports_exposure else "log_loss"
        is_binary = isinstance(likelihood, Binary)
        kind = getattr(
            ensemble, f"HistGradientBoosting{'Classifier' if is_binary else 'Regressor'}"
        )
        model = kind(**options, random_state=task.seed)
        model.fit(impute_means(problem.X, means), problem.y)
        return Estimate(
            lambda X: predict_expected(model, impute_means(X, means)), n_iter=model.n_iter_
        )

    def fit_generalized(self, problem: Problem, task: Task) -> Estimate:
        return self.fit(problem, task)
