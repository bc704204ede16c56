"""An operator's columns as the solvers see them: centred, and of unit norm."""

from collections.abc import Iterator
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import blas

from polyamp.arrays import Floats, Ints
from polyamp.operators.base import Operator, Selection

_COLUMN_BATCH_CELLS = 2**20  # 8 MB, enough for a matrix product to run at full rate
_MIN_FLOAT32_SIZE = 1e7  # rows times terms from which float32 pays
_MIN_FLOAT32_RESIDUAL = 1e-8  # fraction of the target's sum of squares that float32 resolves
_MIN_LARGE_SIZE = 2e9  # rows times terms from which a pass takes a good part of a second


class Design:
    """The weighted least-squares problem that a likelihood's Gaussian approximation poses.

    Rows are scaled by the roots of their weights. Columns A and the working target y are centred,
    which integrates out an intercept with a flat prior.

    Parameters
    ----------
    operator : Operator
    mean : array of shape (terms,), optional
        The columns' means, if they are known.

    Attributes
    ----------
    index : array
        The terms that A has, all at first. Vectors of coefficients have this shape.
    mean, norm : arrays of shape (terms,)
        Of every term's column before it is centred and normalized. A constant one has norm 0.
    weight, y_mean, sum_of_squares : float
        The summed row weights, and the target's mean and centred sum of squares.
    uses_float32 : bool
        Whether passes are in single precision. It ends once the residual is too small for that.
    n : float
        The degrees of freedom: one less than the number of observations.
    """

    _row_grams: dict[tuple[bytes, bytes], list[Floats]]

    def __init__(self, operator: Operator, mean: Floats | None = None) -> None:
        self.operator, self.rows = operator, (rows := operator.rows)
        weight = rows.count * rows.precision
        self.weight, self.n = float(weight.sum()), float(rows.count.sum()) - 1
        first = rows.y[0]
        self.y_mean = float(first + weight @ (rows.y - first) / self.weight)
        # A constant target still needs a scale, and variation at round-off is no signal.
        floor = self.weight * ((1e-14 * self.y_mean) ** 2 + 1e-100)
        self.sum_of_squares = max(float(weight @ (rows.y - self.y_mean) ** 2), floor)
        self.uses_float32 = (
            operator.supports_float32
            and len(rows.y) * operator.n_columns >= _MIN_FLOAT32_SIZE
            and 1e-20 < self.sum_of_squares / self.weight < 1e20
        )
        self.mean = self._sum_columns() / self.weight if mean is None else mean
        self.norm = self._compute_norms()
        self._set_index(np.arange(operator.n_columns))

    def __len__(self) -> int:
        return len(self.index)

    @property
    def has_costly_passes(self) -> bool:
        """Whether a pass over the rows takes long enough to be worth small approximations."""
        return self.uses_float32 or self.n * len(self) > _MIN_LARGE_SIZE

    @cached_property
    def correlation(self) -> Floats:
        """Aᵀy, in full precision."""
        return self._run_pass(np.zeros(len(self)), True, np.float64)[0]

    @cached_property
    def gram(self) -> Floats:
        """AᵀA, which all candidates on this design share."""
        return self.compute_gram_blocks(np.arange(len(self)), np.arange(0))[0]

    @property
    def target(self) -> Floats:
        """y, shape (rows,)."""
        return self._root_weight * (self.rows.y - self.y_mean)

    def select_columns(self, index: Ints) -> Self:
        """The design of these terms, none of which is constant."""
        design = copy(self)
        design._set_index(index)
        return design

    def get_selection(self, index: Ints) -> Selection:
        """What an operator needs to build the columns of these terms."""
        return Selection(index, self.mean[index], self.norm[index])

    def matvec(self, x: Floats) -> Floats:
        """A x, shape (rows,)."""
        return self._root_weight * (self.operator.matvec(self._expand_coef(x)) - self._offset @ x)

    def rmatvec(self, values: Floats) -> Floats:
        """Aᵀ values."""
        weighted = self._root_weight * values
        return self._normalize_adjoint(self.operator.rmatvec(weighted), weighted.sum())

    def compute_residual(self, x: Floats, is_coarse: bool = False) -> tuple[Floats, float]:
        """Aᵀ(y - A x) and |y - A x|². If ``is_coarse``, three digits of the first are enough."""
        dtype = np.int16 if is_coarse and self.uses_float32 else self._dtype
        gradient, rss = self._run_pass(x, True, dtype)
        if self.uses_float32 and rss < _MIN_FLOAT32_RESIDUAL * self.sum_of_squares:
            self.uses_float32 = False
            return self.compute_residual(x)
        return gradient, rss

    def apply_gram(self, x: Floats) -> Floats:
        """AᵀA x."""
        size = np.abs(x).max() + 1e-300  # keeps float32 in range
        return -size * self._run_pass(x / size, False, self._dtype)[0]

    def compute_columns(self) -> Floats:
        """A itself, shape (rows, terms)."""
        return self.operator.compute_columns(self.get_selection(self.index))

    def iterate_columns(self, index: Ints) -> Iterator[tuple[Ints, Floats]]:
        """Consecutive parts of ``index``, each with its columns of A."""
        step = max(_COLUMN_BATCH_CELLS // len(self.rows.y), 1)
        for part in np.split(index, range(step, len(index), step)):
            yield part, self.operator.compute_columns(self.get_selection(self.index[part]))

    def get_row_grams(self, group: Ints, weight: Floats) -> list[Floats]:
        """The lower triangle of A diag(weight) Aᵀ over each group's columns. It is cached."""
        key = group.tobytes(), weight.tobytes()
        if key not in self._row_grams:
            grams = [np.zeros((len(self.rows.y),) * 2, order="F") for _ in range(group.max() + 1)]
            for label, gram in enumerate(grams):
                for part, columns in self.iterate_columns(np.flatnonzero(group == label)):
                    columns *= np.sqrt(weight[part])
                    blas.dsyrk(1.0, columns, 1.0, gram, lower=1, overwrite_c=1)
            self._row_grams = {key: grams}
        return self._row_grams[key]

    def compute_gram_blocks(self, new: Ints, old: Ints) -> tuple[Floats, Floats]:
        """The products of the columns at ``new`` with themselves, and with those at ``old``."""
        return self.operator.compute_gram(*(self.get_selection(self.index[i]) for i in (new, old)))

    @property
    def _dtype(self) -> Any:
        return np.float32 if self.uses_float32 else np.float64

    @property
    def _root_weight(self) -> Floats:
        return np.sqrt(self.rows.count * self.rows.precision)

    def _set_index(self, index: Ints) -> None:
        self.__dict__.pop("correlation", None)
        self.__dict__.pop("gram", None)
        self._row_grams = {}
        self.index = index
        self._inverse_norm = 1 / np.where(self.norm[index] > 0, self.norm[index], np.inf)
        self._offset = self.mean[index] * self._inverse_norm

    def _expand_coef(self, x: Floats) -> Floats:
        coef = np.zeros(self.operator.n_columns)
        coef[self.index] = x * self._inverse_norm
        return coef

    def _normalize_adjoint(self, adjoint: Floats, total: float) -> Floats:
        return adjoint.take(self.index) * self._inverse_norm - total * self._offset

    def _run_pass(self, x: Floats, with_target: bool, dtype: Any) -> tuple[Floats, float]:
        adjoint, total, rss = self.operator.compute_residual_sums(
            self._expand_coef(x) if x.any() else None,
            offset=self.y_mean * with_target - float(self._offset @ x),
            with_target=with_target,
            dtype=dtype,
        )
        return self._normalize_adjoint(adjoint, total), max(rss - total * total / self.weight, 0.0)

    def _sum_columns(self, **options: Any) -> Floats:
        sums = self.operator.compute_residual_sums(offset=-1.0, with_target=False, **options)
        return sums.adjoint

    def _compute_norms(self) -> Floats:
        squares = self._sum_columns(squared=True, dtype=self._dtype)
        centered = squares - self.weight * self.mean**2
        # Where the mean is most of a column, the difference has cancelled: sum it directly.
        (inexact,) = np.nonzero((centered < 1e-2 * squares) & (squares > 0))
        centered[squares == 0] = 0  # whatever round-off a given mean holds
        if len(inexact):
            selection = Selection(inexact, self.mean[inexact], np.ones(len(inexact)))
            direct = self.operator.compute_squared_norms(selection)
            centered[inexact] = np.where(direct > 1e-24 * squares[inexact], direct, 0.0)
            self.uses_float32 = self.uses_float32 and not centered[inexact].any()
        return np.sqrt(centered)
