"""A table of texts with several choices each, and which one is right."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, ClassVar

from zhima.errors import DataError
from zhima.readers.cells import structured
from zhima.readers.columns import declared_label, named_column
from zhima.readers.labels import is_blank, label_key
from zhima.readers.names import all_by_name, by_name, count_words, is_id_name, is_label_name, name_key
from zhima.readers.profiles import profile
from zhima.readers.refusals import quoted, unclear
from zhima.readers.table import Cells, Fault, JsonNumber, Row, Table, Unlabelled
from zhima.storage.manifest import Columns
from zhima.tasks.layouts.questions import CONTEXTS, QUESTIONS
from zhima.tasks.reader import Labelled, Reader
from zhima.text.inputs import Input

_LISTS = "choices", "options", "endings", "candidates", "选项", "選項"
_CHOICE_COLUMN = re.compile(
    r"(choice|option|opt|ending|answer|alternative|candidate|sol|选项|選項|)([a-z]|\d{1,2})"
)
_STEMS = "sent1", "premise", *CONTEXTS, "ctx", "article", "text", "sentence", "prompt", "题干", "题目"
_LABELS = "label", "answer", "answer_key", "correct", "correct_answer", "gold", "答案", "正确答案", "标签"
_LETTER, _INDEX = re.compile(r"\(?([a-z])[.)]?"), re.compile(r"-?\d{1,9}")


class ChoiceReader(Reader[int]):
    task, purpose, keys = "choice", "rows for choice", "'text' and 'choices'"
    titles = "|".join([*_LISTS, *_LABELS, r"(choice|option|ending|选项)([a-z]|\d\d?)"])
    wants: ClassVar = {"columns": True, "verbatim": True}
    counted = "right choice", "rows", "first text"

    def find_columns(self, table: Table) -> Columns:
        reading, (labelled, trained, *_) = table.reading, table.wanted
        given = [*reading.text_column, *filter(None, [reading.pair_column])]
        text = [named_column(table, name, "--text-column") for name in given]
        label = declared_label(table) if reading.label_column else None
        free = [name for name in table.names if name not in (*text, label)]
        if not table.has_header and len(table.names) > 2:  # the text, its choices, and then the label
            text = text or [free.pop(0)]
            marks = all(
                _INDEX.fullmatch(x) or _LETTER.fullmatch(x) for x in map(label_key, table.texts(free[-1]))
            )
            if not label and (labelled or marks or (trained and trained.label == free[-1])):
                label = free.pop()
            return Columns(text=tuple(text), choices=tuple(free), label=label if labelled else None)
        trained_columns = trained or Columns(text=("",))
        if not (choices := _choice_columns(free) or list(all_by_name(free, trained_columns.choices))):
            problem = "there is no list of 'choices', and no choice1, choice2 and so on"
            raise unclear(table, problem, "--text-column")
        free = [name for name in free if name not in choices and not is_id_name(name)]
        label = label or by_name(free, (trained_columns.label, *_LABELS, *filter(is_label_name, free)))
        free = [name for name in free if name != label]
        parts = list(filter(None, (by_name(free, _STEMS), by_name(free, ("sent2", *QUESTIONS, "text_pair")))))
        before = list(all_by_name(free, trained_columns.text))
        prose = [x for x in free if profile(table, x).prose]
        text = text or (parts if set(before) <= set(parts) else before)
        if not text and len(text := free if len(free) == 1 else prose) != 1:
            raise unclear(table, "the text before the choices is not clear", "--text-column")
        if labelled and not label:
            if len(free := [name for name in free if name not in text]) != 1:
                raise unclear(table, "no column clearly says which choice is right", "--label-column")
            label = free[0]
        if (unused := [name for name in prose if name not in (*text, label)]) and not given:
            table.warn(f"the text in {quoted(unused)} is not used. Repeat --text-column to join columns.")
        return Columns(text=tuple(text), choices=tuple(choices), label=label if labelled else None)

    def fits(self) -> bool:
        """True if the labels pick among the choice columns. Names such as a and b alone could be anything."""
        table, picked = self.table, list[Input]()
        if not table.has_header or (table.reading.text_column and table.reading.label_column):
            return False
        rows = [
            Row(0, cells) for cells in table.sample if str(cells.get(self.columns.label or "", "")).strip()
        ]
        self._find_notation(rows)
        for row in rows:
            with suppress(DataError):
                self.label(row, item := self.input(row.cells))
                picked.append(item)
        worded = any(count_words(text) for item in picked for text in item.choices or ())
        lettered = not any(label_key(text).isdecimal() for text in table.texts(self.columns.label))
        return len(picked) >= max(len(rows) / 2, 1) and (
            worded or lettered or len(self.columns.choices[0]) > 1
        )

    def input(self, cells: Cells) -> Input:
        choices = [cells.get(name, "") for name in self.columns.choices]
        if len(choices) == 1:
            value = structured(choices[0])
            value = (
                structured(value.get("text", list(value.values()))) if isinstance(value, Mapping) else value
            )
            choices = list(value) if isinstance(value, list) else []
        else:
            while choices and not str(choices[-1]).strip():  # a row with fewer choices than the table
                choices.pop()
        if len(choices) < 2:
            raise Fault("fewer than two choices")
        choices = [x.get("text") if isinstance(x, Mapping) else x for x in choices]
        if not all(isinstance(x, str | int | float) for x in choices):
            raise Fault("a choice that is not a text")
        return Input.of({"text": super().input(cells).text, "choices": list(map(str, choices))})

    def prepare(self, rows: list[Row]) -> None:
        if warning := self._find_notation(rows):
            self.table.warn(warning)

    def _find_notation(self, rows: list[Row]) -> str | None:
        """Infer whether the labels spell their choices out, or count them from `first`.

        A file has only one notation. Returns a warning if the user should check it.
        """
        spelt, marks, numbers = 0, 0, []
        for row in rows:
            with suppress(DataError):  # reported when the row is read
                keys = list(map(label_key, self.input(row.cells).choices or ()))
                key = label_key(str(cell := row.cells.get(self.columns.label or "", "")))
                if key not in self._choice_names(row.cells):
                    spelt += key in keys and not isinstance(cell, JsonNumber)
                    numbers += [(int(key), len(keys))] if _INDEX.fullmatch(key) else []
                    marks += _position(key, 0) in range(len(keys) + key.isdecimal())
        self.spelt, self.first = spelt >= max(marks, 1), 0
        if self.spelt:
            return "each label is taken for a choice's text, not its position." if spelt == marks else None
        if not numbers or any(n == 0 for n, _ in numbers):
            return None
        if any(n == count for n, count in numbers):
            self.first = 1
            return "no label is 0, so the choices are counted from 1."
        return (
            "the labels could count from 0 or from 1, and are taken to count from 0. Letters leave no doubt."
        )

    def label(self, row: Row, item: Input) -> int:
        choices, cell = item.choices or (), str(row.cells.get(self.columns.label or "", "")).strip()
        key, keys, marks = label_key(cell), list(map(label_key, choices)), self._choice_names(row.cells)
        if key not in keys and (is_blank(key) or key == "-1"):
            raise Unlabelled("no label")
        if not all(keys):
            raise Fault("an empty choice")
        index = marks.index(key) if key in marks else None if self.spelt else _position(key, self.first)
        if (
            index not in range(len(keys))
            and key in keys
            and not (index is not None and _INDEX.fullmatch(key))
        ):
            index = choices.index(cell) if cell in choices else keys.index(key)
        if index is None or index not in range(len(keys)):
            raise Fault("a label that is none of the choices")
        return index

    def _choice_names(self, cells: Cells) -> list[str]:
        """List the names by which a row's label may refer to its choices.

        Some files give each choice a `label` beside its `text`, and some name the right one's column.
        """
        if len(self.columns.choices) > 1:
            return [label_key(name) if len(name) > 2 else "\0" for name in self.columns.choices]
        value = structured(cells.get(self.columns.choices[0]))
        own = [x.get("label") for x in value if isinstance(x, Mapping)] if isinstance(value, list) else []
        marks = structured(value.get("label")) if isinstance(value, Mapping) else own
        return [label_key(str(mark)) for mark in marks] if isinstance(marks, list) else []

    def uses(self, item: Input, label: int) -> Iterable[tuple[str, str]]:
        return [(str(label), item.text)]

    def facts(self, data: Labelled[int]) -> dict[str, Any]:
        sizes, counts = [len(x.choices or ()) for x in data.inputs], sorted(Counter(data.labels).items())
        more = {"choice_columns": list(self.columns.choices), "choices": [min(sizes), max(sizes)]}
        return {"labels": {str(label): count for label, count in counts}, **more}


def _position(key: str, first: int) -> int | None:
    """Convert a label such as `b`, or a number that counts from `first`, to an index from 0."""
    letter = _LETTER.fullmatch(key)
    return int(key) - first if _INDEX.fullmatch(key) else ord(letter[1]) - ord("a") if letter else None


def _choice_columns(names: list[str]) -> list[str]:
    """Find the choices: a column that holds a list, or a series such as choice1, choice2 or A, B, C."""
    if whole := by_name(names, _LISTS):
        return [whole]
    runs: dict[str, dict[int, str]] = {}
    for name in names:
        if (found := _CHOICE_COLUMN.fullmatch(name_key(name))) and not name.isdecimal():
            runs.setdefault(found[1], {})[_position(found[2], 0) or 0] = name
    unbroken = [run for run in runs.values() if min(run) < 2 and 1 < len(run) == max(run) - min(run) + 1]
    return [name for _, name in sorted(max(unbroken, key=len).items())] if unbroken else []
