"""The report as one HTML file that needs nothing else."""

import json
from base64 import b64encode
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

import jinja2
import xarray as xr
from matplotlib.figure import Figure

from polyamp.io.files import PathLike, check_writable, write_atomically
from polyamp.io.results import migrate_results
from polyamp.report import comparison, model, posterior, scores, style
from polyamp.report.blocks import Block, Section, Text
from polyamp.report.findings import collect_findings

#: Of the crowded layers of a figure. Its text and other lines are vector graphics.
_DPI = 130


def write_report(
    path: PathLike, results: xr.Dataset | None = None, idata: xr.DataTree | None = None
) -> Path:
    """Write a self-contained HTML report of a comparison, of an MCMC check, or of both.

    Parameters
    ----------
    path : path
        The file to write. It is replaced all at once, or not at all.
    results : xarray.Dataset, optional
        From ``polyamp.compare``, or read from its ``results.nc``.
    idata : xarray.DataTree, optional
        From ``polyamp.reference.annotate``, or read from a comparison's ``posterior.nc``.

    Returns
    -------
    pathlib.Path
    """
    if results is None and idata is None:
        raise ValueError("There is nothing to report: pass results, idata or both.")
    if results is not None and not (isinstance(results, xr.Dataset) and "status" in results):
        raise ValueError("results must be the Dataset that polyamp.compare returns.")
    if idata is not None and not (
        isinstance(idata, xr.DataTree)
        and "validation" in idata.children
        and idata["validation"].sizes["estimate"]
    ):
        raise ValueError(
            "idata carries no verdict. Pass the result of reference.annotate(idata, ...), "
            "or call reference.report(model, idata, path)."
        )
    check_writable(path)
    with style.use_style():
        page = _render_page(results, idata)
    with write_atomically(path) as temporary:
        temporary.write_text(page, encoding="utf-8")
    return Path(path)


def _render_page(results: xr.Dataset | None, idata: xr.DataTree | None) -> str:
    title, description, study = "", "", ""
    overview: list[Block] = []
    versions = {"polyamp": version("polyamp")}
    found: list[Text] = []
    sections: list[Section] = []
    if results is not None:
        results = scores.mask_cross_model(migrate_results(results))
        title = comparison.get_title(results)
        description = comparison.describe_study(results)
        study = json.dumps(json.loads(results.attrs["study"]), indent=2, ensure_ascii=False)
        versions = json.loads(results.attrs["versions"])
        found, sections = collect_findings(results), comparison.build_sections(results)
    if idata is not None:
        title = title or model.get_title(idata)
        overview = model.build_overview(
            idata, None if results is None else results.attrs.get("target")
        )
        description = description or posterior.describe_sample(idata)
        model_sections = model.build_sections(idata)
        if results is not None:
            # A study opens with its comparison, and its draws are of one realization.
            scope = posterior.describe_scope(results)
            model_sections.insert(
                0, Section("What was fitted", scope + overview if overview else [])
            )
            overview = []
        sections += model_sections + posterior.build_sections(idata, results)
    template = jinja2.Template(
        files(__package__).joinpath("page.html").read_text(encoding="utf-8"),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    return template.render(
        title=title,
        description=description,
        overview=overview,
        answers=[] if idata is None else posterior.answer_questions(idata, results),
        findings=posterior.count_verdicts(results) + found,
        sections=[section for section in sections if section.blocks],
        versions="Made with " + ", ".join(f"{name} {v}" for name, v in versions.items()) + ".",
        study=study,
        embed=_embed_figure,
    )


def _embed_figure(figure: Figure) -> str:
    return (
        "data:image/svg+xml;base64," + b64encode(style.render_figure(figure, "svg", _DPI)).decode()
    )
