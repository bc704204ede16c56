"""The search of ``degree="auto"`` on monomials."""

from collections.abc import Sequence

import numpy as np

from polyamp.bases.monomial import MonomialBasis
from polyamp.errors import DivergenceError
from polyamp.fitting.candidates import CandidateList, compute_scores
from polyamp.fitting.cross_validation import ComparedModel
from polyamp.fitting.problem import find_kept_terms
from polyamp.preprocessing.statistics import FeatureStatistics

MAX_TERMS = 5000  # above degree 2, where AMP fails and EP's cost is cubic
MAX_DEGREE = 12  # higher monomials are collinear to within round-off
_MAX_QUADRATIC_TERMS = 1_000_000  # AMP fits this many in about a minute
_MAX_UNCONDITIONAL_DEGREE = 4
_MAX_DEGREE_STEP = 2  # an even function gains nothing from degree 3, and then does from 4
_MIN_FOLD_GAIN = -0.5  # standard errors; fits on folds have fewer rows, which favours a low degree


def list_degree_bases(
    names: Sequence[str], interaction_only: bool = False, max_degree: int = 5
) -> list[MonomialBasis]:
    """The bases up to ``max_degree`` that are small enough to search, in order of degree."""
    max_degree = min(max_degree, len(names)) if interaction_only else max_degree
    bases = [
        MonomialBasis(degree=degree, interaction_only=bool(interaction_only)).for_features(names)
        for degree in range(1, max_degree + 1)
    ]
    max_terms = {1: np.inf, 2: _MAX_QUADRATIC_TERMS}
    return [basis for basis in bases if basis.term_count <= max_terms.get(basis.degree, MAX_TERMS)]


def search_degrees(candidates: CandidateList, statistics: FeatureStatistics) -> None:
    """Raise the degree while that helps, and add the best fit that has all of ``keep_terms``."""
    settings, names = candidates.settings, statistics.features.names
    bases = list_degree_bases(names, settings.interaction_only, MAX_DEGREE)
    is_kept = find_kept_terms(bases[-1], names, settings.keep_terms)
    best, best_degree, fits, errors = None, 0, {}, []
    for basis in bases:
        if best and basis.degree > max(_MAX_UNCONDITIONAL_DEGREE, best_degree + _MAX_DEGREE_STEP):
            break
        if is_kept[len(basis) :].any():
            continue
        try:
            model = ComparedModel.from_basis(basis, candidates, statistics)
        except DivergenceError as error:
            errors.append(error)
            if len(errors) == _MAX_UNCONDITIONAL_DEGREE:
                break
            continue
        fits[basis.degree] = model.fit
        if best is None or model.is_better_than(best, _MIN_FOLD_GAIN):
            best, best_degree = model, basis.degree
    if best is None:
        raise errors[0]
    candidates.fits.append(best.fit)
    candidates.degree_scores = np.column_stack([list(fits), *compute_scores(list(fits.values()))])
