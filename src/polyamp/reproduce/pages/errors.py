"""Pages on the paper's comparisons of error: by iteration, and by the number of rows."""

import numpy as np
import xarray as xr

from polyamp.bases.monomial import MonomialBasis
from polyamp.report import curves, scores, style
from polyamp.report.blocks import Block, FigureBlock, Table, Text, format_number
from polyamp.reproduce import paper, tables
from polyamp.reproduce.loader import StudyLoader
from polyamp.reproduce.tables import compute_ratio, get_score, present_results, tabulate_claims
from polyamp.study.problems import default_prior
from polyamp.theory import critical_rate, critical_samples

#: A run's iterations are counted until its test MSE stays within this fraction of its last value.
PATH_TOLERANCE = 0.05
#: A run has recovered the polynomial if its test MSE is at most this many noise variances.
RECOVERY_THRESHOLD = 1000


def build_figure1(loader: StudyLoader) -> list[Block]:
    """The curves, where they end, and how many iterations each method needs."""
    results = loader.run_study("figure1")
    ratios = [compute_ratio(results, "lasso", solver) for solver in ("amp", "vamp", "swamp")]
    claims = {"LASSO ends with a higher test MSE than AMP, VAMP and SwAMP": np.array(ratios) > 1}
    columns = {"Coefficient MSE": "coef_mse", "Test MSE": "function_mse"}
    columns["State evolution"] = "predicted_function_mse"
    rows = []
    for series, runs in scores.iter_estimators(results):
        label, count = runs["estimator"].item(), _count_iterations(runs["function_mse_path"])
        if label in paper.FIGURE_1_ITERATIONS:
            published, low, high = paper.FIGURE_1_ITERATIONS[label]
            claims[f"Iterations of {series.label}: {published}"] = np.array(low <= count < high)
        means = [get_score(results, label, name=name).item() for name in columns.values()]
        rows.append([series.label, *map(format_number, means), format_number(count, 1)])
    note = (
        f"Iterations are counted until the test MSE stays within {PATH_TOLERANCE:.0%} of its last "
        "value (the median over realizations). They depend on the implementation and on that "
        "definition. The paper's text gives no errors for this figure."
    )
    return [
        Text("Each method's error after every iteration, on the paper's problem."),
        tabulate_claims(claims),
        Table(["", *columns, "Iterations"], rows, note),
        tables.describe_setup(results),
        FigureBlock(
            curves.plot_iterations(results),
            "Coefficient MSE and test MSE by iteration",
            "Means over the realizations. An iteration of LASSO is one sweep of coordinate descent "
            "from zero, at the penalty that cross-validation chose.",
            "State evolution assumes no damping and, for VAMP, an exact linear step. A solver "
            "that departs from either converges more slowly, to the same error.",
        ),
    ]


def _count_iterations(paths: xr.DataArray) -> float:
    counts = []
    for path in paths.transpose("realization", "iteration").values:
        if (path := path[~np.isnan(path)]).size:
            outside = np.flatnonzero(abs(path - path[-1]) > PATH_TOLERANCE * path[-1])
            counts.append(outside[-1] + 2 if outside.size else 1)
    return float(np.median(counts)) if counts else np.nan


def index_by_rate(results: xr.Dataset) -> xr.Dataset:
    """The results along the measurement rate, rounded as in the paper."""
    rates = results["measurement_rate"].round(2)
    return results.assign_coords(measurement_rate=rates).swap_dims(n_samples="measurement_rate")


def get_published_errors(results: xr.Dataset) -> xr.Dataset:
    """Table II's errors by estimator at each of the results' rates, or NaN where it has none."""
    errors = {name: ("measurement_rate", list(row)) for name, row in paper.TABLE_2.items()}
    table = xr.Dataset(errors, {"measurement_rate": list(paper.TABLE_2_RATES)})
    return table.reindex_like(results["measurement_rate"], method="nearest", tolerance=0.015)


