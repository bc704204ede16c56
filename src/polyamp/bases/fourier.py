"""Sinusoids of each feature, and their products in pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Self

import numpy as np

from polyamp.arrays import Floats
from polyamp.bases.marginals import Function, FunctionFamily, compute_warp, fit_warp
from polyamp.bases.smooth import SCHEMA_KEYS, SmoothBasis
from polyamp.errors import suggest_name
from polyamp.schema import RecordSchema

_MARGIN = 0.25  # of the range, at each end: cosines are flat at the ends of their own interval


@dataclass(frozen=True)
class FourierBasis(SmoothBasis):
    """Smooth effects in sinusoids.

    The other parameters are those of `SmoothBasis`.

    Parameters
    ----------
    periods : mapping from feature name to float, optional
        The period of each cyclic feature, in its own units: ``{"hour": 24}``. Its effects repeat
        exactly. Any other feature has a linear term, and cosines over its range.
    """

    schema = RecordSchema("FourierBasis", *SCHEMA_KEYS, "periods", "feature_periods")

    periods: Mapping[str, float] | None = None
    feature_periods: tuple[float, ...] = field(default=(), repr=False)
    """Set by `for_features`; 0 for a feature that is not cyclic."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.periods, Mapping | None):
            raise ValueError(f"periods must map feature names to periods, not {self.periods!r}.")
        for name, period in (self.periods or {}).items():
            if not isinstance(period, Real) or not 0 < float(period) < np.inf:
                raise ValueError(f"periods[{name!r}] must be a positive number, not {period!r}.")

    def for_features(self, names: Sequence[str]) -> Self:
        periods = self.periods or {}
        for name in periods:
            if name not in names:
                hint = suggest_name(str(name), list(names))
                raise ValueError(f"periods names {name!r}, which is not a numeric feature.{hint}")
        by_feature = tuple(float(periods.get(name, 0)) for name in names)
        return replace(super().for_features(names), feature_periods=by_feature)

    def choose_family(
        self, feature: int, values: Floats, weight: Floats, size: int, scale: float
    ) -> FunctionFamily:
        """The knots are the period alone, or the range with the warp's centre and width between."""
        if period := self.feature_periods[feature]:
            harmonic = np.arange(size + size % 2) // 2 + 1.0
            return FunctionFamily(np.array([period / scale]), np.diag(harmonic**-2), True)
        knots = np.array([values[0], *fit_warp(values, weight), values[-1]])
        return FunctionFamily(knots, np.diag(np.arange(1.0, 2 * size) ** -2))

    def build_function(self, knots: Floats, coef: Floats) -> Function:
        return partial(_sum_harmonics if len(knots) == 1 else _sum_cosines, knots, coef)


def _sum_harmonics(knots: Floats, coef: Floats, z: Floats) -> Floats:
    rotation = np.exp(2j * np.pi * (z / knots[0] % 1))
    return _compute_powers(rotation, len(coef) // 2).view(float) @ coef


def _sum_cosines(knots: Floats, coef: Floats, z: Floats) -> Floats:
    low, high = compute_warp(knots[[0, -1]], *knots[1:3])
    position = ((compute_warp(z, *knots[1:3]) - low) / (high - low) + _MARGIN) / (1 + 2 * _MARGIN)
    return _compute_powers(np.exp(1j * np.pi * position), len(coef)).real @ coef


def _compute_powers(rotation: Floats, count: int) -> Floats:
    """Powers 1 to ``count`` of each value, which cost far less than as many sines and cosines."""
    return np.cumprod(np.repeat(rotation[:, None], count, axis=1), axis=1)
