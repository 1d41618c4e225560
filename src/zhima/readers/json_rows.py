"""The rows of JSON Lines, of a JSON array, or of a JSON object that wraps a table."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any, TypeGuard

from zhima.errors import DataError
from zhima.readers.decoding import Text
from zhima.readers.groups import example_row, find_groups
from zhima.readers.limits import LONGEST_LINE
from zhima.readers.names import are_splits, is_text_name
from zhima.readers.table import TOO_DEEP, JsonNumber, Row, Table

_START = re.compile(
    r'\s*(\{\s*("[^"\n]*"\s*:.*([}{\[,]\s*$|.{999})|$)|\[\s*(\{|\[|"[^\n]*"\s*[,\]]))', re.MULTILINE
)
_BETWEEN, _OPENING = re.compile(r"[\s,\ufeff]*"), re.compile(r'\{\s*"[^"]*"|.')
_LINES_OF_ARRAYS = re.compile(r"\[.*\][ \t\r]*\n\s*\[")
_ROW_KEYS = {
    "text",
    "tokens",
    "words",
    "choices",
    "endings",
    "options",
    "translation",
    "annotations",
    "fields",
}
_TABLE_KEYS = {"data", "rows", "records", "items", "examples"}
_REMEDY = "Write one object a line, or one array of objects."

_decode = json.JSONDecoder(
    parse_int=JsonNumber, parse_float=JsonNumber, parse_constant=lambda _: None
).raw_decode


def is_json(text: Text) -> bool:
    suffix, lines = text.file.suffix, filter(str.strip, text.first_lines)
    strings = not suffix and all(re.fullmatch(r'"(?:[^"\\]++|\\.)*+"\s*', line) for line in lines)
    return suffix in (".json", ".jsonl", ".ndjson") or strings or bool(_START.match(text.head))


def read_json(table: Table, text: Text) -> None:
    start = text.head.lstrip()
    array = start.startswith("[") and not _LINES_OF_ARRAYS.match(start)
    numbered = json_values(text.blocks(), text.name, array)
    first = list(islice(numbered, 2))
    numbered, rows, examples = chain(first, numbered), None, None
    if len(first) == 1 and not array and isinstance(first[0][1], dict) and text.file.suffix != ".jsonl":
        examples = find_groups(table, first[0][1])
        rows = rows_of_object(table, first[0][1]) if examples is None else examples
    table.format, table.unit = ("JSON", "item") if array or rows is not None else ("JSON Lines", "line")
    if table.format == "JSON":
        numbered = enumerate((x for _, x in numbered) if rows is None else rows, 1)
    if re.search(r'"qas"\s*:\s*\[', text.head):
        table.format, table.unit = "SQuAD", "question"
        numbered = enumerate(_questions(x for _, x in numbered), 1)
    as_row = table.row if examples is None else partial(example_row, table)
    table.take(Row(n, {}, error=x) if isinstance(x, DataError) else as_row(n, x) for n, x in numbered)


def json_values(blocks: Iterator[str], name: str, array: bool) -> Iterator[tuple[int, object]]:
    """Stream a file's JSON values, each with its first line. An invalid one comes as a `DataError`."""
    text, at, counted, line, opening, opened = "", 0, 0, 1, None, False

    def read_more() -> bool:
        nonlocal text, at, counted, line
        if len(text) - at > LONGEST_LINE:
            raise DataError(f"this JSON value has over {LONGEST_LINE:,} characters. Divide it.", name, line)
        if more := "".join(islice(blocks, (len(text) - at >> 16) + 1)):  # doubling keeps a long row linear
            kept = min(at, 80)  # for the value's indent
            line += text.count("\n", counted, at)
            text, at, counted = text[at - kept :] + more, kept, kept
        return bool(more)

    while True:
        at = _BETWEEN.match(text, at).end()  # type: ignore[union-attr]
        if at == len(text):
            if read_more():
                continue
            if opened:
                yield line, DataError("the file ends inside its JSON array. Copy it again.", name, line)
            return
        if array and text[at] == ("]" if opened else "["):
            opened, at = not opened, at + 1
            continue
        before = text[max(at - 80, 0) : at]
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, end = _decode(text, at)
            if end == len(text) and read_more():  # a number may go on
                continue
            opening, at = opening or _OPENING.match(text, at), end
        except (json.JSONDecodeError, RecursionError) as error:
            place, why = getattr(error, "pos", at), getattr(error, "msg", "").removesuffix(" at")
            if (place > len(text) - 16 or why.startswith("Unterminated")) and read_more():
                continue
            problem = f"this is not valid JSON ({why}). {_REMEDY}" if why else TOO_DEEP
            value = DataError(problem, name, line + (text.count("\n", at, place) if array else 0))
            # The next row starts on a line with this one's indent, or else as the first one did.
            indent = re.search(r"\n[ \t]*\Z", before) if array else None
            if indent or not array:
                following = re.compile(
                    rf"{indent[0] if indent else chr(10)}(?=[^\s\]}}\"]|\"(?!.*\":))|\n(?=\]\s*\Z)"
                )
            else:
                following = re.compile(
                    rf",\s*(?={re.escape((opening or _OPENING.match(text, at) or '{')[0])})"
                )
            while not (found := following.search(text, at + 1)) and read_more():
                pass
            at, opened = (found.end(), opened) if found else (len(text), False)
        yield line, value


