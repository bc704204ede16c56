from dataclasses import asdict

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from scipy.stats import multivariate_normal

from polyamp.bases.matern import KernelInputs, MaternKernel
from polyamp.fitting.marginal_likelihood import Hyperparameters, TrainingRows, compute_gradient


def build_hyperparameters(linear_variance, noise_variance, **fields):
    return Hyperparameters(MaternKernel(**fields), linear_variance, noise_variance)


def compute_log_likelihood(fields, rows):
    """The Gaussian density of the rows, each repeated ``weight`` times."""
    kernel, linear_variance, noise_variance = build_hyperparameters(**fields)
    inputs, y, *_ = rows.take_rows(np.arange(len(rows.y)).repeat(rows.weight))
    linear = inputs.clipped @ np.diag(linear_variance) @ inputs.clipped.T
    matrix = 1 + linear + kernel.compute_parts(inputs, inputs).matrix
    return multivariate_normal(cov=matrix + noise_variance * np.eye(len(y))).logpdf(y)


def test_gradient_matches_differences_of_the_gaussian_density(rng):
    inputs = KernelInputs(*rng.normal(size=(2, 12, 2)))
    count = rng.integers(1, 4, size=12)
    rows = TrainingRows(inputs, rng.normal(size=12), count, count.mean())
    fields = asdict(MaternKernel(*rng.uniform(0.2, 0.9, size=(6, 2)), 0.7, 0.5, 0.3))
    fields |= {"linear_variance": np.array([0.4, 0.1]), "noise_variance": 0.2}
    gradient = compute_gradient(build_hyperparameters(**fields), rows)
    for name, value in fields.items():
        is_fraction = name in ("interaction_weight", "smoothness")
        forward, inverse = (logit, expit) if is_fraction else (np.log, np.exp)
        direction = rng.normal(size=np.shape(value))
        upper, lower = (
            compute_log_likelihood(
                fields | {name: inverse(forward(value) + step * direction)}, rows
            )
            for step in (1e-5, -1e-5)
        )
        slope = np.sum(gradient[name] * direction)
        assert_allclose(slope, (upper - lower) / 2e-5, atol=1e-6, err_msg=name)
