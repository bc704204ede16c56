"""EP on a working set, for problems that are both large and correlated.

A round drops improbable terms, adds those that correlate with the residual, and takes a few EP
steps. When the noise estimate stops falling, the set is fixed and EP runs to convergence.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from polyamp.arrays import Floats, Ints
from polyamp.posterior.covariance import PosteriorCovariance
from polyamp.priors.mixture import TermPosterior
from polyamp.solvers.base import LearningOptions, Solver, SolverState
from polyamp.solvers.ep import EP, count_step_flops
from polyamp.solvers.linear import PrimalSystem

_SIZE_RANGE = (1200, 6000)  # of the limit on the set: from a cheap step to about 1 GB
_MIN_ADDED = 300  # terms a round; fewer would not pay for the pass over the rows
_ADDED_PER_ACCEPTED = 3  # lets the set grow geometrically while new terms prove nonzero
_STEPS_PER_ROUND = 3  # enough to tell which of the new terms are nonzero
_MIN_INCLUSION = 0.02  # below it, a term adds little to the posterior mean
_MAX_STALLED_ROUNDS = 2  # one round can stall by swapping correlated terms
_MAX_ROUNDS = 100  # leaves most of max_iter for the final iterations
_PROBE_COUNT = 4  # each costs a pass over the rows in every round


class WorkingSetState(NamedTuple):
    """The set, EP on it, and the counters that end the search."""

    members: Ints
    ep: EP
    ep_state: SolverState[Any]
    round_count: int
    stall_count: int
    added_count: int
    final_options: LearningOptions | None
    """The options under which the set was fixed, if it was."""


type State = SolverState[WorkingSetState]


class WorkingSetEP(Solver[WorkingSetState]):
    """Terms outside the set are estimated as zero, so a dense signal needs a large set."""

    name = EP.name
    requires_independent_features = False
    supports_dense_prior = False
    max_damping = EP.max_damping
    max_iter = EP.max_iter
    max_terms_per_row: ClassVar[float] = np.inf

    def run_step(self, state: State, options: LearningOptions, damping: float) -> State:
        old = state.internal
        if old is not None and old.final_options == options:
            new = old._replace(ep_state=old.ep.run_step(old.ep_state, options, damping))
            return self._merge_states(state, new)
        round_count, stall_count = (0, 0) if old is None else (old.round_count, old.stall_count)
        is_final = old is not None and old.final_options is None
        is_final = is_final and stall_count >= _MAX_STALLED_ROUNDS
        is_final = is_final or round_count >= _MAX_ROUNDS or self.reached_size_limit
        if not is_final:
            state = self._update_outside_cavities(state)
        retained = self._select_retained(state)
        added = self._select_added(state, retained, is_final)
        members = np.concatenate([retained, added])
        gram, target = self._update_gram(old, retained, added), self.design.target
        system = PrimalSystem(gram, self.design.correlation[members], float(target @ target))
        ep = EP(self.design, self.metadata.select_terms(members), self.seed, system)
        ep_state: SolverState[Any] = replace(
            state,
            mean=state.mean[members],
            cavity_mean=state.cavity_mean[members],
            cavity_variance=np.asarray(state.cavity_variance)[members],
            posterior=TermPosterior(*(array[..., members] for array in state.posterior)),
            internal=None,
        )
        for _ in range(1 if is_final else _STEPS_PER_ROUND):
            ep_state = ep.run_step(ep_state, options, 0.9)
        before, after = (self._estimate_noise(each, options) for each in (state, ep_state))
        stall_count = 0 if after < 0.99 * before else stall_count + 1
        final_options = options if is_final else None
        new = WorkingSetState(
            members, ep, ep_state, round_count + 1, stall_count, len(added), final_options
        )
        return replace(self._merge_states(state, new), prediction_change=np.inf, coef_change=np.inf)

    def compute_covariance(self, state: State) -> PosteriorCovariance:
        assert state.internal is not None
        members, ep, ep_state, *_ = state.internal
        diagonal = state.posterior.variance.copy()
        diagonal[members] = 0
        return replace(ep.compute_covariance(ep_state), diagonal=diagonal, block=members)

    @cached_property
    def _max_size(self) -> int:
        """The size at which a step on the set costs about as much as one on all terms."""
        size = count_step_flops(self.design.n + 1, len(self.design)) ** (1 / 3)
        size = min(size, self.max_terms_per_row * self.design.n)
        return int(np.clip(size, *_SIZE_RANGE))

    @cached_property
    def _probes(self) -> list[Floats]:
        """AᵀA times random signs."""
        rng = np.random.default_rng(self.seed)
        signs = rng.choice([-1.0, 1.0], (_PROBE_COUNT, len(self.design)))
        return [self.design.apply_gram(row) for row in signs]

    def _estimate_noise(self, state: SolverState[Any], options: LearningOptions) -> float:
        residual_dof = max(self.design.n - state.dof, 1e-3)
        return max(state.rss / residual_dof, 1e-3 * options.min_noise_variance)

    def _update_outside_cavities(self, state: State) -> State:
        gradient, _ = self.design.compute_residual(state.mean)
        unexplained, is_member = self._estimate_unexplained_fraction(state), state.mean != 0
        mean = np.where(is_member, state.cavity_mean, gradient / unexplained)
        variance = np.where(is_member, state.cavity_variance, state.noise_variance / unexplained)
        posterior = state.prior.compute_posterior(self.metadata, mean, variance)
        return replace(state, cavity_mean=mean, cavity_variance=variance, posterior=posterior)

    def _estimate_unexplained_fraction(self, state: State) -> Floats | float:
        """The fraction of each column that the members leave unexplained.

        The residual hardly correlates with a term that is collinear with a member, however much
        better that term would fit. The residuals of random targets identify those terms.
        """
        typical = max(1 - state.dof / self.design.n, 0.05)
        if state.internal is None:
            return typical
        members, _, ep_state, *_ = state.internal
        assert ep_state.internal is not None
        inverse = ep_state.internal.gaussian.factor
        coef, before, after = np.zeros((3, len(self.design)))
        for probe in self._probes:
            coef[members] = (inverse @ probe[members]) @ inverse
            before += probe**2
            after += (probe - self.design.apply_gram(coef)) ** 2
        ratio = np.sqrt(after / np.mean(before))
        return typical * np.clip(ratio / np.median(ratio), 0.01, 1)

    def _select_retained(self, state: State) -> Ints:
        inclusion, max_count = state.posterior.inclusion, int(0.8 * self._max_size)
        retained = np.flatnonzero((state.mean != 0) & (inclusion > _MIN_INCLUSION))
        self.reached_size_limit = self.reached_size_limit or len(retained) > max_count
        return np.sort(retained[np.argsort(-inclusion[retained], kind="stable")[:max_count]])

    def _select_added(self, state: State, retained: Ints, is_final: bool) -> Ints:
        """The outside terms that would explain most."""
        count, old = _MIN_ADDED, state.internal
        if is_final:
            count = int(not len(retained))
        elif old is not None and old.added_count:
            accepted = old.ep_state.posterior.inclusion[-old.added_count :].sum()
            count = max(count, min(int(_ADDED_PER_ACCEPTED * accepted), len(retained)))
        gain = state.posterior.mean**2 / state.cavity_variance
        gain[self.metadata.always_included] = np.inf
        gain[retained] = -1
        capacity = min(self._max_size, len(gain)) - len(retained)
        count = min(count + int(np.isinf(gain).sum()), capacity)
        return np.sort(np.argpartition(-gain, count - 1)[:count])

    def _update_gram(self, old: WorkingSetState | None, retained: Ints, added: Ints) -> Floats:
        """The Gram matrix of the next set, reusing the last one's."""
        if old is None or not len(retained):
            return self.design.compute_gram_blocks(np.concatenate([retained, added]), added[:0])[0]
        position = np.empty(len(self.design), dtype=np.intp)
        position[old.members] = np.arange(len(old.members))
        known = old.ep.system.gram.T[np.ix_(position[retained], position[retained])]  # type: ignore[attr-defined]
        if not len(added):
            return known.T
        own, cross = self.design.compute_gram_blocks(added, retained)
        return np.block([[known, cross.T], [cross, own]]).T

    def _merge_states(self, state: State, internal: WorkingSetState) -> State:
        """The state of all terms, with the members' entries taken from EP."""
        ep_state = internal.ep_state

        def insert_members(values: Floats | float, member_values: Floats | float) -> Floats:
            values = np.array(values)
            values[..., internal.members] = member_values
            return values

        posterior = map(insert_members, state.posterior, ep_state.posterior, strict=True)
        return replace(
            ep_state,
            mean=insert_members(np.zeros(len(self.design)), ep_state.mean),
            cavity_mean=insert_members(state.cavity_mean, ep_state.cavity_mean),
            cavity_variance=insert_members(state.cavity_variance, ep_state.cavity_variance),
            posterior=TermPosterior(*posterior),
            internal=internal,
        )


class SmallWorkingSetEP(WorkingSetEP):
    """For collinear terms, where a set that outgrows the rows adds cost and no new direction."""

    max_terms_per_row = 0.8
