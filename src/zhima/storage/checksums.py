"""Telling that a stored file has not changed."""

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path

from xxhash import xxh3_64

from zhima.errors import ModelError


def checksum(path: Path) -> str:
    """Hash a file with XXH3, which runs at the speed of memory, so every load can afford it."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxh3_64).hexdigest()


def verify(checksums: Mapping[str, str], find: Callable[[str], Path | None]) -> None:
    """Raise if a file does not match its checksum. A missing file is left for its reader to report."""
    for name, stored in checksums.items():
        try:
            if (path := find(name)) and checksum(path) != stored:
                raise ModelError(f"{path} is truncated or damaged: it has changed since it was saved.")
        except OSError as error:
            raise ModelError(f"{error.filename} cannot be read: {error.strerror}.") from None
