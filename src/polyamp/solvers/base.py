"""The protocol of a solver. Solvers work on the coefficients of the design's unit-norm columns."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from polyamp.arrays import Floats
from polyamp.likelihoods import Likelihood
from polyamp.operators.design import Design
from polyamp.posterior.covariance import PosteriorCovariance
from polyamp.priors import Prior, TermMetadata
from polyamp.priors.learning import SufficientStatistics
from polyamp.priors.mixture import TermPosterior

MIN_RESIDUAL_FRACTION = 1e-4
"""The lower bound on 1 - dof / n, which keeps an interpolating fit's GCV error finite."""
# Under a learned prior, many weak terms can absorb all the noise. The inverse-gamma hyperprior on
# its variance is therefore centred on the GCV error, with the weight of this many rows.
_NOISE_PSEUDO_COUNT = 3


@dataclass(frozen=True)
class SolverState[Internal]:
    """The state of an iteration. With ``internal`` None, any solver can continue from it.

    Attributes
    ----------
    mean : array of shape (terms,)
        The estimate.
    cavity_mean, cavity_variance : array of shape (terms,), and a float or such an array
        The denoiser's input: each coefficient plus Gaussian noise, and that noise's variance.
    posterior : TermPosterior
        The denoiser's output.
    prior : Prior
    noise_variance, rss, dof : float
        With the residual sum of squares and the effective number of parameters.
    prediction_change, coef_change : float
        The squared size of the undamped step, as a fraction of the posterior variance.
    internal : object
        The variables that are specific to one solver.
    """

    mean: Floats
    cavity_mean: Floats
    cavity_variance: Floats | float
    posterior: TermPosterior
    prior: Prior
    noise_variance: float
    rss: float
    dof: float = 0.0
    prediction_change: float = np.inf
    coef_change: float = np.inf
    internal: Internal | None = None

    @classmethod
    def from_prior(cls, design: Design, metadata: TermMetadata, prior: Prior) -> SolverState[Any]:
        """The state before the first step: the posterior is the prior, and all of y is noise."""
        zeros, total = np.zeros(len(design)), design.sum_of_squares
        posterior = prior.compute_posterior(metadata, zeros, 1e30 * total)
        return cls(zeros, zeros, 1e30 * total, posterior, prior, total / design.n, total)

    @property
    def is_initial(self) -> bool:
        """Whether no step has been taken."""
        return self.internal is None and not self.dof

    def update_average(self, average: SolverState[Internal], count: int) -> SolverState[Internal]:
        """This state with the mean of ``count`` estimates, given the ``average`` of the others."""
        old, new, weight = average.posterior, self.posterior, 1 / count
        mixed = TermPosterior(*(interpolate(*pair, weight) for pair in zip(old, new, strict=True)))
        between_variance = weight * (1 - weight) * (old.mean - new.mean) ** 2
        posterior = mixed._replace(variance=mixed.variance + between_variance)
        return replace(self, mean=interpolate(average.mean, self.mean, weight), posterior=posterior)

    def rescale_columns(self, factor: Floats, metadata: TermMetadata) -> SolverState[Any]:
        """The same state for columns whose norms were ``factor`` times larger."""
        cavity_mean, cavity_variance = self.cavity_mean * factor, self.cavity_variance * factor**2
        return replace(
            self,
            mean=self.mean * factor,
            cavity_mean=cavity_mean,
            cavity_variance=cavity_variance,
            posterior=self.prior.compute_posterior(metadata, cavity_mean, cavity_variance),
            rss=np.inf,
            internal=None,
        )


@dataclass(frozen=True)
class LearningOptions:
    """The hyperparameters that each step updates.

    ``min_noise_variance`` is the noise variance itself unless ``learn_noise`` is set.
    """

    learn_prior: bool
    learn_noise: bool
    min_noise_variance: float
    likelihood: Likelihood | None = None
    """The start, for a solver that learns the likelihood itself."""

    def estimate_noise_variance(self, rss: float, dof: float, n: float) -> float:
        """The noise variance, from the residual of a fit with ``dof`` of ``n`` degrees."""
        if not self.learn_noise:
            return self.min_noise_variance
        pseudo_count = _NOISE_PSEUDO_COUNT * self.learn_prior
        sum_of_squares = rss + pseudo_count * compute_gcv_error(rss, dof, n)
        count = max(n - dof, MIN_RESIDUAL_FRACTION * n) + pseudo_count
        return max(sum_of_squares / count, self.min_noise_variance)

    def update_prior(self, state: SolverState[Any], metadata: TermMetadata) -> Prior:
        """The prior for the next step."""
        if not self.learn_prior or state.is_initial:
            return state.prior
        statistics = SufficientStatistics(
            metadata,
            state.posterior,
            state.cavity_variance,
            state.noise_variance,
            state.cavity_mean,
        )
        return state.prior.update_hyperparameters(statistics)


class Solver[Internal]:
    """A method, set up for one design. The class attributes declare what it supports."""

    name: ClassVar[str]
    """The value of ``solver_``."""
    requires_independent_features: ClassVar[bool] = True
    """If so, its steps can be small at a wrong answer on other features, and need verifying."""
    requires_mixture: ClassVar[bool] = True
    """Whether it needs the prior's mixture, and not just its denoiser."""
    supports_dense_prior: ClassVar[bool] = True
    supports_distributed_rows: ClassVar[bool] = True
    max_damping: ClassVar[float] = 1.0
    """The largest fraction of a step that is taken."""
    max_rss_growth: ClassVar[float] = np.inf
    """A step that multiplies the residual sum of squares by more is rejected."""
    max_iter: ClassVar[int] = 300
    tol: ClassVar[float] = 0.02
    reached_size_limit: bool = False
    """Whether a limit on size excluded terms that are probably nonzero."""

    def __init__(self, design: Design, metadata: TermMetadata, seed: int) -> None:
        self.design, self.metadata, self.seed = design, metadata, seed

    def run_step(
        self, state: SolverState[Internal], options: LearningOptions, damping: float
    ) -> SolverState[Internal]:
        """One iteration."""
        raise NotImplementedError

    def compute_covariance(self, state: SolverState[Internal]) -> PosteriorCovariance:
        """The posterior covariance, as far as the method knows it."""
        return PosteriorCovariance.from_factor(state.posterior.variance, np.zeros((0, 0)))

    def is_ill_conditioned(self, state: SolverState[Internal]) -> bool:
        """Whether round-off, and not the prior, determines part of the estimate."""
        return False


def compute_gcv_error(rss: float, dof: float, n: float) -> float:
    """The mean squared error by generalised cross-validation."""
    return rss / (n * max(1 - dof / n, MIN_RESIDUAL_FRACTION) ** 2)


def compute_relative_change(
    noise_variance: float, posterior: TermPosterior, *estimates: Floats
) -> float:
    """The largest squared distance to the posterior mean, over the posterior variance."""
    differences = (posterior.mean - estimate for estimate in estimates)
    distance = max(difference @ difference for difference in differences)
    return float(distance / (posterior.variance.sum() + noise_variance))


def interpolate[T: (Floats, float)](old: T, new: T, weight: float) -> T:
    """The value at the fraction ``weight`` of the way from ``old`` to ``new``."""
    return new if weight == 1 else old + weight * (new - old)
