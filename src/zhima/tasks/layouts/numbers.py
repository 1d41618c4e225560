"""A table with a number to learn for each text or pair."""

import re
from statistics import fmean
from typing import Any

from zhima.errors import DataError
from zhima.readers.cells import decimal_mark, is_number, number
from zhima.readers.columns import choose_columns, declared_label
from zhima.readers.labels import has_fractions, is_blank, joined_labels, many_numbers
from zhima.readers.names import is_id_name, name_key
from zhima.readers.profiles import class_columns, profile
from zhima.readers.refusals import quoted, unclear
from zhima.readers.table import Fault, JsonNumber, Row, Table, Unlabelled
from zhima.storage.manifest import Columns
from zhima.tasks.reader import Labelled, Reader
from zhima.text.inputs import Input

_SCORES = re.compile(
    r".*(score|rating|similarity|relatedness|stars|grade|price|分数|评分|得分|相似度|价格)|value|y|amount|金额"
)


class NumberReader(Reader[float]):
    task, purpose = "regress", "rows to score (regress)"
    counted = "number", "", "text"

    def find_columns(self, table: Table) -> Columns:
        values = {name: table.texts(name) for name in table.answers or table.names if not is_id_name(name)}
        found = [
            name for name, texts in values.items() if sum(map(is_number, texts)) >= max(len(texts) / 2, 1)
        ]
        if table.reading.label_column is not None or declared_label(table) in found or len(table.names) == 1:
            return choose_columns(table)
        found = [name for name in found if not _are_row_numbers(values[name])] or found
        named = [name for name in found if _SCORES.fullmatch(name_key(name))]
        if len(found := named or [name for name in found if many_numbers(values[name])] or found) != 1:
            problem = f"the number could be in {quoted(found)}" if found else "no column holds numbers"
            raise unclear(table, problem, "--label-column")
        return choose_columns(table, found[0])

    def fits(self) -> bool:
        """True if the numbers are what to learn.

        Any column may hold numbers, so its name must say so, or it must be the label column and hold
        fractions.
        """
        table, column, meant = self.table, self.columns.label or "", declared_label(self.table)
        texts = [text for cell in self.cells(column) if not is_blank(text := str(cell).strip())]
        if not many_numbers(texts) or meant not in (None, column):
            return False
        if not _SCORES.fullmatch(name_key(column)) and _are_class_lists(texts):
            return False
        fractions, named = has_fractions(texts), _SCORES.fullmatch(name_key(column))
        rest = set(table.names) - {column, *self.columns.text, self.columns.pair}
        classes = [] if meant else class_columns(table, sorted(rest))
        if others := [name for name in classes if profile(table, name).distinct > 1]:
            if named:
                raise unclear(table, f"the label could be in {quoted([column, *others])}", "--label-column")
            return False
        return bool(named) or (fractions and bool(meant or not table.has_header))

    def prepare(self, rows: list[Row]) -> None:
        written = [str(x) for x in self.cells(self.columns.label) if not isinstance(x, JsonNumber)]
        try:
            self.mark = decimal_mark(written)
        except DataError as error:
            raise self.table.error(f"in column '{self.columns.label}', {error}") from None

    def label(self, row: Row, item: Input) -> float:
        cell = row.cells.get(self.columns.label or "", "")
        if (value := number(str(cell), "." if isinstance(cell, JsonNumber) else self.mark)) is None:
            raise (
                Unlabelled("no label")
                if is_blank(str(cell))
                else Fault("a label that is not a finite number")
            )
        return value

    def facts(self, data: Labelled[float]) -> dict[str, Any]:
        return {"range": [min(data.labels), max(data.labels)], "mean": fmean(data.labels)}


def _are_class_lists(texts: list[str]) -> bool:
    """True if most rows have one class number, and the others several with commas between."""
    commas = [text for text in texts if "," in text]
    return 0 < len(commas) < len(texts) / 2 and {*commas} <= {*joined_labels(set(texts))}


def _are_row_numbers(texts: list[str]) -> bool:
    numbers = [int(text) for text in texts if text.isdecimal() and len(text) < 20]
    return len(numbers) == len(texts) > 2 and numbers == sorted(set(numbers))
