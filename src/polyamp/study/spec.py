"""A study: which problems to draw, how often, and which estimators to run on them."""

import json
import os
import sys
import tomllib
from collections import Counter
from dataclasses import asdict, fields
from math import prod
from pathlib import Path
from typing import Annotated, Any, Self, get_args

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)

from polyamp.bases import Basis
from polyamp.io.reading import Reading
from polyamp.likelihoods import LIKELIHOODS, Likelihood, NonlinearResponse
from polyamp.study.kinds import (
    ADDITIVE_KEYS,
    DEFAULT_ESTIMATORS,
    OTHER_KEYS,
    RESERVED_NAMES,
    SHARED_KEYS,
    SURROGATE_DEFAULTS,
    SWEEP_KEYS,
)
from polyamp.study.methods import Method, is_external, parse_method
from polyamp.study.methods.bayesian import PriorTable
from polyamp.study.problems import polynomial, waves
from polyamp.study.problems.features import Distribution
from polyamp.study.problems.surrogates import SURROGATE_FUNCTIONS
from polyamp.study.responses import build_response, describe_response
from polyamp.study.validation import (
    BasisOption,
    Count,
    Degree,
    Positive,
    Power,
    Settings,
    describe_basis,
    import_object,
    is_import_path,
    require_one_of,
    suggest_or_list,
)

MAX_CELLS = 100_000

_Fraction = Annotated[float, Field(ge=0, lt=1)]


def _require_distinct(values: list[Any]) -> list[Any]:
    if not values:
        raise ValueError("the list is empty.")
    if len(set(values)) < len(values):
        raise ValueError(f"{values} holds a value twice.")
    return values


def _get_kind(problem: Any) -> Any:
    """The value itself, or "custom" for a generator or its import path."""
    return "custom" if is_import_path(problem) or callable(problem) else problem


def _build_likelihood(noise: Any) -> Likelihood | None:
    """The likelihood that a value of ``noise`` names, or None for any with additive noise."""
    is_named = isinstance(noise, str) and noise in LIKELIHOODS
    likelihood = LIKELIHOODS[noise]() if is_named else build_response(noise)
    return likelihood if isinstance(likelihood, Likelihood) and not likelihood.is_additive else None


def _check_problem(problem: Any) -> Any:
    names = [name for name in SWEEP_KEYS if name != "custom"]
    if problem not in names and (problem == "custom" or _get_kind(problem) != "custom"):
        raise ValueError(f"{problem!r} is not known. {suggest_or_list(problem, names)}")
    return problem


def _check_table(table: Any) -> Any:
    if not (table is None or isinstance(table, str | os.PathLike) or hasattr(table, "columns")):
        raise ValueError(f"must be a path or a data frame, not {type(table).__name__}.")
    return os.fspath(table) if isinstance(table, os.PathLike) else table


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, Settings):
        return {key: item for key, item in value if item is not None}
    if isinstance(value, Basis):
        return describe_basis(value)
    if isinstance(value, NonlinearResponse):
        return describe_response(value)
    return asdict(value) if isinstance(value, Reading) else repr(value)


type _Sweep[T] = Annotated[
    Annotated[T, Tag("<one>")]
    | Annotated[list[T], AfterValidator(_require_distinct), Tag("<list>")],
    Discriminator(lambda value: "<list>" if isinstance(value, list) else "<one>"),
]


