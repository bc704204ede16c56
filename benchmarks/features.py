"""Seconds for every feature through every interface, at three sizes.

The usual size is the paper's problem, and the large one has ten times its rows. Kernels are
compiled beforehand. A command's time is that of its whole process.
"""

import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd
from common import format_markdown, measure_median_seconds
from sklearn.exceptions import ConvergenceWarning

from polyamp import AMPClassifier, AMPRegressor, load, reference, save
from polyamp.inspection import compute_effect, find_credible_sets
from polyamp.io.tables import read_table
from polyamp.likelihoods import NonlinearResponse
from polyamp.study import planted

SIZES = {"N = 10, M = 200": (200, 10), "N = 100, M = 5,400": (5400, 100)}
SIZES["N = 100, M = 54,000"] = (54_000, 100)
SETTINGS = [
    {},
    *({"solver": solver} for solver in ("amp", "vamp", "swamp", "ep")),
    {"prior": "heredity"},
    {"prior": "mixture"},
    {"noise": "student_t"},
    {"degree": "auto"},
    {"prior": "laplace"},
    {"prior": "markov"},
    *({"basis": basis} for basis in ("kernel", "auto", "orthogonal", "spline")),
]


def run_python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def iterate_jobs(n_samples, n_features, directory):
    """Pairs of a name and a call. Later calls use what earlier ones wrote."""
    problem = planted(n_samples, n_features)
    X, y = problem.X, problem.y
    for settings in SETTINGS:
        words = "".join(f'`{key}="{value}"`' for key, value in settings.items()) or "defaults"
        yield f"fit, {words}", partial(AMPRegressor(**settings).fit, X, y)
    for name, option in [("correlation 0.8", "correlation"), ("5% missing", "missing_fraction")]:
        hard = planted(n_samples, n_features, **{option: 0.8 if option == "correlation" else 0.05})
        yield f"fit, {name}", partial(AMPRegressor().fit, hard.X, hard.y)
    cubic = planted(n_samples, min(n_features, 30), degree=3)
    yield "fit, degree 3 (N at most 30)", partial(AMPRegressor(3).fit, cubic.X, cubic.y)

    standardized = (y - y.mean()) / y.std()
    rng = np.random.default_rng(0)
    yield (
        "`AMPClassifier().fit`",
        partial(AMPClassifier().fit, X, rng.logistic(4 * standardized) > 0),
    )
    counts = rng.poisson(np.exp(standardized / 2 + 1))
    yield 'fit, `noise="poisson"`', partial(AMPRegressor(noise="poisson").fit, X, counts)
    response = AMPRegressor(noise=NonlinearResponse("saturation"))
    yield (
        "fit, `NonlinearResponse`",
        partial(response.fit, X, rng.normal(np.tanh(standardized), 0.02)),
    )

    frame = pd.DataFrame(X).add_prefix("x")
    model = AMPRegressor().fit(frame, y)
    yield "`predict`, M rows", partial(model.predict, frame)
    yield "`predict_interval`, M rows", partial(model.predict_interval, frame)
    yield "`summary`", model.summary
    yield "`compute_effect`", partial(compute_effect, model, frame, "x0")
    yield "`find_credible_sets`", partial(find_credible_sets, model)
    yield "`save`", partial(save, model, directory / "model.nc")
    yield "`load`", partial(load, directory / "model.nc")
    yield "`reference.sample`", partial(reference.sample, model, frame, y)
    idata = reference.sample(model, frame, y)
    yield "`reference.validate`", partial(reference.validate, model, idata)
    yield "`reference.report`", partial(reference.report, model, idata, directory / "report.html")

    table = frame.assign(y=y)
    table.to_csv(directory / "table.csv", index=False)
    table.to_parquet(directory / "table.parquet")
    for kind in ("csv", "parquet"):
        yield f"reading {kind}", partial(read_table, directory / f"table.{kind}", "y")
    csv, saved, command = (
        directory / "table.csv",
        directory / "model.nc",
        partial(run_python, "-m", "polyamp"),
    )
    yield "`polyamp fit`", partial(command, "fit", csv, "--target", "y", "--out", saved)
    yield "`polyamp predict`, M rows", partial(command, "predict", saved, csv)


def time_start_up():
    """The commands' start-up, beside the imports of any program of this kind."""
    calls = {"`import sklearn.linear_model, xarray`": ("-c", "import sklearn.linear_model, xarray")}
    for command in ("", "fit ", "predict ", "compare ", "reproduce ", "lesson "):
        calls[f"`polyamp {command}--help`"] = ("-m", "polyamp", *command.split(), "--help")
    seconds = {
        name: measure_median_seconds(partial(run_python, *call))[1] for name, call in calls.items()
    }
    return pd.DataFrame({"seconds": seconds})


@click.command(help=__doc__)
def main():
    warnings.simplefilter("ignore", ConvergenceWarning)
    columns = {}
    for name, size in [("warm-up", (8000, 50)), *SIZES.items()]:
        with tempfile.TemporaryDirectory() as directory:
            columns[name] = {
                job: measure_median_seconds(call, 0.3)[1]
                for job, call in iterate_jobs(*size, Path(directory))
            }
    click.echo(
        format_markdown(pd.DataFrame(columns)[list(SIZES)])
        + "\n\n"
        + format_markdown(time_start_up())
    )


if __name__ == "__main__":
    main()
