"""The table of rows that every format is read into."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from textwrap import indent
from typing import Any

from zhima.console import listed
from zhima.errors import DataError
from zhima.readers.limits import check_width
from zhima.readers.reading import Reading, Wanted
from zhima.storage.limits import DEEPEST, too_deep
from zhima.text.inputs import Input, is_null

SAMPLE, _SAMPLE_CHARACTERS = 1000, 1 << 21  # from which a file's layout is inferred
TOO_DEEP = f"this is nested too deeply to be a row. The limit is {DEEPEST} levels."
# For a file that cannot be read: the start of one that can.
LABEL_LAYOUT = "text,label\nThe box was crushed,damage"
Cells = dict[str, Any]  # strings, lists and objects. A null is ""


class JsonNumber(str):
    """A cell that was a number, as it was spelt, so that the labels 1.1 and 1.10 stay apart."""


class Fault(DataError):
    """A problem that leaves a labelled row out. The message ends the phrase "rows with"."""


class Unlabelled(Fault):
    """A row has a usable text, but no label."""


class NoLabels(DataError):
    """A file has texts, and nothing that could be their labels."""


@dataclass(slots=True)
class Row:
    number: int
    cells: Cells
    original: Mapping[Any, object] | None = None  # as the file has them, with their types and spaces
    error: DataError | None = None
    unlabelled: str = ""  # why a labelling tool has no label for it; ends the phrase "rows with"
    submitted: bool = False  # someone confirmed it in such a tool, so an empty answer means that none applies
    partial: bool = False  # only some of its entities are marked


@dataclass
class Table:
    """A source's rows, with a sample of them and what has been inferred of its format and columns."""

    name: str
    reading: Reading = field(default_factory=Reading)
    wanted: Wanted = field(default_factory=Wanted)
    format: str = "rows"
    unit: str = "row"  # what a row's number counts
    encoding: str | None = None
    delimiter: str | None = None  # between columns, in a CSV or TSV that has several
    has_header: bool = False
    has_results: bool = False  # `zhima predict` wrote it
    is_clustered: bool = False  # it is the sheet of rows that `zhima cluster` wrote
    group_column: str | None = None  # of such a sheet, unless someone has deleted it
    names: list[str] = field(default_factory=list)
    rows: Iterable[Row] = ()  # a list, if labels are wanted
    sample: list[Cells] = field(default_factory=list)
    tool: str | None = None  # that exported it
    answers: list[str] = field(default_factory=list)  # the columns in which that tool has labels
    several: bool | None = None  # whether that tool allowed several labels, if the export says
    unconfirmed: bool = False  # a text with no entities looks like one that nobody has marked yet
    warnings: list[str] = field(default_factory=list)

    def error(self, problem: str, number: int | None = None) -> DataError:
        return DataError(problem, self.name, number, self.unit)

    def unknown(self, problem: str, layout: str = LABEL_LAYOUT) -> DataError:
        """Refuse a layout that no flag would help with, and show one that is read."""
        return self.error(_with_layout(problem, layout))

    def no_labels(self, problem: str, layout: str = LABEL_LAYOUT) -> NoLabels:
        return NoLabels(_with_layout(problem, layout), self.name)

    def warn(self, problem: str, number: int | None = None) -> None:
        self.warnings.append(str(self.error(problem, number)))

    def take(self, rows: Iterable[Row]) -> None:
        """Set the table's rows, and sample the first without consuming them.

        If the table has no column names yet, they come from the sample's keys.
        """
        first, size, rows = [], 0, iter(rows)
        for row in rows:
            first.append(row)
            size += sum(len(cell) for cell in row.cells.values())
            if len(first) == SAMPLE or size > _SAMPLE_CHARACTERS:
                break
        self.rows, self.sample = chain(first, rows), [row.cells for row in first if not row.error]
        errors = [row.error for row in first if row.error]
        if errors and not (self.sample and self.wanted.lenient):
            raise errors[0]
        if not self.names:
            self.names = list(dict.fromkeys(chain.from_iterable(self.sample)))
            self.has_header = not all(name.isdecimal() for name in self.names)
            check_width(self.name, len(self.names))

    def hide(self, names: Iterable[str]) -> None:
        """Take out columns that zhima added, unless a flag names them. Each row's `original` keeps them."""
        flagged = *self.reading.text_column, self.reading.pair_column, self.reading.label_column
        hidden = {*names} - {*flagged}
        if not (hidden and (kept := [name for name in self.names if name not in hidden])):
            return

        def without(row: Row) -> Row:
            cells = {name: cell for name, cell in row.cells.items() if name not in hidden}
            return replace(row, cells=cells, original=row.original or row.cells)

        self.names = kept
        self.take(map(without, self.rows))

    def texts(self, name: str | None) -> list[str]:
        """Return a column's non-empty cells in the sample, as strings."""
        return [text for cells in self.sample if (text := str(cells.get(name or "", ""))[:10_000].strip())]

    def row(self, number: int, value: object) -> Row:
        """Make a row from an object, a list or a string."""
        if isinstance(value, Input):
            rest = {"choices": value.choices} if value.choices else {"text_pair": value.pair}
            value = {"tokens": value.tokens} if value.tokens else {"text": value.text, **rest}
        elif isinstance(value, str):
            value = {"text": value}
        elif isinstance(value, list | tuple):
            value = dict(enumerate(value, 1))
        if not isinstance(value, Mapping):
            problem = f"a row is an object or a string, not {value!r:.60}."
            return Row(number, {}, error=self.error(problem, number))
        if any(too_deep(cell) for cell in value.values() if not isinstance(cell, str)):
            return Row(number, {}, error=self.error(TOO_DEEP, number))
        return Row(number, cells_of(value), value)


