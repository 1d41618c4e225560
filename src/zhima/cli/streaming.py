"""Rows in and JSON Lines out, a few at a time, so that memory does not grow with the file."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from zhima.cli.memory import keep_memory_level
from zhima.data.columns import Reading
from zhima.data.examples import read_inputs
from zhima.data.folder import Manifest
from zhima.errors import DataError, SettingsError
from zhima.text.inputs import Input

_ROWS_AT_ONCE, _CHARACTERS_AT_ONCE = 512, 1 << 20


class Job:
    """Checks its arguments when it is made, which is before the model is loaded."""

    def __init__(
        self,
        file: str | None,
        texts: list[str] | None,
        pairs: list[str] | None,
        out: Path | None,
        reading: dict[str, Any],
        choices: list[str] | None = None,
    ) -> None:
        if (file is None) == (not texts):
            raise SettingsError("Give either a FILE or --text.")
        if pairs and len(pairs) != len(texts or ()):
            raise SettingsError("Give one --text-pair for each --text, or --context for each --question.")
        if choices and file:
            raise SettingsError("--choice goes with --text. A FILE has its own choices.")
        if file not in (None, "-") and not Path(str(file)).expanduser().exists():
            raise DataError(f"There is no file {file}.")
        if out and out.suffix.lower() in (".csv", ".tsv", ".xlsx", ".xls", ".parquet"):
            raise SettingsError(f"--out writes JSON Lines, so name it {out.with_suffix('.jsonl')}.")
        if out and file and out.resolve() == Path(file).resolve():
            raise SettingsError("--out is the input file, which would be lost. Choose another name.")
        if file:
            keep_memory_level()
        self.file, self.out, self.reading = file, out, Reading(**reading)
        self.given = [
            Input.of({"text": text, "text_pair": pairs[i] if pairs else None, "choices": choices})
            for i, text in enumerate(texts or ())
        ]

    def inputs(self, trained: Manifest | None = None) -> Iterable[Input]:
        reading = self.reading.model_copy(update={"task": trained and trained.task})
        return self.given or read_inputs(self.file, reading, trained.columns if trained else None)

    def run(
        self, answer: Callable[[list[Input]], Iterable[Mapping[str, Any]]], trained: Manifest | None = None
    ) -> None:
        with self._output() as output:
            for chunk in _chunks(self.inputs(trained)):
                output.writelines(
                    json.dumps(x, ensure_ascii=False, default=vars) + "\n" for x in answer(chunk)
                )
                output.flush()

    @contextmanager
    def _output(self) -> Iterator[TextIO]:
        """A file gets its name only when it is whole, so a failure does not cost an earlier one."""
        if self.out is None:
            try:
                yield sys.stdout
            except BrokenPipeError:  # as with `| head`, which is no mistake
                raise
            except OSError as error:
                raise DataError(f"Cannot write the output: {error.strerror}.") from None
            return
        special = self.out.exists() and (self.out.is_symlink() or not self.out.is_file())  # such as a pipe
        partial = self.out if special else self.out.with_name(self.out.name + ".partial")
        try:
            partial.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("w", encoding="utf-8", newline="\n") as file:
                yield file
            if not special:
                partial.replace(self.out)
        except OSError as error:
            raise DataError(f"Cannot write {self.out}: {error.strerror}.") from None
        finally:
            if not special and partial.is_file() and not partial.stat().st_size:
                partial.unlink()


def _chunks(inputs: Iterable[Input]) -> Iterator[list[Input]]:
    chunk: list[Input] = []
    characters = 0
    for item in inputs:
        chunk.append(item)
        characters += len(item.text) + len(item.pair or "")
        if len(chunk) == _ROWS_AT_ONCE or characters > _CHARACTERS_AT_ONCE:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk
