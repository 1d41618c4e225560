"""A word on each line and a blank line after each sentence: CoNLL columns and CoNLL-U."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from zhima.readers.cells import is_number
from zhima.readers.columns import named_column
from zhima.readers.decoding import Text
from zhima.readers.labels import looks_tagged
from zhima.readers.names import TAGS, WORDS, by_name, count_words
from zhima.readers.refusals import quoted
from zhima.readers.table import Row, Table
from zhima.text.tags import OUTSIDE, scheme_of

_UNIVERSAL = ["id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]
_SUFFIXES = (".conll", ".conllu", ".bio", ".iob", ".iob2", ".bmes", ".bioes")
_WITH_POSITION = re.compile(r"(\D+|\d)\d+")  # Weibo NER appends to each character its position in its word
_COMMENT = re.compile(r"#\s*[\w. -]+ =( |$)|-DOCSTART-")


@dataclass(frozen=True)
class Conll:
    """The layout of a CoNLL file, which splits its lines into cells and sentences."""

    tabs: bool
    width: int
    universal: bool = False
    numbered: bool = False  # the first column counts the words
    intents: bool = False  # each sentence ends with its intent, on a line of its own or as the tag of EOS

    def split(self, line: str) -> list[str]:
        # Only ASCII separates, because any other space may be a word.
        if self.tabs and "\t" in line:
            word, *rest = line.rstrip(" \t").split("\t")
            return [word.strip(" ") or word, *(cell.strip() for cell in rest)]
        cells = re.findall(r"[^ \t]+", line)
        return [" ", *cells] if line[0] == " " and len(cells) == self.width - 1 else cells

    def sentences(self, lines: Iterable[str]) -> Iterator[list[tuple[int, list[str]]]]:
        numbered = enumerate((line.rstrip("\r\n") for line in lines), 1)
        for filled, block in groupby(numbered, lambda item: bool(item[1].strip())):
            if filled and (words := [(n, self.split(line)) for n, line in block if self._is_word(line)]):
                yield words

    def _is_word(self, line: str) -> bool:
        if self.universal:  # skip comments, multiword tokens (1-2) and empty nodes (1.1)
            return not re.match(r"#|\d+[-.]\d+\s", line)
        is_comment = line.startswith("# ") and len(line.split()) > self.width
        return not (is_comment or _COMMENT.match(line))


def find_conll(table: Table, text: Text) -> Conll | None:
    """Infer a CoNLL layout from a file's first lines. Returns None if the file is not CoNLL."""
    head, suffix, reading, labelled = text.first_lines, text.file.suffix, table.reading, table.wanted.labels
    if not (table.wanted.words or any(not x.strip() for x in head)):
        return None  # only sentences with intents are of use, and blank lines separate those
    lines = [line.strip("\r\n") for line in head if line.strip() and not re.match("# |-DOCSTART-", line)]
    if not lines:
        return None
    tabs = sum("\t" in line for line in lines) > len(lines) / 2
    rows = [Conll(tabs, 0).split(line) for line in lines]
    width = max((widths := Counter(map(len, rows))), key=lambda width: (widths[width], width))
    rows = [row for row in rows if len(row) == width]
    numbered = width > 2 and all(re.fullmatch(r"\d+([-.]\d+)?", row[0]) for row in rows)
    layout = Conll(tabs, width, numbered and width == len(_UNIVERSAL), numbered)
    if layout.universal and (suffix in _SUFFIXES or sum(row[0] == "1" for row in rows) > 1 or reading.task):
        return layout
    declared = suffix in _SUFFIXES or (reading.task and labelled)
    titled = tabs and by_name(rows[0], (*WORDS, "text", "文本")) and by_name(rows[0], TAGS)
    if width > 1 and _end_with_intents([[row for _, row in block] for block in layout.sentences(head)]):
        return replace(layout, intents=True)
    if (
        len(rows) < (0.5 if declared else 0.8) * len(lines)
        or sum(" " in row[numbered].strip() for row in rows) > (0.3 if declared else 0.05) * len(rows)
        or (width == 1 and (labelled or table.wanted.prose))
        or (suffix == ".csv" and not tabs)
        or (titled or (tabs and reading.header))  # a table, whose columns have names
        or (width == 2 and reading.label_column is not None and reading.task is None)
    ):
        return None
    blocks = [[row for _, row in block if len(row) == width] for block in layout.sentences(head)]
    pairs = [[(row[numbered], row[-1]) for row in block] for block in blocks if block]
    unnamed = reading.label_column is None or len(pairs) > 1
    sure = (declared and (reading.task or len(pairs) > 1)) or (
        unnamed and looks_like_sentences(pairs, width > 1)
    )
    return layout if sure else None


