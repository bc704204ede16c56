"""The exact variance decomposition of a polynomial whose inputs are independent.

Each input's polynomials are orthonormalized under its distribution. In products of those, every
variance is a sum of squared coefficients.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from polyamp.arrays import Floats, Ints
from polyamp.bases import MonomialBasis, OrthogonalBasis
from polyamp.bases.multi_index import MultiIndex, find_unique_rows

_ROUND_OFF = 1e-14  # of a polynomial's norm; smaller components are dropped


class Marginal(NamedTuple):
    """The distribution of one input: probabilities of standardized values of its features."""

    features: Ints
    nodes: Floats
    """Shape (nodes, features)."""
    weight: Floats


class VarianceParts(NamedTuple):
    """For several functions: two arrays of shape (inputs, functions), and one of (functions,)."""

    first_order: Floats
    total: Floats
    variance: Floats


class PolynomialAnova:
    """The sparse map from a basis's coefficients to orthonormal ones, by the inputs they hold."""

    def __init__(self, basis: MonomialBasis | OrthogonalBasis, marginals: list[Marginal]) -> None:
        inputs, factor, blocks = _list_factors(basis, marginals)
        # Row and column 0 are the constant, which pads terms and is every input's first factor.
        sizes = [block.shape[1] - 1 for block in blocks]
        starts = np.concatenate([[0], np.cumsum(sizes)])
        change = sparse.csc_array(
            sparse.vstack(
                [
                    np.concatenate([[1.0], *(block[0, 1:] for block in blocks)])[None],
                    sparse.block_diag(
                        [sparse.coo_array((0, 1)), *(block[1:, 1:] for block in blocks)]
                    ),
                ]
            )
        )
        change.eliminate_zeros()
        self.has_finite_moments = bool(np.isfinite(change.data).all())
        products, self._matrix = _expand_products((starts[inputs] + factor) * (factor > 0), change)
        owner = np.repeat(np.arange(len(blocks)), [len(block) - 1 for block in blocks])
        product, position = np.nonzero(products)
        entries = np.ones(len(product)), (owner[products[product, position] - 1], product)
        self._holds_input = sparse.csr_array(entries, (len(blocks), len(products)))
        self._order = np.count_nonzero(products, axis=1)

    def decompose_variance(self, coef: Floats) -> VarianceParts:
        """The parts of the functions whose coefficients are the columns of ``coef``."""
        squares = np.square(self._matrix @ coef)
        first_order = (self._holds_input * (self._order == 1)) @ squares
        return VarianceParts(first_order, self._holds_input @ squares, (self._order > 0) @ squares)


def _list_factors(
    basis: MonomialBasis | OrthogonalBasis, marginals: list[Marginal]
) -> tuple[Ints, Ints, list[Floats]]:
    """Each term's inputs and its factor of each, and each input's factors as orthonormal ones."""
    n, factors, blocks = basis.n_features, basis.factors, []
    owner = np.full(n + 1, len(marginals))
    for index, marginal in enumerate(marginals):
        owner[marginal.features] = index
    inputs, factor = MultiIndex.from_factors(owner[factors], len(marginals))
    max_power = MultiIndex(inputs, factor).compute_max_powers(len(marginals))
    for index, (features, nodes, weight) in enumerate(marginals):
        if len(features) == 1:
            values = basis.compute_feature_polynomials(features[0], nodes[:, 0], max_power[index])
        else:  # a categorical input, whose factors are the distinct products of its indicators
            term, position = np.nonzero(inputs == index)
            own = np.sort(np.where(owner[factors[term]] == index, factors[term], n), axis=1)
            first, number = find_unique_rows(own)
            factor[term, position] = number + 1
            values = np.ones((len(nodes), len(first) + 1))
            powers = MultiIndex.from_factors(own[first], n)
            for feature, z in zip(features, nodes.T, strict=True):
                column, position = np.nonzero(powers.feature == feature)
                table = basis.compute_feature_polynomials(feature, z, max_power[index])
                values[:, column + 1] *= table[:, powers.power[column, position]]
        block = np.linalg.qr(np.sqrt(weight)[:, None] * values, mode="r")
        block *= np.sign(block[0, 0])
        blocks.append(block * ~(np.abs(block) < _ROUND_OFF * np.linalg.norm(block, axis=0)))
    return inputs, factor, blocks


def _expand_products(factors: Ints, change: sparse.csc_array) -> tuple[Ints, sparse.csr_array]:
    """Multiply out terms whose factors are columns of ``change``.

    Returns the distinct products of its rows, and each term's coefficients on them.
    """
    term, value = np.arange(len(factors)), np.ones(len(factors))
    products = np.zeros((len(factors), 0), dtype=np.int32)
    for factor in factors.T:
        expanded = change[:, factor[term]].tocoo()
        term, value = term[expanded.col], value[expanded.col] * expanded.data
        products = np.column_stack([products[expanded.col], expanded.row])
    products.sort(axis=1)
    first, number = find_unique_rows(products)
    return products[first], sparse.csr_array((value, (number, term)), (len(first), len(factors)))
