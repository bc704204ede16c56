"""The Markov prior: nonzero coefficients come in runs of neighbouring features."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from polyamp.bases import MonomialBasis
from polyamp.priors.groups import iterate_values, select_values
from polyamp.priors.learning import SufficientStatistics
from polyamp.priors.metadata import TermMetadata
from polyamp.priors.mixture import Coupling
from polyamp.priors.spike_slab import SpikeSlab
from polyamp.schema import RecordSchema

_INITIAL_CORRELATION = 0.8  # runs of about five; learning lowers it far faster than it raises it
_CHANCE_CORRELATION = 0.4  # learned on independent supports of 20 or more terms, it stays below
_MAX_CORRELATION = 0.999  # runs of a thousand
_PSEUDO_SWITCHES = 1.0  # the hyperprior's weight, in switches of an independent support


@dataclass(frozen=True)
class Markov(SpikeSlab):
    """A spike and slab whose support is a stationary Markov chain over the features, in order.

    The linear terms form one chain, the squares another, and so on for each power. Products of
    different features have no order, and are independent as under `SpikeSlab`.

    Parameters
    ----------
    inclusion, variance : floats or mappings, as in `SpikeSlab`
    correlation : float, or mapping from group name to float
        Between the inclusion of neighbouring features, in [0, 1). The mean length of a run of
        nonzero terms is ``1 / ((1 - correlation) * (1 - inclusion))``.
    """

    schema = RecordSchema("Markov", "inclusion", "variance", "correlation", frame="scaling")
    couples_terms = True

    correlation: Any = _INITIAL_CORRELATION

    def __post_init__(self) -> None:
        super().__post_init__()
        for label, value in iterate_values(self.correlation, "correlation"):
            if not isinstance(value, Real) or not 0 <= float(value) < 1:
                raise ValueError(f"{label} must be a number in [0, 1), not {value!r}.")
        # Without correlation this is a spike and slab, under which equal columns are merged.
        object.__setattr__(self, "couples_terms", self.correlation != 0)

    @property
    def has_runs(self) -> bool:
        """Whether some group's correlation is more than a learned one reaches by chance."""
        return any(value > _CHANCE_CORRELATION for _, value in iterate_values(self.correlation, ""))

    def build_coupling(self, metadata: TermMetadata) -> Coupling:
        """A term that is kept, dropped or not in ``metadata`` is a state that is not observed."""
        basis = metadata.basis
        if not isinstance(basis, MonomialBasis):
            raise ValueError(f"prior='markov' needs basis='monomial', not {type(basis).__name__}.")
        factors = basis.factors[metadata.index]
        feature = factors[:, 0]
        is_power = ((factors == feature[:, None]) | (factors == basis.n_features)).all(axis=1)
        order = np.flatnonzero(is_power & ~metadata.always_included & (metadata.variance_scale > 0))
        order = order[np.lexsort((feature[order], metadata.group[order]))]
        group, distance = metadata.group[order], np.abs(np.diff(feature[order], prepend=0))
        by_group = np.array(select_values(self.correlation, metadata.group_names, "correlation"))
        return Coupling(order, by_group[group] ** distance * (np.diff(group, prepend=-1.0) == 0))

    def update_hyperparameters(self, statistics: SufficientStatistics) -> Self:
        """The correlation is set so that the prior expects as many switches as the posterior."""
        from polyamp.priors.coupling import run_forward_backward  # Numba is slow to import

        metadata = statistics.metadata
        names, coupling = metadata.group_names, self.build_coupling(metadata)
        cavity = statistics.cavity_mean, statistics.cavity_variance
        _, switch = run_forward_backward(self.build_mixture(metadata), coupling, *cavity)
        group = metadata.group[coupling.order]
        is_neighbor = np.diff(metadata.basis.factors[metadata.index[coupling.order], 0]) == 1
        is_neighbor &= np.diff(group) == 0
        link_count, nonzero_count, switch_count = (
            np.bincount(group[1:], is_neighbor * values[1:], len(names))
            for values in (
                np.ones(len(group)),
                statistics.posterior.inclusion[coupling.order],
                switch,
            )
        )
        independent_count = 2 * nonzero_count * (1 - nonzero_count / np.maximum(link_count, 1))
        ratio = (switch_count + _PSEUDO_SWITCHES) / (independent_count + _PSEUDO_SWITCHES)
        correlation = metadata.label_groups(np.clip(1 - ratio, 0, _MAX_CORRELATION))
        return replace(super().update_hyperparameters(statistics), correlation=correlation)