def _end_with_intents(blocks: list[list[list[str]]]) -> bool:
    tags = [row[-1] for block in blocks for row in block[:-1]]
    ends = [end for *_, end in blocks if len(end) == 1 or (end[0] == "EOS" and end[-1] != OUTSIDE)]
    return len(ends) > max(1, len(blocks) / 2) and looks_tagged(tags)


def looks_like_sentences(blocks: list[list[tuple[str, str]]], tagged: bool = True) -> bool:
    """True if the blocks are words with their tags, not short texts with classes and stray blank lines."""
    words, tags = [word for block in blocks for word, _ in block], [t for block in blocks for _, t in block]
    if not words or sum(map(count_words, words)) > 1.5 * len(words):
        return False
    if tagged and (
        looks_tagged(tags) or (len(blocks) > 1 and scheme_of(tags) == "marked" and "B" not in tags)
    ):
        return True
    if len(blocks) < 2 or not 2 <= len(words) / len(blocks) <= 100:
        return False
    if not tagged:
        return True
    if all(map(is_number, tags)):
        return False
    capitals = all(tag == tag.upper() for tag in tags) and any(tag.isupper() for tag in tags)
    mixed = sum(len({tag for _, tag in block}) > 1 for block in blocks) > len(blocks) / 2
    return (mixed or OUTSIDE in tags) and (capitals or (len(blocks) > 2 and len(set(tags)) <= len(tags) / 2))


def read_conll(table: Table, text: Text, layout: Conll) -> None:
    reading, trained = table.reading, table.wanted.trained
    table.format = "CoNLL-U" if layout.universal else "CoNLL"
    table.names = names = _UNIVERSAL if layout.universal else [str(n + 1) for n in range(layout.width)]
    word, tag = ("form", "upos") if layout.universal else (names[layout.numbered], names[-1])
    head = [row for block in layout.sentences(text.first_lines) for _, row in block]
    cells = zip(*(row for row in head if len(row) == layout.width), strict=True)
    tagged = [name for name, column in zip(names, cells, strict=False) if looks_tagged(list(column))]
    if tagged == [word]:  # the tag comes first
        word, tag = tag, word
    usual = word, tag
    if trained and (layout.universal or layout.width > 2):
        # Only a column that was asked for is recorded by its number.
        word = trained.text[0] if trained.text[0] in names[:-1] and not layout.universal else word
        tag = trained.label if trained.label in names and trained.label != word else tag
    word = named_column(table, reading.text_column[0], "--text-column") if reading.text_column else word
    tag = named_column(table, reading.label_column, "--label-column") if reading.label_column else tag
    if (others := [name for name in tagged if name != tag]) and not (reading.label_column or trained):
        table.warn(f"the tags in column '{tag}' are used, not {quoted(others)}. See --label-column.")
    at, tag_at = names.index(word), names.index(tag)
    word = "tokens" if word == usual[0] else word
    tag = "tags" if tag == usual[1] and not layout.universal else tag
    table.names = [word, tag]

    has_positions = have_positions([row[at] for row in head if len(row) == layout.width])

    def rows() -> Iterator[Row]:
        for count, block in enumerate(layout.sentences(text.lines())):
            if count == 0 and _is_header(block[0][1], reading.header):
                block = block[1:]
            intent = block.pop()[1] if layout.intents and block and len(block[-1][1]) == 1 else []
            if not block:
                continue
            uneven = [n for n, row in block if len(row) != layout.width]
            tags = [row[tag_at] for _, row in block if len(row) == layout.width]
            if layout.universal and set(tags) == {"_"} and tag in ("upos", "xpos"):
                tags = []
            words = [row[min(at, len(row) - 1)] for _, row in block]
            words, tags = list(map(without_position, words)) if has_positions else words, tags + intent
            yield Row(uneven[0] if uneven else block[0][0], {word: words} | ({tag: tags} if tags else {}))

    table.take(rows())


def without_position(word: str) -> str:
    """Strip the position that Weibo NER appends to a character."""
    return found[1] if (found := _WITH_POSITION.fullmatch(word)) else word


def have_positions(words: list[str]) -> bool:
    """True if nearly every word is one character and its position, and the characters are not all ASCII."""
    placed = [x for x in words if re.fullmatch(r".\d+", x)]
    return len(placed) > 0.9 * len(words) and not all(map(str.isascii, placed))


def _is_header(row: list[str], header_flag: bool | None) -> bool:
    return bool(by_name(row, WORDS) and by_name(row, TAGS)) if header_flag is None else header_flag
