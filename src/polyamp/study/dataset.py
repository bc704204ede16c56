"""Runs laid out as one `xarray.Dataset`."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from polyamp.arrays import Ints
from polyamp.bases.monomial import MonomialBasis
from polyamp.io.results import FORMAT
from polyamp.study.cells import Cell
from polyamp.study.problems.table import Data
from polyamp.study.provenance import get_versions
from polyamp.study.scoring import Run
from polyamp.study.spec import Study

_TEXT = {
    "status": "how the run ended",
    "message": "why the run failed, declined or did not converge",
    "solver": "solver that gave the fit",
    "verdict": "whether the fit agrees with MCMC under its own prior and noise",
}
_NUMBERS = {
    "coef_mse": "mean squared error of the coefficients",
    "test_mse": "mean squared error against held-out targets",
    "function_mse": "mean squared error against the noise-free function",
    "predicted_coef_mse": "state evolution's error of the coefficients",
    "predicted_test_mse": "state evolution's error against held-out targets",
    "predicted_function_mse": "state evolution's error against the noise-free function",
    "log_loss": "mean log loss on held-out classes",
    "deviance": "mean Poisson deviance on held-out counts",
    "predicted_log_loss": "state evolution's log loss",
    "predicted_deviance": "state evolution's Poisson deviance",
    "coverage": "fraction of held-out targets inside the 90% interval",
    "reference_distance": "distance D from the MCMC posterior mean that the verdict refers to",
    "cross_model_distance": "distance D from the posterior mean of another model, the first mcmc's",
    "r_hat": "largest R-hat of the reference",
    "ess_bulk": "least bulk effective sample size of the reference",
    "ess_tail": "least tail effective sample size of the reference",
    "fitted_degree": "degree of the fitted polynomial",
    "seconds": "seconds to fit, set-up included",
    "n_iter": "iterations",
}
_PATHS = {
    f"{prefix}{name}_path": f"{_NUMBERS[prefix + name]}, by iteration"
    for prefix in ("", "predicted_")
    for name in ("coef_mse", "function_mse")
}
_LONG_NAMES = {
    **_TEXT | _NUMBERS | _PATHS,
    "coef": "coefficient of the raw monomial",
    "true_coef": "planted coefficient",
    "n_test": "held-out rows",
    "floor_mse": "least error of any polynomial of this degree against the noise-free function",
    "kind": "method behind the estimator's label",
    "realization": "seeded draw of the problem, or fold of the table",
    "group": "group of terms",
    "n_samples": "rows",
    "n_features": "features",
    "n_terms": "terms, with the intercept",
    "measurement_rate": "rows per term",
    "degree": "degree to fit",
    "true_degree": "degree of the planted polynomial",
    "coefficient_df": "degrees of freedom of the nonzero coefficients",
    "features": "distribution of the features",
    "correlation": "correlation of neighbouring features",
    "outlier_fraction": "fraction of training targets that are outliers",
    "outlier_size": "size of an outlier, in noise deviations",
    "missing_fraction": "fraction of feature values that are missing",
}


def build_dataset(
    study: Study, cells: list[Cell], data: Data | None, metadata: list[Run], runs: list[list[Run]]
) -> xr.Dataset:
    """The results. For each cell, ``metadata`` has one entry and ``runs`` one an estimator."""
    axis = _TermAxis(cells, data, runs)
    flat_runs = [run for estimator_runs in zip(*runs, strict=True) for run in estimator_runs]
    steps = max([1, *(len(run.get(name, ())) for run in flat_runs for name in _PATHS)])
    by_cell = {dim: len(values) for dim, values in study.dimensions.items()}
    by_run = {"estimator": len(study.estimators)} | by_cell

    def reshape_rows(rows: Any, sizes: dict[str, int], *last_dim: str) -> xr.Variable:
        values = np.asarray(rows)
        return xr.Variable([*sizes, *last_dim], values.reshape(*sizes.values(), *values.shape[1:]))

    coef = axis.align_coefficients(cells * len(study.estimators), flat_runs, "coef")
    variables = {"coef": reshape_rows(coef, by_run, "term")}
    for name in _NUMBERS:
        variables[name] = reshape_rows([float(run.get(name, np.nan)) for run in flat_runs], by_run)
    for name in _PATHS:
        paths = [_pad_path(run, name, steps) for run in flat_runs]
        variables[name] = reshape_rows(paths, by_run, "iteration")
    for name in _TEXT:
        variables[name] = reshape_rows([str(run.get(name, "")) for run in flat_runs], by_run)
    for name in ("n_test", "floor_mse"):
        variables[name] = reshape_rows([entry[name] for entry in metadata], by_cell)
    true_coef = axis.align_coefficients(cells, metadata, "true_coef")
    variables["true_coef"] = reshape_rows(true_coef, by_cell, "term")
    variables["target_variance"] = xr.Variable((), np.nan if data is None else data.y.var())
    coordinates = {
        "estimator": study.labels,
        "kind": ("estimator", [method.name for method in study.estimators]),
        **{name: _build_coordinate(values) for name, values in study.settings.items()},
        "realization": study.dimensions["realization"],
        "term": axis.names,
        "group": ("term", axis.groups),
        "iteration": np.arange(1, steps + 1),
    }
    for name, sizes in _compute_sizes(cells, data).items():
        coordinates.setdefault(name, _drop_constant_dims(reshape_rows(sizes, by_cell)))
    results = xr.Dataset(variables, coordinates, _build_attributes(study))
    for key, variable in results.variables.items():
        variable.attrs["long_name"] = _LONG_NAMES.get(str(key), str(key).replace("_", " "))
    return results


class _TermAxis:
    """The terms of all cells, in scikit-learn's order after the intercept."""

    def __init__(self, cells: list[Cell], data: Data | None, runs: list[list[Run]]) -> None:
        self._data = data
        widest = max(cell.get_basis(data).n_features for cell in cells)
        self._features = data.names if data else [f"x{index}" for index in range(widest)]
        widest_bases: dict[int, MonomialBasis] = {}
        for cell, cell_runs in zip(cells, runs, strict=True):
            basis = cell.get_minimal_basis(data)
            known = widest_bases.get(basis.n_features, basis)
            degrees = (int(run.get("fitted_degree", 1)) for run in cell_runs)
            top = max(basis.degree, known.degree, *degrees)
            widest_bases[basis.n_features] = replace(basis, degree=top)
        own = {
            size: basis.get_term_names(self._features[:size])
            for size, basis in widest_bases.items()
        }
        found = {"intercept": ((0,), "intercept")}
        for size, basis in widest_bases.items():
            order = (basis.factors < size).sum(axis=1)
            indices = map(tuple, np.column_stack([order, basis.factors]).tolist())
            groups = np.array(basis.group_names)[basis.group].tolist()
            found |= zip(own[size], zip(indices, groups, strict=True), strict=True)
        self.names = sorted(found, key=lambda name: found[name][0])
        self.groups = [found[name][1] for name in self.names]
        index = {name: position for position, name in enumerate(self.names)}
        self._indices: dict[int, Ints] = {
            size: np.array([0, *map(index.__getitem__, names)]) for size, names in own.items()
        }

    def align_coefficients(self, cells: list[Cell], records: list[Run], name: str) -> np.ndarray:
        """Coefficients on this axis: zero above their degree, NaN for features that they lack."""
        values = np.full((len(records), len(self.names)), np.nan)
        for row, cell, record in zip(values, cells, records, strict=True):
            if name in record:
                indices = self._indices[cell.get_basis(self._data).n_features]
                row[indices] = np.pad(record[name], (0, len(indices) - len(record[name])))
        return values


