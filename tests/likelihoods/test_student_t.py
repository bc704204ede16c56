import numpy as np
import pytest
from scipy import stats

from polyamp import AMPRegressor
from polyamp.likelihoods import RowCavity, StudentT
from polyamp.study import planted


def test_tail_and_weights_match_scipy(rng):
    errors = 3 * rng.standard_t(4, 2000)
    df, _, scale = stats.t.fit(errors, floc=0)
    cavity = RowCavity(errors, *np.zeros((3, 2000)), np.ones(2000))
    noise = StudentT(1.0).learn_parameters(cavity, learn_variance=True)
    assert (noise.df, noise.variance) == pytest.approx((df, scale**2), rel=1e-3)
    weights = (df + 1) / (df + (errors / scale) ** 2)
    assert noise.compute_sites(cavity).row_weight == pytest.approx(weights, rel=0.01)


@pytest.mark.parametrize("df", [1.5, 4, 100])
@pytest.mark.parametrize("error", [0.3, 3, 40])
def test_site_moves_the_fit_as_the_row_does(df, error):
    noise, grid = StudentT(2.0, df), np.linspace(-15, 50, 20001)
    log_density = stats.norm.logpdf(grid, 0, 0.7) + stats.t.logpdf(error - grid, df, 0, 2**0.5)
    exact = np.average(grid, weights=np.exp(log_density - log_density.max()))
    target, weight, _ = noise.compute_sites(RowCavity(*np.array([[error, 0, 0.49, 0, 1]]).T))
    assert target * 0.49 / (0.49 + noise.working_variance / weight) == pytest.approx(
        exact, rel=0.01
    )


@pytest.mark.parametrize("n_features", [10, 60])
def test_outliers_get_no_weight_and_do_little_harm(n_features):
    clean = planted(3000, n_features)
    outliers = np.arange(3000) % 20 == 0
    y = clean.y + 100 * 0.004**0.5 * outliers

    def error(model):
        return np.mean((model.predict(clean.X_test) - clean.f_test) ** 2)

    robust = AMPRegressor(noise="student_t").fit(clean.X, y)
    assert robust.row_weight_[outliers].max() < 0.01 < robust.row_weight_[~outliers].min()
    assert error(robust) < 0.01 * error(AMPRegressor().fit(clean.X, y))
    plain = error(AMPRegressor().fit(clean.X, clean.y))
    assert error(AMPRegressor(noise="student_t").fit(clean.X, clean.y)) < 1.1 * plain


def test_scale_tail_and_intervals_on_student_t_noise(rng):
    X = rng.normal(size=(8000, 3))
    y = X[:, 0] * X[:, 1] + 0.5 * rng.standard_t(3, 8000)
    model = AMPRegressor(noise="student_t").fit(X[:4000], y[:4000])
    assert model.noise_df_ == pytest.approx(3, rel=0.2)
    assert model.noise_variance_ == pytest.approx(0.25, rel=0.12)
    for level in (0.5, 0.9, 0.99):
        low, high = model.predict_interval(X[4000:], level).T
        missed = np.mean((y[4000:] < low) | (y[4000:] > high))
        assert missed == pytest.approx(1 - level, abs=4 * np.sqrt(level * (1 - level) / 2000))
    half = np.diff(model.predict_interval(X[:5], 0.68))[:, 0] / 2
    assert model.predict(X[:5], return_std=True)[1] == pytest.approx(half)
