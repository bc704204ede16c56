"""The sums of squares and products that a Gaussian likelihood depends on."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from polyamp.arrays import Floats, Ints


class Moments(NamedTuple):
    """Weighted sums over ``row_count`` rows, with the intercept integrated out.

    Given the coefficients, the intercept is Gaussian with mean ``y_mean - column_means · coef``
    and variance ``noise variance / total_weight``.
    """

    gram: Floats
    projection: Floats
    column_means: Floats
    y_mean: float
    sum_of_squares: float
    total_weight: float
    row_count: int

    def select_terms(self, index: Ints) -> Self:
        """The moments of the terms in ``index``."""
        return self._replace(
            gram=self.gram[np.ix_(index, index)],
            projection=self.projection[index],
            column_means=self.column_means[index],
        )


def compute_moments(
    blocks: Iterable[tuple[Floats, Floats, Floats]], intercept_weight: float = 0.0
) -> Moments:
    """Pool blocks of (columns, targets, row weights). The columns are overwritten.

    The intercept's prior enters as a first block of ``intercept_weight`` rows of zeros. That is
    the noise variance over the intercept's prior variance, and 0 for a flat prior.
    """
    gram, projection, means = np.zeros(()), np.zeros(()), np.zeros(())
    sum_of_squares, y_mean, total_weight, row_count = 0.0, 0.0, intercept_weight, 0
    for block, y, row_weight in blocks:
        block_weight, root_weight = float(row_weight.sum()), np.sqrt(row_weight)
        block_means = row_weight @ block / block_weight
        block_y_mean = float(row_weight @ y / block_weight)
        fraction = total_weight / (total_weight + block_weight)
        # Centring just short of the block's own mean adds the scatter between the blocks.
        block -= block_means - np.sqrt(fraction) * (block_means - means)
        block *= root_weight[:, None]
        y = (y - block_y_mean + np.sqrt(fraction) * (block_y_mean - y_mean)) * root_weight
        if gram.ndim:
            gram += block.T @ block
        else:
            gram = block.T @ block
        projection, sum_of_squares = projection + y @ block, sum_of_squares + float(y @ y)
        means = fraction * means + (1 - fraction) * block_means
        y_mean = fraction * y_mean + (1 - fraction) * block_y_mean
        total_weight, row_count = total_weight + block_weight, row_count + len(y)
    return Moments(gram, projection, means, y_mean, sum_of_squares, total_weight, row_count)
