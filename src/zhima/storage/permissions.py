"""Keeping a file that quotes the user's rows no more readable than the files that they came from."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class Audience:
    """Who, besides the owner, may read some files. The umask narrows it further for a new file."""

    everyone: bool = True
    group: int | None = None  # the one group that may, where not everyone may

    @classmethod
    def of(cls, sources: Iterable[str | PathLike[str]]) -> Self:
        """Find who may read all of these files and folders. "-" is standard input.

        What is not on disk, such as a pipe, sets no limit.
        """
        private = [x for x in _statuses(sources) if not x.st_mode & stat.S_IROTH]
        groups = {x.st_gid if x.st_mode & stat.S_IRGRP else None for x in private}
        return cls(everyone=not private, group=groups.pop() if len(groups) == 1 else None)

    def create(self, path: Path) -> None:
        """Make an empty file, in place of any that is there. Opening it to write keeps its mode."""
        path.unlink(missing_ok=True)  # whoever has the old file open could read on after a chmod
        path.touch(0o666 & self._mask(_group_of_new_files(path.parent)), exist_ok=False)

    def mkdir(self, folder: Path) -> None:
        """Make a folder, or restrict the one that is there. Missing parents get the usual mode."""
        folder.parent.mkdir(parents=True, exist_ok=True)
        folder.mkdir(0o777 & self._mask(_group_of_new_files(folder.parent)), exist_ok=True)
        self.restrict(folder)

    @contextmanager
    def keeping(self, folder: Path) -> Iterator[None]:
        """Restrict a folder before anything is written in it, and then each file that was written."""
        if self.everyone:
            yield
            return
        self.mkdir(folder)
        try:
            yield
        finally:
            self.restrict(folder)
            with suppress(OSError):  # it stays only if something was written
                folder.rmdir()

    def restrict(self, path: Path) -> None:
        """Take away anyone else's access to a file, or to a folder and all that is in it."""
        if self.everyone:
            return
        for entry in (path, *(x for x in path.rglob("*") if not x.is_symlink())):
            # It may be gone or another user's, and some file systems have no modes.
            with suppress(OSError):
                status = entry.stat()
                entry.chmod(stat.S_IMODE(status.st_mode) & self._mask(status.st_gid))

    def _mask(self, group: int) -> int:
        """Return the mode bits that a file of this group may keep."""
        if self.everyone:
            return 0o7777
        return 0o7770 if group == self.group else 0o7700


EVERYONE = Audience()


def _statuses(sources: Iterable[str | PathLike[str]]) -> Iterator[os.stat_result]:
    for source in sources:
        path = Path(source).expanduser()
        for entry in (path, *(path.rglob("*") if path.is_dir() else ())):
            with suppress(OSError):  # the reader explains a missing file
                status = os.fstat(0) if source == "-" else entry.stat()
                if stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode):
                    yield status


def _group_of_new_files(folder: Path) -> int:
    status = folder.stat()
    if sys.platform == "linux" and not status.st_mode & stat.S_ISGID:
        return os.getegid()
    return status.st_gid
