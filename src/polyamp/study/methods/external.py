"""Any scikit-learn regressor or pipeline as a compared estimator."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from polyamp.arrays import Floats
from polyamp.study.methods.base import DeclinedError, Estimate, Method, Task, predict_expected
from polyamp.study.methods.bayesian import fit_model
from polyamp.study.methods.expansion import average_columns, impute_means
from polyamp.study.problems import Problem
from polyamp.study.validation import import_object


class External(Method):
    """An object with ``fit`` and ``predict``. Each run fits a clone.

    Parameters
    ----------
    estimator : object or str
        The regressor, or the import path of its class or of a function that returns it.
    parameters : dict
        Passed to that class, or to the object's ``set_params``. A table with the key ``estimator``
        among the values is built in the same way.
    raw_columns : bool, optional
        Whether it gets a table's columns as a data frame, in place of the encoded array. By
        default it does if it contains a ``ColumnTransformer`` or an encoder of categories.
    """

    name: str = "sklearn"
    estimator: Any
    parameters: dict[str, Any] = Field(default_factory=dict)
    raw_columns: bool | None = None

    def __init__(self, /, **values: Any) -> None:
        super().__init__(**values)
        if self.degree is not None:
            raise ValueError("degree does not apply. Give it among the estimator's 'parameters'.")
        try:
            estimator = self.build_estimator()
        except TypeError as error:
            raise ValueError(f"{self.default_label}: {error}") from None
        if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
            raise ValueError(f"{self.default_label} is no regressor: it needs fit and predict.")

    @property
    def default_label(self) -> str:
        if isinstance(self.estimator, str):
            return self.estimator.replace(":", ".").rpartition(".")[2]
        return getattr(self.estimator, "__name__", type(self.estimator).__name__)

    def build_estimator(self) -> Any:
        """The regressor. Where it was given as an object without parameters, that object."""
        return _build_value({"estimator": self.estimator, "parameters": self.parameters})

    def get_cache_inputs(self) -> Any:
        return self.build_estimator(), self.raw_columns

    def warm_up(self, problem: Problem, task: Task) -> None:
        """A fit may be slow, or need particular columns, so it is only built."""
        self.build_estimator()

    def fit(self, problem: Problem, task: Task) -> Estimate:
        from sklearn.base import clone
        from sklearn.exceptions import ConvergenceWarning

        from polyamp.estimators import AMPRegressor

        model = clone(self.build_estimator(), safe=False)
        parameters = model.get_params() if hasattr(model, "get_params") else {}
        for name, value in parameters.items():
            if name.endswith("random_state") and value is None:
                model.set_params(**{name: task.seed})
        if isinstance(model, AMPRegressor):
            estimate = fit_model(model, problem)
            polynomial = (
                estimate.polynomial if model.interaction_only == task.interaction_only else None
            )
            return replace(estimate, polynomial=polynomial, posterior_model=model)

        X, X_test = self._select_inputs(problem, [model, *parameters.values()])
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            model.fit(X, problem.y.copy())
        reasons = [str(item.message) for item in caught if item.category is ConvergenceWarning]

        def predict_test_rows(_: Floats) -> Floats:
            return np.asarray(predict_expected(model, X_test), float).reshape(problem.y_test.shape)

        return Estimate(predict_test_rows, converged=not reasons, message="".join(reasons[:1]))

    def fit_generalized(self, problem: Problem, task: Task) -> Estimate:
        return self.fit(problem, task)

    def _select_inputs(self, problem: Problem, parts: list[Any]) -> tuple[Any, Any]:
        """Copies of the training and test rows, since an estimator may overwrite them."""
        from sklearn.compose import ColumnTransformer
        from sklearn.pipeline import Pipeline

        needs_raw_columns = self.raw_columns
        if needs_raw_columns is None:
            needs_raw_columns = any(
                isinstance(part, ColumnTransformer) or _has_input_tag(part, "categorical")
                for part in parts
            )
        if needs_raw_columns and problem.names is not None:
            if problem.select_frames is None:
                raise DeclinedError("It needs raw columns, and missing_fraction acts on features.")
            return problem.select_frames()
        last_step = parts[0][-1] if isinstance(parts[0], Pipeline) else parts[0]
        if _has_input_tag(last_step, "allow_nan") or any(
            hasattr(p, "missing_values") for p in parts
        ):
            return problem.X.copy(), problem.X_test.copy()
        means = average_columns(problem.X)
        return impute_means(problem.X, means), impute_means(problem.X_test, means)


def _has_input_tag(part: Any, name: str) -> bool:
    from sklearn.base import BaseEstimator
    from sklearn.utils import get_tags

    return isinstance(part, BaseEstimator) and getattr(get_tags(part).input_tags, name)


def _build_value(value: Any) -> Any:
    """``value`` with each table that has the key ``estimator`` replaced by that estimator."""
    from sklearn.base import clone

    if isinstance(value, list):
        return list(map(_build_value, value))
    if not (isinstance(value, dict) and "estimator" in value):
        return value
    for key in value.keys() - {"estimator", "parameters"}:
        raise ValueError(f"{key!r} is not a key of a nested estimator. Put it in 'parameters'.")
    source = value["estimator"]
    parameters = {key: _build_value(item) for key, item in value.get("parameters", {}).items()}
    if isinstance(source, str | type):
        return (import_object(source) if isinstance(source, str) else source)(**parameters)
    return clone(source).set_params(**parameters) if parameters else source
