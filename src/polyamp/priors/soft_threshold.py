"""The soft threshold: the denoiser with which AMP solves LASSO."""

from dataclasses import dataclass

import numpy as np

from polyamp.arrays import Floats
from polyamp.priors.base import Prior
from polyamp.priors.metadata import TermMetadata
from polyamp.priors.mixture import Mixture, TermPosterior
from polyamp.schema import RecordSchema


def apply_soft_threshold(cavity_mean: Floats, threshold: Floats | float) -> Floats:
    """Move each value toward zero by ``threshold``, stopping at zero."""
    return np.sign(cavity_mean) * np.maximum(np.abs(cavity_mean) - threshold, 0.0)


@dataclass(frozen=True)
class SoftThreshold(Prior):
    """Replaces the prior, with ``solver="amp"``, to give LASSO on standardised columns.

    Parameters
    ----------
    threshold : float
        In standard deviations of the cavity.
    """

    schema = RecordSchema("SoftThreshold", "threshold", frame="scaling")

    has_mixture = False

    threshold: float = 1.5

    def __post_init__(self) -> None:
        if not 0 < self.threshold < np.inf:
            raise ValueError(f"threshold must be positive and finite, not {self.threshold}.")

    def get_group_mixture(self, groups: tuple[str, ...]) -> Mixture:
        raise ValueError(
            "The soft threshold is not a Bayesian prior: it has no posterior, "
            "and works with solver='amp' alone."
        )

    def compute_posterior(
        self, metadata: TermMetadata, cavity_mean: Floats, cavity_variance: Floats | float
    ) -> TermPosterior:
        mean = apply_soft_threshold(
            cavity_mean, self.threshold * np.sqrt(cavity_variance) * ~metadata.always_included
        )
        active = (mean != 0).astype(float)
        # AMP takes the denoiser's slope as variance / cavity_variance, as for a posterior mean.
        return TermPosterior(
            mean,
            cavity_variance * active,
            np.array([1 - active, active]),
            np.array([0 * mean, mean**2]),
        )

    def penalty(self, noise_variance: float, n_active: int, n_rows: int) -> float:
        """The ``alpha`` at which scikit-learn's ``Lasso`` on standardised columns gives the fit.

        Pass the fit's ``noise_variance_``, its count of nonzero coefficients, and its rows.
        """
        residual_fraction = 1 - n_active / (n_rows - 1)
        return float(self.threshold * np.sqrt(noise_variance * residual_fraction / n_rows))
