"""`AMPRegressor` as a compared estimator, with any solver, prior and noise."""

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from polyamp.arrays import Floats
from polyamp.errors import DivergenceError
from polyamp.likelihoods import LIKELIHOODS, Likelihood
from polyamp.priors import LEARNED_PRIORS, Prior, SpikeSlab
from polyamp.solvers.selection import SOLVERS
from polyamp.study.methods.base import (
    DeclinedError,
    Estimate,
    Method,
    Polynomial,
    Recorder,
    Task,
)
from polyamp.study.problems import Problem, Truth
from polyamp.study.responses import build_response
from polyamp.study.validation import (
    BasisOption,
    Count,
    Positive,
    Settings,
    require_one_of,
)

if TYPE_CHECKING:
    from polyamp.estimators import AMPRegressor
    from polyamp.posterior.result import FitResult
    from polyamp.theory import Evolution


class PriorTable(Settings):
    """A spike-and-slab prior as a study file writes it: values by group."""

    inclusion: dict[str, float] = Field(default_factory=dict)
    variance: dict[str, Positive] = Field(default_factory=dict)

    def __init__(self, /, **values: Any) -> None:
        super().__init__(**values)
        SpikeSlab(self.inclusion, self.variance)  # for its checks

    @classmethod
    def from_value(cls, value: Any) -> Any:
        """A `SpikeSlab` as a table, and anything else as it is."""
        if type(value) is SpikeSlab and value.scaling is None:
            return cls(inclusion=value.inclusion, variance=value.variance)
        return cls(**value) if isinstance(value, dict) else value

    def merge_into(self, base: SpikeSlab | None) -> SpikeSlab:
        """The prior that has these values, and ``base``'s for the groups not named."""
        base = base or SpikeSlab({}, {})
        return SpikeSlab({**base.inclusion, **self.inclusion}, {**base.variance, **self.variance})


_PriorOption = Annotated[
    Any,
    require_one_of("true", LEARNED_PRIORS, types=(PriorTable, Prior, type)),
    BeforeValidator(PriorTable.from_value),
]


class Modelled(Method):
    """A method that has a prior and a noise model.

    Parameters
    ----------
    basis : str or Basis, optional
        In place of the study's.
    prior : str, table, Prior or subclass of Prior
        ``"true"`` is the prior that drew the problem, or a learned spike and slab where there is
        none. A registered name or a class is learned. A table or an object is fixed.
    noise : str or Likelihood, optional
        By default the study's.
    noise_variance : float, optional
        By default it is the true one beside a fixed prior on clean rows, and else learned.
    """

    basis: BasisOption | None = None
    prior: _PriorOption = "true"
    noise: (
        Annotated[
            Any, require_one_of(LIKELIHOODS, types=Likelihood), BeforeValidator(build_response)
        ]
        | None
    ) = None
    noise_variance: Positive | None = None

    def get_arguments(self, problem: Problem, task: Task) -> dict[str, Any]:
        """The arguments of `AMPRegressor` that say which posterior is meant."""
        basis, degree = self.basis if self.basis is not None else task.basis, task.degree
        truth = _get_matching_truth(problem, task) if basis == "monomial" else None
        prior: Any = self.prior
        if isinstance(prior, PriorTable):
            prior = prior.merge_into(truth.prior if truth else None)
        elif prior == "true":
            prior = truth.prior if truth and truth.gaussian else "spike_slab"
        noise, noise_variance = self.noise or problem.likelihood or "gaussian", self.noise_variance
        if truth and isinstance(prior, Prior):
            degree = truth.basis.degree
            if problem.complete is None and problem.likelihood is None and noise_variance is None:
                noise_variance = truth.noise_variance
        return {
            "basis": basis,
            "degree": degree,
            "interaction_only": task.interaction_only,
            "prior": prior,
            "noise": noise,
            "noise_variance": noise_variance,
            "random_state": task.seed,
        }


