"""Blocks as a Markdown page with small PNG figures, and the index of such pages."""

import re
import textwrap
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

from PIL import Image

from polyamp.io.files import write_atomically
from polyamp.report import style
from polyamp.report.blocks import Block, FigureBlock, Table
from polyamp.reproduce import PAGES

_INDEX = """# Reports

What the studies in `models/` gave. `polyamp reproduce` rebuilds them, and `polyamp reproduce NAME`
one of them. "The paper" is *Nonlinear Function Estimation with Empirical Bayes and Approximate
Message Passing*. Test MSE is against the noise-free function on held-out rows, as it is there."""


def write_page(path: Path, title: str, blocks: Sequence[Block], footer: str) -> Path:
    """Write a page, and its figures as ``figures/NAME-1.png`` and so on beside it."""
    parts, count = [f"# {title}"], 0
    for block in blocks:
        if isinstance(block, FigureBlock):
            count += 1
            link = f"figures/{path.stem}-{count}.png"
            _write_figure(path.parent / link, block)
            parts += [
                f"![{_escape_markdown(block.title)}]({link})",
                _format_paragraph(f"{block.caption} {block.expected}"),
            ]
        elif isinstance(block, Table):
            parts += [_format_table(block), _format_paragraph(block.note)]
        else:
            parts.append(_format_paragraph(block.text))
    _write_text(path, [*parts, footer])
    return path


def write_index(output_directory: Path) -> None:
    """List every page in the directory, from any run, with its first paragraph and table."""
    known = [output_directory / f"{name}.md" for name in PAGES]
    others = sorted({*output_directory.glob("*.md")} - {*known, output_directory / "README.md"})
    parts = [_INDEX]
    for path in filter(Path.is_file, known + others):
        title, *paragraphs = path.read_text(encoding="utf-8").strip().split("\n\n")
        parts += [f"## [{title.lstrip('# ')}]({path.name})", *paragraphs[:1]]
        parts += [table for table in paragraphs[1:2] if table.startswith("|")]
    _write_text(output_directory / "README.md", parts)


def _write_text(path: Path, parts: list[str]) -> None:
    with write_atomically(path) as temporary:
        temporary.write_text("\n\n".join(filter(None, parts)) + "\n", encoding="utf-8")


def _write_figure(path: Path, block: FigureBlock) -> None:
    path.parent.mkdir(exist_ok=True)
    image = Image.open(BytesIO(style.render_figure(block.figure, dpi=100))).convert("RGB")
    with write_atomically(path) as temporary:
        image.quantize(256, Image.Quantize.MAXCOVERAGE).save(temporary, optimize=True)


def _format_table(table: Table) -> str:
    rule = [":--" if column < table.text_columns else "--:" for column in range(len(table.header))]
    rows = [
        map(_escape_markdown, table.header),
        rule,
        *(map(_escape_markdown, row) for row in table.rows),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _format_paragraph(text: str) -> str:
    return textwrap.fill(
        _escape_markdown(text.strip()), 100, break_long_words=False, break_on_hyphens=False
    )


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\|<*\[$])", r"\\\1", " ".join(text.split()))
