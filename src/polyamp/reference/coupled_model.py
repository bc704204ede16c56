"""The PyMC variables of a prior that couples the terms' components."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from polyamp.reference.specification import Specification


def add_coupled_components(specification: Specification) -> Any:
    """Add the indicators to the current model, and return each term's component."""
    weight, block_index = specification.mixture.weight, specification.block_index
    if block_index is not None:
        _, first_terms = np.unique(block_index, return_index=True)
        by_block = pm.Categorical("effect_component", weight.T[first_terms], dims="effect")
        component = pm.Deterministic("component", by_block[block_index], dims="term")
    elif len(weight) == 2:
        component = pm.Bernoulli("included", weight[1], dims="term")
        _add_chain_potential(specification, component)
        return component
    else:
        component = pm.Categorical("component", weight.T, dims="term")
        _add_chain_potential(specification, component)
    pm.Deterministic("included", (component > 0).astype("int8"), dims="term")
    return component


def _add_chain_potential(specification: Specification, component: Any) -> None:
    """The ratio of the chain's probability to that of independent components."""
    assert specification.coupling is not None
    order, correlation = specification.coupling
    terms, correlation = specification.live_terms[order], correlation[1:]
    previous, current = component[terms[:-1]], component[terms[1:]]
    marginal = pt.as_tensor(specification.mixture.weight)[current, terms[1:]]
    ratio = correlation * pt.eq(previous, current) / pt.maximum(marginal, 1e-300) + 1 - correlation
    pm.Potential("markov_chain", pt.log(ratio).sum())
