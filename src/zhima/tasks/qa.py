"""The span of a context that answers a question: the best sum of a start score and an end score."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any, ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from zhima.console import warn
from zhima.errors import DataError
from zhima.readers.cells import structured
from zhima.readers.columns import meant_label, named_column, text_columns, unclear
from zhima.readers.labels import label_key
from zhima.readers.names import by_name, count_words, name_key, names_id
from zhima.readers.table import Fault, Row, Table, Unlabelled
from zhima.storage.limits import ANSWER_TOKENS
from zhima.storage.manifest import Answering, Columns
from zhima.tasks.claims import MOST_RIVALS, Claim, Gap
from zhima.tasks.metrics import wilson
from zhima.tasks.reader import Labelled, Reader
from zhima.tasks.results import Intervals, Scored
from zhima.tasks.review import NOTHING, Verdict
from zhima.tasks.task import (
    HeadTask,
    Logits,
    Options,
    Piece,
    Read,
    Target,
    apart,
    no_labels,
    softmax,
)
from zhima.text.alignment import covering
from zhima.text.atoms import Indices
from zhima.text.copies import Groups, text_groups
from zhima.text.inputs import Input, portions
from zhima.text.sentences import CHINESE
from zhima.text.tags import Span
from zhima.text.tokenizer import Ids, Located, Special, Tokenizer
from zhima.text.windows import overlapping

ENGLISH_READER, CHINESE_READER = "deepset/tinyroberta-squad2", "google-bert/bert-base-chinese"
_ANSWERS_THAT_FIT = 0.99
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")
QUESTIONS = "question", "query", "问题", "問題", "问句"
CONTEXTS = "context", "passage", "paragraph", "document", "上下文", "文章", "段落", "篇章", "原文", "背景"
_ANSWERS = "answers", "answer", "answer_text", "答案", "回答"
_STARTS = "answer_start", "start", "answer_offset", "答案位置", "答案起始位置", "起始位置"
_VERDICTS = {"yes", "no", "maybe", "true", "false", "是", "否", "不是", "对", "错"}
_LETTER = r"[^\W\u2e80-\u9fff]"  # hanzi and kana have no word edges


@dataclass(frozen=True)
class Answers:
    texts: tuple[str, ...]  # each is right; none means that the context has no answer
    place: tuple[int, int] | None  # of one of them in the context, if any is there


class QuestionReader(Reader[Answers]):
    task, purpose, keys = "qa", "questions to answer (qa)", "'question' and 'context'"
    titles = "|".join(map(name_key, (*QUESTIONS, *CONTEXTS, *_ANSWERS)))
    wants: ClassVar = {"columns": True}
    offsets, one_answer = True, False
    counted = "kind", "questions", "first question"

    def find_columns(self, table: Table) -> Columns:
        reading, labelled = table.reading, table.wanted.labels
        learnt = table.wanted.trained or Columns(text=("",))
        text = text_columns(table)
        context = reading.pair_column and named_column(table, reading.pair_column, "--pair-column")
        answer = meant_label(table) if reading.label_column or table.answers else None

        def free() -> list[str]:
            return [name for name in table.names if name not in (*text, context, answer)]

        text = text or tuple(filter(None, [by_name(free(), (learnt.text[0], *QUESTIONS))]))
        context = context or by_name(free(), (learnt.pair, *CONTEXTS, "text_pair"))
        answer = answer or by_name(free(), (learnt.label, *_ANSWERS))
        if context and not text and "text" in free():
            text = ("text",)

        # Contexts are longer than questions, and questions than answers.
        wanted = (not context) + (not text)
        words = (
            {x: sum(map(count_words, table.texts(x))) for x in free() if not names_id(x)} if wanted else {}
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
        named = by_name([label], _ANSWERS) and by_name([pair], CONTEXTS)
        if named and any(not isinstance(structured(x.get(label, "")), str) for x in table.sample):
            return meant_label(table) in (None, label)
        pairs = [
            (str(x.get(pair, "")), answer) for x in table.sample if (answer := str(x.get(label, "")).strip())
        ]
        distinct = {label_key(answer) for _, answer in pairs}
        flagged = table.reading.text_column and table.reading.label_column
        if distinct <= _VERDICTS or flagged or meant_label(table) not in (None, label):
            return False
        inside = sum(_whole_word(context, answer) >= 0 for context, answer in pairs) / len(pairs)
        if len(distinct) > len(pairs) / 2:
            return inside >= (0.5 if named else 0.8)
        return bool(named) and inside >= (0.5 if len(distinct) > 20 else 0.95)

    def is_empty(self, item: Input) -> bool:
        """SQuAD's scoring counts every question, so a blank one stays."""
        return super().is_empty(item) and not (self.table.format == "SQuAD" and item.pair)

    def prepare(self, rows: list[Row]) -> None:
        self.starts = by_name(self.table.names, _STARTS) or ""

    def label(self, row: Row, item: Input) -> Answers:
        cells, impossible = row.cells, str(row.cells.get("is_impossible")).lower() in ("true", "1")
        if not (impossible or self.columns.label in cells):
            raise Unlabelled(f"no '{self.columns.label}'")
        answers = [] if impossible else _answers_in(cells[self.columns.label or ""], cells.get(self.starts))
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


