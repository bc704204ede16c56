"""The oracle: the posterior mean given the true support. No real method can expect to beat it."""

import numpy as np
from scipy import linalg

from polyamp.arrays import Floats, split_rows
from polyamp.study.methods.base import DeclinedError, Estimate, Method, Polynomial, Task
from polyamp.study.methods.expansion import check_memory
from polyamp.study.problems import Problem


class Oracle(Method):
    """It knows the support and each coefficient's variance, and gets the uncorrupted rows."""

    def fit(self, problem: Problem, task: Task) -> Estimate:
        coef, intercept = posterior_mean(problem)
        assert problem.truth is not None
        basis, whole = problem.truth.basis, (problem.complete or problem).X_test

        def predict(X: Floats) -> Floats:
            return basis.evaluate_function(whole if X is problem.X_test else X, coef) + intercept

        return Estimate(predict, Polynomial(basis, coef, intercept))


def posterior_mean(problem: Problem) -> tuple[Floats, float]:
    """The oracle's raw coefficients and intercept. Only the support's columns are built."""
    truth, rows = problem.truth, problem.complete or problem
    if truth is None:
        raise DeclinedError("It needs the true support, which only a planted polynomial has.")
    support = np.flatnonzero(truth.slab_variance)
    size = len(support) + 1
    check_memory(2 * size**2)
    gram, moment = np.zeros((size, size)), np.zeros(size)
    for block in split_rows(len(rows.y), size):
        part = np.insert(truth.basis.compute_columns(rows.X[block], support), 0, 1.0, axis=1)
        gram += part.T @ part
        moment += rows.y[block] @ part
    variance = np.append(truth.prior.intercept_variance, truth.slab_variance[support])
    gram[np.diag_indices(size)] += truth.noise_variance / variance
    mean = linalg.cho_solve(linalg.cho_factor(gram, overwrite_a=True), moment)
    coef = np.zeros(len(truth.basis))
    coef[support] = mean[1:]
    return coef, float(mean[0])
