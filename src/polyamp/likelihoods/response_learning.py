"""Learn a polynomial response function from the rows' cavities."""

from itertools import product

import numpy as np
from scipy.special import roots_hermitenorm

from polyamp.likelihoods.base import RowCavity
from polyamp.likelihoods.response_functions import PolynomialResponse, ResponseFunction

_NODES, _WEIGHTS = roots_hermitenorm(7)
_WEIGHTS /= _WEIGHTS.sum()
_DOMAIN_STEP = 0.04  # of the domain's width
# In chi-square. For less, the domain or the coefficients stay, so that the iteration converges.
_MIN_GAIN, _MIN_STEP = 1.0, 0.2


def update_polynomial(
    function: ResponseFunction, degree: int, cavity: RowCavity, noise_variance: float
) -> PolynomialResponse:
    """A damped step from ``function``, so that g's mean over each cavity predicts the target.

    Cavities don't depend on their own row's noise, so this regression is unbiased. EM has the same
    aim, but barely moves where the noise is narrower than the cavities. The ends of the domain are
    learned too: a polynomial over all the rows could not stay flat where a response saturates.
    """
    spread = np.sqrt(cavity.total_variance)
    nodes = cavity.mean[:, None] + spread[:, None] * _NODES
    response = function(nodes)
    expected = response @ _WEIGHTS
    variance = noise_variance + (response - expected[:, None]) ** 2 @ _WEIGHTS
    root_precision = np.sqrt(cavity.frequency / variance)
    # The coefficients learn the offset and the scale of z. If g did too, the two would drift.
    slope = root_precision * (response @ (_NODES * _WEIGHTS)) / spread
    gauge = np.column_stack([slope, slope * (cavity.mean - cavity.mean.mean())])
    residual = root_precision * (cavity.y - expected)
    residual -= gauge @ np.linalg.lstsq(gauge, residual)[0]
    # Further rows hold g near its old values at the nodes, which halves the step.
    node_weight = np.outer(root_precision, np.sqrt(_WEIGHTS)).ravel()
    target = np.concatenate([root_precision * expected + residual, node_weight * response.ravel()])

    def fit_series(domain: tuple[float, float]) -> tuple[float, PolynomialResponse]:
        columns = PolynomialResponse.compute_columns(nodes, degree, domain)
        matrix = np.vstack(
            [
                root_precision[:, None] * (_WEIGHTS @ columns),
                node_weight[:, None] * columns.reshape(-1, degree + 1),
            ]
        )
        coefficients = np.linalg.lstsq(matrix, target)[0]
        error = float(np.sum((target - matrix @ coefficients) ** 2))
        return error, PolynomialResponse(tuple(coefficients.tolist()), domain)

    lower, upper = getattr(function, "domain", None) or np.quantile(nodes, [0.05, 0.95]).tolist()
    least_error, best = fit_series((lower, upper))
    if isinstance(function, PolynomialResponse) and least_error > residual @ residual - _MIN_STEP:
        best = function
    least_error -= _MIN_GAIN
    step = _DOMAIN_STEP * (upper - lower)
    for lower_step, upper_step in product((-step, step), repeat=2):
        if (candidate := fit_series((lower + lower_step, upper + upper_step)))[0] < least_error:
            least_error, best = candidate
    return best