def _answers_in(cell: object, start: object = None) -> list[tuple[str, int | None]]:
    """Each answer without the spaces around it, and where it is said to start."""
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
    if start is None or start < 0:
        places = [_whole_word(context, answer), context.find(answer)]
    else:
        places = [context.find(answer, start), context.rfind(answer, 0, start + len(answer))]
        places.sort(key=lambda at: abs(at - start))
    return next(((at, at + len(answer)) for at in places if at >= 0), None)


def _whole_word(context: str, answer: str) -> int:
    """Like `str.find`, but not inside a longer word."""
    at = context.find(answer)
    while at >= 0 and any(
        i and re.match(_LETTER * 2, context[i - 1 : i + 1]) for i in (at, at + len(answer))
    ):
        at = context.find(answer, at + 1)
    return at


@dataclass(frozen=True)
class AnswerSpan:
    answer: str | None  # None says that the context has no answer
    start: int | None
    end: int | None
    score: float


@dataclass(frozen=True)
class Answer(AnswerSpan):
    answers: list[AnswerSpan]  # this one, and the next best up to `top_k`


@dataclass(frozen=True)
class AnswerEvaluation(Scored):
    exact_match: float
    f1: float
    intervals: Intervals
    questions: dict[str, dict[str, float]]  # the answerable and the unanswerable, apart


@dataclass(frozen=True)
class Context:
    offsets: Indices  # [tokens, 2]
    spans: list[slice]  # the tokens in each window


