"""`AMPClassifier`: sparse Bayesian logistic or probit regression, as a scikit-learn classifier."""

from collections.abc import Callable, Collection, Sequence
from copy import copy
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from polyamp.arrays import Floats, Ints, is_dask, map_row_blocks
from polyamp.base_estimator import AMPEstimator
from polyamp.bases import Basis
from polyamp.likelihoods import BINARY_LINKS
from polyamp.posterior.prediction import predict_log_odds, predict_probabilities
from polyamp.posterior.result import FitResult
from polyamp.preprocessing import validation
from polyamp.preprocessing.labels import encode_labels
from polyamp.priors import Prior


class AMPClassifier(ClassifierMixin, AMPEstimator):
    """Sparse Bayesian polynomial classification by generalised approximate message passing.

    Probabilities are averages over the posterior. With more than two classes, each is fitted
    against the rest, and the probabilities are scaled to sum to 1.

    Parameters
    ----------
    link : {"logit", "probit"}, default="logit"
        With "logit" the polynomial is the log odds of the second class.

    The other parameters are those of `AMPRegressor`.

    Attributes
    ----------
    classes_ : array of shape (classes,)
        The labels, sorted.
    estimators_ : list of AMPClassifier
        With more than two classes: the model of each, whose classes are False and True.

    With two classes, the other attributes are those of `AMPRegressor`. With more, ``coef_`` and
    ``intercept_`` have a row for each class, and the rest are found in ``estimators_``.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 5))
    >>> model = AMPClassifier().fit(X, np.where(X[:, 0] * X[:, 1] > 0, "same", "opposite"))
    >>> model.predict([[1, 1, 0, 0, 0]]).tolist()
    ['same']
    """

    def __init__(
        self,
        degree: int | str = 2,
        *,
        interaction_only: bool = False,
        basis: str | Basis = "monomial",
        origin: str = "auto",
        solver: str = "auto",
        prior: str | Prior = "spike_slab",
        link: str = "logit",
        keep_terms: Collection[str] | None = None,
        extrapolation: str = "hold",
        max_iter: int | None = None,
        tol: float | None = None,
        damping: float | None = None,
        random_state: Any = 0,
        weight_type: str = "auto",
    ) -> None:
        self.degree = degree
        self.interaction_only = interaction_only
        self.basis = basis
        self.origin = origin
        self.solver = solver
        self.prior = prior
        self.link = link
        self.keep_terms = keep_terms
        self.extrapolation = extrapolation
        self.max_iter = max_iter
        self.tol = tol
        self.damping = damping
        self.random_state = random_state
        self.weight_type = weight_type

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        on_iteration: Callable[[Floats, float], object] | None = None,
    ) -> Self:
        """Fit the model. ``y`` holds labels; the other parameters are as in `AMPRegressor.fit`."""
        X, settings = self._start_fit(X)
        weight = validation.convert_weights(sample_weight, X)
        name, (classes, codes) = validation.get_target_name(y), encode_labels(y, weight)
        fits = [
            self._fit_target(X, 1.0 * (codes == code), name, weight, settings, on_iteration)
            for code in ([1] if len(classes) == 2 else range(len(classes)))
        ]
        return self.set_class_fits(classes, fits)

    def set_class_fits(self, classes: Ints, fits: Sequence[FitResult]) -> Self:
        """Make this the model of ``classes``: one fit for two of them, and else one for each."""
        self.classes_ = classes
        if len(fits) == 1:
            self._set_fit(fits[0])
            return self
        self.__dict__.pop("fit_", None)
        self.estimators_ = [copy(self).set_class_fits(np.array([False, True]), [f]) for f in fits]
        self.n_iter_ = max(fit.n_iter for fit in fits)
        self.converged_ = all(fit.converged for fit in fits)
        return self

    def predict_proba(self, X: Any) -> Any:
        """The probability of each of ``classes_``, shape (rows, classes)."""
        check_is_fitted(self)
        return self._map_fits(X, predict_probabilities, len(self.classes_))

    def decision_function(self, X: Any) -> Any:
        """The predictive log odds of the second class, or with more, of each against the rest."""
        log_odds = self._map_fits(X, predict_log_odds, len(self.get_fits()))
        return log_odds[:, 0] if len(self.classes_) == 2 else log_odds

    def predict(self, X: Any) -> Any:
        """The most probable label of each row."""
        log_odds = self.decision_function(X)
        index = (log_odds > 0).astype(int) if log_odds.ndim == 1 else log_odds.argmax(axis=1)
        if is_dask(index):
            return index.map_blocks(self.classes_.take, dtype=self.classes_.dtype)
        return self.classes_[index]

    def equation(
        self, target: str = "y", digits: int | None = None, max_terms: int | None = 30
    ) -> str:
        """As `AMPRegressor.equation`, with a line for each class that has a fit of its own."""
        models = self._get_models()
        return "\n".join(
            AMPEstimator.equation(model, f"P({target} = {label})", digits, max_terms)
            for model, label in zip(models, self.classes_[-len(models) :], strict=True)
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def _get_noise_settings(self) -> dict[str, Any]:
        if self.link not in BINARY_LINKS:
            raise ValueError(f"link must be 'logit' or 'probit', not {self.link!r}.")
        return {"noise": self.link, "noise_variance": None}

    def _get_model_labels(self) -> tuple[str, Sequence[Any]]:
        return "class", self.classes_.tolist()

    def _get_fit(self) -> FitResult:
        if len(self.get_fits()) > 1:
            raise ValueError(
                f"This model has a fit for each of its {len(self.classes_)} classes. Use one of "
                "model.estimators_, with the target y == model.classes_[index]."
            )
        return self.fit_

    def _map_fits(self, X: Any, function: Callable[..., Floats], width: int) -> Any:
        function = partial(function, self.get_fits(), hold=self.extrapolation != "polynomial")
        return map_row_blocks(function, validation.validate_features(self, X, reset=False), width)
