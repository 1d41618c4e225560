"""Recognising an input that a model was trained on, or a near-copy of it, without keeping its text.

A row is remembered as a few hashes. Each is of the whole text, or of parts from all over it, since the hash
of one word could be looked up in a dictionary. The hashes are stored, so a change to them, or to
`normalised_clauses`, needs a new version of the run's record.
"""

import re
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from zhima.text.copies import (
    FEWEST_LETTERS,
    boilerplate_threshold,
    fields_of,
    normalised_clauses,
    text_key,
    without_boilerplate,
)
from zhima.text.inputs import Input

Keys = NDArray[np.uint64]
NOTHING: Keys = np.zeros(0, np.uint64)

_WHOLE = b"\0"
_LONG, _MOST_WORDS = 24, 500  # a long text is known by MinHash, of no more than its first words
_BANDS, _HASHES_A_BAND, _BANDS_TO_AGREE = 20, 4, 3
_MOST_ROWS_FOR_TYPOS, _MOST_LETTERS = 100_000, 200  # typos take a hash for each letter of each short text
_CUTS = 10  # the words, and the clauses, that are tried as an addition at each end of a text
_RECURRING, _PHRASE = 3, 4  # a clause, or a phrase of four words, is a formula if three rows add it
# Where a clause starts or ends, though no punctuation says so. A capital or a reference is the weaker sign.
_THANKS = re.compile(r"\b(?:thanks|thank you|thx|cheers|(?:best |kind )?regards)\b|谢谢", re.IGNORECASE)
_CAPITAL_OR_REFERENCE = re.compile(r"(?<=[a-z] )[A-Z][a-z]|\b[A-Za-z]+ #?\d{3,}\W*\Z")


class _Text(NamedTuple):
    """One field of one input."""

    row: int
    raw: str
    clauses: str  # as `normalised_clauses` gives them
    core: str  # the words without the file's boilerplate
    seeds: set[int]  # hashes of the input's other fields, which a copy must have too

    @property
    def forms(self) -> list[bytes]:
        """Its letters, with and without boilerplate. A prefix tells them from the single deletions."""
        return [_WHOLE + _letters(text).encode() for text in {self.clauses, self.core}]

    def keys(self, parts: Sequence[bytes]) -> list[int]:
        return [xxh3_64_intdigest(part, seed) for seed in self.seeds for part in parts]


class _Addition(NamedTuple):
    """The words before or after a learned text."""

    words: tuple[str, ...]
    is_clause: bool  # punctuation sets them off, or a pause does


def input_hashes(inputs: Sequence[Input]) -> Keys:
    """Hash each input, so that exact copies have equal hashes."""
    return np.fromiter((xxh3_64_intdigest("\0".join(text_key(x)).encode()) for x in inputs), np.uint64)


def fingerprints(inputs: Sequence[Input]) -> Keys:
    """Compute the hashes by which `learned_rows` recognises these inputs and their near-copies."""
    found = array("Q")
    for texts in _fields(inputs):
        for text, bands in zip(texts, _bands(texts), strict=True):
            typos = [] if bands or len(inputs) > _MOST_ROWS_FOR_TYPOS else _single_deletions(text)
            found.extend(text.keys([*text.forms, *typos, *bands]))
    return np.union1d(input_hashes(inputs), np.array(found, np.uint64))


def learned_rows(inputs: Sequence[Input], learned: Keys) -> set[int]:
    """Find the inputs that are copies or near-copies of those whose `fingerprints` are in `learned`."""
    if not len(learned):
        return set()
    learned = np.sort(learned)
    rows = set(np.flatnonzero(np.isin(input_hashes(inputs), learned)).tolist())
    for texts in _fields(inputs):
        for text, bands in zip(texts, _bands(texts), strict=True):
            if text.row not in rows and _is_edited_copy(text, bands, learned):
                rows.add(text.row)
        rows |= _extended_copies([text for text in texts if text.row not in rows], learned)
    return rows


def _fields(inputs: Sequence[Input]) -> Iterator[list[_Text]]:
    """Yield the texts, the pairs and the choices in turn, leaving out empty ones."""
    raw = fields_of(inputs)
    plain = [list(map(normalised_clauses, texts)) for texts in raw]
    cores = list(map(without_boilerplate, plain))

    def seed(forms: list[list[str]], field: int, row: int) -> int:
        others = ("*" if i == field else _letters(texts[row]) for i, texts in enumerate(forms))
        return xxh3_64_intdigest("\0".join(others).encode())

    for field, texts in enumerate(plain):
        yield [
            _Text(
                row,
                raw[field][row],
                clauses,
                cores[field][row],
                {seed(plain, field, row), seed(cores, field, row)},
            )
            for row, clauses in enumerate(texts)
            if clauses
        ]


def _letters(text: str) -> str:
    return "".join(text.split())


def _known(text: _Text, parts: Sequence[bytes], learned: Keys) -> NDArray[np.bool_]:
    """Test whether each part's hash is in `learned`, which is sorted."""
    keys = np.array(text.keys(parts), np.uint64).reshape(len(text.seeds), -1)
    return np.asarray((learned.take(learned.searchsorted(keys), mode="clip") == keys).any(0))


