"""Entities that are given by their values: in a column for each slot, or together in one cell."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from zhima.readers.cells import is_number, structured
from zhima.readers.labels import is_blank, look_like_classes, many_numbers
from zhima.readers.names import WORDS, by_name, is_id_name, is_label_name, is_text_name
from zhima.readers.offsets import cuts_word
from zhima.readers.profiles import class_columns, profile
from zhima.readers.spans import LABEL_KEYS, first_of
from zhima.readers.table import Cells, Fault, Row, Table
from zhima.text.tags import Span

Value = tuple[str, str]  # a slot, and the words that fill it

_VALUE_KEYS = "text", "value", "word", "mention", "name", "entity"
_NO_SLOTS = *WORDS, "keywords", "关键词", "answer", "answers", "answer_text", "答案", "回答"
_TYPED_SLOT = re.compile(r"(?:^|[;；,，|\n])\s*([^\W\d][\w. -]{0,39}?)\s*[:：=]\s*")
_BRACKETED = re.compile(r"([^()（）]+)[(（]([^()（）]+)[)）]")
_BETWEEN = re.compile(r"[;；,，、|/\n]")
_NO_VALUE = re.compile(r"(?i)n/?a|nan|null|none|无|[-—/]+|\{\}")


class SlotColumn(NamedTuple):
    """A column that gives entities by their values, without offsets."""

    name: str
    turned: bool  # its pairs give the value first, and then the slot
    share: float  # of its values that are in the texts of their rows
    names_slots: bool  # its cells name the slots, so the column's name is not one

    def values(self, cells: Cells, text: str) -> list[Value]:
        return _values(self.name, cells.get(self.name), text, self.turned)


def slot_column(table: Table, name: str, text_column: str) -> SlotColumn:
    """Read a column as slot values.

    Its pairs are read in whichever order finds more values in the texts, or on a tie gives fewer slots.
    """
    sample = table.sample[:: len(table.sample) // 200 + 1]
    rows = [(cells.get(name), text) for cells in sample if isinstance(text := cells.get(text_column), str)]

    def read(turned: bool) -> tuple[SlotColumn, int]:
        values = [(*value, text) for cell, text in rows for value in _values(name, cell, text, turned)]
        found = sum(
            any(_occurrences(words, text)) and words.strip() != text.strip() for _, words, text in values
        )
        slots = {slot for slot, _, _ in values}
        return SlotColumn(name, turned, found / max(len(values), 1), bool(slots - {name})), len(slots)

    readings = [read(False)]
    readings += [read(True)] if readings[0][0].names_slots else []
    return max(readings, key=lambda x: (x[0].share, -x[1]))[0]


def _values(slot: str, cell: object, text: str, turned: bool) -> list[Value]:
    """List the values in a cell. Those that the cell gives no slot for fill `slot`."""
    if isinstance(cell, str) and not _NO_VALUE.fullmatch(cell.strip()) and any(_occurrences(cell, text)):
        return [(slot, cell)]
    value = structured(cell)
    if isinstance(value, list):
        return [found for item in value for found in _item_values(slot, item, text, turned)]
    if isinstance(value, Mapping):
        return [found for pair in value.items() for found in _pair_values(pair, text, turned)]
    if is_blank(typed := "" if value is None else str(value).strip()) or _NO_VALUE.fullmatch(typed):
        return []
    if any(_occurrences(typed, text)):
        return [(slot, typed)]
    if pairs := _typed_pairs(typed):
        return [found for pair in pairs for found in _pair_values(pair, text, turned)]
    return [(slot, re.sub(r"(?<=\d)\.0$", "", part)) for part in _BETWEEN.split(typed) if part.strip()]


def _typed_pairs(typed: str) -> list[tuple[str, str]]:
    """Split `city: Oslo; day: Friday`, or `Oslo (city), Friday (day)`."""
    if len(parts := _TYPED_SLOT.split(typed)) > 1 and not parts[0]:
        return list(zip(parts[1::2], parts[2::2], strict=True))
    found = [_BRACKETED.fullmatch(part.strip()) for part in _BETWEEN.split(typed) if part.strip()]
    return [(x[1].strip(), x[2].strip()) for x in found if x] if all(found) else []


def _pair_values(pair: Sequence[Any], text: str, turned: bool) -> list[Value]:
    slot, words = pair[::-1] if turned and isinstance(pair[1], str) else pair
    return _values(str(slot), words, text, turned)


def _item_values(slot: str, item: Any, text: str, turned: bool) -> list[Value]:
    """List the values in a list's item: a value, an object with a slot and a value, or the two as a pair."""
    if isinstance(item, list | tuple) and len(item) == 2:
        return _pair_values(item, text, turned)
    if isinstance(item, Mapping) and (key := next((x for x in LABEL_KEYS if x in item), None)):
        return _values(str(item[key]), first_of(item, (x for x in _VALUE_KEYS if x != key)), text, turned)
    return _values(slot, item, text, turned)


