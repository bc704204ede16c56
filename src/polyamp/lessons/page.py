"""A lesson's blocks and sliders as marimo elements. No other module imports marimo."""

from base64 import b64encode
from html import escape

import marimo as mo

from polyamp.lessons.charts import Chart, draw_chart
from polyamp.lessons.content import Block, Exercise
from polyamp.report import style


def show_blocks(blocks: list[Block]) -> mo.Html:
    """A section's output."""
    return mo.vstack([_show_block(block) for block in blocks])


def create_slider(label: str, values: list[float], default: float) -> mo.ui.slider:
    """A slider that updates on release, so that dragging queues no work."""
    return mo.ui.slider(steps=values, value=default, label=label, show_value=True, debounce=True)


def show_controls(*elements: object) -> mo.Html:
    """Sliders side by side."""
    return mo.hstack(elements, justify="start", gap=2, wrap=True)


def _show_block(block: Block) -> mo.Html:
    match block:
        case Chart():
            data = b64encode(style.render_figure(draw_chart(block), "svg")).decode()
            return mo.Html(
                f'<img src="data:image/svg+xml;base64,{data}" alt="{escape(block.description)}" '
                'style="width: 100%">'
            )
        case Exercise(question, answer):
            return mo.vstack([mo.md(question), mo.accordion({"Answer": mo.md(answer)})])
        case _:
            return mo.md(block)
