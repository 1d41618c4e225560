"""A tokenizer as a corpus needs it: one number for each token, and the way back from the numbers."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import tokenizers
from numpy.typing import NDArray

from zhima.text.characters import spell
from zhima.text.inputs import Input
from zhima.text.passage import Indices
from zhima.text.subwords import SubwordTokenizer
from zhima.text.tokenizer import Tokenizer
from zhima.text.words import WordTokenizer

Numbers = NDArray[np.integer[Any]]
Rare = NDArray[np.uint8]  # a corpus's words from outside the vocabulary, one a line


class CorpusEncoder(ABC):
    tokenizer: Tokenizer
    size: int  # how many classes a softmax has
    dtype: str
    key: str
    unknown: int | None = None  # the number of a token that cannot be read at all
    other: int | None = None  # the class of whatever the vocabulary lacks
    mask: int | None = None
    specials: Sequence[int] = ()
    end: int | None = None

    @abstractmethod
    def encode(self, texts: Sequence[str]) -> tuple[list[Indices], list[Indices]]:
        """Tokenise texts. Returns each one's ids [T], and their offsets [T, 2]."""

    @abstractmethod
    def names(self, ids: Numbers, rare: Rare) -> list[str]: ...

    def store(self, ids: Numbers, written: int) -> tuple[Numbers, bytes]:
        """Return the last `encode`'s ids as they are stored, and what to add to the `written` rare bytes."""
        return ids, b""

    def inputs(self, ids: Numbers, rare: Rare) -> Numbers:
        """Convert stored ids to what the backbone reads."""
        return ids

    def classes(self, ids: Numbers) -> Numbers:
        """Convert stored ids to the classes that a softmax predicts."""
        return ids


class SubwordEncoder(CorpusEncoder):
    def __init__(self, tokenizer: SubwordTokenizer) -> None:
        described = tokenizer.backend.to_str()
        self.tokenizer, self.size = tokenizer, len(tokenizer)
        self.dtype = "<u2" if self.size <= 1 << 16 else "<u4"
        self.key = hashlib.sha256(described.encode()).hexdigest()
        self.unknown, self.mask, self.end = tokenizer.unknown, tokenizer.mask, tokenizer.end
        self.other = self.unknown
        added = tokenizer.backend.get_added_tokens_decoder()
        self.specials = [i for i, token in added.items() if token.special]
        self.specials += [tokenizer.backend.token_to_id(name) for name in tokenizer.roles.values()]
        self._backend = tokenizers.Tokenizer.from_str(described)
        self._backend.encode_special_tokens = True  # a corpus that mentions [MASK] is only text

    def encode(self, texts: Sequence[str]) -> tuple[list[Indices], list[Indices]]:
        encoded = self._backend.encode_batch(texts, add_special_tokens=False)
        return (
            [np.array(each.ids, np.int64) for each in encoded],
            [np.fromiter(chain.from_iterable(each.offsets), np.int64).reshape(-1, 2) for each in encoded],
        )

    def names(self, ids: Numbers, rare: Rare) -> list[str]:
        return [self._backend.id_to_token(i) or f"<{i}>" for i in ids.tolist()]


class WordEncoder(CorpusEncoder):
    """ELMo's encoder, which spells every word, and predicts one from outside its vocabulary as class 0.

    Such a word's number is the vocabulary's size plus the place of its spelling among the rare bytes.
    """

    dtype, other = "<i8", 0

    def __init__(self, tokenizer: WordTokenizer) -> None:
        self.tokenizer, self.size = tokenizer, len(tokenizer.words)
        self.key = hashlib.sha256("\n".join(tokenizer.words).encode()).hexdigest()
        self._words, self._slots = tokenizer.words, tokenizer.slots
        self._numbers = {word: i for i, word in enumerate(self._words)}
        self._spelled = spell(self._words, self._slots).astype(np.int16)
        self._rare = bytearray()

    def encode(self, texts: Sequence[str]) -> tuple[list[Indices], list[Indices]]:
        self._rare.clear()
        split = [self.tokenizer.tokens(Input(text))[0] for text in texts]
        return (
            [np.array([self._number(token.text) for token in tokens], np.int64) for tokens in split],
            [np.array([token[1:] for token in tokens], np.int64).reshape(-1, 2) for tokens in split],
        )

    def store(self, ids: Numbers, written: int) -> tuple[Numbers, bytes]:
        return np.where(ids < self.size, ids, ids + written), bytes(self._rare)

    def names(self, ids: Numbers, rare: Rare) -> list[str]:
        def spelling(place: int) -> str:
            return rare[place : place + 256].tobytes().partition(b"\n")[0].decode(errors="ignore")

        return [self._words[i] if i < self.size else spelling(i - self.size) for i in ids.tolist()]

    def inputs(self, ids: Numbers, rare: Rare) -> Numbers:
        spelled = self._spelled[self.classes(ids)]
        spelled[ids >= self.size] = spell(self.names(ids[ids >= self.size], rare), self._slots)
        return spelled

    def classes(self, ids: Numbers) -> Numbers:
        return np.where(ids < self.size, ids, 0)

    def _number(self, word: str) -> int:
        if word in self._numbers:
            return self._numbers[word]
        place = len(self._rare)
        self._rare += word.encode() + b"\n"
        return self.size + place


def encoder_for(tokenizer: Tokenizer) -> CorpusEncoder:
    if isinstance(tokenizer, WordTokenizer):
        return WordEncoder(tokenizer)
    assert isinstance(tokenizer, SubwordTokenizer)
    return SubwordEncoder(tokenizer)
