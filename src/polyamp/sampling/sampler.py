"""A run of several chains: annealing from the prior, the choice of moves and thinning, the draws.

Every choice rests on the data and the chains, never on a clock, so a seed fixes the draws on any
number of threads. An operation is roughly a nanosecond of one core.
"""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from polyamp.arrays import Floats
from polyamp.errors import TooLargeError
from polyamp.operators.threads import create_thread_pool, limit_blas_threads
from polyamp.sampling import mixing
from polyamp.sampling.chain import MAX_WINDOW_CYCLE, Chain, Moves, Target, Trace
from polyamp.sampling.coupling import list_blocks
from polyamp.sampling.kernels import WINDOW_TERMS
from polyamp.sampling.metropolis import MetropolisChain

MAX_SMALL_TERMS = 100  # up to here a collapsed sweep is cheap, and visits every term
MAX_COLLAPSED_TERMS = 1000  # nonzero at a time; a collapsed sweep costs their cube
_MAX_CORRELATION = 0.8  # of two columns; above it single-site sweeps can't be trusted
_ANNEALING_FRACTION = 0.6  # of the warm-up; the rest measures mixing
_MAX_MEASURABLE_TIME = 1 / 25  # the longest autocorrelation time that a pilot run sees, per draw
_MAX_SINGLE_SITE_SWEEPS = 16  # between draws; beyond it collapsed moves are cheaper
_MAX_RERUNS = 2
_MIN_FREQUENT_INCLUSION = 0.001  # a rarer term is all but never active in 5% of the draws
_MIN_SPARSE_DRAWS = 60 * MAX_WINDOW_CYCLE  # so that 5% of the draws span three cycles
_SCREENING_SWEEPS = 50  # visit each term a few times, to find the frequent terms
_FULL_SWEEPS = 8  # the same, where each sweep visits all terms
_MIN_DRAW_OPERATIONS = 4e4  # thinning up to this cost is not noticed
_MAX_DRAW_OPERATIONS = 1.6e7  # about a minute for 4 × 1,000 draws
_MIN_THREADED_OPERATIONS = 2e5  # a draw; below it threads mostly wait for the interpreter lock
_SEGMENT_DRAWS = 100  # between checks for an interrupt


class Samples(NamedTuple):
    """The result of `sample_posterior`.

    Attributes
    ----------
    trace : dict of arrays of shape (chains, draws, ...)
        ``component``, ``coef``, ``intercept`` and the hyperparameters.
    mean, inclusion : arrays of shape (chains, terms)
        Each chain's Rao-Blackwellised means and inclusion probabilities.
    row_statistic : array of shape (chains, rows)
        The mean of `LatentRows.statistic`, if the target has latent variables.
    is_mixed : bool
        Whether split R-hat is low. False for under 100 draws, which can't show it.
    collapsed : bool
    sweeps_per_draw, warm_up_sweeps : int
    """

    trace: Trace
    mean: Floats
    inclusion: Floats
    row_statistic: Floats
    is_mixed: bool
    collapsed: bool
    sweeps_per_draw: int
    warm_up_sweeps: int


