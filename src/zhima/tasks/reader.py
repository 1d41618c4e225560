"""A table's columns as one task's examples."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from zhima.errors import DataError
from zhima.readers.columns import choose_columns
from zhima.readers.refusals import quoted
from zhima.readers.table import Cells, Fault, NoLabels, Row, RowTally, Table, Unlabelled
from zhima.storage.manifest import Columns
from zhima.text.inputs import Input

Label = TypeVar("Label")


class Origin(NamedTuple):
    """Where an example is, for a sheet that sends the user back to it."""

    file: str
    number: int
    cells: Mapping[Any, object] | None  # if the file has plain columns with names
    added: Mapping[str, object] = {}  # a sheet's cells that are zhima's own, by a name in SHEET_COLUMNS

    @classmethod
    def of(cls, table: Table, row: Row) -> "Origin":
        return cls(
            table.name,
            row.number,
            (row.original or row.cells) if table.has_header and not table.tool else None,
        )


@dataclass(frozen=True)
class Labelled(Generic[Label]):
    """A file's examples for one task, with where each came from and a summary of how the file was read."""

    name: str  # the file as the user named it, or "the data"
    inputs: list[Input]
    labels: list[Label]
    columns: Columns
    task: str
    unlabelled: list[Input] = field(default_factory=list)
    places: list[Origin] = field(default_factory=list)  # of the labelled rows
    origins: dict[Input, Origin] = field(default_factory=dict)  # of the first row with each input
    warnings: list[str] = field(default_factory=list)
    summary: dict[str, Any] = field(default_factory=dict)  # what `zhima data --json` prints
    sentence: str = ""  # and the same in words
    overview: list[tuple[str, str, str]] = field(default_factory=list)  # a small table, with its header
    unlabelled_places: list[Origin] = field(default_factory=list)  # of the file's own unlabelled rows
    has_names: bool = False  # `columns` are plain ones with names, which a sheet can have too
    paths: tuple[str, ...] = ()  # of the files that `train` or `suggest` has read
    group_names: dict[Input, str] = field(default_factory=dict)  # of unlabelled rows, from `zhima cluster`


