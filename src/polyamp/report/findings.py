"""What a comparison found, in sentences computed from its numbers."""

import numpy as np
import xarray as xr

from polyamp.report import scores
from polyamp.report.blocks import Text, format_count, format_list, format_number

#: The polynomial is the wrong model if gradient boosting has under this fraction of its error.
MISSPECIFIED_RATIO = 0.8
#: A model has found something if it cuts a baseline's error to this fraction.
IMPROVEMENT_RATIO = 0.97

_NOT_POLYNOMIAL = ("boosting", "linear", "sklearn", "auto_basis")


def collect_findings(results: xr.Dataset) -> list[Text]:
    """The few things that a reader of the results must not miss."""
    dims = scores.get_swept_dims(results)
    texts = [] if dims else _describe_ranking(results)
    for name, cell in scores.iter_cells(results, dims) if scores.is_table(results) else ():
        for finding in _describe_suitability(cell):
            texts.append(Text(f"{name}. {finding.text}".removeprefix(". "), finding.severity))
    return texts + _describe_failures(results)


def _rank_complete_runs(cell: xr.Dataset) -> list[tuple[float, str, xr.Dataset]]:
    """The error, label and runs of each estimator that scored on every realization, best first."""
    score = scores.get_main_score(cell)
    ranked = [
        (scores.average_score(runs, score).item(), series.label, runs)
        for series, runs in scores.iter_estimators(cell)
        if runs[score].notnull().all() and runs["kind"] != "oracle"
    ]
    return sorted(ranked, key=lambda entry: entry[0])


def _describe_ranking(cell: xr.Dataset) -> list[Text]:
    ranked = _rank_complete_runs(cell)
    if len(ranked) < 2:
        return []
    min_error = ranked[0][0]
    close = [label for error, label, _ in ranked if error <= 1.02 * min_error]
    text = f"{format_list(close)} {'has' if len(close) == 1 else 'have'} the least test error"
    text += f", {format_number(min_error)}" + (", to within 2%." if len(close) > 1 else ".")
    others = [
        f"{label} {format_number(error / min_error)}"
        for error, label, _ in ranked[len(close) :]
        if min_error
    ]
    return [Text(text + (f" Others, in multiples of that: {', '.join(others)}." if others else ""))]


def _describe_suitability(cell: xr.Dataset) -> list[Text]:
    """Whether a polynomial suits a table, judged against boosting, a line and the mean."""
    ranked = _rank_complete_runs(cell)
    baselines = {runs["kind"].item(): (error, runs) for error, _, runs in reversed(ranked)}
    polynomials = [entry for entry in ranked if entry[2]["kind"].item() not in _NOT_POLYNOMIAL]
    variance = float(cell["target_variance"].mean())
    if not polynomials or not polynomials[0][0] > 1e-12 * variance > 0:
        return []
    # On classes and counts too, the mean's squared error is the variance.
    squared_error = scores.average_score(ranked[0][2], "test_mse").item()
    if squared_error > IMPROVEMENT_RATIO * variance:
        return [Text("No method predicts this target clearly better than its mean does.", "bad")]
    error, label, runs = polynomials[0]
    texts = []
    if "boosting" in baselines:
        boosting_error, boosting_runs = baselines["boosting"]
        if boosting_error >= MISSPECIFIED_RATIO * error:
            claim, advice, severity = "A polynomial is a fair", "", "good"
        elif _is_significantly_lower(boosting_runs, runs):
            claim, severity = "This polynomial is the wrong", "bad"
            advice = " A higher degree or another basis may do better."
        else:
            claim, severity = "This polynomial may be the wrong", "warning"
            advice = " The folds differ too much to be sure."
        ratio = format_number(boosting_error / error, 2)
        evidence = f"gradient boosting has {ratio} times the error of the best one ({label})."
        texts.append(Text(f"{claim} model for this table: {evidence}{advice}", severity))
    if "auto_basis" in baselines and baselines["auto_basis"][0] < IMPROVEMENT_RATIO * error:
        ratio = format_number(baselines["auto_basis"][0] / error, 2)
        evidence = f"The automatic basis has {ratio} times the best polynomial's error."
        texts.append(Text(f"{evidence} To fit it, run polyamp fit with --basis auto."))
    if "linear" in baselines and error > IMPROVEMENT_RATIO * baselines["linear"][0]:
        ratio = format_number(baselines["linear"][0] / error)
        evidence = f"it has {ratio} times the best polynomial's error."
        texts.append(Text(f"A linear fit is enough for this table: {evidence}", "warning"))
    return texts


def _is_significantly_lower(baseline: xr.Dataset, runs: xr.Dataset) -> bool:
    """Whether the baseline's error is lower by two standard errors of the paired differences."""
    score = scores.get_main_score(runs)
    differences = (runs[score] - baseline[score]).values
    return bool(
        (differences > 0).all()
        or differences.mean() > 2 * differences.std(ddof=1) / np.sqrt(differences.size)
    )


def _describe_failures(results: xr.Dataset) -> list[Text]:
    failed = [
        f"{series.label} ({scores.describe_statuses(runs)})"
        for series, runs in scores.iter_estimators(results)
        if scores.count_failures(runs).any()
    ]
    if not failed:
        return []
    failure_count, runs = int(scores.count_failures(results).sum()), results["status"].size
    opening = (
        "No run gave an estimate"
        if failure_count == runs
        else f"{failure_count:,} of {format_count(runs, 'run')} gave no estimate"
    )
    return [
        Text(f"{opening}: {format_list(failed)}.", "bad" if failure_count == runs else "warning")
    ]
