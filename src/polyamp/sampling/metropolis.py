"""A chain for any likelihood of which the log density is known.

The target's Gaussian moments are a surrogate. A sweep of the surrogate, in random order, is
reversible, so accepting it by the ratio of likelihood to surrogate leaves the true posterior
invariant. A poor surrogate costs time, and never correctness.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.special import roots_hermitenorm

from polyamp.arrays import Floats, Ints
from polyamp.sampling.chain import Chain, Moves, Target, Trace
from polyamp.sampling.collapsed import ADD_AND_DELETE, SWAP, run_collapsed_sweeps
from polyamp.sampling.coupling import run_block_sweep
from polyamp.sampling.kernels import run_single_site_sweeps
from polyamp.sampling.moments import Moments
from polyamp.sampling.tabulated import MarginTable, run_tabulated_sweep, sum_columns

_NODES, _WEIGHTS = roots_hermitenorm(16)  # only the acceptance rate depends on their accuracy
_MIN_RELATIVE_PRECISION = 1e-3  # of the mean row's; keeps a flat row's target finite
_ADAPTIVE_SWEEPS = 200  # half of the default pilot run
_TARGET_ACCEPTANCE = 0.4  # above it, smaller blocks cost more than they gain
_SCALE_STEP_RANGE = (0.01, 0.5)  # in log scale: from thousands of rows to separable classes
_CHEAP_MOVE_COUNT = 4  # of the level and the scale; together they cost a tenth of a sweep
_MIN_BRACKET = 1e-9  # radians; a narrower slice is round-off


def fit_surrogate(
    compute_log_density: Callable[[Floats], Floats], mean: Floats, variance: Floats
) -> tuple[Floats, Floats]:
    """Each row's target and precision: its log density's best quadratic about a Gaussian."""
    std, weight = np.sqrt(variance), _WEIGHTS / _WEIGHTS.sum()
    values = compute_log_density(mean + std * _NODES[:, None]) - compute_log_density(mean)
    slope, precision = (weight * _NODES) @ values / std, (weight - weight * _NODES**2) @ values
    precision = np.maximum(precision / variance, 0)
    precision = np.maximum(precision, _MIN_RELATIVE_PRECISION * min(precision.mean(), 1) + 1e-12)
    return mean + slope / precision, precision


class MetropolisChain(Chain):
    """Annealing follows the surrogate alone. The averages are those of the draws themselves."""

    _current: Floats
    _log_ratio: float

    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        assert target.density is not None
        self.density, self._block_count, self._exact_sweep_count = target.density, 1.0, 0
        super().__init__(target, rng)

    def record_draws(self, moves: Moves, sweeps: int, temperatures: Floats, trace: Trace) -> None:
        if (temperatures > 1).any():
            super().record_draws(moves, sweeps, temperatures, trace)
            return
        for draw in range(len(temperatures)):
            for _ in range(sweeps):
                if self.density.table is None or moves.collapsed or self._tied_terms:
                    self._sweep_blocks(moves)
                    self._draw_slice()
                    self._propose_scale()
                else:
                    self._sweep_tabulated(moves, self.density.table)
                for update in self.target.updates:
                    update.update_chain(self)
                self._sums += self.coef, self.component > 0, np.ones(len(self.coef))
            for name, value in self.get_state().items():
                trace[name][draw] = value

    def _sweep_tabulated(self, moves: Moves, table: MarginTable) -> None:
        """Single terms by compiled steps, then the mean fitted value, then the scale."""
        moments, rng, columns = self.target.moments, self.rng, self.density.columns
        probability, weight = moves.visit_probability, self._draw_weight()
        is_visited = (self.component > 0) | (rng.random(len(self.coef)) < probability)
        index = rng.permutation(np.flatnonzero(is_visited))
        weight, variance = weight.take(index, axis=1), self.variance.take(index, axis=1)
        weight[0] *= probability[index]
        component, coef = self.component[index], self.coef[index]
        fitted = sum_columns(columns, self.coef) + self.intercept
        data = tuple(table), columns, moments.column_means, index, moments.gram, moments.projection
        state = weight, variance, self.noise_variance, component, coef, fitted
        run_tabulated_sweep(*data, *state, rng)
        self.intercept -= float((coef - self.coef[index]) @ moments.column_means[index])
        self.component[index], self.coef[index] = component, coef
        self._set_fitted(fitted)
        for _ in range(_CHEAP_MOVE_COUNT):
            self._propose_level()
        for _ in range(_CHEAP_MOVE_COUNT):
            self._propose_scale()

    def _propose_level(self) -> None:
        """A random walk of the intercept, on the scale of its conditional deviation."""
        moments, rng = self.target.moments, self.rng
        variance = self.noise_variance / moments.total_weight
        step = 2 * np.sqrt(variance) * rng.standard_normal()
        error = self.intercept + self.coef @ moments.column_means - moments.y_mean
        surrogate_change = -step * (error + step / 2) / variance
        log_ratio = self._compute_log_ratio(fitted := self._current + step)
        if log_ratio + surrogate_change > self._log_ratio - rng.standard_exponential():
            self.intercept += step
            self._current, self._log_ratio = fitted, log_ratio

    def _sweep_blocks(self, moves: Moves) -> None:
        """Propose random blocks of a random subset, which is chosen as in `Chain`."""
        probability, rng = moves.visit_probability, self.rng
        subset = np.flatnonzero((self.component > 0) | (rng.random(len(self.coef)) < probability))
        self._set_fitted(sum_columns(self.density.columns, self.coef) + self.intercept)
        kinds, accepted = (ADD_AND_DELETE, SWAP) if moves.collapsed else (None,), []
        self._sweep_weight = self._draw_weight() if not self._tied_terms else self.weight
        if self._tied_terms:
            subset = rng.permutation(len(self._tied_terms))
            parts = np.array_split(subset, round(self._block_count))
            accepted = [self._propose_tied_terms(part) for part in parts]
        for kind in kinds if len(subset) and not self._tied_terms else ():
            blocks = np.array_split(rng.permutation(subset), round(self._block_count))
            accepted += [self._propose_block(b, probability[b], kind) for b in blocks if len(b)]
        self._exact_sweep_count += 1
        if self._exact_sweep_count <= _ADAPTIVE_SWEEPS and accepted:
            factor = np.exp(0.2 * (_TARGET_ACCEPTANCE - np.mean(accepted)))
            self._block_count = float(np.clip(self._block_count * factor, 1, len(subset)))

    def _propose_tied_terms(self, numbers: Ints) -> bool:
        """Sweep these sets of tied terms, in this order; return whether accepted."""
        sets = [self._tied_terms[number] for number in numbers]
        index = np.concatenate(sets)
        blocks = np.split(np.arange(len(index)), np.cumsum([len(one) for one in sets])[:-1])
        weight, variance = self.weight.take(index, axis=1), self.variance.take(index, axis=1)
        component, moments = self.component[index], self._condition_moments(index)
        state = weight, variance, self.noise_variance, component, np.zeros((3, len(index)))
        coef = run_block_sweep(moments, blocks, *state, self.rng)
        return self._accept_proposal(index, component, coef)

    def _condition_moments(self, index: Ints) -> Moments:
        """The surrogate's moments of these terms, given the others' coefficients."""
        moments, gram = self.target.moments.select_terms(index), self.target.moments.gram
        others = np.setdiff1d(np.flatnonzero(self.coef), index, assume_unique=True)
        explained = self.coef[others] @ gram[np.ix_(others, index)]
        return moments._replace(projection=moments.projection - explained)

    def _propose_block(self, index: Ints, visit_probability: Floats, kind: int | None) -> bool:
        """Sweep these terms given the others and the mean fitted value; return whether accepted."""
        (gram, projection, *_), rng = self._condition_moments(index), self.rng
        weight, variance = (
            part.take(index, axis=1) for part in (self._sweep_weight, self.variance)
        )
        weight[0] *= visit_probability
        component, coef, sums = self.component[index], self.coef[index], np.zeros((3, len(index)))
        noises = np.array([self.noise_variance])
        state = weight, variance, noises, component[None], coef[None], sums
        if kind is None:
            visits = np.arange(len(index)), gram, np.zeros((1, 1, 0), np.int64)
            run_single_site_sweeps(gram, gram.diagonal().copy(), projection, *visits, *state, rng)
        else:
            run_collapsed_sweeps(gram, projection, *state, 1, kind, rng)
        return self._accept_proposal(index, component, coef)

    def _accept_proposal(self, index: Ints, component: Ints, coef: Floats) -> bool:
        moments, rng, old = self.target.moments, self.rng, self.coef[index]
        changed = np.flatnonzero(coef != old)
        step, terms = (coef - old)[changed], index[changed]
        shift = float(step @ moments.column_means[terms])
        fitted = self._current + step @ self.density.columns[terms] - shift
        if not self._compute_log_ratio(fitted) > self._log_ratio - rng.standard_exponential():
            return False
        self.component[index], self.coef[index] = component, coef
        self.intercept -= shift
        self._set_fitted(fitted)
        return True

    def _draw_slice(self) -> None:
        """Elliptical slice sampling of the nonzero coefficients and the intercept."""
        active, rng, noise = np.flatnonzero(self.component), self.rng, self.noise_variance
        moments = self.target.moments.select_terms(active)
        ridge = noise / self.variance[self.component[active], active]
        # A ridge below round-off would leave the matrix of collinear columns indefinite.
        jitter = 1e-14 * moments.gram.trace()
        lower = np.linalg.cholesky(moments.gram + np.diag(np.maximum(ridge, jitter)))
        center = cho_solve((lower, True), moments.projection, check_finite=False)
        normal = np.sqrt(noise) * rng.standard_normal(len(active) + 1)
        direction = solve_triangular(lower.T, normal[1:], check_finite=False)
        coefs = np.array([center, self.coef[active] - center, direction])
        level = self.intercept + self.coef[active] @ moments.column_means
        levels = moments.y_mean, level - moments.y_mean, normal[0] / np.sqrt(moments.total_weight)
        intercepts = np.array(levels) - coefs @ moments.column_means
        values = coefs @ self.density.columns[active] + intercepts[:, None]
        threshold = self._log_ratio - rng.standard_exponential()
        angle = rng.uniform(0, 2 * np.pi)
        low, high = angle - 2 * np.pi, angle
        while high - low > _MIN_BRACKET:
            factors = np.array([1, np.cos(angle), np.sin(angle)])
            if self._compute_log_ratio(fitted := factors @ values) > threshold:
                self.coef[active], self.intercept = factors @ coefs, float(factors @ intercepts)
                self._current = fitted
                return
            low, high = (angle, high) if angle < 0 else (low, angle)
            angle = rng.uniform(low, high)

    def _propose_scale(self) -> None:
        """Multiply the whole function. Along that line a classifier's posterior is skewed."""
        active, rng = np.flatnonzero(self.component), self.rng
        log_factor = rng.standard_normal() * np.exp(rng.uniform(*np.log(_SCALE_STEP_RANGE)))
        factor, compute_log_likelihood = np.exp(log_factor), self.density.compute_log_likelihood
        squares = np.sum(self.coef[active] ** 2 / self.variance[self.component[active], active])
        squares += self.intercept**2 / self.density.intercept_variance
        log_ratio = (len(active) + 1) * log_factor - (factor**2 - 1) * squares / 2
        log_ratio += compute_log_likelihood(factor * self._current)
        if log_ratio > compute_log_likelihood(self._current) - rng.standard_exponential():
            self.coef *= factor
            self.intercept *= factor
            self._current = factor * self._current

    def _set_fitted(self, fitted: Floats) -> None:
        self._current, self._log_ratio = fitted, self._compute_log_ratio(fitted)

    def _compute_log_ratio(self, fitted: Floats) -> float:
        """The log of the likelihood over its surrogate, up to a constant."""
        squares = self.density.weight @ (self.density.y - fitted) ** 2
        return self.density.compute_log_likelihood(fitted) + squares / (2 * self.noise_variance)
