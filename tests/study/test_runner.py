import json
import time

import numpy as np
import pytest
import xarray as xr
from sklearn.preprocessing import PolynomialFeatures

from polyamp import AMPRegressor, DivergenceError, Study, compare, reference, state_evolution
from polyamp.study import planted, summarize
from polyamp.study.methods import METHODS
from polyamp.study.methods.least_squares import LeastSquares
from polyamp.study.summary import collect_messages

CONTRACT = """coef coef_mse test_mse function_mse predicted_coef_mse predicted_test_mse
predicted_function_mse coef_mse_path function_mse_path predicted_coef_mse_path
predicted_function_mse_path reference_distance r_hat ess_bulk ess_tail seconds n_iter status"""


def run_study(**keys):
    return compare(Study(**keys), jobs=1, progress=False)


@pytest.fixture(scope="module")
def results():
    return run_study(
        n_samples=[150, 300], n_features=[8, 12], realizations=2, estimators=["amp", "oracle"]
    )


def test_layout(results):
    assert set(CONTRACT.split()) <= set(results.data_vars)
    assert results.status.dims == ("estimator", "n_samples", "n_features", "realization")
    assert results.correlation.shape == ()
    assert results.n_terms.values.tolist() == [45, 91]
    assert all(values.attrs["long_name"] for values in results.variables.values())
    assert json.loads(results.attrs["versions"])["numpy"] == np.__version__
    assert results.attrs["format_version"] == 2
    names = PolynomialFeatures(2).fit(np.zeros((1, 12))).get_feature_names_out()
    assert results.term.values.tolist() == ["intercept", *names[1:]]
    groups = results.group.sel(term=["intercept", "x3", "x3^2", "x3 x4"])
    assert groups.values.tolist() == ["intercept", "linear", "square", "cross"]


def test_a_cell_holds_what_a_user_gets_by_hand(results):
    problem = planted(300, 8, seed=(0, 1))
    truth = problem.truth
    model = AMPRegressor(solver="amp", prior=truth.prior, noise_variance=0.004)
    predicted = model.fit(problem.X, problem.y).predict(problem.X_test)
    run = results.sel(estimator="amp", n_samples=300, n_features=8, realization=1)
    errors = np.append(model.coef_ - truth.coef, model.intercept_ - truth.intercept)
    np.testing.assert_allclose(run.coef.sel(term=list(model.terms_)), model.coef_, atol=1e-12)
    np.testing.assert_array_equal(run.true_coef.sel(term=list(model.terms_)), truth.coef)
    assert run.coef.sel(term="x11").isnull()
    assert run.coef_mse == pytest.approx(np.mean(errors**2))
    assert run.function_mse == pytest.approx(np.mean((predicted - problem.f_test) ** 2))
    assert run.test_mse == pytest.approx(np.mean((predicted - problem.y_test) ** 2))
    assert run.n_iter == model.n_iter_ == run.coef_mse_path.count()
    theory = state_evolution(truth.prior, n_samples=300, n_features=8, noise_variance=0.004)
    assert run.predicted_function_mse == pytest.approx(theory.function_mse, rel=0.02)
    assert run.predicted_function_mse_path[-1] == run.predicted_function_mse
    assert results.predicted_test_mse.sel(estimator="oracle").isnull().all()


def test_theory_is_silent_where_it_does_not_hold():
    found = run_study(n_features=6, n_samples=200, correlation=[0, 0.3], estimators=["ep"])
    assert found.predicted_coef_mse.notnull().values.ravel().tolist() == [True, False]


def test_degrees_share_one_term_axis():
    found = run_study(
        n_features=3, n_samples=90, degree=[1, 3, "auto"], true_degree=2, estimators=["ridge"]
    ).squeeze()
    assert found.degree.values.tolist() == ["1", "3", "auto"]
    assert found.fitted_degree.values[:2].tolist() == [1, 3]
    assert found.coef.sel(degree="1", term="x0 x1 x2") == 0
    squares = ((found.coef - found.true_coef) ** 2).sum("term")
    np.testing.assert_allclose(found.coef_mse, squares / 10)


def test_a_measurement_rate_sets_the_rows():
    found = run_study(n_features=[3, 4], measurement_rate=2, estimators=["oracle"])
    assert found.n_samples.values.tolist() == [20, 30]


def test_failed_runs_keep_their_rows_and_are_counted(monkeypatch):
    failures = iter([None, DivergenceError("It blew\nup."), KeyError("oops")])

    class Flaky(LeastSquares):
        def warm_up(self, problem, task):
            pass

        def fit(self, problem, task):
            if failure := next(failures):
                raise failure
            return super().fit(problem, task)

    monkeypatch.setitem(METHODS, "flaky", Flaky())
    found = run_study(
        problem="sinusoids",
        n_features=3,
        n_samples=40,
        realizations=3,
        estimators=["flaky", "oracle"],
    )
    flaky = found.sel(estimator="flaky")
    assert flaky.status.values.tolist() == ["converged", "diverged", "error"]
    assert flaky.message.values.tolist() == ["", "It blew up.", "KeyError: 'oops'"]
    assert flaky.function_mse.notnull().values.tolist() == [True, False, False]
    assert (found.floor_mse > 0).all()
    runs = summarize(found).runs
    assert runs.to_dict() == {"flaky": "1 converged, 1 diverged, 1 error", "oracle": "3 declined"}
    assert "flaky, diverged in 1 of 3: It blew up." in collect_messages(found)


