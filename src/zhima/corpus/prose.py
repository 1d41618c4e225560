"""The formatting of plain text: hard wraps, paragraphs, and where documents start."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import Literal, NamedTuple

from zhima.corpus.cohesion import are_unrelated
from zhima.text.sentences import sentence_starts

Division = Literal["auto", "files", "headings", "blank-lines", "lines"]

LONGEST = 4000  # characters in a paragraph
_LINES_TO_A_STRAY = 100  # a heading or blank line that is rarer than one in this many may divide nothing
_WIDE = re.compile("[\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef]")  # written without spaces, two columns each
_ENDED = re.compile(r"""[.!?…。！？]["'”’」』)）\s]*$""")
_HEADING = re.compile(r"# +\S.*|第\s*[\d〇零一二两兩三四五六七八九十百千]+\s*[回章](?:[\s:：、.].{0,50})?")
# A wrapped line or a table's legend can look like these, so they count only after a blank line.
_SET_OFF_HEADING = re.compile(
    r"= ?[^=].*(?<!=)(?<!= )=|(?:CHAPTER|Chapter) (?:\d+|[IVXLC]+)(?:[.:].*| [A-Z].*)?"
)
_OWN_LINE = re.compile(r"#+ |[-*+] |\||```|=")  # Markdown and wiki markup, which wrapping does not join


class Paragraph(NamedTuple):
    text: str  # stripped, never empty, on one line
    opens_document: bool


class Formatting(NamedTuple):
    documents: Division
    width: int = 0  # the column at which lines are wrapped, if they are
    spaced: bool = False  # whether blank lines occur


def find_formatting(head: str, documents: Division) -> Formatting:
    """Infer the formatting from the start of a text. The result's `documents` is never "auto"."""
    lines = [line.strip() for line in head.strip().splitlines()] or [""]
    spaced = "" in lines
    adjacent = [(line, after) for line, after in pairwise(lines) if line and after]
    width = 0 if documents == "lines" else _wrap_width(adjacent, head)
    if documents == "auto":
        marked = paragraphs([head], Formatting("headings", 0, spaced))
        headings = sum(opens and _is_heading(text, True) for text, opens in marked)
        blocks = 1 + sum(bool(after and not line) for line, after in pairwise(lines))
        # Blank lines separate documents only if the blocks between them usually have several whole lines.
        grouped = not width and len(adjacent) >= blocks / 2 and "\n```" not in head
        rare = headings < (blocks / 20 if spaced else 2)
        stray = grouped and rare and not _is_heading(lines[0], True)
        documents = "headings" if headings and not stray else "blank-lines" if grouped else "files"
    return Formatting(documents, width, spaced)


def has_one_text_per_line(head: str, formatting: Formatting) -> bool:
    """True if a file is a list of separate texts, which its `formatting` would join into long documents."""
    if formatting.width:
        return False
    found = list(paragraphs([head], formatting))
    divisions = sum(opens for _, opens in found[1:])
    if divisions * _LINES_TO_A_STRAY > len(found):
        return False
    return are_unrelated([text for line in head.splitlines() if (text := line.strip())])


def paragraphs(blocks: Iterable[str], formatting: Formatting) -> Iterator[Paragraph]:
    """Split text into paragraphs, of which the first opens a document.

    The blocks may have any size, but must not separate a CR from its LF.
    """
    documents, width, spaced = formatting
    pending, opens = "", True  # the paragraph so far, and whether it (or else the next) opens a document
    after_blank, fenced, joinable = True, False, False
    for line, continued in _lines(blocks):
        fenced ^= line.startswith("```") and line.count("```") == 1
        heading = (
            documents != "lines"
            and not (fenced or continued)
            and _is_heading(line, after_blank or not spaced)
        )
        if joinable and line and not heading and not _OWN_LINE.match(line):
            tight = _is_wide(pending[-1]) and _is_wide(line[0]) and _WIDE.search(pending[-2:] + line[:2])
            pending += line if tight else " " + line
            while len(pending) > LONGEST:
                at = _cut(pending, 0)
                yield Paragraph(pending[:at].rstrip(), opens)
                pending, opens = pending[at:].lstrip(), False
        else:
            if pending:
                yield Paragraph(pending, opens)
            opens = (
                (opens and not pending)
                or (documents == "headings" and heading)
                or (documents == "blank-lines" and not line)
                or (documents == "lines" and not continued)
            )
            pending = line
        after_blank = not line
        joinable = bool(width and line) and not (heading or fenced or line.startswith(("#", "```")))
        if joinable and not spaced:  # only a short last line shows where a paragraph ends
            joinable = not (_ENDED.search(line[-6:]) and _display_width(line) < 0.8 * width)
    if pending:
        yield Paragraph(pending, opens)


def paragraphs_of(text: str, documents: Division) -> Iterable[Paragraph]:
    """Split one row's text into paragraphs, by a formatting that is inferred from that text alone."""
    if len(text) <= LONGEST and text.isprintable():  # one short line, as most rows are
        return [Paragraph(text.strip(), True)] if text.strip() else []
    return paragraphs([text], find_formatting(text[:100_000], documents))


def _is_heading(line: str, set_off: bool) -> bool:
    return len(line) < 200 and bool(
        _HEADING.fullmatch(line) or (set_off and _SET_OFF_HEADING.fullmatch(line))
    )


def _is_wide(character: str) -> bool:
    return character in "“”‘’…—" or bool(_WIDE.match(character))


def _display_width(line: str) -> int:
    return len(line) if line.isascii() else len(line) + len(_WIDE.findall(line))


def _wrap_width(adjacent: list[tuple[str, str]], head: str) -> int:
    """Return the column at which the text is hard-wrapped, or 0 if it is not.

    Lines are wrapped if most stop in mid-sentence: at the margin, or after a clause as verse does.
    """
    adjacent = [pair for pair in adjacent[:1000] if not _OWN_LINE.match(pair[1])]
    widths = [_display_width(line[:500]) for line, _ in adjacent]
    width = sorted(widths)[len(widths) * 9 // 10] if widths else 0
    if not 20 <= width <= 200 or not re.search("[.!?。！？]", head):
        return 0
    broken = 0
    for columns, (line, after) in zip(widths, adjacent, strict=True):
        word = 2 if _WIDE.match(after) else len(after.split(maxsplit=1)[0]) + 1
        broken += line[-1] in ",;:，；：" or (columns + word > 0.9 * width and not _ENDED.search(line[-6:]))
    return width if broken > 0.55 * len(adjacent) else 0


def _lines(blocks: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Yield each stripped line, and whether it continues the last. A long line comes in several pieces."""
    rest, continued = "", False
    for block in chain(blocks, "\n"):
        # The added character keeps an unfinished line last, even an empty one.
        *whole, rest = (rest + block.replace("\ufeff", "") + ".").splitlines()
        for number, line in enumerate([*whole, rest[:-1]]):
            at = 0
            while len(line) - at > LONGEST:
                end = _cut(line, at)
                if piece := line[at:end].strip():
                    yield piece, continued
                    continued = True
                at = end
            if number == len(whole):
                rest = line[at:]
                break
            if (piece := line[at:].strip()) or not continued:
                yield piece, continued
            continued = False


def _cut(text: str, start: int) -> int:
    """Choose where to end an overlong paragraph: at a sentence, or else a space, or else anywhere."""
    end = start + LONGEST
    for back in (LONGEST // 8, LONGEST):
        if at := sentence_starts(text[end - back : end])[-1]:
            return end - back + at
    return text.rfind(" ", start + 1, end) + 1 or end
