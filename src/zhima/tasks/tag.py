"""A tag for each word, read from its first token, and the entities that the tags spell."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zhima.console import listed, warn
from zhima.errors import DataError
from zhima.tasks.claims import Claim, Gap, log_odds
from zhima.tasks.classify import model_names
from zhima.tasks.layouts.entities import PartialTagging, Tagging, TagReader
from zhima.tasks.metrics import evaluate_sets
from zhima.tasks.reader import Labelled
from zhima.tasks.results import SetEvaluation
from zhima.tasks.review import NOTHING, Verdict
from zhima.tasks.task import (
    EncodedInput,
    HeadInput,
    HeadTask,
    Logits,
    TrainingExample,
    no_labels,
    softmax,
    split_by_group,
)
from zhima.tasks.transitions import with_transitions
from zhima.text.alignment import Words, covering, find_words, word_offsets
from zhima.text.atoms import Indices
from zhima.text.copies import groups
from zhima.text.inputs import Input
from zhima.text.tags import OUTSIDE, Scheme, Span, parse, scheme_of, spans_of, tags_of
from zhima.text.tokenizer import Tokenizer
from zhima.text.windows import overlapping

_SCORE_IF_LOST = 0.01  # the score given to an entity that is no longer found


@dataclass(frozen=True)
class Entity:
    text: str
    label: str
    start: int  # in code points
    end: int
    score: float  # the mean over its words


@dataclass(frozen=True)
class Tagged:
    entities: list[Entity]
    tags: list[str] | None  # one for each of the input's `tokens`, if it had them
    off_topic: bool | None = None  # None if the model cannot tell


class Tag(HeadTask[Tagging, Tagged, Words]):
    reader, returns, loss, by_token = TagReader, Tagged, "cross_entropy", True
    metrics = "f1", "accuracy", "macro_f1"
    answers_blank = True
    architecture = "ForTokenClassification"
    takes, settings = ("threshold",), ("unlabelled",)
    learns_transitions = has_topic = True
    caption = "The entities, with their scores."

    @classmethod
    def check(cls, data: Labelled[Tagging]) -> None:
        if not any(row.spans for row in data.labels):
            raise no_labels(f"Nothing in {data.name} is tagged.")
        if all(isinstance(row, PartialTagging) for row in data.labels):
            raise DataError(
                f"{data.name} has only single spans that were accepted, so nothing shows which words are no "
                "entity. Add texts with all their entities marked, as Prodigy's ner.correct makes them."
            )

    @classmethod
    def defaults(cls, data: Labelled[Tagging]) -> dict[str, Any]:
        return super().defaults(data) | ({"metric": "accuracy"} if data.labels[0].scheme == "words" else {})

    @classmethod
    def label_names(cls, data: Labelled[Tagging]) -> set[str]:
        scheme = _scheme_of(data)
        tags = {tag for kind in super().label_names(data) for tag in tags_of([Span(0, 2, kind)], 2, scheme)}
        return tags if scheme == "words" else {OUTSIDE, *tags}

    @classmethod
    def manifest_fields(
        cls, data: Labelled[Tagging], tokenizer: Tokenizer, settings: Mapping[str, Any]
    ) -> dict[str, Any]:
        return {"scheme": _scheme_of(data), "split_words": True}

    @cached_property
    def scheme(self) -> Scheme:
        return self.manifest.scheme or scheme_of(self.labels)

    def parts_of_outputs(self) -> NDArray[np.float32] | None:
        """Describe each tag by its parts: B-city is made of B, of city, and of a smaller part of its own."""
        if self.scheme != "marked":
            return None
        roles, kinds = np.array([parse(tag, "marked") for tag in self.labels]).T
        shared = [names[:, None] == np.unique(names) for names in (roles, kinds)]
        return np.hstack([*shared, np.eye(len(self.labels)) / 2]).astype(np.float32)

    def read(self, inputs: Sequence[Input]) -> list[EncodedInput[Words]]:
        self.refuse_pairs(inputs)
        found = find_words(self.windower.tokenizer, inputs, self.manifest.split_words)
        if self.truncate:
            found = [words.before(self.windower.room(self.truncate)) for words in found]
        reads = [
            EncodedInput(item, self._pieces(words), words) for item, words in zip(inputs, found, strict=True)
        ]
        self.windower.check([piece.windows for read in reads for piece in read.pieces])
        return reads

    def _pieces(self, words: Words) -> list[HeadInput]:
        """Divide a text into windows.

        They overlap by a quarter, and a word is read in the one where it is farthest from an edge.
        """
        template, room = self.windower.tokenizer.templates[0], self.windower.room()
        spans = overlapping(len(words.ids), room, room // 4)
        borders = words.first.searchsorted([(a.stop + b.start) // 2 for a, b in pairwise(spans)])
        return [
            HeadInput([template.fill([words.ids[span]])], first - span.start + template.start(0))
            for span, first in zip(spans, np.split(words.first, borders), strict=True)
            if len(first)
        ]

    def result(self, read: EncodedInput[Words], logits: Logits) -> Tagged:
        item, words = read.item, read.extra
        if self.manifest.classifier and (transitions := self.manifest.classifier.transitions):
            logits = with_transitions(logits, transitions)
        scores = softmax(logits if words.leads is None else logits[words.leads])
        places = words.places if words.leads is None else word_offsets(item)
        best = self._decode(scores)
        spans = spans_of([self.labels[i] for i in best.tolist()], self.scheme)
        if self.scheme == "words" and words.leads is None:
            spans = _joined(spans, places)
        totals = np.append(0, scores[np.arange(len(best)), best].cumsum())
        entities = []
        for first, stop, label in spans:
            start, end = int(places[first, 0]), int(places[stop - 1, 1])
            score = min(float(totals[stop] - totals[first]) / (stop - first), 1.0)
            entities.append(Entity(item.text[start:end], label, start, end, score))
        kept = [x.score > (self.options.threshold or 0) for x in entities]
        spans, entities = list(compress(spans, kept)), list(compress(entities, kept))
        return Tagged(
            entities, None if item.tokens is None else tags_of(spans, len(item.tokens), self.scheme)
        )

    def empty_result(self, result: Tagged) -> Tagged:
        return Tagged([], result.tags and [OUTSIDE] * len(result.tags))

    @cached_property
    def _illegal(self) -> NDArray[np.float64] | None:
        """The penalties [before, after], with -inf where I-X follows anything but an X.

        The last row is for the first word. A published model may mean IOB1, where that starts an entity, so
        its tags are only repaired.
        """
        if self.manifest.scheme != "marked":
            return None
        tags = [parse(tag, "marked") for tag in (*self.labels, OUTSIDE)]
        return np.array([[-np.inf if r == "I" and x != y else 0 for r, x in tags[:-1]] for _, y in tags])

    def _decode(self, scores: NDArray[np.float64]) -> Indices:
        """Find the likeliest legal sequence of tags, by Viterbi's algorithm."""
        best: Indices = scores.argmax(1)
        if self._illegal is None or not self._illegal[np.append(-1, best[:-1]), best].any():
            return best
        log_p = np.log(scores.clip(1e-300))
        total, came_from = log_p[0] + self._illegal[-1], np.zeros(log_p.shape, np.int32)
        for i in range(1, len(log_p)):
            paths = total[:, None] + self._illegal[:-1]
            total, came_from[i] = paths.max(0) + log_p[i], paths.argmax(0)
        best[-1] = total.argmax()
        for i in range(len(log_p) - 1, 0, -1):
            best[i - 1] = came_from[i, best[i]]
        return best

    def targets(self, read: EncodedInput[Words], label: Tagging) -> list[TrainingExample]:
        index, places = {name: i for i, name in enumerate(self.labels)}, read.extra.places
        tags = tags_of(covering(label.spans, places), len(places), self.scheme)
        if isinstance(label, PartialTagging):
            del index[OUTSIDE]
        each = split_by_group(
            np.array([index.get(tag, -1) for tag in tags], np.int64), [[p] for p in read.pieces]
        )
        return [
            TrainingExample([piece], x, int((x >= 0).sum()))
            for piece, x in zip(read.pieces, each, strict=True)
        ]

    def labels_of(self, data: Labelled[Tagging]) -> list[Tagging]:
        cut = [
            f"{item.text[a:b]!r:.30}"
            for item, row in zip(data.inputs, data.labels, strict=True)
            if item.tokens is None and (edges := set(word_offsets(item).ravel().tolist()))
            for a, b, _ in row.spans
            if not edges >= {a, b}
        ]
        if cut:
            warn(
                f"{data.name}: {len(cut):,} spans start or end inside a word: {listed(cut)}. Entities are "
                "whole words, so training widens these, and scoring counts them as missed."
            )
        known = list(dict.fromkeys(parse(tag, self.scheme)[1] for tag in self.labels if tag != OUTSIDE))
        names = model_names(data.name, (span.label for row in data.labels for span in row.spans), known)
        return [
            replace(row, spans=tuple(Span(a, b, names[x]) for a, b, x in row.spans)) for row in data.labels
        ]

    def as_label(self, result: Tagged) -> Tagging:
        return Tagging(tuple(Span(x.start, x.end, x.label) for x in result.entities), self.scheme)

    def label_names_in(self, label: Tagging) -> list[str]:
        return [span.label for span in label.spans]

    def evaluate(
        self, inputs: Sequence[Input], labels: Sequence[Tagging], results: Sequence[Tagged]
    ) -> SetEvaluation:
        """Score the entities.

        An entity is right if its label and both its ends are. Accuracy is over the file's own tokens.
        """
        predicted = [self.as_label(_judged(*row)).spans for row in zip(labels, results, strict=True)]
        right = []
        for item, label, spans in zip(inputs, labels, predicted, strict=True):
            places = word_offsets(item)
            a, b = (tags_of(covering(x, places), len(places), label.scheme) for x in (label.spans, spans))
            known = [
                x == y
                for x, y in zip(a, b, strict=True)
                if x != OUTSIDE or not isinstance(label, PartialTagging)
            ]
            right.append((sum(known), len(known)))
        return evaluate_sets(
            self.reader.task,
            [set(label.spans) for label in labels],
            list(map(set, predicted)),
            right,
            groups(inputs),
        )

    def verdicts(self, label: Tagging, result: Tagged) -> Iterator[Verdict]:
        """An entity with other ends than the true one is two mistakes, as it is in F1."""
        true = {(span.start, span.end): span.label for span in label.spans}
        for x in _judged(label, result).entities:
            name = true.pop((x.start, x.end), NOTHING)
            yield Verdict(name, x.label, name == x.label, x.score, (x.start, x.end))
        for place, name in true.items():
            yield Verdict(name, NOTHING, False, None, place)

    def claims(self, result: Tagged) -> list[Claim]:
        return list(map(_claim, result.entities))


