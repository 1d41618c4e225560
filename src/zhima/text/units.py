"""Mark a text's words, phrases, entities and sentences on the tokens of any tokenizer."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, pairwise

import numpy as np
from numpy.typing import NDArray

from zhima.text.atoms import Atoms, Flags, Indices, Kind, Span
from zhima.text.entities import Names
from zhima.text.marks import IN_ENTITY, IN_PHRASE, Level, Marks
from zhima.text.phrases import Lexicon, collocations

_NAME_TAGS = "nr", "ns", "nt", "nz"  # jieba's people, places, organisations and other names


class Marker:
    """Marks the units that masking keeps whole.

    They are `terms` if there are any, or else are found with counts from `sample`, if it is given.
    """

    def __init__(self, terms: Sequence[str] = (), sample: Sequence[str] | None = None) -> None:
        self.terms = Lexicon(_keys(terms)) if terms else None
        self.found: tuple[Lexicon, Names] | None = None
        if not terms and sample is not None:
            atoms = Atoms("\n".join(sample) + "\n")
            self.found = Lexicon(collocations(atoms)), Names(atoms)

    def mark(self, text: str, sentences: Sequence[int], offsets: NDArray[np.int64]) -> Marks:
        """Return each token's mark.

        `sentences` are the offsets at which they start; `offsets` is [tokens, 2].
        """
        if not len(offsets):
            return np.zeros(0, np.uint8)
        atoms = Atoms(text + "\n")  # so that every offset has an atom at it or after it
        units = _Units(atoms, sentences)
        if (atoms.kinds == Kind.CHINESE.value).any():
            units.segment(tagged=self.found is not None)
        if self.terms:
            units.join(self.terms.find(atoms.keys, overlap=True), Level.NOTHING, IN_PHRASE | IN_ENTITY)
        elif self.found:
            phrases, names = self.found
            spans = phrases.find(atoms.keys, overlap=False)
            units.join(((a, b) for a, b in spans if not units.first[a + 1 : b].any()), Level.WORD, IN_PHRASE)
            units.join(names.find(atoms, units.first), Level.PHRASE, IN_ENTITY)
        return units.on_tokens(offsets)


class _Units:
    """For each atom, the level that it starts and what it is a part of."""

    def __init__(self, atoms: Atoms, sentences: Sequence[int]) -> None:
        self.atoms = atoms
        self.levels = np.full(len(atoms), Level.ENTITY, np.uint8)
        self.flags = np.zeros(len(atoms), np.uint8)
        self.first = np.zeros(len(atoms), bool)  # in its sentence
        self.first[np.searchsorted(atoms.starts, sentences)] = True

    def join(self, spans: Iterable[Span], level: Level, flags: int) -> None:
        """Make one unit of each span: lower its inner atoms to `level`, and set `flags` on all of them."""
        starts, ends = np.array(list(spans), np.int64).reshape(-1, 2).T
        inner = self._covered(starts + 1, ends)
        self.levels[inner] = np.minimum(self.levels[inner], level.value)
        self.flags[self._covered(starts, ends)] |= flags
        self.first &= ~inner

    def segment(self, tagged: bool) -> None:
        """Join Chinese characters into words, and with `tagged` take those for phrases and entities."""
        import rjieba

        chinese, written = self.atoms.kinds == Kind.CHINESE, self.atoms.kinds != Kind.PUNCTUATION
        text, starts = _paragraphs_with(chinese, self.atoms)
        tags = rjieba.tag(text) if tagged else []
        words = [word for word, _ in tags] if tagged else rjieba.cut(text)
        word = np.searchsorted(np.cumsum(np.fromiter(map(len, words), np.int64)), starts, "right")
        # The segmenter has a say only beside a Chinese character: it would make one word of "3.5%".
        may_join = (chinese[:-1] | chinese[1:]) & written[:-1] & written[1:] & ~self.first[1:]
        self.join(_runs(may_join & (word[:-1] == word[1:])), Level.BASIC, IN_PHRASE if tagged else 0)
        if tagged:
            name = np.array([tag.startswith(_NAME_TAGS) for _, tag in tags])[word]
            self.join(_runs(may_join & name[:-1] & name[1:]), Level.PHRASE, IN_ENTITY)

    def on_tokens(self, offsets: Indices) -> Marks:
        """Transfer the atoms' levels and flags to the tokens at these offsets."""
        first, last = self.atoms.under(offsets)
        fresh = np.append(0, last[:-1] + 1)  # the first atom that no earlier token has touched
        levels: Marks = np.where(first >= fresh, self.levels[first], 0)
        # An atom that the tokenizer dropped, such as a line end, still parts its neighbours.
        after = np.flatnonzero(first > fresh)
        dropped = np.stack([fresh[after], first[after]], 1).ravel()
        levels[after] = np.maximum(levels[after], np.maximum.reduceat(self.levels, dropped)[::2])
        levels[0] = Level.ENTITY
        flags = np.zeros_like(levels)
        if self.flags.any():
            for flag, level in (IN_PHRASE, Level.PHRASE), (IN_ENTITY, Level.ENTITY):
                # What a word or a token ties to a phrase or an entity becomes a part of it.
                before = np.append(0, np.cumsum(self.flags & flag > 0))
                starts = np.flatnonzero(levels >= level)
                inside = np.logical_or.reduceat(before[last + 1] > before[first], starts)
                flags[inside.repeat(np.diff(starts, append=len(levels)))] |= flag
        # A sentence that starts inside a token starts at the next place where text may be cut.
        free = np.flatnonzero(levels == Level.ENTITY.value)
        places = np.searchsorted(first[free], np.flatnonzero(self.first))
        levels[free[places[places < len(free)]]] = Level.SENTENCE
        return levels | flags

    def _covered(self, starts: Indices, ends: Indices) -> Flags:
        size = len(self.atoms) + 1
        return np.cumsum(np.bincount(starts, minlength=size) - np.bincount(ends, minlength=size))[:-1] > 0


def _paragraphs_with(chosen: Flags, atoms: Atoms) -> tuple[str, Indices]:
    """Return the text of the paragraphs with a `chosen` atom, and where atoms start in it.

    Only these are segmented, so that one Chinese name does not slow English.
    """
    paragraphs = atoms.text.split("\n")
    lengths = np.fromiter(map(len, paragraphs), np.int64) + 1
    paragraph = np.searchsorted(np.cumsum(lengths), atoms.starts, "right")
    kept = np.bincount(paragraph[chosen], minlength=len(paragraphs)) > 0
    return "\n".join(compress(paragraphs, kept)) + "\n", atoms.starts - np.cumsum(lengths * ~kept)[paragraph]


def _runs(joined: Flags) -> Iterator[Span]:
    """Find the spans of two or more atoms, given whether each atom is joined to the next."""
    edges = np.flatnonzero(np.diff(joined, prepend=False, append=False))
    return zip(edges[::2].tolist(), (edges[1::2] + 1).tolist(), strict=True)


def _keys(terms: Sequence[str]) -> Iterator[list[str]]:
    """Split each term into its atoms' keys, in one pass over them all."""
    keys = Atoms("".join(term.replace("\n", " ") + "\n" for term in terms)).keys
    ends = [-1, *(i for i, key in enumerate(keys) if key == "\n")]
    return (keys[start + 1 : end] for start, end in pairwise(ends))
