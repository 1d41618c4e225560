"""Texts that are grouped under their label, as chatbots keep them, in JSON, YAML or Markdown."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from zhima.readers.cells import structured
from zhima.readers.decoding import Text
from zhima.readers.inline import without_marks
from zhima.readers.names import (
    WORDS,
    are_splits,
    by_name,
    count_words,
    is_label_name,
    is_text_name,
    name_key,
    named_pairs,
)
from zhima.readers.spans import first_of, span_record
from zhima.readers.table import Cells, JsonNumber, Row, Table

GroupedRow = dict[str, Any]  # its text, label and entities

_INTENT_EXAMPLES = (
    *("examples", "patterns", "utterances", "training_phrases", "sample_utterances", "user_says"),
    *("问法", "例句"),
)
_EXAMPLES = (
    *_INTENT_EXAMPLES,
    *("texts", "sentences", "samples", "questions", "queries", "phrases", "example", "pattern"),
    *("样本", "示例", "语料"),
)
_NAMES = "intent_name", "display_name", "name", "意图名称", "名称"
_REPLIES = "response", "responses", "reply", "replies", "answer", "answers", "回复", "回答", "答案"
_NOT_EXAMPLES = {*WORDS, *_REPLIES, "choices", "options", "endings", "candidates", "选项", "選項", "entities"}
_NOT_INTENTS = {"synonym", "regex", "lookup"}  # Rasa lists these among its intents
_COLUMNS = "text", "texts", "sentence", "sentences", "label", "labels", "文本", "标签"
_HEADING, _BULLET = re.compile(r"#+\s*(?:(\w+)\s*:)?\s*(.+)"), re.compile(r"\s*[-*+](?:\s+(.*))?")
_LISTED = re.compile(r"\s*(?:-|[*+•](?=\s))(.*)")  # Rasa needs no space after its dash
_DEEPEST = 3  # wrappers around the groups


def ungroup(table: Table) -> None:
    """Where each row of a table is a group, put a row for each of its examples in its place."""

    label = next(filter(is_label_name, table.names), "")
    columns = _example_columns(table, label)

    def value(cells: Cells) -> Cells:
        if not columns:
            return {name: structured(cell) for name, cell in cells.items()}
        lines = (line for name in columns for line in str(cells.get(name, "")).splitlines() if line.strip())
        return {"label": cells.get(label), "examples": [_after_bullet(line) or line for line in lines]}

    def rows(row: Row) -> list[Row]:
        if row.error or not _group(own := value(row.cells)):
            return [] if row.cells.keys() & _NOT_INTENTS else [row]
        return [example_row(table, row.number, x) for x in _ungrouped(own)]

    if not (table.wanted.prose or table.wanted.verbatim) and any(_group(value(x)) for x in table.sample[:10]):
        table.names, table.delimiter = [], None
        table.take(found for row in table.rows for found in rows(row))


def _example_columns(table: Table, label: str) -> list[str]:
    """Find where a sheet with one row for each label has its texts: on a cell's lines, or in columns."""
    stems = {name: re.sub(r"[\s#_-]*\d+$", "", name) for name in table.names}
    columns = [name for name, stem in stems.items() if by_name([stem, f"{stem}s"], _EXAMPLES)]
    labels = table.texts(label) if columns else []
    if not 1 < len(set(labels)) == len(labels) > len(table.sample) / 2:
        return []
    cells = [structured(cells.get(name, "")) for cells in table.sample for name in columns]
    if not all(isinstance(cell, str) for cell in cells):
        return []
    plural = len(columns) == 1 and by_name(columns, _EXAMPLES)
    return columns if len(columns) > 2 or (plural and any("\n" in x.strip() for x in cells)) else []


def _after_bullet(line: str) -> str | None:
    """Return the text after a line's bullet, or None if it has no bullet."""
    return found[1] if (found := _LISTED.fullmatch(line)) else None


def find_groups(table: Table, whole: Any, depth: int = 0) -> list[object] | None:
    """Find the examples of a document that is, or wraps, a list of groups or an object of them by label."""
    if isinstance(whole, list):
        return [x for value in whole for x in _ungrouped(value)] if any(map(_group, whole)) else None
    if not isinstance(whole, Mapping) or depth > _DEEPEST or _has_text(whole):
        return None
    if _group(whole):
        return _ungrouped(whole)
    nested = {key: x for key, x in whole.items() if isinstance(x, list | Mapping)}
    lists: dict[str, Any] = {
        key: x.get(by_name(x, _EXAMPLES)) if isinstance(x, Mapping) else x for key, x in nested.items()
    }
    filled = [x for x in lists.values() if x != []]
    by_label = len(filled) > 1 and all(_are_texts(x) and not _has_label(x[0]) for x in filled)
    numbered = depth and all(map(str.isdecimal, lists))  # one of the columns that pandas writes
    if by_label and not (numbered or are_splits(lists)) and not _are_columns(table, nested):
        return [example for label, items in lists.items() for example in _examples(label, items)]
    inner = (find_groups(table, x, depth + 1) for key, x in nested.items() if key not in _NOT_EXAMPLES)
    found = list(filter(None, inner))
    return found[0] if len(found) == 1 else None


def example_row(table: Table, number: int, value: object) -> Row:
    """Make a row whose own columns, for a sheet or a prediction, are the text and the label."""
    row = table.row(number, value)
    row.original = {name: cell for name, cell in (row.original or {}).items() if name != "entities"}
    return row


