"""The cache of things that are made from a corpus, so that each is made once.

An entry follows from its identity alone, so any that is removed can be made again, to the byte.
"""

import hashlib
import json
import os
import shutil
import uuid
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from pydantic import NonNegativeFloat, TypeAdapter

from zhima.console import warn
from zhima.errors import DataError, ModelError, SettingsError
from zhima.storage.files import flush
from zhima.storage.json_files import read_json
from zhima.storage.permissions import Audience

_CHECKSUMS = "checksums.json"
_GIGABYTES = 20
_NAME = "[0-9a-f]" * 32


def entry(*identity: object) -> Path:
    """Return the folder of the cache entry that these values identify."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "zhima"
    root = Path(os.environ.get("ZHIMA_CACHE") or base).expanduser()
    return root / hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]


@contextmanager
def locked(folder: Path, audience: Audience) -> Iterator[None]:
    """Lock an entry, so that other processes wait and then find it made. A damaged one is removed.

    Only the `audience` may read it afterwards, even if its source was open to all when it was made.
    """
    limit = _limit()
    with writing_to(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if _is_damaged(folder):
                warn(f"{folder} in the cache is damaged, so it is made again.")
                shutil.rmtree(folder)
            yield
            audience.restrict(folder)
            _touch(folder)
            _evict(folder.parent, limit)


def reserve(folder: Path, user: object) -> None:
    """Protect an entry from eviction by any process while `user` lives. Call this while `locked`."""
    lock = FileLock(folder.with_suffix(f".{uuid.uuid4().hex}.use"), thread_local=False)
    lock.acquire()

    def release() -> None:
        _touch(folder)
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()

    weakref.finalize(user, release)


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Explain a failure to write an entry."""
    try:
        yield
    except OSError as error:
        raise DataError(
            f"Cannot write to the cache in {folder.parent}: {error.strerror or error}. "
            "Make room there, or set ZHIMA_CACHE to another folder."
        ) from None


def make(folder: Path, audience: Audience, write: Callable[[Path], Path]) -> Path:
    """Make an entry. `write` fills a folder, and returns the name that it is to have once it is whole."""
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    audience.mkdir(partial)
    try:
        whole = write(partial)
        sums = {path.name: _checksum(path) for path in partial.iterdir()}
        (partial / _CHECKSUMS).write_text(json.dumps(sums), encoding="utf-8")
        audience.restrict(partial)
        flush(partial)
        shutil.rmtree(whole, ignore_errors=True)
        return partial.rename(whole)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _limit() -> float:
    """Return the cache's size limit, in bytes."""
    given = os.environ.get("ZHIMA_CACHE_GB") or _GIGABYTES
    try:
        return 1e9 * TypeAdapter[float](NonNegativeFloat).validate_python(given)
    except ValueError:
        raise SettingsError(f"ZHIMA_CACHE_GB is a number of gigabytes, such as 50, not '{given}'.") from None


def _touch(folder: Path) -> None:
    with suppress(OSError):
        os.utime(folder)


def _evict(root: Path, limit: float) -> None:
    """Remove the entries that were used longest ago, until the rest fit. The folder may hold other things."""
    whole = {path.parent for name in (_CHECKSUMS, "corpus.json") for path in root.glob(f"{_NAME}/{name}")}
    entries = []
    for folder in (*whole, *root.glob(f"{_NAME}.partial")):
        with suppress(OSError):  # another process has just removed it
            entries.append(
                (folder.stat().st_mtime_ns, folder, sum(x.stat().st_size for x in folder.iterdir()))
            )
    total = sum(size for *_, size in entries)
    for _, folder, size in sorted(entries):
        if total <= limit:
            break
        with suppress(OSError):  # filelock's Timeout is one
            _remove_unless_used(folder)
            total -= size


def _remove_unless_used(folder: Path) -> None:
    with FileLock(lock := folder.with_suffix(".lock"), timeout=0):
        for use in folder.parent.glob(f"{folder.stem}.*.use"):
            with FileLock(use, timeout=0):
                pass  # its process was killed
            use.unlink(missing_ok=True)
        shutil.rmtree(folder)
        with suppress(OSError):
            lock.unlink()


def _is_damaged(folder: Path) -> bool:
    if not (folder / _CHECKSUMS).exists():  # there is no entry, or it is from before there were checksums
        return False
    try:
        return any(_checksum(folder / name) != crc for name, crc in read_json(folder / _CHECKSUMS).items())
    except (OSError, ModelError):
        return True


def _checksum(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            crc = zlib.crc32(block, crc)
    return crc
