"""The verdict on the default fit of every table in a directory, as a Markdown table.

python benchmarks/reference_tables.py DIRECTORY [--target y] [--only NAME ...]
"""

import argparse
from pathlib import Path

from polyamp import AMPRegressor, reference
from polyamp.io.tables import read_table

HEADER = (
    "Table | Terms | Solver | Verdict | D, coefficients | D, fitted values | Floor | R-hat "
    "| Least ESS | Sweeps a draw"
)


def judge_table(path: Path, target: str) -> list[str]:
    table = read_table(path, target)
    model = AMPRegressor().fit(table.X, table.y)
    idata = reference.sample(model, table.X, table.y)
    check = reference.validate(model, idata)
    return [
        path.stem,
        f"{len(model.terms_):,}",
        check.solver,
        check.verdict,
        *(f"{value:.2g}" for value in (check.coef_distance, check.fitted_distance, check.floor)),
        f"{check.r_hat:.3f}",
        f"{check.ess_bulk:,.0f}",
        str(idata["posterior"].attrs["sweeps_per_draw"]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--target", default="y")
    parser.add_argument("--only", nargs="+", help="the names of some tables, without .csv")
    options = parser.parse_args()
    print(f"| {HEADER} |\n|{' --- |' * (HEADER.count('|') + 1)}")
    for path in sorted(options.directory.glob("*.csv")):
        if not options.only or path.stem in options.only:
            print(f"| {' | '.join(judge_table(path, options.target))} |", flush=True)


if __name__ == "__main__":
    main()
