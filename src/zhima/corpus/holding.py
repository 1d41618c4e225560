"""Moving a part of a tokenised corpus out of training, with every copy of it, to score on."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from zhima.corpus.corpus import PARTS, CorpusInfo
from zhima.text.encoders import CorpusEncoder, Numbers
from zhima.text.marks import LEVEL, Level, Marks
from zhima.text.passage import Chosen, Indices

Hashes = NDArray[np.uint64]

HELD_ONE_IN = 20
_LARGEST_ONE_IN = 10  # at most a tenth of the corpus is chosen; near-copies may add as much again
_WANTED_UNITS = 20  # so that the score is not that of one or two long documents
_SHINGLE = 8  # tokens
_COPY_OVERLAP = 0.5  # a near-copy shares at least this much of its shingles with the original
_TRIES = 3
_TOKENS_AT_ONCE = 1 << 18


def hold_out(folder: Path, info: CorpusInfo, encoder: CorpusEncoder, most: int, passage: int) -> Indices:
    """Move a twentieth of the training part, or about `most` tokens, to the held-out part, and update `info`.

    Whole documents are held out, or if there are too few, passages of about `passage` tokens.
    Returns how often each token is in what is left to train on.
    """
    tokens = _Tokens(folder, info, encoder)
    wanted, documents = min(tokens.count // HELD_ONE_IN, most), tokens.bounds(Level.DOCUMENT)
    sizes = np.diff(documents)
    if sizes[sizes <= tokens.count / _LARGEST_ONE_IN].sum() >= tokens.count / 2:
        return tokens.divide(documents, _choose_held_out(tokens, documents, documents, wanted, shortest=1))
    # A passage's copy need not start where a passage does, so copies are found a sentence at a time.
    passages = tokens.passages(passage)
    sentences = np.union1d(passages, tokens.bounds(Level.SENTENCE))
    return tokens.divide(sentences, _choose_held_out(tokens, passages, sentences, wanted, shortest=_SHINGLE))


def _choose_held_out(tokens: "_Tokens", units: Indices, parts: Indices, wanted: int, shortest: int) -> Chosen:
    """Choose the `parts` to hold out: those of some `units`, and their near-copies.

    A part of fewer than `shortest` tokens may recur by chance, so it is a copy only beside a longer one.
    """
    ranks, count = _hold_out_ranks(np.diff(units), tokens.hashes(units), wanted)
    ranks, sizes = ranks[units.searchsorted(parts[:-1], "right") - 1], np.diff(parts)
    first, largest = ranks < count, tokens.count / _LARGEST_ONE_IN
    for _ in range(_TRIES):
        chosen = ranks < count
        alike = tokens.overlap(parts, chosen) >= _COPY_OVERLAP
        sure = alike & (sizes >= shortest)
        held = chosen | (alike & (sure | np.roll(sure, 1) | np.roll(sure, -1)))
        if (size := sizes[held].sum()) <= 2 * largest:
            return held
        count = max(int(count * largest / size), 1)
    return first  # nearly all are alike, so they follow a template and are not copies


def _hold_out_ranks(sizes: Indices, hashes: Hashes, wanted: int) -> tuple[Indices, int]:
    """Rank the units for holding out. Returns their ranks, and how many ranks make up `wanted` tokens.

    They go in the order of their hashes, which is random but for giving exact copies the same rank.
    """
    groups, largest = np.unique(hashes, return_inverse=True)[1], sizes.sum() / _LARGEST_ONE_IN
    totals = np.bincount(groups, sizes)
    if totals[totals <= largest].sum() < wanted:  # there are only a few texts, so copies must be parted
        groups, totals = np.arange(len(sizes)), sizes.astype(float)
    order = np.argsort(totals > largest, kind="stable")
    taken = totals[order].cumsum()
    count = max(int(taken.searchsorted(wanted)) + 1, min(_WANTED_UNITS, len(order) // HELD_ONE_IN))
    return order.argsort()[groups], max(min(count, int(taken.searchsorted(largest, "right"))), 1)


class _Tokens:
    """The files of an undivided corpus, read a block at a time.

    `bounds` has where each unit (a document or a passage) starts, and then where the last one ends.
    """

    def __init__(self, folder: Path, info: CorpusInfo, encoder: CorpusEncoder) -> None:
        self.folder, self.info, self.encoder, self.count = folder, info, encoder, info.tokens["train"]
        self.ids, self.marks = ((folder / f"train.{x}").rename(folder / x) for x in ("ids", "marks"))

    def bounds(self, level: Level) -> Indices:
        starts = [at[marks & LEVEL >= level] for at, _, marks in self._blocks()]
        return np.union1d(np.concatenate(starts), [0, self.count])

    def passages(self, length: int) -> Indices:
        """Return the bounds of passages. One starts in each `length` tokens, at the first best cut."""
        starts = []
        for at, _, marks in self._blocks():
            best = np.lexsort((-(marks & LEVEL).astype(int), at // length))
            best = best[np.unique(at[best] // length, return_index=True)[1]]
            whole = np.unique(at // length, return_counts=True)[1] == length  # unlike those at a block's ends
            starts.append(at[best[whole | (marks[best] & LEVEL >= Level.SENTENCE)]])
        return np.union1d(np.concatenate(starts), [0, self.count])

    def hashes(self, bounds: Indices) -> Hashes:
        """Hash each unit, as the sum of its shingles' hashes."""
        found = np.zeros(len(bounds) - 1, np.uint64)
        for units, shingles in self._shingles(bounds):
            np.add.at(found, units, shingles)
        return found

    def overlap(self, bounds: Indices, chosen: Chosen) -> NDArray[np.float64]:
        """Return the share of each unit's shingles that the `chosen` units have."""
        theirs = np.unique(np.concatenate([x[chosen[units]] for units, x in self._shingles(bounds)]))
        shared, total = np.zeros((2, len(chosen)))
        for units, shingles in self._shingles(bounds):
            np.add.at(shared, units[theirs[theirs.searchsorted(shingles) % len(theirs)] == shingles], 1.0)
            np.add.at(total, units, 1.0)
        return np.asarray(shared / total)

    def divide(self, bounds: Indices, held: Chosen) -> Indices:
        """Write the two parts in place of the whole, and count the training tokens."""
        gaps = bounds[:-1][np.diff(held, prepend=held[0])]  # so that no example bridges one
        digest, counts = hashlib.sha256(), np.zeros(self.encoder.size, np.int64)
        self.info.tokens = dict.fromkeys(PARTS, 0)
        for at, ids, marks in self._blocks():
            opens = np.isin(at, gaps)
            marks[opens] = marks[opens] & ~np.uint8(LEVEL) | Level.DOCUMENT
            is_held = held[bounds.searchsorted(at, "right") - 1]
            for part, own in zip(PARTS, (~is_held, is_held), strict=True):
                for kind, values in ("ids", ids[own]), ("marks", marks[own]):
                    with (self.folder / f"{part}.{kind}").open("ab") as file:
                        file.write(values.tobytes())
                digest.update(ids[own].tobytes())
                self.info.tokens[part] += int(own.sum())
            counts += np.bincount(self.encoder.classes(ids[~is_held]), minlength=len(counts))
        self.info.digest = digest.hexdigest()
        self.ids.unlink()
        self.marks.unlink()
        return counts

    def _blocks(self) -> Iterator[tuple[Indices, Numbers, Marks]]:
        """Yield the positions, ids and marks of each block of tokens."""
        with self.ids.open("rb") as ids, self.marks.open("rb") as marks:
            for start in range(0, self.count, _TOKENS_AT_ONCE):
                at = np.arange(start, min(start + _TOKENS_AT_ONCE, self.count))
                yield at, np.fromfile(ids, self.info.dtype, len(at)), np.fromfile(marks, np.uint8, len(at))

    def _shingles(self, bounds: Indices) -> Iterator[tuple[Indices, Hashes]]:
        """Yield the unit and hash of each shingle, a run of a few tokens. A shorter unit is one shingle."""
        before = np.zeros(_SHINGLE - 1, np.uint64)
        for at, ids, _ in self._blocks():
            classes = np.append(before, self.encoder.classes(ids).astype(np.uint64) + np.uint64(1))
            before, units = classes[1 - _SHINGLE :], bounds.searchsorted(at, "right") - 1
            offsets, hashes = at - bounds[units], np.zeros(len(at), np.uint64)
            for back, column in enumerate(sliding_window_view(classes, _SHINGLE).T[::-1]):
                hashes = (hashes + column * (offsets >= back)) * np.uint64(0x9E3779B97F4A7C15)
                hashes ^= hashes >> np.uint64(29)
            whole = (offsets >= _SHINGLE - 1) | (at + 1 == bounds[units + 1])
            yield units[whole], hashes[whole]
