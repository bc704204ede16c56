"""The Prior protocol: a mixture of zero-mean Gaussians for each term, and how it is learned."""

from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np

from polyamp.arrays import Floats
from polyamp.priors.learning import SufficientStatistics
from polyamp.priors.metadata import PriorScaling, TermMetadata
from polyamp.priors.mixture import Coupling, Mixture, TermPosterior


@dataclass(frozen=True)
class Prior:
    """A prior on the coefficients.

    A fixed prior implements `get_group_mixture`. A learned one adds `build_initial_prior` and
    `update_hyperparameters`. One that couples terms adds `build_coupling`.

    Attributes
    ----------
    scaling : PriorScaling or None
        Set on a learned prior. Without it the prior is on the raw coefficients.
    """

    has_mixture: ClassVar[bool] = True
    """False for a denoiser that is not the posterior mean under any prior."""
    has_spike: ClassVar[bool] = True
    """False for a family of priors under which no coefficient is exactly zero."""
    couples_terms: ClassVar[bool] = False
    """Whether it has `build_coupling`. Its terms are then never merged, or fitted in subsets."""

    scaling: PriorScaling | None = field(default=None, kw_only=True, repr=False)

    @property
    def intercept_variance(self) -> float:
        """The variance of the intercept's Gaussian prior; infinite when it is flat."""
        return np.inf

    @property
    def has_custom_denoiser(self) -> bool:
        """Whether it couples terms in a way that no `Coupling` describes, so no sampler applies."""
        return type(self).build_conditional_mixture is not Prior.build_conditional_mixture

    def get_group_mixture(self, groups: tuple[str, ...]) -> Mixture:
        """The mixture of each named group, shape (components, groups)."""
        raise NotImplementedError

    @classmethod
    def build_initial_prior(
        cls, metadata: TermMetadata, sum_of_squares: float, row_count: float
    ) -> Self:
        """The start of learning, for coefficients of unit-norm columns with this sum of squares."""
        raise NotImplementedError

    @classmethod
    def list_alternative_starts(cls, metadata: TermMetadata, sum_of_squares: float) -> list[Prior]:
        """Starts for optima that learning from `build_initial_prior` misses. Each is fitted."""
        return []

    def update_hyperparameters(self, statistics: SufficientStatistics) -> Self:
        """One step of expectation maximisation."""
        raise NotImplementedError

    def count_hyperparameter_dof(self, statistics: SufficientStatistics) -> float:
        """The effective number of learned hyperparameters, for a prior that has many."""
        return 0.0

    def compute_variance_scale(self, metadata: TermMetadata) -> Floats:
        """The factor from a group's variances to each term's."""
        return metadata.variance_scale

    def build_mixture(self, metadata: TermMetadata) -> Mixture:
        """The marginal prior of each term."""
        groups = self.get_group_mixture(metadata.group_names)
        weight = groups.weight.take(metadata.group, axis=1)
        variance = groups.variance.take(metadata.group, axis=1)
        variance *= self.compute_variance_scale(metadata)
        if metadata.uses_group_weights:
            return Mixture(weight, variance)
        # The sum of interchangeable terms is zero when all are, and else has their summed variance.
        variance *= metadata.count_nonzero_copies(weight[0])
        spike = weight[0] ** metadata.multiplicity * ~metadata.always_included
        spike[metadata.variance_scale == 0] = 1
        slab = weight[1:] + 1e-300
        weight[1:], weight[0] = slab / slab.sum(axis=0) * (1 - spike), spike
        return Mixture(weight, variance)

    def build_coupling(self, metadata: TermMetadata) -> Coupling:
        """The dependence between the terms' components, if `couples_terms`."""
        raise NotImplementedError

    def build_sampler_coupling(self, metadata: TermMetadata) -> Coupling | None:
        """`build_coupling`, or None if the terms are independent."""
        if self.has_custom_denoiser:
            raise ValueError(
                f"{type(self).__name__} can't be sampled: it overrides build_conditional_mixture."
            )
        coupling = self.build_coupling(metadata) if self.couples_terms else None
        return coupling if coupling and coupling.correlation.any() else None

    def build_conditional_mixture(
        self, metadata: TermMetadata, cavity_mean: Floats, cavity_variance: Floats | float
    ) -> Mixture:
        """The prior of each term given the cavities of the other terms. The solvers use this."""
        mixture = self.build_mixture(metadata)
        if not self.couples_terms:
            return mixture
        from polyamp.priors.coupling import run_forward_backward  # Numba is slow to import

        coupling = self.build_coupling(metadata)
        return run_forward_backward(mixture, coupling, cavity_mean, cavity_variance).conditional

    def compute_posterior(
        self, metadata: TermMetadata, cavity_mean: Floats, cavity_variance: Floats | float
    ) -> TermPosterior:
        """Each term's posterior given ``cavity_mean = θ + N(0, cavity_variance)``."""
        from polyamp.priors.denoiser import compute_term_posterior  # Numba is slow to import

        mixture = self.build_conditional_mixture(metadata, cavity_mean, cavity_variance)
        return compute_term_posterior(cavity_mean, cavity_variance, mixture)
