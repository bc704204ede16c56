"""Measurements through a nonlinearity: the target is g(fitted value) plus Gaussian noise."""

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Self

import numpy as np
from scipy.special import ndtri

from polyamp.arrays import Floats
from polyamp.errors import suggest_name
from polyamp.likelihoods.base import Likelihood, RowCavity
from polyamp.likelihoods.piecewise import TiltedMoments, integrate_response
from polyamp.likelihoods.response_functions import (
    RESPONSE_FUNCTIONS,
    PolynomialResponse,
    ResponseFunction,
)
from polyamp.likelihoods.response_learning import update_polynomial
from polyamp.rowwise import map_rows, merge_blocks, reduce_rows
from polyamp.schema import RecordSchema

_MAX_DEGREE = 15
_INITIAL_NOISE = 0.1  # of the target's variance
_MIN_NOISE = 1e-10  # of the target's variance
_MAX_NOISE_STEP = 1.5  # as a factor; the coefficients must keep up with a falling noise variance
# Rows of a Dask array that one worker takes quantiles from, and learns a polynomial g from.
_MAX_QUANTILE_ROWS, _MAX_LEARNING_ROWS = 2**20, 2**17
_MAX_RESPONSE = 1e100  # its square stays in floating-point range


@dataclass(frozen=True)
class NonlinearResponse(Likelihood):
    """A monotonic response with Gaussian noise: ``y = g(fitted value) + noise``.

    Parameters
    ----------
    function : callable or str, optional
        g, applied to arrays element by element. "saturation", "clipping", "quantization" and
        "one_bit" stand for `Saturation`, `Clipping`, `Quantization` and `OneBit` with their
        defaults. A model with one of those can be saved; one with a Python function cannot.
    degree : int, optional
        In place of ``function``: learn g as a polynomial of this degree. The coefficients are
        then known only up to a factor and an offset.
    variance : float, optional
        Of the noise. It is learned if it is not given.
    learn_variance : bool, default=False
        Take a given ``variance`` as the start of learning.
    """

    schema = RecordSchema("NonlinearResponse", "function", "degree", "variance", "learn_variance")
    link_name = "g_inverse"

    function: ResponseFunction | str | None = None
    degree: int | None = None
    variance: float = np.nan
    learn_variance: bool = False

    def __post_init__(self) -> None:
        function, degree = self.function, self.degree
        if isinstance(function, str) and function not in RESPONSE_FUNCTIONS:
            raise ValueError(
                f"function must be a callable or one of {', '.join(RESPONSE_FUNCTIONS)}, not "
                f"{function!r}.{suggest_name(function, RESPONSE_FUNCTIONS)}"
            )
        if degree is None and not (isinstance(function, str) or callable(function)):
            raise ValueError("NonlinearResponse needs a function, or a degree to learn one.")
        if degree is not None and not isinstance(function, PolynomialResponse | None):
            raise ValueError("NonlinearResponse takes a function or a degree, and not both.")
        if degree is not None and not (isinstance(degree, Integral) and 1 <= degree <= _MAX_DEGREE):
            raise ValueError(f"degree must be an integer from 1 to {_MAX_DEGREE}, not {degree!r}.")
        if not isinstance(self.variance, Real) or self.variance <= 0 or self.variance == np.inf:
            raise ValueError(f"variance must be a positive, finite number, not {self.variance!r}.")

    def format_description(self) -> str:
        name = getattr(self.function, "__name__", self.function)
        response = f"a learned polynomial of degree {self.degree}" if self.degree else name
        return f"Gaussian, of standard deviation {self.variance**0.5:.3g}, added to {response}"

    def compute_response(self, fitted: Floats) -> Floats:
        """g, known or learned, at each fitted value."""
        response = self._call_function(np.asarray(fitted, dtype=float))
        if np.isnan(response).any():
            raise ValueError(
                "The response function must be defined for every real number, and at "
                f"{np.asarray(fitted)[np.isnan(response)][0]:g} it is NaN."
            )
        return response

    def compute_log_density(self, y: Floats, fitted: Floats) -> Floats:
        residual = y - self.compute_response(fitted)
        return -0.5 * (residual**2 / self.variance + np.log(2 * np.pi * self.variance))

    def compute_predictive_moments(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        moments = self._integrate(0.0, mean, variance, np.inf)
        return moments.response_mean, np.sqrt(moments.response_variance + self.variance)

    def compute_interval(
        self, mean: Floats, variance: Floats, level: float | Floats
    ) -> tuple[Floats, Floats]:
        """The response's own quantiles, each widened by the noise's in quadrature."""
        quantile = ndtri((1 + level) / 2)
        spread, noise = quantile * np.sqrt(variance), quantile * np.sqrt(self.variance)
        median = self.compute_response(mean)
        ends = np.array([self.compute_response(mean + sign * spread) for sign in (-1, 1)]) - median
        below, above = np.minimum(ends.min(axis=0), 0), np.maximum(ends.max(axis=0), 0)
        return median - np.hypot(below, noise), median + np.hypot(above, noise)

    def compute_moments(self, y: Floats, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        moments = self._integrate(y, mean, variance, self._get_noise_variance(y))
        return moments.mean, moments.variance

    def draw_target(self, fitted: Floats, rng: np.random.Generator) -> Floats:
        return rng.normal(self.compute_response(fitted), np.sqrt(self.variance))

    def validate_target(self, y: Floats, count: Floats) -> None:
        if not np.ptp(y[count > 0]):
            raise ValueError("NonlinearResponse needs a target that is not constant.")

    def compute_working_target(self, y: Floats, count: Floats, offset: Floats | float) -> Floats:
        """Of the fitted values whose response is near a row's target, the one nearest to it."""
        sample = merge_blocks(y, max_rows=_MAX_QUANTILE_ROWS)
        return map_rows(np.interp, y, *reduce_rows(self._invert_response, *sample)) - offset

    def _invert_response(self, y: Floats) -> tuple[Floats, Floats]:
        """Quantiles of ``y``, and the working target of each."""
        knots = np.unique(np.quantile(y, np.linspace(0, 1, 129), method="nearest"))[:, None]
        magnitudes = np.geomspace(1e-12, 1e12, 4000)
        candidates = np.concatenate([-magnitudes, knots[:, 0], magnitudes])
        error = np.nan_to_num(np.abs(self._call_function(candidates) - knots), nan=np.inf)
        is_near = error <= error.min(axis=1, keepdims=True) + 0.02 * y.std()
        distance = np.where(is_near, np.abs(candidates - knots), np.inf)
        # No coefficients could then fit as well as a constant does.
        if np.mean(np.interp(y, knots[:, 0], error.min(axis=1)) ** 2) >= y.var():
            raise ValueError(
                f"The targets, from {y.min():g} to {y.max():g}, are outside the range of the "
                f"response function {self.function!r}."
            )
        return knots[:, 0], candidates[distance.argmin(axis=1)]

    def initialize_parameters(self, y: Floats) -> Self:
        learn_variance = bool(self.learn_variance or np.isnan(self.variance))
        return replace(self, variance=self._get_noise_variance(y), learn_variance=learn_variance)

    def learn_parameters(self, cavity: RowCavity, learn_variance: bool) -> Self:
        """One step toward the noise variance and the g of greatest leave-one-out likelihood."""
        learned = self.initialize_parameters(cavity.y)
        variance = learned.variance
        if self.degree:
            sample = RowCavity(*merge_blocks(*cavity, max_rows=_MAX_LEARNING_ROWS))
            arguments = self.get_function(), self.degree, sample, variance
            function = reduce_rows(update_polynomial, *arguments)
            learned = replace(learned, function=function)
        if learned.learn_variance:
            squares, information = reduce_rows(learned._sum_noise_statistics, cavity)
            # This has EM's fixed point, and is not slowed by rows that say little about the noise.
            factor = squares / variance / (information + 1e-9)
            variance *= np.clip(factor, 1 / _MAX_NOISE_STEP, _MAX_NOISE_STEP)
            learned = replace(learned, variance=float(max(variance, _MIN_NOISE * cavity.y.var())))
        return learned

    def get_function(self) -> ResponseFunction:
        """g as a callable. Learning starts from the identity."""
        if isinstance(self.function, str):
            return RESPONSE_FUNCTIONS[self.function]()
        return np.positive if self.function is None else self.function

    def _call_function(self, fitted: Floats) -> Floats:
        with np.errstate(all="ignore"):  # an overflow is clipped, and the callers handle NaN
            response = np.asarray(self.get_function()(fitted), dtype=float)
        if response.shape != fitted.shape:
            raise ValueError(
                "The response function must act on each element of an array: for shape "
                f"{fitted.shape} it returned shape {response.shape}."
            )
        return np.clip(response, -_MAX_RESPONSE, _MAX_RESPONSE)

    def _sum_noise_statistics(self, cavity: RowCavity) -> tuple[Floats, Floats]:
        """The sum of squared residuals, and the rows' information about the noise variance."""
        moments = self._integrate(cavity.y, cavity.mean, cavity.total_variance, self.variance)
        information = np.maximum(1 - moments.response_variance / self.variance, 0)
        squares = (cavity.y - moments.response_mean) ** 2
        return cavity.frequency @ squares, cavity.frequency @ information

    def _get_noise_variance(self, y: Floats) -> float:
        return _INITIAL_NOISE * float(y.var()) if np.isnan(self.variance) else self.variance

    def _integrate(
        self, y: Floats | float, mean: Floats, variance: Floats, noise_variance: float
    ) -> TiltedMoments:
        lattice = getattr(self.get_function(), "lattice", (0.0, 1.0))
        return integrate_response(self.compute_response, y, mean, variance, noise_variance, lattice)
