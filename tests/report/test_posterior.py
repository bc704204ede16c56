import re
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from polyamp import AMPClassifier, AMPRegressor, SpikeSlab, reference
from polyamp.report import agreement, chains, posterior, style
from polyamp.report.model import build_overview

NAMES = ["<img src=x onerror=alert(1)>", r"$\cost{$", "温度" + "x" * 300]


def fit_and_sample(model, X, y, **options):
    options = {"draws": 400, "tune": 100, "cores": 1} | options
    return reference.sample(model.fit(X, y), X, y, **options)


@pytest.fixture(scope="module")
def checked():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(80, 3)) * [1, 1000, 1], columns=NAMES)
    truth = np.zeros(9)
    truth[:2] = 1, 0.005
    y = X.to_numpy() @ truth[:3] + 0.1 * rng.normal(size=80)
    model = AMPRegressor(solver="ep")
    idata = fit_and_sample(model, X, y)
    return reference.annotate(idata, {"ep": model, "lasso": 0.9 * truth}, truth)


@pytest.fixture(scope="module")
def page(checked, make_page, tmp_path_factory):
    """Made from a saved file, which must be all that the report needs."""
    path = tmp_path_factory.mktemp("draws") / "posterior.nc"
    checked.to_netcdf(path, engine="h5netcdf")
    before = matplotlib.rcParams.copy()
    with xr.open_datatree(path, engine="h5netcdf") as saved:
        written = make_page(idata=saved)
    assert matplotlib.rcParams.copy() == before
    assert (
        "matplotlib.pyplot" not in sys.modules or not sys.modules["matplotlib.pyplot"].get_fignums()
    )
    return written


def test_the_page_opens_with_the_model_and_three_answers(page):
    facts = dict(page.rows[:8])
    assert list(facts)[:6] == ["Target", "Data", "Basis", "Prior", "Noise", "Equation"]
    assert facts["Data"] == "80 rows. Columns: 3 numeric."
    assert float(facts["Out-of-sample R²"].split(",")[0]) == pytest.approx(1 - 0.01 / 26, abs=3e-4)
    for question in ("Did the chains mix?", "Does the solver agree?", "Does the model fit?"):
        assert f"{question} Yes." in page.text
    assert "EP agrees with MCMC" in page.text
    assert {("EP", "agree"), ("LASSO", "disagree")} <= {tuple(row[:2]) for row in page.rows}


@pytest.mark.parametrize(
    ("make_target", "finding"),
    [
        (lambda x, noise: x + noise, None),
        (lambda x, noise: np.tanh(2 * x) + 0.1 * noise, "bend"),
        (lambda x, noise: x + np.exp(x / 2) * noise, "grows"),
        (lambda x, noise: x + noise**3, "heavier tails"),
        (lambda x, noise: np.abs(1 + x + noise), "negative values"),
    ],
)
def test_each_kind_of_misfit_is_named_with_a_next_step(make_target, finding, rng):
    X = rng.normal(size=(400, 1))
    model = AMPRegressor(1, solver="ep")
    idata = fit_and_sample(model, X, make_target(X[:, 0], rng.normal(size=400)), draws=100)
    answer = posterior.answer_questions(reference.annotate(idata, {"ep": model}))[2]
    assert answer.word == ("No." if finding else "Yes.")
    assert finding is None or (finding in answer.text and answer.text.count(". ") >= 1)


def test_models_are_compared_as_arviz_compares_them(make_page, rng):
    from arviz_stats import compare

    X = rng.normal(size=(100, 2))
    y = X[:, 0] + 0.5 * X[:, 1] ** 2 + rng.normal(size=100)
    models = {"line": AMPRegressor(1), "quadratic": AMPRegressor()}
    options = {"draws": 250, "log_likelihood": True}
    trees = {name: fit_and_sample(model, X, y, **options) for name, model in models.items()}
    annotated = reference.annotate(trees["line"], {"ep": models["line"]}, models=trees)
    actual, expected = annotated["model_comparison"], compare(trees, round_to="none")
    assert actual["model_name"].values.tolist() == ["quadratic", "line"]
    assert actual["elpd_diff"].values == pytest.approx(expected["elpd_diff"].to_numpy(), abs=0.1)
    assert "Stacking weight" in make_page(idata=annotated).text
    other = fit_and_sample(AMPRegressor(1), X, -y, draws=100)
    with pytest.raises(ValueError, match="other rows"):
        reference.annotate(other, {}, models=trees)


def test_every_figure_is_embedded_and_explained(page):
    assert len(page.images) == page.text.count("What good looks like") == 8
    assert all(len(image["alt"]) > 40 for image in page.images)
    assert all(
        re.match("#|data:", link) for link in re.findall(r'(?:src|href)="(.*?)"', page.source)
    )
    assert {"EP", "LASSO", "Truth"} <= set(page.get_figure_text("Forest"))


def test_column_names_stay_text(page):
    assert page.tags.count("img") == 8
    assert set(NAMES[:2]) <= set(page.get_figure_text("Forest")) & {row[0] for row in page.rows}
    assert max(map(len, page.get_figure_text("Forest"))) < 50


