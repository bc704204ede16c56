"""polyamp beside its peers on the paper's problem, then its slower paths and its largest fits.

Each row runs in a process of its own, so that its peak memory, data included, is its own too.
The peers are timed on the scaled expansion, which is built before their clock starts. They come
with the extra named benchmark.
"""

import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

import click
import numpy as np
import pandas as pd
from common import (
    build_scaled_expansion,
    compute_function_mse,
    compute_oracle_mse,
    format_markdown,
    format_number,
    get_peak_gigabytes,
    measure_median_seconds,
    time_call,
)

DEFAULT, LASSO_CV = "`AMPRegressor()`", "`LassoCV(cv=5)`"
ERROR = "test MSE over the oracle's"
LARGE = {
    "N = 300, M = 12,000, correlation 0.8": (12_000, 300, 0.8),
    "N = 1,000, M = 100,000": (100_000, 1000, 0.0),
}
LARGEST = {
    "N = 2,000, M = 400,000": (400_000, 2000, 0.0),
    "N = 4,470, M = 20,000, 1 term in 50,000 nonzero": (20_000, 4470, 0.0, 2e-5),
}
IMPORTS = "import pymc, arviz, sklearn.linear_model"


def draw_problem(seed, n_samples=5400, n_features=100, correlation=0.0, inclusion=None, **options):
    from polyamp import SpikeSlab
    from polyamp.study import planted

    prior = inclusion and SpikeSlab(inclusion, 1.0)
    return planted(
        n_samples, n_features, correlation=correlation, prior=prior, seed=seed, **options
    )


def build_row(predicted, problem, seconds):
    """The time, the error and the memory of one fit."""
    error, memory = compute_function_mse(predicted, problem), get_peak_gigabytes()
    terms = np.count_nonzero(problem.truth.coef)
    # The oracle's Gram matrix is out of reach at the largest size, where this formula is close.
    oracle = problem.truth.noise_variance * terms / (len(problem.y) - terms)
    if terms < 5000:
        oracle = compute_oracle_mse(problem)
    return {"seconds": seconds, ERROR: error / oracle, "peak GB": memory}


def time_fit(seed, size=(), **settings):
    from polyamp import AMPRegressor

    warm_up = draw_problem(seed + 1, 2500, correlation=size[2] if size else 0.0)
    AMPRegressor(**settings).fit(warm_up.X, warm_up.y)  # loads the compiled kernels
    problem = draw_problem(seed, *size)
    model, seconds = measure_median_seconds(
        lambda: AMPRegressor(**settings).fit(problem.X, problem.y)
    )
    return build_row(model.predict(problem.X_test), problem, seconds)


def time_peer(seed, name):
    from sklearn.linear_model import LassoCV
    from sklearn.pipeline import make_pipeline

    problem = draw_problem(seed)
    if name == "tuned":
        from polyamp.study.methods.base import Task
        from polyamp.study.methods.lasso import Lasso

        estimate, seconds = time_call(Lasso().fit, problem, Task())
        return build_row(estimate.predict(problem.X_test), problem, seconds)
    model = LassoCV(cv=5)
    if name.startswith("abess"):
        from abess import LinearRegression

        options = {"s_max": 2 * np.count_nonzero(problem.truth.coef), "important_search": 0}
        options |= {"exchange_num": 50, "max_iter": 100}
        model = LinearRegression(path_type="gs", thread=0, **options if name != "abess" else {})
    expansion = make_pipeline(*build_scaled_expansion())
    _, seconds = time_call(model.fit, expansion.fit_transform(problem.X), problem.y)
    return build_row(model.predict(expansion.transform(problem.X_test)), problem, seconds)


def time_lasso_path(seed, library):
    """A warm-started path down to the penalty of least test error, with no cross-validation."""
    from sklearn.pipeline import make_pipeline

    problem, expansion = draw_problem(seed), make_pipeline(*build_scaled_expansion())
    design = np.asfortranarray(expansion.fit_transform(problem.X))
    test_design, y = expansion.transform(problem.X_test), problem.y - problem.y.mean()
    lasso_class = import_module(library).Lasso
    options = {"fit_intercept": False, "warm_start": True}
    options |= {"tol": 1e-5} if library == "skglm" else {"tol": 1e-7, "copy_X": False}
    lasso_class(**options).fit(np.asfortranarray(design[:50, :50]), y[:50])  # skglm compiles
    model, seconds, rows = lasso_class(**options), 0.0, []
    for alpha in np.abs(y @ design).max() / len(y) * 0.7 ** np.arange(1, 60):
        seconds += time_call(model.set_params(alpha=alpha).fit, design, y)[1]
        rows.append(build_row(model.predict(test_design) + problem.y.mean(), problem, seconds))
        if len(rows) > 5 and rows[-1][ERROR] > rows[-2][ERROR]:
            break
    return min(rows, key=lambda row: row[ERROR])


