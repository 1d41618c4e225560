"""Whether the lines of a text follow from one another, or are separate texts."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, stdev

from zhima.text.sentences import CJK

_WORD = re.compile(rf"(?=([{CJK}]{{2}}))|([^\W\d_{CJK}]+)")  # Chinese counts by pairs of characters
_FEWEST_LINES, _FEWEST_LONG_LINES, _LONG_TEXT = 50, 12, 80_000
_FARTHER = range(5, 21)  # lines on: past a passage of prose, and still within a class of a sorted file
_MORE_ALIKE = (
    1.8  # than those: a line's neighbour is twice as alike or more in prose, and about as alike in a list
)
_IN_ORDER = 0.9


def are_unrelated(lines: Sequence[str]) -> bool:
    """True if there are enough lines to tell, and each has no more in common with the next than with others.

    Running text repeats the words that it has just used (Hearst 1997), in any language.
    """
    lines = list(dict.fromkeys(lines))  # a copy is not a continuation
    long = sum(map(len, lines)) > _LONG_TEXT
    if len(lines) < (_FEWEST_LONG_LINES if long else _FEWEST_LINES):
        return False
    if fmean(a.casefold() <= b.casefold() for a, b in pairwise(lines)) > _IN_ORDER and _open_with_words(
        lines
    ):
        return True  # neighbours are alike only because they are sorted
    vectors = _vectors(lines)
    neighbours = _cosines(vectors, 1)
    farther = fmean(x for lag in _FARTHER for x in _cosines(vectors, lag))
    # Two standard errors give a short text the benefit of the doubt.
    return fmean(neighbours) + 2 * stdev(neighbours) / math.sqrt(len(neighbours)) <= _MORE_ALIKE * farther


def _open_with_words(lines: Sequence[str]) -> bool:
    """Numbered verses and the timed turns of a talk are in order too, but do follow from one another."""
    return len({line[0] for line in lines if line[0].isalpha()}) > 1 or all(x[0].isalpha() for x in lines)


def _vectors(lines: Sequence[str]) -> list[dict[str, float]]:
    """Each line's words, weighted by their rarity, at unit length."""
    words = [dict.fromkeys(a or b for a, b in _WORD.findall(line.casefold())) for line in lines]
    counts = Counter(word for line in words for word in line)
    weights = {word: math.log(len(lines) / count) for word, count in counts.items()}
    lengths = [math.hypot(*(weights[word] for word in line)) or 1 for line in words]
    return [{x: weights[x] / length for x in line} for line, length in zip(words, lengths, strict=True)]


def _cosines(vectors: Sequence[dict[str, float]], lag: int) -> list[float]:
    """The cosine of each two lines that are `lag` apart."""
    pairs = zip(vectors, vectors[lag:], strict=False)
    return [math.fsum(a[word] * b[word] for word in a.keys() & b.keys()) for a, b in pairs]
