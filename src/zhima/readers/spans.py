"""Spans of characters, as doccano, Label Studio, Prodigy, Rasa, spaCy and zhima write them."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from zhima.readers.cells import structured
from zhima.readers.labels import label_key, tidy
from zhima.readers.offsets import CONVENTIONS, Convention, Mark
from zhima.readers.table import Fault
from zhima.text.tags import Span

_STARTS = "start", "start_offset", "startPos", "start_pos", "begin"
_ENDS = "end", "end_offset", "endPos", "end_pos"
LABEL_KEYS = "label", "labels", "type", "tag", "entity_type", "entity_group", "slot", "entity"


def records_in(cell: object) -> list[Mapping[str, Any]]:
    """Return a cell's list of objects, which Hugging Face may store as an object of lists."""
    value = structured(cell)
    if isinstance(value, Mapping) and all(isinstance(x, list) for x in value.values()):
        return [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=False)]
    return [x for x in value if isinstance(x, Mapping)] if isinstance(value, list) else []


def first_of(record: Mapping[str, Any], keys: Iterable[str]) -> Any:
    """Return the value of the first of these keys that the record has, or None."""
    return next((record[key] for key in keys if key in record), None)


def span_items(cell: object) -> list[Any] | None:
    """Unwrap a cell's list of spans. Returns None if nobody has annotated the row."""
    value = structured(cell)
    if isinstance(value, Mapping):
        value = (
            records_in(value) if isinstance(value.get("start"), list) else structured(value.get("entities"))
        )
    return value if isinstance(value, list) else None


def holds_spans(cell: object) -> bool:
    first = structured((span_items(cell) or [None])[0])
    if isinstance(first, Mapping):
        return bool(first.keys() & _STARTS and first.keys() & LABEL_KEYS)
    return isinstance(first, list) and len(first) >= 3 and label_key(str(first[0])).isdecimal()


def spans_in(marks: Sequence[Mark], text: str, convention: Convention) -> tuple[Span, ...]:
    """Place a row's marks in its text. Those that quote their words may have a convention of their own."""
    placings = (x.spans(text, marks) for x in (convention, *CONVENTIONS))
    agreeing = (x for x in placings if all(mark.is_at(y, text) for mark, y in zip(marks, x, strict=True)))
    if (placed := next(agreeing, None)) is None:
        inside = all(0 <= mark.start < mark.end <= len(text) for mark in marks)
        raise Fault("a span whose text is not at its offsets" if inside else "a span out of range")
    found = set()
    for start, end, label in placed:
        if not 0 <= start <= end <= len(text):
            raise Fault("a span out of range")
        if not (words := text[start:end].strip()):
            raise Fault("an empty span")
        start = text.index(words, start)
        found.add(Span(start, start + len(words), label))
    spans = tuple(sorted(found))
    if any(before.end > after.start for before, after in pairwise(spans)):
        raise Fault("spans that overlap")
    return spans


def as_mark(item: Any) -> Mark:
    """Read one entry of a cell of spans."""
    quoted = None
    try:
        if isinstance(item, Mapping):
            start, end, label = (first_of(item, keys) for keys in (_STARTS, _ENDS, LABEL_KEYS))
            quoted = None if item.get("text") is None else str(item["text"])
        else:
            start, end, label, *_ = item
        (label,) = label if isinstance(label, list) else [label]
        start, end = int(label_key(str(start))), int(label_key(str(end)))
    except (TypeError, ValueError):
        raise Fault("a span that is not a start, an end and one label") from None
    if not (label := tidy("" if label is None else str(label))):
        raise Fault("a span that has no label")
    return Mark(start, end, label, quoted)


def span_record(start: int | str, text: str, label: str) -> dict[str, Any]:
    """Write a span as an entry of a cell, from its start and its words."""
    return {"start": int(start), "end": int(start) + len(text), "label": label, "text": text}


def without_overlaps(records: Iterable[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Keep each span that overlaps none of those kept before it."""
    kept: list[Mapping[str, Any]] = []
    taken: set[int] = set()
    for record in records:
        start, end = int(record["start"]), int(record["end"])
        if taken.isdisjoint(places := range(start, min(end, start + 10_000))):  # an end may be absurd
            kept.append(record)
            taken.update(places)
    return kept
