"""Converting between a tag for each word and spans of words, in any of the usual schemes."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

OUTSIDE = "O"
UNNAMED = "span"  # the label of bare tags, such as the B, M, E and S of word segmentation

# marked: IOB1, BIO, BIOES, BILOU or BMES. runs: PER PER O, where equal neighbours are one entity.
# words: every word has a tag of its own, such as its part of speech.
Scheme = Literal["marked", "runs", "words"]

_MARKED = re.compile(r"([BIESMLU])(?:[-_](.+))?")
_ROLES = {"M": "I", "L": "E", "U": "S"}


class Span(NamedTuple):
    start: int
    end: int  # one past the last
    label: str


def normalised_tags(tags: Iterable[str]) -> dict[str, str]:
    """Map each tag to its usual spelling, where a file has PER-B, b-per, or o or 0 for O."""
    same = {tag: tag for tag in tags}
    others = same.keys() - {OUTSIDE, "o", "0", ""}
    for pattern in (r"(?P<role>[BIESMLU])[-_](?P<label>.+)", r"(?P<label>.+)[-_](?P<role>[BIESMLU])"):
        found = {tag: match for tag in others if (match := re.fullmatch(pattern, tag, re.IGNORECASE))}
        if len(found) > len(others) / 2:
            marked = {tag: f"{match['role'].upper()}-{match['label']}" for tag, match in found.items()}
            return same | marked | dict.fromkeys(same.keys() & {"o", "0"}, OUTSIDE)
    return same


def scheme_of(tags: Iterable[str]) -> Scheme:
    distinct = set(tags)
    others = distinct - {OUTSIDE}
    found = [match for tag in others if (match := _MARKED.fullmatch(tag))]
    # Some sets of parts of speech have single letters too, and a slip may leave one tag unmarked.
    named = sum(match[2] is not None for match in found)
    if (len(found) == len(others) and (named or "B" in others)) or named > len(others) / 2:
        return "marked"
    return "runs" if OUTSIDE in distinct else "words"


def parse(tag: str, scheme: Scheme) -> tuple[str, str]:
    """Split a tag into its role, one of B, I, E, S and O, and its label."""
    if tag == OUTSIDE:
        return OUTSIDE, ""
    if scheme == "marked" and (match := _MARKED.fullmatch(tag)):
        return _ROLES.get(match[1], match[1]), match[2] or UNNAMED
    return "S" if scheme == "words" else "I", tag


def spans_of(tags: Sequence[str], scheme: Scheme) -> list[Span]:
    """Convert tags to spans as conlleval does: a tag that cannot continue the last starts a span."""
    spans: list[Span] = []
    is_open = False
    for i, tag in enumerate(tags):
        role, label = parse(tag, scheme)
        if is_open and role in "IE" and label == spans[-1].label:
            spans[-1] = Span(spans[-1].start, i + 1, label)
        elif role != OUTSIDE:
            spans.append(Span(i, i + 1, label))
        is_open = role in "BI"
    return spans


def tags_of(spans: Iterable[Span], words: int, scheme: Scheme) -> list[str]:
    """Convert spans to a tag for each word. Marked spans come out in BIO."""
    tags = [OUTSIDE] * words
    for start, end, label in spans:
        first, rest = (f"B-{label}", f"I-{label}") if scheme == "marked" else (label, label)
        tags[start:end] = [first] + [rest] * (end - start - 1)
    return tags
