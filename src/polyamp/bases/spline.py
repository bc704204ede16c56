"""Natural cubic splines of each feature, and their products in pairs."""

from dataclasses import dataclass

import numpy as np

from polyamp.arrays import Floats
from polyamp.bases.marginals import Function, FunctionFamily, compute_warp, fit_warp
from polyamp.bases.smooth import SCHEMA_KEYS, SmoothBasis
from polyamp.schema import RecordSchema


@dataclass(frozen=True)
class SplineBasis(SmoothBasis):
    """Smooth effects in natural cubic splines.

    The parameters are those of `SmoothBasis`.
    """

    schema = RecordSchema("SplineBasis", *SCHEMA_KEYS)

    def choose_family(
        self, feature: int, values: Floats, weight: Floats, size: int, scale: float
    ) -> FunctionFamily:
        """Knots follow both the rows and the range. The prior is on changes of slope."""
        warped = compute_warp(values, *fit_warp(values, weight))
        if len(values) > size + 1:
            position = warped / np.ptp(warped) + weight.cumsum() - weight / 2
            targets = np.linspace(position[0], position[-1], size + 1)
            index = np.unique(np.interp(targets, position, np.arange(len(values))).round())
            values, warped = values[index.astype(int)], warped[index.astype(int)]
        # This is the penalty on the squared second derivative, with lengths measured by the warp.
        std = (warped[2:] - warped[:-2]) ** 1.5 / (values[2:] - values[:-2])
        return FunctionFamily(values, np.maximum(values[:, None] - values[1:-1], 0) * std)

    def build_function(self, knots: Floats, coef: Floats) -> Function:
        """``coef`` holds the values at the knots."""
        from scipy.interpolate import CubicSpline  # slow to import

        return CubicSpline(knots, coef, bc_type="natural")
