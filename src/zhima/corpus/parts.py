"""One part of a corpus, a file or rows in memory, as paragraphs."""

import codecs
import io
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import IO

from zhima.corpus import prose
from zhima.corpus.prose import Division, Paragraph
from zhima.corpus.sampling import Runs, aligned, can_seek, is_taken, skimmed
from zhima.errors import DataError, NotText
from zhima.readers.columns import choose_columns
from zhima.readers.decoding import HEAD, Text
from zhima.readers.files import File, open_file
from zhima.readers.lines import PLAIN
from zhima.readers.reading import Reading, Wanted
from zhima.readers.refusals import quoted
from zhima.readers.rows import open_table, read_table
from zhima.readers.table import SAMPLE, RowTally, Table
from zhima.text.inputs import checked_text

_WANTED = Wanted(prose=True, words=True)
_LINE_TO_SKIM = 1 << 14  # bytes: with lines longer than this on average, runs of whole lines are too coarse
_DIVISIONS = {
    "files": "each file is a document",
    "headings": "a heading opens a document",
    "blank-lines": "a blank line or the file's end closes a document",
    "lines": "each line is a document",
    "auto": "each row is a document",
}


class CorpusPart:
    """One file of a corpus, or its rows in memory, which can be read whole or sampled."""

    def __init__(self, table: Table, documents: Division) -> None:
        self.name, self.format, self.reading = table.name, table.format, table.reading
        self.documents = documents
        self.finds_lines = documents == "auto"  # whether a file may be taken for one text a line
        self.size = 0
        self.seeks = False  # whether a sample can skip what it does not take
        self.cut = False  # whether the text after `size` bytes is left out
        self.share = 1.0  # the share of the text that `size` stands for
        self.empty = RowTally()  # the rows with no text, in the latest pass
        self.warnings, self.columns = table.warnings, tuple[str, ...]()
        if self.format == PLAIN:
            return
        blank = not any(str(cell).strip() for cells in table.sample for cell in cells.values())
        if blank and len(table.sample) < SAMPLE:
            raise NotText("there is no text in it.", self.name)
        if self.format.startswith("CoNLL"):
            self.columns = (table.names[0],)
        else:
            chosen = choose_columns(table)
            self.columns = (*chosen.text, chosen.pair) if chosen.pair else chosen.text
        if len(table.sample) < SAMPLE and not any(self._of_rows(table)):
            raise NotText(f"there is no text in column '{self.columns[0]}'.", self.name)

    def describe(self) -> str:
        return f"text in column {quoted(self.columns)}; {_DIVISIONS[self.documents]}"

    def paragraphs(self, runs: Runs | None) -> Iterator[Paragraph]:
        """Yield the paragraphs, or only those in `runs`. What is left out is still read."""
        return self._within(self._thinned() if self.share < 1 else self._all(), runs)

    def thin(self, share: float) -> None:
        """Make the part an even sample of itself, which is taken in one pass when first needed."""
        self.size, self.share = max(int(self.size * share), 1), share

    def _within(self, paragraphs: Iterator[Paragraph], runs: Runs | None) -> Iterator[Paragraph]:
        position, gap = 0, True
        for text, opens in paragraphs:
            if self.cut and position >= self.size:
                return
            if kept := runs is None or runs.holds(position):
                yield Paragraph(text, opens or gap)
            position, gap = position + len(text.encode()), not kept

    def _thinned(self) -> Iterator[Paragraph]:
        sample, position = self._sample, 0
        while sample.seek(position) == position and (lines := sample.readlines(1 << 16)):
            position = sample.tell()  # another pass may move it
            yield from (Paragraph(line[1:-1].decode(), line.startswith(b"1")) for line in lines)

    @cached_property
    def _sample(self) -> IO[bytes]:
        """A private file with a line for each paragraph, after a digit for whether it opens a document."""
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        file.writelines(f"{opens:d}{text}\n".encode() for text, opens in self._skim())
        return file

    def _skim(self) -> Iterator[Paragraph]:
        """Yield the part's `share` of paragraphs, as quickly as they can be read."""
        return self._within(self._all(), self._runs_to_skim())

    def _runs_to_skim(self) -> Runs:
        return Runs.of(int(self.size / self.share), self.share)

    def _all(self) -> Iterator[Paragraph]:
        raise NotImplementedError

    def _of_rows(self, table: Table) -> Iterator[Paragraph]:
        self.empty, opens = RowTally(table.unit), True
        within: Division = "files" if self.documents == "auto" else self.documents
        for row in table.rows:
            if row.error:
                raise row.error
            found = [row.cells[name] for name in self.columns if name in row.cells] or [
                row.cells.get("text", "")
            ]
            try:
                texts = [
                    checked_text(x) for cell in found for x in (cell if isinstance(cell, list) else [cell])
                ]
            except DataError as error:
                raise table.error(error.problem, row.number) from None
            first = True
            for text in [" ".join(texts)] if self.columns == ("tokens",) else texts:
                for at, (paragraph, inner) in enumerate(prose.paragraphs_of(text, within)):
                    yield Paragraph(paragraph, inner if at else opens and first)
                    first = False
            if first:
                self.empty.add(row.number)
            elif self.documents == "files":
                opens = False
        self.warnings += [warning for warning in table.warnings if warning not in self.warnings]