def is_outline(text: Text) -> bool:
    """True if it is Markdown with nothing but headings and their bullets, as Rasa 1 wrote."""
    lines = [line.strip() for line in text.first_lines if line.strip() and "<!--" not in line]
    headings = [found for line in lines if (found := _HEADING.fullmatch(line))]
    bullets = sum(bool(_BULLET.fullmatch(line)) for line in lines)
    plain = text.file.suffix == ".md" and len(headings) > 1 and 0 < bullets == len(lines) - len(headings)
    return plain or bool(bullets and any((found[1] or "").lower() == "intent" for found in headings))


def read_outline(table: Table, text: Text) -> None:
    def rows() -> Iterator[Row]:
        label = None
        for number, line in enumerate(text.lines(), 1):
            line = re.sub("<!--.*?-->", "", line).strip()
            if heading := _HEADING.fullmatch(line):
                label = None if (heading[1] or "").lower() in _NOT_INTENTS else heading[2]
            elif label and (bullet := _BULLET.fullmatch(line)):
                yield from (example_row(table, number, x) for x in _examples(label, [bullet[1] or ""]))

    table.format = "Markdown"
    table.take(rows())


def _ungrouped(value: object) -> list[object]:
    """Give a group's examples. Anything else stays as it is, but for Rasa's lists of words."""
    if group := _group(value):
        return [*_examples(*group)]
    return [] if isinstance(value, Mapping) and value.keys() & _NOT_INTENTS else [value]


def _group(value: object) -> tuple[str, Any] | None:
    """Return the label and the examples of an object that has both and no text of its own, or else None."""
    if not isinstance(value, Mapping) or _has_text(value):
        return None
    names = [key for key, x in value.items() if isinstance(key, str) and isinstance(x, str)]
    label = next(filter(is_label_name, names), None)
    key = by_name(map(str, value), (*_EXAMPLES, "text" if "responses" in value else None))
    if key or by_name(map(str, value), _REPLIES):  # many other things have a name and a list
        label = label or by_name(names, _NAMES)
    if key and label:
        items = value[key]
        return (value[label], items) if items == [] or _are_texts(items) else None
    if any(count_words(value[name]) > 3 for name in names if name != label):
        return None  # it may be a text, with a list of something else beside it
    others = [x for key, x in value.items() if str(key).lower() not in _NOT_EXAMPLES and _are_sentences(x)]
    return (value[label], others[0]) if label and len(others) == 1 else None


def _has_text(value: Mapping[str, Any]) -> bool:
    """True if an object has a text of its own.

    A title or a description does not count, since groups have those. Nor does an intent's reply.
    """
    others = ["title", "description", "描述"]
    if by_name(map(str, value), _INTENT_EXAMPLES):
        others += ["message", "messages", "comment"]
    return any(
        isinstance(x, str) and is_text_name(key) and name_key(key) not in others for key, x in value.items()
    )


def _has_label(item: object) -> bool:
    return isinstance(item, Mapping) and any(map(is_label_name, item))


def _are_texts(items: object) -> bool:
    if isinstance(items, str):
        lines = [line for line in items.split("\n") if line.strip() and not line.lstrip().startswith("#")]
        is_block = "\n" in items and all(map(_LISTED.fullmatch, lines))
        return bool(lines) and (is_block or bool(_BULLET.fullmatch(lines[0])))
    if not isinstance(items, list) or all(isinstance(x, JsonNumber) for x in items):
        return False
    return all(x is None or _text_of(x) is not None for x in items)


def _are_sentences(items: object) -> bool:
    """True if `items` is a list of texts, and not a list of one text's words."""
    if not (isinstance(items, list) and items and all(isinstance(x, str) for x in items)):
        return False
    return sum(map(count_words, items)) > 2 * len(items)


def _are_columns(table: Table, members: Mapping[str, Any]) -> bool:
    """True if lists of one length are a table's columns, as their names or a column of labels show."""
    lists = [x for x in members.values() if isinstance(x, list) and all(isinstance(y, str) for y in x)]
    if len(lists) < len(members) or len(set(map(len, lists))) > 1:
        return False
    titles = table.wanted.titles
    task_names = titles and all(titles.fullmatch(name_key(name)) for name in members)
    if by_name(members, _COLUMNS) or named_pairs(members) or task_names:
        return True
    usual_names = any(map(is_text_name, members)) and any(map(is_label_name, members))
    repeats = any(len(set(x)) < 0.8 * len(x) for x in lists)
    if likely := repeats or (usual_names and not _are_sentences(lists[-1])):
        table.warn(
            "its lists have one length, and are taken for columns. "
            "If each key is the label of its texts, write a row with a text and a label for each."
        )
    return likely


def _text_of(item: object) -> tuple[str, list[dict[str, Any]]] | None:
    """Return an example's text and spans, or None if it is no example.

    An example is a string, an object with a text, or a list of parts of which some are entities.
    """
    if isinstance(item, str):
        return without_marks(item.strip())
    if not isinstance(item, Mapping):
        return None
    if isinstance(text := item.get(by_name(item, ("text", "utterance", "sentence", "文本"))), str):
        return (text, item["entities"]) if item.get("entities") else without_marks(text.strip())
    parts, text, spans = first_of(item, ("data", "parts")), "", []
    if not (parts and isinstance(parts, list)):
        return None
    for part in parts:
        if not (isinstance(part, Mapping) and isinstance(part.get("text"), str)):
            return None
        if slot := first_of(part, ("slot_name", "alias", "entity")):
            spans.append(span_record(len(text), part["text"], slot))
        text += part["text"]
    return text, spans


def _examples(label: str, items: Any) -> Iterator[GroupedRow]:
    if isinstance(items, str):
        items = list(map(_after_bullet, items.split("\n")))
    for text, spans in filter(None, map(_text_of, items)):
        yield {"text": text, "label": label, "entities": spans}
