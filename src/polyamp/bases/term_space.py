"""The products of orthonormal polynomials that an adaptive search may use, and its moves."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from polyamp.arrays import Flags, Ints
from polyamp.bases.monomial import MonomialBasis
from polyamp.bases.multi_index import MultiIndex, find_unique_rows
from polyamp.bases.orthogonal import OrthogonalBasis
from polyamp.bases.recurrence import MAX_POWER
from polyamp.operators.rows import Rows


class TermSpace:
    """Terms are rows of factors, as in `Basis.factors`.

    A term is allowed if its features' distributions support its degrees, and if no product of two
    of its features is redundant, as that of two indicators of one column is.

    Attributes
    ----------
    quadratic : OrthogonalBasis
        All terms up to degree 2.
    is_pair : boolean array
        The allowed products among them.
    """

    def __init__(self, basis: OrthogonalBasis, rows: Rows, constant: Flags) -> None:
        self.quadratic = replace(basis, degree=2, selected_factors=None)
        self.n_features = n = basis.n_features
        is_redundant = self.quadratic.find_redundant_terms(rows, constant)
        self.is_pair = (self.quadratic.multi_index.order == 2) & ~is_redundant
        max_power = np.minimum(basis.max_powers, 1 if basis.interaction_only else MAX_POWER)
        self._max_power = np.append(max_power * ~constant, 0)
        self._may_interact = np.pad(np.zeros((n, n), dtype=bool), (0, 1), constant_values=True)
        self._may_interact[tuple(self.quadratic.factors[self.is_pair].T)] = True

    def find_allowed(self, terms: MultiIndex) -> Flags:
        """Which of ``terms`` are allowed."""
        is_allowed = (terms.power <= self._max_power[terms.feature]).all(axis=1)
        for first, second in combinations(terms.feature.T, 2):
            is_allowed &= self._may_interact[first, second]
        return is_allowed

    def list_univariate_terms(self, degree: int) -> Ints:
        """The allowed terms of one feature, up to ``degree``."""
        features = (np.flatnonzero(self._max_power > power) for power in range(degree))
        return self.stack_terms(*(np.tile(j, (k, 1)).T for k, j in enumerate(features, 1)))

    def list_low_degree_terms(self, max_count: int) -> Ints:
        """The allowed terms up to the highest total degree that has at most ``max_count``."""
        bases = (MonomialBasis(self.n_features, degree) for degree in range(MAX_POWER, 1, -1))
        fallback = MonomialBasis(self.n_features, 1)
        factors = next(
            (basis for basis in bases if basis.term_count <= max_count), fallback
        ).factors
        return factors[self.find_allowed(MultiIndex.from_factors(factors, self.n_features))]

    def list_neighbors(self, parents: Ints, features: Ints) -> Ints:
        """``parents`` with one degree less in any feature, or one or two more in ``features``.

        A step of two reaches the next term of an even or an odd function. The result may repeat
        terms, and hold some that are not allowed.
        """
        n = self.n_features
        added = np.column_stack([np.tile(features, 2), np.append(features, 0 * features + n)])
        raised = np.hstack([np.repeat(parents, len(added), 0), np.tile(added, (len(parents), 1))])
        term, position = np.nonzero(np.diff(parents, axis=1, append=n))
        lowered = parents[term]
        lowered[np.arange(len(term)), position] = n
        factors = np.sort(self.stack_terms(raised, lowered), axis=1)
        return factors[factors[:, 0] < n]

    def stack_terms(self, *parts: Ints) -> Ints:
        """The terms of all ``parts``, padded to one width."""
        width = max(part.shape[1] for part in parts)
        padding = ([(0, 0), (0, width - part.shape[1])] for part in parts)
        padded = zip(parts, padding, strict=True)
        return np.vstack([np.pad(*pair, constant_values=self.n_features) for pair in padded])

    def merge_terms(self, *parts: Ints) -> Ints:
        """The distinct terms of all ``parts``, in the order in which they first occur."""
        factors = self.stack_terms(*parts)
        return factors[np.sort(find_unique_rows(factors)[0])]

    def build_basis(self, factors: Ints) -> OrthogonalBasis:
        """The basis of these terms."""
        return self.quadratic.select_terms(factors)
