"""Lists of phrases: finding them in a text, and drawing one up from a corpus's collocations."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from zhima.text.atoms import Atoms, Kind, Span

_FUNCTION_WORDS = """
    a an the this that these those some any each every no all both either neither such another other
    i me my you your he him his she her it its we us our they them their who whom whose which what
    am is are was were be been being have has had do does did will would shall should can could may might must
    of in on at by for with from to into onto over under about after before between through during without
    within against among upon as than up out off down and or but nor so if because while when where why how
    although though however not there here then also very too just more most
    s t d m ll re ve don doesn didn isn wasn aren weren hasn haven hadn wouldn couldn shouldn
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())
_LEAST_COUNT, _LEAST_NPMI = 5, 0.5


class Lexicon:
    """A set of phrases to search for. It is a trie over atoms, so more phrases do not slow the search."""

    def __init__(self, phrases: Iterable[Sequence[str]]) -> None:
        self.edges: dict[tuple[int, str], int] = {}
        self.ends: set[int] = set()
        for phrase in phrases:
            node = 0
            for key in phrase:
                node = self.edges.setdefault((node, key), len(self.edges) + 1)
            self.ends.add(node)

    def find(self, keys: Sequence[str], overlap: bool) -> Iterator[Span]:
        """Yield the longest phrase at each place. Without `overlap`, the earlier of two wins."""
        end = 0
        for start, key in enumerate(keys):
            node = self.edges.get((0, key)) if overlap or start >= end else None
            at, reached = start + 1, end
            while node:
                if node in self.ends:
                    end = max(end, at)
                node = self.edges.get((node, keys[at])) if at < len(keys) else None
                at += 1
            if end > reached:
                yield start, end


def collocations(sample: Atoms) -> Iterator[list[str]]:
    """Yield the frequent English bigrams and trigrams of high normalised pointwise mutual information."""
    numbers: dict[str, int] = {}
    ids = np.array([numbers.setdefault(key, len(numbers)) for key in sample.keys], np.int64)
    word = np.array([key.isalpha() for key in numbers], bool)[ids] & (sample.kinds == Kind.LETTER)
    content = word & np.array([len(key) > 1 and key not in FUNCTION_WORDS for key in numbers], bool)[ids]
    _, pairs = np.unique(ids[:-1] * len(numbers) + ids[1:], return_inverse=True)
    _, triples = np.unique(pairs[:-1] * len(numbers) + ids[2:], return_inverse=True)
    # At each place, the share of the sample that is the n-gram which starts there.
    one, two, three = (np.bincount(grams)[grams] / len(ids) for grams in (ids, pairs, triples))
    # Three words must beat chance at the weaker of their two seams.
    seam = np.maximum(two[:-1] * one[2:], one[:-2] * two[1:])
    for n, grams, share, chance, fits in (
        (2, pairs, two, one[:-1] * one[1:], content[:-1] & content[1:]),
        (3, triples, three, seam, content[:-2] & word[1:-1] & content[2:]),
    ):
        frequent = share * len(ids) > _LEAST_COUNT - 0.5
        places = np.flatnonzero(fits & frequent & (np.log(share / chance) >= -_LEAST_NPMI * np.log(share)))
        for at in places[np.unique(grams[places], return_index=True)[1]].tolist():
            yield sample.keys[at : at + n]