def draw_spectra(seed, row_count=1500, channel_count=240):
    """Mixtures of eight overlapping peaks, and a target that is quadratic in their heights."""
    rng = np.random.default_rng(seed)
    channels, centers = np.linspace(0, 1, channel_count), rng.uniform(0, 1, (8, 1))
    heights = rng.uniform(0, 1, (row_count, 8))
    X = heights @ np.exp(-(((channels - centers) / 0.1) ** 2))
    y = heights[:, 0] + heights[:, 1] * heights[:, 2] + rng.normal(0, 0.02, row_count)
    return X + rng.normal(0, 1e-4, X.shape), y


def time_path(seed, name):
    from polyamp import AMPRegressor, reference

    def build_call(row_count, feature_count):
        if name == "spectra":
            return partial(AMPRegressor().fit, *draw_spectra(seed, row_count, feature_count))
        fraction = 0.05 * (name == "missing")
        problem = draw_problem(seed, row_count, feature_count, missing_fraction=fraction)
        if name == "missing":
            return partial(AMPRegressor().fit, problem.X, problem.y)
        model = AMPRegressor(noise=name).fit(problem.X, problem.y)
        return partial(reference.sample, model, problem.X, problem.y)

    build_call(*((300, 30) if name == "spectra" else (1500, 40)))()  # loads the compiled kernels
    call = build_call(*((1500, 240) if name == "spectra" else (5400, 100)))
    return {"seconds": measure_median_seconds(call)[1], "peak GB": get_peak_gigabytes()}


def time_program(seed, code=None, is_cold=False):
    """A whole process, which runs ``code`` or the README's example."""
    readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    code = code or re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1]
    run = partial(subprocess.run, [sys.executable, "-c", code], check=True, capture_output=True)
    if is_cold:
        with tempfile.TemporaryDirectory() as directory:
            caches = {"NUMBA_CACHE_DIR": directory, "PYTENSOR_FLAGS": f"compiledir={directory}"}
            return {"seconds": time_call(run, env=os.environ | caches)[1]}
    run()
    return {"seconds": time_call(run)[1]}


def run_in_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def format_range(values):
    if values.isna().all():
        return ""
    low, high = (format_number(value) for value in (values.min(), values.max()))
    return low if low == high else f"{low} to {high}"


def run_jobs(jobs, seeds):
    """One table for each seed, with a row for each job."""
    return [
        pd.DataFrame({name: run_in_process(job, seed) for name, job in jobs.items()}).T
        for seed in seeds
    ]


def print_ranges(tables):
    click.echo(
        format_markdown(pd.concat(tables).groupby(level=0, sort=False).agg(format_range)) + "\n"
    )


PARTS = {
    "headline": {DEFAULT: time_fit, LASSO_CV: partial(time_peer, name="lasso")},
    "peers": {
        **{
            f'`solver="{name}"`': partial(time_fit, solver=name) for name in ("vamp", "swamp", "ep")
        },
        LASSO_CV: partial(time_peer, name="lasso"),
        "The studies' LASSO, cross-validated": partial(time_peer, name="tuned"),
        "scikit-learn's `Lasso`, to its best penalty": partial(
            time_lasso_path, library="sklearn.linear_model"
        ),
        "skglm's `Lasso`, to its best penalty": partial(time_lasso_path, library="skglm"),
        "abess": partial(time_peer, name="abess"),
        "abess, tuned": partial(time_peer, name="abess_tuned"),
    },
    "paths": {
        "The paper's problem with 5% of cells missing": partial(time_path, name="missing"),
        "Smooth spectra, 1,500 × 240": partial(time_path, name="spectra"),
        "`reference.sample` on the paper's problem": partial(time_path, name="gaussian"),
        "The same with Student-t noise": partial(time_path, name="student_t"),
        f"A process that runs `{IMPORTS}`": partial(time_program, code=IMPORTS),
        "A process that runs the README's example": time_program,
        "The same, with nothing compiled yet": partial(time_program, is_cold=True),
    },
    "large": {name: partial(time_fit, size=size) for name, size in LARGE.items()},
    "largest": {name: partial(time_fit, size=size) for name, size in LARGEST.items()},
}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--seed", default=0, help="Of the first draw.")
@click.option("--draws", default=2, help="Of each problem.")
@click.option("--runs", default=2, help="On each draw.")
def main(parts, seed, draws, runs):
    for part in parts or ("headline", "peers", "paths", "large"):
        tables = run_jobs(PARTS[part], list(range(seed, seed + draws)) * runs)
        for table in tables if LASSO_CV in PARTS[part] else ():
            table.insert(1, "times faster than `LassoCV`", table.seconds[LASSO_CV] / table.seconds)
        print_ranges(tables)
        if part == "headline":
            ratios = [table.seconds[LASSO_CV] / table.seconds[DEFAULT] for table in tables]
            click.echo(f"The median ratio is {np.median(ratios):.0f}.\n")


if __name__ == "__main__":
    main()
