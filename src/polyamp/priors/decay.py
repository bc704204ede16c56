"""A Gaussian prior whose variance decays with a term's degrees, at rates that are learned."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import gammaln

from polyamp.arrays import Floats, Ints
from polyamp.bases import Basis
from polyamp.bases.multi_index import MultiIndex
from polyamp.priors.base import Prior
from polyamp.priors.learning import SufficientStatistics
from polyamp.priors.metadata import TermMetadata
from polyamp.priors.mixture import Mixture
from polyamp.schema import RecordSchema

# An effect's key is its kind times this, plus its level. Keys are stored in model files.
_KIND_STRIDE = 2**40
_FEATURE_STRIDE = 2**20  # levels that are a feature and a second index
# By kind of effect, the scale of its Student-t hyperprior, in units of log variance. In order:
# shared; a feature's presence, degree, log degree, parity, interaction, and degree in
# interactions; one degree of a feature; a pair of features; one term; one total degree.
_EFFECT_SCALES = np.array([3.0, 3.0, 1.0, 1.0, 1.5, 1.5, 0.5, 1.0, 2.0, 0.3, 1.0])
_EFFECT_DF = 3  # heavy tails let an effect switch its terms off altogether
_MAX_CG_STEPS = 20  # 150 gave the same accuracy
_MAX_COUNTED_TERMS = 400  # the best determined ones hold nearly all information on the effects
_MAX_MEAN_STEP, _MAX_STEP = 1.5, 6.0  # on the log variances; the quadratic model holds no further
_LOG_RATIO_RANGE = (-60.0, 15.0)  # of a term's variance to `variance`; keeps EP in floating point


class _EffectDesign(NamedTuple):
    """The log variances of a basis's terms are ``offset + matrix @ effects[keys]``."""

    offset: Floats
    matrix: sparse.csr_array
    keys: Ints


