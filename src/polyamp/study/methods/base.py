"""What a compared estimator is. It fits; the harness times and scores."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple

from pydantic import Field

from polyamp.arrays import Floats
from polyamp.bases.monomial import MonomialBasis
from polyamp.study.problems import Problem
from polyamp.study.validation import Degree, Settings

if TYPE_CHECKING:
    from polyamp.estimators import AMPRegressor
    from polyamp.theory import Evolution

type Recorder = Callable[["Polynomial"], None]


class DeclinedError(Exception):
    """A method does not apply to a problem. The message says why."""


class Task(NamedTuple):
    """What is asked of a method, besides the rows."""

    degree: Any = 2
    """A whole number, or ``"auto"``."""
    interaction_only: bool = False
    seed: int = 0
    basis: Any = "monomial"
    """Of the Bayesian estimators. The baselines always expand into monomials."""

    def get_basis(self, problem: Problem) -> MonomialBasis:
        """The terms to fit, for a method that can't choose the degree."""
        if self.degree == "auto":
            raise DeclinedError("It can't choose a degree. Give this estimator one of its own.")
        return MonomialBasis(0, self.degree, self.interaction_only).for_features(
            problem.feature_names
        )


class Polynomial(NamedTuple):
    """Coefficients of the raw monomials."""

    basis: MonomialBasis
    coef: Floats
    intercept: float


@dataclass(frozen=True)
class Estimate:
    """What a method found.

    Attributes
    ----------
    predict : function from rows to predictions
    polynomial : Polynomial or None
    converged : bool
    message : str
        What did not converge.
    n_iter : float
    solver : str
    model : AMPRegressor or None
        The fitted model, which gives intervals.
    posterior_model : AMPRegressor or None
        A fitted model with the prior and noise whose posterior mean this is meant to be.
    detail : object
        What `Method.trace_iterates` needs; for the reference, its draws or sums.
    """

    predict: Callable[[Floats], Floats]
    polynomial: Polynomial | None = None
    converged: bool = True
    message: str = ""
    n_iter: float = float("nan")
    solver: str = ""
    model: AMPRegressor | None = None
    posterior_model: AMPRegressor | None = None
    detail: Any = None

    @property
    def subject(self) -> Any:
        """The most informative argument for `reference.validate`."""
        if self.model is not None:
            return self.model
        return self.detail if self.posterior_model else self.polynomial and self.polynomial.coef


def predict_expected(model: Any, X: Any) -> Floats:
    """A scikit-learn model's expected targets: for a classifier, the probability of class 1."""
    return model.predict_proba(X)[:, 1] if hasattr(model, "predict_proba") else model.predict(X)


class Method(Settings):
    """A compared estimator. A subclass's fields are its options in a study file.

    Parameters
    ----------
    name : str
        Its key in the registry.
    label : str, optional
        Its name in the results, if that should differ.
    degree : int or "auto", optional
        In place of the study's.
    """

    ignores_response: ClassVar[bool] = False
    """Whether it fits a continuous target by `fit`, whatever the problem's likelihood."""
    traces_generalized_fits: ClassVar[bool] = False
    """Whether `trace_iterates` also applies to a problem that has a likelihood."""

    name: str = ""
    label: Annotated[str, Field(min_length=1)] | None = None
    degree: Degree | None = None

    @property
    def default_label(self) -> str:
        """Its name in the results if it has no ``label``."""
        return self.name

    def get_cache_inputs(self) -> Any:
        """All that its runs depend on, besides the problem and polyamp's own code."""
        return dict(self) | {"label": None}

    def fit(self, problem: Problem, task: Task) -> Estimate:
        """Fit the training rows, or raise `DeclinedError`. The harness times this call."""
        raise NotImplementedError

    def fit_generalized(self, problem: Problem, task: Task) -> Estimate:
        """`fit`, for a problem that has a ``likelihood``. It predicts the target's mean."""
        raise DeclinedError(f"It needs additive noise, not {type(problem.likelihood).__name__}.")

    def trace_iterates(
        self, problem: Problem, task: Task, estimate: Estimate | None, record: Recorder
    ) -> None:
        """Pass each iterate to ``record``, untimed. ``estimate`` is None after a divergence."""

    def predict_evolution(self, problem: Problem, task: Task) -> Evolution | None:
        """The theory's prediction on a planted problem with independent Gaussian features."""
        return None

    @property
    def follows_theory(self) -> bool:
        """Whether `predict_evolution` describes each iteration, and not just the fixed point."""
        return True

    def warm_up(self, problem: Problem, task: Task) -> None:
        """Import and compile whatever `fit` needs, on a tiny problem."""
        self.fit(problem, task)
