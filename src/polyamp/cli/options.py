"""The options of every command that reads a table."""

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any

import click

from polyamp.io.reading import Reading

type Command = Callable[..., Any]

NOISE_HELP = (
    "gaussian, student_t, poisson, negative_binomial, or for classes logit or probit. Default: "
    "logit for a target of two values, and else gaussian."
)

_FILE_OPTIONS = (
    click.option("--sep", metavar="CHAR", help="The separator: a character, 'tab' or 'space'."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option(
        "--encoding", metavar="NAME", default=Reading.encoding, help="If not UTF-8, e.g. cp1252."
    ),
    click.option("--sheet", metavar="NAME", help="A workbook's sheet, by name or number."),
    click.option(
        "--header-row",
        type=click.IntRange(min=0),
        metavar="N",
        help="The row of column names, from 1; 0 for none.",
    ),
    click.option(
        "--skip-footer", type=click.IntRange(min=0), metavar="N", help="Leave out the last N rows."
    ),
    click.option("--date-format", metavar="FORMAT", help="How dates are written, e.g. %d/%m/%Y."),
    click.option("--missing", multiple=True, metavar="VALUE", help="A cell that means missing."),
)
_COLUMN_OPTIONS = (
    click.option("--text", multiple=True, metavar="COLUMN", help="Read a column as categories."),
    click.option("--drop", multiple=True, metavar="COLUMN", help="Leave a column out."),
    click.option(
        "--keep", multiple=True, metavar="COLUMN", help="Use a column that looks like an id."
    ),
)


def file_options(command: Command) -> Command:
    """Add the options on a file's layout. The command gets them as ``reading: Reading``."""
    return _add_options(command, _FILE_OPTIONS)


def reader_options(command: Command) -> Command:
    """As `file_options`, with the options that choose among a training table's columns."""
    return _add_options(command, _FILE_OPTIONS + _COLUMN_OPTIONS)


def _add_options(command: Command, options: tuple[Callable[[Command], Command], ...]) -> Command:
    @wraps(command)
    def call_with_reading(**arguments: Any) -> Any:
        values = {
            field.name: arguments.pop(field.name)
            for field in fields(Reading)
            if field.name in arguments
        }
        return command(reading=Reading(**values), **arguments)

    wrapped: Command = call_with_reading
    for option in reversed(options):
        wrapped = option(wrapped)
    return wrapped
