"""A lesson as a marimo notebook, with each section's source in a cell that can be edited."""

import re
from inspect import getmodule, getsource
from textwrap import indent

from polyamp.lessons.content import Section, format_title, list_slider_names, load_lesson

_INDENT = " " * 4


def format_notebook(name: str) -> str:
    """The source of the notebook for the lesson of this name."""
    lesson = load_lesson(name)
    cells = [f"mo.md({'# ' + format_title(name)!r})"]
    cells.append(
        "\n".join(
            f"{key} = page.create_slider({label!r}, {list(values)}, {default})"
            for key, (label, values, default) in lesson.sliders.items()
        )
    )
    imports = set()
    for item in lesson.layout:
        if isinstance(item, tuple):
            cells.append(f"page.show_controls({', '.join(item)})")
            continue
        imports |= _find_global_names(item)
        guard = ""
        if item in lesson.deferred:
            button = f"{item.__name__}_button"
            cells.append(f'{button} = mo.ui.run_button(label="Run")\n{button}')
            guard = f"mo.stop(not {button}.value)\n"
        arguments = ", ".join(f"{key}.value" for key in list_slider_names(item))
        cells.append(f"{getsource(item)}\n{guard}page.show_blocks({item.__name__}({arguments}))")
    cells.insert(
        0,
        "import marimo as mo\n\nfrom polyamp.lessons import page\n"
        f"from polyamp.lessons.text.{name} import {', '.join(sorted(imports))}",
    )
    parts = [f"import marimo\n\napp = marimo.App(app_title={format_title(name)!r})"]
    parts += [
        f"@app.cell(hide_code=True)\ndef _():\n{indent(cell, _INDENT)}\n{_INDENT}return"
        for cell in cells
    ]
    parts.append(f'if __name__ == "__main__":\n{_INDENT}app.run()\n')
    return "\n\n\n".join(parts)


def _find_global_names(section: Section) -> set[str]:
    """The names in the section's source that its module defines or imports."""
    words = set(re.findall(r"\w+", getsource(section)))
    return words.intersection(vars(getmodule(section))) - {section.__name__}
