"""A lesson as data, which both the notebook and the exported page display."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from inspect import signature
from typing import NamedTuple

from polyamp.lessons import LESSONS
from polyamp.lessons.charts import Chart


class Exercise(NamedTuple):
    """A question, and an answer that is hidden until it is opened. Both are Markdown."""

    question: str
    answer: str


type Block = str | Chart | Exercise
"""A string is Markdown, with LaTeX between dollar signs."""

type Section = Callable[..., list[Block]]
"""Its parameters are named after sliders, and it runs again when one of them moves."""


class Slider(NamedTuple):
    """A choice among increasing ``values``."""

    label: str
    values: Sequence[float]
    default: float


@dataclass(frozen=True)
class Lesson:
    """One lesson.

    Attributes
    ----------
    sliders : dict
        By name.
    layout : list
        From top to bottom: sections, and tuples of the names of sliders to show in a row.
    deferred : tuple of sections
        Slow sections, which a notebook runs on a click, and an export at the default values only.
    """

    sliders: dict[str, Slider]
    layout: list[Section | tuple[str, ...]]
    deferred: tuple[Section, ...] = ()


def load_lesson(name: str) -> Lesson:
    """Import the lesson of this name in `LESSONS`."""
    return import_module(f"polyamp.lessons.text.{name}").LESSON


def format_title(name: str) -> str:
    """The lesson's number and title, without the subtitle."""
    return f"{list(LESSONS).index(name) + 1}. {LESSONS[name].partition(':')[0]}"


def list_slider_names(section: Section) -> list[str]:
    """The sliders that a section depends on."""
    return list(signature(section).parameters)


def format_table(rows: list[dict[str, str]]) -> str:
    """A Markdown table, headed by the rows' keys. It starts with a newline, like a text block."""
    lines = [list(rows[0]), [":--"] * len(rows[0]), *(row.values() for row in rows)]
    return "".join(f"\n| {' | '.join(line)} |" for line in lines)