class Iterative(Method):
    """A method that is one `AMPRegressor`. The options are that class's arguments."""

    traces_generalized_fits = True

    max_iter: Count | None = None
    tol: Positive | None = None
    damping: Annotated[float, Field(gt=0, le=1)] | None = None

    def build_model(self, problem: Problem, task: Task) -> AMPRegressor:
        """The estimator, not yet fitted."""
        raise NotImplementedError

    def fit(self, problem: Problem, task: Task) -> Estimate:
        return fit_model(self._build_tuned_model(problem, task), problem)

    def trace_iterates(
        self, problem: Problem, task: Task, estimate: Estimate | None, record: Recorder
    ) -> None:
        """Refit, which gives the same iterates, with a callback."""
        model = self._build_tuned_model(problem, task)
        if model.degree != "auto" and model.basis == "monomial":
            basis = task._replace(degree=model.degree).get_basis(problem)
            latest = np.zeros(len(basis))

            def record_iterate(coef: Floats, intercept: float) -> None:
                latest[:] = coef
                record(Polynomial(basis, coef, intercept))

            with suppress(DivergenceError):
                model.fit(problem.X, problem.y, on_iteration=record_iterate)
                if not np.allclose(
                    latest, model.coef_
                ):  # the last candidate was not the one selected
                    record_iterate(model.coef_, model.intercept_)

    def _build_tuned_model(self, problem: Problem, task: Task) -> AMPRegressor:
        options = self.model_dump(include={"max_iter", "tol", "damping"}, exclude_none=True)
        return self.build_model(problem, task).set_params(**options)


class Bayesian(Modelled, Iterative):
    """The posterior mean by message passing."""

    solver: Annotated[str, require_one_of("auto", "mcmc", SOLVERS)] = "auto"
    extrapolation: Annotated[str, require_one_of("hold", "polynomial")] = "hold"

    def build_model(self, problem: Problem, task: Task) -> AMPRegressor:
        from polyamp.estimators import AMPRegressor

        arguments = self.get_arguments(problem, task)
        return AMPRegressor(solver=self.solver, extrapolation=self.extrapolation, **arguments)

    def fit(self, problem: Problem, task: Task) -> Estimate:
        estimate = super().fit(problem, task)
        return replace(estimate, posterior_model=estimate.model)

    def fit_generalized(self, problem: Problem, task: Task) -> Estimate:
        return self.fit(problem, task)

    def predict_evolution(self, problem: Problem, task: Task) -> Evolution | None:
        from polyamp.theory import state_evolution

        arguments = self.get_arguments(problem, task)
        is_fixed = isinstance(arguments["prior"], Prior) and arguments["basis"] == "monomial"
        truth = _get_matching_truth(problem, task)
        if problem.likelihood is not None:
            if not (truth and arguments["prior"] is truth.prior and self.noise is None):
                return None
            level = truth.intercept + float(
                truth.basis.evaluate_function(problem.X, truth.coef).mean()
            )
            sizes: dict[str, Any] = get_theory_arguments(problem) | {"noise_variance": None}
            return state_evolution(**sizes, noise=problem.likelihood, mean_level=level)
        if not (is_fixed and arguments["noise"] == "gaussian" and truth):
            return None
        return state_evolution(
            **get_theory_arguments(problem),
            solver="vamp" if self.solver in ("vamp", "ep") else "amp",
            assumed_prior=arguments["prior"],
            assumed_noise_variance=arguments["noise_variance"],
        )

    @property
    def follows_theory(self) -> bool:
        return self.solver in ("amp", "vamp")


def fit_model(model: AMPRegressor, problem: Problem) -> Estimate:
    """Fit a model on a problem, under the problem's feature names."""
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model.fit(problem.name_columns(problem.X), problem.y)
    reasons = [str(warning.message) for warning in caught if warning.category is ConvergenceWarning]
    return Estimate(
        lambda X: model.predict(problem.name_columns(X)),
        get_polynomial(model, model.fit_),
        converged=model.converged_,
        message=" ".join(reasons),
        n_iter=model.n_iter_,
        solver=model.solver_,
        model=model,
    )


def get_polynomial(model: AMPRegressor, fit: FitResult) -> Polynomial | None:
    """The raw coefficients, if the terms are the study's monomials."""
    if model.basis != "monomial":
        return None
    return Polynomial(fit.get_monomials("coef_"), *fit.compute_raw_coef())


def get_theory_arguments(problem: Problem) -> dict[str, Any]:
    """A planted problem as the arguments of `state_evolution`."""
    truth = problem.truth
    if truth is None:
        raise DeclinedError("It needs a planted polynomial.")
    return {
        "prior": truth.prior,
        "n_samples": len(problem.y),
        "n_features": truth.basis.n_features,
        "noise_variance": truth.noise_variance,
        "degree": truth.basis.degree,
        "interaction_only": truth.basis.interaction_only,
    }


def _get_matching_truth(problem: Problem, task: Task) -> Truth | None:
    """The planted polynomial, if it has the terms that the task asks for."""
    truth = problem.truth
    return truth if truth and task.degree in ("auto", truth.basis.degree) else None
