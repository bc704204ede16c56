"""The Gibbs sampler as a PyMC step method, for the variables behind one mean function."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.step_methods.compound import BlockedStep, StepMethodState
from pytensor.graph import ancestors, graph_replace
from scipy.special import expit, logit

from polyamp.arrays import Floats
from polyamp.reference.specification import Specification
from polyamp.sampling.chain import Chain, Moves, Target
from polyamp.sampling.latent import LatentModel, LatentRows, StudentTRows
from polyamp.sampling.sampler import choose_moves, needs_collapsed_moves

type Point = dict[str, Any]

_UNSUPPORTED = (
    "The Gibbs step needs independent terms, and mu plus any offset as the mean of one observed "
    "Normal or StudentT, on which nothing else depends. {} Without step=, PyMC's own samplers "
    "take any model."
)


class _GaussianRows(NamedTuple):
    """Rows that need no latent variables, but whose targets and weights change between steps."""

    rows: LatentRows

    def draw_latent(
        self, fitted: Floats, noise: float, previous: LatentRows | None, rng: np.random.Generator
    ) -> LatentRows:
        return self.rows


class GibbsStep(BlockedStep):
    """One sweep over the coefficients, the intercept and any group hyperparameters.

    The offset and the noise are read from the model's own graph at each step, so the conditionals
    are those of the model, whatever samples its other variables.
    """

    name = "polyamp_gibbs"
    stats_dtypes_shapes: ClassVar[dict] = {"n_terms": (np.int64, [])}  # type: ignore[misc]
    _state_class = StepMethodState

    def __init__(self, *, mean: Any, model: pm.Model, blocked: bool = True) -> None:
        if not hasattr(mean.tag, "specification"):
            raise ValueError("Pass the result of add_mean_function, or build_model(...)['mu'].")
        self.specification: Specification = mean.tag.specification
        if self.specification.coupling:
            raise ValueError(_UNSUPPORTED.format("Here the prior couples them."))
        variables = mean.tag.variables
        self._evaluate_rows = _compile_rows(model, mean, variables)
        self.vars = [model.rvs_to_values[variable] for variable in variables]
        specification, live_terms = self.specification, self.specification.live_terms
        self._columns = specification.observations.compute_columns(live_terms)
        moments = specification.compute_moments(live_terms)
        weight, variance = specification.live_mixture
        self._target = Target(moments, weight, variance, noise_variance=1.0)
        self._moves = Moves(False, np.ones(len(live_terms)))
        if needs_collapsed_moves(moments.gram):
            self._moves = choose_moves(True, np.zeros(len(live_terms)))
        self.setup_chain(np.random.default_rng(), 0, 0)

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        """Start a chain. All of its state is then in the points that it is given."""
        super().setup_chain(rng, tune, draws)
        self._chain = Chain(self._target, self.rng)

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        """The point after one sweep, and its number of nonzero terms."""
        specification, chain = self.specification, self._chain
        live_terms, hyperprior = specification.live_terms, specification.hyperprior
        component, slab, intercept, *hyperparameters = (point[value.name] for value in self.vars)
        if hyperprior:
            hyperprior.set_values(chain, expit(hyperparameters[0]), np.exp(hyperparameters[1]))
        chain.target = self._target._replace(latent=self._build_latent_model(point))
        component = component[live_terms]
        chain.set_state(component, slab[live_terms] * self._get_scale(component), float(intercept))
        chain.record_draws(self._moves, 1, np.ones(1), chain.allocate_trace(1))
        if hyperprior:
            hyperprior.update_chain(chain)
            inclusion, factor = chain.hyperparameters.values()
            hyperparameters = [logit(inclusion), np.log(factor)]
        slab, is_active = self.rng.standard_normal(len(slab)), chain.component > 0
        scale = self._get_scale(chain.component)
        slab[live_terms[is_active]] = chain.coef[is_active] / scale[is_active]
        component = specification.expand_terms(chain.component)
        values = zip(self.vars, [component, slab, chain.intercept, *hyperparameters], strict=True)
        updated = {variable.name: np.array(value, variable.dtype) for variable, value in values}
        return point | updated, [{"n_terms": is_active.sum()}]

    def _get_scale(self, component: Any) -> Floats:
        return np.sqrt(self._chain.variance[component, np.arange(len(component))])

    def _build_latent_model(self, point: Point) -> LatentModel:
        """The rows given the model's other variables, with a noise variance of 1."""
        y, offset, probed_offset, intercept_weight, sigma, *nu = self._evaluate_rows(point)
        if not np.allclose(offset, probed_offset, rtol=1e-9, atol=1e-9):
            raise ValueError(_UNSUPPORTED.format("Here the mean is another function of mu."))
        frequency, precision = self.specification.observations.frequency, sigma**-2.0
        likelihood: Any = _GaussianRows(LatentRows(y - offset, frequency * precision, np.zeros(())))
        if nu:
            likelihood = StudentTRows(y - offset, frequency, precision, *nu)
        return LatentModel(likelihood, self._columns, float(intercept_weight))


def _compile_rows(model: pm.Model, mean: Any, variables: list[Any]) -> Any:
    """A function from a point to what `GibbsStep._build_latent_model` unpacks."""

    def depends_on_variables(*outputs: Any) -> bool:
        return not set(variables).isdisjoint(ancestors(outputs))

    others = [factor for factor in model.basic_RVs + model.potentials if factor not in variables]
    others = [factor for factor in others if not hasattr(factor.tag, "holds_frequencies")]
    factors = [factor for factor in others if depends_on_variables(factor)]
    observed = factors[0] if len(factors) == 1 and factors[0] in model.observed_RVs else None
    if observed is None or not isinstance(observed.owner.op, pm.Normal | pm.StudentT):
        names = [factor.name for factor in factors]
        raise ValueError(_UNSUPPORTED.format(f"Here the terms enter {names}."))
    *nu, location, sigma = observed.owner.op.dist_params(observed.owner)
    data = mean.tag.specification.observations
    # The offset is the same at two unrelated values of mu only if mu is simply added to it.
    probes = np.zeros(len(data.y)), np.random.default_rng(0).standard_normal(len(data.y))
    offsets = [graph_replace(location, {mean: pt.as_tensor(p)}, strict=False) - p for p in probes]
    if depends_on_variables(*offsets, sigma, *nu) or not set(variables) <= set(model.free_RVs):
        raise ValueError(_UNSUPPORTED.format("Here the terms also enter in another way."))
    outputs = [model.rvs_to_values[observed], *offsets, mean.tag.intercept_precision, sigma, *nu]
    return model.compile_fn(
        model.replace_rvs_by_values(list(map(pt.as_tensor, outputs))),
        inputs=model.value_vars,
        on_unused_input="ignore",
        mode="FAST_COMPILE",
    )
