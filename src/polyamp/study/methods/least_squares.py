"""Least squares: the pseudoinverse of the standardised expansion."""

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from polyamp.arrays import Floats
from polyamp.study.methods.base import Estimate, Method, Task
from polyamp.study.methods.expansion import Scaling, check_memory
from polyamp.study.methods.generalized import fit_generalized_linear
from polyamp.study.problems import Problem

_MIN_RECIPROCAL_CONDITION = 1e-10  # of the Gram matrix: Cholesky then keeps six digits


class LeastSquares(Method):
    """The fit of least residual and, among those, of least norm."""

    ignores_response = True

    def fit_generalized(self, problem: Problem, task: Task) -> Estimate:
        """At degree 1, the L2 model stands in: with no penalty, separable classes have no fit."""
        if task.degree != 1:
            return super().fit_generalized(problem, task)
        return fit_generalized_linear(problem, task, "l2")

    def fit(self, problem: Problem, task: Task) -> Estimate:
        basis, rows = task.get_basis(problem), len(problem.y)
        check_memory(rows * basis.term_count + min(rows, basis.term_count) ** 2)
        scaling, matrix, target = Scaling.expand_problem(problem, basis)
        weights = _solve_by_cholesky(matrix, target)
        if weights is None:
            cut = np.finfo(float).eps * max(matrix.shape)
            weights = linalg.lstsq(matrix, target, cut, overwrite_a=True, check_finite=False)[0]
        return scaling.to_estimate(weights)


def _solve_by_cholesky(matrix: Floats, target: Floats) -> Floats | None:
    """The solution from the smaller Gram matrix, or None if that is too close to singular."""
    rows, size = matrix.shape
    tall = rows > size
    gram = blas.dsyrk(1.0, matrix, trans=tall)
    if not tall:
        # Centring made the constant vector null. The target has no part along it, so giving it
        # an eigenvalue changes nothing.
        gram += size / rows
    # Only the upper triangle is filled. Its row and column sums bound the whole matrix's norm.
    norm = lapack.dlantr("1", gram) + lapack.dlantr("I", gram)
    factor, failed = lapack.dpotrf(gram, overwrite_a=True, clean=False)
    if failed or lapack.dpocon(factor, norm)[0] < _MIN_RECIPROCAL_CONDITION:
        return None
    solution = lapack.dpotrs(factor, target @ matrix if tall else target)[0]
    return solution if tall else solution @ matrix
