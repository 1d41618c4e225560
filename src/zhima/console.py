"""Notes, warnings and progress. All go to stderr; the `zhima` logger's level silences them."""

import logging
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from zhima.errors.wording import worded

_SECONDS_TO_FIRST_LINE, _SECONDS_BETWEEN_LINES = 2, 30


def is_rank_zero() -> bool:
    """True in a single process, or in the first that torchrun starts. Only that one prints."""
    return os.environ.get("RANK", "0") == "0" or "WORLD_SIZE" not in os.environ


class _Stderr(logging.Handler):
    # sys.stderr is looked up each time, because a progress bar or a notebook swaps it.
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


def _reword(record: logging.LogRecord) -> bool:
    record.msg, record.args = worded(record.getMessage()), ()
    return True


_log = logging.getLogger("zhima")
_log.addFilter(_reword)  # on the logger, so that the user's own handlers get the same words
_log.addHandler(_Stderr())
_log.propagate = False
if _log.level == logging.NOTSET:
    _log.setLevel(logging.INFO)

note = _log.info
warn = _log.warning


@contextmanager
def rank_zero_only() -> Iterator[None]:
    """Silence all but rank zero, while they do the same work."""
    level = _log.level
    _log.setLevel(level if is_rank_zero() else logging.ERROR)
    try:
        yield
    finally:
        _log.setLevel(level)


@contextmanager
def only_new_warnings(said: set[str]) -> Iterator[None]:
    """Drop the notes, and the warnings that are in `said`. Others are added to it."""

    def is_new(record: logging.LogRecord) -> bool:
        if new := record.levelno >= logging.WARNING and record.getMessage() not in said:
            said.add(record.getMessage())
        return new

    _log.addFilter(is_new)
    try:
        yield
    finally:
        _log.removeFilter(is_new)


@contextmanager
def without_progress() -> Iterator[None]:
    """Show no notes and no progress bars."""
    level = _log.level
    _log.setLevel(max(level, logging.WARNING))
    try:
        yield
    finally:
        _log.setLevel(level)


def listed(items: Iterable[object], most: int = 5) -> str:
    """Join items as in 'a, b, c and 7 more'.

    One that looks like a flag is quoted, so that it is not taken for one.
    """
    names = [repr(x) if re.match(r"""(?!['"])(.*[\s(])?--[a-z]""", x) else x for x in map(str, items)]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


@contextmanager
def progress(title: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share done. A terminal gets a bar, and a log an occasional line."""
    if sys.stderr.isatty() and _log.isEnabledFor(logging.INFO):
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(title, total=1)
            yield lambda share: bar.update(task, completed=share)
        return

    first: tuple[float, float] | None = None
    printed = time.monotonic() - _SECONDS_BETWEEN_LINES + _SECONDS_TO_FIRST_LINE

    def update(share: float) -> None:
        nonlocal first, printed
        now = time.monotonic()
        first = first or (now, share)
        if now - printed >= _SECONDS_BETWEEN_LINES and share > first[1]:
            left = round((now - first[0]) * max(1 - share, 0) / (share - first[1]))
            note(f"{title}: {share:.0%}, {left // 60}:{left % 60:02} left")
            printed = now

    yield update
