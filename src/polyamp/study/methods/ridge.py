"""Ridge regression on the standardised expansion, with the penalty of least leave-one-out error."""

import numpy as np

from polyamp.bases.monomial import MonomialBasis
from polyamp.study.methods.base import Estimate, Method, Task
from polyamp.study.methods.expansion import Scaling, check_memory, fit_best_degree
from polyamp.study.methods.generalized import fit_generalized_linear
from polyamp.study.problems import Problem

_PENALTIES = np.logspace(-9, 4, 53)  # per row: from as good as none to a constant fit


class Ridge(Method):
    """scikit-learn's ``RidgeCV``."""

    ignores_response = True

    def fit_generalized(self, problem: Problem, task: Task) -> Estimate:
        return fit_generalized_linear(problem, task, "l2")

    def fit(self, problem: Problem, task: Task) -> Estimate:
        return fit_best_degree(problem, task, _fit_basis)


def _fit_basis(problem: Problem, basis: MonomialBasis) -> tuple[float, Estimate]:
    from sklearn.linear_model import RidgeCV

    rows = len(problem.y)
    check_memory(3 * rows * basis.term_count + 4 * min(rows, basis.term_count) ** 2)
    scaling, matrix, target = Scaling.expand_problem(problem, basis)
    model = RidgeCV(rows * _PENALTIES).fit(matrix, target)
    return -model.best_score_, scaling.to_estimate(model.coef_)
