"""Any source of rows as one kind of table."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from zhima.data.columns import Columns, Reading
from zhima.data.delimited import IN_PROSE, ONE_COLUMN, SAMPLE, find_delimiter, read_delimited
from zhima.data.encodings import find_encoding, guess_warnings, lines
from zhima.data.files import open_bytes
from zhima.data.names import NUMBER, WHOLE_LINE, name_key, names_text
from zhima.errors import DataError
from zhima.text.inputs import Input

Row = tuple[int, dict[str, object]]  # a line or row number, and cells: strings, or lists and objects
Lines = Callable[[], Iterator[str]]  # each call starts again from the top

_FASTTEXT = re.compile(r"(?<!\S)__label__(\S+)[ \t]*")
_FIRST_NUMBER, _FIRST_WORD = r"[-+]?\d+(?:\.\d+)?", r"\S+"
_JSON_START = re.compile(r'\s*(\{(\s*".*\})?\s*(\n|$)|\[\s*(\{|"[^\n]*"\s*[,\]]))')
_ROW_KEYS = {"tokens", "words", "choices", "endings", "options", "translation", "annotations"}
_JSON_REMEDY = "Write one object a line, or one array of objects."


@dataclass
class Table:
    name: str
    encoding: str | None = None
    format: str = "rows"
    unit: str = "line"  # what a row's number counts
    names: list[str] = field(default_factory=list)
    has_header: bool = False
    delimiter: str | None = None  # between columns, in a CSV or TSV that has several
    rows: Iterator[Row] = field(default_factory=lambda: iter(()))
    warnings: list[str] = field(default_factory=list)

    def peek(self) -> list[dict[str, object]]:
        """The leading rows, which stay to be read."""
        sample = list(islice(self.rows, SAMPLE))
        self.rows = chain(sample, self.rows)
        return [cells for _, cells in sample]

    def place(self, number: int) -> str:
        return f"{self.name}, {self.unit} {number}"


class JsonNumber(str):
    """A cell that was a number and not a string, as it was spelt."""


# Numbers keep their spelling, so that the labels 1.1 and 1.10 stay apart.
_parse = json.JSONDecoder(parse_int=JsonNumber, parse_float=JsonNumber, parse_constant=lambda _: None).decode


@contextmanager
def open_table(
    source: object, reading: Reading, trained: Columns | None = None, labelled: bool = False
) -> Iterator[Table]:
    """`labelled` says that each row must hold a label as well, so the file cannot be plain text."""
    if not isinstance(source, str | os.PathLike):
        table = Table("the data", unit="row")
        _read_objects(table, enumerate(in_memory(source), 1))
        yield table
        return
    with open_lines(os.fsdecode(source), reading) as (table, read, suffix):
        read_file(table, read, suffix, reading, trained, labelled)
        yield table


@contextmanager
def open_lines(path: str, reading: Reading) -> Iterator[tuple[Table, Lines, str]]:
    """A table with no rows yet, the file's lines, and its suffix."""
    name = "standard input" if path == "-" else path
    with open_bytes(os.path.expanduser(path), name) as stream:  # noqa: PTH111 (Path would make ./- into -)
        encoding = find_encoding(stream, name, reading.encoding)
        table = Table(name, encoding)
        if not reading.encoding:
            table.warnings += guess_warnings(stream, name, encoding)
        yield table, partial(lines, stream, encoding), Path(path.lower().removesuffix(".gz")).suffix


def is_json(sample: list[str], suffix: str) -> bool:
    strings = not suffix and all(re.fullmatch(r'"([^"\\]|\\.)*"\s*', line) for line in sample)
    return suffix in (".json", ".jsonl", ".ndjson") or strings or bool(_JSON_START.match("".join(sample[:3])))


