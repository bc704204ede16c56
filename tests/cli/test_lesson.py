import signal
import socket
import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path

import marimo.__main__
import pytest
from click.testing import CliRunner

from polyamp.cli import main
from polyamp.lessons import LESSONS
from polyamp.lessons.notebook import format_notebook


@pytest.fixture
def served(monkeypatch, tmp_path):
    """Stands in for marimo, which saves over its file. Holds the arguments and what it found."""
    calls = []

    def edit(arguments, **_):
        path = Path(arguments[1])
        calls.append((arguments, path.read_text(encoding="utf-8")))
        path.write_text("my own work")

    monkeypatch.setattr(marimo.__main__, "main", edit)
    monkeypatch.setenv("MARIMO_SERVER_SKIP_UPDATE_CHECK", "1")
    monkeypatch.chdir(tmp_path)
    return calls


def lesson(*arguments):
    return CliRunner().invoke(main, ["lesson", *arguments])


def test_lists_the_lessons_without_marimo(monkeypatch):
    monkeypatch.setitem(sys.modules, "marimo.__main__", None)
    result = lesson()
    assert result.exit_code == 0
    assert all(name in result.stdout and title in result.stdout for name, title in LESSONS.items())


def test_says_how_to_install_marimo(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "marimo.__main__", None)
    monkeypatch.chdir(tmp_path)
    result = lesson("shrinkage", "--edit")
    assert result.exit_code == 1
    assert "polyamp[lessons]" in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("arguments", [["nonsense"], ["6"], ["--edit"]])
def test_a_wrong_or_missing_name_gets_the_right_ones(arguments):
    result = lesson(*arguments)
    assert result.exit_code == 2
    assert all(name in result.stderr for name in LESSONS)


def test_serves_a_passing_copy_on_loopback(served, tmp_path):
    source = format_notebook("shrinkage")
    assert lesson("1").exit_code == 0
    ((arguments, found),) = served
    assert arguments[0] == "run"
    assert arguments[arguments.index("--host") + 1] == "127.0.0.1"
    assert found == source
    assert not Path(arguments[1]).exists()
    assert not list(tmp_path.iterdir())


def test_edits_are_kept_and_reopened(served):
    source = format_notebook("shrinkage")
    for _ in range(2):
        assert lesson("shrinkage", "--edit").exit_code == 0
    assert [found for _, found in served] == [source, "my own work"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["pages", "--edit"], "--edit"), (["file"], "is a file"), ([""], "needs a directory")],
)
def test_export_refuses_invalid_arguments_before_writing(arguments, message, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    result = lesson("--export", *arguments)
    assert result.exit_code == 2
    assert message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_real_server_answers_and_stops_on_ctrl_c(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "polyamp", "lesson", "1", "--no-browser", "--port", str(port)]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.DEVNULL) as server:
        try:
            page = b""
            while not page and server.poll() is None:
                connection = HTTPConnection("127.0.0.1", port, timeout=60)
                try:
                    connection.request("GET", "/")
                    page = connection.getresponse().read()
                except ConnectionRefusedError:
                    time.sleep(0.1)
                finally:
                    connection.close()
            assert b"One coefficient" in page
            server.send_signal(signal.SIGINT)
            assert server.wait(60) == 0
        finally:
            server.kill()
