"""A tag for each word, read from its first token, and the entities that the tags spell."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, chain, islice, pairwise
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from zhima.console import listed, warn
from zhima.readers.cells import structured
from zhima.readers.columns import choose_columns, meant_label, named_column, quoted, unclear
from zhima.readers.conll import looks_like_sentences
from zhima.readers.labels import looks_tagged
from zhima.readers.names import TAGS, WORDS, by_name, name_key, names_id, names_text
from zhima.readers.reading import WHOLE_LINE, Wanted
from zhima.readers.spans import holds_spans, span_items, spans_in
from zhima.readers.table import Cells, Fault, Row, Table, Unlabelled
from zhima.storage.manifest import Columns
from zhima.tasks.claims import Claim, Gap, log_odds
from zhima.tasks.classify import model_names
from zhima.tasks.metrics import evaluate_sets
from zhima.tasks.reader import Labelled, Reader
from zhima.tasks.results import SetEvaluation
from zhima.tasks.review import NOTHING, Verdict
from zhima.tasks.task import (
    HeadTask,
    Logits,
    Piece,
    Read,
    Target,
    apart,
    no_labels,
    softmax,
)
from zhima.text.alignment import Words, covering, find_words, places_of
from zhima.text.atoms import Indices
from zhima.text.copies import groups
from zhima.text.inputs import Input
from zhima.text.tags import OUTSIDE, Scheme, Span, parse, respelt, scheme_of, spans_of, tags_of
from zhima.text.tokenizer import Tokenizer
from zhima.text.windows import overlapping

ENGLISH_TAGGER = "distilbert/distilroberta-base"
_LOST = 0.01  # the score given to an entity that is no longer found
_SPANS = "entities", "spans"
_SENTENCES = "sentence_id", "sent_id", "sentence #", "sentence_idx", "sentence", "sent", "句子编号"


@dataclass(frozen=True)
class Tagging:
    """Spans in code points of the input's `text`, in order, apart from one another, and never empty."""

    spans: tuple[Span, ...]
    scheme: Scheme = "marked"  # of the whole file


