"""Lessons as static pages: each section is computed at every position of its sliders."""

import json
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from functools import lru_cache
from inspect import cleandoc
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin
from tqdm import tqdm

from polyamp import __version__
from polyamp.io.files import PathLike, check_writable, write_atomically
from polyamp.lessons import LESSONS
from polyamp.lessons.charts import Chart
from polyamp.lessons.content import (
    Block,
    Exercise,
    Lesson,
    Section,
    format_title,
    list_slider_names,
    load_lesson,
)

_DIGITS = 4  # of plotted values: finer than a pixel
_TEMPLATES = Environment(
    loader=PackageLoader("polyamp.lessons"), autoescape=True, undefined=StrictUndefined
)
_TEMPLATES.globals.update(version=__version__, subtitles=LESSONS, format_title=format_title)
_MARKDOWN = (
    MarkdownIt("commonmark", {"html": False})
    .enable("table")
    .use(
        dollarmath_plugin,
        renderer=lambda latex, options: convert(
            latex, display="block" if options["display_mode"] else "inline"
        ),
    )
)


def export_lessons(
    output_directory: PathLike, names: Iterable[str] = LESSONS, progress: bool = False
) -> list[Path]:
    """Write ``NAME.html`` for each lesson, and ``index.html``. Returns their paths.

    A page needs only a browser. The index lists every lesson that is in the directory.
    """
    directory = Path(output_directory)
    directory.mkdir(parents=True, exist_ok=True)
    paths = [directory / f"{name}.html" for name in [*names, "index"]]
    for path in paths:
        check_writable(path)
    for path in paths[:-1]:
        _write_page(path, render_lesson(path.stem, load_lesson(path.stem), progress))
    present = [name for name in LESSONS if (directory / f"{name}.html").exists()]
    _write_page(paths[-1], _TEMPLATES.get_template("index.html").render(names=present))
    return paths


def render_lesson(name: str, lesson: Lesson, progress: bool = False) -> str:
    """One lesson's page, with its data, script and style inside it."""
    sections = [item for item in lesson.layout if not isinstance(item, tuple)]
    grids = {section: _list_states(lesson, section) for section in sections}
    pool, outputs = _ValuePool(), {}
    total = sum(len(states) for _, states in grids.values())
    with tqdm(desc=format_title(name), total=total, unit=" states", disable=not progress) as bar:
        for section, (keys, states) in grids.items():
            indices = []
            for values in states:
                indices.append(pool.add([_render_block(block) for block in section(*values)]))
                bar.update()
            outputs[section] = {"sliders": keys, "states": indices}
    layout = [outputs.get(item) or {"controls": item} for item in lesson.layout]  # type: ignore[arg-type]
    sliders = {
        key: {"label": label, "values": list(values), "index": values.index(default)}
        for key, (label, values, default) in lesson.sliders.items()
    }
    data = {"sliders": sliders, "layout": layout, "pool": pool.values}
    # "</" is escaped so that no string can close the script element.
    text = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("</", r"<\/")
    return _TEMPLATES.get_template("lesson.html").render(name=name, data=text)


def _list_states(lesson: Lesson, section: Section) -> tuple[list[str], list[tuple[float, ...]]]:
    """The sliders that a section follows, and its arguments in row-major order over them."""
    keys = list_slider_names(section)
    if section in lesson.deferred:
        return [], [tuple(lesson.sliders[key].default for key in keys)]
    return keys, list(product(*(lesson.sliders[key].values for key in keys)))


def _render_block(block: Block) -> str | Chart:
    """HTML, or the chart itself."""
    match block:
        case Chart():
            return block
        case Exercise(question, answer):
            details = f"<details><summary>Answer</summary>{_render_markdown(answer)}</details>"
            return _render_markdown(question) + details
        case _:
            return _render_markdown(block)


@lru_cache(maxsize=256)
def _render_markdown(text: str) -> str:
    return _MARKDOWN.render(cleandoc(text))


def _write_page(path: Path, html: str) -> None:
    with write_atomically(path) as temporary:
        temporary.write_text(html, encoding="utf-8")


class _ValuePool:
    """JSON values, each stored once, since most curves are the same in many states.

    In ``values``, a list or an object holds the indices of its items. The exception is
    ``{"array": [...]}``, which holds numbers, with null for those that are not finite.
    """

    def __init__(self) -> None:
        self.values: list[Any] = []
        self._indices: dict[Any, int] = {}

    def add(self, value: Any) -> int:
        """The index of ``value``, which is stored if it is new."""
        key: Any
        if isinstance(value, np.ndarray):
            key = value.astype(float).tobytes()
            if key not in self._indices:
                numbers = [float(f"{x:.{_DIGITS}g}") if np.isfinite(x) else None for x in value]
                value = {"array": numbers}
        elif is_dataclass(value):
            value = {field.name: self.add(getattr(value, field.name)) for field in fields(value)}
            key = frozenset(value.items())
        elif isinstance(value, list | tuple):
            key = value = tuple(map(self.add, value))
        else:
            key = value = None if isinstance(value, float) and not np.isfinite(value) else value
        if key not in self._indices:
            self._indices[key] = len(self.values)
            self.values.append(value)
        return self._indices[key]
