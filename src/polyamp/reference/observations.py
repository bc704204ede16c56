"""The data of a posterior: rows, their noise, and the basis's columns on them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse, stats

from polyamp.arrays import Floats, Ints, split_rows
from polyamp.bases.base import Basis
from polyamp.bases.monomial import MonomialBasis
from polyamp.io.records import Arrays, flatten_record, rebuild_record
from polyamp.likelihoods import Likelihood
from polyamp.schema import RecordSchema

_BLOCK_CELLS = 2**19  # 4 MB, which stays in cache
_MAX_SPARSE_DENSITY = 0.05  # above it a dense product is faster

type Variables = dict[str, tuple[tuple[str, ...], Any]]


@dataclass(frozen=True)
class UnsavedLikelihood(Likelihood):
    """Stands in a tree of draws for a likelihood that can't be stored."""

    schema = RecordSchema("UnsavedLikelihood", "description")

    description: str

    def compute_log_density(self, y: Floats, fitted: Floats) -> Floats:
        raise self._build_error()

    def compute_predictive_moments(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        raise self._build_error()

    def _build_error(self) -> ValueError:
        return ValueError(
            f"Predictive checks need the likelihood, and draws can't hold {self.description}, "
            "since it is code. reference.validate works without it."
        )


@dataclass(frozen=True)
class Observations:
    """Training rows as the likelihood sees them. Arrays have shape (rows,) unless said.

    Attributes
    ----------
    basis : Basis
    origin, feature_scale : arrays of shape (features,)
    features : array of shape (rows, features)
        ``x - origin``, with missing values imputed.
    y : array
    frequency : array
        How many times each row counts.
    precision : array
        A row's noise variance is the model's over this. It is below 1 where values were imputed.
    noise_variance, noise_df : float
        The squared scale, and the degrees of freedom: infinite for Gaussian noise.
    likelihood : Likelihood or None
        Any likelihood other than those two. ``precision`` and ``noise_variance`` are then 1.
    offset : array
        The known part of each fitted value under that likelihood.
    """

    basis: Basis
    origin: Floats
    feature_scale: Floats
    features: Floats
    y: Floats
    frequency: Floats
    precision: Floats
    noise_variance: float
    noise_df: float
    offset: Floats
    likelihood: Likelihood | None = None

    def get_constant_data(self) -> Variables:
        """The dimensions and values of the variables in the ``constant_data`` group."""
        arrays: Arrays = {}
        record = json.dumps(flatten_record(self.basis, "basis", arrays))
        arrays["basis"] = np.frombuffer(record.encode(), np.uint8)  # pm.Data takes no strings
        if self.likelihood is not None:
            try:
                record = json.dumps(flatten_record(self.likelihood, "likelihood", arrays))
            except TypeError:  # it holds code, and a verdict does not need it
                record = json.dumps(
                    flatten_record(UnsavedLikelihood(repr(self.likelihood)), "", arrays)
                )
            arrays["likelihood"] = np.frombuffer(record.encode(), np.uint8)
        return {
            **({"offset": (("row",), self.offset)} if self.offset.any() else {}),
            "origin": (("feature",), self.origin),
            "feature_scale": (("feature",), self.feature_scale),
            "features": (("row", "feature"), self.features),
            "frequency": (("row",), self.frequency),
            "precision": (("row",), self.precision),
            "model_noise_variance": ((), self.noise_variance),
            "model_noise_df": ((), self.noise_df),
        } | {name: ((f"{name}_index",), values.ravel()) for name, values in arrays.items()}

    @classmethod
    def from_tree(cls, idata: Any) -> Self:
        """The rows that a DataTree was sampled on."""
        if "constant_data" not in idata.children or "features" not in idata["constant_data"]:
            raise ValueError(
                "These draws lack their training rows. They must come from reference.sample, or "
                "from pm.sample on reference.build_model, and keep their constant_data group."
            )
        data = {name: array.values for name, array in idata["constant_data"].data_vars.items()}
        if "basis" in data:
            basis = _read_record(data, "basis")
        else:  # version 1 had monomials only
            degree, interaction_only = data["degree"].item(), data["interaction_only"].item()
            basis = MonomialBasis(len(data["origin"]), int(degree), bool(interaction_only))
        return cls(
            basis,
            data["origin"],
            data.get("feature_scale", np.ones(basis.n_features)),
            data["features"],
            idata["observed_data"]["y"].values,
            data["frequency"],
            data["precision"],
            data["model_noise_variance"].item(),
            data["model_noise_df"].item(),
            data.get("offset", 0 * data["frequency"]),
            _read_record(data, "likelihood") if "likelihood" in data else None,
        )

    def select_rows(self, index: Ints) -> Self:
        """The rows in ``index``."""
        names = ("features", "y", "frequency", "precision", "offset")
        return replace(self, **{name: getattr(self, name)[index] for name in names})

    def iterate_blocks(
        self, index: Ints | None = None, cell_count: int = _BLOCK_CELLS
    ) -> Iterator[tuple[slice, Floats]]:
        """Slices of rows, with about ``cell_count`` values of the columns in ``index``, or all."""
        index = np.arange(len(self.basis)) if index is None else index
        term_scale = self.basis.get_term_scale(self.feature_scale)[index]
        step = max(cell_count // max(len(term_scale), 1), 1)
        for start in range(0, len(self.y), step):
            rows = slice(start, start + step)
            standardized = self.features[rows] / self.feature_scale
            block = np.empty((len(standardized), len(index)), order="F")
            for part in split_rows(len(index), len(standardized)):  # temporaries stay in cache
                columns = self.basis.compute_columns(standardized, index[part])
                np.multiply(columns, term_scale[part], out=block[:, part])
            yield rows, block

    def compute_columns(self, index: Ints) -> Floats:
        """The columns in ``index``, shape (terms, rows)."""
        columns = np.empty((len(index), len(self.y)))
        for rows, block in self.iterate_blocks(index):
            columns[:, rows] = block.T
        return columns

    def iterate_fitted(self, coef: Floats) -> Iterator[tuple[slice, Floats]]:
        """Slices of rows, with the values there of each row of ``coef``, without an intercept."""
        used = np.flatnonzero(coef.any(axis=0))
        is_sparse = np.count_nonzero(coef) < _MAX_SPARSE_DENSITY * len(coef) * len(used)
        matrix = sparse.csr_array(coef)[:, used] if is_sparse else coef[:, used]
        cell_count = _BLOCK_CELLS * max(len(used), 1) // max(len(used), len(coef))
        for rows, block in self.iterate_blocks(used, cell_count):
            yield rows, matrix @ block.T

    def compute_fitted(self, coef: Floats, intercept: Floats) -> Floats:
        """The mean function at every row, with the leading axes of ``intercept``."""
        fitted = np.empty((intercept.size, len(self.y)))
        for rows, values in self.iterate_fitted(coef.reshape(intercept.size, -1)):
            fitted[:, rows] = values + intercept.reshape(-1, 1)
        return fitted.reshape(*intercept.shape, -1)

    def convert_to_raw(self, coef: Floats, intercept: Floats) -> tuple[Floats, Floats]:
        """Rewrite polynomials in ``x - origin`` as polynomials in ``x``."""
        return self.basis.to_raw(coef, np.asarray(intercept), self.origin)

    def compute_log_density(self, fitted: Floats, noise_variance: Floats) -> Floats:
        """Each row's log likelihood. The leading axes of ``fitted`` are ``noise_variance``'s."""
        if self.likelihood is not None:
            return self.likelihood.compute_log_density(self.y, fitted + self.offset)
        return self.get_noise_distribution(noise_variance).logpdf(self.y - fitted)

    def draw_targets(
        self, fitted: Floats, noise_variance: Floats, rng: np.random.Generator
    ) -> Floats:
        """Replicated targets, for arguments as in `compute_log_density`."""
        if self.likelihood is not None:
            return self.likelihood.draw_target(fitted + self.offset, rng)
        return fitted + self.get_noise_distribution(noise_variance).rvs(fitted.shape, rng)

    def compute_expected_targets(self, fitted: Floats, weight: Floats | None = None) -> Floats:
        """Each row's mean target, over draws. Both arguments have shape (draws, rows)."""
        mean = np.average(fitted, axis=0, weights=weight)
        if self.likelihood is None:
            return mean
        variance = np.average((fitted - mean) ** 2, axis=0, weights=weight)
        return self.likelihood.compute_predictive_moments(mean + self.offset, variance)[0]

    def get_noise_distribution(self, variance: Floats) -> Any:
        """SciPy's distribution of every row's noise, for each of several noise variances."""
        scale = np.sqrt(variance[..., None] / self.precision)
        if np.isinf(self.noise_df):
            return stats.norm(scale=scale)
        return stats.t(self.noise_df, scale=scale)


def _read_record(data: Arrays, name: str) -> Any:
    return rebuild_record(json.loads(data[name].astype(np.uint8).tobytes()), data)
