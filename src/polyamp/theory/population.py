"""A planted problem as state evolution sees it: a few classes of exchangeable coefficients."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from polyamp.arrays import Floats, Ints
from polyamp.bases.monomial import MonomialBasis
from polyamp.errors import TooLargeError
from polyamp.priors import Decay, Heredity, Mixture, Prior, SoftThreshold, TermMetadata
from polyamp.theory.channel import Risk, risk
from polyamp.theory.groups import describe_groups, require_count
from polyamp.theory.markov import compute_group_correlations, simulate_risk

MAX_HEREDITY_TERMS = 5_000_000
_MIN_NOISE_FRACTION = 1e-20  # of the signal's variance: less noise than this counts as this much
_BIN = 0.25  # heredity scales whose logarithms are this close share a class


@dataclass(frozen=True)
class Population:
    """Classes of terms, with coefficients scaled for centred columns of unit norm.

    Attributes
    ----------
    n_samples : int
    size : array of shape (classes,)
        The number of terms in each class.
    column_mean, column_variance : arrays of shape (classes,)
        Of a raw column, under standard Gaussian features.
    truth : Mixture
        The law of the scaled coefficients.
    denoiser : Mixture or SoftThreshold
    correlation : array of shape (2, classes)
        Between neighbouring terms' inclusion: the true one, and the denoiser's.
    """

    n_samples: int
    size: Floats
    column_mean: Floats
    column_variance: Floats
    truth: Mixture
    denoiser: Mixture | SoftThreshold
    correlation: Floats

    @classmethod
    def from_prior(
        cls,
        prior: Prior,
        basis: MonomialBasis,
        n_samples: int,
        assumed: Prior | None = None,
        is_orthonormal: bool = False,
    ) -> Self:
        """Coefficients drawn from ``prior``, and denoised under ``assumed``.

        With ``is_orthonormal``, each monomial stands for the Hermite product of the same degrees.
        """
        require_count("n_samples", n_samples, 2)
        assumed = prior if assumed is None else assumed
        for given in (prior, assumed):
            if not isinstance(given, Prior):
                raise TypeError(f"Theory needs a prior object such as SpikeSlab, not {given!r}.")
        if isinstance(prior, SoftThreshold):
            raise ValueError(
                "The soft threshold is no law of the coefficients. Give the true prior first, "
                "and the soft threshold as assumed_prior."
            )
        if isinstance(prior, Decay) or isinstance(assumed, Decay):
            raise ValueError("Theory needs a prior with one law a group, and Decay has one a term.")
        groups = describe_groups(basis)
        if is_orthonormal:
            groups = groups._replace(mean=0 * groups.mean, variance=np.ones(len(groups.names)))
        if any(isinstance(p, Heredity) and p.feature_scale for p in (prior, assumed)):
            group, size, scales = _split_classes(basis, prior, assumed)
        else:
            group, size, scales = np.arange(len(groups.names)), groups.size, np.ones((2, 1))

        def scale_mixture(source: Prior, scale: Floats) -> Mixture:
            weight, variance = (part[:, group] for part in source.get_group_mixture(groups.names))
            return Mixture(weight, variance * scale * n_samples * groups.variance[group])

        return cls(
            n_samples,
            size,
            groups.mean[group],
            groups.variance[group],
            scale_mixture(prior, scales[0]),
            assumed if isinstance(assumed, SoftThreshold) else scale_mixture(assumed, scales[1]),
            np.array([compute_group_correlations(one, basis)[group] for one in (prior, assumed)]),
        )

    @property
    def rows(self) -> int:
        """The rows that are left once the intercept has taken one."""
        return self.n_samples - 1

    @property
    def n_terms(self) -> float:
        """The number of terms, without the intercept."""
        return float(self.size.sum())

    def sum_second_moments(self, mixture: Mixture) -> float:
        """The expected sum of squares of all scaled coefficients."""
        return float(self.size @ (mixture.weight * mixture.variance).sum(axis=0))

    def count_nonzero_terms(self) -> float:
        """The expected number of true coefficients that are not zero."""
        return float(self.size @ self.truth.weight[1:].sum(axis=0))

    def floor_noise_variance(self, noise_variance: float) -> float:
        """The noise variance that the recursions use, which is never zero."""
        if not 0 <= noise_variance < np.inf:
            raise ValueError(
                f"noise_variance must be finite and not negative, not {noise_variance}."
            )
        signal = self.sum_second_moments(self.truth) / self.n_samples
        return max(noise_variance, _MIN_NOISE_FRACTION * signal, 1e-200)

    def compute_risk(self, cavity_variance: float, assumed_variance: float | None = None) -> Risk:
        """The denoiser's error and slope in each class."""
        result = risk(self.truth, cavity_variance, self.denoiser, assumed_variance)
        variances = cavity_variance, assumed_variance or cavity_variance
        for index in np.flatnonzero(self.correlation[1]):
            assert isinstance(self.denoiser, Mixture)
            truth, assumed = (
                Mixture(weight[:, index], variance[:, index])
                for weight, variance in (self.truth, self.denoiser)
            )
            simulated = simulate_risk((truth, assumed), self.correlation[:, index], variances)
            result.mse[index], result.slope[index] = simulated
        return result

    def compute_errors(self, mse: Floats, noise_variance: Floats | float) -> tuple[Floats, Floats]:
        """Coefficient and function MSE, from each class's scaled error, shape (..., classes)."""
        explained = mse @ self.size / self.n_samples
        # The fit passes through the rows' mean, which is itself off by this much.
        level = (noise_variance + explained) / self.n_samples
        raw = mse / (self.n_samples * self.column_variance)
        squares = raw @ (self.size * (1 + self.column_mean**2)) + level
        return squares / (self.n_terms + 1), explained + level


def _split_classes(basis: MonomialBasis, *priors: Prior) -> tuple[Ints, Floats, Floats]:
    """Split groups by their terms' scales: each class's group, size, and scale in each prior."""
    if basis.term_count > MAX_HEREDITY_TERMS:
        raise TooLargeError(
            f"Theory covers heredity priors with up to {MAX_HEREDITY_TERMS:,} terms, "
            f"not {basis.term_count:,}."
        )
    scales = np.array(
        [prior.compute_variance_scale(TermMetadata.from_basis(basis)) for prior in priors]
    )
    keys = np.vstack([basis.group, np.round(np.log(scales) / _BIN)])
    _, first, member, size = np.unique(
        keys, axis=1, return_index=True, return_inverse=True, return_counts=True
    )
    means = np.array([np.bincount(member, scale) / size for scale in scales])
    return basis.group[first], size.astype(float), means
