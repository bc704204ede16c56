"""PyMC's distribution for each likelihood that has a link. To add one, add a case."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from numpy.polynomial import legendre

from polyamp.likelihoods import (
    Likelihood,
    Logit,
    NegativeBinomial,
    NonlinearResponse,
    Poisson,
    Probit,
)
from polyamp.likelihoods.response_functions import (
    Clipping,
    OneBit,
    PolynomialResponse,
    Quantization,
    ResponseFunction,
    Saturation,
)


class Family(NamedTuple):
    """A PyMC distribution, its arguments, and the factor on its log density."""

    distribution: Any
    parameters: dict[str, Any]
    power: float = 1.0


def get_family(likelihood: Likelihood, fitted: Any) -> Family:
    """The distribution of the targets, for a tensor of fitted values."""
    match likelihood:
        case Logit():
            return Family(pm.Bernoulli, {"logit_p": fitted})
        case Probit():  # log odds, since the probability itself rounds to 1
            upper, lower = (pm.logcdf(pm.Normal.dist(), sign * fitted) for sign in (1, -1))
            return Family(pm.Bernoulli, {"logit_p": upper - lower})
        case Poisson():
            return Family(pm.Poisson, {"mu": pm.math.exp(fitted)}, 1 / likelihood.dispersion)
        case NegativeBinomial():
            parameters = {"mu": pm.math.exp(fitted), "alpha": likelihood.shape}
            return Family(pm.NegativeBinomial, parameters)
        case NonlinearResponse():
            mean = _apply_response(likelihood.get_function(), fitted)
            return Family(pm.Normal, {"mu": mean, "sigma": np.sqrt(likelihood.variance)})
    raise ValueError(
        f"PyMC has no distribution for {type(likelihood).__name__}. reference.sample needs none."
    )


def _apply_response(function: ResponseFunction, fitted: Any) -> Any:
    """A response function of a tensor."""
    match function:
        case Saturation(limit, gain):
            return limit * pm.math.tanh(gain * fitted / limit)
        case Clipping(lower, upper):
            return pm.math.clip(fitted, lower, upper)
        case Quantization(step):
            return step * pm.math.round(fitted / step)
        case OneBit():
            return pm.math.switch(fitted < 0, -1.0, 1.0)
        case PolynomialResponse(coefficients, (lower, upper)):
            mapped = (2 * fitted - lower - upper) / (upper - lower)
            inside = pm.math.clip(mapped, -1, 1)
            series = sum(c * inside**k for k, c in enumerate(legendre.leg2poly(coefficients)))
            return series + (mapped - inside) * pm.math.switch(mapped < 0, *function.end_slopes)
    try:
        return function(fitted)
    except (TypeError, ValueError, AttributeError, NotImplementedError) as error:
        raise ValueError(
            f"The response function {function!r} does not accept a PyTensor tensor, so there is no "
            "PyMC model. reference.sample needs none."
        ) from error