def test_the_table_holds_arviz_statistics_and_ranks_terms_whatever_their_units(page, checked):
    from arviz_stats import ess, summary

    row = page.rows[[row[0] for row in page.rows].index("Largest terms") + 1]
    assert row[0] == NAMES[1]  # A coefficient of 0.005, on a column that spreads 1,000.
    variable = checked["validation"].attrs["variable"]
    reference_values = summary(
        checked, var_names=[variable], coords={"term": [row[0]]}, round_to="none"
    )
    tail = ess(checked["posterior"][variable].sel(term=row[0]), method="tail", prob=(0.05, 0.95))
    expected = [
        *reference_values[["mean", "sd", "mcse_mean", "r_hat", "ess_bulk"]].iloc[0],
        tail.item(),
    ]
    assert [float(cell.replace(",", "")) for cell in row[2:]] == pytest.approx(expected, 0.05)


def test_the_close_up_is_in_posterior_deviations(checked):
    terms = checked["validation"].to_dataset().isel(term=[0, 1])
    draws = checked["posterior"][terms.attrs["variable"]].isel(term=[0, 1])
    values = draws.mean(("chain", "draw")) + 50 * draws.std(("chain", "draw"))
    figure = agreement.plot_forest(terms, draws, {style.get_style("lasso"): values.values})
    assert figure.axes[1].lines[-1].get_xdata() == pytest.approx([50, 50], rel=0.01)


def test_a_verdict_on_the_first_run_does_not_hide_the_others(make_results):
    results = make_results({"ep": [1, 1, np.nan]})
    results["verdict"] = results["status"].copy(data=[["agree", "disagree", ""]])
    (overall,) = posterior.count_verdicts(results)
    assert (overall.severity, overall.text.split(": ")[1]) == (
        "bad",
        "EP, 1 agree, 1 disagree and 1 unchecked.",
    )


def test_ranks_leave_the_band_for_a_stuck_chain_and_not_for_zeros():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(4, 500, 2)) * (rng.random((4, 500, 2)) < 0.2)
    values[0, :, 1] = 1
    draws = xr.DataArray(values, {"chain": range(4), "draw": range(500), "term": ["fine", "stuck"]})
    figure = chains.plot_traces_and_ranks(draws, 400)
    for ax, inside in zip(figure.axes[1::2], (True, False), strict=True):
        assert len(ax.lines) == 4
        half_width = max(abs(line.get_ydata()).max() for line in ax.lines)
        assert (half_width < ax.collections[-1].get_paths()[0].vertices[:, 1].max()) == inside


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("inclusion", "n_chains", "n_draws"), [(0, 2, 50), (1, 1, 10)])
def test_one_term_with_nothing_included_or_with_one_short_chain(
    make_page, inclusion, n_chains, n_draws
):
    X = np.arange(12.0)[:, None]
    prior = SpikeSlab({"linear": inclusion}, {"linear": 1})
    model = AMPRegressor(1, prior=prior, noise_variance=1)
    idata = fit_and_sample(model, X, np.sin(X[:, 0]), chains=n_chains, draws=n_draws)
    annotated = reference.annotate(idata, {"ep": model})
    annotated["validation"].attrs["chains_sentence"] = "The reference's own words."
    written = make_page(idata=annotated)
    assert "x0" in written.get_figure_text("Forest")
    assert 'id="verdict" class="warning"' in written.source
    assert not re.search(r"\bnan\b|– ±", written.text)


@pytest.mark.parametrize("link", ["logit", "log"])
def test_overview_under_a_link_has_the_equation_and_r_squared_of_the_target(link, rng):
    X, exposure = rng.normal(size=(150, 2)), np.geomspace(1, 10, 150)
    if link == "logit":
        expected = 1 / (1 + np.exp(-2 * X[:, 0]))
        y, left_side = rng.random(150) < expected, "logit(P(y = True))"
        model, row_data = AMPClassifier(1, interaction_only=True), {}
    else:
        expected = exposure * np.exp(X[:, 0])
        y, left_side = rng.poisson(expected), "log(y)"
        model = AMPRegressor(1, interaction_only=True, noise="poisson")
        row_data = {"exposure": exposure}
    model.fit(X, y, **row_data)
    idata = reference.sample(model, X, y, draws=100, tune=20, chains=2, cores=1, **row_data)
    facts = dict(build_overview(reference.annotate(idata, {"ep": model}))[0].rows)
    assert facts["Equation"].startswith(f"{left_side} = ")
    assert facts["Basis"].startswith("Products of distinct features")
    r_squared = float(facts["Out-of-sample R²"].split(",")[0])
    assert r_squared == pytest.approx(1 - np.mean((y - expected) ** 2) / y.var(), abs=0.05)


def test_merged_copies_count_as_observations_in_r_squared_and_model_comparison(rng):
    X = rng.integers(0, 2, (400, 2)) * 1.0
    probability = 0.1 + 0.8 * X[:, 0]
    y, model = rng.random(400) < probability, AMPClassifier(1)
    options = {"draws": 100, "tune": 20, "chains": 2}
    idata = fit_and_sample(model, X, y, **options)
    assert idata["observed_data"].sizes["row"] == 8
    annotated = reference.annotate(idata, {"ep": model}, models={"copy": idata.copy()})
    r_squared = float(dict(build_overview(annotated)[0].rows)["Out-of-sample R²"].split(",")[0])
    assert r_squared == pytest.approx(1 - np.mean((y - probability) ** 2) / y.var(), abs=0.02)
    expected = np.log(np.where(y, probability, 1 - probability)).sum()
    assert annotated["model_comparison"]["elpd"].values == pytest.approx(expected, abs=6)
