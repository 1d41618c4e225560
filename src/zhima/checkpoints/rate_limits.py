"""Handling the hub's HTTP 429, "too many requests". Its client would wait silently for many minutes."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from zhima.console import note

Result = TypeVar("Result")

_PAUSES = 2, 5  # seconds before each further try, unless the hub says how long
_LONGEST_PAUSE = 15


class RateLimited(Exception):
    """The hub answered 429. `seconds` is the wait that it asks for, if it says."""

    def __init__(self, seconds: int | None) -> None:
        self.seconds = seconds


def retry_on_429(request: Callable[[], Result], wait: bool = True) -> Result:
    """Make a request with the hub's client, retrying after a short rate limit.

    Each wait is announced. A long limit raises `RateLimited`.
    """
    with _raising_at_429():
        for usual in _PAUSES if wait else ():
            try:
                return request()
            except RateLimited as limit:
                if (pause := limit.seconds or usual) > _LONGEST_PAUSE:
                    raise
                note(f"The hub is limiting requests (HTTP 429). Trying again in {pause} s.")
                time.sleep(pause)
        return request()


@contextmanager
def _raising_at_429() -> Iterator[None]:
    from huggingface_hub import get_session

    thread = threading.get_ident()  # the session is shared with any other user of the client

    def check(response: Any) -> None:
        if response.status_code == 429 and threading.get_ident() == thread:
            raise RateLimited(_seconds_asked(response.headers))

    hooks = get_session().event_hooks["response"]
    hooks.append(check)
    try:
        yield
    finally:
        hooks.remove(check)


def _seconds_asked(headers: Any) -> int | None:
    """Read the wait from `Retry-After: 55`, or the hub's own `RateLimit: "api";r=0;t=55`."""
    found = re.fullmatch(r"(\d+)", headers.get("Retry-After", "")) or re.search(
        r"\br=0;\s*t=(\d+)", headers.get("RateLimit", "")
    )
    return int(found[1]) if found else None
