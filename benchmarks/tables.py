"""Accuracy, coverage and speed on a directory of CSV tables whose last column is the target.

    python benchmarks/tables.py DIRECTORY [--degree auto] [--missing 0.05]

Scores are pooled out-of-fold MSE over var(y). The baseline is the better of cross-validated LASSO
and ridge on the scaled quadratic expansion, after mean imputation.
"""

import warnings
from pathlib import Path
from time import perf_counter

import click
import numpy as np
import pandas as pd
from common import build_scaled_expansion, format_markdown
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LassoCV, RidgeCV
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

from polyamp import AMPRegressor


def fit_folds(build_model, X, y):
    """For each fold: the fitted model, its test rows, and the seconds that the fit fold_seconds."""
    for train, test in KFold(5, shuffle=True, random_state=0).split(X):
        start = perf_counter()
        model = build_model().fit(X[train], y[train])
        yield model, test, perf_counter() - start


def score_baseline(regressor, X, y):
    """The score and the seconds of a linear model on the scaled expansion."""
    imputer = [SimpleImputer()] if np.isnan(X).any() else []
    error = seconds = 0.0
    for model, test, fold_seconds in fit_folds(
        lambda: make_pipeline(*imputer, *build_scaled_expansion(), regressor()), X, y
    ):
        error += np.square(model.predict(X[test]) - y[test]).sum()
        seconds += fold_seconds
    return error / len(y) / y.var(), seconds


def score_polyamp(X, y, **settings):
    """The score, the seconds, the rows that 90% intervals cover, and the unconverged folds."""
    error = seconds = unconverged = 0
    covered = np.zeros(len(y), dtype=bool)
    for model, test, fold_seconds in fit_folds(lambda: AMPRegressor(**settings), X, y):
        error += np.square(model.predict(X[test]) - y[test]).sum()
        low, high = model.predict_interval(X[test], 0.9).T
        covered[test] = (low <= y[test]) & (y[test] <= high)
        seconds, unconverged = seconds + fold_seconds, unconverged + (not model.converged_)
    return error / len(y) / y.var(), seconds, covered, unconverged


@click.command(help=__doc__)
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--degree", default="2")
@click.option("--missing", default=0.0, help="The share of cells to blank at random.")
def main(directory, degree, missing):
    warnings.simplefilter("ignore", ConvergenceWarning)
    rng, rows = np.random.default_rng(0), {}
    for shape in ((50, 3), (20, 12)):  # load the compiled kernels before any timing
        AMPRegressor().fit(rng.normal(size=shape), rng.normal(size=shape[0]))
    for path in sorted(directory.glob("*.csv")):
        values = pd.read_csv(path).to_numpy(float)
        X, y = values[:, :-1], values[:, -1]
        X = np.where(rng.random(X.shape) < missing, np.nan, X)
        score, seconds, covered, unconverged = score_polyamp(
            X, y, degree=degree if degree == "auto" else int(degree)
        )
        lasso, lasso_seconds = score_baseline(lambda: LassoCV(cv=5), X, y)
        ridge, _ = score_baseline(lambda: RidgeCV(alphas=np.logspace(-3, 5, 30)), X, y)
        rows[path.stem] = {
            "MSE / var(y)": score,
            "against the baseline": score / min(lasso, ridge),
            "90% coverage": covered[np.isnan(X).any(axis=1) if missing else ...].mean(),
            "ms a fit": 200 * seconds,
            "times faster than LassoCV": lasso_seconds / seconds,
            "folds with unconverged terms": unconverged,
        }
    table = pd.DataFrame(rows).T.rename_axis("table")
    ratios = table["against the baseline"]
    table.loc["median"] = table.median()
    click.echo(format_markdown(table))
    click.echo(f"\nGeometric mean against the baseline: {np.exp(np.log(ratios).mean()):.3g}")


if __name__ == "__main__":
    main()
