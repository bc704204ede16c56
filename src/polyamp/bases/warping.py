"""A monotone, bounded map of each feature, which evens out skewed values."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from polyamp.arrays import Floats
from polyamp.schema import RecordSchema

_QUANTILE_COUNT = 17  # more would fit the ranks' sampling noise
_MARGIN = 0.25  # of the range: how far past the data the map still rises
_RANK_FRACTION = 0.5  # ranks alone lose the distances in the tails


@dataclass(frozen=True, eq=False)
class InputWarp:
    """Piecewise linear between ``knots``, and constant beyond them.

    Attributes
    ----------
    knots, values : arrays of shape (features, knots)
    """

    schema = RecordSchema("InputWarp", "knots", "values")

    knots: Floats
    values: Floats

    @classmethod
    def from_rows(cls, Z: Floats, weight: Floats) -> Self:
        """The mean of each standardized feature and its standardized rank. A constant maps to 0."""
        knots, values = np.zeros((2, Z.shape[1], _QUANTILE_COUNT + 2))
        for feature, column in enumerate(Z.T):
            levels, inverse = np.unique(column, return_inverse=True)
            if len(levels) == 1:
                continue
            mass = np.bincount(inverse, weight) / weight.sum()
            rank = mass.cumsum() - mass / 2 - 0.5
            rank /= np.sqrt(mass @ rank**2)
            index = np.arange(_QUANTILE_COUNT)
            if len(levels) > _QUANTILE_COUNT:
                # The offset keeps round-off in the sum from deciding between two levels.
                index = np.searchsorted(mass.cumsum(), np.linspace(0, 1, _QUANTILE_COUNT) - 1e-9)
            index = np.minimum([0, *index, len(levels)], len(levels) - 1)
            knots[feature] = levels[index]
            knots[feature, [0, -1]] += _MARGIN * np.ptp(levels) * np.array([-1, 1])
            centered = knots[feature] - mass @ levels
            values[feature] = centered + _RANK_FRACTION * (rank[index] - centered)
        return cls(knots, values)

    def transform(self, Z: Floats) -> Floats:
        """The warped rows, shape (rows, features)."""
        features = zip(Z.T, self.knots, self.values, strict=True)
        return np.array([np.interp(*feature) for feature in features]).T

    def clip(self, Z: Floats) -> Floats:
        """The rows, limited to the range of the knots."""
        return np.clip(Z, self.knots[:, 0], self.knots[:, -1])
