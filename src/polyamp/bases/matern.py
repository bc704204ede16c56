"""The covariance function of the kernel basis: a sum of four parts, each with a scale a feature."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polyamp.arrays import Floats
from polyamp.schema import RecordSchema

ROUGH_RATE = 4.0
"""The rough radial part decays this many times faster than the smooth one."""


class KernelInputs(NamedTuple):
    """Rows as the kernel reads them. Arrays have shape (rows, features)."""

    warped: Floats
    clipped: Floats
    """Standardized, and limited to the range of the warp."""


class KernelParts(NamedTuple):
    """The kernel matrix, and what its derivatives need. Arrays have one entry for each pair."""

    matrix: Floats
    product: Floats
    smooth: Floats
    rough: Floats
    distance: Floats
    inner_product: Floats

    def compute_radial_slope(self) -> Floats:
        """The derivative of the radial parts in the squared distance."""
        # At distance 0 the rough part has a kink, and the squared distance has no slope.
        slope = np.zeros_like(self.rough)
        np.divide(self.rough, self.distance, out=slope, where=self.distance > 0)
        slope *= ROUGH_RATE
        slope += self.smooth / (1 + self.distance)
        slope *= -0.5
        return slope


@dataclass(frozen=True, eq=False)
class MaternKernel:
    """With u the warped features and z the clipped ones, the sum of these parts::

        additive    Σ additive_variance * c
        product     product_variance * Π (1 - interaction_weight + interaction_weight * c)
        radial      smooth_variance * (1 + d) exp(-d) + rough_variance * exp(-4 d)
        quadratic   (Σ quadratic_scale * z z')²

    For r = rate * |u - u'|, a feature's correlation is ``c = (1 + smoothness * r) exp(-r)``:
    Matérn 1/2 at smoothness 0, and Matérn 3/2 at 1. The distance is d² = Σ (radial_rate * Δu)².
    Arrays have shape (features,).
    """

    schema = RecordSchema(
        "MaternKernel",
        "additive_variance",
        "interaction_weight",
        "smoothness",
        "rate",
        "radial_rate",
        "quadratic_scale",
        "product_variance",
        "smooth_variance",
        "rough_variance",
    )

    additive_variance: Floats
    interaction_weight: Floats
    smoothness: Floats
    rate: Floats
    radial_rate: Floats
    quadratic_scale: Floats
    product_variance: float
    smooth_variance: float
    rough_variance: float

    def compute_parts(self, left: KernelInputs, right: KernelInputs) -> KernelParts:
        """The kernel between two sets of rows, shape (left rows, right rows)."""
        from polyamp.bases.matern_loops import compute_pair_sums  # Numba is slow to import

        scaled = self._scale_inputs(left), self._scale_inputs(right)
        matrix, product, distance = compute_pair_sums(*scaled, self._parameters, left is right)
        product *= self.product_variance
        smooth = np.exp(-np.sqrt(distance, out=distance))
        rough = np.square(smooth)
        rough *= rough  # the power is ROUGH_RATE
        rough *= self.rough_variance
        smooth *= self.smooth_variance
        smooth += smooth * distance
        inner_product = (left.clipped * self.quadratic_scale) @ right.clipped.T
        for part in (product, smooth, rough, np.square(inner_product)):
            matrix += part
        return KernelParts(matrix, product, smooth, rough, distance, inner_product)

    def compute_diagonal(self, inputs: KernelInputs) -> Floats:
        """The kernel between each row and itself, shape (rows,)."""
        stationary = self.product_variance + self.smooth_variance + self.rough_variance
        quadratic = np.square(inputs.clipped**2 @ self.quadratic_scale)
        return self.additive_variance.sum() + stationary + quadratic

    def compute_parameter_gradient(
        self, inputs: KernelInputs, parts: KernelParts, weight: Floats
    ) -> dict[str, Floats]:
        """The gradient of ``Σ weight * matrix`` by field, for a symmetric ``weight``.

        It is in the logit of ``interaction_weight`` and ``smoothness``, and else in the logarithm.
        """
        from polyamp.bases.matern_loops import compute_parameter_gradient

        (U, Z), product = inputs, weight * parts.product
        by_variance, by_weight, by_smoothness, by_rate = compute_parameter_gradient(
            self._scale_inputs(inputs), self._parameters, weight, product
        )
        radial = weight * parts.compute_radial_slope()
        by_square = 2 * (radial.sum(axis=1) @ U**2 - np.vecdot((radial @ U).T, U.T))
        by_scale = 2 * np.vecdot(((weight * parts.inner_product) @ Z).T, Z.T)
        w, smoothness = self.interaction_weight, self.smoothness
        return {
            "additive_variance": by_variance * self.additive_variance,
            "interaction_weight": by_weight * w * (1 - w),
            "smoothness": by_smoothness * smoothness * (1 - smoothness),
            "rate": by_rate,
            "radial_rate": 2 * by_square * self.radial_rate**2,
            "quadratic_scale": by_scale * self.quadratic_scale,
            "product_variance": product.sum(),
            "smooth_variance": np.vdot(weight, parts.smooth),
            "rough_variance": np.vdot(weight, parts.rough),
        }

    @property
    def _parameters(self) -> Floats:
        radial = (self.radial_rate / self.rate) ** 2
        return np.array([self.additive_variance, self.interaction_weight, self.smoothness, radial])

    def _scale_inputs(self, inputs: KernelInputs) -> Floats:
        return np.ascontiguousarray((inputs.warped * self.rate).T)
