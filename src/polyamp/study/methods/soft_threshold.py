"""AMP with the soft threshold as its denoiser, which solves LASSO."""

from typing import TYPE_CHECKING

from polyamp.priors import SoftThreshold
from polyamp.study.methods.base import Task
from polyamp.study.methods.bayesian import Iterative, get_theory_arguments
from polyamp.study.problems import Problem
from polyamp.study.validation import Positive

if TYPE_CHECKING:
    from polyamp.estimators import AMPRegressor
    from polyamp.theory import Evolution


class Thresholding(Iterative):
    """LASSO by AMP.

    Parameters
    ----------
    threshold : float, optional
        By default the best one by state evolution on a planted problem, and else 1.5.
    """

    threshold: Positive | None = None

    def build_model(self, problem: Problem, task: Task) -> AMPRegressor:
        from polyamp.estimators import AMPRegressor

        return AMPRegressor(
            task.get_basis(problem).degree,
            interaction_only=task.interaction_only,
            solver="amp",
            prior=self._choose_denoiser(problem),
            random_state=task.seed,
        )

    def predict_evolution(self, problem: Problem, task: Task) -> Evolution | None:
        from polyamp.theory import state_evolution

        if problem.truth is None or task.degree != problem.truth.basis.degree:
            return None
        return state_evolution(
            **get_theory_arguments(problem), assumed_prior=self._choose_denoiser(problem)
        )

    def _choose_denoiser(self, problem: Problem) -> SoftThreshold:
        from polyamp.theory import best_threshold

        if self.threshold is not None:
            return SoftThreshold(self.threshold)
        return best_threshold(**get_theory_arguments(problem)) if problem.truth else SoftThreshold()
