"""One run: a method is timed on a problem, and what it found is scored."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from polyamp.arrays import Floats
from polyamp.errors import DivergenceError, TooLargeError
from polyamp.study.cells import Cell
from polyamp.study.interrupts import propagate_interrupts
from polyamp.study.methods import Method
from polyamp.study.methods.base import DeclinedError, Estimate, Polynomial, Task
from polyamp.study.methods.expansion import average_columns, impute_means
from polyamp.study.methods.generalized import compute_loss
from polyamp.study.problems import Problem, Truth

type Run = dict[str, Any]
"""Numbers, text and arrays, under the names of the results' variables."""

LEVEL = 0.9


def run_method(method: Method, problem: Problem, cell: Cell) -> tuple[Run, Estimate | None]:
    """Run a method. Whatever goes wrong becomes the run's status and message."""
    task, run, estimate = cell.get_task(method), {"message": ""}, None
    with capture_errors(run):
        with _measure_time(run):
            is_generalized = (
                _get_loss_name(problem) if method.ignores_response else problem.likelihood
            )
            result = (method.fit_generalized if is_generalized else method.fit)(problem, task)
        run |= _compute_scores(result, problem)
        estimate = result
    if run["status"] in ("declined", "error"):
        del run["seconds"]
        return run, None
    if cell.paths and (problem.likelihood is None or method.traces_generalized_fits):
        with capture_errors(run, "The iterations were not recorded"):
            run |= _record_paths(method, problem, task, estimate)
    if cell.is_ideal:
        with capture_errors(run, "State evolution failed"):
            run |= _predict_errors(method, problem, task, cell.paths)
    return run, estimate


@contextmanager
def capture_errors(run: Run, extra: str = "") -> Iterator[None]:
    """Write a failure into ``run``. That of an ``extra`` leaves the status and the scores."""
    try:
        with propagate_interrupts(), warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            yield
        return
    except (DeclinedError, TooLargeError) as error:
        status, message = "declined", str(error)
    except DivergenceError as error:
        status, message = "diverged", str(error)
    except Exception as error:
        status, message = "error", f"{type(error).__name__}: {error}"
    message = " ".join(message.split())
    if extra:
        run["message"] = f"{run['message']} {extra}: {message}".strip()
    else:
        run |= {"status": status, "message": message}


@contextmanager
def _measure_time(run: Run) -> Iterator[None]:
    start = time.perf_counter()
    try:
        yield
    finally:
        run["seconds"] = time.perf_counter() - start


def _compute_scores(estimate: Estimate, problem: Problem) -> Run:
    predicted = estimate.predict(problem.X_test)
    if not np.isfinite(predicted).all():
        raise DivergenceError("Its predictions are not finite.")
    run: Run = {
        "status": "converged" if estimate.converged else "max_iter",
        "message": " ".join(estimate.message.split()),
        "solver": estimate.solver,
        "n_iter": estimate.n_iter,
        "test_mse": _compute_mse(predicted, problem.y_test),
    }
    loss_name = _get_loss_name(problem)
    if loss_name:
        run[loss_name] = compute_loss(problem.y_test, predicted, loss_name == "log_loss")
    if problem.f_test is not None and problem.likelihood is None:
        run["function_mse"] = _compute_mse(predicted, problem.f_test)
    elif problem.f_test is not None and problem.likelihood and not loss_name:
        exact = np.zeros_like(problem.f_test)
        expected, _ = problem.likelihood.compute_predictive_moments(problem.f_test, exact)
        run["function_mse"] = _compute_mse(predicted, expected)
    elif problem.f_test is not None and estimate.posterior_model and estimate.polynomial:
        fitted = _evaluate_test_rows(estimate.polynomial, problem)
        run["function_mse"] = _compute_mse(fitted, problem.f_test)
    if (polynomial := estimate.polynomial) is not None:
        run["coef"] = np.append(polynomial.intercept, polynomial.coef)
        run["fitted_degree"] = polynomial.basis.degree
        if problem.truth is not None:
            run["coef_mse"] = _compute_coef_mse(polynomial, problem.truth)
    if estimate.model is not None and loss_name != "log_loss":
        low, high = estimate.model.predict_interval(problem.name_columns(problem.X_test), LEVEL).T
        run["coverage"] = np.mean((low <= problem.y_test) & (problem.y_test <= high))
    return run


def _record_paths(method: Method, problem: Problem, task: Task, estimate: Estimate | None) -> Run:
    coef_path, function_path = [], []

    def record_iterate(iterate: Polynomial) -> None:
        assert problem.f_test is not None
        function_path.append(_compute_mse(_evaluate_test_rows(iterate, problem), problem.f_test))
        if problem.truth is not None:
            coef_path.append(_compute_coef_mse(iterate, problem.truth))

    method.trace_iterates(problem, task, estimate, record_iterate)
    return {"coef_mse_path": np.array(coef_path), "function_mse_path": np.array(function_path)}


def _predict_errors(method: Method, problem: Problem, task: Task, paths: bool) -> Run:
    evolution = method.predict_evolution(problem, task)
    if evolution is None:
        return {}
    names = ["coef_mse", "function_mse", "test_mse"]
    if paths and method.follows_theory:
        names += ["coef_mse_path", "function_mse_path"]
    if problem.likelihood and not _get_loss_name(problem):  # theory has the fitted value's scale
        names = [name for name in names if name.startswith("coef")]
    run = {f"predicted_{name}": getattr(evolution, name) for name in names}
    if loss_name := _get_loss_name(problem):
        run[f"predicted_{loss_name}"] = evolution.test_loss
    return run


def _get_loss_name(problem: Problem) -> str:
    """The score of classes or of counts, and "" for other targets."""
    if problem.likelihood is None or not problem.likelihood.is_discrete:
        return ""
    return "deviance" if problem.likelihood.supports_exposure else "log_loss"


def _evaluate_test_rows(polynomial: Polynomial, problem: Problem) -> Floats:
    rows = impute_means(problem.X_test, average_columns(problem.X))
    return polynomial.basis.evaluate_function(rows, polynomial.coef) + polynomial.intercept


def _compute_mse(values: Floats, target: Floats) -> float:
    return float(np.mean((values - target) ** 2))


def _compute_coef_mse(polynomial: Polynomial, truth: Truth) -> float:
    """The squared error of all coefficients, over the number of planted terms and the intercept."""
    # The terms of a lower degree are the first of a higher one's.
    difference = np.zeros(max(len(polynomial.coef), len(truth.coef)))
    difference[: len(truth.coef)] = truth.coef
    difference[: len(polynomial.coef)] -= polynomial.coef
    sum_of_squares = difference @ difference + (polynomial.intercept - truth.intercept) ** 2
    return float(sum_of_squares) / (len(truth.coef) + 1)
