"""Ways to cut a corpus into examples. Each can make any example at any time, from its number."""

import math
from abc import abstractmethod
from typing import ClassVar, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field

from zhima.objectives.example import CorpusView, Example
from zhima.objectives.part import Part
from zhima.text.marks import Level
from zhima.text.passage import Passage
from zhima.text.windows import shorten

_TRIES = 10


class Builder(Part):
    """Cuts a corpus into pretraining examples."""

    shuffled: ClassVar[bool] = True
    labels_pairs: ClassVar[bool] = False
    mixes_documents: ClassVar[bool] = False
    ends_documents: ClassVar[bool] = False  # with the tokenizer's end token

    def label_names(self) -> tuple[str, ...]:
        """What each pair label means, in the order of their numbers."""
        return ("label 0", "label 1") if self.labels_pairs else ()

    @abstractmethod
    def count(self, source: CorpusView) -> int:
        """The number of examples in an epoch."""

    @abstractmethod
    def build(self, source: CorpusView, index: int, rng: Generator) -> Example: ...


class Blocks(Builder):
    """Fixed-length blocks of the corpus, read as one stream.

    A block begins with the last token of the one before, which is only context.
    """

    ends_documents = True

    def count(self, source: CorpusView) -> int:
        return max(math.ceil((len(source.corpus) - 1) / (source.length - 1)), 1)

    def build(self, source: CorpusView, index: int, rng: Generator) -> Example:
        start = index * (source.length - 1)
        text = source.corpus.read(start, start + source.length)
        return Example(text, np.zeros(len(text), np.int32))


class Sentences(Builder):
    """One segment of whole sentences from one document."""

    def count(self, source: CorpusView) -> int:
        return len(source.corpus.chunks(source.room(1)))

    def build(self, source: CorpusView, index: int, rng: Generator) -> Example:
        start, stop, _ = source.corpus.chunks(source.room(1))[index].tolist()
        return source.example([source.corpus.read(start, stop)])


class Pairs(Builder):
    """Sentences gathered up to the length and divided at a random one of their boundaries."""

    labels_pairs = True

    short: float = Field(default=0.1, ge=0, le=1)  # how often the length is uniform from 2 up

    def count(self, source: CorpusView) -> int:
        return len(source.corpus.chunks(source.room(2)))

    def build(self, source: CorpusView, index: int, rng: Generator) -> Example:
        room = source.room(2)
        start = int(source.corpus.chunks(room)[index, 0])
        wanted = int(rng.integers(2, room + 1)) if rng.random() < self.short else room
        text = source.corpus.sentences(start, wanted, 2 * room)
        boundaries = text.starts(Level.SENTENCE)
        boundaries = boundaries[boundaries > 0]
        split = boundaries[rng.integers(len(boundaries))] if len(boundaries) else len(text)
        sides, label = self.pair(source, index, text.cut(0, split), text.cut(split), wanted, rng)
        trimmed = []
        for side, kept in zip(sides, shorten([len(side) for side in sides], room), strict=True):
            front = rng.binomial(len(side) - kept, 0.5)  # each token is cut from a random end
            trimmed.append(side.within(front, front + kept) if kept < len(side) else side)
        return source.example(trimmed, label)

    @abstractmethod
    def pair(
        self, source: CorpusView, index: int, a: Passage, b: Passage, wanted: int, rng: Generator
    ) -> tuple[list[Passage], int | None]:
        """Return an example's sides and their pair label. `b` is empty if there was only one sentence."""


