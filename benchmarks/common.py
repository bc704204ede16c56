"""What the benchmarks share."""

import resource
import sys
from time import perf_counter

import numpy as np


def time_call(function, *arguments, **options):
    """The result of a call, and its seconds."""
    start = perf_counter()
    result = function(*arguments, **options)
    return result, perf_counter() - start


def measure_median_seconds(function, budget=3.0):
    """The last result and the median seconds of as many calls as fit the budget, at least one."""
    times = []
    while sum(times) < budget:
        result, seconds = time_call(function)
        times.append(seconds)
    return result, float(np.median(times))


def get_peak_gigabytes():
    """The most memory that this process has held."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def build_scaled_expansion():
    """The steps that come before a linear baseline."""
    from sklearn.preprocessing import PolynomialFeatures, StandardScaler

    return [StandardScaler(), PolynomialFeatures(include_bias=False), StandardScaler()]


def compute_function_mse(predicted, problem):
    """The test error against the noise-free function."""
    return float(np.mean((predicted - problem.f_test) ** 2))


def compute_oracle_mse(problem):
    """`compute_function_mse` of the posterior mean given the true support."""
    from polyamp.study.methods.oracle import posterior_mean

    coef, intercept = posterior_mean(problem)
    return compute_function_mse(
        problem.truth.basis.evaluate_function(problem.X_test, coef) + intercept, problem
    )


def format_number(value):
    """Three significant digits. Text stays as it is."""
    if isinstance(value, str):
        return value
    return "" if np.isnan(value) else f"{value:,.0f}" if value >= 999.5 else f"{value:.3g}"


def format_markdown(table):
    """A data frame as a Markdown table."""
    rows = [[table.index.name or "", *table.columns], [":--"] + ["--:"] * table.shape[1]]
    rows += [[name, *map(format_number, row)] for name, row in table.iterrows()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
