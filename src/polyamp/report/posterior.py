"""The part of the report on the MCMC reference, from the tree that ``reference.annotate`` gives."""

from collections import Counter
from itertools import starmap
from typing import Any

import numpy as np
import xarray as xr

from polyamp.arrays import Ints
from polyamp.io.results import OTHER_MODEL
from polyamp.report import agreement, chains, scores, style
from polyamp.report.blocks import (
    Answer,
    Block,
    FigureBlock,
    Section,
    Table,
    Text,
    format_count,
    format_list,
    format_number,
)
from polyamp.report.model_fit import find_discrepancies

#: How many terms get a trace, and how many a row of a table, as worst-mixing and as largest.
TRACE_COUNT, TABLE_ROW_COUNT = 4, 8
#: The forest plot has the largest terms, then those on which the estimate is furthest off.
FOREST_LARGEST, FOREST_FURTHEST = 12, 4

_SEVERITIES = {"agree": "good", "disagree": "bad", "inconclusive": "warning", OTHER_MODEL: "plain"}
_OTHER_MODEL_NOTE = (
    " Other model: the estimate does not have the sampled prior and noise, so it need not match "
    "these draws, here or in the figures."
)


def answer_questions(idata: xr.DataTree, results: xr.Dataset | None = None) -> list[Answer]:
    """Did the chains mix, does the solver agree, does the model fit? Each "no" has a next step."""
    validation = idata["validation"].to_dataset()
    first = validation.isel(estimate=0)
    name, sentence, verdict = (first[key].item() for key in ("estimate", "sentence", "verdict"))
    if sentence.startswith(name):
        sentence = _get_styles([name], results)[0].label + sentence.removeprefix(name)
    if verdict == "disagree" and "mcmc'" not in sentence and 'mcmc"' not in sentence:
        sentence += " Refit with solver='mcmc'."
    word = {"agree": "Yes.", "disagree": "No."}.get(verdict, "Not known.")
    return [
        _answer_mixing(validation.attrs),
        Answer("Does the solver agree?", word, sentence, _SEVERITIES[verdict]),
        _answer_model_fit(idata["predictive_check"].to_dataset()),
    ]


def _answer_mixing(attrs: dict[str, Any]) -> Answer:
    question = "Did the chains mix?"
    if attrs["chains_pass"]:
        text = f"R-hat is at most {attrs['r_hat']:.3f}, and ESS at least {attrs['ess_bulk']:,.0f}."
        return Answer(question, "Yes.", text, "good")
    reason = attrs["chains_sentence"].partition(". ")[0].removesuffix(".")
    return Answer(question, "No.", f"{reason}. Sample again with more draws or chains.", "bad")


def _answer_model_fit(check: xr.Dataset) -> Answer:
    question, found = "Does the model fit?", find_discrepancies(check)
    if found is None:
        return Answer(question, "Not known.", "There are too few rows to check.", "warning")
    if not found:
        text = "The residuals' trend, spread and tails are like those that the model predicts."
        return Answer(question, "Yes.", text, "good")
    findings = format_list(one.finding for one in found)
    steps = " ".join(dict.fromkeys(one.next_step for one in found))
    return Answer(question, "No.", f"{findings[0].upper()}{findings[1:]}. {steps}", "bad")


def count_verdicts(results: xr.Dataset | None) -> list[Text]:
    """A count of the verdicts on all runs of a study."""
    if results is None or "verdict" not in results or results.attrs.get("migrated_from") == 1:
        return []
    counts = {
        series.label: Counter(runs["verdict"].values.ravel().tolist())
        for series, runs in scores.iter_estimators(results)
        if not runs["verdict"].isin(["", OTHER_MODEL]).all()
    }
    total = sum(counts.values(), Counter[str]())
    if not total:
        return []
    severity = "bad" if "disagree" in total else "good" if {*total} == {"agree"} else "warning"
    tallies = "; ".join(
        f"{label}, {format_list(f'{n:,} {word or "unchecked"}' for word, n in count.items())}"
        for label, count in counts.items()
    )
    return [Text(f"Runs against MCMC under their own prior and noise: {tallies}.", severity)]


def describe_sample(idata: xr.DataTree) -> str:
    """The size of the sample, in one line."""
    sizes = idata["posterior"].sizes
    draws = f"{format_count(sizes['chain'], 'chain')} of {format_count(sizes['draw'], 'draw')}"
    return f"{draws} · {format_count(sizes['term'], 'term')}"


def describe_scope(results: xr.Dataset) -> list[Block]:
    """A note that the draws are of the study's first cell, if it has several."""
    if results["status"].isel(estimator=0).size == 1:
        return []
    name = next(scores.iter_cells(results, scores.get_swept_dims(results)))[0]
    unit = "fold" if scores.is_table(results) else "realization"
    return [Text(f"From here on the page shows the first {unit} only. {name}", "note")]