class InMemory(CorpusPart):
    def __init__(self, values: list[object], reading: Reading, documents: Division) -> None:
        with open_table(values, reading, _WANTED) as table:
            self._table, table.rows = table, list(table.rows)
            super().__init__(table, documents)
        self.size = sum(len(text.encode()) for text, _ in self._all())
        if not self.size:
            raise NotText("there is no text in it.", self.name)

    def _all(self) -> Iterator[Paragraph]:
        return self._of_rows(self._table)


class OnDisk(CorpusPart):
    def __init__(self, path: Path, name: str, reading: Reading, documents: Division) -> None:
        with open_file(str(path), name) as file:
            super().__init__(table := read_table(file, reading, _WANTED), documents)
            self.path, self.size, self.encoding = path, path.stat().st_size, table.encoding or ""
            self.reading, head = reading.model_copy(update={"encoding": self.encoding}), file.start(HEAD)
        in_lines = self.format in (PLAIN, "JSON Lines") and can_seek(self.encoding, head.decode("latin-1"))
        self._skims = in_lines and head.count(b"\n") * _LINE_TO_SKIM >= len(head)
        if file.packed:
            self.size = (
                len(head) if len(head) < HEAD else max(self.size * HEAD // len(zlib.compress(head)), HEAD)
            )
        else:
            self.seeks = in_lines

    @cached_property
    def _layouts(self) -> tuple[prose.Formatting, bool]:
        """The file's formatting, and whether its lines are separate texts."""
        with open_file(str(self.path), self.name) as file:
            head = Text(file, self.encoding).head
        formatting = prose.find_formatting(head, self.documents)
        return formatting, self.finds_lines and prose.has_one_text_per_line(head, formatting)

    @property
    def _formatting(self) -> prose.Formatting:
        formatting, in_lines = self._layouts
        return formatting._replace(documents="lines") if in_lines and self.finds_lines else formatting

    def describe(self) -> str:
        if self.format != PLAIN:
            return f"{self.format}, {self.encoding}, {super().describe()}"
        wrapped = ", wrapped lines rejoined" if self._formatting.width else ""
        return f"{self.format}, {self.encoding}{wrapped}; {_DIVISIONS[self._formatting.documents]}"

    def paragraphs(self, runs: Runs | None) -> Iterator[Paragraph]:
        if runs and not (spans := runs.within(self.size)):
            return
        if not (runs and self.seeks):
            yield from super().paragraphs(runs)
            return
        with open_file(str(self.path), self.name) as file:
            in_lines = self.format == PLAIN and codecs.lookup(self.encoding).name == "utf-8"
            for start, end in aligned(file.stream, spans, in_lines):
                file.stream.seek(start)
                yield from self._of_run(start, file.stream.read(end - start))

    def _skim(self) -> Iterator[Paragraph]:
        with open_file(str(self.path), self.name) as file:
            if self._skims:
                for start, run in skimmed(file.stream, self._runs_to_skim()):
                    yield from self._of_run(start, run)
            elif self.format == PLAIN or self.documents == "files":  # neighbours belong together
                yield from super()._skim()
            else:
                table = read_table(file, self.reading, _WANTED)
                table.rows = (row for at, row in enumerate(table.rows) if is_taken(at, self.share))
                yield from self._of_rows(table)

    def _of_run(self, start: int, run: bytes) -> Iterator[Paragraph]:
        if run.strip():
            yield from self._of(File(f"{self.name} after byte {start:,}", io.BytesIO(run), ".jsonl"))

    def _all(self) -> Iterator[Paragraph]:
        with open_file(str(self.path), self.name) as file:
            yield from self._of(file)

    def _of(self, file: File) -> Iterator[Paragraph]:
        if self.format == PLAIN:
            return prose.paragraphs(Text(file, self.encoding).blocks(), self._formatting)
        return self._of_rows(read_table(file, self.reading, _WANTED))
