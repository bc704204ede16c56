"""Errors, warnings and notes as single lines on standard error, and signal handling."""

import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from polyamp.errors import DivergenceError
from polyamp.io.files import remove_partial_files

_EXTRAS = {"abess": "benchmark", "dask": "dask", "distributed": "dask", "marimo": "lessons"}


class PlainGroup(click.Group):
    """A group whose commands end an expected error with one line and no traceback."""

    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        if isinstance(sys.stdout, io.TextIOWrapper):  # escape what the console's encoding lacks
            sys.stdout.reconfigure(errors="backslashreplace")
        with _report_errors():
            return super().make_context(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        with _report_errors(), _handle_sigterm(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _print_message("Warning", message)
            result = super().invoke(ctx)
            sys.stdout.flush()  # a full disk or a closed pipe shows here, and not at exit
            return result


def show_notes(notes: Iterable[str]) -> None:
    """Print each note as a line on standard error."""
    for note in notes:
        _print_message("Note", note)


def _print_message(label: str, message: object) -> None:
    text = " ".join(line.strip() for line in str(message).splitlines() if line.strip())
    click.echo(f"{label}: {text}", err=True)


@contextmanager
def _handle_sigterm() -> Iterator[None]:
    """Remove partial files before SIGTERM ends the process. Libraries could catch an exception."""

    def terminate_process(*_: object) -> None:
        remove_partial_files()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, terminate_process)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextmanager
def _report_errors() -> Iterator[None]:
    status = 1
    try:
        yield
        return
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.UsageError as error:
        hint = f" See '{error.ctx.command_path} --help'." if error.ctx else ""
        message, status = error.format_message() + hint, error.exit_code
    except BrokenPipeError:
        # The reader closed the pipe, as with `| head`. Python flushes once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except KeyboardInterrupt:
        message, status = "Interrupted.", 130
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        message = str(error)
        if package in _EXTRAS:
            message = f"This needs {package}: pip install 'polyamp[{_EXTRAS[package]}]'."
    except OSError as error:
        prefix = f"{error.filename}: " if error.filename else ""
        message = f"{prefix}{error.strerror}." if error.strerror else str(error)
    except MemoryError as error:
        message = f"Out of memory. {error}"
    except (ValueError, ImportError, DivergenceError) as error:
        message = str(error)
    _print_message("Error", message)
    sys.exit(status)
