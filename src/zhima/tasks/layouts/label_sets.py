"""A table with any number of labels a row: in a list, joined in one cell, or in a column each."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from zhima.readers.cells import is_number, structured
from zhima.readers.columns import choose_columns, declared_label
from zhima.readers.labels import (
    are_clearly_joined,
    is_blank,
    label_key,
    merge_spellings,
    split_labels,
)
from zhima.readers.lines import FASTTEXT
from zhima.readers.names import all_by_name, is_id_name, is_label_name
from zhima.readers.profiles import class_columns, profile
from zhima.readers.refusals import quoted
from zhima.readers.table import Cells, Fault, Row, Table, Unlabelled
from zhima.storage.manifest import Columns
from zhima.tasks.layouts.entities import without_entities
from zhima.tasks.reader import Labelled, Reader
from zhima.text.inputs import Input

Labels = tuple[str, ...]


_ON, _OFF = {"1", "true", "yes", "是"}, {"0", "false", "no", "否"}


class LabelsReader(Reader[Labels]):
    task, purpose = "multilabel", "rows with any number of labels (multilabel)"
    uses_unlabelled = labels_are_names = True

    def find_columns(self, table: Table) -> Columns:
        table = without_entities(table)
        trained, label = table.wanted.trained, declared_label(table)
        flags = [name for name in table.names if not is_id_name(name) and _holds_flags(table.texts(name))]
        learnt = all_by_name(table.names, trained.flags) if trained else ()
        if table.reading.label_column is None and learnt:
            flags = list(learnt)
        elif table.reading.label_column is not None or len(flags) < 2 or (label and label not in flags):
            lists = [
                x
                for x in table.names
                if x != "tokens" and any(_is_list(cells.get(x)) for cells in table.sample)
            ]
            return choose_columns(table, label or (lists[0] if len(lists) == 1 else None))
        return choose_columns(table, others=flags).model_copy(update={"label": None, "flags": tuple(flags)})

    def fits(self) -> bool:
        table, columns = self.table, self.columns
        if not columns.flags:
            cells = self.cells(columns.label)
            if any(_is_list(cell) and structured(cell) != [] for cell in cells):
                return True
            labels = {x for cell in set(map(str, cells)) if not is_blank(x := label_key(cell))}
            return self._none_applies_to_some(labels) or (not table.tool and are_clearly_joined(labels))
        if any(map(is_label_name, table.names)):
            return False
        rest = set(table.names) - {*columns.flags, *columns.text, columns.pair}
        if others := [
            x
            for x in class_columns(table, sorted(rest))
            if len(table.texts(x)) > max(len(table.sample) / 2, profile(table, x).distinct)
        ]:
            raise table.error(
                f"the labels could be in '{others[0]}', or in {quoted(columns.flags)}. Pick one column with "
                "--label-column, or pass --task multilabel for all those of 0 and 1."
            )
        return True

    def _none_applies_to_some(self, labels: set[str]) -> bool:
        """True if an empty answer means that no label applies, though no row has two labels.

        Either the tool allowed several labels, or empty answers are too common to be mistakes.
        """
        table, empty = self.table, sum(map(self.is_submitted_empty, self.table.rows))
        if len(labels) < 2 or table.several is not None:
            return len(labels) > 1 and bool(empty and table.several)
        is_rating = all(map(is_number, labels))
        if len(table.answers) > 1 or is_rating or empty < max(3, len(self.cells(None)) / 10):
            return False
        table.warn(
            f"{empty:,} of the rows were submitted with no answer, so no label applies to them. "
            "If they are slips, pass --task classify."
        )
        return True

    def prepare(self, rows: list[Row]) -> None:
        # A spreadsheet may mark only what applies. Beside zeros, a blank is a gap.
        keys = {x: {label_key(cell) for cell in set(map(str, self.cells(x)))} for x in self.columns.flags}
        self.zeros = {name for name in keys if keys[name] & _OFF}
        lists = [x for cell in self.cells(self.columns.label) if isinstance(x := structured(cell), list)]
        alike = len(set(map(len, lists))) == 1 and len(lists[0]) > 1
        self.vectors = alike and all(
            label_key(str(x)) in ("0", "1", "true", "false") for own in lists for x in own
        )
        names: list[str] = []
        for row in rows:
            with suppress(Fault):
                names += () if row.unlabelled else self._names(row.cells)
        self.spelling = merge_spellings(self.table, names)
        if self.vectors:
            self.table.warn("the lists are flags, so each label is named by its position, from 0.")
        if unused := [name for name in self.columns.flags if name not in self.spelling]:
            self.table.warn(f"no row has {quoted(unused)}.")

    def label(self, row: Row, item: Input) -> Labels:
        if not self.columns.flags and self.is_submitted_empty(row):
            return ()
        return tuple(dict.fromkeys(self.spelling[name] for name in self._names(row.cells)))

    def _names(self, cells: Cells) -> list[str]:
        if self.columns.flags:
            keys = {name: label_key(str(cells.get(name, ""))) for name in self.columns.flags}
            if all(is_blank(key) or key == "-1" for key in keys.values()) and (
                self.zeros or any(keys.values())
            ):
                raise Unlabelled("no label")
            if any(key not in _ON | _OFF and (key or name in self.zeros) for name, key in keys.items()):
                raise Fault("a label's cell that is neither 0 nor 1")
            return [name for name, key in keys.items() if key in _ON]
        labels = structured(cells.get(self.columns.label or "", ""))
        labels = labels.get("choices") if isinstance(labels, Mapping) else labels
        if isinstance(labels, str):
            whole = self.table.tool or self.table.format == FASTTEXT
            bare = labels.strip().removeprefix("[").removesuffix("]")
            labels = [labels] if whole else split_labels(bare)
        if not isinstance(labels, list) or not all(isinstance(x, str | int | float) for x in labels):
            raise Fault("labels that are not a list of names")
        if self.vectors and len(labels) > 1:
            return [str(i) for i, flag in enumerate(labels) if label_key(str(flag)) in _ON]
        names = [name for name in map(str, labels) if not is_blank(name) and name.strip() != "-1"]
        if labels and not names:  # an empty list says that no label applies, and a blank says nothing
            raise Unlabelled("no label")
        return names

    def uses(self, item: Input, label: Labels) -> Iterable[tuple[str, str]]:
        return ((name, item.text) for name in label)

    def facts(self, data: Labelled[Labels]) -> dict[str, Any]:
        return {"flag_columns": list(self.columns.flags), "none_applies": data.labels.count(())}


def _holds_flags(texts: list[str]) -> bool:
    return sum(len(text) < 9 and label_key(text) in _ON | _OFF for text in texts) > 0.7 * len(texts)


def _is_list(cell: object) -> bool:
    value = structured(cell)
    return isinstance(value, list) or (isinstance(value, Mapping) and "choices" in value)
