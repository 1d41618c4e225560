"""The file that `--out` names. Rows gather in a journal of JSON Lines, from which a killed job goes on."""

import hashlib
import json
import pickle
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from filelock import FileLock, Timeout

from zhima.checkpoints.source import Source
from zhima.cli.earlier_results import EarlierResults
from zhima.console import note, warn
from zhima.errors import DataError, SettingsError
from zhima.readers.predictions import input_cells
from zhima.readers.result_columns import readable_cells
from zhima.storage.cells import as_json, json_line
from zhima.storage.permissions import Audience
from zhima.storage.tables import SUFFIXES, write_table
from zhima.tasks.examples import Entry

PREDICTION_VERSION = 2  # version 1 knew a hub model by a digest of its name, and not by its commit
_LINES = ".jsonl", ".ndjson", ""
_AFRESH = "To start again, leave out --resume."


Write = Callable[[Sequence[Entry], Sequence[Mapping[str, Any]]], None]  # takes rows and their results


def choose_format(out: Path, vectors: bool, resume: bool) -> str:
    """Return the suffix of the format to write. `vectors` says that the results can fill an array."""
    suffix, tables = out.suffix.lower(), [x for x in SUFFIXES if vectors or x != ".npy"]
    if suffix in tables:
        if out.exists() and not out.is_file():
            raise SettingsError(f"{out} is not a plain file, which {suffix} needs. Choose another --out.")
        return suffix
    if suffix in _LINES or (resume and Path(f"{out}.partial").is_file()):  # version 1 took any name
        return ".jsonl"
    raise SettingsError(
        f"--out cannot write {suffix} here. End the name in .jsonl for JSON Lines, or in "
        f"{', '.join(tables[:-1])} or {tables[-1]}."
    )


def check_replaceable(out: Path, overwrite: bool) -> None:
    """Refuse to replace a file unasked. A pipe or a device may be written to, as nothing in it is lost."""
    if out.is_file() and not overwrite:
        raise SettingsError(f"{out} already exists. Choose another --out, or replace it with --overwrite.")


