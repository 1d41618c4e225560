"""Writing the file of labels so that a crash or a full disk cannot damage it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from zhima.errors import SettingsError, ZhimaError
from zhima.storage.permissions import Audience
from zhima.workflows.labelling.label_file import LabelledText, encode_line, read_label_file
from zhima.workflows.labelling.matching import TextKey


class NotSaved(ZhimaError):
    """A change did not reach the disk. The file is as it was."""


class LabelStore:
    """The file of labels, and its `rows`, which always match the disk.

    A new text is appended, and any other change replaces the file.
    """

    def __init__(self, path: Path, task: str, audience: Audience) -> None:
        self.path, self.task, self.audience = path, task, audience
        self.rows: dict[TextKey, LabelledText] = {}
        self._stamp: tuple[int, ...] | None = None
        self._appendable = False

    def refresh(self) -> bool:
        """Read the file again if another program has changed it, and return whether it did.

        If the file is gone, the next save restores it.
        """
        if (stamp := self._stamp_on_disk()) == self._stamp:
            return False
        self._appendable = False
        if stamp:
            task, rows = read_label_file(self.path)
            if task not in (None, self.task):
                raise NotSaved(f"{self.path} has labels for {task}, and the task is {self.task}.")
            self.rows = rows
        self._stamp = stamp
        return bool(stamp)

    def save(self, changes: Mapping[TextKey, LabelledText | None]) -> None:
        """Set these rows, and remove those that are None. A newly labelled text moves to the end."""
        rows = dict(self.rows)
        for key, row in changes.items():
            if row is None or (key in rows and rows[key].label is None and row.label is not None):
                rows.pop(key, None)
            if row is not None:
                rows[key] = replace(row, line=encode_line(self.task, row))
        try:
            if self._appendable and len(changes) == 1 and len(rows) > len(self.rows):
                self._append(rows[next(iter(changes))].line + b"\n")
            else:
                self._replace(b"".join(row.line + b"\n" for row in rows.values()))
        except OSError as error:
            self._appendable = False
            raise NotSaved(f"Cannot write {self.path}: {error.strerror}.") from None
        self.rows, self._stamp, self._appendable = rows, self._stamp_on_disk(), True

    def _append(self, line: bytes) -> None:
        size = self.path.stat().st_size
        try:
            _write(self.path, line)
        except OSError:
            os.truncate(self.path, size)
            raise

    def _replace(self, content: bytes) -> None:
        partial = self.path.with_name(f".{self.path.name}.partial")
        try:
            (Audience.of([self.path]) if self.audience.everyone else self.audience).create(partial)
            _write(partial, content)
            partial.replace(self.path)
        finally:
            partial.unlink(missing_ok=True)
        with suppress(OSError):  # so that the new name outlasts a power cut; Windows cannot open a folder
            folder = os.open(self.path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def _stamp_on_disk(self) -> tuple[int, ...] | None:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns


def _write(path: Path, content: bytes) -> None:
    with path.open("ab") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def only_writer(path: Path) -> Iterator[None]:
    """Hold a lock that keeps any other `zhima label` from writing to `path`."""
    lock = FileLock(path.with_name(f".{path.name}.lock"), timeout=0)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise SettingsError(
            f"Another `zhima label` is writing to {path}. Use its page, stop it, or choose another --out."
        ) from None
    except OSError as error:
        raise SettingsError(f"Cannot write {path}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()
