"""Terms as sparse multi-indices: the distinct features of each, and the degree in each feature."""

from typing import NamedTuple, Self

import numpy as np

from polyamp.arrays import Ints


class MultiIndex(NamedTuple):
    """Arrays of shape (terms, order). Padding has the number of features, and power 0."""

    feature: Ints
    power: Ints

    @classmethod
    def from_factors(cls, factors: Ints, n_features: int) -> Self:
        """From `Basis.factors`, in which a feature is repeated as often as its power."""
        is_first = np.diff(factors, axis=1, prepend=-1) != 0
        term, column = np.nonzero(factors < n_features)
        position = is_first.cumsum(axis=1)[term, column] - 1
        shape = (len(factors), position.max(initial=0) + 1)
        feature = np.full(shape, n_features)
        feature[term, position] = factors[term, column]
        power = np.bincount(term * shape[1] + position, minlength=feature.size)
        return cls(feature, power.reshape(shape))

    @property
    def order(self) -> Ints:
        """Each term's number of distinct features."""
        return np.count_nonzero(self.power, axis=1)

    @property
    def degree(self) -> Ints:
        """Each term's total degree."""
        return self.power.sum(axis=1)

    def compute_max_powers(self, n_features: int) -> Ints:
        """Each feature's highest power in any term."""
        max_power = np.zeros(n_features + 1, dtype=np.intp)
        np.maximum.at(max_power, self.feature, self.power)
        return max_power[:-1]


def find_unique_rows(array: Ints) -> tuple[Ints, Ints]:
    """The index of the first copy of each distinct row, and each row's number among those."""
    array = np.ascontiguousarray(array, dtype=np.int32)
    keys = array.view(np.dtype((np.void, array.itemsize * array.shape[1]))).ravel()
    return np.unique(keys, return_index=True, return_inverse=True)[1:]
