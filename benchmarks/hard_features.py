"""The default fit on planted problems whose features are not independent Gaussians, and the
honesty of its probabilities and standard deviations.
"""

import warnings
from dataclasses import replace

import click
import numpy as np
import pandas as pd
from common import compute_function_mse, compute_oracle_mse, format_markdown
from sklearn.exceptions import ConvergenceWarning

from polyamp import AMPRegressor, reference
from polyamp.posterior.prediction import compute_fitted_values
from polyamp.study import planted

KINDS = {
    "correlation 0.5": {"correlation": 0.5},
    "correlation 0.8": {"correlation": 0.8},
    "Student-t": {"features": "student_t"},
    "log-normal": {"features": "lognormal"},
    "0/1/2": {"features": "genotype"},
}


def standardize_problem(problem):
    """The same polynomial and noise, on features with mean 0 and variance 1."""
    truth, mean, scale = problem.truth, problem.X.mean(axis=0), problem.X.std(axis=0)

    def evaluate_truth(X):
        return truth.basis.evaluate_function(X, truth.coef) + truth.intercept

    X, X_test = (problem.X - mean) / scale, (problem.X_test - mean) / scale
    y = problem.y - evaluate_truth(problem.X) + evaluate_truth(X)
    return replace(problem, X=X, y=y, X_test=X_test, f_test=evaluate_truth(X_test))


def measure_accuracy(draws):
    rows = {}
    for name, options in KINDS.items():
        for label, change in [("as drawn", lambda p: p), ("standardised", standardize_problem)]:
            ratios = []
            for seed in range(draws):
                problem = change(planted(2000, 100, seed=seed, **options))
                predicted = AMPRegressor().fit(problem.X, problem.y).predict(problem.X_test)
                ratios.append(
                    compute_function_mse(predicted, problem) / compute_oracle_mse(problem)
                )
            rows.setdefault(name, {})[f"median, {label}"] = np.median(ratios)
            rows[name][f"worst, {label}"] = max(ratios)
    return pd.DataFrame(rows).T.rename_axis("test MSE over the oracle's")


def measure_calibration(draws):
    problems = [planted(2000, 100, noise_variance=10.0, seed=seed) for seed in range(draws)]
    terms = pd.DataFrame(
        {
            "probability": np.concatenate(
                [AMPRegressor().fit(p.X, p.y).inclusion_probability_ for p in problems]
            ),
            "frequency": np.concatenate([p.truth.coef != 0 for p in problems]),
        }
    )
    bins = terms.groupby(np.minimum(terms.probability * 10 // 1, 9))
    return np.abs(bins.mean().diff(axis=1).frequency).max(), bins.size().min()


def compare_std_with_mcmc(draws):
    ratios = []
    for seed in range(draws):
        problem = planted(300, 15, correlation=0.9, noise_variance=1.0, seed=seed)
        model = AMPRegressor().fit(problem.X, problem.y)
        posterior = reference.sample(model, problem.X, problem.y)["posterior"]
        fitted = posterior["coef"].values @ problem.truth.basis.compute_columns(problem.X_test).T
        sampled = (fitted + posterior["intercept"].values[..., None]).std(axis=(0, 1))
        variance = compute_fitted_values(model.fit_, problem.X_test).variance
        ratios.append(np.median(np.sqrt(variance) / sampled))
    return ratios


@click.command(help=__doc__)
@click.option("--draws", default=20)
def main(draws):
    warnings.simplefilter("ignore", ConvergenceWarning)
    click.echo(format_markdown(measure_accuracy(draws)))
    gap, fewest = measure_calibration(5 * draws)
    click.echo(f"\nInclusion: within {gap:.3f} of the frequency in ten bins of {fewest}+ terms.")
    ratios = compare_std_with_mcmc(draws // 2)
    click.echo(
        f"Standard deviation of the fitted value over MCMC's: median {np.median(ratios):.2f}, "
        f"from {min(ratios):.2f} to {max(ratios):.2f}."
    )


if __name__ == "__main__":
    main()
