"""``polyamp compare``: run a study, or cross-validate on a table."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from polyamp.cli.messages import show_notes
from polyamp.cli.options import NOISE_HELP, reader_options
from polyamp.io.reading import Reading

if TYPE_CHECKING:
    import pandas as pd

    from polyamp.study import Study

_HEADINGS = {
    "predicted_log_loss": "predicted_loss",
    "predicted_deviance": "predicted_loss",
    "predicted_function_mse": "predicted",
    "reference_distance": "worst_distance",
    "cross_model_distance": "to_other_model",
}
_FORMATS = {"r_hat": "{:.3f}", "coverage": "{:.0%}", "seconds": "{:.3f}"}


@click.command()
@click.argument("source", required=False, metavar="[STUDY.toml | TABLE]")
@click.option("--target", metavar="COLUMN", help="The column of TABLE to predict.")
@click.option(
    "--out",
    metavar="DIR",
    default="polyamp-results",
    show_default=True,
    help="Gets results.nc, posterior.nc and report.html.",
)
@click.option("--degree", metavar="N|auto", help="The degree to fit.  [default: 2]")
@click.option("--noise", metavar="NAME", help=NOISE_HELP)
@click.option("--estimators", metavar="A,B,...", help="By name, or by import path.")
@click.option("--seed", type=int, metavar="N", help="Of the draws or folds.  [default: 0]")
@click.option(
    "--jobs", type=click.IntRange(min=1), metavar="N", help="Cells at once.  [default: one a core]"
)
@click.option("--scheduler", metavar="ADDRESS", help="Run the cells on this Dask cluster.")
@reader_options
def command(
    source: str | None,
    target: str | None,
    out: str,
    degree: str | None,
    noise: str | None,
    estimators: str | None,
    seed: int | None,
    jobs: int | None,
    scheduler: str | None,
    reading: Reading,
) -> None:
    """Compare estimators in a study, or by cross-validation on a table.

    With no argument, the study is one draw of the paper's problem. Options take the place of a
    study file's keys. After an interruption, the same command resumes.
    """
    is_file = source is not None and source.lower().endswith(".toml")
    if source is not None and not is_file and target is None:
        raise click.UsageError(f"{source} is taken for a table: name its target with --target.")
    if source is None and target is not None:
        raise click.UsageError("--target needs a table.")

    from polyamp.io.files import protect_inputs
    from polyamp.io.results import read_posterior_key
    from polyamp.report.findings import collect_findings
    from polyamp.study import Study, compare, summarize
    from polyamp.study.runner import POSTERIOR, REPORT, RESULTS
    from polyamp.study.summary import collect_messages

    changes: dict[str, Any] = {
        "table": None if is_file else source,
        "target": target,
        "degree": int(degree) if degree and degree.isdecimal() else degree,
        "estimators": estimators and [name.strip() for name in estimators.split(",")],
        "seed": seed,
        "noise": noise,
    }
    study = Study.from_file(source) if source and is_file else Study()
    study = _apply_reading(
        study.replace(**{k: v for k, v in changes.items() if v is not None}), reading
    )
    outputs = [Path(out, name) for name in (REPORT, RESULTS, POSTERIOR)]
    protect_inputs(outputs, [source or ""])

    results = compare(study, out, jobs=jobs, scheduler=scheduler, on_notes=show_notes)
    click.echo(_format_table(summarize(results)))
    if found := collect_findings(results):
        click.echo("\n" + "\n".join(sentence.text for sentence in found))
    show_notes(collect_messages(results))
    written = outputs if read_posterior_key(outputs[-1]) else outputs[:-1]
    click.echo(f"\nWrote {', '.join(map(str, written))}")
    if results.test_mse.isnull().all():
        raise ValueError("No run gave an estimate.")


def _apply_reading(study: Study, reading: Reading) -> Study:
    given = {key: value for key, value in asdict(reading).items() if value != getattr(Reading, key)}
    if given and study.table is None:
        raise click.UsageError(f"--{next(iter(given)).replace('_', '-')} needs a table.")
    return study.replace(reader=replace(study.reader, **given)) if given else study


def _format_table(table: pd.DataFrame) -> str:
    """Settings and text are aligned left, and scores right."""
    columns = []
    for name, values in table.reset_index().items():
        is_score = name in table and values.dtype.kind == "f"
        if is_score:
            values = values.map(_FORMATS.get(name, "{:.3g}").format, na_action="ignore")
        texts = [
            _HEADINGS.get(name, name),
            *(str(value) or "-" for value in values.astype(object).fillna("-")),
        ]
        justify, width = str.rjust if is_score else str.ljust, max(map(len, texts))
        columns.append([justify(text, width) for text in texts])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
