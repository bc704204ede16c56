"""Coverage of effect bands and credible sets, on planted quadratics with correlated features."""

import warnings

import click
import numpy as np
import pandas as pd
from common import format_markdown

from polyamp import AMPRegressor
from polyamp.inspection import compute_effect, find_credible_sets
from polyamp.study import planted

# Rows, features, the correlation of neighbouring features, and the noise variance.
SETTINGS = [(150, 6, 0.5, 1.0), (300, 10, 0.9, 1.0), (300, 15, 0.97, 2.0)]


def compute_true_effect(problem, feature, grid):
    """The partial dependence of the planted polynomial."""
    truth, rows, values = problem.truth, problem.X.copy(), []
    for value in grid:
        rows[:, feature] = value
        values.append(truth.basis.evaluate_function(rows, truth.coef).mean() + truth.intercept)
    return np.array(values)


def measure_coverage(row_count, feature_count, correlation, noise_variance, seeds):
    """One row of the table."""
    in_band, holds_term, sizes = [], [], []
    for seed in seeds:
        options = {"correlation": correlation, "noise_variance": noise_variance, "seed": seed}
        problem = planted(row_count, feature_count, **options)
        model = AMPRegressor().fit(problem.X, problem.y)
        for feature in range(0, feature_count, 2):
            grid = np.linspace(-2, 2, 9)
            effect = compute_effect(model, problem.X, feature, grid=grid)
            expected = compute_true_effect(problem, feature, grid)
            in_band.extend(
                (effect["lower"].values < expected) & (expected < effect["upper"].values)
            )
        nonzero = set(np.array(model.terms_)[problem.truth.coef != 0])
        for terms in find_credible_sets(model).terms:
            holds_term.append(not nonzero.isdisjoint(terms))
            sizes.append(len(terms))
    return {
        "90% bands": np.mean(in_band),
        "95% sets": np.mean(holds_term),
        "sets": len(sizes),
        "of several terms": np.count_nonzero(np.array(sizes) > 1),
    }


@click.command(help=__doc__)
@click.option("--draws", default=60)
def main(draws):
    warnings.simplefilter("ignore")
    rows = {
        "M = {}, N = {}, correlation {}".format(*setting): measure_coverage(*setting, range(draws))
        for setting in SETTINGS
    }
    click.echo(format_markdown(pd.DataFrame(rows).T))


if __name__ == "__main__":
    main()