@dataclass(frozen=True, eq=False)
class Decay(Prior):
    """Gaussian coefficients, whose log variances are a sum of effects of the terms' degrees.

    Attributes
    ----------
    variance : float
        That of a linear term when all effects are zero.
    keys, effects : arrays of shape (effects,)
        The effects that have been learned, by rising key. Any other is zero.
    """

    schema = RecordSchema("Decay", "variance", "keys", "effects", frame="scaling")
    has_spike = False

    variance: float
    keys: Ints = field(default_factory=lambda: np.zeros(0, dtype=np.int64), repr=False)
    effects: Floats = field(default_factory=lambda: np.zeros(0), repr=False)

    def __post_init__(self) -> None:
        if not 0 < self.variance < np.inf:
            raise ValueError(f"variance must be a positive, finite number, not {self.variance!r}.")

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Decay)
            and (self.variance, self.scaling) == (other.variance, other.scaling)
            and np.array_equal([self.keys, self.effects], [other.keys, other.effects])
        )

    @classmethod
    def build_initial_prior(
        cls, metadata: TermMetadata, sum_of_squares: float, row_count: float
    ) -> Self:
        total = cls(1.0).compute_variance_scale(metadata).sum()
        return cls(float(sum_of_squares / (total or 1.0)))

    def get_group_mixture(self, groups: tuple[str, ...]) -> Mixture:
        weight = np.repeat([[0.0], [1.0]], len(groups), axis=1)
        return Mixture(weight, weight * self.variance)

    def compute_variance_scale(self, metadata: TermMetadata) -> Floats:
        offset, matrix, keys = _build_effect_design(metadata.basis)
        log_ratio = (offset + matrix @ self._get_effects(keys))[metadata.index]
        return metadata.variance_scale * np.exp(np.clip(log_ratio, *_LOG_RATIO_RANGE))

    def predict_variance(self, terms: MultiIndex) -> Floats:
        """The variance of terms that need not be in the model."""
        offset, term, key, value = _list_effects(terms)
        log_ratio = offset + np.bincount(term, value * self._get_effects(key), len(offset))
        return self.variance * np.exp(np.clip(log_ratio, *_LOG_RATIO_RANGE))

    def update_hyperparameters(self, statistics: SufficientStatistics) -> Self:
        """One step of Fisher scoring on the log evidence plus the log hyperprior."""
        _, matrix, keys = _build_effect_design(statistics.metadata.basis)
        dof, square = self._compute_term_statistics(statistics)
        # The Fisher information of independent terms is dof² / 2. With dof / 2 it bounds that of
        # correlated terms too. A term far above its prior variance has more curvature still.
        curvature = np.maximum(dof, (dof + square) / 2) / 2
        effects, precision = self._get_effects(keys), self._compute_precision(keys)
        gradient = (square - dof) / 2 @ matrix - precision * effects
        step = _solve_normal_equations(matrix, curvature, precision, gradient)
        change = np.abs(matrix @ step)
        mean_change = np.sqrt(curvature @ change**2 / (curvature.sum() + 1e-300))
        step /= max(1, mean_change / _MAX_MEAN_STEP, change.max() / _MAX_STEP)
        return self._set_effects(keys, effects + step)

    def count_hyperparameter_dof(self, statistics: SufficientStatistics) -> float:
        _, matrix, keys = _build_effect_design(statistics.metadata.basis)
        dof, _ = self._compute_term_statistics(statistics)
        terms = np.argsort(-dof)[:_MAX_COUNTED_TERMS]
        scaled = matrix[terms] * dof[terms, None] * (2 * self._compute_precision(keys)) ** -0.5
        eigenvalues = np.linalg.eigvalsh((scaled @ scaled.T).toarray())
        return float(np.sum(eigenvalues / (1 + eigenvalues)))

    def raise_variances(self, terms: MultiIndex, variance: Floats) -> Self:
        """The prior in which ``terms`` have at least ``variance``, by their own effects."""
        keys = _hash_terms(terms)
        step = np.log(np.maximum(variance / self.predict_variance(terms), 1))
        return self._set_effects(keys, self._get_effects(keys) + step)

    def _compute_term_statistics(self, statistics: SufficientStatistics) -> Floats:
        """Each term's effective degrees of freedom, and its squared mean over its variance."""
        metadata = statistics.metadata
        variance = self.variance * self.compute_variance_scale(metadata) * metadata.multiplicity
        result = np.zeros((2, len(metadata.basis)))
        result[0, metadata.index] = variance / (variance + statistics.cavity_variance)
        result[1, metadata.index] = statistics.posterior.mean**2 / variance
        return result

    def _compute_precision(self, keys: Ints) -> Floats:
        """Of the Gaussian bound on the Student-t hyperprior that is tight at these effects."""
        squared_scale = _EFFECT_SCALES[keys // _KIND_STRIDE] ** 2
        return (_EFFECT_DF + 1) / (_EFFECT_DF * squared_scale + self._get_effects(keys) ** 2)

    def _set_effects(self, keys: Ints, effects: Floats) -> Self:
        all_keys, first = np.unique(np.append(keys, self.keys), return_index=True)
        return replace(self, keys=all_keys, effects=np.append(effects, self.effects)[first])

    def _get_effects(self, keys: Ints) -> Floats:
        index = np.searchsorted(self.keys, keys)
        return np.append(self.effects, 0.0)[index] * (np.append(self.keys, -1)[index] == keys)


def _list_effects(terms: MultiIndex) -> tuple[Floats, Ints, Ints, Floats]:
    """Each term's log variance without effects, and the term, key and value of each regressor."""
    order, degree, size = terms.order, terms.degree, len(terms.power)
    term, position = np.nonzero(terms.power)
    feature, power = terms.feature[term, position].astype(np.int64), terms.power[term, position]
    is_even, interacts, log_power = power % 2 == 0, order[term] > 1, np.log(power)
    summed_log_power, log_factorials, even_count = (
        np.bincount(term, values, size) for values in (log_power, gammaln(power + 1), is_even)
    )
    log_multinomial = gammaln(degree + 1) - log_factorials  # as in a function of a weighted sum
    shared = [np.ones(size), order - 1, order > 1, degree - order, np.log(degree)]
    shared += [summed_log_power, log_multinomial, even_count, degree % 2 == 0]
    entries = [(np.arange(size), np.full(size, key), value) for key, value in enumerate(shared)]
    ones = np.ones(len(term))
    by_feature = [ones, power - 1, log_power, is_even - 0.5, interacts, interacts * (power - 1)]
    entries += [
        (term, kind * _KIND_STRIDE + feature, value) for kind, value in enumerate(by_feature, 1)
    ]
    entries.append((term, 7 * _KIND_STRIDE + feature * _FEATURE_STRIDE + power, ones))
    for lag in range(1, terms.power.shape[1]):
        (first,) = np.nonzero(term[lag:] == term[:-lag])
        pair = feature[first] * _FEATURE_STRIDE + feature[first + lag]
        entries.append((term[first], 8 * _KIND_STRIDE + pair, ones[first]))
    entries.append((np.arange(size), _hash_terms(terms), np.ones(size)))
    entries.append((np.arange(size), 10 * _KIND_STRIDE + degree, np.ones(size)))
    # Before any learning, each degree and each further feature costs a factor of e or more.
    offset = -(degree - 1.0) - (order - 1) - (order > 1) - summed_log_power
    rows, keys, values = map(np.concatenate, zip(*entries, strict=True))
    return offset, rows, keys, values


def _hash_terms(terms: MultiIndex) -> Ints:
    """The key of each term's own effect. Two of 1,000 terms share one with probability 5e-7."""
    code = ((terms.feature * _FEATURE_STRIDE + terms.power) * (terms.power > 0)).astype(np.uint64)
    for _ in range(2):
        code *= np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio
        code ^= code >> np.uint64(32)
    return 9 * _KIND_STRIDE + (code.sum(axis=1) % np.uint64(_KIND_STRIDE)).astype(np.int64)


@lru_cache(maxsize=2)
def _build_effect_design(basis: Basis) -> _EffectDesign:
    terms = MultiIndex.from_factors(basis.factors, basis.n_features)
    offset, term, key, value = _list_effects(terms)
    keys, column = np.unique(key[value != 0], return_inverse=True)
    entries = value[value != 0], (term[value != 0], column)
    return _EffectDesign(offset, sparse.csr_array(entries, (len(offset), len(keys))), keys)


def _solve_normal_equations(
    matrix: sparse.csr_array, weight: Floats, precision: Floats, gradient: Floats
) -> Floats:
    """Solve ``(matrixᵀ diag(weight) matrix + diag(precision)) x = gradient`` approximately."""
    transposed, shape = matrix.T, (len(gradient),) * 2
    hessian = LinearOperator(
        shape, lambda x: transposed @ (weight * (matrix @ x)) + precision * x, dtype=float
    )
    preconditioner = LinearOperator(shape, lambda x: x / precision, dtype=float)
    return cg(hessian, gradient, rtol=1e-2, maxiter=_MAX_CG_STEPS, M=preconditioner)[0]
