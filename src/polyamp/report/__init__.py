"""Figures and the HTML page, made from saved results alone."""

from typing import Any

__all__ = ["write_report"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the lessons get ``style`` without xarray.
    if name == "write_report":
        from polyamp.report.page import write_report

        return write_report
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
