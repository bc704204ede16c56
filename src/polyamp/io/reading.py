"""The options that resolve ambiguities in a table file."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Reading:
    """How to read a table. Each field is the command-line option of the same name.

    Parameters
    ----------
    sep : str, optional
        The character between cells, or ``"tab"``, or ``"space"`` for runs of whitespace.
        By default it is found from the first lines.
    decimal : {".", ","}, optional
        The decimal mark. By default it is found from the numbers.
    encoding : str
        Of a text file.
    sheet : str, optional
        A workbook's sheet, by name or by number from 1.
    header_row : int, optional
        The row that holds the column names, counted from 1. With 0 there is none, and the columns
        are called ``column1``, ``column2`` and so on.
    skip_footer : int, optional
        How many rows to leave out at the end, empty ones not counted. By default notes and
        totals are recognised.
    date_format : str, optional
        A ``strptime`` format, for dates such as 01/02/2024.
    missing : tuple of str
        Further cell values that mean "missing".
    text, drop, keep : tuples of str
        Columns to read as categories; to leave out; to use even if they look like identifiers.
    """

    sep: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None
    header_row: int | None = None
    skip_footer: int | None = None
    date_format: str | None = None
    missing: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
