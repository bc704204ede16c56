import numpy as np
import pytest
from scipy.special import expit, log_ndtr
from scipy.stats import norm

from polyamp import AMPRegressor, Laplace, Study, compare, load, reference, save, state_evolution
from polyamp.priors.denoiser import compute_term_posterior


def compute_exact_posterior(observed, noise_std):
    """Under a unit Laplace prior, the posterior is a mixture of two truncated Gaussians."""
    z = np.array([observed, -observed]) / noise_std - noise_std
    positive = expit(-2 * observed + log_ndtr(z[0]) - log_ndtr(z[1]))
    hazard = np.exp(norm.logpdf(z) - log_ndtr(z))
    mean, variance = noise_std * (z + hazard), noise_std**2 * (1 - hazard * (z + hazard))
    weight = np.array([positive, 1 - positive])
    between = weight.prod(axis=0) * mean.sum(axis=0) ** 2
    return weight[0] * mean[0] - weight[1] * mean[1], (weight * variance).sum(axis=0) + between


def draw_data(row_count, feature_count, seed=0, correlation=0.0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((row_count, feature_count))
    X = np.sqrt(1 - correlation) * X + np.sqrt(correlation) * rng.standard_normal((row_count, 1))
    coef = rng.laplace(0, 0.1, feature_count)
    return X, X @ coef + rng.standard_normal(row_count), coef


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e5])
def test_denoiser_matches_the_closed_form_far_into_the_tails(scale):
    mixture = Laplace(scale).get_group_mixture(("linear",))
    for noise_std in np.geomspace(1e-4, 30, 40):
        observed = np.append(
            noise_std * np.linspace(-8, 8, 65), noise_std**2 + np.geomspace(1e-3, 800, 400)
        )
        mean, variance = compute_exact_posterior(observed, noise_std)
        posterior = compute_term_posterior(scale * observed, (scale * noise_std) ** 2, mixture)
        assert np.abs((posterior.mean / scale - mean) / np.sqrt(variance)).max() < 0.002
        np.testing.assert_allclose(np.sqrt(posterior.variance / variance), scale, rtol=0.002)


def test_fit_and_reference_match_quadrature_of_the_true_density():
    X, y, _ = draw_data(30, 2, correlation=0.6)
    grid = np.stack(np.meshgrid(*[np.linspace(-1.5, 1.5, 601)] * 2), axis=-1).reshape(-1, 2)
    centered = X - X.mean(axis=0)
    log_density = grid @ (centered.T @ y) - (grid @ (centered.T @ centered) * grid).sum(axis=1) / 2
    expected = np.average(grid, 0, np.exp(log_density - np.abs(grid).sum(axis=1) / 0.1))
    model = AMPRegressor(degree=1, prior=Laplace(0.1), noise_variance=1.0).fit(X, y)
    np.testing.assert_allclose(model.coef_, expected, atol=0.003)
    draws = reference.sample(model, X, y, draws=1000, cores=1, random_seed=0)
    np.testing.assert_allclose(
        draws.posterior["coef"].mean(("chain", "draw")), expected, atol=0.006
    )
    assert reference.validate(model, draws).verdict == "agree"


@pytest.mark.parametrize("solver", ["amp", "vamp", "swamp", "ep"])
def test_each_solver_learns_the_scale_and_meets_state_evolution(solver):
    X, y, coef = draw_data(600, 400)
    model = AMPRegressor(degree=1, prior="laplace", solver=solver).fit(X, y)
    assert model.prior_.scale["linear"] == pytest.approx(0.1, rel=0.15)
    predicted = state_evolution(
        Laplace(0.1), n_samples=600, n_features=400, degree=1, noise_variance=1.0
    )
    # The error of one draw of 400 coefficients varies by about 10%.
    assert np.mean((model.coef_ - coef) ** 2) == pytest.approx(predicted.coef_mse, rel=0.25)


def test_a_wide_collinear_fit_keeps_the_prior_reports_it_and_is_saved(tmp_path):
    X, y, _ = draw_data(40, 12, correlation=0.9)
    model = AMPRegressor(prior="laplace").fit(X, y)
    assert isinstance(model.prior_, Laplace)
    (note,) = model.notes()
    assert "Laplace prior" in note
    table = model.summary()
    assert (table["inclusion_probability"] == 1).all()
    assert table["bayes_factor"].isna().all()
    assert (table["lower"] < table["centered_coef"]).all()
    save(model, tmp_path / "model.nc")
    loaded = load(tmp_path / "model.nc")
    assert loaded.prior_ == model.prior_
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


def test_a_study_ranks_it_below_the_true_sparse_prior():
    fixed = {"name": "amp", "label": "fixed", "prior": Laplace(0.1)}
    study = Study(n_samples=150, n_features=12, realizations=1, estimators=["ep", "laplace", fixed])
    error = compare(study)["function_mse"].squeeze()
    assert error.sel(estimator="ep") < error.sel(estimator="laplace") < 1
    assert error.sel(estimator="ep") < error.sel(estimator="fixed") < 1


@pytest.mark.parametrize("scale", [0, -1.0, np.inf, np.nan, "1", {"intercept": 1.0}])
def test_an_invalid_scale_is_named(scale):
    with pytest.raises(ValueError, match="scale"):
        Laplace(scale)