def build_sections(idata: xr.DataTree, results: xr.Dataset | None = None) -> list[Section]:
    """Agreement with the estimates, the chains' own checks, and the fit to the data."""
    terms = idata["validation"].to_dataset()
    draws = idata["posterior"].to_dataset()[terms.attrs["variable"]]
    scope = [] if results is None or "model" in idata.children else describe_scope(results)
    styles = _get_styles(terms["estimate"].values.tolist(), results)
    return [
        Section("Against MCMC", scope + _build_agreement(terms, draws, styles)),
        Section("Did the chains mix?", _build_diagnostics(terms, draws, describe_sample(idata))),
        Section(
            "Does the model fit the data?",
            _build_predictive_check(idata["predictive_check"].to_dataset()),
        ),
    ]


def _get_styles(names: list[str], results: xr.Dataset | None) -> list[style.SeriesStyle]:
    """Each estimate's style: the one that it has in the comparison, if it is part of one."""
    compared = () if results is None else scores.iter_estimators(results)
    known = {runs["estimator"].item(): series for series, runs in compared}
    return [known.get(name) or style.get_style(name) for name in names]


def _find_top(score: xr.DataArray, count: int) -> Ints:
    """Where the ``count`` highest values are, NaN aside."""
    values = score.values
    return np.argsort(-values, kind="stable")[: min(count, int((~np.isnan(values)).sum()))]


def _find_largest(terms: xr.Dataset, count: int) -> Ints:
    size = abs(terms["mean"]) * terms["column_scale"]
    return _find_top(size.where(size > 0), count)


def _find_worst_mixing(terms: xr.Dataset, count: int) -> Ints:
    """The checked terms that come nearest to a limit, or are furthest past one."""
    limits = terms.attrs
    min_ess = np.fmin(terms["ess_bulk"], terms["ess_tail"])
    severity = np.fmax(
        (terms["r_hat"] - 1) / (limits["r_hat_limit"] - 1), limits["ess_limit"] / min_ess
    )
    return _find_top(severity.fillna(np.inf).where(terms["checked"] > 0), count)


def _build_agreement(
    terms: xr.Dataset, draws: xr.DataArray, styles: list[style.SeriesStyle]
) -> list[Block]:
    first, name = terms.isel(estimate=0), styles[0].label
    columns = {
        "coef_distance": "D on coefficients",
        "fitted_distance": "D on fitted values",
        "inclusion_gap": "Largest difference in inclusion",
        "std_ratio": "Ratio of standard deviations",
    }
    verdicts = terms["verdict"].values.tolist()
    rows = [
        [
            series.label,
            verdicts[row],
            *(format_number(terms[key][row].item(), 2) for key in columns),
        ]
        for row, series in enumerate(styles)
    ]
    note = (
        "D is the fraction by which an estimate's expected squared error exceeds the posterior "
        f"mean's. An estimate agrees when both are at most {terms.attrs['threshold']:g}."
    ) + (_OTHER_MODEL_NOTE if OTHER_MODEL in verdicts else "")
    highlights = {(row, 1): _SEVERITIES[verdict] for row, verdict in enumerate(verdicts)}
    table = Table(["Estimate", "Verdict", *columns.values()], rows, note, 2, highlights)
    differences = abs(first["estimate_mean"] - terms["mean"]) * terms["column_scale"]
    largest = _find_largest(terms, FOREST_LARGEST)
    furthest = [
        i for i in _find_top(differences, FOREST_LARGEST + FOREST_FURTHEST) if i not in largest
    ]
    shown = [*largest, *furthest[:FOREST_FURTHEST]]
    overlays = {
        styles[row]: terms["estimate_mean"].values[row, shown] for row in _select_overlays(styles)
    }
    if "truth" in terms:
        overlays[style.get_style("truth")] = terms["truth"].values[shown]
    selection = "No term is in any draw. A few terms"
    if len(largest):
        selection = f"The {format_count(len(largest), 'largest term')}"
    if len(largest) and furthest:
        selection += f", then {len(shown) - len(largest)} on which {name} is furthest from MCMC"
    is_centered = terms.attrs["variable"] != "coef"
    basis = " Coefficients are those of the centred features." if is_centered else ""
    return [
        table,
        *([Text(first["details"].item())] if terms.attrs["floor"] >= 0 else []),
        FigureBlock(
            agreement.plot_forest(terms.isel(term=shown), draws.isel(term=shown), overlays),
            "Forest plot",
            f"{selection}, with {format_list(series.label for series in overlays)} laid over the "
            f"posterior's 50% and 90% intervals. The right panel is a close-up.{basis}",
            f"{name} sits on the posterior mean, at zero in the close-up."
            + (" The truth is inside about nine of ten thin lines." if "truth" in terms else ""),
        ),
        FigureBlock(
            agreement.plot_against_mcmc(first, styles[0]),
            f"{name} against MCMC",
            f"One point for each of the {format_count(terms.sizes['term'], 'term')}.",
            "Every point lies on the diagonal. Inclusion probabilities scatter a little, from "
            "Monte Carlo error.",
        ),
    ]