class Answerer(HeadTask[Answers, Answer, Context]):
    """Each window reads its context, and one token more that stands for "no answer here"."""

    reader, returns, loss, by_token = QuestionReader, Answer, "pointer", True
    outputs, metrics = ("start", "end"), ("f1", "exact_match")
    takes, settings = ("top_k", "no_answer"), ("window", "overlap", "longest_answer")
    example: ClassVar = {"question": "Who flew?", "context": "Ada flew to Oslo."}
    architecture = "ForQuestionAnswering"
    english, chinese = (ENGLISH_READER, "questions in English"), (CHINESE_READER, "questions in Chinese")
    first_batch_size = 8  # its windows are long, and it learns more from many small steps than a few large
    caption, explained_with = "The likeliest answers.", Options(top_k=50)

    @classmethod
    def check(cls, data: Labelled[Answers]) -> None:
        if not any(row.place for row in data.labels):
            raise no_labels(f"No question in {data.name} has an answer in its context.")

    @classmethod
    def shared(cls, inputs: Sequence[Input]) -> list[Input]:
        return [Input(item.pair or "") for item in inputs]

    @classmethod
    def manifest_fields(
        cls, data: Labelled[Answers], tokenizer: Tokenizer, settings: Mapping[str, Any]
    ) -> dict[str, Any]:
        texts = [Input(answers.texts[0]) for answers in data.labels if answers.texts]
        usual = int(np.quantile([len(ids) for (ids,) in tokenizer.split(texts)] or [0], _ANSWERS_THAT_FIT))
        rules = {"longest_answer": min(max(Answering().longest_answer, usual + 1), ANSWER_TOKENS), **settings}
        return {"answering": Answering(**rules, no_answer=len(texts) < len(data.labels))}

    @cached_property
    def rules(self) -> Answering:
        return self.manifest.answering or Answering()

    @cached_property
    def may_decline(self) -> bool:
        """A published reader's own scores decide: one that never learned to decline gives null a low one."""
        return self.rules.no_answer is not False if self.options.no_answer is None else self.options.no_answer

    @cached_property
    def _null_last(self) -> bool:
        return self.backend.reads_last and isinstance(
            self.windower.tokenizer.templates[1].parts[-1][0], Special
        )

    def read(self, inputs: Sequence[Input]) -> list[Read[Context]]:
        if any(item.pair is None for item in inputs):
            raise DataError("This model answers questions, so each input needs a 'question' and a 'context'.")
        longest = min(self.windower.room(self.truncate, sides=2), self.windower.room(sides=2)) * 3 // 4
        reads, cut = [], 0
        located = (sides for portion in portions(inputs) for sides in self.windower.tokenizer.locate(portion))
        for item, (question, context) in zip(inputs, located, strict=True):
            cut += len(question.ids) > longest
            reads.append(self._read(item, question.ids[:longest], context))
        if cut and not self.truncate:
            warn(f"{cut:,} of the questions leave no room for a context, and are cut to {longest} tokens.")
        self.windower.check([piece.windows for read in reads for piece in read.pieces])
        return reads

    def _read(self, item: Input, question: Ids, context: Located) -> Read[Context]:
        template, ids = self.windower.tokenizer.templates[1], context.ids
        if self.truncate:
            ids = ids[: self.windower.room(self.truncate, sides=2) - len(question)]
        usual = self.rules.window - template.specials
        room = min(max(usual - len(question), usual // 2, 1), self.windower.room(sides=2) - len(question))
        spans = overlapping(len(ids), room, min(self.rules.overlap, room // 2)) if len(ids) else []
        pieces = []
        for span in spans:
            window = template.fill([question, ids[span]])
            rows = np.arange(span.stop - span.start) + template.start(1, len(question))
            rows = np.append(rows, len(window.ids) - 1) if self._null_last else np.append(0, rows)
            pieces.append(Piece([window], rows))
        return Read(item, pieces, Context(context.offsets[: len(ids)], spans))

    def result(self, read: Read[Context], logits: Logits) -> Answer:
        text, offsets, longest = read.item.pair or "", read.extra.offsets, self.rules.longest_answer
        # A span that two windows hold counts once. The context has no answer only if no window has one.
        scores, null = np.full((len(offsets), longest), -np.inf, np.float32), np.inf if len(offsets) else 0.0
        for span, own in zip(read.extra.spans, apart(logits, [[p] for p in read.pieces]), strict=True):
            own = np.roll(own, 1, 0) if self._null_last else own
            ends = sliding_window_view(np.append(own[1:, 1], np.full(longest - 1, -np.inf)), longest)
            scores[span], null = np.maximum(scores[span], own[1:, :1] + ends), min(null, own[0].sum())
        chances = softmax(np.append(scores, null))

        found: dict[tuple[int, int], AnswerSpan] = {}
        wanted = self.options.top_k or 1
        tried = min(8 * wanted + 32, scores.size)  # some will be blank, or the same characters
        likeliest = np.argpartition(-scores.ravel(), tried - 1)[:tried] if tried else np.arange(0)
        for i in sorted(likeliest.tolist(), key=lambda i: (-scores.flat[i], i)):
            first, more = divmod(i, longest)
            if first + more < len(offsets) and np.isfinite(scores.flat[i]) and len(found) < wanted:
                start, end = int(offsets[first, 0]), int(offsets[first + more, 1])
                if answer := text[start:end].strip():
                    start = text.index(answer, start)
                    place = start, start + len(answer)
                    found.setdefault(place, AnswerSpan(answer, *place, float(chances[i])))
        answers = list(found.values())
        if not answers or (self.may_decline and chances[-1] > answers[0].score):
            answers.insert(0, AnswerSpan(None, None, None, float(chances[-1])))
        best = answers[0]
        return Answer(best.answer, best.start, best.end, best.score, answers[:wanted])

    def targets(self, read: Read[Context], label: Answers) -> list[Target]:
        """A window without the whole answer is taught to say that it has none."""
        covered = covering([Span(*label.place, "")] if label.place else [], read.extra.offsets)
        first, stop, _ = covered[0] if covered else (-1, -1, "")
        holds = [span.start <= first and stop <= span.stop for span in read.extra.spans]
        targets, learnable = [], any(holds) or not label.texts
        for piece, span, held in zip(read.pieces, read.extra.spans, holds, strict=True):
            null, shift = (piece.vectors - 1, 0) if self._null_last else (0, 1)
            ends = np.array([[first, stop - 1]]) - span.start + shift if held else np.full((1, 2), null)
            targets.append(Target([piece], ends, learnable))
        return targets

    def as_label(self, result: Answer) -> Answers:
        return Answers((result.answer,) if result.answer else (), None)

    def evaluate(
        self, inputs: Sequence[Input], labels: Sequence[Answers], results: Sequence[Answer]
    ) -> AnswerEvaluation:
        contexts = text_groups([item.pair for item in inputs])
        return evaluate_answers([x.texts for x in labels], [x.answer for x in results], contexts)

    def verdicts(self, label: Answers, result: Answer) -> Iterator[Verdict]:
        right = bool(answer_scores(label.texts, result.answer)[0])
        yield Verdict(
            " | ".join(dict.fromkeys(label.texts)) or NOTHING, result.answer or NOTHING, right, result.score
        )

    def claims(self, result: Answer) -> list[Claim]:
        def score(other: Answer, _: Gap) -> float:
            return max((x.score for x in other.answers if x.answer == result.answer), default=0.0)

        return [Claim(result.answer or "No answer", result.score, "its score", score)]

    def rivals(self, result: Answer, item: Input) -> list[tuple[str, float]]:
        return [(x.answer or "No answer", x.score) for x in result.answers[:MOST_RIVALS]]


def answer_words(text: str, chinese: bool) -> list[str]:
    """Without case, articles or ASCII punctuation. Chinese loses all punctuation, and goes by character."""
    kept = (c for c in text.lower() if c not in string.punctuation)
    if chinese:
        kept = (f" {c} " if CHINESE.match(c) else c for c in kept if unicodedata.category(c)[0] != "P")
    return _ARTICLES.sub(" ", "".join(kept)).split()


def answer_scores(labels: Sequence[str], answer: str | None) -> tuple[float, float]:
    """Exact match and F1, each against the label that suits it best."""
    chinese = any(CHINESE.search(text) for text in (*labels, answer or ""))
    said = answer_words(answer or "", chinese)
    rights = [words for gold in labels if (words := answer_words(gold, chinese))] or [[]]
    if said in rights:
        return 1.0, 1.0
    return 0.0, max(2 * (Counter(said) & Counter(x)).total() / (len(said) + len(x)) for x in rights)


def evaluate_answers(
    labels: Sequence[Sequence[str]], answers: Sequence[str | None], groups: Groups | None = None
) -> AnswerEvaluation:
    scores = np.array([answer_scores(*row) for row in zip(labels, answers, strict=True)])
    exact, f1 = scores.mean(0).tolist()
    intervals = {
        "exact_match": wilson((scores[:, 0] == 1).tolist(), groups),
        "f1": wilson(scores[:, 1], groups),
    }
    answerable = np.array([bool(gold) for gold in labels])
    parts = {
        name: {"exact_match": scores[rows, 0].mean(), "f1": scores[rows, 1].mean(), "rows": int(rows.sum())}
        for name, rows in (("answerable", answerable), ("unanswerable", ~answerable))
        if rows.any()
    }
    return AnswerEvaluation("qa", len(scores), exact, f1, intervals, parts)
