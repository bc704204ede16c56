"""Lesson 4: when Bayes loses, and how to find out."""

from dataclasses import replace
from functools import cache, lru_cache
from typing import Any, cast

import numpy as np
from sklearn.linear_model import lars_path

from polyamp.bases.monomial import MonomialBasis
from polyamp.estimators import AMPRegressor
from polyamp.lessons.charts import BAYES, L1, Chart, Panel, Series, build_line, build_marker
from polyamp.lessons.trials import (
    NOISE_VARIANCE,
    PRIOR,
    Trial,
    compute_function_mse,
    draw_problem,
    get_theory_arguments,
    plot_recovery,
    run_trial,
)
from polyamp.priors import SpikeSlab
from polyamp.report import style
from polyamp.study.methods.oracle import posterior_mean
from polyamp.study.problems import Problem
from polyamp.theory import best_threshold, state_evolution

N_SAMPLES, N_FEATURES = 600, 50  # of the problem with a wrong prior
SMALL = (200, 20)  # rows and features of the problem with correlated features, and of the check

_WRONG = replace(BAYES, label="Your prior")
_LEARNED = style.get_style("empirical_bayes")
_WIDTHS = np.logspace(-4, 3, 22)


def build_wrong_prior(width: float = 1.0, odds: float = 1.0) -> SpikeSlab:
    """The true prior, with its slab variances times ``width`` and its odds times ``odds``."""
    return SpikeSlab(
        {group: odds * p / (odds * p + 1 - p) for group, p in PRIOR.inclusion.items()},
        {**PRIOR.variance, **{group: width * PRIOR.variance[group] for group in PRIOR.inclusion}},
    )


def predict_error(width: float = 1.0, odds: float = 1.0) -> float:
    """State evolution's function MSE under `build_wrong_prior`."""
    return state_evolution(
        PRIOR,
        assumed_prior=build_wrong_prior(width, odds),
        tol=1e-4,
        **get_theory_arguments(N_SAMPLES, N_FEATURES),
    ).function_mse


@cache
def predict_l1_error() -> float:
    """State evolution's function MSE for the best soft threshold on that problem."""
    problem = get_theory_arguments(N_SAMPLES, N_FEATURES)
    threshold = best_threshold(PRIOR, **problem)
    return state_evolution(PRIOR, assumed_prior=threshold, **problem).function_mse


def fit_best_lasso(problem: Problem) -> Trial:
    """LASSO at the knot of its path that is best on the test rows."""
    matrix = MonomialBasis(problem.X.shape[1]).compute_columns(problem.X)
    mean, scale, level = matrix.mean(axis=0), matrix.std(axis=0), problem.y.mean()
    _, _, path = lars_path((matrix - mean) / scale, problem.y - level, method="lasso")
    fits = path.T / scale
    errors = np.array([compute_function_mse(problem, coef, level - mean @ coef) for coef in fits])
    return Trial(style.get_style("lasso"), errors.min(keepdims=True), fits[errors.argmin()])


class WrongPrior:
    """AMP under `build_wrong_prior`, and empirical Bayes, on the same rows."""

    def __init__(self, width: float = 0.01, odds: float = 1.0, seed: int = 0) -> None:
        self.width, self.odds = width, odds
        self.problem = draw_problem(N_SAMPLES, N_FEATURES, seed)
        self.fixed = run_trial(
            self.problem, _WRONG, solver="amp", prior=build_wrong_prior(width, odds)
        )
        self.learned = _fit_learned_prior(seed)

    def tabulate_priors(self) -> list[dict[str, str]]:
        """Each group's probability and slab variance: the true, the fixed and the learned."""
        priors = {"True": PRIOR, "Yours": build_wrong_prior(self.width, self.odds)}
        if self.learned.model is not None:
            priors["Learned"] = cast(SpikeSlab, self.learned.model.prior_)
        return [
            {"Probability, variance": name}
            | {
                group.capitalize(): f"{prior.inclusion[group]:.2g}, {prior.variance[group]:.2g}"
                for group in PRIOR.inclusion
            }
            for name, prior in priors.items()
        ]


