"""Formats that are simple lines: plain text, `label text`, fastText's, and a file with its translation."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from zhima.readers.cells import is_number
from zhima.readers.decoding import Text
from zhima.readers.delimited import IN_PROSE
from zhima.readers.files import open_file
from zhima.readers.reading import WHOLE_LINE
from zhima.readers.table import Row, Table

PLAIN, ALIGNED, FASTTEXT = "plain text", "aligned lines", "fastText lines"
_LABEL = re.compile(r"(?<!\S)__label__(\S+)[ \t]*")
# doccano writes the labels, a space, the text, a space and the comments, as a CSV file of one column.
_QUOTED, _NO_LABEL = re.compile(r'"(__label__| (?!.*__label__))'), re.compile(r'"? \S')
_COMMENTS = re.compile(r"\s__comment__.*", re.DOTALL)
_FIRST_NUMBER, _FIRST_WORD = r"[-+]?\d+(?:\.\d+)?", r"\S+"


def numbered(table: Table, text: Text) -> Iterator[tuple[int, str]]:
    """Yield each line with its number from 1, skipping the first if the user said that it is a header."""
    lines = enumerate((line.rstrip("\r\n") for line in text.lines()), 1)
    return islice(lines, 1 if table.reading.header else 0, None)


def is_fasttext(lines: list[str]) -> bool:
    labelled = sum(bool(_LABEL.search(line.lstrip('"'))) for line in lines)
    wraps_lines = any(line.startswith('"__label__') and line.count('"') % 2 for line in lines)
    unlabelled = sum(bool(_NO_LABEL.match(line)) for line in lines)
    return wraps_lines or (labelled > 0 and labelled + unlabelled > len(lines) / 2)


def read_fasttext(table: Table, text: Text) -> None:
    def rows() -> Iterator[Row]:
        lines = numbered(table, text)
        for number, line in lines:
            if _QUOTED.match(line):
                while line.count('"') % 2:
                    if not (more := next(lines, None)) or more[1].startswith(("__label__", '"__label__')):
                        raise table.error("a quote opens this line and does not close. Close it.", number)
                    line += f"\n{more[1]}"
                line = line.rstrip()[1:].removesuffix('"').replace('""', '"')
            labels, words = _LABEL.findall(line), _LABEL.sub("", _COMMENTS.sub("", line))
            yield Row(number, {"1": labels if len(labels) > 1 else "".join(labels), "2": words.strip()})

    table.format, table.names = FASTTEXT, ["1", "2"]
    table.take(rows())


def leading_label(lines: list[str], labelled: bool) -> str | None:
    """Return a pattern for the label if the lines look like `label text`, or else None.

    The test is strict, since sentences often share a first word too.
    """
    firsts = Counter(words[0] for line in lines if len(words := line.split(maxsplit=1)) > 1)
    few = len(firsts) <= (len(lines) / 2 if labelled else min(max(len(lines) / 5, 2), len(lines) - 1))
    numbers = sum(count for word, count in firsts.items() if is_number(word) and word[-1].isdigit())
    plausible = (few or len(lines) < 10) if labelled else (few and len(firsts) > 1)
    if plausible and numbers >= 0.8 * len(lines):
        return _FIRST_NUMBER
    repeated = sum(count for word, count in firsts.items() if count > 1 and not word.istitle())
    if few and len(firsts) > 1 and repeated >= 0.98 * len(lines):
        return None if any(mark in word for word in firsts for mark in IN_PROSE) else _FIRST_WORD
    return None


def label_to_split(table: Table, label: str | None) -> str | None:
    """Return the pattern of the label to split off each line, or None to keep lines whole.

    A text to predict keeps its first word, unless a flag or the training file's layout says otherwise.
    """
    reading, (labelled, trained, *_) = table.reading, table.wanted
    if reading.label_column == "1" or reading.text_column == ("2",):
        return label or _FIRST_WORD
    like_training = trained is not None and (trained.label, trained.text) == ("1", ("2",))
    if not (labelled or like_training or (table.wanted.prose and label == _FIRST_NUMBER)):
        if label == _FIRST_NUMBER:
            warn_lines_kept_whole(table, "--label-column 1")
        return None
    if label == _FIRST_WORD or (label and not labelled):
        remedy = "" if labelled else f" To keep it in the text, pass --text-column {WHOLE_LINE}."
        table.warn(f"the first word of each line is taken for its label.{remedy}")
    return label


def warn_lines_kept_whole(table: Table, flag: str) -> None:
    table.warn(f"each whole line is taken for a text. If a part of it is a label, pass {flag}.")


def read_lines(table: Table, text: Text, label: str | None, name: str = "1") -> None:
    def split(line: str) -> dict[str, object]:
        found = re.match(rf"\s*({label})(?:\s+|$)", line)
        return {"1": found[1], "2": line[found.end() :]} if found else {"1": "", "2": line}

    table.format, table.names = ("'label text' lines", ["1", "2"]) if label else (PLAIN, [name])
    rows = (Row(n, split(x)) if label else Row(n, {name: x}, {"text": x}) for n, x in numbered(table, text))
    if label or not table.wanted.prose:  # prose is read in blocks, since a line of it has no limit
        table.take(rows)


def read_aligned(table: Table, text: Text) -> None:
    """Pair each line with the same line of the `--target` file."""
    sources = list(numbered(table, text))
    with open_file(str(table.reading.target)) as file:
        other = Text(file, table.reading.encoding)
        targets = list(numbered(table, other))
    shorter, longer = sorted((sources, targets), key=len)
    if any(line.strip() for _, line in longer[len(shorter) :]):  # an editor may leave blank ones at the end
        raise table.error(
            f"it has {len(sources):,} lines and {other.name} has {len(targets):,}. Each line of one must "
            "translate the same line of the other."
        )
    table.format, table.names, table.has_header = ALIGNED, ["source", "target"], True
    table.warnings += other.warnings
    # The number keeps a pair of blank lines from passing for no row at all.
    table.take(
        Row(n, {"source": a, "target": b, "line": str(n)})
        for (n, a), (_, b) in zip(sources, targets, strict=False)
    )
