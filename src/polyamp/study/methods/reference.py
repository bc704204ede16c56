"""The posterior mean without approximation: by MCMC, and by enumeration."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from polyamp.arrays import Floats
from polyamp.study.methods.base import DeclinedError, Estimate, Task
from polyamp.study.methods.bayesian import Modelled, fit_model, get_polynomial
from polyamp.study.problems import Problem, planted


class Mcmc(Modelled):
    """The PyMC reference. The options are those of `polyamp.reference.sample`.

    A learned prior is learned as ``AMPRegressor`` does, and then held fixed.
    """

    draws: Annotated[int, Field(ge=20)] = 1000
    tune: Annotated[int, Field(ge=0)] = 1000
    chains: Annotated[int, Field(ge=2)] = 4
    hierarchical: bool = False

    def fit(self, problem: Problem, task: Task) -> Estimate:
        from polyamp.reference import posterior_mean

        model = _fit_default_solver(self, problem, task)
        idata = self.sample_posterior(model, problem, task.seed)
        return _build_estimate(model, *posterior_mean(idata), n_iter=self.draws, detail=idata)

    def fit_generalized(self, problem: Problem, task: Task) -> Estimate:
        if np.isnan(problem.X).any():
            raise DeclinedError("On classes and counts, the reference takes no missing values.")
        return self.fit(problem, task)

    def sample_posterior(self, model: Any, problem: Problem, seed: int) -> Any:
        """Draws under a fitted model's prior and noise, with this entry's options."""
        from polyamp.reference import sample

        options = self.model_dump(include={"draws", "tune", "chains", "hierarchical"})
        return sample(
            model, problem.name_columns(problem.X), problem.y, random_seed=seed, cores=1, **options
        )

    def warm_up(self, problem: Problem, task: Task) -> None:
        # Collinear, with over 100 terms, so that both of the sampler's kernels run.
        few = planted(10, 14, n_test=2)
        self.replace(draws=20, tune=5, chains=2).fit(few, task)


class Exact(Modelled):
    """The sum over all supports, for up to about 22 terms."""

    def fit(self, problem: Problem, task: Task) -> Estimate:
        from polyamp.reference import exact

        if self.noise not in (None, "gaussian"):
            raise DeclinedError("Enumeration needs Gaussian noise.")
        model = _fit_default_solver(self, problem, task)
        result = exact(model, problem.name_columns(problem.X), problem.y)
        return _build_estimate(
            model, result.centered_coef, result.centered_intercept, detail=result
        )


def _fit_default_solver(method: Modelled, problem: Problem, task: Task) -> Any:
    """A fitted model. It gives the reference its prior, noise and terms, and imputations."""
    from polyamp.estimators import AMPRegressor

    return fit_model(AMPRegressor(**method.get_arguments(problem, task)), problem).model


def _build_estimate(model: Any, coef: Floats, intercept: float, **fields: Any) -> Estimate:
    """Other coefficients in the model's place, with the same imputation and extrapolation."""
    from polyamp.posterior.prediction import predict_mean

    fit = replace(model.fit_, coef=np.asarray(coef, dtype=float), intercept=float(intercept))
    polynomial = get_polynomial(model, fit)
    return Estimate(partial(predict_mean, fit), polynomial, posterior_model=model, **fields)
