"""Adaptive polynomial chaos against OpenTURNS' LARS on standard test functions.

    python benchmarks/surrogates.py [--designs 3] [--seed 0] [--cache FILE]

It writes reports/surrogates.md, and needs the ``benchmark`` extra. OpenTURNS is given the inputs'
distributions, and polyamp is not. Both run on one thread.
"""

import argparse
import json
import textwrap
from pathlib import Path
from time import process_time

import numpy as np
import openturns as ot
import pandas as pd
from common import compute_function_mse, format_markdown
from scipy import stats
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from polyamp import AMPRegressor, DivergenceError, SpikeSlab, state_evolution
from polyamp.bases import MonomialBasis, OrthogonalBasis
from polyamp.inspection import compute_sobol_indices
from polyamp.study import SURROGATE_FUNCTIONS, draw_surrogate_problem

REPORT = Path(__file__).parents[1] / "reports" / "surrogates.md"
Q_NORMS, MAX_DEGREE, MAX_CANDIDATES, MAX_STALLED_DEGREES = (0.5, 0.75, 1.0), 20, 2000, 3
TEST_ROWS = 2000
CUBIC_FEATURES, CUBIC_ROWS, CUBIC_NOISE = 30, (1500, 2500, 5000), 0.01
CUBIC_PRIOR = SpikeSlab(inclusion=0.03, variance=0.01)


def fit_lars(problem, bounds):
    """The sparse expansion of lowest corrected leave-one-out error, over degrees and q-norms."""
    inputs = ot.JointDistribution([ot.Uniform(*map(float, pair)) for pair in bounds])
    selection = ot.LeastSquaresMetaModelSelectionFactory(ot.LARS(), ot.CorrectedLeaveOneOut())
    results = []
    for q_norm in Q_NORMS:
        ordering = ot.LinearEnumerateFunction(len(bounds))
        if q_norm < 1:
            ordering = ot.HyperbolicAnisotropicEnumerateFunction(len(bounds), q_norm)
        basis = ot.OrthogonalProductPolynomialFactory(
            [ot.LegendreFactory()] * len(bounds), ordering
        )
        errors = []
        for degree in range(2, MAX_DEGREE + 1):
            size = ordering.getBasisSizeFromTotalDegree(degree)
            if (
                size > MAX_CANDIDATES
                or len(errors) - np.argmin(errors or [0]) > MAX_STALLED_DEGREES
            ):
                break
            strategies = ot.FixedStrategy(basis, size), ot.LeastSquaresStrategy(selection)
            algorithm = ot.FunctionalChaosAlgorithm(
                problem.X, problem.y[:, None], inputs, *strategies
            )
            algorithm.run()
            errors.append(min(algorithm.getResult().getErrorHistory()))
            results.append((errors[-1], algorithm.getResult()))
    return min(results, key=lambda result: result[0])[1].getMetaModel()


def measure_openturns(problem, bounds):
    start = process_time()
    model = fit_lars(problem, bounds)
    seconds = process_time() - start
    error = compute_function_mse(np.ravel(model(problem.X_test)), problem) / problem.f_test.var()
    return {"peer error": error, "peer seconds": seconds}


def measure_polyamp(problem):
    start = process_time()
    model = AMPRegressor(degree="auto", basis="orthogonal").fit(problem.X, problem.y)
    seconds = process_time() - start
    lower, upper = model.predict_interval(problem.X_test).T
    return {
        "error": compute_function_mse(model.predict(problem.X_test), problem)
        / problem.f_test.var(),
        "seconds": seconds,
        "coverage": np.mean((lower <= problem.y_test) & (problem.y_test <= upper)),
        "degree": model.degree_,
    }


def compare_on_functions(seeds, cache_path):
    """One row for each function and design."""
    cache = json.loads(cache_path.read_text()) if cache_path and cache_path.exists() else {}
    measure_polyamp(draw_surrogate_problem())  # loads the compiled kernels
    rows = []
    for name, function in tqdm(SURROGATE_FUNCTIONS.items(), leave=False):
        for seed in seeds:
            problem = draw_surrogate_problem(name, n_test=TEST_ROWS, seed=seed)
            if (key := f"{name} {seed}") not in cache:
                cache[key] = measure_openturns(problem, function.bounds)
                if cache_path:
                    cache_path.write_text(json.dumps(cache))
            sizes = {"Function": name, "Inputs": len(function.bounds), "Rows": len(problem.y)}
            rows.append(sizes | cache[key] | measure_polyamp(problem))
    return pd.DataFrame(rows)


def measure_sobol_error(seed):
    """The largest error in Ishigami's first-order and total indices, from 100 rows."""
    problem = draw_surrogate_problem("ishigami", 100, seed=seed)
    model = AMPRegressor(degree="auto", basis="orthogonal").fit(problem.X, problem.y)
    table = compute_sobol_indices(model, SURROGATE_FUNCTIONS["ishigami"].distributions)
    first, second, joint = (1 + np.pi**4 / 50) ** 2 / 2, 49 / 8, 8 * np.pi**8 / 22_500
    exact = np.array([[first, first + joint], [second, second], [0, joint]])
    return np.abs(table[["first_order", "total"]] - exact / (first + second + joint)).max(axis=None)


