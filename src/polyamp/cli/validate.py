"""``polyamp validate``: the verdict and the report for a saved model."""

from pathlib import Path

import click

from polyamp.cli.messages import show_notes
from polyamp.cli.options import file_options
from polyamp.io.files import check_writable, protect_inputs
from polyamp.io.reading import Reading


@click.command(short_help="Check a saved model against MCMC.")
@click.argument("model", metavar="MODEL.nc", type=click.Path(path_type=Path))
@click.argument("table", type=click.Path(path_type=Path))
@click.option("--target", metavar="COLUMN", help="Default: the one that `fit` was given.")
@click.option("--weight", metavar="COLUMN", help="Default: the one that `fit` was given.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="report.html",
    show_default=True,
    metavar="FILE",
    help="Where to write the report.",
)
@click.option("--draws", type=click.IntRange(min=1), default=1000, help="A chain; default 1000.")
@click.option("--chains", type=click.IntRange(min=2), default=4, help="Default: 4.")
@click.option("--random-seed", type=click.IntRange(min=0), default=0, help="Default: 0.")
@file_options
def command(
    model: Path,
    table: Path,
    target: str | None,
    weight: str | None,
    out: Path,
    reading: Reading,
    draws: int,
    chains: int,
    random_seed: int,
) -> None:
    """Sample the posterior on TABLE, the model's training table, and say whether they agree."""
    protect_inputs([out], [model, table])
    check_writable(out)
    import pandas as pd

    from polyamp import reference
    from polyamp.io.models import load, read_saved
    from polyamp.io.tables.read import read_column, read_rows
    from polyamp.preprocessing.encoding.records import Column, Encoding

    saved = read_saved(model)
    encoding = saved.encoding or Encoding(tuple(map(Column, saved.fit.features.names)))
    if saved.other_fits:
        raise ValueError(f"{model} has several targets or over two classes. Save one estimator.")
    target, weight = target or encoding.target, weight or encoding.weight
    if not target:
        raise click.UsageError(f"{model} does not name its target column: pass --target.")
    by_name = saved.named or (saved.encoding is not None and not encoding.input_names)
    reserved = [name for name in (target, weight) if name]
    rows = read_rows(table, encoding, by_name=by_name, copy=reserved, reading=reading)
    show_notes(rows.notes)
    y = read_column(table, target, "target", reading, bool(saved.classes))
    weights = read_column(table, weight, "weight", reading, False) if weight else None
    estimator, X = load(model), pd.DataFrame(rows.X, columns=list(saved.fit.features.names))
    idata = reference.sample(
        estimator, X, y, draws, chains, random_seed, sample_weight=weights, exposure=rows.exposure
    )
    click.echo(reference.validate(estimator, idata))
    click.echo(f"\nSaved {reference.report(estimator, idata, out)}.")