def identity(model: Source) -> str:
    """Return an ID that changes if the model does, without reading all of its weights."""
    if model.commit:
        return model.commit
    kinds, digest = (".json", ".safetensors", ".onnx", ".data", ".bin"), hashlib.sha256()
    for path in sorted(Path(model.name).glob("*")):
        if path.suffix in kinds and ".partial" not in path.name:
            with path.open("rb") as file:
                for part in range(16):
                    file.seek(path.stat().st_size * part // 16)
                    digest.update(file.read(1 << 16))
    return digest.hexdigest()


@dataclass
class Tally:
    """A count of the rows that are done, and of those that failed."""

    rows: int = 0
    errors: int = 0
    first_error: str = ""

    def add(self, result: Mapping[str, Any]) -> None:
        self.rows += 1
        if "error" in result:
            self.errors += 1
            self.first_error = self.first_error or str(result["error"])

    def check(self) -> None:
        if self.errors:
            raise DataError(
                f"{self.errors:,} of the {self.rows:,} rows failed. The first: {self.first_error}"
            )


@dataclass(frozen=True)
class Destination:
    """What the command line says of the file to write."""

    path: Path
    suffix: str  # of its format
    resume: bool
    overwrite: bool
    audience: Audience


class Output:
    """Writes rows with their results, whose `keys` are given. They depend on the `model` and `flags`.

    A workbook also gets the columns for people that are titled `readable`.
    """

    def __init__(
        self,
        destination: Destination,
        keys: Sequence[str],
        first_rows: Sequence[Entry],
        model: Source | None,
        flags: Mapping[str, Any],
        readable: Sequence[str] = (),
    ) -> None:
        self.destination, self.out, self.suffix = destination, destination.path, destination.suffix
        self.keys, self.model = (*keys, "error"), model
        self.readable = readable if self.suffix == ".xlsx" else ()
        self.earlier: EarlierResults | None = EarlierResults(keys, (x.cells for x in first_rows))
        self.job = {"format_version": PREDICTION_VERSION, "model": model and identity(model), **flags}
        # JSON has no dates, so the user's cells are pickled here for the table. Resuming fills it again.
        self.cells: IO[bytes] | None = None
        self.journal, self.about, self.lock, self.table = (
            self.out.with_name(f"{self.out.name}.partial{end}") for end in ("", ".json", ".lock", ".table")
        )

    def own(self, entry: Entry, result: Mapping[str, Any]) -> dict[str, Any]:
        """Return the user's columns, without an earlier job's.

        One with the name of a result's key is renamed.
        """
        replaced = self.earlier.columns(entry.cells, result) if self.earlier else ()
        return input_cells(entry.cells, self.keys, replaced)

    @contextmanager
    def writing(self, entries: Iterator[Entry], tally: Tally) -> Iterator[Write]:
        """Yield a function that writes results.

        On resuming, the rows that are done are first taken from `entries`. The file gets its name only when
        it is whole.
        """
        try:
            if self.out.exists() and not self.out.is_file():  # such as a pipe
                with self.out.open("w", encoding="utf-8", newline="\n") as file:
                    yield partial(self._write, file)
                return
            self.out.parent.mkdir(parents=True, exist_ok=True)
            with self._locked(), ExitStack() as stack:
                if self.suffix in SUFFIXES:
                    self.cells = stack.enter_context(TemporaryFile(dir=self.out.parent))
                resumes = self.destination.resume and self.journal.exists()
                if resumes:
                    self._skip_finished_rows(entries, tally)
                else:
                    self._begin()
                with self.journal.open("a", encoding="utf-8", newline="\n") as file:
                    yield partial(self._write, file)
                self._finish()
            note(f"Saved {self.out}.")
        except KeyboardInterrupt:
            note(f"The rows so far are in {self.journal}.{self._resume_hint()}")
            raise
        except OSError as error:
            raise DataError(f"Cannot write {self.out}: {error.strerror}.{self._resume_hint()}") from None

    def _write(self, file: IO[str], entries: Sequence[Entry], results: Sequence[Mapping[str, Any]]) -> None:
        if self.earlier:
            self.earlier.compare_first([x.cells for x in entries], results)
        for entry, result in zip(entries, results, strict=True):
            self._keep(own := self.own(entry, result))
            file.write(json_line({**as_json(own), **result}))
        file.flush()

    def _keep(self, own: dict[str, Any]) -> None:
        if self.cells:
            pickle.dump(own, self.cells)

    def _resume_hint(self) -> str:
        return " To go on, add --resume." if self.model and self.journal.is_file() else ""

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
        for path in (self.journal, self.about):
            self.destination.audience.create(path)
        self.about.write_text(json.dumps(self.job), encoding="utf-8")

    def _check_job(self) -> None:
        try:
            before = dict(json.loads(self.about.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            raise SettingsError(f"{self.about} is missing or damaged. {_AFRESH}") from None
        assert self.model
        if before.get("format_version") == 1:
            before["format_version"] = PREDICTION_VERSION
            if before.get("model") == hashlib.sha256(self.model.name.encode()).hexdigest():
                before["model"] = self.job["model"]
        if changed := [key for key, x in json.loads(json.dumps(self.job)).items() if before.get(key) != x]:
            begun, hint = str(before.get("model")), ""
            if changed[0] == "model" and self.model.commit and len(begun) == len(self.model.commit):
                hint = f" If it has changed on the hub, name it {self.model.name.partition('@')[0]}@{begun}."
            raise SettingsError(f"{self.journal} was begun with another {changed[0]}.{hint} {_AFRESH}")

    def _skip_finished_rows(self, entries: Iterator[Entry], tally: Tally) -> None:
        self._check_job()
        for path in (self.journal, self.about):
            self.destination.audience.restrict(path)
        size = 0
        with self.journal.open("r+b") as file:
            for record, length in _whole_records(file):
                entry = next(entries, None)
                if entry and self.earlier:
                    self.earlier.compare_first([entry.cells], [record])
                if entry and not tally.rows and not self._is_record_of(entry, record):
                    # A journal that began by keeping earlier results keeps them to the end.
                    self.earlier = None
                if entry is None or not self._is_record_of(entry, record):
                    raise DataError(
                        f"Row {tally.rows + 1:,} has changed since {self.journal} was begun. {_AFRESH}"
                    )
                self._keep(self.own(entry, record))
                tally.add(record)
                size += length
            file.truncate(size)
        note(f"Going on after row {tally.rows:,}.")

    def _is_record_of(self, entry: Entry, record: Mapping[str, Any]) -> bool:
        stored = {name: cell for name, cell in record.items() if name not in self.keys}
        return json_line(as_json(self.own(entry, record))) == json_line(stored)

    def _finish(self) -> None:
        done, audience = self.journal, self.destination.audience
        if self.cells:
            audience.create(done := self.table)
            write_table(done, self.suffix, (*self.readable, *self.keys), self._records)
        if self.out.is_file() and not self.destination.overwrite:
            raise SettingsError(
                f"{self.out} has appeared since this job began, and is left as it is. "
                f"The new rows are in {self.journal}.{self._resume_hint()}"
            )
        if self.out.is_symlink():  # the link stays, and what it names may be on another disk
            audience.create(self.out.resolve())
            shutil.move(done, self.out.resolve())
        else:
            done.replace(self.out)
        self.journal.unlink(missing_ok=True)

    def _records(self) -> Iterator[dict[str, Any]]:
        assert self.cells
        self.cells.seek(0)
        with self.journal.open("rb") as file:
            for line in file:
                record, own = json.loads(line), pickle.load(self.cells)
                result = {key: record[key] for key in self.keys if key in record}
                if self.readable:
                    own = input_cells(own, self.readable) | dict.fromkeys(self.readable)
                    own |= readable_cells(self.keys[0], result)
                yield own | result


def _whole_records(lines: Iterable[bytes]) -> Iterator[tuple[dict[str, Any], int]]:
    """Yield each record and its size, up to the first line that a kill or a power cut has spoiled."""
    with suppress(ValueError, TypeError):
        for line in lines:
            if not line.endswith(b"\n"):
                return
            yield dict(json.loads(line)), len(line)
