import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
from hypothesis import example, given, settings
from hypothesis import strategies as st

from polyamp.report import style


def test_no_two_methods_look_alike():
    styles = style._SERIES_STYLES.values()
    assert (
        len({(series.color, series.marker) for series in styles if series.label != "Truth"})
        == len(styles) - 1
    )


def test_a_fresh_process_gives_an_unknown_label_the_same_look_and_loads_nothing_heavy():
    code = (
        "import sys; from polyamp.report.style import get_style; print(get_style('mine'));"
        "print({'arviz', 'xarray', 'matplotlib.pyplot'} & set(sys.modules))"
    )
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert output.splitlines() == [str(style.get_style("mine")), "set()"]


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.text(min_size=1, max_size=30))
@example(r"$\nonsense{$")
@example(r"a\$b$ <&> 温度")
@example("_hidden")
def test_any_label_is_drawn_as_it_was_written(name):
    fig, ax = style.figure()
    ax.plot([1, 2], **style.get_style(f"{name}!").as_line())
    style.legend(ax)
    texts = [
        text.strip() for text in ElementTree.fromstring(style.render_figure(fig, "svg")).itertext()
    ]
    assert "".join(char if char.isprintable() else " " for char in f"{name}!").strip() in texts


def test_a_long_name_keeps_both_ends():
    short = style.escape_label("start" + "x" * 500 + "end", 20)
    assert (len(short), short[:5], short[-3:]) == (20, "start", "end")


def test_the_users_settings_neither_change_a_figure_nor_are_changed():
    def draw():
        fig, ax = style.figure()
        ax.plot([1, 2], **style.get_style("amp").as_line())
        style.legend(fig)
        return style.render_figure(fig)

    usual = draw()
    with matplotlib.rc_context({"axes.facecolor": "black", "font.size": 30, "savefig.dpi": 10}):
        before = matplotlib.rcParams.copy()
        assert draw() == usual
        assert matplotlib.rcParams.copy() == before
