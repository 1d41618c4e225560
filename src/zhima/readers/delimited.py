"""CSV and TSV: inferring the delimiter and the quoting, and parsing the records."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from zhima.errors import DataError
from zhima.readers.decoding import Text
from zhima.readers.limits import LONGEST_LINE

ONE_COLUMN = "\x1f"  # a delimiter that text does not hold
IN_PROSE = ";,|"  # delimiters that text may hold
UNCLOSED = (
    "a quote opens a cell and does not close at the cell's end. "
    'Close it, and write a quote inside a cell as "".'
)
_STRAY_RETURN, _STAND_IN = re.compile(r"\r(?!\r*(\n|\Z))"), "\udbff"  # csv would end a row at it
_LINES_FOR_QUOTING = 50_000
_MARKER = re.compile(r"_[^\w\s]+_|\+{3}\$\+{3}|\|{2,}|:{3,}|#{3,}|@{3,}")

csv.field_size_limit(max(LONGEST_LINE, csv.field_size_limit()))


class CsvRecord(NamedTuple):
    line: int
    cells: list[str]
    written: Sequence[object] | None = None  # the cells with their leading spaces or types, if that differs
    problem: str = ""
    unstripped: list[str] | None = None  # with their leading spaces, even where those only follow delimiters


class ParsedCsv(NamedTuple):
    even: float  # the share of rows that have the usual number of cells, which is over one
    tight: float  # the share of those with no space after the delimiter, as prose would have
    delimiter: str
    rows: list[list[str]]


def find_delimiter(text: Text) -> list[ParsedCsv]:
    """Find the delimiter that gives the most lines the same number of cells. A tie returns several."""
    lines, splits = [line.replace("\r", " ") for line in text.first_lines], []
    for delimiter in "\t" + IN_PROSE:
        quote = '"' if delimiter != "\t" or _uses_quoting(lines, delimiter) else None
        rows = [
            row for row in csv.reader(lines, delimiter=delimiter, quotechar=quote) if "".join(row).strip()
        ]
        if several := [row for row in rows if len(row) > 2 or (len(row) == 2 and row[0])]:
            even = max(Counter(map(len, several)).values()) / len(rows)
            tight = sum(row[1][:1] != " " for row in several) / len(several) if delimiter != "\t" else 2
            splits.append(ParsedCsv(even, tight, delimiter, rows))
    return [split for split in splits if split[:2] == max(splits)[:2]]


def find_marker(lines: list[str]) -> str | None:
    """Find a delimiter of several characters, such as `_!_` or `|||`, that the lines have equally often."""
    if len(lines) < 3 or not (found := _MARKER.search(middle := lines[len(lines) // 2], 1)):
        return None
    marker = found[0]
    alike = [line for line in lines if line.count(marker) == middle.count(marker)]
    empty_cells = marker[0] == "|" and all("|" in line.replace(marker, "") for line in lines)
    return marker if len(alike) > 0.9 * len(lines) and not empty_cells else None


def records(text: Text, delimiter: str) -> Iterator[CsvRecord]:
    """Parse a file's records.

    One with an unclosed quote gets a `problem`, and parsing resumes on the next line.
    """
    quoted = delimiter in IN_PROSE or _uses_quoting(islice(text.lines(), _LINES_FOR_QUOTING), delimiter)
    lines, taken, to_reread, line, reread = text.lines(), list[str](), deque[str](), 1, 0
    # Spaces after a delimiter are a text's own, unless the first line has them too.
    keeps_spaces = delimiter in IN_PROSE and not re.match(
        rf"[^\n{delimiter}]*[{delimiter}] ", text.head.lstrip()
    )

    def take() -> str | None:
        if (found := to_reread.popleft() if to_reread else next(lines, None)) is None:
            return None
        if text.newline and "\r" in found[:-2]:
            found = _STRAY_RETURN.sub(_STAND_IN, found)
        taken.append(found)
        return found

    def parse(lines: Iterable[str], skip: bool) -> Iterator[list[str]]:
        for cells in csv.reader(
            lines,
            delimiter=delimiter,
            strict=skip == (delimiter in IN_PROSE),
            quotechar='"' if quoted else None,
            skipinitialspace=skip,
        ):
            yield [cell.replace(_STAND_IN, "\r") for cell in cells]

    while True:
        try:
            for cells in parse(iter(take, None), delimiter in IN_PROSE):
                written = cells
                if delimiter in IN_PROSE and f"{delimiter} " in delimiter + "".join(taken):
                    written = next(parse(taken, False))
                unstripped = written if written != cells and len(written) == len(cells) else None
                yield CsvRecord(line, cells, unstripped if keeps_spaces else None, "", unstripped)
                line += len(taken)
                taken.clear()
            return
        except csv.Error:
            if reread > 10 * (line + len(taken)):  # many such quotes could each send it to the end and back
                raise DataError(UNCLOSED, text.name, line) from None
        yield CsvRecord(
            line, taken[0].replace(_STAND_IN, "\r").rstrip("\r\n").split(delimiter), None, UNCLOSED
        )
        to_reread.extendleft(reversed(taken[1:]))
        line, reread = line + 1, reread + len(taken)
        taken.clear()


def _uses_quoting(lines: Iterable[str], delimiter: str) -> bool:
    """True if quotes wrap cells, as a spreadsheet writes them, or are just part of the text."""
    counts: list[int] = []

    def counted() -> Iterator[str]:
        for line in lines:
            counts.append(line.count(delimiter))
            yield line.rstrip("\r\n").replace("\r", " ") + "\n"

    width, wraps_lines = 0, False
    try:
        for cells in csv.reader(counted(), delimiter=delimiter, strict=True):
            width = max(width, len(cells)) if len(counts) == 1 else width or len(cells)
            if len(counts) > 1:
                if min(counts) >= max(width - 1, 1):  # each line is a whole row: two stray quotes met
                    return False
                wraps_lines = True
            counts.clear()
    except csv.Error:
        return wraps_lines
    return True