def sample_posterior(
    target: Target,
    rng: np.random.Generator,
    *,
    draws: int = 1000,
    chains: int = 4,
    tune: int = 1000,
    thin: int = 1,
    max_operations: float = np.inf,
    threads: int = 1,
    callback: Callable[[int], object] = int,
) -> Samples:
    """Warm up and sample. A run that has not mixed is repeated with more sweeps a draw.

    Parameters
    ----------
    target : Target
        Terms whose prior is all spike only cost time, so leave them out.
    rng : Generator
    draws, chains, tune : int
        The draws of each chain, the number of chains, and the least number of warm-up sweeps.
    thin : int
        A factor on the sweeps a draw that the warm-up chooses.
    max_operations : float
        The approximate budget of the whole run. One sweep a draw is made regardless: see
        `estimate_sweep_operations`.
    threads : int
    callback : callable
        Receives the number of draws that each chain has made since the last call.
    """
    # Pilot runs and reruns grow geometrically, so together they cost under twice the last.
    draw_budget = min(max_operations / (2 * chains * (draws + tune)), _MAX_DRAW_OPERATIONS)
    with limit_blas_threads(1), create_thread_pool(min(threads, chains)) as executor:
        run = _Run(target, executor, draw_budget, callback)
        run.warm_up(rng.spawn(chains), tune, draws)
        run.sweeps *= thin
        trace = run.chains[0].allocate_trace(chains, draws)
        for rerun in range(_MAX_RERUNS + 1):
            warm_up_sweeps, coef = run.sweep_count, run.record_draws(trace)
            is_measurable = draws >= mixing.MIN_MEASURED_DRAWS
            is_mixed = is_measurable and mixing.has_mixed(coef)
            sweeps = min(3 * run.sweeps, run.max_sweeps)
            can_improve = tune and is_measurable and sweeps >= 1.5 * run.sweeps
            if is_mixed or not can_improve or rerun == _MAX_RERUNS:
                break
            run.sweeps = sweeps
    mean, inclusion, rows = map(np.array, zip(*map(Chain.get_averages, run.chains), strict=True))
    schedule = run.moves.collapsed, run.sweeps, warm_up_sweeps
    return Samples(trace, mean, inclusion, rows, bool(is_mixed), *schedule)


def estimate_sweep_operations(target: Target, moves: Moves, active_count: float) -> float:
    """The rough cost of one sweep with ``active_count`` nonzero terms, fitted to timings."""
    term_count, row_count = len(moves.visit_probability), target.moments.row_count
    operations = 1e3 + 5e4 * (len(target.updates) + bool(target.coupling))
    if target.density:
        # A fraction of the true cost: these chains get minutes, or their verdicts are inconclusive.
        operations += 5e5 + row_count * (100 + active_count)
    if blocks := list_blocks(target.coupling, term_count):
        operations += sum(4e4 + len(target.weight) * len(block) ** 3 / 3 for block in blocks)
        return operations + term_count**2 * (active_count + bool(target.latent) * row_count) / 20
    if not target.latent and not moves.collapsed:
        if moves.frequent_terms is not None:
            term_count = max(WINDOW_TERMS, term_count // MAX_WINDOW_CYCLE) + len(
                moves.frequent_terms
            )
        return operations + term_count * (25 + active_count / 5)
    width = min(moves.visit_probability.sum() + active_count / 4, term_count)
    if not moves.collapsed:
        return operations + 1e5 + 50 * width + row_count * (40 + width / 2)
    operations += width * (30 + 12 * active_count + active_count**2 / 4) + 30 * active_count**2
    if target.latent:
        return operations + 1e5 + row_count * (40 + 3 * width + width**2 / 50)
    return operations if moves.visits_all else operations + 5e4 + 3 * width**2


def choose_moves(collapsed: bool, inclusion: Floats, subset_size: int | None = None) -> Moves:
    """Moves that visit probable terms in every sweep, and a random subset of the others."""
    # A single-site visit is cheaper than a collapsed one, so more terms get one.
    default_size, certain_inclusion = (MAX_SMALL_TERMS, 0.1) if collapsed else (400, 0.05)
    base_probability = (subset_size or default_size) / max(len(inclusion), 1)
    return Moves(collapsed, np.minimum(base_probability + inclusion / certain_inclusion, 1))


def needs_collapsed_moves(gram: Floats) -> bool:
    """Whether the model is small, or has two strongly correlated columns."""
    if len(gram) <= MAX_SMALL_TERMS:
        return True
    scale = 1 / np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), np.inf))
    return any(
        np.abs(gram[term, :term] * scale[:term]).max() * scale[term] > _MAX_CORRELATION
        for term in range(1, len(gram))
    )