def read_file(
    table: Table,
    read: Lines,
    suffix: str,
    reading: Reading,
    trained: Columns | None,
    labelled: bool,
    titles: Collection[str] = (),
) -> None:
    """`titles` are more names that mark a header."""
    sample = list(islice(filter(str.strip, read()), SAMPLE))
    if not sample:
        raise DataError(f"{table.name} is empty.")
    if reading.text_column == (WHOLE_LINE,):
        table.format, table.names = "plain text", [WHOLE_LINE]
        table.rows = ((number, {WHOLE_LINE: line}) for number, line in _numbered(read(), reading))
        return None
    if is_json(sample, suffix):
        return _read_json(table, read, sample)
    if sum(bool(_FASTTEXT.search(line)) for line in sample) > len(sample) / 2 and suffix != ".csv":
        table.format, table.names = "fastText lines", ["1", "2"]
        table.rows = ((number, _fasttext(line)) for number, line in _numbered(read(), reading))
        return None

    said = [*reading.text_column, reading.pair_column, reading.label_column]
    learnt = [*trained.text, trained.pair, trained.label, *trained.choices, *trained.flags] if trained else []
    expected = {name_key(name) for name in (*said, *learnt, *titles) if name and not name.isdecimal()}
    columns_wanted = labelled or any(name not in (None, "1") for name in said)
    if suffix in (".csv", ".tsv"):
        alone = not labelled and (
            names_text(title := sample[0].strip('" \r\n')) or name_key(title) in expected
        )
        among = "\t" if suffix == ".tsv" and not labelled else "\t" + IN_PROSE
        delimiter = None if alone else find_delimiter(sample, expected, among, 0.5, columns_wanted)
        had_no_header = trained is not None and (trained.label or "").isdecimal()
        if not (delimiter or alone) and had_no_header and find_delimiter(sample, expected, among, 0.9, True):
            table.warnings.append(_kept_whole(table, "--label-column with its number"))
    elif not (delimiter := find_delimiter(sample, expected, "\t", 0.6, columns_wanted)):
        label = _leading_label(sample, labelled)
        if label is None and columns_wanted:
            delimiter = find_delimiter(sample, expected, IN_PROSE, 0.9, columns_wanted)
        if not delimiter:
            label = _label_to_split(table, label, reading, trained, labelled)
            return _read_lines(table, _numbered(read(), reading), label)
    table.delimiter = delimiter
    table.format = "TSV" if delimiter == "\t" or (not delimiter and suffix == ".tsv") else "CSV"
    table.names, table.has_header, table.rows = read_delimited(
        read, table.name, delimiter or ONE_COLUMN, reading.header, expected, table.warnings
    )
    return None


def _numbered(text: Iterator[str], reading: Reading) -> Iterator[tuple[int, str]]:
    return islice(enumerate((line.rstrip("\r\n") for line in text), 1), int(bool(reading.header)), None)


def _fasttext(line: str) -> dict[str, object]:
    labels = _FASTTEXT.findall(line)
    return {"1": labels if len(labels) > 1 else "".join(labels), "2": _FASTTEXT.sub("", line)}


def _leading_label(sample: list[str], labelled: bool) -> str | None:
    """A pattern for the label, if the lines could be `label text`. Sentences often share a first word too."""
    firsts = Counter(line.split()[0] for line in sample if len(line.split(maxsplit=1)) > 1)
    few = len(firsts) <= (len(sample) / 2 if labelled else min(max(len(sample) / 5, 2), len(sample) - 1))
    numbers = sum(count for word, count in firsts.items() if NUMBER.fullmatch(word) and word[-1].isdigit())
    if numbers >= 0.8 * len(sample) and (few or (labelled and len(sample) < 10)):
        return _FIRST_NUMBER
    repeated = sum(count for word, count in firsts.items() if count > 1 and not word.istitle())
    if few and len(firsts) > 1 and repeated >= 0.98 * len(sample):
        return None if any(mark in word for word in firsts for mark in IN_PROSE) else _FIRST_WORD
    return None


def _label_to_split(
    table: Table, label: str | None, reading: Reading, trained: Columns | None, labelled: bool
) -> str | None:
    """A text to predict keeps its first word, unless a flag or the training file's layout says otherwise."""
    if reading.label_column == "1" or reading.text_column == ("2",):
        return label or _FIRST_WORD
    like_training = trained is not None and (trained.label, trained.text) == ("1", ("2",))
    if label and not labelled and not like_training:
        if label == _FIRST_NUMBER:
            table.warnings.append(_kept_whole(table, "--label-column 1"))
        return None
    if label == _FIRST_WORD or (label and not labelled):
        remedy = "" if labelled else f" To keep it in the text, pass --text-column {WHOLE_LINE}."
        table.warnings.append(f"{table.name}: the first word of each line is taken for its label.{remedy}")
    return label


def _kept_whole(table: Table, flag: str) -> str:
    return f"{table.name}: each whole line is taken for a text. If a part of it is a label, pass {flag}."


