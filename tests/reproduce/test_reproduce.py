import re
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from polyamp.cli import main
from polyamp.reproduce import PAGES

MODELS = Path(__file__).parents[2] / "models"


def run_command(*arguments):
    return CliRunner().invoke(main, ["reproduce", "--jobs", "1", *map(str, arguments)])


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    shutil.copytree(MODELS, tmp_path / "models")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def read_text(path):
    return " ".join(path.read_text(encoding="utf-8").split())


def test_quick_mode_builds_every_page_and_leaves_the_reports_alone(checkout):
    result = run_command("--quick")
    assert result.exit_code == 0, result.output
    assert not (checkout / "reports").exists()
    output_directory = checkout / "polyamp-results" / "quick-reports"
    pages = {name: read_text(output_directory / f"{name}.md") for name in (*PAGES, "README")}
    for name in PAGES:
        assert f"({name}.md)" in pages["README"]
        assert "quick run" in pages[name]
        assert "| --: |" in pages[name] or "| :-- |" in pages[name]
        assert not re.search(r"\bnan\b|xarray", pages[name])
    everything = " ".join(pages.values())
    figures = set(re.findall(r"\((figures/.*?)\)", everything))
    assert figures == {f"figures/{path.name}" for path in (output_directory / "figures").iterdir()}
    assert all(path.stat().st_size < 100_000 for path in (output_directory / "figures").iterdir())
    studies = {path.name for path in MODELS.glob("*.toml")} - {"bayesian.toml"}
    assert set(re.findall(r"models/(\w+\.toml)", everything)) == studies
    assert "to within 0.1 | 2 of 2 | yes |" in pages["table1"]


def test_a_disagreement_is_said_and_the_index_keeps_other_pages(checkout, monkeypatch):
    from polyamp.reproduce.paper import TABLE_1

    monkeypatch.setitem(TABLE_1, (1000, 10), (67, 6.0, 4.39))
    (checkout / "models" / "table1.toml").write_text("sizes = [[1000, 10], [50, 3]]\nmatrices = 3")
    (checkout / "reports").mkdir()
    (checkout / "reports" / "other.md").write_text("# Another\n\nIts gist.\n\nMore.")
    assert run_command("table1").exit_code == 0
    page, index = (read_text(checkout / "reports" / name) for name in ("table1.md", "README.md"))
    assert "to within 0.1 | 0 of 1 | no |" in index
    assert "prints L = 67, not 66" in page
    assert index.endswith("[Another](other.md) Its gist.")


def test_a_second_run_fits_nothing_and_writes_the_same_bytes(checkout, monkeypatch):
    def build_and_read():
        assert run_command("outliers", "--quick", "--out", "pages").exit_code == 0
        return {path: path.read_bytes() for path in (checkout / "pages").rglob("*.[mp]*")}

    first = build_and_read()
    monkeypatch.delattr("polyamp.estimators.AMPRegressor.fit")
    assert build_and_read() == first
    assert (checkout / "pages" / ".cells" / ".gitignore").read_text() == "*\n"


def test_no_claim_rests_on_an_average_that_left_out_a_failed_run():
    from polyamp import Study, compare
    from polyamp.reproduce import tables

    study = Study(n_features=3, n_samples=40, estimators=["oracle", "ridge"], realizations=2)
    results = compare(study, jobs=1, progress=False)
    ratio = tables.compute_ratio(results, "oracle", "ridge")
    assert tables.tabulate_claims({"claim": ratio < 99}).rows == [["claim", "1 of 1", "yes"]]
    results["status"][0, 0], results["function_mse"][0, 0] = "diverged", float("nan")
    ratio = tables.compute_ratio(results, "oracle", "ridge")
    assert tables.tabulate_claims({"claim": ratio < 99}).rows == [["claim", "0 of 1", "no"]]
    table, setup = tables.present_results(results, {"ratio": ratio})
    assert table.rows[0][1].endswith("(1 failed)")
    assert table.rows[-1] == ["ratio", "–"]
    assert "Oracle, 1 of 2 diverged" in setup.text


@pytest.mark.parametrize(
    ("arguments", "content", "expected"),
    [
        (["--models", "nowhere"], "", "run this in a checkout"),
        (["table3"], "", "table3"),
        (["table1"], "sizes = [[9, 2]]\nmatrixes = 2\nmatrices = 2", "Did you mean 'matrices'?"),
        (["table1"], "sizes = [", "table1.toml"),
    ],
)
def test_bad_input_is_named(checkout, arguments, content, expected):
    (checkout / "models" / "table1.toml").write_text(content)
    result = run_command(*arguments)
    assert result.exit_code != 0
    assert expected in result.output
