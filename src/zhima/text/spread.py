"""How widely a piece of text is spread through a corpus. A vocabulary keeps only what many documents share.

A vocabulary is published with its model, so a name or a number that it holds whole is published too.
"""

import re
from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

from zhima.text.sentences import CJK, sentence_starts

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Item = TypeVar("Item", bound=Hashable)

_LETTER = rf"[^\W{CJK}]"
_IN_MAILBOX = rf"(?:{_LETTER}|[.%+-])"
_ADDRESS_OR_NUMBER = re.compile(
    rf"(?<!{_LETTER})(?<![.%+-]){_IN_MAILBOX}*+@{_LETTER}{_IN_MAILBOX}*"  # e-mail, or a handle
    r"|(?:https?://|www\.)[!-~]+"
    r"|\d(?:[ ().,/-]{0,2}\d){4,}"  # five digits or more, however they are grouped
)
_NOT_LETTERS = re.compile(r"[\W\d_]+")
_WORD = re.compile(r"[^\S\n]*+\S+")  # with the space before it, which a piece may hold
_FEWEST_DOCUMENTS = 20  # a document that is over a twentieth of the corpus counts as several
_LEAST, _LEAST_OF_MANY, _MANY = 5, 10, 500
_WORDS_AT_ONCE = 10_000


class Spread:
    """The different sentences of some documents, without their addresses and long numbers.

    A sentence that comes again, but for its case, digits or punctuation, counts only where it first came.
    """

    def __init__(self, documents: Iterable[str]) -> None:
        firsts: dict[str, tuple[int, str]] = {}
        for number, document in enumerate(documents):
            for sentence in _sentences(document):
                cleaned = _ADDRESS_OR_NUMBER.sub("\n", sentence)
                firsts.setdefault(_NOT_LETTERS.sub("", cleaned.casefold()) or cleaned, (number, cleaned))
        self.sentences = [sentence for _, sentence in firsts.values()]
        self._documents = _with_long_ones_divided(firsts.values())

    def shared(self, split: Callable[[list[str]], Iterable[Iterable[str]]]) -> set[str]:
        """Find the pieces that are in enough sentences and documents. `split` gives each word's pieces."""
        words, in_sentences = _incidence(map(_WORD.findall, self.sentences))
        pieces, in_words = _incidence(
            found
            for start in range(0, len(words), _WORDS_AT_ONCE)
            for found in split(words[start : start + _WORDS_AT_ONCE])
        )
        if not pieces:
            return set()
        by_sentence = in_sentences @ in_words
        by_document = _incidence([number] for number in self._documents)[1].T @ by_sentence
        enough = _in_enough_rows(by_sentence) & _in_enough_rows(by_document)
        return {piece for piece, kept in zip(pieces, enough, strict=True) if kept}


def _sentences(document: str) -> Iterator[str]:
    """Split a document into sentences, each with the space before it."""
    for line in document.split("\n"):
        starts = [at - (line[at - 1 : at] == " ") for at in sentence_starts(line)]
        yield from (line[start:stop] for start, stop in pairwise([*starts, len(line)]) if start < stop)


def _with_long_ones_divided(sentences: Iterable[tuple[int, str]]) -> list[tuple[int, int]]:
    """Give each sentence its document and section, so that a single book counts as several documents."""
    lengths = [(number, len(sentence)) for number, sentence in sentences]
    stretch = sum(length for _, length in lengths) / _FEWEST_DOCUMENTS
    found: list[tuple[int, int]] = []
    position = 0
    for number, length in lengths:
        if found and found[-1][0] != number:
            position = 0
        found.append((number, int(position / stretch)))
        position += length
    return found


def _incidence(rows: Iterable[Iterable[Item]]) -> "tuple[list[Item], csr_array]":
    """Return the distinct items, and a matrix [rows, items] of which row has which."""
    from scipy.sparse import csr_array

    numbers: dict[Item, int] = {}
    columns, ends = array("q"), array("q", [0])
    for row in rows:
        columns.extend({numbers.setdefault(item, len(numbers)) for item in row})
        ends.append(len(columns))
    shape = len(ends) - 1, len(numbers)
    return list(numbers), csr_array((np.ones(len(columns), bool), np.array(columns), np.array(ends)), shape)


def _in_enough_rows(matrix: "csr_array") -> NDArray[np.bool_]:
    return np.asarray(matrix.sum(0) >= (_LEAST if matrix.shape[0] < _MANY else _LEAST_OF_MANY))