@dataclass
class RowTally:
    """A count of the rows that share a fault. It keeps only the first few, so that memory stays bounded."""

    unit: str = "line"
    count: int = 0
    first: list[int | str] = field(default_factory=list)

    def add(self, number: int | str) -> None:
        self.count += 1
        if len(self.first) < 5:
            self.first.append(number)

    def rows(self, fault: str) -> str:
        """Describe the rows, as in '2 rows with no label (lines 4, 9)'."""
        s, more = "s" if self.count > 1 else "", self.count - len(self.first)
        places = listed(self.first) + (f" and {more:,} more" if more else "")
        return f"{self.count:,} row{s} with {fault} ({self.unit}{s} {places})"


def _with_layout(problem: str, layout: str) -> str:
    return f"{problem} zhima reads, for one, a CSV file such as:\n{indent(layout, '  ')}"


def in_memory(source: Any) -> Iterator[object]:
    """Iterate over the rows of a DataFrame or of any other iterable."""
    if hasattr(source, "columns") and hasattr(source, "itertuples"):
        if len(set(source.columns)) < len(source.columns):
            raise DataError("Two columns of the data have the same name. Rename one.")
        rows = source.astype(object).where(source.notna(), None).itertuples(index=False, name=None)
        return (dict(zip(source.columns, row, strict=True)) for row in rows)
    if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
        raise DataError(f"Data is a path, a list of dicts or a DataFrame, not {type(source).__name__}.")
    return iter(source)


def cells_of(values: Mapping[Any, object]) -> Cells:
    return {str(key).strip().encode(errors="replace").decode(): as_cell(x) for key, x in values.items()}


def as_cell(value: Any) -> object:
    """Convert a Python or NumPy value to a cell: a string, a list or an object."""
    if isinstance(value, str | Mapping):
        return value
    if hasattr(value, "tolist"):  # NumPy
        value = value.tolist()
    if isinstance(value, list | tuple | set):
        return list(value)
    if is_null(value):
        return ""
    if isinstance(value, bytes):  # text that its writer did not mark as text
        return value.decode(errors="replace")
    # pandas turns a column of whole numbers into floats when one is missing.
    kind = JsonNumber if isinstance(value, int | float) and not isinstance(value, bool) else str
    return kind(int(value) if isinstance(value, float) and value.is_integer() else value)