class Study(Settings):
    """The keys of a study file, checked. ``Study()`` is one draw of the paper's problem.

    A setting given as a list becomes a dimension of the results. ``docs/studies.md`` describes
    every key; those of a generated problem are also the parameters of `planted` and `sinusoids`.

    Raises
    ------
    ValueError
        With one line that names the wrong key or value.

    Examples
    --------
    >>> study = Study(n_features=20, n_samples=[100, 200], estimators=["amp", "lasso"])
    >>> study.replace(realizations=5).n_cells
    10
    """

    title: str = ""
    problem: Annotated[Any, AfterValidator(_check_problem)] = "polynomial"
    estimators: list[Annotated[Method, BeforeValidator(parse_method)]] = Field(default_factory=list)
    realizations: Count = 1
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    degree: _Sweep[Degree] = 2
    interaction_only: bool = False
    basis: BasisOption = "monomial"
    noise: Annotated[
        Any, require_one_of("auto", LIKELIHOODS, types=Likelihood), BeforeValidator(build_response)
    ] = "auto"
    missing_fraction: _Sweep[_Fraction] = 0.0

    n_samples: _Sweep[Annotated[int, Field(ge=2)]] = 5400
    measurement_rate: _Sweep[Positive] | None = None
    n_features: _Sweep[Count] = 100
    n_test: Count = 600
    features: _Sweep[Annotated[Distribution, require_one_of(*get_args(Distribution))]] = "gaussian"
    correlation: _Sweep[Annotated[float, Field(gt=-1, lt=1)]] = 0.0
    noise_variance: _Sweep[Positive] = polynomial.NOISE_VARIANCE
    outlier_fraction: _Sweep[_Fraction] = 0.0
    outlier_size: _Sweep[Positive] = 100.0
    paths: bool = True
    function: _Sweep[Annotated[str, require_one_of(SURROGATE_FUNCTIONS)]] = "ishigami"

    true_degree: _Sweep[Power] | None = None
    coefficient_df: _Sweep[Annotated[float, Field(ge=1)]] = float("inf")
    run_length: _Sweep[Annotated[float, Field(ge=1, allow_inf_nan=False)]] | None = None
    prior: Annotated[PriorTable, BeforeValidator(PriorTable.from_value)] = Field(
        default_factory=PriorTable
    )

    parameters: dict[str, Any] = Field(default_factory=dict)

    table: Annotated[Any, AfterValidator(_check_table)] = None
    target: str | None = None
    reader: Reading = Reading()
    groups: str | None = None
    time: str | None = None

    def __init__(self, /, **values: Any) -> None:
        kind = _get_kind(
            values.get("problem", "polynomial" if values.get("table") is None else "table")
        )
        defaults: dict[str, Any] = {}
        if kind in list(SWEEP_KEYS):
            defaults = {"problem": kind, "estimators": DEFAULT_ESTIMATORS[kind]}
            if values.get("degree") == "auto":
                defaults["estimators"] = [
                    n for n in DEFAULT_ESTIMATORS[kind] if n != "least_squares"
                ]
            if _build_likelihood(values.get("noise")) is not None:
                names = defaults["estimators"]
                defaults["estimators"] = [n for n in names if n not in ("least_squares", "oracle")]
        if kind == "table":
            defaults["realizations"] = 5
        if kind == "sinusoids":
            defaults["noise_variance"] = waves.NOISE_VARIANCE
        if kind == "surrogate":
            defaults |= SURROGATE_DEFAULTS
        super().__init__(**(defaults | values))
        # Only the caller's keys count as set, so that `replace` works the defaults out afresh.
        self.model_fields_set.intersection_update(values)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        """Read a TOML study file. A table's path in it is relative to the file.

        The modules of its import paths are run, and are also looked for beside the file.
        """
        path = Path(path)
        try:
            values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            if isinstance(values.get("table"), str):
                values["table"] = path.parent / os.path.expanduser(values["table"])
            entries = values.get("estimators", [])
            entries = entries if isinstance(entries, list) else [entries]
            if _get_kind(values.get("problem")) == "custom" or any(map(is_external, entries)):
                sys.path.append(str(path.resolve().parent))
            return cls(**values)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None

    @property
    def kind(self) -> str:
        """The value of ``problem``, or "custom" for a user's generator."""
        return str(_get_kind(self.problem))

    @property
    def likelihood(self) -> Likelihood | None:
        """The distribution of the targets, unless they have additive noise."""
        return _build_likelihood(self.noise)

    @property
    def generator(self) -> Any:
        """The user's generator, where the kind is "custom"."""
        return import_object(self.problem) if isinstance(self.problem, str) else self.problem

    @property
    def table_name(self) -> str:
        """The table's path, or a description of a data frame."""
        return self.table if isinstance(self.table, str) else "the data frame"

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that apply to this kind of problem, each a value or a list."""
        unused = "n_samples" if self.measurement_rate else "measurement_rate"
        given = {key: getattr(self, key) for key in SWEEP_KEYS[self.kind] if key != unused}
        given |= {key: value for key, value in self.parameters.items() if isinstance(value, list)}
        for key in ADDITIVE_KEYS if self.likelihood else ():
            given.pop(key, None)
        return {key: value for key, value in given.items() if value is not None}

    @property
    def dimensions(self) -> dict[str, list[Any]]:
        """The settings that are lists, and last the realizations."""
        swept = {key: value for key, value in self.settings.items() if isinstance(value, list)}
        return swept | {"realization": list(range(self.realizations))}

    @property
    def n_cells(self) -> int:
        """How many problems are drawn."""
        swept = (value for value in self.settings.values() if isinstance(value, list))
        return self.realizations * prod(map(len, swept))

    @property
    def labels(self) -> list[str]:
        """The estimators' names in the results. Users' regressors of one class are numbered."""
        labels, counts = [], Counter[str]()
        for entry in self.estimators:
            label = entry.label or entry.default_label
            counts[label] += is_external(dict(entry)) and not entry.label
            labels.append(
                f"{label} {counts[label]}" if counts[label] > 1 and not entry.label else label
            )
        return labels

    def as_json(self) -> str:
        """The keys that apply, defaults included. ``Study(**json.loads(text))`` is this study.

        An object that a study file can't hold, such as a prior, is given by its ``repr``.
        """
        keys = {
            *SHARED_KEYS,
            *(self.settings.keys() - self.parameters.keys()),
            *OTHER_KEYS[self.kind],
        }
        if self.noise == "auto":
            keys.discard("noise")
        if self.coefficient_df == float("inf"):
            keys.discard("coefficient_df")
        values = {key: value for key, value in self if key in keys and value is not None}
        if "table" in values:
            values["table"] = self.table_name
        return json.dumps(values, default=_convert_to_json, ensure_ascii=False)

    @field_validator("estimators", mode="before")
    @classmethod
    def _wrap_in_list(cls, value: Any) -> Any:
        return value if isinstance(value, list) else [value]

    @field_validator("reader", mode="before")
    @classmethod
    def _parse_reading(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        known = [option.name for option in fields(Reading)]
        for key in value.keys() - known:
            raise ValueError(f"{key!r} is not an option. {suggest_or_list(key, known)}")
        try:
            return TypeAdapter(Reading).validate_python(value)
        except ValidationError as failure:
            error = failure.errors()[0]
            expected = error["msg"].replace("Input should", "must").replace("valid tuple", "list")
            raise ValueError(f"{error['loc'][0]} {expected}, not {error['input']!r}.") from None

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        given = self.model_fields_set
        allowed = {*SHARED_KEYS, *SWEEP_KEYS[self.kind], *OTHER_KEYS[self.kind]}
        for key in sorted(given - allowed):
            raise ValueError(f"{key!r} does not apply where the problem is {self.kind!r}.")
        for key in given.intersection(ADDITIVE_KEYS) if self.likelihood else ():
            raise ValueError(f"{key!r} does not apply where the noise is {self.noise!r}.")
        is_drawn = self.kind == "polynomial" and isinstance(self.noise, NonlinearResponse)
        if is_drawn and (self.noise.degree or np.isnan(self.noise.variance)):
            raise ValueError("noise: to draw targets, a response needs a function and a variance.")
        if self.likelihood is None and self.noise not in ("auto", "gaussian"):
            raise ValueError(f"noise: give {self.noise!r} to an estimator, and not to the study.")
        if "n_samples" in given and self.measurement_rate:
            raise ValueError("Give n_samples or measurement_rate, not both.")
        if self.problem == "table":
            if self.table is None or self.target is None:
                raise ValueError("A study of a table needs both 'table' and 'target'.")
            if self.realizations < 2:
                raise ValueError("realizations: a table needs at least 2 folds, not 1.")
        if self.groups and self.time:
            raise ValueError("Give groups or time, not both.")
        if self.kind == "custom" and not callable(self.generator):
            raise ValueError(f"problem: {self.problem!r} is not a function.")
        for key, values in self.parameters.items():
            if key == "seed" or (isinstance(values, list) and key in RESERVED_NAMES):
                raise ValueError(f"parameters: the name {key!r} is reserved. Choose another.")
            if isinstance(values, list):
                if not all(isinstance(value, int | float | str) for value in values):
                    raise ValueError(f"parameters: the list {key!r} must hold numbers or text.")
                _require_distinct(values)
        if not self.estimators:
            raise ValueError("estimators: the list is empty.")
        for label in self.labels:
            if self.labels.count(label) > 1:
                raise ValueError(f"estimators: {label!r} comes twice. Give one a 'label'.")
        if self.n_cells > MAX_CELLS:
            raise ValueError(f"The study has {self.n_cells:,} cells. The limit is {MAX_CELLS:,}.")
        return self
