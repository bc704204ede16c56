"""Compiled Metropolis steps for two classes, whose log density is one function of the margin."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from polyamp.arrays import Floats, Ints
from polyamp.compilation import compile_kernel
from polyamp.sampling.kernels import compile_sweep, compute_conditional, invert_cdf

# Linear interpolation is then within 2e-6 of a row's log density. Past the ends it is continued.
_MAX_MARGIN, _NODES_PER_UNIT = 40, 256
_WALK_SCALE = 2.4  # conditional deviations, the best step for a Gaussian in one dimension


class MarginTable(NamedTuple):
    """A row's log likelihood is ``frequency`` times the table's value at ``sign * fitted``."""

    values: Floats
    sign: Floats
    frequency: Floats

    @classmethod
    def from_function(
        cls, compute_log_density: Callable[[Floats], Floats], sign: Floats, frequency: Floats
    ) -> Self:
        """Tabulate the log density as a function of the margin."""
        grid = np.linspace(-_MAX_MARGIN, _MAX_MARGIN, 2 * _MAX_MARGIN * _NODES_PER_UNIT + 1)
        return cls(compute_log_density(grid), sign, frequency)

    def compute_log_likelihood(self, fitted: Floats) -> float:
        """The sum over the rows."""
        return _sum_log_density(*self, fitted, fitted, 0.0, 0.0)


@compile_kernel(nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
def _sum_log_density(
    values: Floats,
    sign: Floats,
    frequency: Floats,
    fitted: Floats,
    column: Floats,
    step: float,
    shift: float,
) -> float:
    """The log likelihood at ``fitted + step * column - shift``."""
    total, last = 0.0, len(values) - 2.0
    for row in range(len(fitted)):
        margin = sign[row] * (fitted[row] + step * column[row] - shift)
        position = (margin + _MAX_MARGIN) * _NODES_PER_UNIT
        node = np.uint32(min(last, position) if position > 0 else 0.0)
        lower, upper = values[node], values[node + np.uint32(1)]
        total += frequency[row] * (lower + (position - node) * (upper - lower))
    return total


@compile_sweep
def run_tabulated_sweep(
    table: tuple[Floats, Floats, Floats],
    columns: Floats,
    column_means: Floats,
    index: Ints,
    gram: Floats,
    projection: Floats,
    weight: Floats,
    variance: Floats,
    noise: float,
    component: Ints,
    coef: Floats,
    fitted: Floats,
    rng: np.random.Generator,
) -> None:
    """Propose each term of ``index`` from the surrogate, and accept it by the true likelihood.

    Arguments from ``weight`` to ``coef`` belong to these terms, which include all active ones.
    The last three arrays are updated in place, with the fitted values' weighted mean held fixed.
    """
    values, sign, frequency = table
    probability, scores = np.empty(len(weight)), projection[index]
    for term in range(len(index)):
        if coef[term] != 0:
            products = gram[index[term]]
            for other in range(len(index)):
                scores[other] -= coef[term] * products[index[other]]
    current = _sum_log_density(values, sign, frequency, fitted, fitted, 0.0, 0.0)
    for term in range(len(index)):
        products = gram[index[term]]
        norm, old = products[index[term]], coef[term]
        score = scores[term] + norm * old
        compute_conditional(term, norm, score, weight, variance, noise, probability)
        # The surrogate misplaces a large coefficient once the overall scale has moved, so a random
        # walk follows its proposal.
        for is_walk in (False, True):
            k = np.int64(component[term]) if is_walk else invert_cdf(probability, rng.random())
            if k == 0 and component[term] == 0:
                continue
            old, gain = coef[term], variance[k, term] / (noise + variance[k, term] * norm)
            deviation = np.sqrt(gain * noise) * rng.standard_normal()
            if is_walk:
                new = old + _WALK_SCALE * deviation
                log_ratio = (old**2 - new**2) / (2 * variance[k, term])
            else:
                new = gain * score + deviation
                log_ratio = (old - new) * (score - norm * (old + new) / 2) / noise
            step, column = new - old, columns[index[term]]
            shift = step * column_means[index[term]]
            proposed = _sum_log_density(values, sign, frequency, fitted, column, step, shift)
            if proposed - current + log_ratio > -rng.standard_exponential():
                component[term], coef[term], current = k, new, proposed
                for row in range(len(fitted)):
                    fitted[row] += step * column[row] - shift
                for other in range(term, len(index)):
                    scores[other] -= step * products[index[other]]


@compile_sweep
def sum_columns(columns: Floats, coef: Floats) -> Floats:
    """``coef @ columns`` for a sparse ``coef``, with no copy of the columns."""
    total = np.zeros(columns.shape[1])
    for term in range(len(coef)):
        if coef[term] != 0:
            value, column = coef[term], columns[term]
            for row in range(len(total)):
                total[row] += value * column[row]
    return total