class Reader(Generic[Label]):
    """Reads a table's rows as one task's examples.

    The constructor finds the columns, or raises. This base class reads a text or a pair, and a label.
    """

    task: ClassVar[str]
    purpose: ClassVar[str]  # follows the number of examples, as in "120 rows to classify"
    keys: ClassVar[str] = "'text'"  # of an input
    titles: ClassVar[str] = ""  # a pattern for the task's own names of columns
    wants: ClassVar[Mapping[str, Any]] = {}  # fields of `Wanted`, if its inputs are not just texts or pairs
    offsets: ClassVar[bool] = False  # labels or results index the text, so its leading spaces count
    one_answer: ClassVar[bool] = True  # two labels for one text are a conflict
    uses_unlabelled: ClassVar[bool] = False  # training learns from rows with no label too
    labels_are_names: ClassVar[bool] = False  # a row's label is a name or several, which a cell can show
    counted: ClassVar[tuple[str, str, str]] = "label", "rows", "first text"

    def __init__(self, table: Table) -> None:
        self.table, self.columns = table, self.find_columns(table)

    def find_columns(self, table: Table) -> Columns:
        return choose_columns(table)

    def fits(self) -> bool:
        """True if the table shows that it is for this task. Raises if there are two sensible readings."""
        return False

    def rows(self) -> Iterable[Row]:
        return self.table.rows

    def input(self, cells: Cells) -> Input:
        return text_input(cells, self.columns)

    def prepare(self, rows: list[Row]) -> None:
        """Decide whatever depends on the whole column of labels."""

    def label(self, row: Row, item: Input) -> Label:
        """Read a row's label. Raises `Fault` to leave the row out."""
        raise NotImplementedError

    def uses(self, item: Input, label: Label) -> Iterable[tuple[str, str]]:
        """List each label name that an example uses, with the text that has it."""
        return ()

    def facts(self, data: Labelled[Label]) -> dict[str, Any]:
        """Return any further keys for the summary."""
        return {}

    def input_of(self, row: Row) -> Input:
        written = row.original if self.offsets and self.table.delimiter and row.original else {}
        return self.input(
            row.cells | {x: written[x] for x in written.keys() & {*self.columns.text, self.columns.pair}}
        )

    def is_empty(self, item: Input) -> bool:
        return not item.text.strip() or (bool(self.columns.pair) and not (item.pair or "").strip())

    def cells(self, name: str | None) -> list[Any]:
        """Return a whole column, except for the rows that a labelling tool has no label for."""
        return [row.cells.get(name or "", "") for row in self.table.rows if not row.unlabelled]

    def is_submitted_empty(self, row: Row) -> bool:
        """True if someone confirmed the row in a labelling tool, and gave this question no answer."""
        label, answers = self.columns.label or "", self.table.answers
        return (
            row.submitted and not (row.unlabelled or row.cells.get(label)) and label in (answers or [label])
        )

    def read(self) -> Labelled[Label]:
        """Read the table. Every row becomes an example, or is counted with the reason why not."""
        table, rows = self.table, list(self.rows())
        self.faults: defaultdict[tuple[str, str], RowTally] = defaultdict(lambda: RowTally(table.unit))
        data, first = Labelled[Label](table.name, [], [], self.columns, self.task), dict[Input, Label]()
        conflicts, blank = set(), set()
        # A flag may pick a column of the user's own, which the tool's verdict is not about.
        judged = self.columns.label in table.answers if table.answers else not all(x.unlabelled for x in rows)
        for row in rows if table.reading.label_column and not judged else ():
            row.unlabelled = ""
        self.prepare(rows)
        for row in rows:
            try:
                if self.is_empty(item := self.input_of(row)):
                    raise Fault("an empty text")
                data.origins.setdefault(item, Origin.of(table, row))
                if row.unlabelled:
                    raise Unlabelled(row.unlabelled)
                data.labels.append(label := self.label(row, item))
                data.inputs.append(item)
                data.places.append(Origin.of(table, row))
            except Fault as error:
                self.report("left out", error.problem, row)
                if isinstance(error, Unlabelled):
                    data.unlabelled.append(item)
                    data.unlabelled_places.append(Origin.of(table, row))
                    blank.add(error.problem)
            except DataError as error:
                raise table.error(error.problem, row.number) from None
            else:
                if self.one_answer and first.setdefault(item, label) != label:
                    self.report("kept", "a label that conflicts with an earlier one for the same text", row)
                    conflicts.add(item)
        if not data.inputs:
            found = "; ".join(places.rows(fault) for (_, fault), places in self.faults.items())
            problem = f"no row suits the task {self.task} ({describe(self.columns)}): {found}."
            if data.unlabelled and all(fault in (*blank, "an empty text") for _, fault in self.faults):
                raise NoLabels(problem, table.name)
            raise table.error(problem) if table.reading.task else table.unknown(problem)
        for (verb, fault), places in self.faults.items():
            if not (table.wanted.unlabelled and self.uses_unlabelled and fault in blank):
                table.warn(f"{verb} {places.rows(fault)}.")
        return self._summed_up(data, len(conflicts))

    def report(self, verb: str, fault: str, row: Row) -> None:
        """Count a row under a fault. `verb` says what became of it: "kept" or "left out"."""
        own = row.cells.get("id")
        self.faults[verb, fault].add(f"{row.number} [id {own}]" if own else row.number)

    def _summed_up(self, data: Labelled[Label], conflicts: int) -> Labelled[Label]:
        table, columns = self.table, self.columns
        uses = [use for example in zip(data.inputs, data.labels, strict=True) for use in self.uses(*example)]
        summary: dict[str, Any] = summary_of(table, columns, self.task, len(data.inputs)) | {
            "labels": dict(Counter(label for label, _ in uses).most_common()),
            **self.facts(data),
            "unlabelled": len(data.unlabelled),
            "left_out": {fault: x.count for (verb, fault), x in self.faults.items() if verb == "left out"},
            "conflicting_texts": conflicts,
        }
        counts, texts = summary["labels"], dict(reversed(uses))
        shown = [(label, f"{count:,}", texts.get(label, "")) for label, count in counts.items()]
        shown = shown or [
            (str(y)[:60], "", x.text) for x, y in zip(data.inputs[:3], data.labels, strict=False)
        ]
        labels = f"; {len(counts):,} labels" if counts and self.counted[0] == "label" else ""
        return replace(
            data,
            warnings=table.warnings,
            has_names=table.has_header and not table.tool,
            summary=summary,
            sentence=f"{title_of(table)}: {len(data.inputs):,} {self.purpose}; {describe(columns)}{labels}.",
            overview=[self.counted, *((a, b, excerpt(text)) for a, b, text in shown)],
        )


def summary_of(table: Table, columns: Columns, task: str | None, rows: int) -> dict[str, Any]:
    """Start what `zhima data --json` prints, with the keys that every file has."""
    return {
        "task": task,
        "rows": rows,
        "text_columns": [*columns.text, *filter(None, [columns.pair])],
        "pair_column": columns.pair,
        "label_column": columns.label,
        "labels": {},
        "tool": table.tool,
        "encoding": table.encoding,
        "warnings": table.warnings,
    }


def title_of(table: Table) -> str:
    kind = ", ".join(filter(None, (table.tool, table.encoding)))
    return f"{table.name} ({kind})" if kind else table.name


def excerpt(text: str) -> str:
    return " ".join(text[:500].split())[:60]


def text_input(cells: Cells, columns: Columns) -> Input:
    # JSON rows may differ from one another: some strings, some objects, some already split.
    parts = [cells[name] for name in columns.text if name in cells]
    text, *more = parts or [cells.get("text", cells.get("tokens", ""))]
    if more:
        text = " ".join(filter(str.strip, (Input.of({"text": x}).text for x in parts)))
    elif isinstance(text, list) and text == cells.get("tokens"):
        return Input.of({"tokens": text})
    return Input.of({"text": text, "text_pair": cells.get(columns.pair) if columns.pair else None})


def describe(columns: Columns) -> str:
    roles = {
        "text": columns.text,
        "pair": [columns.pair],
        "choices": columns.choices,
        "label": columns.flags or [columns.label],
    }
    return ", ".join(
        f"{role} in column {quoted(map(str, names))}" for role, names in roles.items() if any(names)
    )
