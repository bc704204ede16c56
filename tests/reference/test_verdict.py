import json
from dataclasses import replace
from pathlib import Path

import arviz as az
import numpy as np
import pytest
import xarray as xr
from sklearn.linear_model import LassoCV
from sklearn.preprocessing import PolynomialFeatures

from polyamp import AMPRegressor, SpikeSlab, load, reference
from polyamp.reference.verdict import _classify_distance

expand_features = PolynomialFeatures(include_bias=False).fit_transform


def edit_draws(idata, change):
    """A copy whose centred draws went through ``change``."""
    copy = idata.copy(deep=True)
    change(copy["posterior"]["centered_coef"].values)
    return copy


def test_a_good_fit_agrees(learned):
    model, _, _, idata = learned
    check = reference.validate(model, idata)
    assert check.verdict == "agree"
    assert str(check).startswith("EP agrees with MCMC")
    assert "conditional on the prior" in check.sentence
    assert reference.validate(model.coef_, idata).distance == pytest.approx(check.distance)


def test_distance_matches_dense_algebra(learned):
    model, X, _, idata = learned
    draws = idata["posterior"]["centered_coef"].values.reshape(4000, -1)
    gram, covariance = np.cov(expand_features(X - model.origin_).T), np.cov(draws.T)
    gap = -reference.posterior_mean(idata)[0]
    check = reference.validate(0 * gap, idata)
    fitted = gap @ gram @ gap / np.trace(gram @ covariance)
    coef = gap**2 @ np.diag(gram) / (np.diag(gram) @ np.diag(covariance))
    assert (check.coef_distance, check.fitted_distance) == pytest.approx((coef, fitted), rel=2e-3)
    assert check.distance == max(check.coef_distance, check.fitted_distance)
    assert check.gaps.index[0] == model.terms_[np.argmax(gap**2 * np.diag(gram))]


def test_the_floor_measures_monte_carlo_error(problem):
    model, X, y = problem(30, 3, 0.8)
    exact = reference.exact(model, X, y)
    checks = [
        reference.validate(exact, reference.sample(model, X, y, 50, random_seed=seed, tune=50))
        for seed in range(12)
    ]
    ratio = sum(c.coef_distance for c in checks) / sum(c.coef_floor for c in checks)
    assert 0.5 < ratio < 2


def test_lasso_and_a_wrong_prior_disagree(problem):
    model, X, y = problem(100, 8, noise=0.05)
    idata, groups = reference.sample(model, X, y), ("linear", "square", "cross")
    wrong = SpikeSlab(dict.fromkeys(groups, 0.95), dict.fromkeys(groups, 1e-3))
    for estimate in (
        AMPRegressor(prior=wrong, noise_variance=0.05).fit(X, y),
        LassoCV().fit(expand_features(X), y).coef_,
    ):
        check = reference.validate(estimate, idata)
        assert check.verdict == "disagree"
        assert "conditional" not in check.sentence
        assert "The predictions differ" in check.sentence
        assert ("another prior" in check.sentence) == isinstance(estimate, AMPRegressor)


def test_a_disagreement_names_its_cause_and_remedy(learned):
    model, X, y, idata = learned
    coef = model.fit_.coef + 3 * model.fit_.coef_std.max() * (np.array(model.terms_) == "x1 x2")
    sentence = reference.validate(replace(model.fit_, coef=coef, solver="ep"), idata).sentence
    assert "most of all x1 x2" in sentence
    assert 'AMPRegressor(solver="mcmc")' in sentence
    sampled = reference.validate(replace(model.fit_, solver="mcmc"), idata)
    assert "independent runs of one sampler" in sampled.sentence
    check = reference.validate(model, reference.sample(model, X[:60], y[:60]))
    assert "other rows" in check.sentence


def test_chains_stuck_on_different_supports_never_agree(learned):
    model, _, _, idata = learned

    def separate_chains(coef):
        term = np.abs(coef).mean(axis=(0, 1)).argmax()
        coef[:2, :, term] *= 2
        coef[2:, :, term] = 0

    check = reference.validate(model, edit_draws(idata, separate_chains))
    assert check.distance < 0.05
    assert check.verdict == "inconclusive"
    assert "R-hat" in check.sentence


def test_chains_without_warm_up_do_not_pass(problem):
    model, X, y = problem(130, 25, noise=1e-6)
    idata = reference.sample(model, X, y, 200, tune=0)
    assert reference.validate(reference.posterior_mean(idata)[0], idata).verdict == "inconclusive"


def test_terms_that_are_always_zero_never_pass(learned):
    model, _, _, idata = learned
    check = reference.validate(0 * model.coef_, edit_draws(idata, lambda coef: coef.fill(0)))
    assert (check.verdict, check.n_always_zero, check.n_checked) == ("inconclusive", 14, 0)


@pytest.mark.parametrize("part", [{"chain": [0]}, {"draw": slice(20)}, {"draw": slice(2)}])
def test_too_few_draws_are_inconclusive(learned, part):
    model, _, _, idata = learned
    annotated = reference.annotate(idata.isel(part, missing_dims="ignore"), {"ep": model})
    assert annotated["validation"]["verdict"].item() == "inconclusive"
    assert "nan" not in str(reference.validate(model, idata.isel(part, missing_dims="ignore")))


