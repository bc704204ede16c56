"""One Markov chain: its state, and the moves that advance it."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from polyamp.arrays import Floats, Ints
from polyamp.priors.mixture import Coupling
from polyamp.sampling.collapsed import ADD_AND_DELETE, SWAP, run_collapsed_sweeps
from polyamp.sampling.coupling import draw_conditional_weight, list_blocks, run_block_sweep
from polyamp.sampling.kernels import WINDOW_TERMS, run_column_sweep, run_single_site_sweeps
from polyamp.sampling.latent import DensityModel, LatentModel, LatentRows
from polyamp.sampling.moments import Moments, compute_moments

MAX_WINDOW_CYCLE = 12  # sweeps between two visits of a term, which bounds its autocorrelation
_ALL_MOVES = ADD_AND_DELETE | SWAP

type Trace = dict[str, NDArray[Any]]
"""Successive values of `Chain.get_state`, along the leading axes."""


class Update(Protocol):
    """A move that follows every sweep and leaves the posterior invariant.

    It may replace the chain's ``weight``, ``variance`` and ``noise_variance``, on which the next
    sweep conditions, and call `Chain.set_state`. Its own state is in ``chain.hyperparameters``.
    """

    def initialize_chain(self, chain: Chain) -> None:
        """Set the initial values of the hyperparameters."""

    def update_chain(self, chain: Chain) -> None:
        """Make the move."""


class Target(NamedTuple):
    """The posterior that chains sample.

    Attributes
    ----------
    moments : Moments
        The Gaussian likelihood. With ``latent``, an approximation that only guides the warm-up.
    weight, variance : arrays of shape (components, terms), in C order
        Each term's prior, a mixture of zero-mean Gaussians. Component 0 is the spike.
    noise_variance : float
    updates : tuple of Update
        Such as `GroupHyperprior` and `NoiseHyperprior`.
    latent : LatentModel, optional
        A likelihood that is not Gaussian.
    density : DensityModel, optional
        Any other likelihood, for which ``moments`` guide the proposals of a `MetropolisChain`.
    coupling : Coupling, optional
        The dependence between the terms' components. ``weight`` is then their marginal prior.
    start : array of shape (terms,), optional
        Coefficients at which chains start, without annealing, in place of a draw from the prior.
    """

    moments: Moments
    weight: Floats
    variance: Floats
    noise_variance: float
    updates: tuple[Update, ...] = ()
    latent: LatentModel | None = None
    density: DensityModel | None = None
    coupling: Coupling | None = None
    start: Floats | None = None


class Moves(NamedTuple):
    """The kind of sweep, and the terms that it visits.

    Attributes
    ----------
    collapsed : bool
    visit_probability : array of shape (terms,)
        For each inactive term, in a collapsed sweep or one with latent variables.
    frequent_terms, frequent_gram : arrays, optional
        A single-site sweep on a Gram matrix visits every term; or, given these terms and their
        columns of the matrix, only them and the next windows of consecutive terms.
    """

    collapsed: bool
    visit_probability: Floats
    frequent_terms: Ints | None = None
    frequent_gram: Floats = np.zeros((0, 0))

    @property
    def visits_all(self) -> bool:
        """Whether every term is visited in every sweep."""
        return bool((self.visit_probability == 1).all())


class Chain:
    """A chain that starts at a draw from the prior.

    Attributes
    ----------
    component, coef : arrays of shape (terms,)
        Each term's component of the mixture, 0 being the spike, and its coefficient.
    intercept : float
    hyperparameters : dict
        The values that the target's updates sample, by name.
    """

    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        self.target, self.rng = target, rng
        self.weight, self.variance = target.weight, target.variance
        self.noise_variance = target.noise_variance
        self.hyperparameters: dict[str, Any] = {}
        self.latent_rows: LatentRows | None = None
        self._norms = target.moments.gram.diagonal().copy()
        self._window_count = 0
        self._tied_terms = list_blocks(target.coupling, len(self._norms))
        for update in target.updates:
            update.initialize_chain(self)
        self.draw_from_prior()
        if target.start is not None:
            component = (target.start != 0) * (self.variance * (self.weight > 0)).argmax(axis=0)
            self.set_state(component, target.start.copy(), target.moments.y_mean)
        self.reset_averages()

    def draw_from_prior(self) -> None:
        """Draw the coefficients from their prior, given the current hyperparameters."""
        cdf, term_count = self.weight.cumsum(axis=0), self.weight.shape[1]
        component = (cdf <= self.rng.random(term_count) * cdf[-1]).sum(axis=0)
        if self.target.coupling:
            self.target.coupling.copy_components(component, self.rng)
        coef = self.rng.normal(0, np.sqrt(self.variance[component, np.arange(term_count)]))
        self.set_state(component, coef, self.target.moments.y_mean)

    def get_state(self) -> dict[str, Any]:
        """The current values, not copied."""
        state = {"component": self.component, "coef": self.coef, "intercept": self.intercept}
        return state | self.hyperparameters

    def set_state(self, component: Ints, coef: Floats, intercept: float) -> None:
        """Move to a state."""
        self.component, self.coef = component.astype(np.int8), coef.copy()
        self.intercept = intercept
        self._fitted: Floats | None = None

    def reset_averages(self) -> None:
        """Exclude the sweeps so far from `get_averages`."""
        self._sums, self._sweep_count = np.zeros((3, len(self.coef))), 0
        self._row_sums: Floats = np.zeros(())

    def get_averages(self) -> tuple[Floats, Floats, Floats]:
        """Means of the conditional coefficients, inclusion probabilities and row statistics."""
        mean, inclusion = self._sums[:2] / np.maximum(self._sums[2], 1)
        return mean, np.clip(inclusion, 0, 1), self._row_sums / max(self._sweep_count, 1)

    def compute_sum_of_squares(self) -> float:
        """The weighted sum of squared residuals, with the intercept prior's rows of zeros."""
        if self.target.latent and self.latent_rows:
            residual = self.latent_rows.y - self._get_fitted(self.target.latent) - self.intercept
            prior_part = self.target.latent.intercept_weight * self.intercept**2
            return float(self.latent_rows.weight @ residual**2 + prior_part)
        active = np.flatnonzero(self.coef)
        moments, coef = self.target.moments.select_terms(active), self.coef[active]
        explained = (2 * moments.projection - moments.gram @ coef) @ coef
        offset = self.intercept - moments.y_mean + moments.column_means @ coef
        return max(moments.sum_of_squares - explained, 0.0) + moments.total_weight * offset**2

    def record_draws(self, moves: Moves, sweeps: int, temperatures: Floats, trace: Trace) -> None:
        """Write one draw into ``trace`` for each temperature, ``sweeps`` sweeps apart.

        A temperature multiplies the noise variance. Above 1 the target's updates are skipped.
        """
        target = self.target
        is_full = not target.latent and (not moves.collapsed or moves.visits_all)
        if is_full and not (target.updates or target.coupling):
            # A small model's sweep takes less time than a call from Python, so one call makes many.
            outputs = trace["component"], trace["coef"]
            noises = self.noise_variance * temperatures
            trace["intercept"][:] = self._sweep_all(moves, sweeps, noises, *outputs)
        else:
            for draw, temperature in enumerate(temperatures):
                for _ in range(sweeps):
                    noises = np.array([self.noise_variance * temperature])
                    if self._tied_terms:
                        self._sweep_tied_terms(noises)
                    elif is_full:
                        self._sweep_all(moves, 1, noises, self.component[None], self.coef[None])
                    else:
                        self._sweep_subset(moves, noises)
                    for update in target.updates if temperature == 1 else ():
                        update.update_chain(self)
                for name, value in self.get_state().items():
                    trace[name][draw] = value
        self._sweep_count += sweeps * len(temperatures)

    def allocate_trace(self, *shape: int) -> Trace:
        """An uninitialised trace whose leading axes have this shape."""
        state = self.get_state().items()
        return {name: np.empty_like(value, shape=shape + np.shape(value)) for name, value in state}

    def _sweep_all(
        self, moves: Moves, sweeps: int, noises: Floats, components: Ints, coefs: Floats
    ) -> Floats:
        """Fill a row of ``components`` and ``coefs`` for each noise, and return the intercepts."""
        moments = self.target.moments
        components[0], coefs[0] = self.component, self.coef
        state = self._draw_weight(), self.variance, noises, components, coefs, self._sums
        if moves.collapsed:
            run_collapsed_sweeps(
                moments.gram, moments.projection, *state, sweeps, _ALL_MOVES, self.rng
            )
            self._sums[2] += sweeps * len(noises)
        else:
            starts = np.arange(0, len(self.coef), WINDOW_TERMS)
            frequent_terms, cycle = moves.frequent_terms, MAX_WINDOW_CYCLE
            if frequent_terms is None:
                frequent_terms, cycle = starts[:0], 1
            shape = len(noises), sweeps, math.ceil(len(starts) / cycle)
            counter = self._window_count + np.arange(math.prod(shape)).reshape(shape)
            self._window_count += counter.size
            data = moments.gram, self._norms, moments.projection
            visits = frequent_terms, moves.frequent_gram, starts[counter % len(starts)]
            run_single_site_sweeps(*data, *visits, *state, self.rng)
        self.component[:], self.coef[:] = components[-1], coefs[-1]
        return self._draw_intercepts(moments, coefs, noises)

    def _sweep_subset(self, moves: Moves, noises: Floats) -> None:
        """Sweep over the active terms and a random subset of the others.

        The subset is an auxiliary variable. Given it, a member's prior odds are divided by its
        ``visit_probability``, which leaves the posterior over all terms exactly invariant.
        """
        latent, rng, probability = self.target.latent, self.rng, moves.visit_probability
        index = np.flatnonzero((self.component > 0) | (rng.random(len(self.coef)) < probability))
        weight, variance = (
            part.take(index, axis=1) for part in (self._draw_weight(), self.variance)
        )
        weight[0] *= probability[index]
        component, coef, sums = self.component[index], self.coef[index], np.zeros((2, len(index)))
        coefs = coef[None]
        if latent is None:
            moments = self.target.moments.select_terms(index)
        else:
            fitted, rows = self._get_fitted(latent), self._draw_latent_rows(latent, noises[0])
            if moves.collapsed:
                block = latent.columns[index].T, rows.y, rows.weight
            else:
                residual = rows.y - fitted
                data = latent.columns, index, rows.weight, latent.intercept_weight, residual
                run_column_sweep(*data, weight, variance, noises[0], component, coef, sums, rng)
                self._fitted = rows.y - residual
                # The intercept is then that of a regression of the residual on no terms.
                block, coefs = (np.empty((len(residual), 0)), residual, rows.weight), coefs[:, :0]
            moments = compute_moments([block], latent.intercept_weight)
        if moves.collapsed:
            state = weight, variance, noises, component[None], coefs, sums
            run_collapsed_sweeps(moments.gram, moments.projection, *state, 1, _ALL_MOVES, rng)
            self._fitted = None
        self.component[index], self.coef[index] = component, coef
        self._sums[:2, index] += sums
        self._sums[2] += 1
        self._draw_intercepts(moments, coefs, noises)

    def _sweep_tied_terms(self, noises: Floats) -> None:
        """Sweep over all blocks of tied terms."""
        moments = self.target.moments
        if latent := self.target.latent:
            rows = self._draw_latent_rows(latent, noises[0])
            block = latent.columns.T.copy(), rows.y, rows.weight
            moments = compute_moments([block], latent.intercept_weight)
        state = self.weight, self.variance, noises[0], self.component, self._sums
        self.coef, self._fitted = run_block_sweep(moments, self._tied_terms, *state, self.rng), None
        self._sums[2] += 1
        self._draw_intercepts(moments, self.coef[None], noises)

    def _draw_weight(self) -> Floats:
        """The weights under which the terms are independent for one sweep."""
        if not self.target.coupling:
            return self.weight
        return draw_conditional_weight(self.weight, *self.target.coupling, self.component, self.rng)

    def _draw_latent_rows(self, latent: LatentModel, noise: float) -> LatentRows:
        rows = self.latent_rows = latent.likelihood.draw_latent(
            self._get_fitted(latent) + self.intercept, noise, self.latent_rows, self.rng
        )
        self._row_sums = self._row_sums + rows.statistic
        return rows

    def _get_fitted(self, latent: LatentModel) -> Floats:
        """The fitted values without the intercept."""
        if self._fitted is None:
            active = np.flatnonzero(self.coef)
            self._fitted = self.coef[active] @ latent.columns[active]
        return self._fitted

    def _draw_intercepts(self, moments: Moments, coefs: Floats, noises: Floats) -> Floats:
        deviations = np.sqrt(noises / moments.total_weight) * self.rng.standard_normal(len(noises))
        intercepts = moments.y_mean - coefs @ moments.column_means + deviations
        self.intercept = intercepts[-1]
        return intercepts
