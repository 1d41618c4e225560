"""Rows in and results out, a few at a time, so that memory does not grow with the file."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

from zhima.checkpoints.source import find
from zhima.cli.memory import limit_memory_growth
from zhima.cli.output import Destination, Output, Tally, Write, check_replaceable, choose_format
from zhima.console import warn
from zhima.errors import DataError, SettingsError
from zhima.readers.reading import Reading
from zhima.readers.result_columns import readable_titles
from zhima.storage.cells import json_line
from zhima.storage.manifest import Manifest
from zhima.storage.permissions import Audience
from zhima.tasks.examples import Entry, read_entries
from zhima.text.inputs import Input

Result = Mapping[str, Any]
Answer = Callable[[list[Input]], Iterable[Result]]

_ROWS_AT_ONCE, _CHARACTERS_AT_ONCE = 512, 1 << 20
_BRIEF = 1000  # characters


class InferenceJob:
    """One command's stream of inputs and results.

    It checks its arguments when it is made, before the model loads.
    """

    def __init__(
        self,
        file: str | None,
        texts: list[str] | None,
        pairs: list[str] | None,
        out: Path | None,
        reading: dict[str, Any],
        choices: list[str] | None = None,
        resume: bool = False,
        vectors: bool = False,
        overwrite: bool = False,
    ) -> None:
        if (file is None) == (not texts):
            raise SettingsError("Give either a FILE or --text.")
        if pairs and len(pairs) != len(texts or ()):
            raise SettingsError("Give one --text-pair for each --text, or --context for each --question.")
        if choices and file:
            raise SettingsError("--choice goes with --text. A FILE has its own choices.")
        if file not in (None, "-") and not Path(str(file)).expanduser().exists():
            raise DataError(f"There is no file {file}.")
        if resume and not out:
            raise SettingsError("--resume goes on with the file that --out names.")
        self.destination = out and _destination(out.expanduser(), file, vectors, resume, overwrite)
        if file:
            limit_memory_growth()
        self.file, self.reading = file, Reading(**reading)
        rows = (
            {"text": x, "text_pair": pairs and pairs[i], "choices": choices}
            for i, x in enumerate(texts or ())
        )
        given = [{key: x for key, x in row.items() if x not in (None, [])} for row in rows]
        self.given = [Entry(row, Input.of(row)) for row in given]
        self.brief = not file and sum(Input.of(row).characters for row in given) <= _BRIEF
        self._begun: dict[object, Iterator[Entry]] = {}

    def begin(self, trained: Manifest | None = None) -> None:
        """Read a file's first row, so that a wrong column is reported before the model is loaded."""
        if self.file and Path(self.file).expanduser().is_file():  # reading a pipe now could block
            entries = self._entries(trained)
            self._begun[_layout(trained)] = chain(list(islice(entries, 1)), entries)

    def run(
        self,
        answer: Answer,
        keys: Sequence[str],
        trained: Manifest | None = None,
        model: str | None = None,
        **flags: object,
    ) -> None:
        """Answer every input, and write the results.

        A file's bad row gets an error record. A job that names its `model` can be resumed.
        """
        entries, tally = self._entries(trained), Tally()
        writing = _stdout()
        if self.destination:
            flags |= self.reading.model_dump()
            first_rows = next(_chunks(entries), [])
            entries = chain(first_rows, entries)
            source, readable = find(model) if model else None, readable_titles(keys[0], trained)
            output = Output(self.destination, keys, first_rows, source, flags, readable)
            writing = output.writing(entries, tally)
        with writing as write:
            for chunk in _chunks(entries):
                write(chunk, results := _results(answer, chunk, bool(self.file)))
                for result in results:
                    tally.add(result)
            if tally.errors == tally.rows > 0:
                tally.check()
        tally.check()

    def each(self, show: Callable[[Input], Result]) -> None:
        """Call `show` on each input in turn, for results that are printed as they are made."""
        tally = Tally()
        for entry in self._entries(None):
            (result,) = _results(lambda items: map(show, items), [entry], bool(self.file))
            if "error" in result:
                warn(result["error"])
            tally.add(result)
        tally.check()

    def _entries(self, trained: Manifest | None) -> Iterator[Entry]:
        if self.given:
            return iter(self.given)
        if begun := self._begun.pop(_layout(trained), None):
            return begun
        reading = self.reading.model_copy(update={"task": trained and trained.task})
        return read_entries(self.file, reading, trained.columns if trained else None, True)


def _layout(trained: Manifest | None) -> object:
    """Return what decides how a file is read for a model, as a key."""
    return trained and (trained.task, repr(trained.columns))


def _destination(out: Path, file: str | None, vectors: bool, resume: bool, overwrite: bool) -> Destination:
    suffix = choose_format(out, vectors, resume)
    if file and out.resolve() == Path(file).expanduser().resolve():
        raise SettingsError("--out is the input file, which would be lost. Choose another name.")
    check_replaceable(out, overwrite)
    # A file that the user has made private stays so when it is replaced.
    return Destination(out, suffix, resume, overwrite, Audience.of([file, out] if file else [out]))


def _results(answer: Answer, entries: list[Entry], lenient: bool) -> list[Result]:
    """Answer a chunk. If `lenient`, a chunk that fails is halved until the refused rows are found."""
    try:
        found = iter(list(answer([x.item for x in entries if isinstance(x.item, Input)])))
    except DataError as error:
        if not lenient:
            raise
        if not (half := len(entries) // 2):
            return [{"error": f"{entries[0].place}: {error}"}]
        return _results(answer, entries[:half], True) + _results(answer, entries[half:], True)
    return [next(found) if isinstance(x.item, Input) else {"error": str(x.item)} for x in entries]


@contextmanager
def _stdout() -> Iterator[Write]:
    def write(_: Sequence[Entry], results: Sequence[Result]) -> None:
        sys.stdout.writelines(map(json_line, results))
        sys.stdout.flush()

    try:
        yield write
    except BrokenPipeError:  # as with `| head`, which is no mistake
        raise
    except OSError as error:
        raise DataError(f"Cannot write the output: {error.strerror}.") from None


def _chunks(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    chunk: list[Entry] = []
    characters = 0
    for entry in entries:
        chunk.append(entry)
        characters += (
            len(entry.item.text) + len(entry.item.pair or "") if isinstance(entry.item, Input) else 0
        )
        if len(chunk) == _ROWS_AT_ONCE or characters > _CHARACTERS_AT_ONCE:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk
