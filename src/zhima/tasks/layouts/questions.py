"""A table of questions, their contexts, and the answers in those."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, ClassVar

from zhima.readers.cells import structured
from zhima.readers.columns import declared_label, named_column, text_columns
from zhima.readers.labels import label_key
from zhima.readers.names import by_name, count_words, is_id_name, is_text_name, name_key
from zhima.readers.refusals import unclear
from zhima.readers.spans import as_mark, holds_spans, span_items
from zhima.readers.table import Fault, Row, Table, Unlabelled
from zhima.storage.manifest import Columns
from zhima.tasks.reader import Labelled, Reader
from zhima.text.inputs import Input

QUESTIONS = "question", "query", "问题", "問題", "问句"
CONTEXTS = "context", "passage", "paragraph", "document", "上下文", "文章", "段落", "篇章", "原文", "背景"
_ANSWERS = "answers", "answer", "answer_text", "答案", "回答"
_STARTS = "answer_start", "start", "answer_offset", "答案位置", "答案起始位置", "起始位置"
_YES_OR_NO = {"yes", "no", "maybe", "true", "false", "是", "否", "不是", "对", "错"}
_LETTER = r"[^\W\u2e80-\u9fff]"  # hanzi and kana have no word edges


@dataclass(frozen=True)
class Answers:
    texts: tuple[str, ...]  # each is right; none means that the context has no answer
    place: tuple[int, int] | None  # of one of them in the context, if any is there


class QuestionReader(Reader[Answers]):
    task, purpose, keys = "qa", "questions to answer (qa)", "'question' and 'context'"
    titles = "|".join(map(name_key, (*QUESTIONS, *CONTEXTS, *_ANSWERS)))
    wants: ClassVar = {"columns": True, "verbatim": True}
    offsets, one_answer = True, False
    counted = "kind", "questions", "first question"

    def find_columns(self, table: Table) -> Columns:
        reading, labelled = table.reading, table.wanted.labels
        learnt = table.wanted.trained or Columns(text=("",))
        text = text_columns(table)
        context = reading.pair_column and named_column(table, reading.pair_column, "--pair-column")
        answer = declared_label(table) if reading.label_column or table.answers else None

        def free() -> list[str]:
            return [name for name in table.names if name not in (*text, context, answer)]

        text = text or tuple(filter(None, [by_name(free(), (learnt.text[0], *QUESTIONS))]))
        context = context or by_name(free(), (learnt.pair, *CONTEXTS, "text_pair", (text and "text") or None))
        answer = answer or by_name(free(), (learnt.label, *_ANSWERS))
        if context and not text and "text" in free():
            text = ("text",)

        # Contexts are longer than questions, and questions than answers.
        wanted = (not context) + (not text)
        words = (
            {x: sum(map(count_words, table.texts(x))) for x in free() if not is_id_name(x)} if wanted else {}
        )
        rest = sorted(filter(words.get, words), key=words.__getitem__, reverse=True)
        if wanted and len(rest) - wanted not in (not answer, labelled and not answer):
            raise unclear(
                table, "the question and its context are not clear", "--text-column and --pair-column"
            )
        context, text = context or rest.pop(0), text or (rest.pop(0),)
        if not (answer := answer or by_name(free(), ["label"]) or next(iter(rest), None)) and labelled:
            raise unclear(table, "no column is clearly the answer", "--label-column")
        return Columns(text=text, pair=context, label=answer if labelled else None)

    def fits(self) -> bool:
        table, label, pair = self.table, self.columns.label or "", self.columns.pair or ""
        if marks_answers(table, label):
            return True
        named = by_name([label], _ANSWERS) and by_name([pair], CONTEXTS)
        if named and any(not isinstance(structured(x.get(label, "")), str) for x in table.sample):
            return declared_label(table) in (None, label)
        pairs = [
            (str(x.get(pair, "")), answer) for x in table.sample if (answer := str(x.get(label, "")).strip())
        ]
        distinct = {label_key(answer) for _, answer in pairs}
        flagged = table.reading.text_column and table.reading.label_column
        if distinct <= _YES_OR_NO or flagged or declared_label(table) not in (None, label):
            return False
        inside = sum(_find_whole_word(context, answer) >= 0 for context, answer in pairs) / len(pairs)
        if len(distinct) > len(pairs) / 2:
            return inside >= (0.5 if named else 0.8)
        return bool(named) and inside >= (0.5 if len(distinct) > 20 else 0.95)

    def is_empty(self, item: Input) -> bool:
        """True if the input is blank.

        A blank SQuAD question stays, since SQuAD's scoring counts every one.
        """
        return super().is_empty(item) and not (self.table.format == "SQuAD" and item.pair)

    def prepare(self, rows: list[Row]) -> None:
        self.starts = by_name(self.table.names, _STARTS) or ""

    def label(self, row: Row, item: Input) -> Answers:
        cells, impossible = row.cells, str(row.cells.get("is_impossible")).lower() in ("true", "1")
        if not (impossible or row.submitted or self.columns.label in cells):
            raise Unlabelled(f"no '{self.columns.label}'")
        answers = (
            []
            if impossible
            else _answers_in(_quoted(cells.get(self.columns.label or ""), item), cells.get(self.starts))
        )
        found = [
            (place, start) for text, start in answers if (place := _locate(item.pair or "", text, start))
        ]
        if any(start not in (None, place[0]) for place, start in found):
            self.report("moved the answer to its nearest occurrence in", "a wrong offset", row)
        if not item.text.strip():
            self.report("kept", "an empty question", row)
        if answers and not found:
            self.report(
                "kept for scoring, but not for training,", "an answer that is not in its context", row
            )
        found.sort(key=lambda x: x[0][0] != x[1])  # an offset that was right is the surest
        return Answers(tuple(dict.fromkeys(text for text, _ in answers)), found[0][0] if found else None)

    def uses(self, item: Input, label: Answers) -> Iterable[tuple[str, str]]:
        return [("answerable" if label.texts else "unanswerable", item.text)]

    def facts(self, data: Labelled[Answers]) -> dict[str, Any]:
        answerable = sum(bool(label.texts) for label in data.labels)
        counts = {"answerable": answerable, "unanswerable": len(data.labels) - answerable}
        return {"labels": counts, "contexts": len({item.pair for item in data.inputs})}


def marks_answers(table: Table, column: str) -> bool:
    """True if a column's spans are answers: of one kind, and in a text with a question beside it."""
    question = by_name(table.names, QUESTIONS) or ""
    marked = [cells for cells in table.sample if holds_spans(cells.get(column))]
    others = [name for name in table.names if name not in (question, column)]
    if not (marked and question and (by_name(others, CONTEXTS) or any(map(is_text_name, others)))):
        return False
    with suppress(Fault):
        marks = [(as_mark(x), cells) for cells in marked for x in span_items(cells[column]) or ()]
        in_question = (x.quoted == str(cells.get(question))[x.start : x.end] for x, cells in marks)
        return len({mark.label for mark, _ in marks}) == 1 and not all(in_question)
    return False


