"""Results and draws with known contents, in the layouts that the report reads."""

import base64
import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
import xarray as xr

from polyamp.report import write_report


def build_results(errors, *, table=False, **settings):
    """``errors`` maps estimators to arrays of shape (*settings, realizations). NaN diverged."""
    dims = ("estimator", *settings, "realization")
    score = xr.DataArray(np.array(list(errors.values()), dtype=float), dims=dims)
    cell = xr.ones_like(score[0])
    results = xr.Dataset(
        {
            "test_mse": score,
            "function_mse": score * np.nan if table else score,
            "seconds": xr.ones_like(score),
            "status": xr.where(score.isnull(), "diverged", "converged"),
            "message": xr.where(score.isnull(), "It <b>blew</b> up.", ""),
            "n_test": 10 * cell,
            "target_variance": cell if table else cell * np.nan,
        },
        {"estimator": list(errors), "kind": ("estimator", list(errors)), **settings},
    )
    return results.assign_attrs(
        problem="table" if table else "polynomial",
        target="y",
        study="{}",
        versions=json.dumps({"polyamp": "0"}),
    )


class Page(HTMLParser):
    """A written report: its tags, its text in order, its table rows and its figures' text."""

    def __init__(self, source):
        super().__init__()
        self.source, self.tags, self.texts, self.rows, self.images = source, [], [], [], []
        self.feed(source[source.index("<body>") :])
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        if tag == "tr":
            self.rows.append([])
        if tag == "img":
            self.images.append(dict(attrs))

    def handle_data(self, data):
        if data.strip():
            self.texts.append(data.strip())
            if self.tags[-1] in ("td", "th"):
                self.rows[-1].append(data.strip())

    def get_figure_text(self, title):
        """The strings in the one figure whose title matches."""
        (image,) = [image for image in self.images if re.match(title, image["alt"])]
        svg = ElementTree.fromstring(base64.b64decode(image["src"].split(",")[1]))
        return [text.strip() for text in svg.itertext() if text.strip()]


@pytest.fixture(scope="session")
def make_results():
    return build_results


@pytest.fixture(scope="session")
def make_page(tmp_path_factory):
    def write(results=None, idata=None):
        path = tmp_path_factory.mktemp("report") / "report.html"
        return Page(write_report(path, results, idata).read_text(encoding="utf-8"))

    return write
