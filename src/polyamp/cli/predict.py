"""``polyamp predict``: predictions and intervals for a table, as CSV."""

import sys
from pathlib import Path

import click

from polyamp.cli.messages import show_notes
from polyamp.cli.options import file_options
from polyamp.io.files import check_writable, protect_inputs, write_atomically
from polyamp.io.reading import Reading


@click.command(short_help="Predict a table's rows with a saved model.")
@click.argument("model", metavar="MODEL.nc", type=click.Path(path_type=Path))
@click.argument("table", type=click.Path(path_type=Path))
@click.option(
    "--out", type=click.Path(path_type=Path), metavar="FILE", help="Default: standard output."
)
@click.option(
    "--level",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.9,
    show_default=True,
    help="The intervals' probability.",
)
@click.option(
    "--copy", multiple=True, metavar="COLUMN", help="Add a column of TABLE, such as an id."
)
@file_options
def command(
    model: Path,
    table: Path,
    out: Path | None,
    level: float,
    copy: tuple[str, ...],
    reading: Reading,
) -> None:
    """Predict each row of TABLE, and write CSV: prediction, std, lower, upper.

    Columns are matched by name, and others are ignored. The standard deviation and the interval
    include the noise. A classifier writes the predicted label and each class's probability.
    """
    if out == Path("-"):
        out = None
    if out is not None:
        protect_inputs([out], [model, table])
        check_writable(out)
    # This path imports no scikit-learn, Numba or PyMC: they would take longer than the job.
    import numpy as np

    from polyamp.io.models import read_saved
    from polyamp.io.predictions import write_predictions
    from polyamp.io.tables import read_rows
    from polyamp.posterior.prediction import predict_distribution, predict_probabilities
    from polyamp.preprocessing.encoding.records import Column, Encoding

    saved = read_saved(model)
    if saved.other_fits and not saved.classes:
        raise ValueError(f"{model} has several targets. Save one of the model's estimators_.")
    encoding = saved.encoding or Encoding(tuple(map(Column, saved.fit.features.names)))
    by_name = saved.named or (saved.encoding is not None and not encoding.input_names)
    rows = read_rows(table, encoding, by_name=by_name, copy=copy, reading=reading)
    show_notes(rows.notes)
    hold = saved.params["extrapolation"] == "hold"
    if saved.classes:
        probability = predict_probabilities([saved.fit, *saved.other_fits], rows.X, hold)
        columns = {"prediction": np.array(saved.classes)[probability.argmax(axis=1)]}
        columns |= zip((f"probability_{c}" for c in saved.classes), probability.T, strict=True)
    else:
        if saved.fit.has_exposure and rows.exposure is None:
            show_notes(["The model names no column of exposures, so each row's is taken as 1."])
        offset = 0.0 if rows.exposure is None else np.log(rows.exposure)
        result = predict_distribution(saved.fit, rows.X, hold, offset)
        lower, upper = result.compute_interval(level).T
        columns = {"prediction": result.mean, "std": result.std, "lower": lower, "upper": upper}
    if out is None:
        write_predictions(columns, rows.copied, sys.stdout.buffer)
    else:
        with write_atomically(out) as temporary, open(temporary, "wb") as file:
            write_predictions(columns, rows.copied, file)
