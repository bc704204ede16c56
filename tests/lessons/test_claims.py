"""What the lessons say in words must be true of the numbers that they compute."""

import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LassoCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from polyamp import Laplace, state_evolution
from polyamp.lessons import lasso, mismatch, onsager, samples
from polyamp.lessons.figures import write_figures
from polyamp.lessons.shrinkage import Channel


def test_the_soft_threshold_keeps_its_bias_and_the_posterior_mean_loses_it():
    channel = Channel()
    assert channel.compute_bias(10, threshold=2) == pytest.approx(-2)
    assert channel.compute_bias(10) == pytest.approx(10 / (1 + channel.noise**2) - 10)
    assert abs(channel.compute_bias(2, channel.best_threshold)) < abs(channel.compute_bias(2))
    assert channel.split_error(2).sum() == pytest.approx(channel.compute_error(2))


def test_only_the_posterior_mean_nears_the_oracle_and_gains_most_when_sparse():
    sparse, dense = Channel(0.01, 1e-4), Channel(0.9, 1e-4)
    assert sparse.compute_error() == pytest.approx(sparse.oracle_error, rel=0.01)
    gains = [
        each.compute_error(each.best_threshold) / each.compute_error() for each in (sparse, dense)
    ]
    assert gains[0] > 5 > 1.2 > gains[1] > 1


@pytest.mark.parametrize("seed", range(3))
def test_the_onsager_term_keeps_the_noise_as_assumed(seed):
    amp, naive = (onsager.Trace.from_run(1440, seed, term) for term in (True, False))
    np.testing.assert_array_equal(amp.noise[0], naive.noise[0])
    assert 0.6 < amp.compute_inflation(4) < 1.6 < 2 < naive.compute_inflation(4)
    assert amp.noise_variance[-1] == pytest.approx(
        onsager.predict_evolution(1440).spread_path[-1], rel=0.15
    )
    assert naive.noise_variance[-1] > 100 * amp.noise_variance[-1]


def test_the_answers_on_the_staircase():
    final_variance = onsager.Trace.from_run(5400, onsager=False).noise_variance[-1]
    assert final_variance == pytest.approx(
        onsager.predict_evolution(5400).spread_path[-1], rel=0.15
    )
    assert (
        onsager.predict_evolution(400).function_mse
        > 1000 * onsager.predict_evolution(500).function_mse
    )


@pytest.mark.parametrize("seed", range(3))
def test_l1_fails_where_bayes_does_not(seed):
    comparison = samples.DenoiserComparison(seed=seed)
    _, amp_rows, l1_rows = samples.compute_critical_rows()
    assert amp_rows < comparison.n_samples < l1_rows
    assert comparison.l1.error > 100 * comparison.bayes.error


def test_the_three_regions():
    texts = [samples.describe_recovery(0.2, rate) for rate in (0.18, 0.3, 0.44, 0.6)]
    assert [text.split(":")[0] for text in texts] == ["impossible", "hard", "easy", "easy"]
    assert ["both" in text for text in texts] == [False, False, False, True]
    optimal, amp, _ = samples.predict_errors(400)
    assert amp > 100 * optimal


def test_a_narrow_prior_loses_to_l1_and_empirical_bayes_wins():
    case = mismatch.WrongPrior()
    assert case.learned.error < mismatch.predict_l1_error() < case.fixed.error
    assert case.fixed.model.noise_variance_ > 100 * case.learned.model.noise_variance_
    assert mismatch.predict_error(width=100) < mismatch.predict_error(width=0.01)
    assert mismatch.predict_error(odds=0.01) < mismatch.predict_error(odds=100)


def test_correlation_slows_amp_then_makes_it_diverge_and_the_default_fit_holds():
    free, tied, diverged = (mismatch.fit_correlated(each, 0) for each in (0, 0.7, 0.9))
    assert 2 * len(free.amp.path) < len(tied.amp.path)
    assert diverged.amp.outcome == "not converged"
    assert diverged.default.error < diverged.lasso.error


def test_lasso_is_as_good_as_lasso_cv():
    case = mismatch.fit_correlated(0, 0)
    problem = case.problem
    tuned = make_pipeline(PolynomialFeatures(include_bias=False), StandardScaler(), LassoCV())
    fitted = tuned.fit(problem.X, problem.y).predict(problem.X_test)
    assert case.lasso.error <= np.mean((fitted - problem.f_test) ** 2) < 3 * case.lasso.error


def test_lasso_at_the_stated_penalty_is_the_posterior_mode():
    X, y, _ = lasso.SparseRegression().draw_data(0)
    mode = lasso.fit_mode(X, y, scale=0.01)
    # The gradient of the log likelihood is a subgradient of |θ| / scale.
    gradient = (X - X.mean(axis=0)).T @ (y - X @ mode) / lasso.NOISE_VARIANCE
    np.testing.assert_allclose(0.01 * gradient[mode != 0], np.sign(mode[mode != 0]), atol=0.01)
    assert np.abs(0.01 * gradient[mode == 0]).max() < 1


def test_the_prior_causes_the_gap_when_sparse_and_the_mode_when_dense():
    mode, mean, bayes = lasso.measure_best_errors(lasso.SparseRegression(0.05))
    assert 2 * bayes < mode < mean
    mode, mean, bayes = lasso.measure_best_errors(lasso.SparseRegression(1))
    assert mean == pytest.approx(bayes, rel=1e-3)
    assert 1.05 * mean < mode < 1.3 * mean


def test_the_measured_error_of_the_laplace_mean_follows_state_evolution():
    case = lasso.SparseRegression(0.05)
    predicted = state_evolution(
        case.true_prior,
        assumed_prior=Laplace(case.compute_scale(2)),
        assumed_noise_variance=lasso.NOISE_VARIANCE,
        noise_variance=lasso.NOISE_VARIANCE,
        n_samples=lasso.N_SAMPLES,
        n_features=lasso.N_FEATURES,
        degree=1,
    )
    assert lasso.measure_mean_error(case, 2) == pytest.approx(predicted.function_mse, rel=0.15)


def test_writes_the_figures_that_the_page_shows(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "bayes-and-l1.md").read_text(encoding="utf-8")
    written = write_figures(tmp_path / "new")
    assert {path.name for path in written} == set(re.findall(r"figures/(\S+\.png)", page))
    assert all(path.read_bytes().startswith(b"\x89PNG") for path in written)