def _select_overlays(styles: list[style.SeriesStyle]) -> list[int]:
    """The estimates that the forest plot has room for: the first, and LASSO or the next two."""
    others = range(1, len(styles))
    return [0, *([row for row in others if "lasso" in styles[row].label.lower()] or others)[:2]]


def _build_diagnostics(terms: xr.Dataset, draws: xr.DataArray, size: str) -> list[Block]:
    limits = terms.attrs
    blocks: list[Block] = [
        Text(limits["chains_sentence"], "good" if limits["chains_pass"] else "warning"),
        Text(size, "note"),
    ]
    if limits["n_checked"]:
        blocks.append(
            FigureBlock(
                chains.plot_diagnostics(terms),
                "R-hat, ESS and MCSE",
                "ArviZ's diagnostics of the checked terms: how well the chains agree, how many "
                "independent draws they are worth, and how precise each posterior mean is.",
                f"R-hat at most {limits['r_hat_limit']:g} and ESS at least "
                f"{limits['ess_limit']:g}, which puts the MCSE left of its line.",
            )
        )
    for kind, chosen in (
        ("worst-mixing", _find_worst_mixing(terms, TABLE_ROW_COUNT)),
        ("largest", _find_largest(terms, TABLE_ROW_COUNT)),
    ):
        if len(chosen):
            blocks += [
                FigureBlock(
                    chains.plot_traces_and_ranks(
                        draws.isel(term=chosen[:TRACE_COUNT]), limits["ess_limit"]
                    ),
                    f"Traces and ranks of the {kind} terms",
                    "The draws of each term, and their ranks when there are several chains. Each "
                    "colour is a chain.",
                    "The traces overlap with no drift, and the rank lines stay inside the grey "
                    "band. An uncertain term jumps to zero and back, often and in every chain.",
                ),
                _build_term_table(terms.isel(term=chosen), f"{kind.capitalize()} terms"),
            ]
    return blocks


def _build_term_table(terms: xr.Dataset, title: str) -> Table:
    columns = ["inclusion", "mean", "std", "mcse_mean", "r_hat", "ess_bulk", "ess_tail"]
    limits, rows, highlights = terms.attrs, [], dict[tuple[int, int], str]()
    for row, (name, term) in enumerate(terms[columns].to_dataframe().iterrows()):
        inclusion, mean, std, mcse, r_hat, *ess = term[columns]
        numbers = (mean, 4), (std, 2), (mcse, 2), (r_hat, 3 + (r_hat >= 1))
        rows.append([str(name), f"{inclusion:.2f}", *starmap(format_number, numbers)])
        rows[-1] += [format_number(np.rint(size), 1) for size in ess]
        failed = [r_hat > limits["r_hat_limit"], *(size < limits["ess_limit"] for size in ess)]
        highlights |= {(row, column): "bad" for column, bad in enumerate(failed, 5) if bad}
    header = [title, "Inclusion", "Mean", "Sd", "MCSE", "R-hat", "Bulk ESS", "Tail ESS"]
    return Table(header, rows, highlights=highlights)


def _build_predictive_check(check: xr.Dataset) -> list[Block]:
    loo, rows = check.attrs, check.sizes["row"]
    which = format_count(rows, "training row")
    if rows < loo["n_rows"]:
        which += f", spread evenly over all {loo['n_rows']:,}"
    unreliable = int((~(check["pareto_k"] <= loo["good_k"])).sum())
    reliability = (
        f"Pareto k is above {loo['good_k']:.2f} or undefined on {format_count(unreliable, 'row')}, "
        "where this estimate is unreliable and likely too high."
        if unreliable
        else f"Every Pareto k is at most {loo['good_k']:.2f}, so this estimate is reliable."
    )
    blocks: list[Block] = [
        FigureBlock(
            agreement.plot_predictive_check(check),
            "Posterior predictive check",
            f"The observed targets and residuals of {which}, among those that the posterior "
            "predicts for the same rows.",
            "The black lines stay mostly within the blue, and the residuals have no trend. A "
            "bend asks for a higher degree, and with a numeric target a funnel asks for a "
            "transformation, and outliers for Student-t noise.",
        ),
    ]
    if np.isnan(loo["elpd_loo"]):
        return [*blocks, Text("There are too few draws for leave-one-out scores.", "warning")]
    elpd = f"{format_number(loo['elpd_loo'], 4)} ± {format_number(loo['elpd_loo_se'], 2)}"
    return [
        *blocks,
        Text(
            "Leave-one-out cross-validation (LOO) on those rows gives an expected log predictive "
            f"density of {elpd}, of which the penalty for fitted parameters (p_loo) is "
            f"{format_number(loo['p_loo'])}. {reliability}",
            "warning" if unreliable else "good",
        ),
        FigureBlock(
            agreement.plot_pareto_k(check),
            "LOO: Pareto k",
            "How much the posterior depends on each row.",
            "Every point is below the limit. A row above it is influential; that is "
            "common when there are few rows for each included term.",
        ),
    ]
