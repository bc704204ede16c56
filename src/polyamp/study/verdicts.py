"""Each estimate's distance from MCMC under its own model, and under the study's reference model.

A distance says something of a solver only if both sides have the same prior and noise. A fit whose
posterior none of the study's ``mcmc`` entries has sampled therefore gets chains of its own.
"""

from typing import Any

import numpy as np

from polyamp.io.results import OTHER_MODEL
from polyamp.study.fingerprint import compute_fingerprint
from polyamp.study.methods import Method
from polyamp.study.methods.base import Estimate
from polyamp.study.methods.reference import Mcmc
from polyamp.study.problems import Problem
from polyamp.study.scoring import Run, capture_errors


def judge_estimates(
    problem: Problem,
    methods: dict[str, Method],
    estimates: dict[str, Estimate],
    runs: dict[str, Run],
    seed: int,
) -> Any:
    """Add distances, verdicts and convergence diagnostics to ``runs``.

    Returns the annotated draws of the first ``mcmc`` entry that has any, or None.
    """
    samplers = {key: m for key, m in methods.items() if isinstance(m, Mcmc) and key in estimates}
    # The labels of the estimates, by the hash of the posterior that they approximate.
    pending: dict[str | None, list[str]] = {}
    for label in (label for label in estimates if label not in samplers):
        pending.setdefault(_hash_posterior(estimates[label].posterior_model), []).append(label)

    trees = []
    for index, (label, sampler) in enumerate(samplers.items()):
        reference = estimates[label]
        key = "" if sampler.hierarchical else _hash_posterior(reference.posterior_model)
        same_model = pending.pop(key, [])
        other_model = [other for labels in pending.values() for other in labels if index == 0]
        models = {
            name: estimates[name].detail for name in samplers if not index and len(samplers) > 1
        }
        with capture_errors(runs[label], "The estimates were not checked"):
            trees.append(
                _annotate_draws(problem, reference, estimates, same_model, other_model, models)
            )
            _record_validation(trees[-1]["validation"], runs[label], runs)

    pending.pop(None, None)
    for labels in pending.values() if samplers else ():
        sampler = next(iter(samplers.values())).replace(hierarchical=False)
        _judge_separately(
            problem, sampler, {label: estimates[label] for label in labels}, runs, seed
        )
    return trees[0] if trees else None


def _hash_posterior(model: Any) -> str | None:
    """Equal for fitted models that have the same terms, prior and noise; None without a model."""
    if model is None:
        return None
    return compute_fingerprint(model.fit_.basis, model.prior_, model.likelihood_)


def _annotate_draws(
    problem: Problem,
    reference: Estimate,
    estimates: dict[str, Estimate],
    same_model: list[str],
    other_model: list[str],
    models: dict[str, Any],
) -> Any:
    """Estimates of the sampled posterior come first, because the report leads with the first."""
    from polyamp.reference import annotate

    model, basis = reference.posterior_model, reference.polynomial and reference.polynomial.basis
    subjects = {label: estimates[label].subject for label in same_model} | {
        label: estimates[label].subject
        for label in estimates
        if label in other_model
        and (polynomial := estimates[label].polynomial)
        and polynomial.basis == basis
    }
    truth = problem.truth.coef if problem.truth and problem.truth.basis == basis else None
    idata = annotate(reference.detail, subjects or {"Default solver": model}, truth, models=models)
    validation = idata["validation"].to_dataset()
    is_other = validation["estimate"].isin(other_model).values
    sentences = [
        f"{label} does not have the sampled prior and noise. Its distance D from this other "
        f"model's posterior mean is {distance:.2g}, which is no verdict on its solver."
        for label, distance in validation["distance"].to_series().items()
    ]
    for name, values in (("verdict", OTHER_MODEL), ("sentence", sentences)):
        validation[name] = "estimate", np.where(is_other, values, validation[name])
    idata["validation"] = validation
    return idata


def _record_validation(validation: Any, reference: Run, runs: dict[str, Run]) -> None:
    reference |= {name: validation.attrs[name] for name in ("r_hat", "ess_bulk", "ess_tail")}
    if not validation.attrs["chains_pass"]:
        reference |= {"status": "max_iter", "message": validation.attrs["chains_sentence"]}
    for label in runs.keys() & validation["estimate"].values.tolist():
        distance = validation["distance"].sel(estimate=label).item()
        verdict = validation["verdict"].sel(estimate=label).item()
        runs[label] |= {"reference_distance": distance, "verdict": verdict}
        if verdict == OTHER_MODEL:
            runs[label]["cross_model_distance"] = distance


def _judge_separately(
    problem: Problem, sampler: Mcmc, estimates: dict[str, Estimate], runs: dict[str, Run], seed: int
) -> None:
    """Sample the posterior that these estimates share, and judge them against it."""
    from polyamp.reference import validate

    idata = None
    for label, estimate in estimates.items():
        with capture_errors(runs[label], "It was not checked under its own prior and noise"):
            idata = idata or sampler.sample_posterior(estimate.posterior_model, problem, seed)
            validation = validate(estimate.subject, idata)
            runs[label] |= {
                "reference_distance": validation.distance,
                "verdict": validation.verdict,
            }