class Correlated:
    """The true prior in AMP and VAMP, against the default fit and LASSO, on correlated features."""

    def __init__(self, correlation: float = 0.9, seed: int = 0) -> None:
        self.problem = problem = draw_problem(*SMALL, seed, correlation)
        self.fixed: dict[str, Any] = {"prior": PRIOR, "noise_variance": NOISE_VARIANCE}
        self.amp, self.vamp = (
            run_trial(problem, style.get_style(solver), solver=solver, **self.fixed)
            for solver in ("amp", "vamp")
        )
        self.default = run_trial(problem, replace(_LEARNED, label="Default fit"))
        self.lasso = fit_best_lasso(problem)
        self.oracle_error = compute_function_mse(problem, *posterior_mean(problem))

    def tabulate_verdicts(self) -> list[dict[str, str]]:
        """Run MCMC under the true, the learned and a wrong prior, and judge fits against it."""
        from polyamp import reference  # PyMC is slow to import

        narrow: dict[str, Any] = self.fixed | {"prior": build_wrong_prior(width=1e-4)}
        wrong = run_trial(self.problem, replace(_WRONG, label="Narrow prior"), **narrow)
        amp = replace(self.amp, series=replace(BAYES, label="AMP's last iterate"))
        cases = [
            ("true prior", AMPRegressor(**self.fixed), [amp, self.lasso, wrong]),
            ("learned prior", self.default.model, [self.default]),
            ("narrow prior", AMPRegressor(**narrow), [wrong]),
        ]
        X, y, rows = self.problem.X, self.problem.y, []
        for under, model, trials in cases:
            if model is None:
                continue
            draws = reference.sample(model, X, y, draws=500, tune=500, cores=1)
            for trial in trials:
                check = reference.validate(trial.coef, draws)
                rows.append(
                    {
                        "Fit": trial.series.label,
                        "MCMC under the": under,
                        "Verdict": check.verdict,
                        "Distance D": f"{check.distance:.2g}",
                        "Test MSE": f"{trial.path[-1]:.2g}",
                    }
                )
        return rows


fit_correlated = lru_cache(maxsize=64)(Correlated)
"""`Correlated`, cached for the sections that share one."""


def plot_wrong_prior(case: WrongPrior) -> Chart:
    """The cost of a misspecified slab, and each coefficient's error in the two fits."""
    series = [
        Series(_WIDTHS, _predict_error_curve(case.odds), **_WRONG.as_theory()),
        Series(None, predict_l1_error(), **L1.as_theory()),
        build_line(None, case.learned.error, _LEARNED),
        build_marker(case.width, case.fixed.error, _WRONG, _WRONG.label),
    ]
    labels = "Assumed / true slab variance", style.get_axis_label("function_mse")
    return Chart(
        "Test error against the assumed slab variance, and each coefficient's error",
        [
            Panel(series, *labels, "log", "log"),
            plot_recovery(case.problem, case.fixed, case.learned),
        ],
    )


def plot_correlated(case: Correlated) -> Chart:
    """Each solver's error by iteration, with LASSO's and the oracle's as levels."""
    series = [trial.plot_path() for trial in (case.amp, case.vamp, case.default)]
    series.append(build_line(None, case.lasso.error, case.lasso.series))
    series.append(build_line(None, case.oracle_error, style.get_style("oracle")))
    return Chart(
        "Test error by iteration for AMP, VAMP and the default fit, with LASSO and the oracle",
        [Panel(series, "Iteration", style.get_axis_label("function_mse"), "log", "log")],
    )


@cache
def _fit_learned_prior(seed: int) -> Trial:
    return run_trial(draw_problem(N_SAMPLES, N_FEATURES, seed), _LEARNED)


@cache
def _predict_error_curve(odds: float) -> list[float]:
    return [predict_error(width, odds) for width in _WIDTHS]
