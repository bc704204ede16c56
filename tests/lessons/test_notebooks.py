import re
import runpy
from types import SimpleNamespace

import pytest

from polyamp.lessons import LESSONS
from polyamp.lessons.content import list_slider_names, load_lesson
from polyamp.lessons.notebook import format_notebook


def run_notebook(source, directory, **values):
    """The HTML of a notebook, with the named controls set to these values."""
    path = directory / "notebook.py"
    path.write_text(source, encoding="utf-8")
    controls = {name: SimpleNamespace(value=value) for name, value in values.items()}
    outputs, _ = runpy.run_path(str(path))["app"].run(defs=controls)
    return "".join(output.text for output in outputs if output is not None)


@pytest.mark.parametrize("name", LESSONS)
def test_every_slider_is_shown_before_a_section_that_uses_it(name):
    lesson, shown, used = load_lesson(name), set(), set()
    for item in lesson.layout:
        if isinstance(item, tuple):
            shown.update(item)
        else:
            used.update(list_slider_names(item))
            assert used <= shown
    assert used == set(lesson.sliders)


@pytest.mark.parametrize(("number", "name"), list(enumerate(LESSONS, start=1)))
def test_runs_from_title_to_answers(number, name, tmp_path):
    page = run_notebook(format_notebook(name), tmp_path)
    assert page.index(f">{number}. ") < page.index("marimo-slider") < page.index("Exercises")
    assert page.count("<marimo-accordion") == 3
    assert page.count("data:image/svg+xml") >= 2
    assert "<strong>nan" not in page
    assert "<pre" not in page  # text that kept its indentation would become a code block


def test_the_text_can_be_edited_in_the_notebook(tmp_path):
    source = format_notebook("shrinkage").replace("Your threshold has", "My threshold has")
    assert "My threshold has risk" in run_notebook(source, tmp_path)


def test_the_button_runs_the_sampler(tmp_path):
    page = run_notebook(format_notebook("mismatch"), tmp_path, show_verdicts_button=True)
    rows = [re.findall(r"<td.*?>(.*?)</td>", row) for row in page.split("<tr>")]
    verdicts = {tuple(row[:2]): row[2] for row in rows if len(row) == 5}
    assert verdicts == {
        ("AMP's last iterate", "true prior"): "disagree",
        ("LASSO", "true prior"): "disagree",
        ("Narrow prior", "true prior"): "disagree",
        ("Default fit", "learned prior"): "agree",
        ("Narrow prior", "narrow prior"): "agree",
    }