def slot_columns(table: Table, text: str) -> list[SlotColumn]:
    """Find the columns whose values are in the text of their rows."""
    task_given, columns = bool(table.reading.task), []
    for name in table.names:
        if name == text or is_id_name(name) or by_name([name], _NO_SLOTS):
            continue
        column = slot_column(table, name, text)
        # A class or a title may be found in its text too. With no header, a column cannot name its slot.
        other_job = (
            by_name([name], ("label", "intent")) if task_given else is_label_name(name) or is_text_name(name)
        )
        if column.names_slots or (table.has_header and not other_job):
            columns.append(column)
    sure = task_given or any(column.share >= 0.75 for column in columns)
    return [column for column in columns if sure and column.share >= 0.5]


def slots_are_labels(table: Table, columns: Sequence[SlotColumn], text: str) -> bool:
    """True if the slot columns are the table's labels.

    Values from the text may also be classes, or stand beside the labels, as an aspect or options do.
    """
    if table.reading.label_column:
        return columns[0].names_slots
    slots = [column.name for column in columns]
    if len(columns) == 1 and not columns[0].names_slots:
        own = table.texts(slots[0])
        if len(own) > 0.9 * len(table.sample) and look_like_classes(own):
            return False
    rest = [x for x in table.names if x not in (text, *slots) and table.texts(x) and not is_id_name(x)]
    full = [x for x in rest if len(table.texts(x)) > len(table.sample) / 2]
    values = [x for name in slots for x in table.texts(name)]
    return not (
        sum(map(is_number, values)) > 0.8 * len(values)
        or any(map(is_label_name, rest))
        or any(profile(table, x).distinct > 1 for x in class_columns(table, full))
        or any(profile(table, x).prose or many_numbers(table.texts(x)) for x in full)
    )


def gather_entity_rows(table: Table) -> None:
    """Where each row has one entity and its type, make a row for each text, with all its `entities`."""
    value = by_name(table.names, ("entity", "mention", "entity_text", "value", "实体"))
    slot = by_name(table.names, ("entity_type", "type", "slot", "实体类型", "类型"))
    text = next((name for name in table.names if is_text_name(name)), None)
    if not (table.wanted.labels and table.wanted.words and value and slot and text):
        return
    if (
        any(map(is_label_name, table.names))
        or table.reading.label_column
        or slot_column(table, value, text).share < 0.75
    ):
        return
    texts: dict[str, Row] = {}
    for row in table.rows:
        own = texts.setdefault(
            words := str(row.cells.get(text, "")), Row(row.number, {text: words, "entities": []})
        )
        own.cells["entities"].append({"type": row.cells.get(slot), "value": row.cells.get(value)})
    table.names = []
    table.take(texts.values())


def locate(values: Iterable[Value], text: str) -> tuple[Span, ...]:
    """Mark every place of each value, the longest value first. Slots that share one take it in turn."""
    slots = defaultdict[str, list[str]](list)
    for slot, words in values:
        slots[words.strip()].append(slot)
    spans: list[Span] = []
    for words in sorted(slots, key=len, reverse=True):
        free = [x for x in _occurrences(words, text) if not _overlaps(x, spans)]
        if len(free) < len(set(own := slots[words])):
            raise Fault(
                "spans that overlap" if any(_occurrences(words, text)) else "a value that is not in its text"
            )
        spans += [Span(start, end, own[min(i, len(own) - 1)]) for i, (start, end) in enumerate(free)]
    return tuple(sorted(spans))


def _overlaps(place: tuple[int, int], spans: Sequence[Span]) -> bool:
    return any(place[0] < span.end and span.start < place[1] for span in spans)


@lru_cache(maxsize=4)
def _folded(text: str) -> str:
    """Lower-case a text and make its whitespace plain spaces, keeping every character at its offset."""
    lower = text.lower()
    return re.sub(r"\s", " ", lower if len(lower) == len(text) else text)


def _occurrences(words: str, text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each whole-word occurrence of `words`, ignoring case."""
    folded, words = _folded(text), _folded(words.strip())
    start = folded.find(words) if words else -1
    while start >= 0:
        end = start + len(words)
        if whole := not (cuts_word(text, start) or cuts_word(text, end)):
            yield start, end
        start = folded.find(words, end if whole else start + 1)
