"""Results as a table with one row for each estimator and setting."""

import pandas as pd
import xarray as xr

from polyamp.io.results import migrate_results
from polyamp.report.scores import (
    LOSSES,
    average_score,
    format_counts,
    get_main_score,
    get_swept_dims,
    mask_cross_model,
)


def summarize(results: xr.Dataset) -> pd.DataFrame:
    """Means over realizations, beside a count of how the runs ended.

    Failed runs have no score, so a mean is over the rest: ``runs`` says how many that is. A table's
    ``test_mse`` is pooled over the folds' rows, and ``relative_mse`` is that over the target's
    variance. The distances and ``r_hat`` are the worst values, and ``reference_distance`` is given
    only from a fit's own posterior. Columns that apply to no row are left out.
    """
    results = mask_cross_model(migrate_results(results))
    means: tuple[str, ...] = ("function_mse", "predicted_function_mse", "coef_mse", "test_mse")
    if (loss := get_main_score(results)) in LOSSES:
        means = (loss, f"predicted_{loss}", *means)
    columns = {
        **{name: average_score(results, name) for name in means},
        "relative_mse": average_score(results, "test_mse") / results.target_variance,
        "coverage": average_score(results, "coverage"),
        "reference_distance": results.reference_distance.max("realization"),
        "verdict": _count_values(results.verdict),
        "cross_model_distance": results.cross_model_distance.max("realization"),
        "r_hat": results.r_hat.max("realization"),
        "seconds": average_score(results, "seconds"),
        "runs": _count_values(results.status),
    }
    order = [*get_swept_dims(results), "estimator"]
    table = xr.Dataset(columns).to_dataframe(order)[list(columns)]
    return table.loc[:, (table.notna() & table.ne("")).any()]


def collect_messages(results: xr.Dataset) -> list[str]:
    """One sentence for each estimator and status that came with a message: the first such."""
    runs = results[["status", "message"]].to_dataframe().reset_index()
    groups = runs[runs.message != ""].groupby(["estimator", "status"], sort=False).message
    total = results.status.size // results.sizes["estimator"]
    return [
        f"{label}, {status} in {len(texts)} of {total}: {texts.iloc[0]}"
        for (label, status), texts in groups
    ]


def _count_values(labels: xr.DataArray) -> xr.DataArray:
    """Counts over the realizations as text; the value alone if there is one realization."""
    if labels.sizes["realization"] == 1:
        return labels.isel(realization=0, drop=True)
    return xr.apply_ufunc(
        format_counts,
        labels,
        input_core_dims=[["realization"]],
        vectorize=True,
        output_dtypes=[object],
    )
