from dataclasses import replace

import numpy as np
import pytest
from sklearn.preprocessing import PolynomialFeatures

from polyamp import AMPRegressor, SpikeSlab, reference
from polyamp.likelihoods import StudentT

PRIOR = SpikeSlab(
    inclusion={"linear": 0.4, "square": 0.3, "cross": 0.1},
    variance={"intercept": 10, "linear": 1, "square": 0.5, "cross": 0.3},
)


def draw_problem(n_rows, n_features, correlation=0.0, noise=0.5, seed=0, prior=PRIOR):
    """An unfitted model with the true prior, and data from it."""
    rng = np.random.default_rng(seed)
    lags = np.abs(np.subtract.outer(np.arange(n_features), np.arange(n_features)))
    X = rng.standard_normal((n_rows, n_features)) @ np.linalg.cholesky(correlation**lags).T
    expansion = PolynomialFeatures(2, include_bias=False).fit(X)
    groups = [
        "linear" if powers.sum() == 1 else "square" if powers.max() == 2 else "cross"
        for powers in expansion.powers_
    ]
    coef = np.array(
        [
            rng.normal(0, PRIOR.variance[group] ** 0.5) * (rng.random() < prior.inclusion[group])
            for group in groups
        ]
    )
    y = 1 + expansion.transform(X) @ coef + rng.normal(0, noise**0.5, n_rows)
    return AMPRegressor(prior=prior, noise_variance=noise), X, y


@pytest.fixture(scope="session")
def problem():
    return draw_problem


@pytest.fixture(scope="session")
def with_student_t():
    """The record of a fit, with its noise changed to Student-t."""

    def fit_with_student_t(model, X, y, df=3.0):
        fit = model.fit(X, y).fit_
        return replace(fit, likelihood=StudentT(fit.noise_variance, df))

    return fit_with_student_t


@pytest.fixture(scope="session")
def learned():
    """A default fit on features far from zero, its data and its draws."""
    _, X, y = draw_problem(150, 4, correlation=0.5, seed=4)
    X = X + np.array([5.0, 0.0, -3.0, 20.0])
    model = AMPRegressor().fit(X, y)
    return model, X, y, reference.sample(model, X, y)
