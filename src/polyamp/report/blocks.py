"""What a page is made of. Blocks hold plain text; the page's template escapes it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from matplotlib.figure import Figure


@dataclass(frozen=True)
class Text:
    """A paragraph. Its ``severity`` is "plain", "note", "good", "warning" or "bad"."""

    text: str
    severity: str = "plain"


@dataclass(frozen=True)
class Answer:
    """A question of the banner, its one-word answer, and the reason or the next step."""

    question: str
    word: str
    text: str
    severity: str


@dataclass(frozen=True)
class Table:
    """Rows of text under a header.

    Attributes
    ----------
    header, rows
    note : str
        Shown below the table.
    text_columns : int
        How many of the first columns hold text. The rest are aligned as numbers.
    highlights : dict
        The severity of each highlighted (row, column).
    collapsed_label : str
        If given, the table is hidden behind this label until the reader asks for it.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    text_columns: int = 1
    highlights: dict[tuple[int, int], str] = field(default_factory=dict)
    collapsed_label: str = ""


@dataclass(frozen=True)
class FigureBlock:
    """A figure, with its caption (also its alt text), and what a good result looks like."""

    figure: Figure
    title: str
    caption: str = ""
    expected: str = ""


type Block = Text | Table | FigureBlock


@dataclass(frozen=True)
class Section:
    """Blocks under a heading."""

    title: str
    blocks: Sequence[Block]


def format_number(value: float, digits: int = 3) -> str:
    """A number to ``digits`` significant digits, or a dash for NaN."""
    value = float(value)
    if math.isnan(value):
        return "–"
    if value == 0 or math.isinf(value):
        return f"{value:g}"
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    if -3 <= int(exponent) < 6:
        return f"{value:,.{max(digits - 1 - int(exponent), 0)}f}"
    return f"{mantissa}e{int(exponent)}"


def format_count(count: int, noun: str) -> str:
    """``"1 chain"`` or ``"4 chains"``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(items: Iterable[str]) -> str:
    """``"a, b and c"``."""
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last