def _pad_path(run: Run, name: str, steps: int) -> np.ndarray:
    """A path ends in NaN, but a predicted one stays at its fixed point."""
    path = np.full(steps, np.nan)
    values = run.get(name, ())
    if len(values) and name.startswith("predicted"):
        path[:] = values[-1]
    path[: len(values)] = values
    return path


def _build_coordinate(values: Any) -> Any:
    """Degrees listed beside "auto" are text, as an array has one type."""
    return list(map(str, values)) if isinstance(values, list) and "auto" in values else values


def _compute_sizes(cells: list[Cell], data: Data | None) -> dict[str, list[float]]:
    basis = [cell.get_basis(data) for cell in cells]
    rows = [len(data.y) if data else cell.settings["n_samples"] for cell in cells]
    sizes = [own.term_count + 1 for own in basis]
    return {
        "n_samples": rows,
        "n_features": [own.n_features for own in basis],
        "n_terms": list(sizes),
        "measurement_rate": [count / size for count, size in zip(rows, sizes, strict=True)],
    }


def _drop_constant_dims(variable: xr.Variable) -> xr.Variable:
    """Without the dimensions along which it does not change."""
    for dim in variable.dims:
        if (variable == variable.isel({dim: 0})).all():
            variable = variable.isel({dim: 0})
    return variable


def _build_attributes(study: Study) -> dict[str, Any]:
    attributes = {
        "title": study.title,
        "problem": study.kind,
        "study": study.as_json(),
        "seed": study.seed,
        "versions": json.dumps(get_versions()),
        **FORMAT,
    }
    if study.kind == "table":
        columns = {"target": study.target, "groups": study.groups, "time": study.time}
        attributes |= {"table": study.table_name} | {
            k: v for k, v in columns.items() if v is not None
        }
    return attributes
