"""Sphinx settings. Build the site with ``uv run --group docs sphinx-build docs docs/_build``."""

import shutil
from pathlib import Path

import polyamp

DOCS_DIRECTORY = Path(__file__).parent

project = html_title = "polyamp"
release = polyamp.__version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_copybutton",
]
exclude_patterns = ["_build"]
myst_heading_anchors = 3
smartquotes = False  # Docstrings quote string values.

default_role = "py:obj"
add_module_names = False
autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_typehints = "none"
napoleon_google_docstring = False
# Napoleon's own styles drop the underscore of `coef_`, or index a property twice.
napoleon_custom_sections = [("Attributes", "params_style")]
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_show_copyright = False
html_copy_source = False


def copy_reports(app):
    """Copy ``reports/`` into the source directory, since Sphinx reads no page outside it."""
    destination = DOCS_DIRECTORY / "reports"
    if destination.exists():
        shutil.rmtree(destination)
    shutil.copytree(
        DOCS_DIRECTORY.parent / "reports", destination, ignore=shutil.ignore_patterns(".*")
    )


def rewrite_links(app, docname, source):
    """Adjust the relative links between ``docs/``, the copy of ``reports/`` and ``models/``."""
    if docname.startswith("reports/"):
        source[0] = source[0].replace("](../", "](../../").replace("](../../docs/", "](../")
    else:
        source[0] = source[0].replace("../reports/", "reports/")


def setup(app):
    app.connect("builder-inited", copy_reports)
    app.connect("source-read", rewrite_links)
