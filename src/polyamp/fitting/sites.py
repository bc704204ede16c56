"""The rounds that move the rows' Gaussian sites, under a likelihood with a link."""

from dataclasses import dataclass, field

import numpy as np

from polyamp.arrays import Floats
from polyamp.fitting.calibration import LeaveOneOutResult
from polyamp.likelihoods import Likelihood, RowCavity
from polyamp.operators.rows import Rows
from polyamp.rowwise import persist_rows, reduce_rows
from polyamp.solvers.base import interpolate

_MAX_LOSS_GROWTH = 1.3  # terms that trade places move the loss by less; an overshoot, by far more
_MIN_STEP = 0.1  # if a shorter step raises the loss too, it was no overshoot
_GROWING_ROUNDS = 6  # while the coefficients grow, a larger change is no oscillation
_MIN_PLATEAU_ROUNDS = 12  # most fits have converged by then
_PLATEAU_LENGTH, _PLATEAU_RANGE = 4, 0.03  # rounds, and their relative range of losses


@dataclass
class SiteUpdater:
    """All sites move at once, as in Newton's method, so a step that overshoots is halved.

    Attributes
    ----------
    change : float
        The last undamped step of the fitted values, in posterior standard deviations.
    """

    change: float = np.inf
    _damping: float = 1.0
    _step: float = 1.0
    _losses: list[Floats] = field(default_factory=list)
    _accepted: Rows | None = None

    @property
    def has_reached_plateau(self) -> bool:
        """Whether the sites that still move, as those of separable rows do, change no score."""
        if len(self._losses) < _MIN_PLATEAU_ROUNDS + _PLATEAU_LENGTH:
            return False
        losses = np.array(self._losses[-_PLATEAU_LENGTH:])
        return bool((np.ptp(losses, axis=0) <= _PLATEAU_RANGE * losses.min(axis=0) + 1e-3).any())

    def retreat_if_worse(
        self, rows: Rows, likelihood: Likelihood, leave_one_out: LeaveOneOutResult
    ) -> Rows | None:
        """Sites half as far from the last accepted ones, or None if ``rows`` are accepted."""
        cavity, mean, _ = leave_one_out
        # One high-leverage row can raise the leave-one-out loss, and a better prior the training's.
        in_sample = cavity._replace(mean=mean + rows.offset, variance=0 * mean)
        loss = reduce_rows(_sum_losses, likelihood, cavity, in_sample) / rows.count.sum()
        is_worse = bool(self._losses) and not (loss <= _MAX_LOSS_GROWTH * self._losses[-1]).any()
        if is_worse and likelihood.is_discrete and self._step > _MIN_STEP:
            assert self._accepted is not None
            self._step /= 2
            return _interpolate_sites(self._accepted, rows.precision, rows.y, 0.5)
        self._losses.append(loss)
        self._accepted, self._step = rows, self._damping
        return None

    def move_sites(
        self, rows: Rows, likelihood: Likelihood, leave_one_out: LeaveOneOutResult
    ) -> Rows:
        """The rows with the sites that the cavities call for, damped once those oscillate."""
        cavity, _, variance = leave_one_out
        sites = likelihood.compute_sites(cavity)
        target, mean = sites.target - rows.offset, cavity.mean - rows.offset

        def compute_score(precision: Floats, target: Floats) -> Floats:
            return (target - mean) / (1 / precision + cavity.variance)

        step = compute_score(sites.precision, target) - compute_score(rows.precision, rows.y)
        weight = rows.count * variance
        information, precision_change, square_sum = reduce_rows(
            lambda weight, *vectors: tuple(weight @ vector for vector in vectors),
            weight,
            np.maximum(rows.precision, sites.precision),
            np.abs(sites.precision - rows.precision),
            step**2,
        )
        change = float(max(np.sqrt(square_sum / information), precision_change / information))
        if change > self.change and len(self._losses) > _GROWING_ROUNDS:
            self._damping = 0.5
        self.change = change
        return _interpolate_sites(rows, sites.precision, target, self._damping)


def _sum_losses(likelihood: Likelihood, *cavities: RowCavity) -> Floats:
    return np.array([(likelihood.compute_loss(one) * one.frequency).sum() for one in cavities])


def _interpolate_sites(rows: Rows, precision: Floats, target: Floats, weight: float) -> Rows:
    """In natural parameters, since a flat site's target can be anywhere."""
    shift = interpolate(rows.precision * rows.y, precision * target, weight)
    precision = interpolate(rows.precision, precision, weight)
    return rows.with_target(*persist_rows(shift / precision, precision))
