"""What a file's offsets count: characters or other units, from 0 or 1, with or without the end."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from zhima.errors import DataError
from zhima.text.tags import Span

_WIDTHS: dict[str, Callable[[str], int]] = {
    "characters": lambda character: 1,
    "UTF-16 units": lambda character: 1 + (character > "\uffff"),
    "UTF-8 bytes": lambda character: len(character.encode()),
    "characters, with a line end as two": lambda character: 1 + (character == "\n"),
    "characters, with a line end as one": lambda character: character != "\r",
}
# What to add to a start and to an end, to make a slice of them.
_SHIFTS = {
    (0, 0): "",
    (0, 1): ", with the end included",
    (-1, 0): ", from 1, with the end included",
    (-1, -1): ", from 1",
}
_HANZI = re.compile("[\u3400-\u9fff]{2}")
_EMOJI = re.compile("[\U00010000-\U0010ffff]")
_SAMPLE_CHARACTERS = 30_000
_FEWEST_SPANS_AS_EVIDENCE = 3  # spans


class Mark(NamedTuple):
    """A span as a file gives it."""

    start: int
    end: int
    label: str
    quoted: str | None = None  # the text that the file says it covers

    def is_at(self, span: Span, text: str) -> bool:
        """True if the quoted text, if there is one, is at this place."""
        found = text[span.start : span.end] if span.start >= 0 and span.end >= 0 else ""
        return self.quoted is None or found.split() == self.quoted.split()


Marked = tuple[str, Sequence[Mark]]


class Convention(NamedTuple):
    """How a file's offsets count: their unit, and what to add to a start and an end to get a slice."""

    unit: str = "characters"
    shift: tuple[int, int] = (0, 0)

    def __str__(self) -> str:
        return self.unit + _SHIFTS[self.shift]

    def spans(self, text: str, marks: Iterable[Mark]) -> list[Span]:
        """Turn the marks into slices of the text. An offset that names no place in it becomes -1."""
        moved = [Span(x.start + self.shift[0], x.end + self.shift[1], x.label) for x in marks]
        if self.unit == "characters":
            return moved
        places = _indices_by_offset(text, self.unit)
        return [Span(places.get(start, -1), places.get(end, -1), label) for start, end, label in moved]


CHARACTERS, JAVASCRIPT = Convention(), Convention("UTF-16 units")
CONVENTIONS = [Convention(unit, shift) for shift in _SHIFTS for unit in _WIDTHS]


def choose_convention(rows: Sequence[Marked], usual: Convention) -> Convention:
    """Keep the usual convention, unless another one clearly puts more of the spans on whole words."""
    sample = _sample(rows) + _sample([row for row in rows if _EMOJI.search(row[0])])
    sample = list({id(row): row for row in sample}.values())
    edges = [_chinese_word_boundaries(text, marks) for text, marks in sample]

    def placed(convention: Convention) -> list[tuple[Span, bool]]:
        return [
            (span, _fits(text, mark, span, own))
            for (text, marks), own in zip(sample, edges, strict=True)
            for mark, span in zip(marks, convention.spans(text, marks), strict=True)
        ]

    if all(fits for _, fits in placed(usual)):
        return usual
    best = max([usual, *CONVENTIONS], key=lambda convention: sum(fits for _, fits in placed(convention)))
    changes = [new[1] - old[1] for old, new in zip(placed(usual), placed(best), strict=True) if old != new]
    # One span after an emoji is proof enough, since both ways of counting it are common.
    fewest = (
        1 if best in (CHARACTERS, JAVASCRIPT) else min(_FEWEST_SPANS_AS_EVIDENCE, max(len(placed(usual)), 2))
    )
    chosen = best if sum(changes) >= max(fewest, len(changes) / 3) else usual
    _refuse_cut_words(sample, chosen)
    return chosen


def cuts_word(text: str, place: int) -> bool:
    """True if a place is inside a word or a number, in a script that has capitals and so has spaces."""
    around = text[place - 1 : place + 1] if 0 < place < len(text) else " "
    return all(x.isdigit() or x.lower() != x.upper() for x in around)


def _refuse_cut_words(sample: Sequence[Marked], convention: Convention) -> None:
    count = sum(len(marks) for _, marks in sample)
    cut = [
        text[start:end]
        for text, marks in sample
        for mark, (start, end, _) in zip(marks, convention.spans(text, marks), strict=True)
        if mark.quoted is None
        and 0 <= start < end <= len(text)
        and (cuts_word(text, start) or cuts_word(text, end))
    ]
    if len(cut) >= _FEWEST_SPANS_AS_EVIDENCE and len(cut) > count / 2:
        raise DataError(
            f"most of its spans cut through words, such as {cut[0]!r:.40}, whether the offsets count "
            "characters, UTF-16 units or bytes. Count characters from 0, so that text[start:end] is the "
            "entity, or mark each one in its text, as in: fly to [Oslo](city)"
        )


def _sample(rows: Sequence[Marked]) -> list[Marked]:
    marked = [row for row in rows if row[1]]
    return marked[:: sum(len(text) for text, _ in marked) // _SAMPLE_CHARACTERS + 1]


@lru_cache(maxsize=len(_WIDTHS))
def _indices_by_offset(text: str, unit: str) -> dict[int, int]:
    """Map each offset in `unit`s to its index in the string."""
    return {offset: place for place, offset in enumerate(accumulate(map(_WIDTHS[unit], text), initial=0))}


def _chinese_word_boundaries(text: str, marks: Sequence[Mark]) -> set[int]:
    """Return the word boundaries that jieba finds. It is not loaded for marks that quote their own words."""
    if not _HANZI.search(text) or all(mark.quoted is not None for mark in marks):
        return set()
    import rjieba

    return set(accumulate(map(len, rjieba.cut(text))))


def _fits(text: str, mark: Mark, span: Span, chinese_edges: set[int]) -> bool:
    """True if a span has the mark's quoted text or, with none quoted, covers whole words."""
    start, end, _ = span
    if mark.quoted is not None:
        return mark.is_at(span, text)
    if not 0 <= start < end <= len(text) or text[start].isspace() or text[end - 1].isspace():
        return False
    return not any(
        cuts_word(text, place) or (place and _HANZI.match(text, place - 1) and place not in chinese_edges)
        for place in (start, end)
    )
