"""A text as its smallest parts: English words, Chinese characters, punctuation marks and line ends."""

import unicodedata
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from tokenizers import normalizers, pre_tokenizers

Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]
Span = tuple[int, int]  # of atoms: the first, and the one after the last


class Kind(IntEnum):
    SPACE = 1
    LETTER = 2  # whatever goes on with a word, so digits and emoji too
    CHINESE = 3
    PUNCTUATION = 4


_KINDS = np.zeros(0x110000, np.uint8)  # by code point, filled in as they are met
_CLEAN, _SPLIT = normalizers.BertNormalizer(lowercase=False), pre_tokenizers.BertPreTokenizer()


def kind_of(character: str) -> Kind:
    """Classify a character by asking BERT's splitter, so that no `##` piece starts an atom.

    The splitter's Unicode tables are not Python's.
    """
    if character == "\n":
        return Kind.PUNCTUATION
    cleaned = _CLEAN.normalize_str(f"a{character}a")
    if len(cleaned) > 3:  # it has put spaces around the character
        return Kind.CHINESE
    return (Kind.LETTER, Kind.SPACE, Kind.PUNCTUATION)[len(_SPLIT.pre_tokenize_str(cleaned)) - 1]


class Atoms:
    """The offsets and kinds of a text's atoms: its words, Chinese characters, punctuation and line ends."""

    def __init__(self, text: str) -> None:
        points = np.frombuffer(text.encode("utf-32-le"), np.uint32)
        kinds = _KINDS.take(points)
        if not kinds.all():
            for point in np.unique(points[kinds == 0]).tolist():
                _KINDS[point] = kind_of(chr(point))
            kinds = _KINDS.take(points)
        not_space, letter = kinds != Kind.SPACE.value, kinds == Kind.LETTER.value
        joined = np.concatenate([[False], letter[:-1] & letter[1:], [False]])
        self.text = text
        self.starts: Indices = np.flatnonzero(not_space & ~joined[:-1])
        self.ends: Indices = np.flatnonzero(not_space & ~joined[1:]) + 1
        self.kinds = kinds[self.starts]

    def __len__(self) -> int:
        return len(self.starts)

    def under(self, offsets: Indices) -> tuple[Indices, Indices]:
        """Return each token's first and last atom. A blank or empty token belongs to the atom after it."""
        first = self._counts(self.ends)[offsets[:, 0]]
        last = self._counts(self.starts + 1)[offsets[:, 1]] - 1
        return first, np.maximum.accumulate(np.maximum(first, last))

    def _counts(self, places: Indices) -> Indices:
        """Count, for each offset, the `places` at or before it. A binary search is slower."""
        return np.arange(len(places) + 1).repeat(np.diff(places, prepend=0, append=len(self.text) + 1))

    @cached_property
    def spellings(self) -> list[str]:
        return [self.text[a:b] for a, b in zip(self.starts.tolist(), self.ends.tolist(), strict=True)]

    @cached_property
    def keys(self) -> list[str]:
        """The spellings, normalised for case, Unicode form and kind of apostrophe."""
        folded = {s: unicodedata.normalize("NFKC", s).casefold().replace("’", "'") for s in {*self.spellings}}
        return [folded[spelling] for spelling in self.spellings]