class TagReader(Reader[Tagging]):
    """From a tag for each word, or from character offsets."""

    task, purpose = "tag", "texts to tag"
    titles = "|".join(map(name_key, (*WORDS, *TAGS)))
    wants: ClassVar = {"words": True, "whole_lines": True}
    offsets = True
    counted = "label", "spans", "first span"
    scheme: Scheme | None = None  # of the tags, if the file has one for each word

    def find_columns(self, table: Table) -> Columns:
        reading, labelled, learnt = (
            table.reading,
            table.wanted.labels,
            table.wanted.trained or Columns(text=("",)),
        )
        if table.format.startswith("CoNLL") or (len(table.names) == 1 and not (labelled or table.has_header)):
            return Columns(text=(table.names[0],), label=table.names[1] if labelled else None)
        if len(reading.text_column) > 1 or reading.pair_column:
            raise unclear(
                table, "tags belong to one text, with nothing joined or paired to it", "--text-column"
            )
        text = named_column(table, reading.text_column[0], "--text-column") if reading.text_column else None
        label = meant_label(table) if reading.label_column else None
        free = [name for name in table.names if name not in (text, label)]
        lists = [name for name in free if any(_is_words(structured(x.get(name))) for x in table.sample)]
        spans = [name for name in table.names if any(holds_spans(x.get(name)) for x in table.sample)]
        words = by_name(lists, (learnt.text[0], *WORDS, *filter(names_text, lists)))
        tags = [name for name in lists if name != words]
        if not label:
            label = by_name(tags + spans, [learnt.label]) or (by_name(tags, TAGS) if words else None)
            label = label or by_name(spans, _SPANS) or next(iter(spans), None) or by_name(tags, TAGS)
            label = label or by_name(free, (learnt.label, *_SPANS, *TAGS))
            if not label and labelled and not table.has_header and len(free) > 1 - bool(text):
                label = free[-1]
            label = label or (tags[0] if len(tags) == 1 else None)
            others = [name for name in tags if name != label and by_name([name], (*TAGS, "chunk_tags"))]
            if labelled and others and not table.wanted.trained:
                table.warn(f"the tags in '{label}' are used, not {quoted(others)}. See --label-column.")
        free = [name for name in free if name != label and not names_id(name)]
        raw = [name for name in free if any(isinstance(structured(x.get(name)), str) for x in table.sample)]
        named = by_name(raw, (learnt.text[0], "text", *WORDS))
        # Offsets index the user's own string, where there is one.
        text = text or ((named or words) if label in spans or not labelled else (words or named))
        text = text or (free[0] if labelled and not table.has_header and free else None)
        alone = replace(table, wanted=Wanted(trained=Columns(text=("text",))), warnings=[])
        if labelled and not label:
            raise unclear(table, "no column holds tags or spans", "--label-column")
        return Columns(
            text=(text or choose_columns(alone, label).text[0],), label=label if labelled else None
        )

    def fits(self) -> bool:
        table, label, text = self.table, self.columns.label or "", self.columns.text[0]
        if table.format.startswith("CoNLL"):
            return True
        if meant_label(table) not in (None, label):
            return False
        if any(holds_spans(cells.get(label)) for cells in table.sample):
            return True
        pairs = [(structured(cells.get(text, "")), structured(cells.get(label))) for cells in table.sample]
        tags = [_tags_in(cell) for _, cell in pairs]
        if max(map(len, tags)) > 1 and OUTSIDE in chain(*tags) and scheme_of(chain(*tags)) == "marked":
            return True
        if split := [len(a) == len(b) for a, b in pairs if isinstance(a, list) and isinstance(b, list)]:
            return sum(split) >= len(split) / 2
        if table.reading.label_column or max(map(len, tags)) > 1:
            return False
        rows = (row.cells for row in islice(self.rows(), len(tags) if by_name([text], WORDS) else 0))
        blocks = [
            list(zip(x[text], _tags_in(x[label]), strict=False))
            for x in rows
            if isinstance(x.get(text), list) and label in x
        ]
        return looks_tagged(list(chain(*tags))) or looks_like_sentences(blocks)

    def rows(self) -> Iterator[Row]:
        """A table with a row for each word has its sentences between blank lines, or numbered in a column."""
        table, text, label = self.table, self.columns.text[0], self.columns.label or ""
        seen = [structured(cells.get(name, "")) for cells in table.sample for name in (text, label)]
        phrases = sum(len(x.split()) > 1 for x in seen if isinstance(x, str))
        single = all(isinstance(x, str) for x in seen) and phrases <= len(seen) / 40
        one_word = by_name([text], WORDS) and not text.endswith("s") and len(table.names) > 1
        if not (single and (label or one_word)):
            yield from table.rows
            return
        group = by_name(set(table.names) - {text}, _SENTENCES) or ""
        sentence, last, name = None, 0, None
        for row in table.rows:
            if row.error:  # which sentence it spoils is not known
                raise row.error
            if any(str(cell).strip() for cell in row.cells.values()):
                # Some tables name a sentence only on its first word.
                if not sentence or row.number > last + 1 or (row.cells.get(group) or name) != name:
                    yield from [sentence] if sentence else ()
                    sentence = Row(row.number, {column: [] for column in (text, label) if column})
                for column, cells in sentence.cells.items():
                    cells.append(row.cells.get(column, ""))
                last, name = row.number, row.cells.get(group) or name
        yield from [sentence] if sentence else ()

    def prepare(self, rows: list[Row]) -> None:
        cells = [row.cells.get(self.columns.label or "") for row in rows]
        if by_name([self.columns.label or ""], _SPANS) or any(map(holds_spans, cells)):
            return
        self.usual = respelt({tag for cell in cells for tag in _tags_in(cell)})
        self.scheme = scheme_of(self.usual.values())
        if self.usual and all(tag.lstrip("-").isdecimal() for tag in self.usual):
            self.table.warn(
                "the tags are numbers, so each word is tagged on its own. To find entities, write their "
                "names, such as B-PER and O."
            )

    def input(self, cells: Cells) -> Input:
        cell, name = cells.get(self.columns.text[0]), self.columns.text[0]
        plain = name in ("text", "1", WHOLE_LINE) and isinstance(cell, str)
        words = cell if plain and not (self.scheme and _is_words(structured(cell))) else structured(cell)
        if isinstance(words, str) and (self.scheme or by_name([name], WORDS)):
            # Chinese is tagged by character, with no spaces between.
            tags = _tags_in(cells.get(self.columns.label or ""))
            by_character = len(words.split()) == 1 and len(words) == len(tags) > 1
            words = list(words) if by_character else words.split()
        if isinstance(words, list):
            return Input.of(
                {"tokens": [str(word) if isinstance(word, int | float) else word for word in words]}
            )
        return super().input(cells)

    def label(self, row: Row, item: Input) -> Tagging:
        cell = row.cells.get(self.columns.label or "")
        if not self.scheme:
            # Tools leave the key out where the annotator found nothing.
            if (items := [] if self.table.tool and not cell else span_items(cell)) is None:
                raise Unlabelled("no annotation")
            spans, edges = (
                spans_in(items, item.text),
                set(places_of(item).ravel().tolist()) if item.tokens else None,
            )
            if edges and not all(edges >= {start, end} for start, end, _ in spans):
                raise Fault("a span that cuts one of its tokens (offsets count characters, not tokens)")
            return Tagging(spans)
        words, tags = item.tokens or (), [self.usual[tag] for tag in _tags_in(cell)]
        if not any(tags):
            raise Unlabelled("no tags")
        if len(tags) != len(words):
            raise Fault("unequal numbers of words and tags")
        if not all(words) or not all(tags):
            raise Fault("an empty word or tag")
        starts = [0, *accumulate(len(word) + 1 for word in words)]
        return Tagging(
            tuple(Span(starts[a], starts[b] - 1, x) for a, b, x in spans_of(tags, self.scheme)), self.scheme
        )

    def uses(self, item: Input, label: Tagging) -> Iterable[tuple[str, str]]:
        return ((name, item.text[start:end]) for start, end, name in label.spans)

    def facts(self, data: Labelled[Tagging]) -> dict[str, Any]:
        return {
            "tokens": sum(len(x.tokens or ()) for x in data.inputs) or None,
            "scheme": data.labels[0].scheme,
        }


