"""``polyamp reproduce``: rebuild the pages of ``reports/``."""

import click

from polyamp.reproduce import PAGES


@click.command(epilog=f"Pages: {', '.join(PAGES)}.")
@click.argument("names", nargs=-1, type=click.Choice(PAGES), metavar="[NAME]...")
@click.option("--quick", is_flag=True, help="Toy sizes, written to polyamp-results/quick-reports.")
@click.option("--out", metavar="DIR", help="For the pages. By default reports, beside models.")
@click.option(
    "--models", metavar="DIR", default="models", show_default=True, help="The study files."
)
@click.option("--jobs", type=click.IntRange(1), help="How many cells to run at once.")
def command(
    names: tuple[str, ...], quick: bool, out: str | None, models: str, jobs: int | None
) -> None:
    """Rebuild the paper's tables and figures, and more.

    With no NAME, every page is rebuilt. After Ctrl-C, the same command resumes.
    """
    from polyamp.reproduce.run import build_pages

    for path in build_pages(names, quick=quick, out=out, models=models, jobs=jobs):
        click.echo(path)