def measure_cubics(n_samples, seeds):
    """AMP under the true prior, on cubics that are sparse in Hermite terms or in monomials."""
    row, sizes = {}, {"n_samples": n_samples, "n_features": CUBIC_FEATURES, "degree": 3}
    hermite = OrthogonalBasis(
        CUBIC_FEATURES, distributions=[stats.norm()] * CUBIC_FEATURES, degree=3
    )
    for name, basis in [("Hermite", hermite), ("Monomial", MonomialBasis(CUBIC_FEATURES, 3))]:
        errors, iterations = [], []
        for seed in seeds:
            rng = np.random.default_rng([seed, n_samples])
            X, X_test = (rng.normal(size=(n, CUBIC_FEATURES)) for n in (n_samples, TEST_ROWS))
            coef = rng.normal(0, CUBIC_PRIOR.variance**0.5, len(basis))
            coef *= rng.random(len(basis)) < CUBIC_PRIOR.inclusion
            y = basis.evaluate_function(X, coef) + rng.normal(0, CUBIC_NOISE**0.5, n_samples)
            try:
                model = AMPRegressor(basis=basis, solver="amp", prior=CUBIC_PRIOR).fit(X, y)
            except DivergenceError:
                continue
            if model.converged_:
                iterations.append(model.n_iter_)
                errors.append(
                    np.mean((model.predict(X_test) - basis.evaluate_function(X_test, coef)) ** 2)
                )
        row[f"{name}: converged"] = f"{len(errors)} of {len(seeds)}"
        row[f"{name}: iterations"] = np.median(iterations) if errors else np.nan
        row[f"{name}: test MSE"] = np.median(errors) if errors else np.nan
    predicted = state_evolution(
        CUBIC_PRIOR, noise_variance=CUBIC_NOISE, basis="orthogonal", **sizes
    )
    return row | {"State evolution, Hermite": predicted.function_mse}


def format_report(runs, sobol_errors, cubics, command):
    runs = runs.assign(
        ratio=runs["error"] / runs["peer error"], time=runs["seconds"] / runs["peer seconds"]
    )
    groups = runs.groupby("Function", sort=False)
    labels = {"Inputs": "Inputs", "Rows": "Rows", "peer error": "OpenTURNS", "error": "polyamp"}
    labels |= {"ratio": "Error ratio", "worst": "Worst design", "time": "CPU time ratio"}
    labels |= {"coverage": "90% coverage", "degree": "Degree"}
    table = groups.median().assign(worst=groups["ratio"].max())[list(labels)]
    blocks = [
        "# Surrogates: adaptive polynomial chaos against OpenTURNS",
        f"Over {len(table)} functions, the median ratio of polyamp's test error to that of "
        f"OpenTURNS {ot.__version__} is {table['ratio'].median():.2g}, and the highest is "
        f"{table['ratio'].max():.2g}. polyamp is worse on {(runs['ratio'] > 1).sum()} of "
        f"{len(runs)} single designs. Its CPU time is {table['time'].median():.2g} of OpenTURNS' "
        f"at the median. Its 90% intervals cover from {table['coverage'].min():.0%} to "
        f"{table['coverage'].max():.0%} of the test rows, and {table['coverage'].median():.0%} at "
        "the median.",
        f"Written by `{command}`.",
        format_markdown(table.rename(columns=labels)),
        f"Each entry is the median over {len(runs) // len(table)} designs of independent uniform "
        f"rows, without noise. Errors are MSE on {TEST_ROWS:,} test rows, over the function's "
        'variance. polyamp is `AMPRegressor(degree="auto", basis="orthogonal")`, given no bounds. '
        "OpenTURNS is given them. It runs LARS on Legendre polynomials at the q-norms "
        f"{', '.join(map(str, Q_NORMS))} and at rising degrees, up to {MAX_DEGREE} or "
        f"{MAX_CANDIDATES:,} candidate terms or {MAX_STALLED_DEGREES} degrees without gain, and "
        "keeps the lowest corrected leave-one-out error. Its time is that of the whole search.",
        "## Sobol indices",
        f"From 100 rows of Ishigami's function, on {len(sobol_errors)} designs, the largest error "
        f"in any first-order or total index is {max(sobol_errors):.1g}.",
        "## AMP on cubics",
        f"{CUBIC_FEATURES} standard Gaussian features give "
        f"{len(MonomialBasis(CUBIC_FEATURES, 3)):,} terms, each nonzero with probability "
        f"{CUBIC_PRIOR.inclusion} and variance {CUBIC_PRIOR.variance}. The noise variance is "
        f'{CUBIC_NOISE}. `solver="amp"` is given the prior. Figures are medians over the runs '
        "that converged.",
        format_markdown(cubics),
    ]
    wrapped = (block if block[0] == "|" else textwrap.fill(block, 100) for block in blocks)
    return "\n\n".join(wrapped) + "\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--designs", type=int, default=3, help="for each function")
    parser.add_argument("--seed", type=int, default=0, help="of the first design")
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps OpenTURNS' results")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.designs)
    ot.Log.Show(ot.Log.NONE)
    ot.TBB.Disable()
    with threadpool_limits(1):
        runs = compare_on_functions(seeds, options.cache)
        sobol_errors = [measure_sobol_error(options.seed + design) for design in range(10)]
        cubics = pd.DataFrame(
            [measure_cubics(n_samples, seeds) for n_samples in CUBIC_ROWS],
            pd.Index([f"{n_samples:,}" for n_samples in CUBIC_ROWS], name="Rows"),
        )
    command = f"python benchmarks/surrogates.py --designs {options.designs} --seed {options.seed}"
    REPORT.write_text(format_report(runs, sobol_errors, cubics, command), encoding="utf-8")
    print(REPORT.read_text(encoding="utf-8"))


if __name__ == "__main__":
    main()
