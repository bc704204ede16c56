"""Student-t noise: a row's weight falls as its error grows, and the tail is learned.

The noise is Gaussian with a precision that is Gamma distributed for each row. Sums over a grid of
that precision give the density of a row's error, which also holds the prediction's own error.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from polyamp.arrays import Floats
from polyamp.likelihoods.base import RowCavity, Sites
from polyamp.likelihoods.gaussian import AdditiveNoise
from polyamp.rowwise import map_rows, persist_rows, reduce_rows
from polyamp.schema import RecordSchema

# A few gross outliers would drive the tail lower, and the weights would then waste clean rows.
_DF_RANGE = (1.5, 200.0)
_NODES = np.linspace(-8, 4, 21)  # in standard deviations of a row's log precision


@dataclass(frozen=True)
class StudentT(AdditiveNoise):
    """Student-t noise with ``df`` degrees of freedom. Until they are learned, it is Gaussian."""

    schema = RecordSchema("StudentT", "variance", "df")

    df: float = np.inf

    @property
    def information_ratio(self) -> float:
        # The Fisher information for location is (df + 1) / (df + 3) over the squared scale.
        # The weights alone would claim more, and let noise pass as terms.
        return 1 + 2 / (self.df + 1)

    def format_description(self) -> str:
        return f"scale {self.variance**0.5:.4g}, {self.df:.3g} degrees of freedom"

    def compute_log_density(self, y: Floats, fitted: Floats) -> Floats:
        df, scale = self.df, self.df * self.variance
        constant = special.betaln(df / 2, 0.5) + np.log(scale) / 2
        return -(df + 1) / 2 * np.log1p((y - fitted) ** 2 / scale) - constant

    def compute_predictive_moments(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """The variance may be infinite, so half the central 68% interval stands for the std."""
        return mean, self.compute_interval(np.zeros_like(mean), variance, 0.68)[1]

    def compute_interval(
        self, mean: Floats, variance: Floats, level: float | Floats
    ) -> tuple[Floats, Floats]:
        gaussian, noise = special.ndtri((1 + level) / 2), special.stdtrit(self.df, (1 + level) / 2)
        half_width = np.sqrt(variance * gaussian**2 + self.variance * noise**2)
        return mean - half_width, mean + half_width

    def learn_parameters(self, cavity: RowCavity, learn_variance: bool) -> Self:
        from scipy.optimize import minimize  # slow to import

        weight, precision = cavity.frequency, self.get_imputation_precision(cavity)
        variance = self.variance / precision + cavity.variance / self.information_ratio
        (squares,) = persist_rows((cavity.y - cavity.mean) ** 2 / variance)
        weight = weight / weight.sum()

        def compute_loss(point: Floats) -> tuple[float, Floats]:
            """The mean negative log density, and its gradient in (log df, log squared scale)."""
            df, ratio = np.exp(point[0]), squares * np.exp(-point.sum())
            tail, slope = reduce_rows(_sum_tail_terms, weight, ratio)
            slope *= df + 1
            value = special.betaln(df / 2, 0.5) + (point.sum() + (df + 1) * tail) / 2
            shape = df * (special.digamma(df / 2) - special.digamma((df + 1) / 2) + tail)
            return value, np.array([shape + 1 - slope, 1 - slope]) / 2

        bounds = [np.log(_DF_RANGE), (-30, 5) if learn_variance else (0, 0)]
        optimum = minimize(compute_loss, [1.0, 0.0], jac=True, bounds=bounds, tol=1e-10)
        df, factor = np.exp(optimum.x)
        return replace(self, df=float(df), variance=float(self.variance * factor))

    def compute_sites(self, cavity: RowCavity) -> Sites:
        """Each site moves the fit as the real row does, averaged over the row's prediction."""
        return Sites(*map_rows(self._compute_block_sites, cavity, output_count=3))

    def _compute_block_sites(self, cavity: RowCavity) -> tuple[Floats, Floats, Floats]:
        df, imputation_precision = self.df, self.get_imputation_precision(cavity)
        error, row_variance = cavity.y - cavity.mean, self.variance / imputation_precision
        squares, ratio = (
            (error**2 / row_variance)[:, None],
            (cavity.variance / row_variance)[:, None],
        )
        # Each row's grid is centred where its precision most likely lies.
        center = np.log((df + 1) / (df + squares / (1 + ratio)))
        log_precision = center + _NODES * np.sqrt(2 / (df + 1))
        precision = np.exp(log_precision)
        total = ratio + 1 / precision
        log_odds = df * (log_precision - precision) - np.log(total) - squares / total
        responsibility = special.softmax(log_odds / 2, axis=1)
        weight, gain = np.vecdot(responsibility, precision), np.vecdot(responsibility, 1 / total)
        shift = error * gain * (ratio[:, 0] + self.information_ratio / weight)
        return cavity.mean + shift, weight * imputation_precision, weight


def _sum_tail_terms(weight: Floats, ratio: Floats) -> tuple[Floats, Floats]:
    return weight @ np.log1p(ratio), weight @ (ratio / (1 + ratio))
