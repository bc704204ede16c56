"""What `sample` takes and gives."""

import subprocess
import sys
from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.preprocessing import PolynomialFeatures

from polyamp import AMPRegressor, SoftThreshold, SpikeSlab, reference
from polyamp.errors import TooLargeError

SHORT = {"draws": 30, "chains": 2, "tune": 50}


def sample_coef(*arguments, **options):
    return reference.sample(*arguments, **SHORT, **options)["posterior"]["coef"].values


def test_layout(learned):
    model, X, _, idata = learned
    posterior = idata["posterior"]
    assert posterior["coef"].dims == ("chain", "draw", "term")
    assert posterior["term"].values.tolist() == list(model.terms_)
    np.testing.assert_array_equal(posterior["included"], posterior["centered_coef"] != 0)
    np.testing.assert_array_equal(
        idata["sample_stats"]["n_terms"], posterior["included"].sum("term")
    )
    last, expand = posterior.isel(chain=1, draw=-1), PolynomialFeatures(include_bias=False)
    np.testing.assert_allclose(
        expand.fit_transform(X) @ last["coef"].values + last["intercept"].item(),
        expand.transform(X - model.origin_) @ last["centered_coef"].values
        + last["centered_intercept"].item(),
    )


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_works_on_the_tree(problem):
    model, X, y = problem(30, 2)
    idata = reference.sample(model, X, y, 300, log_likelihood=True, posterior_predictive=True)
    np.testing.assert_array_equal(idata["posterior"]["centered_coef"], idata["posterior"]["coef"])
    assert "coef[x0 x1]" in az.summary(idata).index
    assert az.loo(idata).p < 6
    posterior = idata["posterior"]
    design = PolynomialFeatures(include_bias=False).fit_transform(X)
    mean = posterior["coef"].values @ design.T + posterior["intercept"].values[..., None]
    np.testing.assert_allclose(idata["log_likelihood"]["y"], stats.norm.logpdf(y, mean, 0.5**0.5))
    assert (idata["posterior_predictive"]["y"] - mean).var() == pytest.approx(0.5, rel=0.03)


@pytest.mark.parametrize(("n_features", "hierarchical"), [(3, True), (14, False)])
def test_a_seed_fixes_the_draws_on_any_number_of_cores(problem, n_features, hierarchical):
    data, options = problem(300, n_features), {"hierarchical": hierarchical}
    one = sample_coef(*data, cores=1, **options)
    np.testing.assert_array_equal(one, sample_coef(*data, cores=2, **options))
    assert not np.array_equal(one, sample_coef(*data, random_seed=1, **options))
    assert not np.array_equal(one[0], one[1])


def test_draws_are_independent_of_the_solver(learned):
    model, X, y, _ = learned
    blank = replace(model.fit_, coef=0 * model.coef_, intercept=9.0, inclusion=0 * model.coef_)
    np.testing.assert_array_equal(sample_coef(model, X, y), sample_coef(blank, X, y))


def test_a_script_needs_no_main_guard(tmp_path):
    script = tmp_path / "example.py"
    script.write_text("""
import multiprocessing, sys
import numpy as np
from polyamp import AMPRegressor, reference
multiprocessing.set_start_method("spawn", force=True)
X, y = np.random.default_rng(0).normal(size=(50, 3)), np.arange(50.0)
idata = reference.sample(AMPRegressor().fit(X, y), X, y, draws=20, chains=2, cores=2)
print(idata["posterior"].sizes["draw"], "pymc" in sys.modules)
""")
    assert subprocess.check_output([sys.executable, script], text=True).split() == ["20", "False"]


def test_centered_draws_correspond_to_the_summary(learned):
    model, _, _, idata = learned
    expected = model.summary(top=3)
    found = az.summary(idata, var_names="centered_coef", coords={"term": list(expected.index)})
    difference = found["mean"].to_numpy(float) - expected["centered_coef"]
    assert (difference.abs() < 0.5 * expected["centered_coef_std"]).all()


def test_units_do_not_matter(learned):
    _, X, y, _ = learned
    units = np.array([1e-6, 1, 1e3, 1e6])
    checks = []
    for features, target in [(X, y), (X * units, y * 1e-12)]:
        model = AMPRegressor().fit(features, target)
        checks.append(reference.validate(model, reference.sample(model, features, target, 500)))
    assert checks[1].verdict == checks[0].verdict == "agree"
    assert checks[1].distance == pytest.approx(checks[0].distance, abs=1e-3)


