"""The candidates for one basis: the default start of learning, and the alternatives to it."""

from polyamp.fitting.problem import ReducedProblem
from polyamp.fitting.reweighting import CandidateFit
from polyamp.fitting.settings import Settings
from polyamp.fitting.solving import Candidate
from polyamp.priors import Prior, SpikeSlab
from polyamp.solvers import selection
from polyamp.solvers.ep import EP, is_affordable
from polyamp.solvers.grouped import GroupedEP, GroupedSystem
from polyamp.solvers.ridge import fit_ridge

# The cost of an EP step up to which a wide design is checked against ridge: a second as a routine,
# and half a minute where the sparse fit is suspect.
_MAX_ROUTINE_FLOPS = 2e10
_MAX_SUSPECT_FLOPS = 5e11
_MIN_RIDGE_GAIN = 0.05  # where most terms matter, ridge gains up to this at any optimum


def build_default_candidate(
    problem: ReducedProblem, prior: Prior | type[Prior], settings: Settings
) -> Candidate:
    """The candidate of a fixed prior, or of a prior class from its own start."""
    design, has_ridge_fallback = problem.design, False
    if not isinstance(prior, Prior):
        prior = prior.build_initial_prior(problem.metadata, design.sum_of_squares, design.n)
        has_ridge_fallback = not prior.couples_terms and _is_wide_and_collinear(problem)
    if not len(design):
        return Candidate(problem, prior, [selection.InterceptOnlySolver])
    if settings.solver in selection.SOLVERS:
        is_sparse = prior.has_spike and not prior.couples_terms
        solvers = selection.list_named_solvers(settings.solver, design, is_sparse)
        return Candidate(problem, prior, solvers)
    solvers = selection.list_solvers(design, problem.is_independent, has_ridge_fallback)
    if prior.couples_terms:
        solvers = selection.list_full_solvers(design, problem.is_independent)
    if not prior.has_spike:
        solvers = [solver if solver.supports_dense_prior else EP for solver in solvers]
    return Candidate(problem, prior, list(dict.fromkeys(solvers)))


def list_alternative_candidates(
    default: Candidate, fit: CandidateFit | None, settings: Settings
) -> list[Candidate]:
    """Other starts for a learned prior, given the ``default`` candidate's ``fit``, if it has one.

    Where ridge predicts better, learning has stopped at a local optimum: with opposing collinear
    terms, at a narrow slab that leaves their contrast in the noise. It restarts from ridge's
    coefficients and noise. On a wide design no sparse fit may be right, so a dense prior competes.
    """
    problem, prior = default.problem, default.prior
    design, metadata, candidates = problem.design, problem.metadata, []
    if len(design) and fit is not None and fit.solution.solver.supports_dense_prior:
        for start in prior.list_alternative_starts(metadata, design.sum_of_squares):
            candidates.append(Candidate(problem, start, [type(fit.solution.solver)]))
    has_dense_start = _suits_dense_start(default, fit, settings)
    if has_dense_start:
        start = SpikeSlab.from_inclusion(metadata, design.sum_of_squares, 1.0)
        candidates.append(Candidate(problem, start, [EP]))
    if not settings.supports_correlated_features or not _is_ridge_check_useful(problem, fit):
        return candidates
    if fit is not None and not fit.result.likelihood.is_additive:
        design, metadata = fit.problem.design, fit.problem.metadata  # the sites that were fitted
    is_grouped = selection.suits_grouped_system(design, metadata)
    ridge = fit_ridge(design, GroupedSystem(design, metadata) if is_grouped else None)
    if fit is not None and ridge.gcv_error >= (1 - _MIN_RIDGE_GAIN) * fit.solution.gcv_error:
        return candidates
    sum_of_squares = max(ridge.coef_sum_of_squares, design.sum_of_squares)
    if is_affordable(design, selection.MAX_STEP_FLOPS) and not _is_wide_and_collinear(problem):
        start = prior.build_initial_prior(metadata, sum_of_squares, design.n)
        candidates.append(Candidate(problem, start, [EP], ridge.noise_variance))
    if prior.has_spike and not has_dense_start and (fit is None or len(design) > design.n):
        start = SpikeSlab.from_inclusion(metadata, sum_of_squares, 1.0)
        solver = GroupedEP if is_grouped else EP
        candidates.append(Candidate(problem, start, [solver], ridge.noise_variance))
    return candidates


def _suits_dense_start(default: Candidate, fit: CandidateFit | None, settings: Settings) -> bool:
    """A class or a count says little, so a small table often has many terms too weak to select."""
    design = default.problem.design
    return (
        fit is not None
        and fit.result.likelihood.is_discrete
        and type(default.prior) is SpikeSlab
        and settings.supports_correlated_features
        and default.solvers[0] is EP
        and is_affordable(design, selection.MAX_STEP_FLOPS)
    )


def _is_ridge_check_useful(problem: ReducedProblem, fit: CandidateFit | None) -> bool:
    design = problem.design
    if fit is None:
        return is_affordable(design, _MAX_SUSPECT_FLOPS)
    if problem.is_independent or not len(design):
        return False
    if len(design) <= design.n:
        return is_affordable(design, selection.MAX_STEP_FLOPS)
    is_suspect = fit.solution.solver.reached_size_limit or _is_wide_and_collinear(problem)
    return is_affordable(design, _MAX_SUSPECT_FLOPS if is_suspect else _MAX_ROUTINE_FLOPS)


def _is_wide_and_collinear(problem: ReducedProblem) -> bool:
    design, second_moment = problem.design, problem.statistics.second_moment
    return len(design) > design.n and selection.has_collinear_features(design, second_moment)
