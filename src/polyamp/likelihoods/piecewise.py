"""Integrals of a response function and Gaussian noise over a Gaussian fitted value.

The function is replaced by a line on each cell of a lattice. The integrand is then a truncated
Gaussian on each cell, so the result holds for jumps, and for noise far narrower than a cell.
"""

from typing import NamedTuple

import numpy as np

from polyamp.arrays import Floats
from polyamp.likelihoods.response_functions import ResponseFunction

_CELL_CENTERS = np.arange(64) - 31.5
_SAMPLE_OFFSETS = np.array([-1 / 3, 0, 1 / 3])[:, None, None]  # in cells
_CELLS_PER_DEVIATION = 6  # at most; the lattice's spacing doubles in steps, so at least 3
_BLOCK_ROWS = 64  # the arrays of a block stay in the cache


class TiltedMoments(NamedTuple):
    """Moments of the fitted value z and its response g, given y. Arrays have shape (rows,)."""

    log_evidence: Floats
    """Up to a term in the noise variance alone."""
    mean: Floats
    variance: Floats
    response_mean: Floats
    response_variance: Floats


def integrate_response(
    function: ResponseFunction,
    y: Floats | float,
    mean: Floats,
    variance: Floats,
    noise_variance: float,
    lattice: tuple[float, float],
) -> TiltedMoments:
    """The moments under ``N(z; mean, variance) N(y; g(z), noise_variance)``.

    An infinite ``noise_variance`` gives those under the first factor alone. ``lattice`` is an
    origin and a spacing. Its points are cell boundaries wherever cells are that narrow, so that a
    jump or a kink there is exact.
    """
    shape = np.broadcast_shapes(np.shape(y), np.shape(mean), np.shape(variance))
    rows = np.array([np.broadcast_to(values, shape).ravel() for values in (y, mean, variance)])
    moments = np.empty((len(TiltedMoments._fields), rows.shape[1]))
    for start in range(0, rows.shape[1], _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        y, mean, variance = np.array(rows[:, block], dtype=float)
        moments[:, block] = _integrate_block(function, y, mean, variance, noise_variance, lattice)
    return TiltedMoments(*moments.reshape(len(moments), *shape))


def _integrate_block(
    function: ResponseFunction,
    y: Floats,
    mean: Floats,
    variance: Floats,
    noise_variance: float,
    lattice: tuple[float, float],
) -> Floats:
    from polyamp.likelihoods.piecewise_loops import integrate_cells  # Numba is slow to import

    origin, unit = lattice
    variance = np.maximum(variance, 1e-24 * (mean**2 + origin**2) + 1e-200)
    width = unit * np.exp2(np.ceil(np.log2(np.sqrt(variance) / (_CELLS_PER_DEVIATION * unit))))
    center = (np.round((mean - origin) / width)[:, None] + _CELL_CENTERS) * width[:, None] + origin
    values = function(center + _SAMPLE_OFFSETS * width[:, None])
    center -= mean[:, None]  # z is measured from the cavity's mean from here on
    moments = integrate_cells(y, variance, float(noise_variance), width, center, values)
    moments[1] += mean
    return moments
