"""Ways to choose an example's targets."""

import math
from abc import abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import Annotated, ClassVar, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field, PositiveInt

from zhima.objectives.part import Part
from zhima.text.marks import IN_ENTITY, IN_PHRASE, Level
from zhima.text.passage import Chosen, Passage

Rate = Annotated[float, Field(gt=0, lt=1)]
Longest = Annotated[int, Field(ge=1, le=1000)]
Stage = Literal["basic", "phrase", "entity"]
Words = Sequence[tuple[int, int]]


class Masker(Part):
    """Chooses which tokens of a text are the targets."""

    finds_units: ClassVar[bool] = False  # whether the corpus must be searched for phrases and entities

    @abstractmethod
    def choose(self, text: Passage, rng: Generator) -> Chosen:
        """Choose the targets, as one bool for each token.

        Draw from `rng` alone, so that a resumed run chooses the same.
        """

    def by_stage(self) -> list[tuple[str, "Masker"]]:
        """The name and masker of each stage. The stages take equal shares of a run."""
        return [("", self)]


class Tokens(Masker):
    """Single tokens, uniformly (BERT, section 3.1)."""

    rate: Rate = 0.15
    most: PositiveInt | None = None

    def choose(self, text: Passage, rng: Generator) -> Chosen:
        budget = min(max(round(self.rate * len(text)), 1), self.most or len(text))
        chosen = np.zeros(len(text), bool)
        chosen[rng.permutation(np.flatnonzero(text.eligible))[:budget]] = True
        return chosen


class NGrams(Masker):
    """Runs of n whole words, with p(n) ∝ 1/n (ALBERT, section 4.1). `longest=1` is whole-word masking."""

    rate: Rate = 0.15
    longest: Longest = 3

    def length(self, rng: Generator) -> int:
        return _draw(_harmonic(self.longest), rng)

    def choose(self, text: Passage, rng: Generator) -> Chosen:
        words, chosen = text.words(), np.zeros(len(text), bool)
        left = max(round(self.rate * len(text)), 1)
        for first in rng.permutation(len(words)).tolist():
            start, stop = _span(words, first, self.length(rng), left)
            if not chosen[start:stop].any():
                chosen[start:stop] = True
                left -= stop - start
            if not left:
                break
        return _or_one_word(chosen, words, rng)


class Spans(Masker):
    """Spans of whole words, of geometric length renormalised up to `longest` (SpanBERT, section 3.1)."""

    rate: Rate = 0.15
    p: Rate = 0.2
    longest: Longest = 10

    def length(self, rng: Generator) -> int:
        return _draw(_geometric(self.p, self.longest), rng)

    def choose(self, text: Passage, rng: Generator) -> Chosen:
        words, chosen = text.words(), np.zeros(len(text), bool)
        starts, budget = [start for start, _ in words], math.ceil(self.rate * len(text))
        left = budget
        for piece in rng.permutation(len(text)).tolist():
            first = bisect_right(starts, piece) - 1  # a random piece, moved back to its word's start
            if first < 0 or piece >= words[first][1] or chosen[piece]:
                continue
            start, stop = _span(words, first, self.length(rng), left)
            chosen[start:stop] = True
            if not (left := budget - int(np.count_nonzero(chosen))):
                break
        return _or_one_word(chosen, words, rng)


class SpansInContext(Masker):
    """Spans of n words, each among n × `context` other tokens, with p(n) ∝ 1/n (XLNet, section 2.7)."""

    rate: Rate = 85 / 512
    longest: Longest = 5
    context: PositiveInt = 6

    def length(self, rng: Generator) -> int:
        return _draw(_harmonic(self.longest), rng)

    def choose(self, text: Passage, rng: Generator) -> Chosen:
        words, chosen = text.words(), np.zeros(len(text), bool)
        starts, left = [start for start, _ in words], max(int(self.rate * len(text) + rng.random()), 1)
        place = 0
        while left:
            n = self.length(rng)
            before = int(rng.integers(n * self.context))
            if (first := bisect_left(starts, place + before)) == len(words):
                break
            start, stop = _span(words, first, n, left)
            chosen[start:stop] = True
            place, left = stop + n * self.context - before, left - (stop - start)
        for word in rng.permutation(len(words)).tolist() if left else ():  # single words fill a shortfall
            start, stop = words[word]
            if stop - start <= left and not chosen[start]:
                chosen[start:stop] = True
                left -= stop - start
        return _or_one_word(chosen, words, rng)


class Units(Masker):
    """Whole units, each chosen independently, at one level after another (ERNIE, section 3.2)."""

    finds_units = True

    rate: Rate = 0.15
    stages: tuple[Stage, ...] = Field(default=("basic", "phrase", "entity"), min_length=1)
    focus: float = Field(default=0.5, ge=0, lt=1)  # the share of targets that a stage's own units aim for

    def by_stage(self) -> list[tuple[str, Masker]]:
        return [(stage, self.model_copy(update={"stages": (stage,)})) for stage in self.stages]

    def choose(self, text: Passage, rng: Generator) -> Chosen:
        level, mark = _LEVELS[self.stages[-1]]
        starts, stops = text.units(level)
        marked = np.append(0, np.cumsum(text.marks & mark > 0))
        own, sizes = marked[stops] > marked[starts], stops - starts
        budget, inside, outside = self.rate * sizes.sum(), sizes[own].sum(), sizes[~own].sum()
        # A unit that was always hidden would never be read, so focus stops at a probability of 0.5.
        p_own = max(min(self.focus * budget / max(inside, 1), 0.5), self.rate)
        p = np.where(own, p_own, (budget - p_own * inside) / max(outside, 1))
        chosen, taken = np.zeros(len(text), bool), rng.random(len(starts)) < p
        for start, stop in zip(starts[taken].tolist(), stops[taken].tolist(), strict=True):
            chosen[start:stop] = True
        return _or_one_word(chosen, list(zip(starts.tolist(), stops.tolist(), strict=True)), rng)


_LEVELS = {
    "basic": (Level.BASIC, 0),
    "phrase": (Level.PHRASE, IN_PHRASE),
    "entity": (Level.ENTITY, IN_ENTITY),
}


@cache
def _harmonic(longest: int) -> list[float]:
    return list(accumulate(1 / n for n in range(1, longest + 1)))


@cache
def _geometric(p: float, longest: int) -> list[float]:
    return list(accumulate(p * (1 - p) ** n for n in range(longest)))


def _draw(cumulative: Sequence[float], rng: Generator) -> int:
    return bisect_left(cumulative, rng.random() * cumulative[-1]) + 1


def _span(words: Words, first: int, count: int, most: int) -> tuple[int, int]:
    """The tokens of up to `count` adjacent words, as many of them as fit in `most` tokens."""
    start = stop = words[first][0]
    for begins, ends in words[first : first + count]:
        if begins != stop or ends - start > most:
            break
        stop = ends
    return start, stop


def _or_one_word(chosen: Chosen, words: Words, rng: Generator) -> Chosen:
    """Return `chosen`, with one random word chosen if it is empty.

    A short text may have no word within its budget, and still has something to teach.
    """
    if words and not chosen.any():
        chosen[slice(*words[int(rng.integers(len(words)))])] = True
    return chosen
