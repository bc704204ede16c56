"""The terms of smooth effects: products of two features' functions, rotated to be orthogonal."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from polyamp.arrays import Floats, Ints
from polyamp.bases.marginals import ArrayRecord, MarginalTable, stack_padded
from polyamp.schema import RecordSchema


@dataclass(frozen=True, eq=False)
class EffectTable(ArrayRecord):
    """The terms, effect by effect.

    Attributes
    ----------
    pairs : integer array of shape (pairs, 2)
        The variables of each interaction.
    functions : integer array of shape (terms, 2)
        The rows of `SmoothBasis.compute_marginals` whose product each term starts from.
    effect, frequency, variance : arrays of shape (terms,)
    rotated : integer array of shape (rotations, 2)
        Ranges of terms, each of two numeric features, whose products are multiplied by a matrix.
    rotations : array of shape (rotations, size, size)
        Those matrices, padded with zeros.
    """

    schema = RecordSchema(
        "EffectTable",
        *("pairs", "functions", "effect", "frequency", "variance", "rotated", "rotations"),
    )

    pairs: Ints
    functions: Ints
    effect: Ints
    frequency: Floats
    variance: Floats
    rotated: Ints
    rotations: Floats

    @classmethod
    def from_main_effects(cls, marginals: MarginalTable, variables: list[Ints]) -> Self:
        """The table without pairs."""
        counts, (frequency, variance) = marginals.shape[:, 2], _flatten_marginals(marginals)
        ranges = np.split(np.arange(counts.sum()), counts.cumsum()[:-1])
        index = np.concatenate([ranges[feature] for feature in np.concatenate(variables)])
        effect = np.repeat(np.arange(len(variables)), [counts[part].sum() for part in variables])
        functions = np.column_stack([index, np.full(len(index), len(index))])
        empty = np.zeros((0, 2), dtype=np.intp)
        return cls(
            empty, functions, effect, frequency[index], variance[index], empty, np.zeros((0, 0, 0))
        )

    def with_pairs(
        self,
        marginals: MarginalTable,
        variables: list[Ints],
        pairs: Sequence[tuple[int, int]],
        values: Floats,
        weight: Floats,
        max_frequency: float,
    ) -> Self:
        """The main effects and these pairs. ``values`` holds the functions at weighted rows."""
        start = np.sum(self.effect < len(variables))
        parts = [
            [part[:start] for part in (self.functions, self.effect, self.frequency, self.variance)]
        ]
        (frequencies, variances), rotated, rotations = _flatten_marginals(marginals), [], []
        for effect, (first, second) in enumerate(pairs, len(variables)):
            for features in product(variables[first], variables[second]):
                functions = list_products(marginals, *features, max_frequency)
                frequency = frequencies[functions].sum(axis=1) - 1
                variance = variances[functions].prod(axis=1)
                if len(functions) > 1 and len(variables[first]) == len(variables[second]) == 1:
                    products = values[functions[:, 0]] * values[functions[:, 1]]
                    rotation, variance = _compute_rotation(products, weight, frequency)
                    rotated.append((start, start + len(functions)))
                    rotations.append(rotation)
                parts.append([functions, np.full(len(functions), effect), frequency, variance])
                start += len(functions)
        functions, effects, frequency, variance = map(np.concatenate, zip(*parts, strict=True))
        return type(self)(
            np.array(pairs, dtype=np.intp).reshape(-1, 2),
            functions,
            effects,
            frequency,
            variance,
            rotated=np.array(rotated, dtype=np.intp).reshape(-1, 2),
            rotations=stack_padded(rotations) if rotations else np.zeros((0, 0, 0)),
        )

    def compute_terms(self, values: Floats, index: Ints) -> Floats:
        """The terms in ``index`` from the features' functions, shape (terms, rows)."""
        first, second = self.functions.T
        terms = values[first[index]] * values[second[index]]
        is_inside = (self.rotated[:, :1] <= index) & (index < self.rotated[:, 1:])
        for entry in np.flatnonzero(is_inside.any(axis=1)):
            (start, stop), position = self.rotated[entry], np.flatnonzero(is_inside[entry])
            products = values[first[start:stop]] * values[second[start:stop]]
            terms[position] = (
                self.rotations[entry, index[position] - start, : stop - start] @ products
            )
        return terms


def compute_spectrum(frequency: Floats, bandwidth: Floats | float) -> Floats:
    """The relative prior variance at each frequency: the spectrum of a Matérn 5/2 process."""
    return (1 + (frequency / bandwidth) ** 2) ** -3


def list_products(marginals: MarginalTable, first: int, second: int, max_frequency: float) -> Ints:
    """The pairs of two features' functions up to this frequency, the smoothest first."""
    counts = marginals.shape[:, 2]
    frequency = np.add.outer(*(marginals.frequency[j, : counts[j]] for j in (first, second))) - 1
    order = np.argsort(frequency, axis=None, kind="stable")[: np.sum(frequency <= max_frequency)]
    starts = [counts[:first].sum(), counts[:second].sum()]
    return np.column_stack(np.unravel_index(order, frequency.shape)) + starts


def _flatten_marginals(marginals: MarginalTable) -> tuple[Floats, Floats]:
    """The frequency and variance of every function, in the order of `compute_marginals`."""
    is_used = np.arange(marginals.frequency.shape[1]) < marginals.shape[:, 2:]
    return marginals.frequency[is_used], marginals.variance[is_used]


def _compute_rotation(products: Floats, weight: Floats, frequency: Floats) -> tuple[Floats, Floats]:
    """The map to terms that are orthogonal on the rows, and their variances.

    Correlated features have correlated products, which the denoiser would treat as independent
    evidence. The map leaves the prior of one typical bandwidth unchanged.
    """
    std = np.sqrt(compute_spectrum(frequency, 1.0))
    covariance = np.cov(products, aweights=weight, ddof=0)
    eigenvalue, vectors = np.linalg.eigh(covariance * np.outer(std, std))
    return vectors.T[::-1] * std / std[:, None], np.maximum(eigenvalue[::-1], 0) / std**2
