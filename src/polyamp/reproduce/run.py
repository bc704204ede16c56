"""Rebuilding pages."""

from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path

from polyamp.io.files import PathLike
from polyamp.report import style
from polyamp.report.blocks import Text, format_list
from polyamp.reproduce import PAGES, markdown
from polyamp.reproduce.loader import StudyLoader

QUICK_DIRECTORY = Path("polyamp-results", "quick-reports")
_QUICK = "This is a quick run at toy sizes. It tests the code, and says nothing of the paper."


def build_pages(
    names: Sequence[str] = (),
    *,
    quick: bool = False,
    out: PathLike | None = None,
    models: PathLike = "models",
    jobs: int | None = None,
    progress: bool = True,
) -> Iterator[Path]:
    """Rebuild pages and their index, and yield each page's path as it is written.

    Parameters
    ----------
    names : sequence of str
        Of `PAGES`. By default all.
    quick : bool
        Shrink every study to toy sizes.
    out : path, optional
        By default ``reports`` beside ``models``, or ``polyamp-results/quick-reports`` if quick.
        Finished runs are cached in its ``.cells``, so that an interrupted call resumes.
    models : path
        The directory of study files.
    jobs, progress
        As in `polyamp.compare`.
    """
    for name in names:
        if name not in PAGES:
            raise ValueError(f"{name!r} is not a page. Choose from: {', '.join(PAGES)}.")
    models = Path(models)
    if not models.is_dir():
        raise ValueError(
            f"There is no directory {str(models)!r} of study files. They are in polyamp's source: "
            "run this in a checkout, or give its models directory with --models."
        )
    output_directory = Path(
        out or (QUICK_DIRECTORY if quick else models.resolve().parent / "reports")
    )
    output_directory.mkdir(parents=True, exist_ok=True)
    for name in dict.fromkeys(names or PAGES):
        module, title = PAGES[name]
        build_page = getattr(import_module(f"polyamp.reproduce.pages.{module}"), f"build_{name}")
        loader = StudyLoader(models, output_directory / ".cells", quick, jobs, progress)
        with style.use_style():
            blocks = build_page(loader)
        if quick:
            blocks = [Text(f"{_QUICK} {blocks[0].text}"), *blocks[1:]]
        files = format_list(f"`models/{study}.toml`" for study in loader.used_names)
        footer = f"`polyamp reproduce {name}{' --quick' * quick}` makes this page from {files}."
        path = markdown.write_page(output_directory / f"{name}.md", title, blocks, footer)
        markdown.write_index(output_directory)
        yield path