def rows_of_object(table: Table, whole: dict[str, Any]) -> Iterable[object] | None:
    """Return the rows of an object that holds rows or columns, or None if it is itself a row."""
    nested = {key: x for key, x in whole.items() if isinstance(x, list | dict)}
    tables = [key for key, x in nested.items() if x and all(isinstance(row, dict) for row in x)]
    columns = [dict(enumerate(x)) if isinstance(x, list) else x for x in nested.values()]
    numbered = len(nested) == len(whole) and all(
        isinstance(x, dict) and all(map(str.isdecimal, x)) for x in nested.values()
    )
    if len(tables) == 1 and tables[0] in _TABLE_KEYS and not whole.keys() & _ROW_KEYS:
        return list(nested[tables[0]])  # a title or a description beside these is the file's, and no row's
    own_text = any(is_text_name(key) and isinstance(x, str) for key, x in whole.items())
    if not (own_text or "data" in whole) and _are_pairs(pairs := whole.get("annotations")):
        return filter(None, pairs)
    if not nested or own_text or (whole.keys() & _ROW_KEYS - {"text"} and not numbered):
        return None
    if len(tables) == 1:
        return list(nested[tables[0]])
    # What pandas writes, by each `orient`.
    if not numbered and all(key.isdecimal() and isinstance(x, dict) for key, x in whole.items()):
        return whole.values()
    if isinstance(names := whole.get("columns"), list) and isinstance(whole.get("data"), list):
        return (
            dict(zip(names, row, strict=False)) if isinstance(row, list) else row for row in whole["data"]
        )
    if len(inner := _tables_of_texts(whole)) == 1:
        return inner[0]
    flat = (
        not (tables or are_splits(nested))
        and len(nested) > 1
        and all(isinstance(x, list) for x in nested.values())
    )
    if (numbered or flat or any(map(is_text_name, nested))) and all(
        x.keys() == columns[0].keys() for x in columns
    ):
        return ({name: x[row] for name, x in zip(nested, columns, strict=True)} for row in columns[0])
    raise table.unknown(f"it is one object, with its data nested under '{next(iter(nested))}'. {_REMEDY}")


def _are_pairs(value: Any) -> TypeGuard[list[object]]:
    """True for spaCy's rows, each a text and an object. NER Annotator has null for one that was skipped."""
    rows = [x for x in value if x] if isinstance(value, list) else []
    return bool(rows) and all(isinstance(x, list) and list(map(type, x)) == [str, dict] for x in rows)


def _tables_of_texts(value: object, depth: int = 0) -> list[list[object]]:
    """Find the lists of rows with a text, under up to three wrappers."""
    if isinstance(value, dict) and depth < 3:
        return [found for x in value.values() for found in _tables_of_texts(x, depth + 1)]
    if isinstance(value, list) and any(isinstance(x, dict) and any(map(is_text_name, x)) for x in value[:10]):
        return [value]
    return []


def _questions(values: Iterable[object]) -> Iterator[object]:
    """Flatten SQuAD's articles and paragraphs into a row for each question. MRQA's header is skipped."""
    for value in values:
        fields = value if isinstance(value, dict) else {}
        if isinstance(fields.get("qas"), list):
            context = {"context": fields.get("context")}
            yield from ({"question": "", **x, **context} if isinstance(x, dict) else x for x in fields["qas"])
        elif isinstance(inner := fields.get("data", fields.get("paragraphs")), list):
            yield from _questions(inner)
        elif "header" not in fields:
            yield value
