"""Where things that are made from a corpus are kept, so that each is made once."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from zhima.data.folder import flush
from zhima.errors import DataError


def entry(*identity: object) -> Path:
    """The folder for whatever follows from these values."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "zhima"
    root = Path(os.environ.get("ZHIMA_CACHE") or base).expanduser()
    return root / hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Other processes that want the same entry wait, and then find it made."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            yield
    except OSError as error:
        raise DataError(
            f"Cannot write to the cache in {folder.parent}: {error.strerror or error}. "
            "Make room there, or set ZHIMA_CACHE to another folder."
        ) from None


def make(folder: Path, write: Callable[[Path], Path]) -> Path:
    """`write` fills a folder and returns the name that it is to have once it is whole."""
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    try:
        whole = write(partial)
        flush(partial)
        shutil.rmtree(whole, ignore_errors=True)
        return partial.rename(whole)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