@pytest.mark.parametrize("weight_type", ["auto", "frequency"])
def test_weights_equal_repeated_rows(problem, weight_type):
    model, X, y = problem(30, 3)
    weight = np.arange(30) % 3
    model.set_params(weight_type=weight_type)
    repeated = sample_coef(model, X.repeat(weight, axis=0), y.repeat(weight))
    np.testing.assert_allclose(sample_coef(model, X, y, sample_weight=weight), repeated, atol=1e-9)


@pytest.mark.parametrize(
    ("weight_type", "scale"), [("auto", 100), ("auto", 1 / 60), ("frequency", 3)]
)
def test_weights_are_read_as_in_the_fit(problem, weight_type, scale):
    _, X, y = problem(60, 3)
    X, y, weight = np.r_[X, X[:20]], np.r_[y, y[:20]], scale * (1 + np.arange(80) % 2)
    model = AMPRegressor(weight_type=weight_type).fit(X, y, weight)
    check = reference.validate(model, reference.sample(model, X, y, sample_weight=weight))
    assert check.verdict == "agree"
    assert check.std_ratio == pytest.approx(1, abs=0.15)


def test_masked_cells_are_missing_values(problem):
    _, X, y = problem(60, 3)
    mask = np.arange(180).reshape(60, 3) % 17 == 0
    masked = np.ma.masked_array(np.where(mask, -999, X), mask)
    model = AMPRegressor().fit(masked, y)
    expected = sample_coef(model, np.where(mask, np.nan, X), y)
    np.testing.assert_array_equal(sample_coef(model, masked, y), expected)


def test_tables_are_matched_by_name(problem):
    model, X, y = problem(40, 3)
    table = pd.DataFrame(X, columns=["a b", "$c", "d"])
    model.fit(table, y)
    shuffled = table[["d", "a b", "$c"]].assign(note="text")
    np.testing.assert_array_equal(
        sample_coef(model, shuffled, pd.Series(y)), sample_coef(model, X, y)
    )
    with pytest.raises(ValueError, match=r"lacks columns.*'d'"):
        reference.sample(model, table.drop(columns="d"), y)


@pytest.mark.parametrize("prior", ["spike_slab", "heredity", "mixture"])
def test_learned_priors_with_missing_values_and_dropped_terms(problem, prior):
    _, X, y = problem(200, 4, 0.5)
    X = np.c_[X, np.ones(200), np.arange(200) % 2]
    X[::20, 0] = np.nan
    model = AMPRegressor(prior=prior).fit(X, y)
    idata = reference.sample(model, X, y)
    assert (idata["constant_data"]["precision"].values < 1).tolist() == np.isnan(X[:, 0]).tolist()
    assert not idata["posterior"]["included"].sel(term=["x4", "x0 x4", "x5^2"]).any()
    assert reference.validate(model, idata).verdict == "agree"


def test_bad_input_is_named(problem):
    model, X, y = problem(30, 2)
    fitted, is_invalid = AMPRegressor().fit(X, y), np.arange(30) == 7
    lasso = AMPRegressor(prior=SoftThreshold(), noise_variance=1.0)
    cases = {
        "Call fit first": lambda: reference.sample(AMPRegressor(), X, y),
        "not a Bayesian prior": lambda: reference.sample(lasso, X, y),
        "X has 1 features": lambda: reference.sample(fitted, X[:, :1], y),
        "inconsistent numbers of samples": lambda: reference.sample(model, X, y[1:]),
        "y is missing.* row 7": lambda: reference.sample(model, X, np.where(is_invalid, np.nan, y)),
        "'x0' is infinite in row 7": lambda: reference.sample(
            model, np.where(is_invalid[:, None], np.inf, X), y
        ),
        "missing values": lambda: reference.sample(
            model, np.where(is_invalid[:, None], np.nan, X), y
        ),
        "0 or more": lambda: reference.sample(model, X, y, sample_weight=-np.ones(30)),
        "draws must be": lambda: reference.sample(model, X, y, draws=0),
        "cores must be": lambda: reference.sample(model, X, y, cores=0),
    }
    for message, call in cases.items():
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize(("n_features", "message"), [(300, "GB.*limit is 8 GB"), (5000, "at most")])
def test_too_large_is_refused(problem, n_features, message):
    model, _, y = problem(10, 2)
    with pytest.raises(TooLargeError, match=message):
        reference.sample(model, np.ones((10, n_features)), y)


def test_a_dense_prior_on_many_collinear_terms_is_refused(problem):
    groups = ("linear", "square", "cross")
    dense = SpikeSlab(dict.fromkeys(groups, 0.9), dict.fromkeys(groups, 1.0))
    with pytest.raises(TooLargeError, match=r"collinear.*at most 1,000"):
        reference.sample(*problem(20, 50, 0.9, prior=dense))