def _scheme_of(data: Labelled[Tagging]) -> Scheme:
    """Return the file's tagging scheme. A file with no labels yet is to have its entities marked."""
    return data.labels[0].scheme if data.labels else "marked"


def _judged(label: Tagging, result: Tagged) -> Tagged:
    """Leave out the entities that a partial label says nothing about."""
    if not isinstance(label, PartialTagging):
        return result
    known = [x for x in result.entities if any(x.start < b and a < x.end for a, b, _ in label.spans)]
    return replace(result, entities=known)


def _claim(entity: Entity) -> Claim:
    def support(other: Tagged, gap: Gap) -> float:
        start, end = gap.moved(0, entity.start), gap.moved(0, entity.end)
        same = (
            x for x in other.entities if x.label == entity.label and max(x.start, start) < min(x.end, end)
        )
        return log_odds(max((x.score for x in same), default=min(_SCORE_IF_LOST, entity.score)))

    return Claim(f"{entity.label}: {entity.text}", entity.score, "its log-odds", support)


def _joined(spans: Sequence[Span], places: Indices) -> list[Span]:
    """Join the parts of one written word that got the same tag, as in "U.S."."""
    joined: list[Span] = []
    for span in spans:
        last = joined[-1] if joined else None
        if last and last.label == span.label and places[last.end - 1, 1] == places[span.start, 0]:
            span = span._replace(start=joined.pop().start)
        joined.append(span)
    return joined
