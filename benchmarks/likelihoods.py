"""Classes and counts against penalised generalised linear models.

    python benchmarks/likelihoods.py tables DIRECTORY [--noise poisson] [--cache DIRECTORY]
    python benchmarks/likelihoods.py probit [--baseline] [--verdict]

`tables` reads CSV files whose last column is the target. Its scores are pooled out of fold. The
baseline is the better of scikit-learn's L1 and L2 logistic regression, or its L2 Poisson
regression, on the scaled quadratic expansion, with the penalty cross-validated.
"""

import warnings
from pathlib import Path
from time import process_time

import click
import joblib
import numpy as np
import pandas as pd
from common import build_scaled_expansion, format_markdown
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

from polyamp import AMPClassifier, AMPRegressor, reference, state_evolution
from polyamp.likelihoods import BINARY_LINKS, Probit
from polyamp.study import planted
from polyamp.study.methods.base import predict_expected
from polyamp.study.methods.generalized import compute_loss

FOLDS = KFold(5, shuffle=True, random_state=0)
BASELINES = {  # each with its penalties, the strongest first
    "l1": (
        LogisticRegression(l1_ratio=1, solver="liblinear", intercept_scaling=10, tol=1e-3),
        np.logspace(2.5, -3, 17),
    ),
    "l2": (LogisticRegression(warm_start=True, max_iter=300), np.logspace(4, -4, 17)),
    "poisson": (PoissonRegressor(warm_start=True, max_iter=300), np.logspace(3, -5, 17)),
}


def fit_baseline(name, X, y):
    """Weaken the penalty until the cross-validated loss is twice in a row above its minimum."""
    model, penalties = BASELINES[name]
    folds, losses = [(clone(model), *split) for split in FOLDS.split(X)], []
    for alpha in penalties:
        predicted = np.zeros(len(y))
        for fold_model, train, test in folds:
            fold_model.set_params(alpha=alpha).fit(X[train], y[train])
            predicted[test] = predict_expected(fold_model, X[test])
        losses.append(compute_loss(y, predicted, name != "poisson"))
        if min(losses[-2:]) > 1.002 * min(losses):
            break
    return clone(model).set_params(alpha=penalties[np.argmin(losses)]).fit(X, y)


def predict_baseline(name, X, y):
    """A baseline's out-of-fold predictions."""
    predicted = np.zeros(len(y))
    for train, test in FOLDS.split(X):
        expansion = make_pipeline(*build_scaled_expansion())
        model = fit_baseline(name, expansion.fit_transform(X[train]), y[train])
        predicted[test] = predict_expected(model, expansion.transform(X[test]))
    return predicted


@click.group(help=__doc__)
def main():
    warnings.simplefilter("ignore", ConvergenceWarning)


@main.command("tables")
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--noise", default="logit")
@click.option("--cache", type=click.Path(), help="A directory for the baselines' predictions.")
def score_tables(directory, noise, cache):
    """Out-of-fold log loss or Poisson deviance on each table."""
    is_binary, rows = noise in BINARY_LINKS, {}
    predict_cached = joblib.Memory(cache, verbose=0).cache(predict_baseline)
    for path in sorted(directory.glob("*.csv")):
        frame = pd.read_csv(path)
        X = pd.get_dummies(frame.iloc[:, :-1], drop_first=True).to_numpy(float)
        y = pd.factorize(frame.iloc[:, -1], sort=True)[0] if is_binary else frame.iloc[:, -1].values
        predicted, unconverged_count = np.zeros(len(y)), 0
        for train, test in FOLDS.split(X):
            model = AMPClassifier(link=noise) if is_binary else AMPRegressor(noise=noise)
            predicted[test] = predict_expected(model.fit(X[train], y[train]), X[test])
            unconverged_count += not model.converged_
        loss, names = (
            compute_loss(y, predicted, is_binary),
            ["l1", "l2"] if is_binary else ["poisson"],
        )
        baseline = min(compute_loss(y, predict_cached(name, X, y), is_binary) for name in names)
        rows[path.stem] = {
            "loss": loss,
            "against the baseline": loss / baseline,
            "unconverged folds": unconverged_count,
        }
    table = pd.DataFrame(rows).T.rename_axis("table")
    table.loc["median"], table.loc["worst"] = table.median(), table.max()
    click.echo(format_markdown(table))


@main.command("probit")
@click.option("--realizations", default=10)
@click.option("--baseline", is_flag=True, help="Time L1 logistic regression on the last one.")
@click.option("--verdict", is_flag=True, help="Check the last one by MCMC.")
def score_planted_probit(realizations, baseline, verdict):
    """The paper's quadratic, with 100 features and 5,400 rows, under a probit likelihood."""
    rows = {}
    for seed in range(realizations):
        problem = planted(n_test=5000, likelihood=Probit(), seed=seed)
        X, y, truth = problem.X, problem.y, problem.truth
        start = process_time()
        model = AMPClassifier(link="probit").fit(X, y)
        seconds = process_time() - start
        known = AMPClassifier(link="probit", prior=truth.prior).fit(X, y)
        sizes = {"n_samples": len(y), "n_features": X.shape[1]}
        level = problem.f_test.mean()
        theory = state_evolution(truth.prior, **sizes, noise="probit", mean_level=level)
        row = rows[str(seed)] = {"CPU seconds": seconds}
        for label, fitted in (("learned", model), ("true prior", known)):
            values = truth.basis.evaluate_function(problem.X_test, fitted.coef_) + fitted.intercept_
            row[f"MSE, {label}"] = np.mean((values - problem.f_test) ** 2)
        row["MSE, theory"] = theory.function_mse
        row["log loss"] = compute_loss(
            problem.y_test, predict_expected(model, problem.X_test), True
        )
        row["log loss, theory"] = theory.test_loss
    table = pd.DataFrame(rows).T.rename_axis("seed")
    table.loc["mean"] = table.mean()
    click.echo(format_markdown(table))
    if verdict:
        click.echo(reference.validate(model, reference.sample(model, X, y)))
    if baseline:
        start, expansion = process_time(), make_pipeline(*build_scaled_expansion())
        lasso = fit_baseline("l1", expansion.fit_transform(X), y)
        ratio = (process_time() - start) / seconds
        predicted = predict_expected(lasso, expansion.transform(problem.X_test))
        loss = compute_loss(problem.y_test, predicted, True)
        click.echo(f"L1 logistic regression: log loss {loss:.3g}, {ratio:,.0f} times the CPU time.")


if __name__ == "__main__":
    main()
