"""The law of the spectrum of a large matrix with independent entries."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from polyamp.arrays import Floats

_NODES = 4096


@dataclass(frozen=True)
class MarchenkoPastur:
    """The law of the nonzero eigenvalues of AᵀA, for a matrix A with columns of unit norm.

    Parameters
    ----------
    n_rows, n_columns : float
        The shape of A.
    """

    n_rows: float
    n_columns: float

    def __post_init__(self) -> None:
        if not (0 < self.n_rows < np.inf and 0 < self.n_columns < np.inf):
            raise ValueError("n_rows and n_columns must be positive and finite.")

    @property
    def edges(self) -> tuple[float, float]:
        """The least and the largest eigenvalue of the bulk."""
        root = (self.n_columns / self.n_rows) ** 0.5
        return (1 - root) ** 2, (1 + root) ** 2

    def density(self, eigenvalue: ArrayLike) -> Floats:
        """The density, which integrates to 1. A singular value s has density 2s · density(s²)."""
        low, high = self.edges
        at = np.asarray(eigenvalue, dtype=float)
        height = np.sqrt(np.maximum((high - at) * (at - low), 0))
        return height / (2 * np.pi * min(self.n_columns / self.n_rows, 1) * np.maximum(at, 1e-300))

    def build_quadrature(self) -> tuple[Floats, Floats]:
        """Rising nodes, and weights that sum to 1, for means over the law."""
        # In the angle, the density has no square root at the edges, so the midpoint rule is sharp.
        low, high = self.edges
        angle = (np.arange(_NODES) + 0.5) * np.pi / _NODES
        nodes = low + (high - low) * np.sin(angle / 2) ** 2
        weights = self.density(nodes) * np.sin(angle)
        return nodes, weights / weights.sum()

    def distance(self, eigenvalues: ArrayLike) -> float:
        """The largest difference between the law's and some eigenvalues' distribution functions.

        This is the Kolmogorov-Smirnov statistic. Zeros are left out.
        """
        values = np.sort(np.asarray(eigenvalues, dtype=float))
        values = values[values > 0]
        nodes, weights = self.build_quadrature()
        law = np.interp(values, nodes, np.cumsum(weights) - weights / 2)
        middle = (np.arange(len(values)) + 0.5) / len(values)
        return float(np.abs(law - middle).max() + 0.5 / len(values))
