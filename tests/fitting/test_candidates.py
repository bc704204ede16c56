import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from polyamp import AMPRegressor
from polyamp.study import planted


@pytest.mark.parametrize(
    ("row_count", "feature_count", "spread", "degree"),
    [(15, 3, 0.05, 1), (60, 8, 0.01, 1), (400, 4, 0.001, 1), (80, 4, 0.03, 2)],
)
def test_opposing_collinear_terms_fit_as_well_as_least_squares(
    row_count, feature_count, spread, degree, rng
):
    ratios = []
    for _ in range(10):
        X = rng.normal(size=(row_count + 300, 1))
        X = X + spread * rng.normal(size=(len(X), feature_count))
        coef = rng.normal(size=feature_count)
        y = X @ (coef - coef.mean()) / spread + 0.3 * X[:, 0] + rng.normal(0, 0.1, len(X))
        train, test = np.split(np.arange(len(X)), [row_count])
        mse, least_squares_mse = (
            np.mean((model.fit(X[train], y[train]).predict(X[test]) - y[test]) ** 2)
            for model in (AMPRegressor(degree), LinearRegression())
        )
        ratios.append(mse / least_squares_mse)
    assert np.mean(ratios) < 1.3


def test_constant_noise_gets_a_constant_width_among_equal_predictions(rng):
    for _ in range(10):
        X, y = rng.integers(2, size=(400, 1)), rng.normal(size=400)
        lower, upper = AMPRegressor().fit(X, y + X[:, 0]).predict_interval([[0], [1]]).T
        assert upper - lower == pytest.approx([3.29, 3.29], rel=0.2)


def test_heredity_keeps_its_spike_on_a_sparse_problem():
    for seed in range(3):
        problem = planted(400, 40, noise_variance=1.0, seed=seed)
        model = AMPRegressor(prior="heredity").fit(problem.X, problem.y)
        assert np.median(model.inclusion_probability_) < 0.2


def test_indicators_are_measured_from_their_minimum_when_that_is_sparser(rng):
    X = (rng.random((1500, 50)) < 0.3) + 7.0
    y = ((X[:, :25] - 7) * (X[:, 25:] - 7)).sum(axis=1) + rng.normal(0, 0.1, 1500)
    model = AMPRegressor().fit(X, y)
    assert (model.origin_ == 7).all()
    assert (model.inclusion_probability_ > 0.5).sum() == 25
