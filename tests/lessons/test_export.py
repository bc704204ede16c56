"""The exported pages, driven in Chromium."""

import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from playwright.sync_api import sync_playwright

from polyamp.cli import main
from polyamp.lessons import LESSONS
from polyamp.lessons.charts import Chart, Panel, Series
from polyamp.lessons.content import Lesson, Slider, load_lesson
from polyamp.lessons.export import render_lesson
from polyamp.lessons.shrinkage import Channel

PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        pytest.skip("Chromium is not on PATH, so the exported pages can't be driven.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=executable, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def page(browser, tmp_path):
    """An offline tab. Fails the test on a script error, or a request for anything but a page."""
    errors, requests = [], []
    tab = browser.new_page(offline=True)
    tab.on("pageerror", errors.append)
    tab.on("console", lambda message: errors.append(message.text))
    tab.on("request", lambda request: requests.append(request.url))
    yield tab
    tab.close()
    assert not errors
    assert set(requests) <= {path.as_uri() for path in tmp_path.rglob("*.html")}


def open_lesson(page, directory, name, lesson):
    path = directory / f"{name}.html"
    path.write_text(render_lesson(name, lesson), encoding="utf-8")
    page.goto(path.as_uri())


def reduce_grid(lesson):
    """The lesson with each slider's default and one neighbour, and without its slow sections."""
    sliders = {}
    for key, slider in lesson.sliders.items():
        start = max(slider.values.index(slider.default) - 1, 0)
        sliders[key] = slider._replace(values=slider.values[start : start + 2])
    return Lesson(sliders, [item for item in lesson.layout if item not in lesson.deferred])


@pytest.mark.parametrize("name", LESSONS)
def test_each_slider_redraws_a_chart_and_the_page_fits_a_phone(page, tmp_path, name):
    lesson = reduce_grid(load_lesson(name))
    page.set_viewport_size(PHONE)
    open_lesson(page, tmp_path, name, lesson)
    read_charts = "figures => figures.map(figure => figure.innerHTML).join()"
    for key, slider in lesson.sliders.items():
        before = page.locator("figure").evaluate_all(read_charts)
        is_first = slider.default == slider.values[0]
        page.locator(f"input[name={key}]").first.press("ArrowRight" if is_first else "ArrowLeft")
        after = page.locator("figure").evaluate_all(read_charts)
        assert after != before
        assert "NaN" not in after
    text = page.inner_text("main")
    assert not {"$", "\\", "|:"} & {*text, *text.split()}
    assert "nan" not in text.split()
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_the_command_exports_the_librarys_numbers(page, tmp_path):
    directory = tmp_path / "new" / "pages"
    result = CliRunner().invoke(main, ["lesson", "1", "--export", str(directory)])
    assert result.exit_code == 0
    assert {path.name for path in directory.iterdir()} == {"index.html", "shrinkage.html"}
    assert (directory / "shrinkage.html").stat().st_size < 5e6
    page.goto((directory / "index.html").as_uri())
    page.get_by_role("link").click()
    for key, index in {"threshold": 4, "inclusion": 6, "noise": 7}.items():
        page.locator(f"input[name={key}]").last.fill(str(index))
    assert page.locator("output").all_inner_texts() == ["1", "0.5", "1", "1", "0.5", "1"]
    assert f"has risk {Channel(0.5, 1).compute_error(1):.3f}." in page.inner_text("main")
    assert page.locator("math").count() > 5


def test_points_lie_at_their_ticks_and_text_stays_text(page, tmp_path):
    label = "</script><b>x"

    def show_line(height):
        y = np.array([10, np.nan, height, 1e4])
        return [Chart("", [Panel([Series([0, 1, 2, 4], y, label)], "", "", yscale="log")]), label]

    lesson = Lesson({"height": Slider("", [100, 1000], 1000)}, [("height",), show_line])
    open_lesson(page, tmp_path, "lasso", lesson)
    points = page.locator(".panels polyline").get_attribute("points").split()
    assert len(points) == 3
    x, y = points[1].split(",")
    assert page.locator(f'g[transform="translate({x})"]').text_content().strip() == "2"
    assert page.locator(f'g[transform="translate(0 {y})"]').text_content().strip() == "1000"
    assert page.inner_text("main").count(label) == 2