class NextSentence(Pairs):
    """Pairs for next-sentence prediction (BERT, section 3.1).

    Half the time, and always after a lone sentence, B is from another document.
    """

    mixes_documents = True

    true_label: Literal[0, 1] = 0

    def label_names(self) -> tuple[str, ...]:
        return ("NotNext", "IsNext") if self.true_label else ("IsNext", "NotNext")

    def pair(
        self, source: CorpusView, index: int, a: Passage, b: Passage, wanted: int, rng: Generator
    ) -> tuple[list[Passage], int | None]:
        if len(b) and rng.random() < 0.5:
            return [a, b], self.true_label
        corpus, room = source.corpus, source.room(2)
        chunks = corpus.chunks(room)
        start, _, document = chunks[index].tolist()
        successor = corpus.sentences(start + len(a), 1, room).ids
        # Where documents are few, a distant part of the same one will do.
        for attempt, (other, _, its_document) in enumerate(
            chunks[rng.integers(len(chunks), size=3 * _TRIES)]
        ):
            if -room < other - start < len(a) + room or (its_document == document and attempt < _TRIES):
                continue
            b = corpus.sentences(int(other), max(wanted - len(a), 1), 2 * room)
            if not (len(successor) and np.array_equal(b.ids[: len(successor)], successor)):  # text repeats
                return [a, b], 1 - self.true_label
        return [a], None


class SentenceOrder(Pairs):
    """Pairs for sentence-order prediction (ALBERT, section 3.1).

    Half the time the sides are swapped, which is label 1.
    """

    def label_names(self) -> tuple[str, ...]:
        return "in order", "swapped"

    def pair(
        self, source: CorpusView, index: int, a: Passage, b: Passage, wanted: int, rng: Generator
    ) -> tuple[list[Passage], int | None]:
        if not len(b):
            return [a], None
        return ([b, a], 1) if rng.random() < 0.5 else ([a, b], 0)


class Lanes(Builder):
    """Consecutive examples for a model with memory (XLNet, sections 2.4 and 2.5).

    Each place in the batch, a lane, reads on through its own part of the corpus.

    An example is the reused tokens, then A and B. The next one starts where the reused tokens end.
    """

    shuffled = False

    reuse: float = Field(default=0.5, gt=0, lt=1)  # of the length
    both_ways: bool = True  # half of the lanes read backwards
    random_b: float = Field(default=0.5, ge=0, le=1)

    def count(self, source: CorpusView) -> int:
        span, reuse, forward = self._shape(source)
        return source.lanes * max((len(source.corpus) - span) // (forward * reuse), 1)

    def build(self, source: CorpusView, index: int, rng: Generator) -> Example:
        span, reuse, forward = self._shape(source)
        turn, lane = divmod(index, source.lanes)
        corpus, backward = source.corpus, lane >= forward

        def read(start: int, count: int) -> Passage:
            if backward:
                return corpus.read(len(corpus) - start - count, len(corpus) - start).reversed()
            return corpus.read(start, start + count)

        start = lane % forward * (len(corpus) - span) // forward + turn * reuse
        text = read(start, span)
        places = (text.starts(level) for level in (Level.SENTENCE, Level.ENTITY))
        splits = next((found for each in places if len(found := each[each > reuse])), [span])
        split = splits[rng.integers(len(splits))]
        b = text.cut(split)
        other = int(rng.integers(len(corpus) - len(b) + 1))
        # A random B must not overlap this example or its memory, or it would give targets away.
        if rng.random() < self.random_b and not start - 2 * source.length < other < start + span:
            b = read(other, len(b))

        pair, reused = source.example([text.cut(reuse, split), b]), text.cut(0, reuse)
        joined = Passage(np.append(reused.ids, pair.text.ids), np.append(reused.marks, pair.text.marks))
        segments = np.append(np.zeros(reuse, np.int32), pair.segments)
        return Example(joined, segments, lane=lane, continues=turn > 0, reuse=reuse, backward=backward)

    def _shape(self, source: CorpusView) -> tuple[int, int, int]:
        """The tokens of text in an example, how many of them are reused, and how many lanes go forward."""
        span = min(source.room(2), len(source.corpus))
        reuse = max(min(int(self.reuse * source.length), span - 2), 1)
        return span, reuse, math.ceil(source.lanes / 2) if self.both_ways else source.lanes
