"""Telling running text from a list of separate texts, by the words that neighbouring lines share."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, stdev

from zhima.text.sentences import CJK

_WORD = re.compile(rf"(?=([{CJK}]{{2}}))|([^\W\d_{CJK}]+)")  # Chinese counts by pairs of characters
_FEWEST_LINES, _FEWEST_LONG_LINES, _LONG_TEXT = 50, 12, 80_000
# Distances in lines that reach past a passage of prose, but stay within one class of a sorted file.
_FAR_LAGS = range(5, 21)
# In prose, a line is twice as similar to the next as to those far lines, or more. In a list, about equally.
_PROSE_SIMILARITY_RATIO = 1.8
_SORTED_SHARE = 0.9


def are_unrelated(lines: Sequence[str]) -> bool:
    """True if there are enough lines to tell, and each has no more in common with the next than with others.

    Running text repeats the words that it has just used (Hearst 1997), in any language.
    """
    lines = list(dict.fromkeys(lines))  # a copy is not a continuation
    long = sum(map(len, lines)) > _LONG_TEXT
    if len(lines) < (_FEWEST_LONG_LINES if long else _FEWEST_LINES):
        return False
    if fmean(a.casefold() <= b.casefold() for a, b in pairwise(lines)) > _SORTED_SHARE and _start_with_words(
        lines
    ):
        return True  # neighbours are alike only because they are sorted
    vectors = _vectors(lines)
    neighbours = _cosines(vectors, 1)
    farther = fmean(x for lag in _FAR_LAGS for x in _cosines(vectors, lag))
    # Two standard errors give a short text the benefit of the doubt.
    return (
        fmean(neighbours) + 2 * stdev(neighbours) / math.sqrt(len(neighbours))
        <= _PROSE_SIMILARITY_RATIO * farther
    )


def _start_with_words(lines: Sequence[str]) -> bool:
    """True if the lines start with words, and not with numbers or times.

    Numbered verses and the timed turns of a talk are in sorted order too, but do follow from one another.
    """
    return len({line[0] for line in lines if line[0].isalpha()}) > 1 or all(x[0].isalpha() for x in lines)


def _vectors(lines: Sequence[str]) -> list[dict[str, float]]:
    """Return each line's words, weighted by inverse document frequency, as a unit vector."""
    words = [dict.fromkeys(a or b for a, b in _WORD.findall(line.casefold())) for line in lines]
    counts = Counter(word for line in words for word in line)
    weights = {word: math.log(len(lines) / count) for word, count in counts.items()}
    lengths = [math.hypot(*(weights[word] for word in line)) or 1 for line in words]
    return [{x: weights[x] / length for x in line} for line, length in zip(words, lengths, strict=True)]


def _cosines(vectors: Sequence[dict[str, float]], lag: int) -> list[float]:
    """Return the cosine similarity of each two lines that are `lag` apart."""
    pairs = zip(vectors, vectors[lag:], strict=False)
    return [math.fsum(a[word] * b[word] for word in a.keys() & b.keys()) for a, b in pairs]
