"""A cell is one problem of a study: one value of each setting, and one realization."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from polyamp.bases.monomial import MonomialBasis
from polyamp.errors import TooLargeError
from polyamp.likelihoods import Likelihood
from polyamp.study.methods import Method
from polyamp.study.methods.base import Task
from polyamp.study.methods.bayesian import PriorTable
from polyamp.study.problems import Problem, default_prior, planted, select_fold, sinusoids
from polyamp.study.problems.custom import call_generator
from polyamp.study.problems.surrogates import SURROGATE_FUNCTIONS, draw_surrogate_problem
from polyamp.study.problems.table import Data
from polyamp.study.spec import Study

MAX_FEATURE_VALUES = 10**9  # rows times features of one generated problem: 8 GB
MAX_TERMS = 10_000_000
MAX_COEFFICIENTS = 10**9  # in the results: cells times estimators times terms


@dataclass(frozen=True)
class Cell:
    """All that decides a problem, besides a table's numbers.

    Attributes
    ----------
    kind : str
        The study's ``kind``.
    settings : dict
        The arguments of the problem's generator.
    task : Task
        What is asked of a method that has no degree of its own.
    prior : PriorTable
    paths : bool
    realization : int
    generate : function or None
        From a seed to a user's problem. ``settings`` then holds that problem's sizes.
    likelihood : Likelihood or None
        The study's.
    """

    kind: str
    settings: dict[str, Any]
    task: Task
    prior: PriorTable
    paths: bool
    realization: int
    generate: Callable[[Any], Problem] | None = None
    likelihood: Likelihood | None = None

    def draw_problem(self, data: Data | None) -> Problem:
        """Draw the problem."""
        problem = self._draw_rows(data)
        return replace(problem, likelihood=self.likelihood) if self.likelihood else problem

    def _draw_rows(self, data: Data | None) -> Problem:
        task, seed = self.task, (self.task.seed, self.realization)
        if data is not None:
            return select_fold(data, self.realization, **self.settings, seed=task.seed)
        if self.generate is not None:
            problem = self.generate(seed)
            if _measure_problem(problem) | {"n_samples": 0} != self.settings | {"n_samples": 0}:
                raise ValueError("problem: the features and degree must not depend on the seed.")
            return problem
        if self.kind == "sinusoids":
            degree = None if task.degree == "auto" or task.interaction_only else task.degree
            return sinusoids(**self.settings, floor_degree=degree, seed=seed)
        if self.kind == "surrogate":
            return draw_surrogate_problem(**self.settings, seed=seed)
        prior = self.prior.merge_into(default_prior(self.get_basis(None)))
        return planted(
            **self.settings,
            interaction_only=task.interaction_only,
            prior=prior,
            seed=seed,
            likelihood=self.likelihood,
        )

    def get_task(self, method: Method) -> Task:
        """What is asked of a method here."""
        return self.task._replace(degree=method.degree or self.task.degree)

    def get_basis(self, data: Data | None) -> MonomialBasis:
        """The planted terms, or else those of the study's degree (2 if that is chosen)."""
        degree = self.settings.get("degree") or _resolve_degree(self.task.degree)
        basis = MonomialBasis(self.n_features, degree, self.task.interaction_only)
        return basis if data is None else basis.for_features(data.names)

    def get_minimal_basis(self, data: Data | None) -> MonomialBasis:
        """The terms that the results hold whichever degree is chosen."""
        is_chosen = self.task.degree == "auto" and "degree" not in self.settings
        return replace(self.get_basis(data), degree=1) if is_chosen else self.get_basis(data)

    @property
    def n_features(self) -> int:
        """That of a generated problem, and 0 for a table."""
        if self.kind == "surrogate":
            return len(SURROGATE_FUNCTIONS[self.settings["function"]].bounds)
        return self.settings.get("n_features", 0)

    @property
    def is_ideal(self) -> bool:
        """Whether the problem is one that state evolution describes."""
        expected = {"features": "gaussian", "coefficient_df": np.inf}
        expected |= dict.fromkeys(("correlation", "outlier_fraction", "missing_fraction"), 0)
        settings = {"outlier_fraction": 0} | self.settings
        return self.kind == "polynomial" and expected.items() <= settings.items()


