"""The span of a context that answers a question: the best sum of a start score and an end score."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from zhima.console import warn
from zhima.errors import DataError
from zhima.storage.limits import ANSWER_TOKENS
from zhima.storage.manifest import Answering
from zhima.tasks.claims import MOST_RIVALS, Claim, Gap
from zhima.tasks.layouts.questions import Answers, QuestionReader
from zhima.tasks.metrics import wilson
from zhima.tasks.reader import Labelled
from zhima.tasks.results import Intervals, Scored
from zhima.tasks.review import NOTHING, Verdict
from zhima.tasks.task import (
    EncodedInput,
    HeadInput,
    HeadTask,
    Logits,
    Options,
    TrainingExample,
    no_labels,
    softmax,
    split_by_group,
)
from zhima.text.alignment import covering
from zhima.text.atoms import Indices
from zhima.text.copies import Groups, text_groups
from zhima.text.inputs import Input, portions
from zhima.text.sentences import CHINESE
from zhima.text.tags import Span
from zhima.text.tokenizer import Ids, Located, Special, Tokenizer
from zhima.text.windows import overlapping

_ANSWERS_THAT_FIT = 0.99  # the quantile of answer lengths that sets `longest_answer`
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")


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
    questions: dict[str, dict[str, float]]  # separate scores for the answerable and the unanswerable


@dataclass(frozen=True)
class Context:
    offsets: Indices  # [tokens, 2]
    spans: list[slice]  # the tokens in each window


class Answerer(HeadTask[Answers, Answer, Context]):
    """Extractive question answering.

    The head reads each window's context, and one more token that stands for "no answer here".
    """

    reader, returns, loss, by_token = QuestionReader, Answer, "pointer", True
    outputs, metrics = ("start", "end"), ("f1", "exact_match")
    takes, settings = ("top_k", "no_answer"), ("window", "overlap", "longest_answer")
    example: ClassVar = {"question": "Who flew?", "context": "Ada flew to Oslo."}
    architecture = "ForQuestionAnswering"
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
        """True if the model may give no answer.

        A published reader may, since one that never learned to decline gives that a low score.
        """
        return self.rules.no_answer is not False if self.options.no_answer is None else self.options.no_answer

    @cached_property
    def _null_last(self) -> bool:
        return self.backend.reads_last and isinstance(
            self.windower.tokenizer.templates[1].parts[-1][0], Special
        )

    def read(self, inputs: Sequence[Input]) -> list[EncodedInput[Context]]:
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

    def _read(self, item: Input, question: Ids, context: Located) -> EncodedInput[Context]:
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
            pieces.append(HeadInput([window], rows))
        return EncodedInput(item, pieces, Context(context.offsets[: len(ids)], spans))

    def result(self, read: EncodedInput[Context], logits: Logits) -> Answer:
        text, offsets, longest = read.item.pair or "", read.extra.offsets, self.rules.longest_answer
        # A span that two windows hold counts once. The context has no answer only if no window has one.
        scores, null = np.full((len(offsets), longest), -np.inf, np.float32), np.inf if len(offsets) else 0.0
        for span, own in zip(
            read.extra.spans, split_by_group(logits, [[p] for p in read.pieces]), strict=True
        ):
            own = np.roll(own, 1, 0) if self._null_last else own
            ends = sliding_window_view(np.append(own[1:, 1], np.full(longest - 1, -np.inf)), longest)
            scores[span], null = np.maximum(scores[span], own[1:, :1] + ends), min(null, own[0].sum())
        probabilities = softmax(np.append(scores, null))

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
                    found.setdefault(place, AnswerSpan(answer, *place, float(probabilities[i])))
        answers = list(found.values())
        if not answers or (self.may_decline and probabilities[-1] > answers[0].score):
            answers.insert(0, AnswerSpan(None, None, None, float(probabilities[-1])))
        best = answers[0]
        return Answer(best.answer, best.start, best.end, best.score, answers[:wanted])

    def targets(self, read: EncodedInput[Context], label: Answers) -> list[TrainingExample]:
        """Make a target for each window. One without the whole answer is taught to say that it has none."""
        covered = covering([Span(*label.place, "")] if label.place else [], read.extra.offsets)
        first, stop, _ = covered[0] if covered else (-1, -1, "")
        holds = [span.start <= first and stop <= span.stop for span in read.extra.spans]
        targets, learnable = [], any(holds) or not label.texts
        for piece, span, held in zip(read.pieces, read.extra.spans, holds, strict=True):
            null, shift = (piece.vectors - 1, 0) if self._null_last else (0, 1)
            ends = np.array([[first, stop - 1]]) - span.start + shift if held else np.full((1, 2), null)
            targets.append(TrainingExample([piece], ends, learnable))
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
    """Split an answer into words, without case, articles or ASCII punctuation.

    Chinese loses all punctuation, and is split into characters.
    """
    kept = (c for c in text.lower() if c not in string.punctuation)
    if chinese:
        kept = (f" {c} " if CHINESE.match(c) else c for c in kept if unicodedata.category(c)[0] != "P")
    return _ARTICLES.sub(" ", "".join(kept)).split()


def answer_scores(labels: Sequence[str], answer: str | None) -> tuple[float, float]:
    """Return exact match and F1, each against the label that suits it best."""
    chinese = any(CHINESE.search(text) for text in (*labels, answer or ""))
    predicted = answer_words(answer or "", chinese)
    gold_words = [words for gold in labels if (words := answer_words(gold, chinese))] or [[]]
    if predicted in gold_words:
        return 1.0, 1.0
    return 0.0, max(
        2 * (Counter(predicted) & Counter(x)).total() / (len(predicted) + len(x)) for x in gold_words
    )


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
