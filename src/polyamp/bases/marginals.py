"""Smooth functions of one feature, orthogonal on the training rows and ordered by roughness."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from polyamp.arrays import Floats, Ints
from polyamp.schema import RecordSchema

_MIN_SINGULAR_VALUE = 1e-6  # over the largest; below it a function is round-off on these rows
# A function is normalized unless it is this much smaller than a cubic spline's of its frequency.
_MAX_AMPLIFICATION = 4

type Function = Callable[[Floats], Floats]


class FunctionFamily(NamedTuple):
    """Functions of one feature, and the Gaussian prior that defines their roughness.

    Attributes
    ----------
    knots : array
        With ``coef``, it gives the functions through `SmoothBasis.build_function`.
    coef : array of shape (coefficients, functions)
        The prior is the sum of the functions, each times a standard Gaussian.
    is_periodic : bool
    """

    knots: Floats
    coef: Floats
    is_periodic: bool = False


class Marginal(NamedTuple):
    """One feature's entries of a `MarginalTable`, without the padding."""

    knots: Floats
    coef: Floats
    affine: Floats
    frequency: Floats
    variance: Floats


class ArrayRecord:
    """A dataclass that holds arrays, and is equal to one with equal arrays."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            np.array_equal(getattr(self, field.name), getattr(other, field.name))
            for field in fields(self)  # type: ignore[arg-type]
        )


@dataclass(frozen=True, eq=False)
class MarginalTable(ArrayRecord):
    """Each feature's functions, in arrays that are padded with zeros.

    Function k of feature j is that of ``knots[j]`` and ``coef[j, :, k]``, plus
    ``affine[j, 0, k] + affine[j, 1, k] * z``, with ``z = (x - origin[j]) / scale[j]``.

    Attributes
    ----------
    origin, scale : arrays of shape (features,)
    shape : integer array of shape (features, 3)
        The numbers of knots, coefficients and functions.
    knots, coef, affine : arrays
    frequency, variance : arrays of shape (features, functions)
        About the number of times that a function changes sign, and its variance on the rows.
    """

    schema = RecordSchema(
        "MarginalTable",
        *("origin", "scale", "shape", "knots", "coef", "affine", "frequency", "variance"),
    )

    origin: Floats
    scale: Floats
    shape: Ints
    knots: Floats
    coef: Floats
    affine: Floats
    frequency: Floats
    variance: Floats

    @classmethod
    def from_marginals(cls, parts: list[Marginal], origin: Floats, scale: Floats) -> MarginalTable:
        """The table of one `Marginal` for each feature."""
        shape = np.array([(len(part.knots), *part.coef.shape) for part in parts])
        return cls(origin, scale, shape, *map(stack_padded, zip(*parts, strict=True)))

    def get_marginal(self, feature: int) -> Marginal:
        """One feature's entries."""
        knot_count, coef_count, count = self.shape[feature]
        return Marginal(
            self.knots[feature, :knot_count],
            self.coef[feature, :coef_count, :count],
            self.affine[feature, :, :count],
            self.frequency[feature, :count],
            self.variance[feature, :count],
        )


def stack_padded(arrays: tuple[Floats, ...] | list[Floats]) -> Floats:
    """Arrays of different shapes along a new first axis, padded with zeros."""
    stacked = np.zeros((len(arrays), *np.max([array.shape for array in arrays], axis=0)))
    for target, array in zip(stacked, arrays, strict=True):
        target[tuple(map(slice, array.shape))] = array
    return stacked


def build_linear_marginal(mean: float, slope: float, variance: float) -> Marginal:
    """The one function ``slope * (z - mean)``."""
    affine = np.array([[-slope * mean], [slope]])
    return Marginal(np.zeros(0), np.zeros((0, 1)), affine, np.ones(1), np.array([variance]))


def orthogonalize_family(
    family: FunctionFamily, values: Floats, z: Floats, weight: Floats, max_count: int
) -> Marginal:
    """The linear function, then the principal components of the rest of the family's prior.

    They are the Demmler-Reinsch basis: orthogonal on the rows, and independent under the prior.
    ``values`` holds the family's functions at ``z``, and ``weight`` sums to 1.
    """
    mean = float(weight @ z)
    slope = np.zeros(values.shape[1])
    if not family.is_periodic:
        slope = (weight * (z - mean)) @ values / (weight @ (z - mean) ** 2)
    affine = np.array([slope * mean - weight @ values, -slope])
    residual = (values + affine[0] + z[:, None] * affine[1]) * np.sqrt(weight)[:, None]
    eigenvalue, vectors = np.linalg.eigh(residual.T @ residual)
    is_resolved = eigenvalue > _MIN_SINGULAR_VALUE**2 * (weight @ values**2).sum()
    index = np.flatnonzero(is_resolved)[::-1][: max_count - (not family.is_periodic)]
    if not len(index):
        return build_linear_marginal(mean, 1.0, 1.0)
    frequency = np.arange(len(index)) + 2.0
    if family.is_periodic:
        frequency = np.arange(len(index)) // 2 * 2 + 1.5  # a sine and a cosine are equally smooth
    # Where rows are clustered, a function can be far smaller on them than between them. It then
    # stays small, and is not normalized.
    std = np.sqrt(eigenvalue[index])
    target = np.minimum(_MAX_AMPLIFICATION * std / std[0] * (frequency / frequency[0]) ** 2, 1)
    transform = vectors[:, index] * (target / std)
    curved = Marginal(
        family.knots, family.coef @ transform, affine @ transform, frequency, target**2
    )
    if family.is_periodic:
        return curved
    return Marginal(
        family.knots,
        np.pad(curved.coef, [(0, 0), (1, 0)]),
        np.column_stack([[-mean, 1.0], curved.affine]),
        np.append(1.0, frequency),
        np.append(1.0, curved.variance),
    )


def compute_warp(z: Floats, center: float, width: float) -> Floats:
    """A coordinate that is linear over the bulk of a feature, and logarithmic in long tails."""
    return np.arcsinh((z - center) / width)


def fit_warp(values: Floats, weight: Floats) -> tuple[float, float]:
    """The ``center`` and ``width`` of `compute_warp`, from sorted distinct values and weights."""
    low, center, high = np.interp([0.1, 0.5, 0.9], weight.cumsum() - weight / 2, values)
    return center, max(2 * min(center - low, high - center), (high - low) / 10)
