"""``polyamp lesson``: list the lessons, open one in marimo, or export them as static pages."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from polyamp.io.files import write_atomically
from polyamp.lessons import LESSONS

_NUMBERED = {str(number): name for number, name in enumerate(LESSONS, start=1)}


@click.command()
@click.argument("name", required=False, type=click.Choice([*LESSONS, *_NUMBERED]), metavar="[NAME]")
@click.option(
    "--edit",
    is_flag=True,
    help="Work on your own copy, lesson_NAME.py in this directory. An earlier copy is reopened.",
)
@click.option(
    "--export",
    "output_directory",
    type=click.Path(file_okay=False),
    metavar="DIRECTORY",
    help="Write all lessons, or NAME alone, as pages that work offline in a browser.",
)
@click.option("--port", type=click.IntRange(1, 65535), help="The port. By default a free one.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def command(
    name: str | None, edit: bool, output_directory: str | None, port: int | None, no_browser: bool
) -> None:
    """Open a lesson on Bayes against L1, list the lessons, or export them.

    NAME is a lesson's name or number. It is served to this computer alone, until Ctrl-C.
    """
    name = name and _NUMBERED.get(name, name)
    if output_directory is not None:
        if edit or port or no_browser:
            raise click.UsageError("--export takes none of --edit, --port and --no-browser.")
        if not output_directory:
            raise click.UsageError("--export needs a directory, not an empty string.")
        from polyamp.lessons.export import export_lessons

        for path in export_lessons(output_directory, [name] if name else LESSONS, progress=True):
            click.echo(path)
        return
    if name is None:
        if edit or port or no_browser:
            raise click.UsageError(f"Name a lesson: {', '.join(LESSONS)}.")
        for number, known in _NUMBERED.items():
            click.echo(f"{number}  {known:<10} {LESSONS[known]}")
        click.echo("\nOpen one with: polyamp lesson NAME")
        click.echo("Write offline pages with: polyamp lesson --export DIRECTORY")
        return

    from marimo.__main__ import main as marimo

    from polyamp.lessons.notebook import format_notebook

    def run_marimo(action: str, path: Path, *options: str) -> None:
        arguments = [action, str(path), "--host", "127.0.0.1", "--no-sandbox", *options]
        arguments += ["--port", str(port)] if port else []
        arguments += ["--headless"] if no_browser else []
        marimo(arguments, prog_name="marimo", standalone_mode=False)

    os.environ.setdefault("MARIMO_SERVER_SKIP_UPDATE_CHECK", "1")
    copy = Path(f"lesson_{name}.py")
    if edit:
        if not copy.exists():
            with write_atomically(copy) as temporary:
                temporary.write_text(format_notebook(name), encoding="utf-8")
        run_marimo("edit", copy)
    else:
        with TemporaryDirectory(prefix="polyamp-") as directory:
            (directory / copy).write_text(format_notebook(name), encoding="utf-8")
            run_marimo("run", directory / copy, "--include-code")