def _quoted(cell: object, item: Input) -> object:
    """Give each of a labelling tool's spans the text that it covers."""
    if not holds_spans(cell):
        return cell
    marks = map(as_mark, span_items(cell) or ())
    return [{"text": x.quoted or (item.pair or "")[x.start : x.end], "start": x.start} for x in marks]


def _answers_in(cell: object, start: object = None) -> list[tuple[str, int | None]]:
    """List a cell's answers, stripped of spaces, each with where it is said to start."""
    value: Any = structured(cell)
    if isinstance(value, Mapping):
        if "text" not in value:
            raise Fault("an answer that has no 'text'")
        return _answers_in(value["text"], value.get("answer_start", value.get("start")))
    if isinstance(value, list) and not (isinstance(cell, str) and cell.lstrip()[0] == "("):
        starts = given if isinstance(given := structured(start), list) else [given]
        return [answer for item, at in zip_longest(value, starts) for answer in _answers_in(item, at)]
    text = "" if cell is None else str(cell)
    offset = re.fullmatch(r"\s*(-?\d{1,15})(\.0*)?\s*", str(start))
    at = int(offset[1]) + len(text) - len(text.lstrip()) if offset else None
    return [(text.strip(), at)] if text.strip() else []


def _locate(context: str, answer: str, start: int | None) -> tuple[int, int] | None:
    """Find an answer's span in its context, as near to `start` as possible. Returns None if it is absent."""
    if start is None or start < 0:
        places = [_find_whole_word(context, answer), context.find(answer)]
    else:
        places = [context.find(answer, start), context.rfind(answer, 0, start + len(answer))]
        places.sort(key=lambda at: abs(at - start))
    return next(((at, at + len(answer)) for at in places if at >= 0), None)


def _find_whole_word(context: str, answer: str) -> int:
    """Find `answer` as `str.find` does, but not inside a longer word."""
    at = context.find(answer)
    while at >= 0 and any(
        i and re.match(_LETTER * 2, context[i - 1 : i + 1]) for i in (at, at + len(answer))
    ):
        at = context.find(answer, at + 1)
    return at
