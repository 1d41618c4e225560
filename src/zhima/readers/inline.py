"""Entities that are marked in the text itself, as in `fly to [Oslo](city)`."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from zhima.readers.names import is_label_name
from zhima.readers.offsets import cuts_word
from zhima.readers.sheet_columns import find_sheet_columns
from zhima.readers.spans import holds_spans, span_record
from zhima.readers.table import Row, Table

_LINK = r"(?:https?|ftp|mailto|tel):|www\.|[\w.-]{1,99}\.(?:md|html?|com|org|net|io|cn|png|jpe?g|pdf|txt)\b"
_HTML = r"(?i:[abipqsu]|em|strong|span|div|code|pre|li|[ou]l|h\d|t[dhrt]|su[bp]|small|font|del|blockquote)>"
_LABEL = r"(?P<label>[^\W\d][\w. -]{0,39}?)"
_WORDS = r"(?P<text>[^\[\]【】<>{}\n]{1,300})"
_FORMS = [
    re.compile(form)
    for form in (
        # Rasa's two forms. What follows the label is a synonym or a role.
        rf"[\[【]{_WORDS}[\]】] ?[(（] ?[\"@]?(?!{_LINK}){_LABEL}\"?(?:[:：][^()（）\n]{{0,300}})? ?[)）]",
        rf"\[{_WORDS}\](\[)?\{{[^{{}}]*?[\"']entity[\"']\s*:\s*[\"']{_LABEL}[\"'][^{{}}]*\}}(?(2)[^\[\]]*\])",
        rf"\[{_LABEL} : {_WORDS}\]",  # MASSIVE and SLURP
        rf"\{{\{{{_LABEL}[:：] ?{_WORDS}\}}\}}",  # BosonNLP
        rf"<(?!{_HTML}){_LABEL}>{_WORDS}</(?P=label)>",
    )
]
_OPENING = re.compile(r"[\[【{<]")
_FEW_TEXTS = 10


def without_marks(text: str) -> tuple[str, list[dict[str, Any]]]:
    """Split a marked text into the plain text and its spans."""
    found = [match for form in _FORMS for match in form.finditer(text)] if _OPENING.search(text) else []
    plain, spans, end = "", [], 0
    for match in sorted(found, key=lambda match: match.start()):
        if match.start() >= end:
            plain += text[end : match.start()]
            spans.append(span_record(len(plain), match["text"], match["label"]))
            plain, end = plain + match["text"], match.end()
    return plain + text[end:], spans


def with_marks(text: str, spans: Iterable[tuple[int, int, str]]) -> str:
    """Mark spans in a text. One that would not read back the same, as with a bracket in it, is left out."""
    for start, end, label in sorted(spans, reverse=True):
        marked = f"{text[:start]}[{text[start:end]}]({label}){text[end:]}"
        (before, _), (after, found) = without_marks(text), without_marks(marked)
        if before == after and span_record(start, text[start:end], label) in found:
            text = marked
    return text


def _marks_in(text: object) -> set[tuple[str, str]]:
    """Return the label and words of each mark. One that starts inside a word, as in `a[i](x)`, is skipped."""
    plain, spans = without_marks(text[:10_000]) if isinstance(text, str) else ("", [])
    return {(x["label"], x["text"]) for x in spans if not cuts_word(plain, x["start"])}


def _has_marks(texts: Iterable[object]) -> bool:
    return any(map(_marks_in, texts))


def are_marked(texts: Sequence[object]) -> bool:
    """True if someone has marked these texts. Any text may happen to hold something like a mark.

    A real slot recurs with different values. A link's target does not, and nor does a signature.
    """
    marked = list(filter(None, map(_marks_in, texts)))
    marks = set[tuple[str, str]]().union(*marked)
    slots_recur = len(marks) > len({label for label, _ in marks})
    too_few_to_tell = len(marks) >= len(marked) >= len(texts) / 2 and 0 < len(texts) < _FEW_TEXTS
    return too_few_to_tell or (slots_recur and len(marked) >= max(len(texts) / 10, 2))


def read_marks(table: Table) -> None:
    """Take the marks out of the column that has them. If labels are wanted, they become `entities`."""
    wanted = table.wanted
    # A prompt or a text to embed stays as it is, and so does one that a program hands over.
    for_a_task = table.encoding and (table.reading.task or wanted.trained)
    if wanted.verbatim or wanted.prose or not (wanted.labels or for_a_task):
        return
    columns = {name: [cells.get(name) for cells in table.sample] for name in table.names}
    added = find_sheet_columns(table.names)
    is_to_mark = bool(added) and not any(is_label_name(x) for x in table.names if x not in added.values())
    sought = wanted.labels and wanted.words and (table.reading.task or is_to_mark)
    if added and not sought:
        return  # its texts are as they were read from their own file
    marked = [name for name, cells in columns.items() if (_has_marks if sought else are_marked)(cells)]
    if len(marked) != 1 or any(holds_spans(cell) for cells in columns.values() for cell in cells):
        return
    (name,) = marked

    def read(row: Row) -> Row:
        if not isinstance(text := row.cells.get(name), str):
            return row
        plain, spans = without_marks(text)
        # A result's offsets and a sheet's rows are of the plain text, so that is the one to hand on.
        row.original = {
            key: plain if isinstance(cell, str) and cell.strip() == text.strip() else cell
            for key, cell in (row.original or row.cells).items()
        }
        row.cells = row.cells | {name: plain} | ({"entities": spans} if wanted.labels else {})
        return row

    table.take(map(read, table.rows))
    if any(table.texts(other) == table.texts(name) for other in table.names if other != name):
        table.names.remove(name)  # the plain text has a column of its own
    if wanted.labels:
        table.names, table.unconfirmed = list(dict.fromkeys([*table.names, "entities"])), True
    else:
        table.warn(f"the marks around the entities in column '{name}' are taken out of its texts.")
