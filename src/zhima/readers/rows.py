"""Opening any source as a table of rows, by detecting its format."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice, starmap
from pathlib import Path

from zhima.errors import NotText
from zhima.readers import parquet, workbooks
from zhima.readers.cells import follow
from zhima.readers.chats import split_exchanges
from zhima.readers.cluster_sheets import set_groups_aside
from zhima.readers.conll import find_conll, read_conll
from zhima.readers.decoding import Text
from zhima.readers.delimited import ONE_COLUMN, CsvRecord, ParsedCsv, find_delimiter, find_marker, records
from zhima.readers.files import File, open_file
from zhima.readers.folders import files_of, read_folder
from zhima.readers.grid import count_known_names, is_totals, read_grid, requested_names
from zhima.readers.groups import is_outline, read_outline, ungroup
from zhima.readers.inline import are_marked, read_marks
from zhima.readers.intents import are_tagged_words, read_tagged_words, split_intents
from zhima.readers.json_rows import is_json, read_json
from zhima.readers.labels import look_like_classes
from zhima.readers.limits import check_width
from zhima.readers.lines import (
    is_fasttext,
    label_to_split,
    leading_label,
    numbered,
    read_aligned,
    read_fasttext,
    read_lines,
    warn_lines_kept_whole,
)
from zhima.readers.predictions import set_results_aside
from zhima.readers.reading import WHOLE_LINE, Reading, Wanted
from zhima.readers.result_columns import set_readable_aside
from zhima.readers.slots import gather_entity_rows
from zhima.readers.spills import width_before_spills
from zhima.readers.table import SAMPLE, Row, Table, as_cell, in_memory
from zhima.readers.tools import unwrap
from zhima.readers.yaml_rows import is_yaml, read_yaml

_MARKUP = ".xml", ".html", ".htm", ".arff", ".toml", ".lu", ".xmi"


@contextmanager
def open_table(source: object, reading: Reading, wanted: Wanted) -> Iterator[Table]:
    """Open a path, `-`, a folder, or rows in memory as a table."""
    if not isinstance(source, str | os.PathLike):
        table = Table("the data", reading, wanted)
        table.take(table.row(*numbered) for numbered in enumerate(in_memory(source), 1))
        yield _finish_table(table)
    elif (paths := _files_of(path := os.fsdecode(source), reading, wanted)) is not None:
        table, folder = Table(path, reading, wanted, "folders", "file", "utf-8"), Path(path).expanduser()
        read_folder(table, folder if folder.is_dir() else folder.parent, paths)
        yield _finish_table(table)
    else:
        with open_file(os.fsdecode(source)) as file:
            yield read_table(file, reading, wanted)


def _files_of(path: str, reading: Reading, wanted: Wanted) -> list[Path] | None:
    full = os.path.expanduser(path)  # noqa: PTH111 (Path may raise)
    whole = reading.target or WHOLE_LINE in reading.text_column
    if path == "-" or not os.path.exists(full) or (whole and not Path(full).is_dir()):  # noqa: PTH110
        return None
    return files_of(Path(full), wanted.labels)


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
    return _finish_table(table)


def _finish_table(table: Table) -> Table:
    """Turn special layouts into plain columns, and follow dotted paths.

    If labels are wanted, every row is also loaded into memory.
    """
    set_groups_aside(table)
    set_readable_aside(table)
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
    ungroup(table)
    split_exchanges(table)
    unwrap(table)
    split_intents(table)
    read_marks(table)
    gather_entity_rows(table)
    absent = [name for name in requested_names(table) if name not in table.names]
    if paths := [x for x in absent if any(follow(cells, x) is not None for cells in table.sample)]:
        table.names += paths
        table.take(_with_paths(row, paths) for row in table.rows)
    if table.wanted.labels:
        table.rows = list(table.rows)
        _spread_sample(table, table.rows)
    return table


def _spread_sample(table: Table, rows: list[Row]) -> None:
    """Resample from the whole file, which may be sorted or labelled only in part.

    The step is odd, so that alternating labels are both sampled.
    """
    table.sample = [row.cells for row in rows[:: len(rows) // (2 * SAMPLE) | 1]]
    for name in table.names if len(table.sample) < len(rows) else ():
        if len(table.texts(name)) < SAMPLE / 10:
            table.sample += islice((row.cells for row in rows if row.cells.get(name)), SAMPLE // 10)


def _with_paths(row: Row, paths: list[str]) -> Row:
    row.original = row.original or dict(row.cells)
    row.cells |= {path: as_cell(follow(row.cells, path)) for path in paths}
    return row


def _read_text(table: Table, text: Text) -> None:
    reading, wanted, suffix = table.reading, table.wanted, text.file.suffix
    table.encoding, table.unit, table.warnings = text.encoding, "line", text.warnings
    lines = [line for line in text.first_lines if line.strip()]
    if not (lines or any(map(str.strip, text.lines()))):
        raise NotText("it is empty.", table.name)
    if wanted.labels and reading.target:
        return read_aligned(table, text)
    if reading.text_column == (WHOLE_LINE,):
        return read_lines(table, text, None, WHOLE_LINE)
    if is_json(text):
        return read_json(table, text)
    if not wanted.prose and is_yaml(text):
        return read_yaml(table, text)
    if not wanted.prose and is_outline(text):
        return read_outline(table, text)
    if wanted.labels and (suffix in _MARKUP or re.match(r"\s*<(\?xml|!DOCTYPE)", text.head)):
        raise table.unknown("zhima does not read labels from this kind of file.")
    as_written = wanted.prose or wanted.verbatim
    if not as_written and are_tagged_words(lines):
        return read_tagged_words(table, numbered(table, text))
    marked = not as_written and are_marked(lines)  # its labels need no column
    conll = None if marked or (as_written and not wanted.words) else find_conll(table, text)
    if conll and (wanted.words or conll.intents):
        return read_conll(table, text, conll)
    return _read_columns_or_lines(table, text, lines, marked)


def _read_columns_or_lines(table: Table, text: Text, lines: list[str], marked: bool) -> None:
    reading, wanted, suffix = table.reading, table.wanted, text.file.suffix
    flags = [x for x in (*reading.text_column, reading.pair_column, reading.label_column) if x]
    asked = (wanted.labels and not marked) or wanted.columns or any(name != "1" for name in flags)
    splits, tabular = find_delimiter(text), suffix in (".csv", ".tsv")
    if titled := [x for x in splits if _has_header(table, x, tabular)]:
        return _read_delimited(table, text, titled[0].delimiter)
    tabbed = len(lines) > 1 and all("\t" in line.strip() for line in lines)
    if wanted.whole_lines and not (tabular or flags or tabbed):
        return read_lines(table, text, None)
    if is_fasttext(lines) and not (suffix == ".csv" and splits and splits[0].even > 0.9):
        return read_fasttext(table, text)
    if not (tabbed or wanted.prose) and (marker := find_marker(lines)):
        columns = zip(*(line.split(marker) for line in lines if marker in line), strict=False)
        if asked or any(map(look_like_classes, columns)):
            table.format, table.delimiter = "delimited text", marker
            cells = (line.rstrip("\r\n").split(marker) for line in text.lines())
            return read_grid(table, starmap(CsvRecord, enumerate(cells, 1)))
    label = None if tabular or marked else leading_label(lines, wanted.labels)
    alone = (
        tabular
        and (marked or not wanted.labels)
        and count_known_names(table, [x.strip('" \r\n') for x in lines[:1]])
    )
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
            warn_lines_kept_whole(table, "--label-column with its number")
        _read_delimited(table, text, found[0] if found else None)
        if found and wanted.labels and splits[0].tight < 0.5 and not (flags or table.has_header):
            table.warn(
                f"it has no header, and {found[0]!r} is taken to separate a label from its text. "
                f"If each line is one text, pass --text-column {WHOLE_LINE}."
            )
        return None
    return read_lines(table, text, label_to_split(table, label))


def _has_header(table: Table, split: ParsedCsv, tabular: bool) -> bool:
    """True if this delimiter gives the file a header.

    One known name is enough, unless the delimiters are spaced as in prose and the row could be prose.
    """
    names = [count_known_names(table, row) for row in split.rows[:10]]
    if names[0] > 1 or (max(names) > 1 and split.even > 0.5):
        return True
    single_words = tabular and all(len(cell.split()) == 1 for cell in split.rows[0])
    return names[0] > 0 and split.even > 0.9 and (split.tight > 0.5 or single_words)


def _are_columns(split: ParsedCsv, suffix: str, asked: bool) -> bool:
    """True if this delimiter separates columns in a file with no header.

    Where nothing says that the file is a table, a column of classes must show it.
    """
    share = sum(len(row) > 1 for row in split.rows) / len(split.rows)
    if split.delimiter == "\t":
        return split.even > 0.6 or (share > 0.5 and suffix in (".csv", ".tsv"))
    if suffix == ".csv" or (suffix == ".tsv" and asked):
        return share > 0.5 and (asked or split.tight >= 0.5)
    if share <= 0.9:
        return False
    rows = [row for row in split.rows if len(row) > 1]
    at_an_end = any(look_like_classes([row[at] for row in rows]) for at in (0, -1))
    before_text = any(
        look_like_classes([row[at] for row in rows if row[at:]])
        for at in range((width_before_spills(rows) or 1) - 1)
    )
    if asked:
        return split.even > 0.6 or at_an_end or before_text
    return split.tight > 0.9 and (before_text or (split.even > 0.9 and at_an_end))


def _read_delimited(table: Table, text: Text, delimiter: str | None) -> None:
    table.delimiter = delimiter
    table.format = "TSV" if delimiter == "\t" or (not delimiter and text.file.suffix == ".tsv") else "CSV"
    hinted = re.match(r"sep=.[\r\n]", text.head)  # a line that tells Excel the delimiter
    read_grid(table, islice(records(text, delimiter or ONE_COLUMN), 1 if hinted else 0, None))
