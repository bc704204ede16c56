import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from polyamp.report import curves, scores, write_report
from polyamp.report.blocks import format_number
from polyamp.report.findings import collect_findings

NAN = np.nan


@settings(derandomize=True, deadline=None)
@given(st.floats(-1e300, 1e300, allow_subnormal=False))
def test_a_printed_number_is_right_to_three_digits(value):
    assert float(format_number(value).replace(",", "")) == pytest.approx(value, rel=5.1e-3, abs=0)


def test_a_mean_that_leaves_out_a_failed_run_is_marked_and_cannot_win(make_results, make_page):
    page = make_page(make_results({"amp": [1, NAN, 3], "vamp": [4, 4, 4], "lasso": [8, 8, 8]}))
    assert ["AMP", "1 of 3 diverged", "† 2.00", "1.0"] in page.rows
    assert ["VAMP", "converged", "4.00", "1.0"] in page.rows
    assert ["AMP", "diverged", "It <b>blew</b> up.", "1"] in page.rows
    assert (
        "VAMP has the least test error, 4.00. Others, in multiples of that: LASSO 2.00."
        in page.text
    )
    assert "AMP (1 of 3 diverged)" in page.get_figure_text("Errors and times")


def test_every_run_failed(make_results, make_page):
    page = make_page(make_results({"amp": [[NAN], [NAN]]}, n_samples=[10, 20]))
    assert "No run gave an estimate: AMP (diverged)." in page.text
    assert not page.images


def test_folds_are_pooled_by_their_rows(make_results):
    results = make_results({"ridge": [1, 4]}, table=True).assign(n_test=("realization", [2, 1]))
    assert scores.average_score(results, "test_mse").item() == pytest.approx(2)


@pytest.mark.parametrize(
    ("boosting", "linear", "polynomial", "expected"),
    [
        ([0.1, 0.1, 0.1], 0.9, 0.4, ["is the wrong model", "0.25 times"]),
        ([0.5, 0.1, 0.1], 0.9, 0.4, ["may be the wrong model"]),
        ([0.5, 0.5, 0.5], 0.9, 0.4, ["is a fair model"]),
        ([0.5, 0.5, 0.5], 0.4, 0.4, ["A linear fit is enough"]),
        ([1.2, 1.2, 1.2], 1.0, 1.0, ["No method predicts"]),
    ],
)
def test_it_says_whether_a_polynomial_suits_a_table(
    make_results, boosting, linear, polynomial, expected
):
    errors = {"empirical_bayes": [polynomial] * 3, "linear": [linear] * 3, "boosting": boosting}
    text = " ".join(found.text for found in collect_findings(make_results(errors, table=True)))
    assert all(phrase in text for phrase in expected)
    assert ("wrong model" in text) == ("wrong model" in expected[0])


@pytest.mark.parametrize(("error", "is_recommended"), [(0.1, True), (0.4, False)])
def test_the_automatic_basis_is_recommended_where_it_is_better(make_results, error, is_recommended):
    errors = {"empirical_bayes": [0.4] * 3, "boosting": [0.2] * 3, "auto_basis": [error] * 3}
    text = " ".join(found.text for found in collect_findings(make_results(errors, table=True)))
    assert "is the wrong model" in text
    assert ("0.25 times the best polynomial's error. To fit it" in text) == is_recommended


def test_a_sweep_is_sorted_and_sets_apart_points_with_failed_runs(make_results):
    results = make_results({"amp": [[1, 3], [5, NAN], [8, 8]]}, n_samples=[300, 200, 100])
    curve, partial, *_ = curves.plot_sweep(results, "n_samples", "function_mse").axes[0].lines
    np.testing.assert_array_equal(curve.get_xydata(), [[100, 8], [200, NAN], [300, 2]])
    np.testing.assert_array_equal(partial.get_ydata(), [NAN, 5, NAN])
    assert partial.get_markerfacecolor() == "white"


def test_a_run_that_ends_early_stays_in_the_mean_curve(make_results):
    path = xr.DataArray(
        [[[4, 2, NAN, NAN], [8, 6, 4, NAN]]], dims=("estimator", "realization", "iteration")
    )
    results = make_results({"amp": [2, 4]}).assign(function_mse_path=path)
    figure = curves.plot_iterations(results.assign_coords(iteration=[1, 2, 3, 4]))
    np.testing.assert_array_equal(figure.axes[0].lines[0].get_xydata(), [[1, 6], [2, 4], [3, 3]])


def test_each_swept_setting_gets_a_figure(make_results, make_page):
    errors = {"<script>$x$": np.arange(1, 5).reshape(2, 2, 1)}
    page = make_page(
        make_results(errors, features=["gaussian", "lognormal"], coefficient_df=[2, np.inf])
    )
    assert {"gaussian", "lognormal", "<script>$x$"} <= set(
        page.get_figure_text("Test error by features")
    )
    assert "inf" in page.get_figure_text("Test error by degrees")
    assert "script" not in page.tags


def test_bad_input_leaves_an_earlier_report_alone(tmp_path):
    path = tmp_path / "report.html"
    path.write_text("earlier")
    with pytest.raises(ValueError, match="nothing to report"):
        write_report(path)
    with pytest.raises(ValueError, match="no verdict"):
        write_report(path, idata=xr.DataTree())
    with pytest.raises(ValueError, match="results must be"):
        write_report(path, xr.DataTree())
    assert path.read_text() == "earlier"
