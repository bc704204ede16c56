"""Ctrl-C and SIGTERM that no library can swallow."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any


class _Interrupt(BaseException):
    """Replaces a signal handler's exception while other libraries' code runs."""


@contextmanager
def propagate_interrupts() -> Iterator[None]:
    """Re-raise at the end of the block what the SIGINT or SIGTERM handler raised inside it.

    PyMC catches KeyboardInterrupt and returns the draws so far, and Numba turns it into a
    SystemError. Either would be cached as the result of a run.
    """
    handlers: dict[int, Any] = {}
    raised: list[BaseException] = []

    def handle_signal(number: int, frame: FrameType | None) -> None:
        try:
            handlers[number](number, frame)
        except BaseException as error:
            raised.append(error)
            raise _Interrupt from None

    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if callable(signal.getsignal(number)):
                handlers[number] = signal.signal(number, handle_signal)
    try:
        yield
    finally:
        for handled, handler in handlers.items():
            signal.signal(handled, handler)
        if raised:
            raise raised[0] from None