def test_seconds_leave_out_first_calls_and_paths(monkeypatch):
    clock, compiled = [0.0], []

    class Slow(LeastSquares):
        def fit(self, problem, task):
            clock[0] += 1 if compiled else 100
            compiled.append(True)
            return super().fit(problem, task)

        def trace_iterates(self, problem, task, estimate, record):
            clock[0] += 10
            record(estimate.polynomial)

    monkeypatch.setitem(METHODS, "slow", Slow())
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    found = run_study(n_features=3, n_samples=40, estimators=["slow"]).squeeze()
    assert found.seconds == 1
    assert found.coef_mse_path == found.coef_mse


def test_the_reference_judges_and_its_draws_are_saved(tmp_path):
    wrong = {"name": "ep", "label": "wrong", "noise_variance": 50}
    study = Study(
        n_features=5,
        n_samples=100,
        estimators=["least_squares", wrong, "ep", "exact", "mcmc", "boosting"],
    )
    found = compare(study, tmp_path, progress=False).squeeze("realization")
    assert found.verdict.values.tolist() == ["other model", "agree", "agree", "agree", "", ""]
    assert found.cross_model_distance.sel(estimator="wrong") > 100
    assert found.cross_model_distance.notnull().values.tolist() == [True] * 2 + [False] * 4
    assert found.reference_distance.sel(estimator="exact") < 0.005
    assert found.r_hat.notnull().values.tolist() == [False] * 4 + [True, False]
    np.testing.assert_allclose(*found.coef.sel(estimator=["exact", "mcmc"]), atol=1e-3)
    with xr.open_datatree(tmp_path / "posterior.nc") as idata:
        assert idata.posterior["coef"].shape == (4, 1000, 20)
        assert idata.posterior["coef"].encoding["zlib"]
        assert idata["validation"]["estimate"][0] == "ep"
        assert idata["validation"]["verdict"].sel(estimate="wrong") == "other model"
    page = (tmp_path / "report.html").read_text()
    assert "wrong, 1 agree" in page
    assert "D from other model" in page
    assert "disagree" not in page

    # The same study finds its draws again, and makes new ones if they are gone.
    before = (tmp_path / "posterior.nc").stat().st_mtime_ns
    xr.testing.assert_equal(compare(study, tmp_path, report=False).squeeze("realization"), found)
    assert (tmp_path / "posterior.nc").stat().st_mtime_ns == before
    (tmp_path / "posterior.nc").unlink()
    compare(study, tmp_path, report=False)
    assert (tmp_path / "posterior.nc").exists()
    compare(study.replace(estimators=["oracle"]), tmp_path, report=False)
    assert not (tmp_path / "posterior.nc").exists()


def test_each_estimate_is_judged_by_the_reference_with_its_prior():
    narrow = {"prior": {"variance": {"linear": 1e-5, "square": 1e-5, "cross": 1e-5}}}
    entries = ["mcmc", {"name": "mcmc", "label": "other"} | narrow, {"name": "exact"} | narrow]
    found = run_study(n_features=4, n_samples=100, estimators=entries)
    assert found.verdict.sel(estimator="exact") == "agree"
    assert found.coef_mse.sel(estimator="exact") > 100 * found.coef_mse.sel(estimator="mcmc")


def test_a_fit_without_a_matching_reference_gets_its_own_chains(monkeypatch):
    priors, sample = [], reference.sample

    def record_prior(model, X, *args, **options):
        if len(X) == 60:  # not the warm-up
            priors.append(model.prior)
        return sample(model, X, *args, **options)

    monkeypatch.setattr(reference, "sample", record_prior)
    narrow = {"prior": {"variance": {"linear": 1e-5, "square": 1e-5, "cross": 1e-5}}}
    entries = ["ep", "mcmc", {"name": "exact"} | narrow, {"name": "ep", "label": "narrow"} | narrow]
    entries += ["empirical_bayes", "biased"]

    class Biased(type(METHODS["empirical_bayes"])):
        def fit(self, problem, task):
            estimate = super().fit(problem, task)
            estimate.model.fit_.coef[:] *= 0.9
            return estimate

    monkeypatch.setitem(METHODS, "biased", Biased(prior="spike_slab"))
    results = run_study(n_features=4, n_samples=60, estimators=entries)
    assert len(priors) == 3  # the true, the narrow and the learned prior
    assert results.verdict.values.ravel().tolist() == [
        "agree",
        "",
        "agree",
        "agree",
        "agree",
        "disagree",
    ]
    summary = summarize(results)
    assert (
        summary.reference_distance["narrow"] < 0.05 < 100 < summary.cross_model_distance["narrow"]
    )


@pytest.mark.parametrize("shown", [False, True])
def test_long_fits_show_progress_only_if_the_study_does(shown, monkeypatch, capsys):
    monkeypatch.setattr("polyamp.fitting.progress._DELAY_SECONDS", 0)
    monkeypatch.setattr("polyamp.fitting.progress.parent_process", lambda: None)
    compare(Study(n_features=3, n_samples=50, estimators=["ep"]), progress=shown)
    assert ("Fitting" in capsys.readouterr().err) == shown