def test_a_constant_target_can_be_annotated(problem):
    _, X, y = problem(12, 2)
    model = AMPRegressor().fit(X, 0 * y + 3)
    idata = reference.sample(model, X, 0 * y + 3, 100)
    assert reference.annotate(idata, {"ep": model})["validation"]["verdict"].item() != "disagree"
    assert reference.posterior_mean(idata)[1] == pytest.approx(3)


@pytest.mark.parametrize(
    ("distance", "floor", "verdict"),
    [
        (0.05, 0.001, "agree"),
        (0.0505, 0.001, "inconclusive"),
        (0.06, 0.001, "disagree"),
        (0.01, 0.03, "inconclusive"),
        (0.2, 0.03, "inconclusive"),
        (5.0, 0.03, "disagree"),
        (np.nan, np.nan, "inconclusive"),
    ],
)
def test_a_floor_can_be_too_high_to_tell(distance, floor, verdict):
    assert _classify_distance(distance, floor) == verdict


def test_annotation_survives_netcdf(learned, tmp_path):
    model, _, _, idata = learned
    annotated = reference.annotate(idata, {"ep": model, "zero": 0 * model.coef_}, model.coef_)
    assert "validation" not in idata.children
    annotated.to_netcdf(tmp_path / "posterior.nc", engine="h5netcdf")
    saved = xr.load_datatree(tmp_path / "posterior.nc", engine="h5netcdf")
    assert str(reference.validate(model, saved)) == str(reference.validate(model, idata))
    found = saved["validation"]
    assert found["verdict"].values.tolist() == ["agree", "disagree"]
    np.testing.assert_allclose(found["truth"], model.centered_coef_, atol=1e-9)
    checked = found["checked"].values == 1
    r_hat = az.rhat(idata, var_names=["centered_coef"])["centered_coef"].values
    np.testing.assert_allclose(found["r_hat"].values[checked], r_hat[checked])
    assert np.isnan(found["r_hat"].values[~checked]).all()


def test_the_thinned_check_matches_full_loo(learned):
    model, X, y, _ = learned
    idata = reference.sample(model, X, y, log_likelihood=True)
    check = reference.annotate(idata, {"ep": model})["predictive_check"]
    assert check.attrs["elpd_loo"] == pytest.approx(az.loo(idata).elpd, abs=1)
    assert (check["replicate_y"] - check["fitted"]).var() == pytest.approx(
        model.noise_variance_, rel=0.15
    )


def test_report_leads_with_the_verdict(learned, tmp_path):
    model, _, _, idata = learned
    path = reference.report(model, idata, tmp_path / "report.html")
    assert "EP agrees with MCMC" in path.read_text(encoding="utf-8")


def test_bad_estimates_are_named(learned):
    model, X, y, idata = learned
    cases = {
        "Expected 14 coefficients": np.zeros(15),
        "not all finite": np.full(14, np.nan),
        "fitted AMPRegressor": AMPRegressor(),
        "degree=1": AMPRegressor(degree=1).fit(X, y),
    }
    for message, estimate in cases.items():
        with pytest.raises(ValueError, match=message):
            reference.validate(estimate, idata)
    with pytest.raises(ValueError, match="training rows"):
        reference.validate(model, idata.drop_nodes("constant_data"))


def test_draws_of_version_1_still_validate():
    directory = Path(__file__).parents[1] / "io/data/version_1"
    expected = json.loads((directory / "draws.json").read_text())
    idata = xr.load_datatree(directory / "draws.nc", engine="h5netcdf")
    check = reference.validate(load(directory / "spike_slab.nc"), idata)
    assert check.verdict == expected["verdict"]
    assert check.distance == pytest.approx(expected["distance"], rel=1e-6)

    study = xr.load_datatree(directory / "posterior.nc", engine="h5netcdf")
    stored = study["validation"].to_dataset().isel(estimate=0)
    check = reference.validate(stored["estimate_mean"].values, study)
    assert check.distance == pytest.approx(stored["distance"].item(), rel=1e-6)


def test_arviz_settings_do_not_change_the_report(learned, tmp_path):
    model, X, y, _ = learned
    settings = {
        "data.index_origin": 1,
        "data.sample_dims": ["sample"],
        "plot.backend": "none",
        "plot.max_subplots": 1,
        "stats.ci_prob": 0.5,
        "stats.ic_pointwise": False,
        "stats.round_to": 1,
    }

    def render_report():
        idata = reference.sample(model, X, y, 100, chains=2)
        origin, posterior = az.rcParams["data.index_origin"], idata["posterior"].dataset
        idata["posterior"] = posterior.assign_coords(chain=[origin, origin + 1])  # as pm.sample's
        return reference.report(model, idata, tmp_path / "report.html").read_text(encoding="utf-8")

    expected = render_report()
    with az.rc_context(settings):
        is_same = render_report() == expected
    assert is_same