def build_table2(loader: StudyLoader) -> list[Block]:
    """The ordering and the ratios, beside the paper's."""
    results = index_by_rate(loader.run_study("sinusoids"))
    results = results.isel(estimator=results["estimator"].isin(list(paper.TABLE_2)).values)
    published = get_published_errors(results)
    ratio = compute_ratio(results, "empirical_bayes", "lasso", median=True)
    lasso_ratio = compute_ratio(results, "lasso", "least_squares", median=True)
    rows = {
        "Best quadratic": scores.average_score(results, "floor_mse", median=True),
        **{f"Paper: {style.get_style(key).label}": published[key] for key in paper.TABLE_2},
        "Empirical Bayes over LASSO": ratio,
        "Paper: Empirical Bayes over LASSO": published["empirical_bayes"] / published["lasso"],
    }
    claims = {
        "Empirical Bayes beats LASSO": ratio < 1,
        "LASSO beats least squares": lasso_ratio < 1,
    }
    introduction = Text(
        "Only the ordering and the ratios can be compared, since the paper gives neither the "
        "number of features nor the distribution of the frequencies. It writes one phase a row, "
        "which nothing could learn; here each sinusoid has one. Least squares is the pseudoinverse."
    )
    return [introduction, tabulate_claims(claims), *present_results(results, rows, median=True)]


def build_rates(loader: StudyLoader) -> list[Block]:
    """The curves, with state evolution for the Bayes denoiser and for the soft threshold."""
    results = loader.run_study("rates")
    ratio = compute_ratio(results, "lasso", "empirical_bayes", median=True)
    rows = {"LASSO over Empirical Bayes": ratio}
    for name in ("amp", "soft_threshold"):
        label = style.get_style(name).label
        predicted = results["predicted_function_mse"].sel(estimator=name).mean("realization")
        rows[f"{label}, state evolution"] = predicted
        rows[f"{label} over state evolution"] = get_score(results, name, median=True) / predicted
    introduction = Text(
        "Every method against the number of rows per term. State evolution is the limit of many "
        "features. Near a phase transition, a problem of this size falls on either side by chance."
    )
    claims = tabulate_claims({"Empirical Bayes has a lower test MSE than LASSO": ratio > 1})
    return [introduction, claims, *present_results(results, rows, median=True)]


def build_transitions(loader: StudyLoader) -> list[Block]:
    """The predicted transitions, and the fraction of runs that recover the polynomial."""
    results = loader.run_study("transitions").sortby("n_samples")
    feature_count, sizes = results["n_features"].item(), results["n_samples"].values
    prior = default_prior(MonomialBasis(feature_count))
    prior = loader.load_study("transitions").prior.merge_into(prior)
    recovered = results["function_mse"] <= RECOVERY_THRESHOLD * results["noise_variance"]
    fig, (theory, measured) = style.figure(1, 2, size=(9.6, 4.0))
    inclusion = np.linspace(0, 1, 9 if loader.quick else 33) ** 2
    rows = []
    for name, denoiser in (("amp", "bayes"), ("soft_threshold", "l1")):
        series = style.get_style(name)
        fractions = recovered.sel(estimator=name).mean("realization").values
        critical = critical_samples(prior, n_features=feature_count, denoiser=denoiser)
        theory.plot(inclusion, critical_rate(inclusion, denoiser), **series.as_theory())
        measured.plot(sizes, fractions, **series.as_line())
        measured.axvline(critical, **series.as_theory())
        rows.append([series.label, f"{critical:,.0f}", *map("{:.0%}".format, fractions)])
    theory.set(xlabel="Fraction of nonzero coefficients", ylabel="Rows needed per term")
    measured.set(xlabel=style.get_axis_label("n_samples"), ylabel="Fraction of runs that recover")
    style.legend(fig)
    return [
        Text(
            "The noise-free rows that state evolution predicts for exact recovery, and by number "
            f"of rows the fraction of runs whose test MSE is at most {RECOVERY_THRESHOLD:,} times "
            "the noise variance. A run that failed has not recovered."
        ),
        Table(["", "Predicted rows", *map("{:,}".format, sizes)], rows),
        tables.describe_setup(results),
        FigureBlock(
            fig,
            "Phase transitions in theory and as measured",
            "Left: all terms share one spike and slab. Right: the paper's prior.",
            "Between the two dotted lines, only the Bayes denoiser recovers the polynomial.",
        ),
    ]
