"""From validated arrays to a fit, in a short list of stages."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from polyamp.arrays import Floats
from polyamp.bases.smooth import SmoothBasis
from polyamp.fitting.automatic import search_bases
from polyamp.fitting.calibration import compute_calibration
from polyamp.fitting.candidates import CandidateList
from polyamp.fitting.degree import list_degree_bases, search_degrees
from polyamp.fitting.growth import grow_terms
from polyamp.fitting.kernel import fit_kernel_basis
from polyamp.fitting.mcmc import sample_if_needed
from polyamp.fitting.origin import get_origin, search_origins
from polyamp.fitting.progress import Callback, Progress
from polyamp.fitting.reweighting import CandidateFit
from polyamp.fitting.screening import fit_smooth_basis
from polyamp.fitting.settings import Settings
from polyamp.operators.rows import Rows
from polyamp.operators.threads import limit_blas_threads
from polyamp.posterior.result import FitResult
from polyamp.posterior.status import Status
from polyamp.preprocessing.statistics import FeatureStatistics, compute_feature_statistics
from polyamp.rowwise import expand_rows

type BasisSearch = Callable[[CandidateList, FeatureStatistics], None]


def fit_model(
    X: Any,
    y: Floats,
    count: Floats,
    names: Sequence[str],
    settings: Settings,
    callback: Callback | None = None,
    offset: Floats | None = None,
) -> FitResult:
    """Fit a float64 array, or a Dask array, whose rows occurred ``count`` times.

    With a Dask array, the per-row vectors are instances of `ClusterVector` in its blocks.
    """
    rows = _load_rows(X, y, count, offset, names, settings)
    if not (likelihood := settings.build_likelihood()).is_additive:
        target = likelihood.compute_working_target(rows.y, rows.count, rows.offset)
        rows = rows.with_target(target, rows.precision)
    with limit_blas_threads(1), closing(Progress(callback)) as progress:
        statistics = compute_feature_statistics(rows, names, get_origin(settings, len(names)))
        candidates = CandidateList(settings, progress)
        BASIS_SEARCHES.get(settings.basis_name, fit_requested_basis)(candidates, statistics)
        search_origins(candidates, rows)
        best = sample_if_needed(candidates.select_best(), settings)
        return _finalize_result(best, candidates, count)


def fit_requested_basis(candidates: CandidateList, statistics: FeatureStatistics) -> None:
    """Add the fits of the basis that the settings name, at each degree if that is ``"auto"``."""
    settings = candidates.settings
    if settings.grows_terms:
        grow_terms(candidates, statistics)
    elif settings.has_smooth_basis:
        basis = settings.build_basis(statistics.features.names)
        assert isinstance(basis, SmoothBasis)
        fit_smooth_basis(candidates, statistics, basis)
    elif settings.degree == "auto":
        search_degrees(candidates, statistics)
    else:
        candidates.fit_basis(statistics, settings.build_basis(statistics.features.names))


BASIS_SEARCHES: dict[str, BasisSearch] = {"kernel": fit_kernel_basis, "auto": search_bases}
"""For values of ``basis`` that bring their own prior, candidates or adaptive loop."""


def _load_rows(
    X: Any,
    y: Floats,
    count: Floats,
    offset: Floats | None,
    names: Sequence[str],
    settings: Settings,
) -> Rows:
    """The rows of nonzero count, in blocks. A basis that is too large is refused first."""
    if settings.degree == "auto":
        term_count = len(list_degree_bases(names, settings.interaction_only)[-1])
    else:
        term_count = len(settings.build_basis(names))
    if not isinstance(X, np.ndarray):
        from polyamp.operators.cluster import ClusterRows  # Dask is optional

        return ClusterRows.from_dask(X, y, count, offset, term_count)
    index = slice(None) if count.all() else count > 0
    rows = Rows.from_arrays(X[index], y[index], count[index], term_count)
    rows.offset = rows.offset if offset is None else offset[index]
    return rows


def _finalize_result(best: CandidateFit, candidates: CandidateList, count: Floats) -> FitResult:
    """The selected fit with its calibration, and the record of the search."""
    row_weight = expand_rows(best.row_weight, count > 0) if len(best.row_weight) else np.zeros(0)
    return replace(
        best.result,
        **compute_calibration(best),
        row_weight=row_weight,
        degree_scores=candidates.degree_scores,
        n_iter=best.iteration_count,
        converged=best.solution.status == Status.CONVERGED,
        status=best.solution.status.value,
    )