def _tags_in(cell: object) -> list[str]:
    value = structured(cell)
    tags = value.split() if isinstance(value, str) else value if isinstance(value, list) else []
    return ["" if tag is None else str(tag).strip() for tag in tags]


def _is_words(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], str | int)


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


class Tag(HeadTask[Tagging, Tagged, Words]):
    reader, returns, loss, by_token = TagReader, Tagged, "cross_entropy", True
    metrics = "f1", "accuracy", "macro_f1"
    answers_blank = True
    architecture = "ForTokenClassification"
    english = ENGLISH_TAGGER, "tagging English"
    caption = "The entities, with their scores."

    @classmethod
    def check(cls, data: Labelled[Tagging]) -> None:
        if not any(row.spans for row in data.labels):
            raise no_labels(f"Nothing in {data.name} is tagged.")

    @classmethod
    def defaults(cls, data: Labelled[Tagging]) -> dict[str, Any]:
        return super().defaults(data) | ({"metric": "accuracy"} if data.labels[0].scheme == "words" else {})

    @classmethod
    def label_names(cls, data: Labelled[Tagging]) -> set[str]:
        scheme = data.labels[0].scheme
        tags = {tag for kind in super().label_names(data) for tag in tags_of([Span(0, 2, kind)], 2, scheme)}
        return tags if scheme == "words" else {OUTSIDE, *tags}

    @classmethod
    def manifest_fields(
        cls, data: Labelled[Tagging], tokenizer: Tokenizer, settings: Mapping[str, Any]
    ) -> dict[str, Any]:
        return {"scheme": data.labels[0].scheme, "split_words": True}

    @cached_property
    def scheme(self) -> Scheme:
        return self.manifest.scheme or scheme_of(self.labels)

    def read(self, inputs: Sequence[Input]) -> list[Read[Words]]:
        self.refuse_pairs(inputs)
        found = find_words(self.windower.tokenizer, inputs, self.manifest.split_words)
        if self.truncate:
            found = [words.before(self.windower.room(self.truncate)) for words in found]
        reads = [Read(item, self._pieces(words), words) for item, words in zip(inputs, found, strict=True)]
        self.windower.check([piece.windows for read in reads for piece in read.pieces])
        return reads

    def _pieces(self, words: Words) -> list[Piece]:
        """Windows overlap by a quarter, and a word is read in the one where it is farthest from an edge."""
        template, room = self.windower.tokenizer.templates[0], self.windower.room()
        spans = overlapping(len(words.ids), room, room // 4)
        borders = words.first.searchsorted([(a.stop + b.start) // 2 for a, b in pairwise(spans)])
        return [
            Piece([template.fill([words.ids[span]])], first - span.start + template.start(0))
            for span, first in zip(spans, np.split(words.first, borders), strict=True)
            if len(first)
        ]

    def result(self, read: Read[Words], logits: Logits) -> Tagged:
        item, words = read.item, read.extra
        scores = softmax(logits if words.leads is None else logits[words.leads])
        places = words.places if words.leads is None else places_of(item)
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
        return Tagged(
            entities, None if item.tokens is None else tags_of(spans, len(item.tokens), self.scheme)
        )

    @cached_property
    def _illegal(self) -> NDArray[np.float64] | None:
        """[before, after]: -inf where I-X follows anything but an X. The last row is for the first word.

        A published model may mean IOB1, where that starts an entity, so its tags are only repaired.
        """
        if self.manifest.scheme != "marked":
            return None
        tags = [parse(tag, "marked") for tag in (*self.labels, OUTSIDE)]
        return np.array([[-np.inf if r == "I" and x != y else 0 for r, x in tags[:-1]] for _, y in tags])

    def _decode(self, scores: NDArray[np.float64]) -> Indices:
        """The likeliest legal sequence, by Viterbi's algorithm."""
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

    def targets(self, read: Read[Words], label: Tagging) -> list[Target]:
        index, places = {name: i for i, name in enumerate(self.labels)}, read.extra.places
        tags = tags_of(covering(label.spans, places), len(places), self.scheme)
        each = apart(np.array([index.get(tag, -1) for tag in tags], np.int64), [[p] for p in read.pieces])
        return [Target([piece], x, int((x >= 0).sum())) for piece, x in zip(read.pieces, each, strict=True)]

    def labels_of(self, data: Labelled[Tagging]) -> list[Tagging]:
        cut = [
            f"{item.text[a:b]!r:.30}"
            for item, row in zip(data.inputs, data.labels, strict=True)
            if item.tokens is None and (edges := set(places_of(item).ravel().tolist()))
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

    def evaluate(
        self, inputs: Sequence[Input], labels: Sequence[Tagging], results: Sequence[Tagged]
    ) -> SetEvaluation:
        """An entity is right if its label and both its ends are. Accuracy is over the file's own tokens."""
        said = [self.as_label(result).spans for result in results]
        right = []
        for item, label, spans in zip(inputs, labels, said, strict=True):
            places = places_of(item)
            a, b = (tags_of(covering(x, places), len(places), label.scheme) for x in (label.spans, spans))
            right.append((sum(map(str.__eq__, a, b)), len(places)))
        return evaluate_sets(
            self.reader.task,
            [set(label.spans) for label in labels],
            list(map(set, said)),
            right,
            groups(inputs),
        )

    def verdicts(self, label: Tagging, result: Tagged) -> Iterator[Verdict]:
        """An entity with other ends than the true one is two mistakes, as it is in F1."""
        true = {(span.start, span.end): span.label for span in label.spans}
        for x in result.entities:
            name = true.pop((x.start, x.end), NOTHING)
            yield Verdict(name, x.label, name == x.label, x.score, (x.start, x.end))
        for place, name in true.items():
            yield Verdict(name, NOTHING, False, None, place)

    def claims(self, result: Tagged) -> list[Claim]:
        return list(map(_claim, result.entities))


def _claim(entity: Entity) -> Claim:
    def support(other: Tagged, gap: Gap) -> float:
        start, end = gap.moved(0, entity.start), gap.moved(0, entity.end)
        same = (
            x for x in other.entities if x.label == entity.label and max(x.start, start) < min(x.end, end)
        )
        return log_odds(max((x.score for x in same), default=min(_LOST, entity.score)))

    return Claim(f"{entity.label}: {entity.text}", entity.score, "its log-odds", support)


def _joined(spans: Sequence[Span], places: Indices) -> list[Span]:
    """Parts of one written word that got the same tag, as in "U.S."."""
    joined: list[Span] = []
    for span in spans:
        last = joined[-1] if joined else None
        if last and last.label == span.label and places[last.end - 1, 1] == places[span.start, 0]:
            span = span._replace(start=joined.pop().start)
        joined.append(span)
    return joined
