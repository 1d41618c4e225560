"""A table of texts or pairs with one label each."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from zhima.errors import DataError
from zhima.readers.cells import structured
from zhima.readers.columns import choose_columns, declared_label
from zhima.readers.labels import (
    is_blank,
    joined_labels,
    label_key,
    looks_tagged,
    many_numbers,
    merge_spellings,
)
from zhima.readers.names import by_name, is_label_name
from zhima.readers.refusals import quoted, unclear
from zhima.readers.slots import slot_columns
from zhima.readers.table import Row, Table, Unlabelled
from zhima.storage.manifest import Columns
from zhima.tasks.layouts.entities import without_entities
from zhima.tasks.reader import Reader
from zhima.text.inputs import Input

_SCALES = "sentiment", "polarity", "stance", "情感", "情绪"


class ClassReader(Reader[str]):
    task, purpose = "classify", "rows to classify"
    uses_unlabelled = labels_are_names = True

    def find_columns(self, table: Table) -> Columns:
        return choose_columns(without_entities(table))

    def fits(self) -> bool:
        table, column = self.table, self.columns.label
        labels = [x for cell in self.cells(column) if not is_blank(x := str(cell).strip())]
        counts = Counter(map(label_key, labels))
        meant = is_label_name(column or "") or not table.has_header or column == declared_label(table)
        if joined := joined_labels(counts):
            ambiguity, other = f"{joined[0]!r} could be one label or several", "multilabel"
        elif many_numbers(labels) and not (meant and _are_class_numbers(counts)):
            other = "regress"
            ambiguity = f"'{column}' has {len(counts):,} different numbers, which could be classes or amounts"
        elif len(labels) > 20 and len(counts) > 0.9 * len(labels):
            other = "translate"
            ambiguity = f"nearly every row has a '{column}' of its own, as an ID or a translation would"
        else:
            self._mention_entities()
            return True
        problem = f"{ambiguity}. Pass --task classify or --task {other}, if that column is right"
        raise unclear(table, problem, "--label-column")

    def _mention_entities(self) -> None:
        table, others = self.table, without_entities(self.table).names
        marked = [x for x in table.names if x not in others and any(cells.get(x) for cells in table.sample)]
        found = marked or [column.name for column in slot_columns(table, self.columns.text[0])]
        if found == [self.columns.label] and not table.reading.label_column:
            table.warn(f"'{found[0]}' is taken for classes. If its values are entities, pass --task tag.")
        elif unused := [name for name in found if name != self.columns.label]:
            table.warn(f"the entities in {quoted(unused)} are not used. --task tag reads them.")

    def prepare(self, rows: list[Row]) -> None:
        labels = [label for cell in self.cells(self.columns.label) if isinstance(label := _single(cell), str)]
        kept = {label for label in set(labels) if not is_blank(label)}
        if "-1" in (keys := set(map(label_key, kept))) and not self._minus_one_is_a_class(keys):
            kept = {label for label in kept if label_key(label) != "-1"}
        self.spelling = merge_spellings(self.table, [label for label in labels if label in kept])
        classes, empty = set(self.spelling.values()), sum(map(self.is_submitted_empty, rows))
        # Where one label was asked about, an empty answer is a no.
        self.negative = (
            f"not {min(classes)}" if len(classes) == 1 and self.table.several is not False else None
        )
        if empty and not self.negative:
            self.table.warn(
                f"{empty:,} of the rows were submitted with no answer, and count as unlabelled. "
                "If no label applies to them, pass --task multilabel."
            )
        if self.table.delimiter and _head_their_rows([self.spelling.get(label) for label in labels]):
            self.table.warn(
                "each label is in one row only, and the rows below it count as unlabelled. "
                "If the labels were merged cells, give zhima the workbook, or fill the column down."
            )
        if looks_tagged(list(kept)):
            self.table.warn(
                f"each tag in '{self.columns.label}' is taken for a class. If it is not, pass --task tag."
            )

    def _minus_one_is_a_class(self, keys: set[str]) -> bool:
        """True if -1 is a class, as at the low end of a scale. Otherwise it marks a row with no label."""
        if said := self.table.reading.minus_one:
            return said == "class"
        if keys == {"-1", "0", "1"} and not by_name([self.columns.label or ""], _SCALES):
            raise self.table.error(
                "beside 0 and 1, the label -1 could be a class or mark a row with no label. "
                "Pass --minus-one class or --minus-one unlabelled."
            )
        return "-2" in keys or ("1" in keys and keys <= {"-1", "0", "1"})

    def label(self, row: Row, item: Input) -> str:
        if not isinstance(label := _single(row.cells.get(self.columns.label or "", "")), str):
            names = isinstance(label, list) and all(isinstance(x, str | int) for x in label)
            remedy = "Keep one label a row, or pass --task multilabel." if names else "Write its name alone."
            raise DataError(f"the label {label!r:.60} is not a single value. {remedy}")
        if self.negative and self.is_submitted_empty(row):
            return self.negative
        if "\n" in item.text and self.table.format == "CSV":
            self._check_stray_quotes(item.text)
        if label not in self.spelling:
            raise Unlabelled("no label")
        return self.spelling[label]

    def _check_stray_quotes(self, text: str) -> None:
        """Refuse a text whose lines all have labels: two stray quotes have joined those rows into a cell."""
        lines = [re.split("[,;]", line) for line in text.splitlines()]
        for some, at in ((lines[:-1], -1), (lines[1:], 0)):
            if some and all(len(cells) > 1 and cells[at] in self.spelling for cells in some):
                raise DataError(
                    "a quote opens here and swallows the rows below. "
                    'Close it, and write a quote inside a cell as "".'
                )

    def uses(self, item: Input, label: str) -> Iterable[tuple[str, str]]:
        return [(label, item.text)]


def _single(cell: object) -> object:
    """Unwrap a list of at most one label into a string. Any other cell is only parsed."""
    value = structured(cell)
    if isinstance(value, list) and len(value) < 2 and not any(isinstance(x, list | dict) for x in value):
        return "".join(map(str, value))
    return value


def _head_their_rows(labels: list[str | None]) -> bool:
    """True if each label stands once above a run of blanks, as a merged cell does when it is saved as CSV."""
    counts = Counter(filter(None, labels))
    above_blanks = sum(bool(label and not below) for label, below in pairwise(labels))
    return 1 < len(counts) == counts.total() and bool(labels[0]) and above_blanks > len(counts) / 2


def _are_class_numbers(counts: Counter[str]) -> bool:
    """True if the numbers look like class IDs: they count up from 0 or 1, or repeat often."""
    numbers = [int(key) for key in counts if re.fullmatch(r"\d{1,18}", key)]
    counting = bool(numbers) and min(numbers) <= 1 and max(numbers) < 1.5 * len(numbers)
    return len(numbers) > 0.8 * len(counts) and counts.total() >= (1.5 if counting else 10) * len(counts)
