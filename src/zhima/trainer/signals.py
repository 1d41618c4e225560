"""Turning Ctrl-C and SIGTERM into a request to stop at the next safe point."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from zhima.errors import Interrupted


@dataclass
class Stop:
    """A request to stop. `signal` is None until one arrives."""

    signal: int | None = None

    def raise_if_requested(self) -> None:
        """End the run if it was asked to stop."""
        if self.signal:
            raise Interrupted("Stopped before the first step, with nothing to save.", self.signal)


@contextmanager
def stopping() -> Iterator[Stop]:
    """Within this, SIGINT and SIGTERM only set the yielded `Stop`.

    A second Ctrl-C stops at once. Schedulers repeat SIGTERM, so a second one of those does not.
    """
    stop = Stop()

    def handle(number: int, frame: object) -> None:
        if stop.signal == number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.signal = number

    # Only the main thread may handle signals.
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