def build_cells(study: Study, data: Data | None) -> list[Cell]:
    """The study's cells, in the order of its dimensions. Refuses a study that is too large."""
    dimensions, settings = study.dimensions, study.settings
    del dimensions["realization"]
    distinct = [
        _build_cell(study, settings | dict(zip(dimensions, values, strict=True)))
        for values in product(*dimensions.values())
    ]
    if data is not None and len(data.y) < 2 * study.realizations:
        raise ValueError(
            f"{study.realizations} folds need at least {2 * study.realizations} rows, "
            f"and {study.table_name} has {len(data.y)}."
        )
    _check_size(study, distinct, data)
    if study.problem == "polynomial":
        _check_groups(study, distinct)
    distinct = [replace(cell, likelihood=study.likelihood) for cell in distinct]
    return [replace(cell, realization=i) for cell in distinct for i in range(study.realizations)]


def _build_cell(study: Study, settings: dict[str, Any]) -> Cell:
    degree = settings.pop("degree")
    task = Task(degree, study.interaction_only, study.seed, study.basis)
    if study.kind == "custom":
        generate = partial(call_generator, study.generator, study.parameters | settings)
        problem = generate((study.seed, 0))
        if problem.truth and problem.truth.basis.interaction_only != study.interaction_only:
            raise ValueError("interaction_only must be that of the generator's planted polynomial.")
        paths = study.paths and problem.f_test is not None
        return Cell(study.kind, _measure_problem(problem), task, study.prior, paths, 0, generate)
    if study.problem == "table":
        settings["n_folds"] = study.realizations
    else:
        settings["n_test"] = study.n_test
    if study.problem == "polynomial":
        settings["degree"] = settings.pop("true_degree", _resolve_degree(degree))
    paths = study.paths and study.problem not in ("table", "surrogate")
    cell = Cell(study.kind, settings, task, study.prior, paths, realization=0)
    if rate := settings.pop("measurement_rate", None):
        settings["n_samples"] = max(round(rate * (cell.get_basis(None).term_count + 1)), 2)
    return cell


def _measure_problem(problem: Problem) -> dict[str, Any]:
    sizes = {"n_samples": len(problem.y), "n_features": problem.X.shape[1]}
    return sizes | ({"degree": problem.truth.basis.degree} if problem.truth else {})


def _resolve_degree(degree: Any) -> int:
    return 2 if degree == "auto" else degree


def _check_size(study: Study, cells: list[Cell], data: Data | None) -> None:
    for cell in cells if data is None else []:
        values = (cell.settings["n_samples"] + study.n_test) * cell.n_features
        if values > MAX_FEATURE_VALUES:
            raise TooLargeError(
                f"n_samples, n_test and n_features ask for {values:,} numbers in one problem. "
                f"The limit is {MAX_FEATURE_VALUES:,}."
            )
    basis = max(
        (cell.get_minimal_basis(data) for cell in cells), key=lambda basis: basis.term_count
    )
    if (size := basis.term_count) > MAX_TERMS:
        raise TooLargeError(
            f"{basis.n_features:,} features at degree {basis.degree} give {size:,} terms. "
            f"The limit is {MAX_TERMS:,}: use fewer features or a lower degree."
        )
    total = size * study.n_cells * (len(study.estimators) + 1)
    if total > MAX_COEFFICIENTS:
        raise TooLargeError(
            f"The results would hold {total:,} coefficients. The limit is {MAX_COEFFICIENTS:,}: "
            "split the study, or use fewer realizations."
        )


def _check_groups(study: Study, cells: list[Cell]) -> None:
    top = max(cell.settings["degree"] for cell in cells)
    named = {*study.prior.inclusion, *study.prior.variance}
    named -= {"intercept", *MonomialBasis(2).group_names}
    # A group is named by its exponents, as in "x^2 y".
    for group in sorted(named):
        powers = [int(part.partition("^")[2] or 1) for part in group.split()]
        if sum(powers) > top or group not in MonomialBasis(len(powers), sum(powers)).group_names:
            raise ValueError(f"prior: a polynomial of degree {top} has no group {group!r}.")
