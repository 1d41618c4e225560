"""The contract of a tokenizer, and the special tokens that it puts around a text or a pair."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zhima.text.inputs import Input
from zhima.text.packed import Ids as Ids
from zhima.text.packed import PackedExamples, Ragged, ranges
from zhima.text.packed import Window as Window


class Token(NamedTuple):
    text: str
    start: int  # in code points of the user's string; a special token has (0, 0)
    end: int


class Located(NamedTuple):
    ids: Ids
    offsets: NDArray[np.int64]  # [tokens, 2]


class Special(NamedTuple):
    text: str
    ids: Ids  # of length one


@dataclass(frozen=True)
class Template:
    """The layout of special tokens around a text or a pair.

    Each part comes with its segment, and is a special token, or 0 or 1 for a side of the input.
    """

    parts: tuple[tuple[Special | int, int], ...]

    @cached_property
    def specials(self) -> int:
        return sum(isinstance(part, Special) for part, _ in self.parts)

    @cached_property
    def _kinds(self) -> tuple[int, ...]:
        return tuple(segment for _, segment in self.parts)

    def fill(self, sides: Sequence[Ids]) -> Window:
        pieces = [part.ids if isinstance(part, Special) else sides[part] for part, _ in self.parts]
        return Window(np.concatenate(pieces), _segments(self._kinds, *map(len, pieces)))

    def fill_each(self, texts: Ragged) -> PackedExamples:
        """Do `fill` for many single texts at once. Each takes the place of the text in an empty window."""
        empty, start, count = self.fill([texts.ids[:0]]), self.start(0), len(texts.lengths)
        lengths = texts.lengths + self.specials
        starts = lengths.cumsum() - lengths
        specials = starts[:, None] + np.arange(self.specials)
        specials[:, start:] += texts.lengths[:, None]
        ids = np.empty((len(texts.ids) + specials.size, *texts.ids.shape[1:]), np.int32)
        ids[specials], ids[ranges(starts + start, texts.lengths)] = empty.ids, texts.ids
        segments = np.full(len(ids), self._kinds[start], np.int32)
        segments[specials] = empty.segments
        return PackedExamples(ids, segments, lengths, np.ones(count, np.int64))

    def start(self, side: int, before: int = 0) -> int:
        """Return the index of a side's first token, where the other side has `before` tokens."""
        parts = takewhile(lambda part: isinstance(part, Special) or part != side, (p for p, _ in self.parts))
        return sum(1 if isinstance(part, Special) else before for part in parts)

    def describe(self, sides: Sequence[Sequence[Token]]) -> list[Token]:
        """List the tokens that match the ids from `fill`."""
        pieces = ([Token(p.text, 0, 0)] if isinstance(p, Special) else sides[p] for p, _ in self.parts)
        return [token for piece in pieces for token in piece]


@lru_cache(1024)
def _segments(kinds: tuple[int, ...], *lengths: int) -> Ids:
    segments = np.array(kinds, np.int32).repeat(lengths)
    segments.flags.writeable = False  # windows of one shape share them
    return segments


class Tokenizer(ABC):
    templates: tuple[Template, Template]  # for one text, and for a pair
    filler: Special | None = None  # stands in for an empty text where no special token would
    unknown: int | None = None
    spaces: tuple[int, ...] = ()  # tokens that are a space and nothing else

    @abstractmethod
    def split(self, inputs: Sequence[Input]) -> list[list[Ids]]:
        """Tokenise each input into the ids of its one or two sides, with no special tokens."""

    def split_texts(self, inputs: Sequence[Input]) -> Ragged:
        """Do `split` for inputs that are no pairs."""
        return Ragged.of([ids for (ids,) in self.split(inputs)])

    @abstractmethod
    def tokens(self, item: Input) -> list[list[Token]]:
        """List the tokens that match the ids from `split`."""

    def locate(self, inputs: Sequence[Input]) -> list[list[Located]]:
        """Do `split`, and give each token's offsets too."""
        return [
            [
                Located(ids, np.array([token[1:] for token in side], np.int64).reshape(-1, 2))
                for ids, side in zip(sides, self.tokens(item), strict=True)
            ]
            for item, sides in zip(inputs, self.split(inputs), strict=True)
        ]

    def placeholder(self) -> Ids:
        """Return one token to stand for a word that has none."""
        if self.unknown is not None:
            return np.array([self.unknown], np.int32)
        return self.split([Input("?")])[0][0][:1]

    @abstractmethod
    def save(self, folder: Path, window: int, **options: object) -> None:
        """Write the tokenizer's files. `options` are for transformers' tokenizer_config.json."""