def _is_edited_copy(text: _Text, bands: list[bytes], learned: Keys) -> bool:
    """True if a learned text is the same but for noise, a typo, or a few words of a long text."""
    parts = text.forms
    if not bands:
        shorter = _single_deletions(text)  # a letter was changed or moved, or else added, or else dropped
        parts += [*shorter, *(_WHOLE + part for part in shorter), _letters(text.core).encode()]
    return bool(_known(text, parts, learned).any() or _known(text, bands, learned).sum() >= _BANDS_TO_AGREE)


def _single_deletions(text: _Text) -> list[bytes]:
    """Delete each letter in turn. Two texts that are one typo apart have one of the results in common."""
    letters = _letters(text.core)
    if not FEWEST_LETTERS <= len(letters) <= _MOST_LETTERS:
        return []
    return [(letters[:i] + letters[i + 1 :]).encode() for i in range(len(letters))]


def _bands(texts: Sequence[_Text]) -> Iterator[list[bytes]]:
    """Yield the MinHash bands of each text's trigrams, ignoring common ones. A short text has none."""
    trigrams = {core: _trigrams(core) for core in {text.core for text in texts}}
    every, counts = np.unique(np.concatenate([NOTHING, *trigrams.values()]), return_counts=True)
    common = every[counts > max(boilerplate_threshold(len(trigrams)), len(trigrams) / 20)]
    odd = [xxh3_64_intdigest(bytes([i])) | 1 for i in range(_BANDS * _HASHES_A_BAND)]
    multipliers = np.array(odd, np.uint64)[:, None]  # multiplying by an odd number permutes the hashes
    for text in texts:
        if len(own := trigrams[text.core]):
            own = np.setdiff1d(own, common, assume_unique=True)
        if len(own) < _LONG - 2:
            yield []
        else:
            yield [band.tobytes() for band in (own * multipliers).min(1).astype("<u8").reshape(_BANDS, -1)]


def _trigrams(core: str) -> Keys:
    words = core.split()[:_MOST_WORDS]
    if len(words) < _LONG:
        return NOTHING
    runs = (" ".join(words[i : i + 3]).encode() for i in range(len(words) - 2))
    return np.unique(np.fromiter(map(xxh3_64_intdigest, runs), np.uint64))


def _extended_copies(texts: Sequence[_Text], learned: Keys) -> set[int]:
    """Find the rows that are a learned text with something added that does not make it a new one.

    That is a formula which other rows add too, or a clause that is short beside the text. Other words in the
    same clause may well change the meaning, as "not" does.
    """
    found = [(text, *match) for text in texts for match in _learned_parts(text, learned)]
    uses = Counter(words for _, words in {(text.core, x.words) for text, _, ends in found for x in ends})
    many = max(min(boilerplate_threshold(len(texts)), len(texts) / 2), _RECURRING)

    def is_incidental(addition: _Addition, kept: int) -> bool:
        if addition.is_clause:
            return uses[addition.words] >= _RECURRING or 2 * len(addition.words) <= max(kept, 2)
        return uses[addition.words] >= (_RECURRING if len(addition.words) >= _PHRASE else many)

    return {text.row for text, kept, ends in found if all(is_incidental(x, kept) for x in ends)}


def _learned_parts(text: _Text, learned: Keys) -> Iterator[tuple[int, list[_Addition]]]:
    """Find each run of words that is a whole learned text. Yields its length, and the words around it."""
    words = text.clauses.split()
    count, letters = len(words), "".join(words).encode()
    offsets = [0, *accumulate(len(word.encode()) for word in words)]
    breaks = [0, *accumulate(len(clause.split()) for clause in text.clauses.split("\n"))]
    starts = {*range(min(_CUTS, count)), *breaks[:_CUTS]}
    ends = {*range(max(count - _CUTS, 0), count + 1), *breaks[-_CUTS:]}
    runs = {*product(starts, ends), *product([0], range(min(_LONG, count)))}
    spans = [(start, end) for start, end in runs if start < end]
    known = _known(text, [_WHOLE + letters[offsets[start] : offsets[end]] for start, end in spans], learned)
    for start, end in (spans[i] for i in np.flatnonzero(known)):
        sides = (words[:start], start), (words[end:], end)
        pauses = {*breaks, *_words_before(_THANKS, text.raw)}
        if end - start >= _PHRASE:
            pauses |= _words_before(_CAPITAL_OR_REFERENCE, text.raw)
        yield end - start, [_Addition(tuple(side), cut in pauses) for side, cut in sides if side]


def _words_before(sign: re.Pattern[str], raw: str) -> set[int]:
    """Count the words of `normalised_clauses` that come before each match near either end of the text."""
    places = [match.start() for match in sign.finditer(raw)]
    # One more word is added, since a text of nothing but noise would keep its noise.
    return {
        len(normalised_clauses(f"{raw[:at]} x").split()) - 1 for at in {*places[:_CUTS], *places[-_CUTS:]}
    }


def in_sampling_order(inputs: Sequence[Input]) -> list[Input]:
    """Shuffle by the texts' hashes, so that a later round samples the same texts, and finds them cached."""
    return [inputs[i] for i in input_hashes(inputs).argsort()]
