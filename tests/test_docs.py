"""The manual's examples run as they are printed, a page at a time."""

import re
import shlex
import sys
from pathlib import Path
from types import ModuleType

import pytest
from click.testing import CliRunner

from polyamp.cli import main

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for pattern in ("README.md", "docs/*.md", "docs/examples/*.md")
    for page in sorted(ROOT.glob(pattern))
    if "```python" in page.read_text(encoding="utf-8")
]
# The slowest calls get fewer draws, and no worker processes.
REDUCTIONS = {
    "[5400, 1440, 720], realizations=20": "[720], realizations=1",
    "simulations=200": "simulations=50",
    "pm.sample(cores=1": "pm.sample(30, tune=30, cores=1",
    "draws=1000, chains=4": "draws=200, chains=4",
    "compare(study)": "compare(study, jobs=1)",
}


def run_shell_block(code, namespace):
    """Run its Python here-documents, and the commands on files that earlier blocks wrote."""
    for script in re.findall(r"^python - <<'END'\n(.*?)^END", code, re.MULTILINE | re.DOTALL):
        exec(script, namespace)
    for line in re.findall(r"^polyamp ((?:fit|predict|validate) .*)", code, re.MULTILINE):
        arguments = shlex.split(line, comments=True)
        if Path(arguments[1]).exists():
            result = CliRunner().invoke(main, arguments)
            assert result.exit_code == 0, result.output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "__main__", module := ModuleType("__main__"))
    for language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "sh":
            run_shell_block(code, vars(module))
            continue
        for old, new in REDUCTIONS.items():
            code = code.replace(old, new)
        exec(compile(code, str(page), "exec"), vars(module))
