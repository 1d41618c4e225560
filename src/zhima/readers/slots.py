"""Entities that are given by their values: in a column for each slot, or together in one cell."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from zhima.readers.cells import is_number, structured
from zhima.readers.labels import is_blank, many_numbers
from zhima.readers.names import WORDS, by_name, names_id, names_label, names_text
from zhima.readers.offsets import cuts_word
from zhima.readers.profiles import class_columns, profile
from zhima.readers.spans import LABEL_KEYS, first_of
from zhima.readers.table import Fault, Row, Table
from zhima.text.tags import Span

Value = tuple[str, str]  # a slot, and the words that fill it

_VALUE_KEYS = "text", "value", "word", "mention", "name", "entity"
_NO_SLOTS = *WORDS, "keywords", "关键词", "answer", "answers", "answer_text", "答案", "回答"
_TYPED_SLOT = re.compile(
    r"(?:^|[;；,，|\n])\s*([^\W\d][\w. -]{0,39}?)\s*[:：=]\s*"
)  # city: Oslo; day: Friday
_BETWEEN = re.compile(r"[;；,，、|/\n]")
_NO_VALUE = re.compile(r"(?i)n/?a|nan|null|none|无|[-—/]+|\{\}")


def slot_values(column: str, cell: object, text: str) -> list[Value]:
    """List the values in a cell. One that the cell gives no slot for fills the slot named by the column."""
    if isinstance(cell, str) and not _NO_VALUE.fullmatch(cell.strip()) and any(_places(cell, text)):
        return [(column, cell)]
    value = structured(cell)
    if isinstance(value, list):
        return [found for item in value for found in _item_values(column, item, text)]
    if isinstance(value, Mapping):
        return [found for slot, x in value.items() for found in slot_values(str(slot), x, text)]
    if is_blank(typed := "" if value is None else str(value).strip()) or _NO_VALUE.fullmatch(typed):
        return []
    if len(parts := _TYPED_SLOT.split(typed)) > 1 and not parts[0]:
        return slot_values(column, [list(pair) for pair in zip(parts[2::2], parts[1::2], strict=True)], text)
    words = [re.sub(r"(?<=\d)\.0$", "", part) for part in _BETWEEN.split(typed) if part.strip()]
    return [(column, typed)] if any(_places(typed, text)) else [(column, x) for x in words]


def _item_values(column: str, item: Any, text: str) -> list[Value]:
    """An item is a value, an object with a slot and a value, or the two as a pair in either order."""
    if isinstance(item, list | tuple) and len(item) == 2:
        turned = any(_places(str(item[1]), text)) and not any(_places(str(item[0]), text))
        value, slot = item[::-1] if turned else item
        return slot_values(str(slot), value, text)
    if isinstance(item, Mapping) and (key := next((x for x in LABEL_KEYS if x in item), None)):
        return slot_values(str(item[key]), first_of(item, (x for x in _VALUE_KEYS if x != key)), text)
    return slot_values(column, item, text)


def slot_columns(table: Table, text: str) -> tuple[str, ...]:
    """Find the columns whose values are in the text of their rows."""
    told, shares = bool(table.reading.task), {}
    for name in table.names:
        if name == text or names_id(name) or by_name([name], _NO_SLOTS):
            continue
        share, names_slots = share_found(table, name, text)
        # A class or a title may be found in its text too. With no header, a column cannot name its slot.
        other_job = by_name([name], ("label", "intent")) if told else names_label(name) or names_text(name)
        if names_slots or (table.has_header and not other_job):
            shares[name] = share
    sure = told or max(shares.values(), default=0) >= 0.75
    return tuple(name for name, share in shares.items() if sure and share >= 0.5)


def are_what_to_learn(table: Table, slots: Sequence[str], text: str) -> bool:
    """Values from the text may also stand beside the labels, as an aspect or a choice's options do."""
    if table.reading.label_column:
        return share_found(table, slots[0], text)[1]
    rest = [x for x in table.names if x not in (text, *slots) and table.texts(x) and not names_id(x)]
    full = [x for x in rest if len(table.texts(x)) > len(table.sample) / 2]
    values = [x for name in slots for x in table.texts(name)]
    return not (
        sum(map(is_number, values)) > 0.8 * len(values)
        or any(map(names_label, rest))
        or any(profile(table, x).distinct > 1 for x in class_columns(table, full))
        or any(profile(table, x).prose or many_numbers(table.texts(x)) for x in full)
    )


def share_found(table: Table, column: str, text_column: str) -> tuple[float, bool]:
    """Find the share of a column's values that are in their rows' texts, and whether it names their slots."""
    found, named = [], False
    for cells in table.sample[:: len(table.sample) // 200 + 1]:
        if isinstance(text := cells.get(text_column), str):
            values = slot_values(column, cells.get(column), text)
            found += [any(_places(words, text)) and words.strip() != text.strip() for _, words in values]
            named = named or any(slot != column for slot, _ in values)
    return sum(found) / max(len(found), 1), named


def gather_entity_rows(table: Table) -> None:
    """Where each row has one entity and its type, make a row for each text, with all its `entities`."""
    value = by_name(table.names, ("entity", "mention", "entity_text", "value", "实体"))
    slot = by_name(table.names, ("entity_type", "type", "slot", "实体类型", "类型"))
    text = next((name for name in table.names if names_text(name)), None)
    if not (table.wanted.labels and table.wanted.words and value and slot and text):
        return
    if (
        any(map(names_label, table.names))
        or table.reading.label_column
        or share_found(table, value, text)[0] < 0.75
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
        free = [x for x in _places(words, text) if not _overlaps(x, spans)]
        if len(free) < len(set(own := slots[words])):
            raise Fault(
                "spans that overlap" if any(_places(words, text)) else "a value that is not in its text"
            )
        spans += [Span(start, end, own[min(i, len(own) - 1)]) for i, (start, end) in enumerate(free)]
    return tuple(sorted(spans))


def _overlaps(place: tuple[int, int], spans: Sequence[Span]) -> bool:
    return any(place[0] < span.end and span.start < place[1] for span in spans)


@lru_cache(maxsize=4)
def _folded(text: str) -> str:
    """In lower case and with plain spaces, and with every character still in its place."""
    lower = text.lower()
    return re.sub(r"\s", " ", lower if len(lower) == len(text) else text)


def _places(words: str, text: str) -> Iterator[tuple[int, int]]:
    """Where the words stand whole, in any case."""
    folded, words = _folded(text), _folded(words.strip())
    start = folded.find(words) if words else -1
    while start >= 0:
        end = start + len(words)
        if whole := not (cuts_word(text, start) or cuts_word(text, end)):
            yield start, end
        start = folded.find(words, end if whole else start + 1)
