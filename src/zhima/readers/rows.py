"""Any source as a table of rows: which format it has, and the formats that are simple lines."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

from zhima.errors import NotText
from zhima.readers import parquet, workbooks
from zhima.readers.cells import follow, is_number
from zhima.readers.conll import find_conll, read_conll
from zhima.readers.decoding import Text
from zhima.readers.delimited import IN_PROSE, ONE_COLUMN, Split, find_delimiter, records
from zhima.readers.files import File, open_file
from zhima.readers.grid import asked_names, is_totals, known_names, read_grid
from zhima.readers.json_rows import is_json, read_json
from zhima.readers.labels import look_like_classes
from zhima.readers.limits import check_width
from zhima.readers.predictions import set_results_aside
from zhima.readers.reading import WHOLE_LINE, Reading, Wanted
from zhima.readers.table import SAMPLE, Row, Table, as_cell, in_memory
from zhima.readers.tools import unwrap

PLAIN, ALIGNED = "plain text", "aligned lines"
_FASTTEXT = re.compile(r"(?<!\S)__label__(\S+)[ \t]*")
_FIRST_NUMBER, _FIRST_WORD = r"[-+]?\d+(?:\.\d+)?", r"\S+"


@contextmanager
def open_table(source: object, reading: Reading, wanted: Wanted) -> Iterator[Table]:
    """A path, `-`, a folder with one for each class, or rows in memory."""
    if not isinstance(source, str | os.PathLike):
        table = Table("the data", reading, wanted)
        table.take(table.row(*numbered) for numbered in enumerate(in_memory(source), 1))
        yield _finished(table)
    elif os.path.isdir(path := os.path.expanduser(os.fsdecode(source))):  # noqa: PTH111, PTH112 (Path may raise)
        table = Table(os.fsdecode(source), reading, wanted, "folders", "file", "text files")
        table.take(_class_folders(table, Path(path)))
        yield _finished(table)
    else:
        with open_file(os.fsdecode(source)) as file:
            yield read_table(file, reading, wanted)


def read_table(file: File, reading: Reading, wanted: Wanted) -> Table:
    table, start = Table(file.name, reading, wanted, encoding="utf-8"), file.start(8)
    if not start.startswith((*workbooks.MARKS, parquet.MARK)):
        while wanted.labels and file.packed and file.stream.read(1 << 20):
            pass  # all its rows will be held, so its size is checked first
        _read_text(table, Text(file, reading.encoding, wanted.lenient))
    elif file.packed:
        raise NotText("it holds a workbook or a Parquet file. Unpack it first.", file.name)
    elif WHOLE_LINE in reading.text_column or (wanted.labels and reading.target):
        raise table.error(
            "it has cells and no lines. Name its columns with --text-column and --label-column."
        )
    elif start.startswith(parquet.MARK):
        table.format = "Parquet"
        table.take(parquet.parquet_rows(table, file))
    else:
        read_grid(table, workbooks.sheet_records(table, file.stream))
    return _finished(table)


def _finished(table: Table) -> Table:
    """With every row in hand if labels are wanted, a tool's export unwrapped, and paths followed."""
    if table.wanted.labels:
        rows = [row for row in table.rows if row.error or any(str(x).strip() for x in row.cells.values())]
        for row in rows:
            if row.error:
                raise row.error
        if len(rows) > 2 and (table.delimiter or table.format.startswith("sheet")) and is_totals(rows):
            table.warn("this is taken for totals, and is left out.", rows.pop().number)
        table.rows, table.names = rows, list(dict.fromkeys(chain(table.names, *(row.cells for row in rows))))
        check_width(table.name, len(table.names))
        _spread_sample(table, rows)
    set_results_aside(table)
    unwrap(table)
    absent = [name for name in asked_names(table) if name not in table.names]
    if paths := [x for x in absent if any(follow(cells, x) is not None for cells in table.sample)]:
        table.names += paths
        table.take(_with_paths(row, paths) for row in table.rows)
    if table.wanted.labels:
        table.rows = list(table.rows)
        _spread_sample(table, table.rows)
    return table


