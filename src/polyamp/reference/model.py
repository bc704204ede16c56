"""The posterior as a PyMC model, whose free variables are those that `sample` returns."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.graph import Op
from pytensor.link.numba.dispatch import numba_funcify

from polyamp.arrays import Floats
from polyamp.reference.coupled_model import add_coupled_components
from polyamp.reference.families import get_family
from polyamp.reference.observations import Observations
from polyamp.reference.specification import Specification
from polyamp.sampling.hyperpriors import FACTOR_SHAPE


def build_pymc_model(specification: Specification) -> pm.Model:
    """A model of its own, which never joins an enclosing one."""
    data = specification.observations
    with pm.Model(coords=specification.get_coords(), model=None) as model:
        for name, (dims, value) in specification.get_constant_data().items():
            pm.Data(name, value, dims=dims or None)
        noise = data.noise_variance
        if specification.hyperprior and data.likelihood is None:
            noise = pm.InverseGamma("noise_variance", FACTOR_SHAPE, FACTOR_SHAPE * noise)
        mean = add_terms(specification, noise)
        if data.likelihood is not None:
            family, parameters, power = get_family(data.likelihood, mean + data.offset)
        else:
            family, power = pm.Normal, 1.0
            parameters = {"mu": mean, "sigma": (noise / data.precision) ** 0.5}
        if np.isfinite(data.noise_df):
            family, parameters["nu"] = pm.StudentT, data.noise_df
        family("y", **parameters, observed=data.y, dims="row")
        if (power * data.frequency != 1).any():
            log_density = pm.logp(family.dist(**parameters), data.y)
            repeats = pm.Potential("repeats", (power * data.frequency - 1) * log_density)
            if power == 1:
                repeats.tag.holds_frequencies = True  # the step method accounts for it
    return model


def add_terms(specification: Specification, noise_variance: Any) -> Any:
    """Add the coefficients and the intercept to the current model, and return ``mu``."""
    data = specification.observations
    weight, scale, *hyperparameters = _add_hyperparameters(specification)
    if specification.coupling:
        component = add_coupled_components(specification)
    elif len(specification.mixture.weight) == 2:
        component = pm.Bernoulli("included", weight[1], dims="term")
    else:
        component = pm.Categorical("component", weight.T, dims="term")
        pm.Deterministic("included", (component > 0).astype("int8"), dims="term")
    coef = pm.CustomDist(
        "centered_coef",
        scale[component, np.arange(len(data.basis))],
        dist=lambda scale, size: pm.Normal.dist(0, scale, size=size),
        logp=_compute_coef_logp,
        default_transform=_SlabTransform(),
        dims="term",
    )
    intercept_precision = specification.intercept_weight / noise_variance
    if specification.intercept_weight:
        intercept = pm.Normal("centered_intercept", sigma=intercept_precision**-0.5)
    else:  # a flat prior has no draws, so forward sampling takes the target's mean and variance
        intercept = pm.CustomDist(
            "centered_intercept",
            dist=lambda size: pm.Normal.dist(data.y.mean(), data.y.std(), size=size),
            logp=lambda value: pt.zeros_like(value),
        )
    if data.basis.is_polynomial:
        raw: Any = _LinearMap(lambda both: np.append(*data.convert_to_raw(both[:-1], both[-1])))(
            pt.concatenate([coef, intercept[None]])
        )
        pm.Deterministic("coef", raw[:-1], dims="term")
        pm.Deterministic("intercept", raw[-1])
    mean = pm.Deterministic("mu", intercept + _build_design_map(data)(coef), dims="row")
    mean.tag.specification, mean.tag.intercept_precision = specification, intercept_precision
    mean.tag.variables = [component, coef, intercept, *hyperparameters]  # for the step method
    return mean


def _add_hyperparameters(specification: Specification) -> tuple[Any, ...]:
    """Weights and standard deviations of shape (components, terms), then any hyperparameters."""
    weight, variance = map(pt.as_tensor, specification.mixture)
    if prior := specification.hyperprior:
        inclusion = pm.Beta("group_inclusion", prior.alpha, prior.beta, dims="group")
        factor = pm.InverseGamma("variance_factor", FACTOR_SHAPE, FACTOR_SHAPE, dims="group")
        free, group = specification.live_terms[prior.free_terms], prior.group_index
        slabs = inclusion[group] * prior.slab_fractions
        weight = weight[:, free].set(pt.concatenate([1 - inclusion[group][None], slabs]))
        term_factor = pt.ones(variance.shape[1])[free].set(factor[group] ** 0.5)
        return weight, variance**0.5 * term_factor, inclusion, factor
    return weight, variance**0.5


def _compute_coef_logp(value: Any, scale: Any) -> Any:
    """A Gaussian's log density, or where ``scale`` is 0 that of a point mass at 0."""
    gaussian = pm.logp(pm.Normal.dist(0, pt.where(scale > 0, scale, 1)), value)
    return pt.where(scale > 0, gaussian, pt.where(pt.eq(value, 0), 0, -np.inf))


class _SlabTransform(Transform):
    """PyMC's samplers move a standard normal, and the coefficient is that times its scale.

    The normal is redundant under the spike, where its density stands in for the Jacobian. As a
    transformed value it is never stored, so a trace needs only the coefficients.
    """

    name = "slab"

    def forward(self, value: Any, size: Any, scale: Any, *rngs: Any) -> Any:
        return value / pt.where(scale > 0, scale, 1)

    def backward(self, value: Any, size: Any, scale: Any, *rngs: Any) -> Any:
        return value * scale

    def log_jac_det(self, value: Any, size: Any, scale: Any, *rngs: Any) -> Any:
        log_scale = pt.log(pt.where(scale > 0, scale, 1))
        return pt.where(scale > 0, log_scale, pm.logp(pm.Normal.dist(), value))


def _build_design_map(data: Observations) -> _LinearMap:
    """The product with the columns, which are never all in memory."""
    standardized = data.features / data.feature_scale
    term_scale = data.basis.get_term_scale(data.feature_scale)
    return _LinearMap(
        lambda coef: data.basis.evaluate_function(standardized, coef * term_scale),
        lambda values: sum(values[rows] @ block for rows, block in data.iterate_blocks()),
    )


class _LinearMap(Op):
    """A linear function of a vector, computed by NumPy. Its gradient needs the ``adjoint``."""

    itypes = otypes = (pt.dvector,)

    def __init__(self, forward: Callable[[Floats], Any], adjoint: Callable | None = None) -> None:
        self.forward, self.adjoint = forward, adjoint

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = self.forward(inputs[0])

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        if self.adjoint is None:
            raise NotImplementedError("Gradients are available for centered_coef, not for coef.")
        return [_LinearMap(self.adjoint, self.forward)(cotangents[0])]


@numba_funcify.register(_LinearMap)
def _compile_linear_map(op: _LinearMap, **options: Any) -> Any:
    """Call back into Python. PyTensor's own fallback does so too, but warns."""
    forward = op.forward

    @numba.njit
    def apply_map(vector: Floats) -> Floats:
        with numba.objmode(result="float64[:]"):
            result = forward(vector)
        return result

    return apply_map