@dataclass
class _Run:
    """Chains that advance together, with their moves and sweeps a draw."""

    target: Target
    executor: Executor
    draw_budget: float
    callback: Callable[[int], object]
    sweep_count: int = 0
    moves: Moves = field(init=False)

    @property
    def max_sweeps(self) -> int:
        """The most sweeps a draw that the budget allows."""
        return max(int(self.draw_budget / self.sweep_operations), 1)

    @property
    def has_blocks(self) -> bool:
        """Whether terms are tied into blocks, whose one kind of sweep is collapsed."""
        return bool(list_blocks(self.target.coupling, self.target.weight.shape[1]))

    def warm_up(self, rngs: list[np.random.Generator], tune: int, draws: int) -> None:
        """Try ever more costly moves and slower annealing, until the chains mix."""
        moments, expected_count = self.target.moments, self.target.weight[1:].sum()
        attempts = [("collapsed", 1)] if expected_count <= MAX_COLLAPSED_TERMS else []
        if self.has_blocks:
            attempts = [("collapsed", 1)]
        elif not needs_collapsed_moves(moments.gram):
            if not self.draw_budget:
                attempts = []  # a collapsed sweep can cost a hundred single-site ones
            if moments.row_count < len(moments.gram):
                # A chain cooled too fast then freezes on a wrong support.
                attempts.insert(0, ("single-site", 4))
            attempts.insert(0, ("single-site", 1))
            is_large = moments.row_count >= len(moments.gram) > 2 * WINDOW_TERMS
            if is_large and draws >= _MIN_SPARSE_DRAWS:
                attempts.insert(0, ("sparse", 1))  # single-site, with few visits to rare terms
        if not attempts:
            raise TooLargeError(
                f"The columns are collinear and the prior expects {expected_count:,.0f} nonzero "
                f"terms. On such columns the sampler takes at most {MAX_COLLAPSED_TERMS:,}."
            )
        annealing_sweeps = round(_ANNEALING_FRACTION * tune)
        for kind, slowdown in attempts:
            chain_class = MetropolisChain if self.target.density else Chain
            self.chains, self.sweeps = [chain_class(self.target, rng) for rng in rngs], 1
            self.kind = kind
            self._anneal_chains(annealing_sweeps * slowdown)
            if self._tune_thinning(tune - annealing_sweeps):
                return

    def record_draws(self, trace: Trace) -> Floats:
        """Fill ``trace``, and return the draws of the terms whose mixing can be checked."""

        def record_segment(index: int) -> None:
            part = {name: values[index, segment] for name, values in trace.items()}
            self.chains[index].record_draws(self.moves, self.sweeps, temperatures, part)

        for chain in self.chains:
            chain.reset_averages()
        draw_count = trace["coef"].shape[1]
        for start in range(0, draw_count, _SEGMENT_DRAWS):
            segment = slice(start, start + _SEGMENT_DRAWS)
            temperatures = np.ones(draw_count)[segment]
            self._map_chains(record_segment, len(temperatures))
        is_checked = mixing.find_checked_terms(trace["component"])
        if self.moves.frequent_terms is not None:  # in a short run, a rare term can seem common
            is_checked &= self._get_inclusion() > _MIN_FREQUENT_INCLUSION
        return trace["coef"][..., is_checked]

    def _get_inclusion(self) -> Floats:
        return np.mean([chain.get_averages()[1] for chain in self.chains], axis=0)

    def _anneal_chains(self, sweep_count: int) -> None:
        """Lower the noise variance geometrically, from the variance of y to the target's."""

        def anneal_segment(index: int) -> None:
            chain = self.chains[index]
            for temperatures in np.split(segment, len(segment) if len(kinds) > 1 else 1):
                for moves in kinds:
                    chain.record_draws(
                        moves, 1, temperatures, chain.allocate_trace(len(temperatures))
                    )

        moments, zeros = self.target.moments, np.zeros(self.target.weight.shape[1])
        self._set_moves(zeros)
        # Single-site sweeps find the strong terms that a collapsed sweep's subset misses.
        is_partial = self.moves.collapsed and not (self.moves.visits_all or self.has_blocks)
        kinds = [choose_moves(False, zeros), self.moves] if is_partial else [self.moves]
        ratio = moments.sum_of_squares / moments.total_weight / self.target.noise_variance
        schedule = np.geomspace(max(ratio * (self.target.start is None), 1.001), 1, sweep_count)
        for start in range(0, sweep_count, _SEGMENT_DRAWS):
            segment = schedule[start : start + _SEGMENT_DRAWS]
            self._map_chains(anneal_segment, len(segment))
        self._set_moves(np.mean([chain.coef != 0 for chain in self.chains], axis=0))
        is_subsampled = self.target.latent and not self.moves.visits_all
        if is_subsampled and not self.moves.collapsed:
            # A probable term that no screening sweep visits would mix slowly in the pilot run.
            self.moves = choose_moves(False, np.ones(len(zeros)))
            self._run_pilot(self.chains[0].allocate_trace(len(self.chains), _FULL_SWEEPS))
        elif self.kind == "sparse" or is_subsampled:
            self._run_pilot(self.chains[0].allocate_trace(len(self.chains), _SCREENING_SWEEPS))

    def _run_pilot(self, trace: Trace) -> Floats:
        """`record_draws`, after which the moves favour the terms that proved probable."""
        coef = self.record_draws(trace)
        self._set_moves(self._get_inclusion())
        return coef

    def _tune_thinning(self, draw_count: int) -> bool:
        """Quadruple the sweeps a draw until a pilot run mixes. False if the budget ends first."""
        trace = self.chains[0].allocate_trace(len(self.chains), draw_count)
        while True:
            coef, collapsed = self._run_pilot(trace), self.moves.collapsed
            if draw_count < mixing.MIN_MEASURED_DRAWS:
                return True
            time = mixing.estimate_autocorrelation_time(coef)
            is_mixed = time <= _MAX_MEASURABLE_TIME * draw_count
            limit = self.max_sweeps if collapsed else min(self.max_sweeps, _MAX_SINGLE_SITE_SWEEPS)
            if is_mixed or 4 * self.sweeps > limit:
                free_sweeps = int(_MIN_DRAW_OPERATIONS / self.sweep_operations) if collapsed else 1
                sweeps = max(round(time * self.sweeps / 2), free_sweeps, 1)
                self.sweeps = min(sweeps, self.max_sweeps)
                return is_mixed
            self.sweeps *= 4

    def _set_moves(self, inclusion: Floats) -> None:
        self.moves = choose_moves(self.kind == "collapsed", inclusion)
        index = np.flatnonzero(inclusion > _MIN_FREQUENT_INCLUSION)
        is_sparse = self.kind == "sparse" and len(index) < len(inclusion) / 4
        if is_sparse and self.target.latent and len(index):  # annealing visits more terms
            self.moves = choose_moves(False, inclusion, MAX_SMALL_TERMS)
        elif is_sparse and not self.target.latent:
            columns = self.target.moments.gram[index].T.copy()
            self.moves = self.moves._replace(frequent_terms=index, frequent_gram=columns)
        active_count = float(np.mean([np.count_nonzero(chain.coef) for chain in self.chains]))
        self.sweep_operations = estimate_sweep_operations(self.target, self.moves, active_count)

    def _map_chains(self, function: Callable[[int], None], draw_count: int) -> None:
        is_compiled = not (self.target.updates or self.target.latent or self.target.density)
        is_compiled &= not self.target.coupling
        min_operations = _MIN_THREADED_OPERATIONS * (10 if self.target.density else 1)
        is_threaded = is_compiled or self.sweep_operations > min_operations
        list((self.executor.map if is_threaded else map)(function, range(len(self.chains))))
        self.sweep_count += draw_count * self.sweeps
        self.callback(draw_count)
