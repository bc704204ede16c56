"""Problems from a user's generator."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from polyamp.study.problems.base import Problem, Seed

_ARRAYS = ("X", "y", "X_test", "y_test", "f_test")


def call_generator(
    generator: Callable[..., Any], parameters: dict[str, Any], seed: Seed
) -> Problem:
    """The checked result of ``generator(seed=integer, **parameters)``.

    The seed is one integer, since scikit-learn's ``random_state`` takes no sequence.
    """
    problem = generator(seed=int(np.random.SeedSequence(seed).generate_state(1)[0]), **parameters)
    if isinstance(problem, tuple) and len(problem) in (4, 5):
        problem = Problem(*problem)
    if not isinstance(problem, Problem):
        raise ValueError(
            "problem: the generator must return a Problem, or (X, y, X_test, y_test), not "
            f"{type(problem).__name__}."
        )
    given = {name: getattr(problem, name) for name in _ARRAYS if getattr(problem, name) is not None}
    arrays: dict[str, Any] = {name: np.array(values, dtype=float) for name, values in given.items()}
    problem = replace(problem, names=None, **arrays)
    rows, test_rows, features = problem.y.size, problem.y_test.size, problem.X.shape[-1]
    expected = [(rows, features), (rows,), (test_rows, features), (test_rows,), (test_rows,)]
    shapes = {name: values.shape for name, values in arrays.items()}
    if list(shapes.values()) != expected[: len(shapes)]:
        raise ValueError(f"problem: the generator's arrays have inconsistent shapes: {shapes}.")
    return problem
