import errno
import signal
import subprocess
import sys
import warnings

import click
import pytest
from click.testing import CliRunner

from polyamp import DivergenceError, __version__
from polyamp.cli import main
from polyamp.cli.messages import PlainGroup


def run_command(callback, **options):
    group = PlainGroup(commands=[click.Command("go", callback=callback)])
    return CliRunner(**options).invoke(group, ["go"], catch_exceptions=False)


@pytest.mark.parametrize(
    ("error", "line", "status"),
    [
        (ValueError("Two\n  lines."), "Two lines.", 1),
        (DivergenceError("It diverged."), "It diverged.", 1),
        (OSError(errno.ENOSPC, "No space left", "out.csv"), "out.csv: No space left.", 1),
        (MemoryError("8 TiB."), "Out of memory. 8 TiB.", 1),
        (
            ModuleNotFoundError(name="dask.array"),
            "This needs dask: pip install 'polyamp[dask]'.",
            1,
        ),
        (KeyboardInterrupt(), "Interrupted.", 130),
    ],
)
def test_an_expected_error_is_one_line(error, line, status):
    def raise_error():
        raise error

    result = run_command(raise_error)
    assert (result.stderr, result.stdout, result.exit_code) == (f"Error: {line}\n", "", status)


def test_a_bug_keeps_its_traceback():
    with pytest.raises(ZeroDivisionError):
        run_command(lambda: 1 / 0)


@pytest.mark.filterwarnings("default")
def test_a_warning_is_one_line():
    result = run_command(lambda: warnings.warn("Mind\nthis.", stacklevel=1))
    assert (result.stderr, result.exit_code) == ("Warning: Mind this.\n", 0)


def test_a_name_that_the_terminal_lacks_is_escaped():
    assert run_command(lambda: click.echo("größe м"), charset="latin-1").stdout == "größe \\u043c\n"


def test_version():
    assert CliRunner().invoke(main, ["--version"]).stdout == f"polyamp {__version__}\n"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "polyamp", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    for name in ("fit", "predict", "compare", "reproduce", "lesson"):
        assert f"\n  {name} " in result.stdout
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "pandas", "pyarrow", "pydantic"}


@pytest.mark.skipif(sys.platform == "win32", reason="SIGTERM has no handler on Windows")
def test_sigterm_removes_partial_files(tmp_path):
    script = """
import signal
from polyamp.cli import main
from polyamp.io.files import write_atomically

@main.command("write")
def write_file():
    with write_atomically("out.nc") as path:
        path.write_text("new")
        signal.raise_signal(signal.SIGTERM)

main(["write"])
"""
    (tmp_path / "out.nc").write_text("old")
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path)
    assert result.returncode == -signal.SIGTERM
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.nc": "old"}