def _read_lines(table: Table, numbered: Iterator[tuple[int, str]], label: str | None) -> None:
    if label is None:
        table.format, table.names = "plain text", ["1"]
        table.rows = ((number, {"1": line}) for number, line in numbered)
        return
    table.format, table.names = "'label text' lines", ["1", "2"]
    pattern = re.compile(rf"\s*({label})(?:\s+|$)")
    table.rows = (
        (
            number,
            {"1": found[1], "2": line[found.end() :]}
            if (found := pattern.match(line))
            else {"1": "", "2": line},
        )
        for number, line in numbered
    )


def _read_json(table: Table, read: Lines, sample: list[str]) -> None:
    def parse(text: str, line: int) -> Any:
        try:
            return _parse(text.rstrip())
        except json.JSONDecodeError as error:
            raise DataError(
                f"{table.place(line + error.lineno - 1)}: this is not valid JSON ({error.msg}: column "
                f"{error.colno}). {_JSON_REMEDY}"
            ) from None
        except RecursionError:
            raise DataError(f"{table.place(line)}: this JSON is nested too deeply to be rows.") from None

    first = sample[0].strip()
    if first == "{":
        raise DataError(f"{table.name} is a JSON object over many lines. {_JSON_REMEDY}")
    if first.startswith("[") and (len(sample) == 1 or not first.endswith("]")):
        values = parse("".join(line.rstrip("\r\n") + "\n" for line in read()), 1)
        table.format, table.unit = "JSON", "item"
        _read_objects(table, enumerate(values, 1))
    else:
        table.format = "JSON Lines"
        _read_objects(table, ((n, parse(line, n)) for n, line in enumerate(read(), 1) if line.strip()))
        if len(sample) == 1 and (keys := _wrapping_keys(table.peek()[0])):
            raise DataError(
                f"{table.name} is one JSON object, with its data nested under '{keys[0]}'. {_JSON_REMEDY}"
            )


def _wrapping_keys(cells: dict[str, object]) -> list[str]:
    """The keys that hold a whole table or column, in an object that has no text of its own."""
    if cells.keys() & _ROW_KEYS or any(
        names_text(key) and isinstance(cell, str) for key, cell in cells.items()
    ):
        return []
    return [key for key, cell in cells.items() if not isinstance(cell, str)]


def in_memory(source: Any) -> Iterable[object]:
    if hasattr(source, "columns") and hasattr(source, "itertuples"):
        if len(set(source.columns)) < len(source.columns):
            raise DataError("Two columns of the data have the same name. Rename one.")
        rows = source.astype(object).where(source.notna(), None).itertuples(index=False, name=None)
        return (dict(zip(source.columns, row, strict=True)) for row in rows)
    if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
        raise DataError(f"Data is a path, a list of dicts or a DataFrame, not {type(source).__name__}.")
    return source


def _read_objects(table: Table, values: Iterable[tuple[int, object]]) -> None:
    table.rows = (as_row(table, number, value) for number, value in values)
    table.names = list(dict.fromkeys(chain.from_iterable(table.peek())))
    table.has_header = not all(name.isdecimal() for name in table.names)


def as_row(table: Table, number: int, value: object) -> Row:
    if isinstance(value, Input):
        rest = {"choices": value.choices} if value.choices else {"text_pair": value.pair}
        value = {"tokens": value.tokens} if value.tokens else {"text": value.text, **rest}
    elif isinstance(value, str):
        value = {"text": value}
    elif isinstance(value, list | tuple):
        value = dict(enumerate(value, 1))
    if not isinstance(value, Mapping):
        raise DataError(f"{table.place(number)}: a row is an object or a string, not {value!r:.60}.")
    return number, {str(key).strip(): _cell(cell) for key, cell in value.items()}


def _cell(value: Any) -> object:
    if hasattr(value, "tolist"):  # NumPy
        value = value.tolist()
    if isinstance(value, str | Mapping):
        return value
    if isinstance(value, list | tuple | set):
        return list(value)
    if value is None or (isinstance(value, float) and value != value):
        return ""
    # pandas turns a column of whole numbers into floats when one is missing.
    kind = JsonNumber if isinstance(value, int | float) else str
    return kind(int(value) if isinstance(value, float) and value.is_integer() else value)
