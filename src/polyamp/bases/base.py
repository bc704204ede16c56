"""The Basis protocol: which functions of the features a model has."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Self
from uuid import uuid4

import numpy as np

from polyamp.arrays import Flags, Floats, Ints, split_rows

if TYPE_CHECKING:
    from polyamp.operators.base import Operator
    from polyamp.operators.rows import Rows

_DIFFERENCE_STEP = 1e-5  # near the cube root of machine precision, best for central differences


@dataclass(frozen=True)
class Basis(ABC):
    """A list of terms, without the intercept. It knows nothing of the target, priors or solvers.

    A subclass is a frozen dataclass that defines `factors`, `get_term_names` and
    `compute_columns`. The other methods have defaults that are built on those.

    Methods take standardized features ``Z = (x - origin) / scale``. A fit's coefficients are
    those of ``compute_columns(Z) * get_term_scale(scale)``.

    Attributes
    ----------
    n_features : int
        Set by `for_features`, which the estimator calls.
    """

    is_polynomial: ClassVar[bool] = False
    """Whether the terms are monomials, so that raw coefficients and an equation exist."""
    is_normalized: ClassVar[bool] = False
    """Whether the basis sets its columns' relative sizes, so that a learned prior keeps them."""
    has_costly_columns: ClassVar[bool] = False
    """Whether a fit should keep the columns, if they fit in memory, and not recompute them."""
    is_nonparametric: ClassVar[bool] = False
    """Whether the terms are built on training rows, so that a sound fit may interpolate them."""

    n_features: int = 0

    @property
    @abstractmethod
    def factors(self) -> Ints:
        """The features of each term, shape (terms, order), padded with ``n_features``."""

    @abstractmethod
    def get_term_names(self, features: Sequence[str], index: Ints | None = None) -> list[str]:
        """Unique names of all terms, or of those in ``index``."""

    @abstractmethod
    def compute_columns(self, Z: Floats, index: Ints | slice = slice(None)) -> Floats:
        """The values of the terms in ``index`` at each row, shape (rows, terms)."""

    def for_features(self, names: Sequence[str]) -> Self:
        """This basis on a table that has these features."""
        return replace(self, n_features=len(names))

    def adapt_to_rows(self, rows: Rows, origin: Floats, scale: Floats) -> Self:
        """This basis fitted to the training features, which ``rows`` holds in the user's units.

        A second call, on any rows, must keep the same functions of those features.
        """
        return self

    def __len__(self) -> int:
        return self.term_count

    @property
    def term_count(self) -> int:
        """The number of terms, which unlike ``len`` may exceed a machine integer."""
        return len(self.factors)

    @property
    def group_names(self) -> tuple[str, ...]:
        """The groups of terms that share a prior."""
        return ("all",)

    @property
    def group(self) -> Ints:
        """Each term's index into `group_names`."""
        return np.zeros(len(self), dtype=np.intp)

    @property
    def gaussian_variance(self) -> Floats:
        """The variance of a term of each group when the features are standard Gaussian."""
        return np.ones(len(self.group_names))

    @property
    def has_uncorrelated_terms(self) -> bool:
        """Whether independent Gaussian features give uncorrelated columns, as AMP assumes."""
        return False

    def get_term_scale(self, feature_scale: Floats) -> Floats:
        """The factor from each column of `compute_columns` to the term in the user's units."""
        return np.ones(len(self))

    def make_operator(self, rows: Rows) -> Operator:
        """The columns on these rows, as a linear operator."""
        from polyamp.operators.base import FunctionOperator
        from polyamp.operators.cached import MAX_CACHED_CELLS, CachedOperator

        if self.has_costly_columns and len(rows.y) * len(self) <= MAX_CACHED_CELLS:
            return CachedOperator(rows, len(self), self.compute_columns, self._cache_key)
        return FunctionOperator(rows, len(self), self.compute_columns)

    def evaluate_function(self, Z: Floats, coef: Floats) -> Floats:
        """The columns times ``coef``, shape (rows,)."""
        index, values = np.flatnonzero(coef), np.empty(len(Z))
        for rows in split_rows(len(Z), len(index)):
            values[rows] = self.compute_columns(Z[rows], index) @ coef[index]
        return values

    def evaluate_terms(self, Z: Floats, coef: Floats, index: Ints) -> Floats:
        """The part of `evaluate_function` that the terms in ``index`` contribute."""
        return self.compute_columns(Z, index) @ coef[index]

    def evaluate_squares(self, Z: Floats, coef: Floats) -> Floats:
        """The squared columns times ``coef``, shape (rows,)."""
        index, values = np.flatnonzero(coef), np.empty(len(Z))
        for rows in split_rows(len(Z), len(index)):
            values[rows] = np.square(self.compute_columns(Z[rows], index)) @ coef[index]
        return values

    def compute_norm_bound(self, Z: Floats) -> Floats:
        """A cheap upper bound on the Euclidean norm of each row of `compute_columns`."""
        return np.sqrt(self.evaluate_squares(Z, np.ones(len(self))))

    def compute_truncation_variance(self, Z: Floats) -> Floats:
        """The prior variance that a finite number of terms omits at new rows, shape (rows,)."""
        return np.zeros(len(Z))

    def compute_gradient(self, Z: Floats, coef: Floats) -> Floats:
        """The gradient of `evaluate_function` at each row, shape (rows, features)."""
        gradient = np.empty_like(Z)
        for feature, step in enumerate(_DIFFERENCE_STEP * np.eye(self.n_features)):
            own = coef * (self.factors == feature).any(axis=1)
            gradient[:, feature] = self.evaluate_function(Z + step, own) - self.evaluate_function(
                Z - step, own
            )
        return gradient / (2 * _DIFFERENCE_STEP)

    def compute_hessian(self, coef: Floats) -> Floats | None:
        """The Hessian of `evaluate_function` at the origin, or None if it is zero or not known."""
        return None

    def to_raw(self, coef: Floats, intercept: Floats, origin: Floats) -> tuple[Floats, Floats]:
        """Rewrite functions of ``x - origin`` as functions of ``x``, if `is_polynomial`."""
        raise ValueError(f"{type(self).__name__} is not polynomial: it has no raw coefficients.")

    def find_redundant_terms(self, rows: Rows, constant: Flags) -> Flags:
        """The terms that add nothing to the others, given the features that are ``constant``."""
        return np.zeros(len(self), dtype=bool)

    def multiply_factors(self, feature_values: Floats) -> Floats:
        """The product of each term's features' values, shape (terms,)."""
        padded = np.append(feature_values, 1.0)
        first, *others = self.factors.T
        values = padded[first]
        for factor in others:
            values *= padded[factor]
        return values

    def sum_by_feature(self, values: Floats, index: Ints | slice = slice(None)) -> Floats:
        """The values of the terms in ``index``, added to each feature that is a factor."""
        n = self.n_features
        sums = [np.bincount(factor, values, n + 1)[:n] for factor in self.factors[index].T]
        return np.sum(sums, axis=0)

    @cached_property
    def _cache_key(self) -> str:
        """Unlike the object's identity, it is the same on a Dask worker."""
        return uuid4().hex