def _spread_sample(table: Table, rows: list[Row]) -> None:
    """A file may be sorted, or labelled in part. An odd step does not fall in with alternating labels."""
    table.sample = [row.cells for row in rows[:: len(rows) // (2 * SAMPLE) | 1]]
    for name in table.names if len(table.sample) < len(rows) else ():
        if len(table.texts(name)) < SAMPLE / 10:
            table.sample += islice((row.cells for row in rows if row.cells.get(name)), SAMPLE // 10)


def _with_paths(row: Row, paths: list[str]) -> Row:
    row.original = row.original or dict(row.cells)
    row.cells |= {path: as_cell(follow(row.cells, path)) for path in paths}
    return row


def _class_folders(table: Table, folder: Path) -> Iterator[Row]:
    files = (x for x in folder.rglob("*") if x.is_file())
    paths = sorted(x for x in files if not any(part[0] == "." for part in x.relative_to(folder).parts))
    if deep := [x for x in paths if len(x.relative_to(folder).parts) > 2]:
        raise table.error(
            f"this folder has folders within folders. Name a file, or one such as {deep[0].parents[1]}."
        )
    if table.wanted.labels and len({x.parent for x in paths} - {folder}) < 2:
        raise table.error("this folder does not have a folder of texts for each class. Name a file in it.")
    for number, path in enumerate(paths, 1):
        if path.suffix.lower() in (".csv", ".tsv", ".json", ".jsonl"):
            raise table.error(
                f"each file in this folder would be one text. To read {path} as a table, name it."
            )
        with open_file(str(path)) as file:
            text = Text(file, table.reading.encoding)
            table.warnings += text.warnings[: not table.warnings]
            label = "" if path.parent == folder else path.parent.name
            cells = {"text": "".join(text.blocks()).strip("\ufeff\n"), "label": label}
        yield Row(number, cells, {"file": path.relative_to(folder).as_posix(), **cells})


def _read_text(table: Table, text: Text) -> None:
    reading, wanted, suffix = table.reading, table.wanted, text.file.suffix
    table.encoding, table.unit, table.warnings = text.encoding, "line", text.warnings
    lines = [line for line in text.first_lines if line.strip()]
    if not (lines or any(map(str.strip, text.lines()))):
        raise NotText("it is empty.", table.name)
    if wanted.labels and reading.target:
        return _read_aligned(table, text)
    if reading.text_column == (WHOLE_LINE,):
        return _read_lines(table, text, None, WHOLE_LINE)
    if is_json(text):
        return read_json(table, text)
    if wanted.words and (conll := find_conll(table, text)):
        return read_conll(table, text, conll)

    flags = [x for x in (*reading.text_column, reading.pair_column, reading.label_column) if x]
    asked = wanted.labels or wanted.columns or any(name != "1" for name in flags)
    splits, tabular = find_delimiter(text), suffix in (".csv", ".tsv")
    if titled := [x for x in splits if _is_titled(table, x, tabular)]:
        return _read_delimited(table, text, titled[0].delimiter)
    tabbed = len(lines) > 1 and all("\t" in line.strip() for line in lines)
    if wanted.whole_lines and not (tabular or flags or tabbed):
        return _read_lines(table, text, None)
    if sum(bool(_FASTTEXT.search(line)) for line in lines) > len(lines) / 2 and suffix != ".csv":
        table.format, table.names = "fastText lines", ["1", "2"]
        return table.take(Row(number, _fasttext(line)) for number, line in _numbered(table, text))
    label = None if tabular else _leading_label(lines, wanted.labels)
    alone = tabular and not wanted.labels and known_names(table, [x.strip('" \r\n') for x in lines[:1]])
    found = [
        x.delimiter
        for x in splits
        if _are_columns(x, suffix, asked) and not alone and (x.delimiter == "\t" or not label)
    ]
    if len(found) > 1:
        raise table.error(
            f"either {found[0]!r} or {found[1]!r} could part its columns. Add a header such as "
            f"text{found[0]}label. If each line is one text, pass --text-column {WHOLE_LINE}."
        )
    if found or tabular:
        label_by_number = wanted.trained and (wanted.trained.label or "").isdecimal()
        if label_by_number and not (found or alone) and splits and splits[0].even > 0.9:
            _warn_whole(table, "--label-column with its number")
        return _read_delimited(table, text, found[0] if found else None)
    return _read_lines(table, text, _label_to_split(table, label))


def _is_titled(table: Table, split: Split, tabular: bool) -> bool:
    """One known name is enough, unless the delimiters are spaced as in prose and the row could be prose."""
    names = [known_names(table, row) for row in split.rows[:10]]
    if names[0] > 1 or (max(names) > 1 and split.even > 0.5):
        return True
    single_words = tabular and all(len(cell.split()) == 1 for cell in split.rows[0])
    return names[0] > 0 and split.even > 0.9 and (split.tight > 0.5 or single_words)


def _are_columns(split: Split, suffix: str, asked: bool) -> bool:
    """With no header. Where nothing says that the file is a table, a column of classes must show it."""
    share = sum(len(row) > 1 for row in split.rows) / len(split.rows)
    if split.delimiter == "\t":
        return split.even > 0.6 or (share > 0.5 and suffix in (".csv", ".tsv"))
    if suffix == ".csv" or (suffix == ".tsv" and asked):
        return share > 0.5 and (asked or split.tight >= 0.5)
    ends = ([row[at] for row in split.rows] for at in (0, -1))
    return share > 0.9 and (
        asked or (split.even > 0.9 and split.tight > 0.9 and any(map(look_like_classes, ends)))
    )


def _read_delimited(table: Table, text: Text, delimiter: str | None) -> None:
    table.delimiter = delimiter
    table.format = "TSV" if delimiter == "\t" or (not delimiter and text.file.suffix == ".tsv") else "CSV"
    hinted = re.match(r"sep=.[\r\n]", text.head)  # a line that tells Excel the delimiter
    read_grid(table, islice(records(text, delimiter or ONE_COLUMN), 1 if hinted else 0, None))


def _numbered(table: Table, text: Text) -> Iterator[tuple[int, str]]:
    lines = enumerate((line.rstrip("\r\n") for line in text.lines()), 1)
    return islice(lines, 1 if table.reading.header else 0, None)


def _fasttext(line: str) -> dict[str, object]:
    labels = _FASTTEXT.findall(line)
    return {"1": labels if len(labels) > 1 else "".join(labels), "2": _FASTTEXT.sub("", line)}


def _leading_label(lines: list[str], labelled: bool) -> str | None:
    """A pattern for the label, if the lines could be `label text`. Sentences often share a first word too."""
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


def _label_to_split(table: Table, label: str | None) -> str | None:
    """A text to predict keeps its first word, unless a flag or the training file's layout says otherwise."""
    reading, (labelled, trained, *_) = table.reading, table.wanted
    if reading.label_column == "1" or reading.text_column == ("2",):
        return label or _FIRST_WORD
    like_training = trained is not None and (trained.label, trained.text) == ("1", ("2",))
    if not (labelled or like_training or (table.wanted.prose and label == _FIRST_NUMBER)):
        if label == _FIRST_NUMBER:
            _warn_whole(table, "--label-column 1")
        return None
    if label == _FIRST_WORD or (label and not labelled):
        remedy = "" if labelled else f" To keep it in the text, pass --text-column {WHOLE_LINE}."
        table.warn(f"the first word of each line is taken for its label.{remedy}")
    return label


def _warn_whole(table: Table, flag: str) -> None:
    table.warn(f"each whole line is taken for a text. If a part of it is a label, pass {flag}.")


def _read_lines(table: Table, text: Text, label: str | None, name: str = "1") -> None:
    def split(line: str) -> dict[str, object]:
        found = re.match(rf"\s*({label})(?:\s+|$)", line)
        return {"1": found[1], "2": line[found.end() :]} if found else {"1": "", "2": line}

    table.format, table.names = ("'label text' lines", ["1", "2"]) if label else (PLAIN, [name])
    rows = (Row(n, split(x)) if label else Row(n, {name: x}, {"text": x}) for n, x in _numbered(table, text))
    if label or not table.wanted.prose:  # prose is read in blocks, since a line of it has no limit
        table.take(rows)


def _read_aligned(table: Table, text: Text) -> None:
    sources = list(_numbered(table, text))
    reading = Reading(text_column=(WHOLE_LINE,), encoding=table.reading.encoding, header=table.reading.header)
    with open_table(table.reading.target, reading, Wanted()) as other:
        targets = [(row.number, row.cells[WHOLE_LINE]) for row in other.rows]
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
