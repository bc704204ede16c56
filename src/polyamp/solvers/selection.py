"""The solvers by name, and the order in which ``solver="auto"`` tries them."""

from dataclasses import replace
from typing import Any

import numpy as np

from polyamp.arrays import Floats
from polyamp.bases import Basis
from polyamp.operators.design import Design
from polyamp.priors import TermMetadata
from polyamp.solvers.amp import AMP
from polyamp.solvers.base import LearningOptions, Solver, SolverState
from polyamp.solvers.ep import EP, count_step_flops, is_affordable
from polyamp.solvers.swamp import SweptAMP
from polyamp.solvers.vamp import VAMP
from polyamp.solvers.working_set import SmallWorkingSetEP, WorkingSetEP

type SolverClass = type[Solver[Any]]

SOLVERS: dict[str, SolverClass] = {solver.name: solver for solver in (AMP, VAMP, SweptAMP, EP)}

MAX_STEP_FLOPS = 1.5e9  # about 1,300 terms; past it, a working set is faster than full EP
_MAX_FALLBACK_FLOPS = 1e11  # full EP as the last resort takes minutes at this cost
_MAX_COUPLED_FLOPS = 5e11  # a quarter of an hour in all, where no working set can stand in
_MIN_ASYMPTOTIC_SIZE = 500  # rows and terms from which AMP's averages hold
_COLLINEAR_REDUNDANCY = 10  # features that repeat each one, as in spectra


class InterceptOnlySolver(Solver[None]):
    """For a design with no terms, where only the noise variance is unknown."""

    name = EP.name
    requires_independent_features = False

    def run_step(
        self, state: SolverState[None], options: LearningOptions, damping: float
    ) -> SolverState[None]:
        noise_variance = options.estimate_noise_variance(state.rss, 0, self.design.n)
        return replace(state, noise_variance=noise_variance, prediction_change=0, coef_change=0)


def list_solvers(design: Design, is_independent: bool, skip_fallback: bool) -> list[SolverClass]:
    """The solvers to try, in order. With ``skip_fallback``, a dense fit replaces large ones."""
    if count_step_flops(design.n + 1, len(design)) <= MAX_STEP_FLOPS:
        is_asymptotic = min(design.n, len(design)) >= _MIN_ASYMPTOTIC_SIZE
        return [AMP, EP] if is_independent and is_asymptotic else [EP, WorkingSetEP]
    order: list[SolverClass] = [AMP, WorkingSetEP] if is_independent else [WorkingSetEP, AMP]
    if skip_fallback:
        return [SmallWorkingSetEP if solver is WorkingSetEP else solver for solver in order]
    return [*order, EP] if is_affordable(design, _MAX_FALLBACK_FLOPS) else order


def list_named_solvers(name: str, design: Design, is_sparse: bool) -> list[SolverClass]:
    """The solver called ``name``. On a large design, sparse EP tries a working set first."""
    is_large = count_step_flops(design.n + 1, len(design)) > MAX_STEP_FLOPS
    if not (SOLVERS[name] is EP and is_sparse and is_large):
        return [SOLVERS[name]]
    return [WorkingSetEP, EP] if is_affordable(design, np.inf) else [WorkingSetEP]


def list_full_solvers(design: Design, is_independent: bool) -> list[SolverClass]:
    """`list_solvers` for a prior that couples terms, which a working set would take apart."""
    if not is_affordable(design, _MAX_COUPLED_FLOPS):
        return [AMP]
    is_large = count_step_flops(design.n + 1, len(design)) > MAX_STEP_FLOPS
    return [AMP, EP] if is_independent and is_large else [EP]


def suits_grouped_system(design: Design, metadata: TermMetadata) -> bool:
    """Whether an EP step is expensive, and the groups' matrices are smaller than the design."""
    row_count = len(design.rows.y)
    is_large = count_step_flops(row_count, len(design)) > MAX_STEP_FLOPS
    return is_large and len(np.unique(metadata.group)) * row_count < len(design)


def has_independent_features(design: Design, basis: Basis, second_moment: Floats | None) -> bool:
    """Whether the features look uncorrelated and light-tailed, as AMP assumes."""
    if second_moment is None or not basis.has_uncorrelated_terms or not len(design):
        return False
    redundancy, max_square = _measure_correlations(design, second_moment)
    variance = design.norm**2 / design.weight / basis.gaussian_variance[basis.group]
    tail_weight = np.bincount(basis.group, variance) / np.bincount(basis.group)
    # Among thousands of independent pairs, the largest squared correlation is below 30 / rows.
    is_uncorrelated = redundancy < 0.1 and max_square < 0.1 + 30 / (design.n + 1)
    return bool(is_uncorrelated and tail_weight.max() < 1.5)


def has_collinear_features(design: Design, second_moment: Floats | None) -> bool:
    """Whether each feature is, in effect, repeated by many others."""
    if second_moment is None:
        return False
    return _measure_correlations(design, second_moment)[0] > _COLLINEAR_REDUNDANCY


def _measure_correlations(design: Design, second_moment: Floats) -> tuple[float, float]:
    """A feature's summed squared correlations beyond chance, on average; and the largest one."""
    varying = np.flatnonzero(design.norm[: len(second_moment)])
    moment = second_moment[np.ix_(varying, varying)]
    std = np.sqrt(np.diag(moment))
    squares = np.square(moment / np.outer(std, std))
    np.fill_diagonal(squares, 0)
    # Chance alone gives each pair a squared correlation of 1 / rows.
    return squares.sum() / len(varying) - len(varying) / (design.n + 1), squares.max()
