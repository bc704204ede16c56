"""The client's peak memory in a fit of Dask arrays, at two row counts.

    python benchmarks/cluster.py [--rows 200000,4000000] [--cases gaussian,poisson]

The client, the scheduler and one worker each have a process on this machine. The peak is that of
``tracemalloc`` in the client, which counts Python objects and NumPy arrays.
"""

import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import click
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

from polyamp import AMPClassifier, AMPRegressor
from polyamp.likelihoods import NonlinearResponse

FEATURE_COUNT = 5
CHUNK_ROWS = 100_000
MODELS = {
    "gaussian": AMPRegressor(),
    "degree_auto": AMPRegressor("auto"),
    "student_t": AMPRegressor(noise="student_t"),
    "missing_values": AMPRegressor(),
    "poisson": AMPRegressor(noise="poisson"),
    "poisson_amp": AMPRegressor(noise="poisson", solver="amp"),
    "negative_binomial": AMPRegressor(noise="negative_binomial"),
    "classifier": AMPClassifier(),
    "nonlinear_response": AMPRegressor(noise=NonlinearResponse(np.tanh)),
}


def generate_rows(case: str, row_count: int) -> dict[str, da.Array]:
    """The arguments of ``fit``, persisted on the workers."""
    rng, size = da.random.default_rng(0), CHUNK_ROWS
    X = rng.standard_normal((row_count, FEATURE_COUNT), chunks=(size, -1))
    signal = 0.3 * X[:, 0] * X[:, 1] - 0.5 * X[:, 2]
    noise = rng.standard_normal(row_count, chunks=size)
    arguments = {"X": X, "y": signal + 0.3 * noise}
    if case == "student_t":
        arguments["y"] = signal + 0.3 * rng.standard_t(3, row_count, chunks=size)
    elif case == "missing_values":
        arguments["X"] = da.where(rng.random(X.shape, chunks=X.chunks) < 0.05, np.nan, X)
    elif case == "classifier":
        arguments["y"] = signal + noise > 0
    elif case == "nonlinear_response":
        arguments["y"] = np.tanh(signal) + 0.1 * noise
    elif case.startswith(("poisson", "negative_binomial")):
        exposure = arguments["exposure"] = rng.uniform(0.5, 2, row_count, chunks=size)
        rate = exposure * np.exp(signal + 0.5 * noise * (case == "negative_binomial"))
        arguments["y"] = rng.poisson(rate, chunks=size)
    arguments = {name: array.persist() for name, array in arguments.items()}
    wait(list(arguments.values()))
    return arguments


def measure_peak(case: str, row_count: int) -> float:
    """The megabytes that a fit allocates on the client, at their peak."""
    arguments = generate_rows(case, row_count)
    tracemalloc.start()
    MODELS[case].fit(**arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def print_table(address: str, cases: list[str], row_counts: list[int]) -> None:
    """Run the client of the scheduler at ``address``."""
    print("| Fit |", *(f"{count:,} rows |" for count in row_counts))
    print("| --- |", *("---: |" for _ in row_counts))
    with Client(address):
        for case in cases:
            MODELS[case].fit(**generate_rows(case, 5000))  # loads modules and compiled code
            peaks = [measure_peak(case, count) for count in row_counts]
            print(f"| {case} |", *(f"{peak:.1f} MB |" for peak in peaks), flush=True)


@click.command(help=__doc__)
@click.option("--rows", default="200000,4000000")
@click.option("--cases", default=",".join(MODELS))
def main(rows: str, cases: str) -> None:
    row_counts = [int(count) for count in rows.split(",")]
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=1, **options) as cluster,
        ProcessPoolExecutor(1, get_context("spawn")) as pool,
    ):
        pool.submit(print_table, cluster.scheduler_address, cases.split(","), row_counts).result()


if __name__ == "__main__":
    main()
