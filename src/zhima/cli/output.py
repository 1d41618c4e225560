"""The file that `--out` names. Rows gather in a journal of JSON Lines, from which a killed job goes on."""

import hashlib
import json
import math
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from filelock import FileLock, Timeout

from zhima.console import note, warn
from zhima.data.examples import Entry
from zhima.data.spreadsheets import SUFFIXES, write_table
from zhima.data.table import JsonNumber
from zhima.errors import DataError, SettingsError

PREDICTION_VERSION = 1
_AFRESH = "To start again, leave out --resume."


def json_line(record: Mapping[str, Any]) -> str:
    line = json.dumps(record, ensure_ascii=False, default=vars)
    return line.encode(errors="replace").decode() + "\n"  # a broken row may hold bytes that are no character


def identity(model: str) -> str:
    """Changes if the model does, without a pass over its weights."""
    kinds = ".json", ".safetensors", ".onnx", ".data", ".bin"
    files = sorted(
        x for x in Path(model).expanduser().glob("*") if x.suffix in kinds and ".partial" not in x.name
    )
    digest = hashlib.sha256(b"" if files else model.encode())
    for path in files:
        with path.open("rb") as file:
            for part in range(16):
                file.seek(path.stat().st_size * part // 16)
                digest.update(file.read(1 << 16))
    return digest.hexdigest()


@dataclass
class Tally:
    rows: int = 0
    errors: int = 0
    first_error: str = ""

    def add(self, result: Mapping[str, Any]) -> None:
        self.rows += 1
        if "error" in result:
            self.errors += 1
            self.first_error = self.first_error or str(result["error"])


class Output:
    """`keys` are those of a result. `job` is all that the results depend on but the rows."""

    def __init__(self, out: Path, keys: Sequence[str], job: Mapping[str, Any]) -> None:
        self.out, self.keys, self.job = out, (*keys, "error"), {"format_version": PREDICTION_VERSION, **job}
        self.journal, self.about, self.lock, self.table = (
            out.with_name(f"{out.name}.partial{end}") for end in ("", ".json", ".lock", ".table")
        )

    def own(self, entry: Entry) -> dict[str, Any]:
        """The user's columns. One with the name of a result's key gives way."""
        kept = {}
        for name, cell in entry.cells.items():
            free = name = str(name)
            while free in self.keys or free in kept or (free != name and free in entry.cells):
                free = f"input_{free}"
            kept[free] = _plain(cell)
        return kept

    @contextmanager
    def writing(self, entries: Iterator[Entry], resume: bool, tally: Tally) -> Iterator[IO[str]]:
        """Takes from `entries` those that are done. The file gets its name only when it is whole."""
        try:
            if self.out.exists() and not self.out.is_file():  # such as a pipe
                with self.out.open("w", encoding="utf-8", newline="\n") as file:
                    yield file
                return
            self.out.parent.mkdir(parents=True, exist_ok=True)
            with self._locked():
                going_on = resume and self.journal.exists()
                if going_on:
                    self._pass_over(entries, tally)
                else:
                    self._begin()
                with self.journal.open("a" if going_on else "w", encoding="utf-8", newline="\n") as file:
                    yield file
                self._finish()
            note(f"Saved {self.out}.")
        except KeyboardInterrupt:
            note(f"The rows so far are in {self.journal}.{self._going_on()}")
            raise
        except OSError as error:
            raise DataError(f"Cannot write {self.out}: {error.strerror}.{self._going_on()}") from None

    def _going_on(self) -> str:
        return " To go on, add --resume." if "model" in self.job and self.journal.is_file() else ""

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            held = FileLock(self.lock).acquire(timeout=0)
        except Timeout:
            raise SettingsError(
                f"Another job is writing {self.out}. Wait, or choose another --out."
            ) from None
        try:
            with held:
                yield
        finally:
            if not (self.journal.is_file() and self.journal.stat().st_size):
                self.journal.unlink(missing_ok=True)
                self.about.unlink(missing_ok=True)
            self.table.unlink(missing_ok=True)
            with suppress(OSError):
                self.lock.unlink()

    def _begin(self) -> None:
        if self.journal.exists():
            warn(f"Starting again, in place of the unfinished {self.journal}.")
            self.journal.unlink()
        self.about.write_text(json.dumps(self.job), encoding="utf-8")

    def _pass_over(self, entries: Iterator[Entry], tally: Tally) -> None:
        try:
            before = dict(json.loads(self.about.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            raise SettingsError(f"{self.about} is missing or damaged. {_AFRESH}") from None
        if changed := [key for key, x in json.loads(json.dumps(self.job)).items() if before.get(key) != x]:
            raise SettingsError(f"{self.journal} was begun with another {changed[0]}. {_AFRESH}")
        size = 0
        with self.journal.open("r+b") as file:
            for record, length in _whole_records(file):
                entry, own = next(entries, None), {k: x for k, x in record.items() if k not in self.keys}
                if entry is None or json_line(self.own(entry)) != json_line(own):
                    raise DataError(
                        f"Row {tally.rows + 1:,} has changed since {self.journal} was begun. {_AFRESH}"
                    )
                tally.add(record)
                size += length
            file.truncate(size)
        note(f"Going on after row {tally.rows:,}.")

    def _finish(self) -> None:
        done, suffix = self.journal, self.out.suffix.lower()
        if suffix in SUFFIXES:
            seen = dict.fromkeys(name for record in self._records() for name in record)
            names = [*(x for x in seen if x not in self.keys), *(x for x in self.keys if x in seen)]
            write_table(done := self.table, suffix, names, self._records())
        if self.out.is_symlink():  # the link stays, and what it names may be on another disk
            shutil.move(done, self.out.resolve())
        else:
            done.replace(self.out)
        self.journal.unlink(missing_ok=True)

    def _records(self) -> Iterator[dict[str, Any]]:
        with self.journal.open("rb") as file:
            yield from map(json.loads, file)


def _whole_records(lines: Iterable[bytes]) -> Iterator[tuple[dict[str, Any], int]]:
    """Up to the first line that a kill or a power cut has spoiled."""
    with suppress(ValueError, TypeError):
        for line in lines:
            if not line.endswith(b"\n"):
                return
            yield dict(json.loads(line)), len(line)


def _plain(cell: object) -> object:
    if isinstance(cell, Mapping):
        return {key: _plain(x) for key, x in cell.items()}
    if isinstance(cell, list):
        return list(map(_plain, cell))
    if isinstance(cell, JsonNumber):
        return json.loads(cell) if len(cell) < 100 and math.isfinite(float(cell)) else str(cell)
    return cell if cell is None or isinstance(cell, int | float) else str(cell)
