"""Failure rate of the default fit on small random problems of many kinds.

    python benchmarks/robustness.py [--seed 0] [--kinds wide,trend] [--repeats 32]

A fit fails if it raises, if its test MSE exceeds twice the baseline's, or if its 90% intervals
cover under 75% of the test rows. The baseline is the better, on the test rows, of cross-validated
LASSO and ridge on the scaled quadratic expansion. The baselines get mean imputation, and distinct
rows with weights of mean 1, so that no copy of a row leaks into a validation fold.
"""

import tempfile
import warnings
import zlib
from pathlib import Path
from typing import NamedTuple

import click
import joblib
import numpy as np
import pandas as pd
from common import build_scaled_expansion, format_markdown
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LassoCV, RidgeCV
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

from polyamp import AMPRegressor

TEST_ROW_COUNT = 400
MAX_ERROR_RATIO = 2
MIN_COVERAGE = 0.75
DEFAULT_CACHE_DIRECTORY = Path(tempfile.gettempdir()) / "polyamp-robustness"


class Case(NamedTuple):
    """Training rows, test rows and optional training weights."""

    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    weight: np.ndarray | None = None


def draw_log_uniform(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def draw_gaussian(rng, shape):
    return rng.normal(size=shape)


def draw_collinear(rng, shape):
    return rng.normal(size=(shape[0], 1)) + draw_log_uniform(rng, 0.02, 0.5) * rng.normal(
        size=shape
    )


def draw_spectra(rng, shape):
    peaks = np.exp(-(((np.linspace(0, 1, shape[1]) - rng.random((6, 1))) / 0.15) ** 2))
    return 3 + rng.normal(size=(shape[0], 6)) @ peaks + 0.01 * rng.normal(size=shape)


def draw_heavy_tailed(rng, shape):
    return rng.standard_t(3, shape) if rng.random() < 0.5 else rng.lognormal(0, 0.8, shape)


def draw_rare_indicators(rng, shape):
    indicators = rng.random(shape) < rng.uniform(0.02, 0.12, shape[1])
    return np.column_stack([rng.normal(size=shape[0]), indicators[:, 1:]])


def draw_one_hot(rng, shape):
    level_count = shape[1] - 2
    levels = rng.choice(level_count, shape[0], p=rng.dirichlet(np.full(level_count, 4)))
    return np.column_stack([rng.normal(size=(shape[0], 2)), np.eye(level_count)[levels]])


def draw_counts(rng, shape):
    return rng.poisson(rng.uniform(0.5, 8, shape[1]), shape).astype(float)


def draw_proportions(rng, shape):
    return rng.dirichlet(rng.uniform(0.7, 4, shape[1]), shape[0])


def draw_factorial(rng, shape):
    """A full factorial with two or three levels, replicated to fill the rows."""
    level_count = 2 if shape[1] > 3 else 3
    cell = np.arange(shape[0])[:, None] // level_count ** np.arange(shape[1])
    return (cell % level_count).astype(float)


def draw_heavy_tailed_noise(rng, signal):
    return rng.standard_t(3, len(signal)) / np.sqrt(3)


def draw_unequal_noise(rng, signal):
    scale = 0.2 + 2 * signal.argsort().argsort() / len(signal)
    return scale * rng.normal(size=len(signal)) / np.sqrt(np.mean(scale**2))


def draw_signal(rng, X):
    """A quadratic of unit variance: linear or not, sparse or dense, about the mean or zero."""
    Z = (X - X.mean(axis=0) * (rng.random() < 0.7)) / np.maximum(X.std(axis=0), 1e-9)
    feature_count = Z.shape[1]
    active_count = feature_count if rng.random() < 0.25 else rng.integers(1, 5)
    signal = Z[:, rng.permutation(feature_count)[:active_count]]
    signal = signal @ rng.normal(size=signal.shape[1])
    for first, second in rng.integers(feature_count, size=(rng.integers(4), 2)):
        signal += 0.5 * rng.normal() * Z[:, first] * Z[:, second]
    return signal / signal.std()


def draw_case(rng, rows=(30, 500), features=(2, 10), draw_features=draw_gaussian, draw_noise=None):
    """A problem whose row and feature counts lie in these ranges."""
    row_count = round(draw_log_uniform(rng, *rows))
    X = draw_features(rng, (row_count + TEST_ROW_COUNT, rng.integers(*features, endpoint=True)))
    signal = draw_signal(rng, X)
    noise = draw_noise(rng, signal) if draw_noise else rng.normal(size=len(X))
    y = 5 + signal + draw_log_uniform(rng, 0.05, 1) * noise
    return Case(X[:row_count], y[:row_count], X[row_count:], y[row_count:])


def draw_opposing(rng):
    case = draw_case(rng, (20, 200), (3, 6), draw_collinear)
    coef = rng.normal(size=case.X.shape[1])
    coef = (coef - coef.mean()) / np.std(case.X[:, 0] - case.X[:, 1])
    y, y_test = (X @ coef + rng.normal(0, 0.1, len(X)) for X in (case.X, case.X_test))
    return case._replace(y=y, y_test=y_test)


def draw_trend(rng):
    """The first feature is time, and the test rows lie up to three spans past the last row."""
    case = draw_case(rng, (30, 300), (1, 4))
    time = np.arange(len(case.y), dtype=float)
    test_time = len(time) * rng.uniform(1, rng.uniform(1.5, 4), TEST_ROW_COUNT)
    slope = rng.choice([-1, 1]) * draw_log_uniform(rng, 3, 30) / len(time)
    X, X_test = np.column_stack([time, case.X]), np.column_stack([test_time, case.X_test])
    return Case(X, case.y + slope * time, X_test, case.y_test + slope * test_time)


def draw_duplicates(rng):
    case, copy_count = draw_case(rng, (20, 120)), rng.integers(2, 5)
    return case._replace(X=np.tile(case.X, (copy_count, 1)), y=np.tile(case.y, copy_count))


def draw_bootstrap(rng):
    case = draw_case(rng)
    index = rng.integers(len(case.y), size=len(case.y))
    return case._replace(X=case.X[index], y=case.y[index])


def draw_weighted(rng):
    case = draw_case(rng)
    return case._replace(weight=rng.lognormal(0, 0.6, len(case.y)) * 10 ** rng.uniform(-4, 4))


def draw_missing_values(rng):
    case, fraction = draw_case(rng), rng.uniform(0.02, 0.15)
    X, X_test = (np.where(rng.random(X.shape) < fraction, np.nan, X) for X in case[0:3:2])
    return case._replace(X=X, X_test=X_test)


def draw_pure_noise(rng):
    case = draw_case(rng, (10, 200), (1, 25))
    return case._replace(y=rng.normal(size=len(case.y)), y_test=rng.normal(size=TEST_ROW_COUNT))


KINDS = {
    "few_rows": lambda rng: draw_case(rng, (10, 25), (1, 5)),
    "wide": lambda rng: draw_case(rng, (25, 100), (12, 30)),
    "collinear": lambda rng: draw_case(rng, (20, 300), (3, 10), draw_collinear),
    "opposing": draw_opposing,
    "spectra": lambda rng: draw_case(rng, (30, 120), (12, 25), draw_spectra),
    "heavy_features": lambda rng: draw_case(rng, draw_features=draw_heavy_tailed),
    "heavy_noise": lambda rng: draw_case(rng, draw_noise=draw_heavy_tailed_noise),
    "unequal_noise": lambda rng: draw_case(rng, draw_noise=draw_unequal_noise),
    "rare_indicators": lambda rng: draw_case(rng, (50, 500), (4, 12), draw_rare_indicators),
    "one_hot": lambda rng: draw_case(rng, (40, 500), (5, 12), draw_one_hot),
    "counts": lambda rng: draw_case(rng, draw_features=draw_counts),
    "proportions": lambda rng: draw_case(rng, (20, 300), (3, 7), draw_proportions),
    "factorial": lambda rng: draw_case(rng, (54, 200), (2, 5), draw_factorial),
    "trend": draw_trend,
    "duplicates": draw_duplicates,
    "bootstrap": draw_bootstrap,
    "weights": draw_weighted,
    "missing_values": draw_missing_values,
    "pure_noise": draw_pure_noise,
}


def generate_cases(seed, kinds, repeats):
    """Each kind with its cases, which do not depend on the other kinds requested."""
    for kind in kinds:
        for repeat in range(repeats):
            rng = np.random.default_rng([seed, zlib.crc32(kind.encode()), repeat])
            yield kind, KINDS[kind](rng)


def compute_baseline_mse(X, y, X_test, y_test, weight):
    """The lower test MSE of cross-validated LASSO and ridge."""
    _, index, copy_count = np.unique(y, return_index=True, return_counts=True)
    weight = copy_count * (1.0 if weight is None else weight[index])
    expansion = make_pipeline(SimpleImputer(), *build_scaled_expansion())
    columns, test_columns = expansion.fit_transform(X[index]), expansion.transform(X_test)
    lasso = LassoCV(alphas=40, eps=1e-4, tol=1e-3, cv=KFold(5, shuffle=True, random_state=0))
    errors = []
    for model in (lasso, RidgeCV(np.logspace(-5, 5, 40))):
        model.fit(columns, y[index], sample_weight=weight / weight.mean())
        errors.append(np.mean((model.predict(test_columns) - y_test) ** 2))
    return min(errors)


def score_case(case, baseline_mse):
    """The error ratio and coverage of the default fit, and which criteria it fails."""
    try:
        model = AMPRegressor().fit(case.X, case.y, case.weight)
        ratio = np.mean((model.predict(case.X_test) - case.y_test) ** 2) / baseline_mse
        lower, upper = model.predict_interval(case.X_test, 0.9).T
    except (ValueError, RuntimeError, ArithmeticError) as error:
        click.echo(f"{type(error).__name__}: {error}", err=True)
        return {"raised": True, "inaccurate": False, "undercovered": False}
    coverage = np.mean((lower <= case.y_test) & (case.y_test <= upper))
    return {
        "raised": False,
        "inaccurate": not ratio <= MAX_ERROR_RATIO,
        "undercovered": coverage < MIN_COVERAGE,
        "ratio": ratio,
        "coverage": coverage,
    }


def summarize_scores(scores):
    """One row of the table."""
    failures = scores[["raised", "inaccurate", "undercovered"]]
    return pd.Series(
        {
            "fits": len(scores),
            **failures.sum(),
            "failed, %": 100 * failures.any(axis=1).mean(),
            "median MSE ratio": scores["ratio"].median(),
            "worst MSE ratio": scores["ratio"].max(),
            "mean coverage": scores["coverage"].mean(),
        }
    )


@click.command(help=__doc__)
@click.option("--seed", default=0)
@click.option("--kinds", default=",".join(KINDS), help="Comma-separated kinds of problem.")
@click.option("--repeats", default=32, help="Fits of each kind.")
@click.option("--cache-directory", default=DEFAULT_CACHE_DIRECTORY, help="For baseline scores.")
def main(seed, kinds, repeats, cache_directory):
    if unknown := set(kinds.split(",")) - set(KINDS):
        raise click.BadParameter(f"{sorted(unknown)} not in {list(KINDS)}", param_hint="--kinds")
    warnings.simplefilter("ignore")
    get_baseline_mse = joblib.Memory(cache_directory, verbose=0).cache(compute_baseline_mse)
    scores = pd.DataFrame(
        {"kind": kind} | score_case(case, get_baseline_mse(*case))
        for kind, case in generate_cases(seed, kinds.split(","), repeats)
    )
    table = scores.groupby("kind", sort=False).apply(summarize_scores)
    table.loc["all"] = summarize_scores(scores)
    click.echo(format_markdown(table))


if __name__ == "__main__":
    main()
