"""Deciding from a file's cells whether it has labels.

If so, it is read as labelled, and any faults are reported.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from zhima.errors import DataError
from zhima.readers.columns import find_column
from zhima.readers.labels import is_blank, label_key
from zhima.readers.lines import FASTTEXT
from zhima.readers.names import by_name, is_id_name, is_label_name, name_key
from zhima.readers.profiles import class_columns
from zhima.readers.reading import Reading, Wanted
from zhima.readers.rows import open_table
from zhima.readers.sheet_columns import SHEET_COLUMNS, find_sheet_columns, is_list_of_suspects
from zhima.storage.manifest import Columns

_LONGEST_LABEL = 200
_PLAIN_SHEET = {"text", "text_pair", "label", *SHEET_COLUMNS}


@dataclass(frozen=True)
class Survey:
    """A count of each column's values in one file, from which its label columns are judged."""

    source: Any
    reading: Reading
    rows: int = 0  # 0 if it is no table of texts, and then a task's reader decides
    values: dict[str, Counter[str]] = field(default_factory=dict)  # of the filled cells of each column
    named: Sequence[str] = ()  # the columns that a flag, a labelling tool or their own names make labels
    classes: Sequence[str] = ()  # the columns that only look like labels
    lists_suspects: bool = False  # it is laid out as a sheet of likely wrong labels

    @classmethod
    def of(cls, source: Any, reading: Reading) -> "Survey":
        reading = _reading_if_sheet(source, reading)
        with suppress(DataError), open_table(source, reading, Wanted()) as table:
            values, rows = {name: Counter[str]() for name in table.names}, 0
            for row in table.rows:
                rows += 1
                for name, cell in () if row.unlabelled else row.cells.items():
                    if not is_blank(text := str(cell).strip()[:_LONGEST_LABEL]) and text != "-1":
                        values.setdefault(name, Counter())[text] += 1
            if len(values) == 1:
                return cls(source, reading, rows)
            added = find_sheet_columns(table.names)
            if reading.label_column:
                named = list(filter(None, [find_column(table, reading.label_column)]))
                return cls(
                    source,
                    reading,
                    rows,
                    {name: values[name] for name in named},
                    named,
                    (),
                    is_list_of_suspects(added),
                )
            values = {x: own for x, own in values.items() if x != added.get("file")}
            values = {x: own for x, own in values.items() if x in table.answers or not is_id_name(x)}
            named = list(table.answers if table.tool else filter(is_label_name, values))
            if table.format == FASTTEXT:
                named = ["1"]
            return cls(
                source, reading, rows, values, named, class_columns(table, values), is_list_of_suspects(added)
            )
        return cls(source, reading)

    def beside(self, lead: "Survey", columns: Columns) -> "Survey":
        """Return this survey, adjusted to `lead`.

        The columns that `lead` has its labels in are labels here too, and its other columns are not.
        """
        theirs = columns.flags or [columns.label or ""]
        same = list(filter(None, (by_name(self.values, [name]) for name in theirs)))
        values = {x: own for x, own in self.values.items() if x in same or not by_name(lead.values, [x])}
        return replace(self, values=values, named=same or [x for x in self.named if x in values])

    def holding_labels_of(self, sheet: "Survey") -> "Survey | None":
        """Return this survey, set to read the column that has a sheet's labels, or None if no column does."""
        known = [label for name in sheet.named or sheet.classes for label in sheet.values[name]]
        return replace(self, reading=self.reading_for(known)) if self._column_holding(known) else None

    def shows_labels(self, known: Iterable[str]) -> bool:
        """True if the file seems to have labels, or is no table and so cannot be judged here."""
        flags = by_name(self.classes, known)  # a column for each label
        return not self.rows or bool(self._count_filled(self.named) or self._column_holding(known) or flags)

    def is_partly_filled(self, files: Sequence["Survey"]) -> bool:
        """True if a column that looks like labels has empty cells in any of the files."""
        return any(file._count_filled([name]) < file.rows for name in self.classes for file in files)

    def label_evidence(self, known: Iterable[str]) -> tuple[int, ...]:
        """Return a sort key that is highest for the file with the clearest labels.

        A column called `label` outranks a `category`, as it does within one file.
        """
        exact = [name for name in self.named if name_key(name) in ("label", "标签")]
        lists = any(
            text[0] == "[" for name in exact or self.named or self.classes for text in self.values[name]
        )
        return (
            not self.rows,
            lists,  # the other files may happen to have one label a row
            self._count_filled(exact),
            self._count_filled(self.named),
            bool(self._column_holding(known)),
            len(self.classes),
            self._count_filled(self.classes),
        )

    def reading_for(self, known: Iterable[str]) -> Reading:
        """Return the reading options.

        If no named column has labels, they name the column that has `known` ones.
        """
        column = None if self._count_filled(self.named) else self._column_holding(known)
        return self.reading.model_copy(update={"label_column": column}) if column else self.reading

    def _count_filled(self, names: Iterable[str]) -> int:
        return sum(self.values[name].total() for name in names if name in self.values)

    def _column_holding(self, known: Iterable[str]) -> str | None:
        """Find a column whose cells are mostly the known labels, alone or in lists."""
        keys = set(map(label_key, known))
        for name, values in self.values.items() if keys else ():
            firsts = ((text.strip("[]").split(",")[0].strip("\"' "), text) for text in values)
            if 2 * sum(values[own[1]] for own in firsts if keys & {*map(label_key, own)}) > values.total():
                return name
        return None


def _reading_if_sheet(source: Any, reading: Reading) -> Reading:
    """Drop, if the source is a sheet, the flags that describe the user's file from which it was made."""
    plain = reading.model_copy(update={"encoding": None, "header": None, "sheet": None})
    bare = Reading(task=reading.task, minus_one=reading.minus_one)
    if reading != bare:
        with suppress(DataError), open_table(source, bare, Wanted()) as table:
            if find_sheet_columns(table.names):
                return bare if {*table.names} <= _PLAIN_SHEET else plain
    return reading
