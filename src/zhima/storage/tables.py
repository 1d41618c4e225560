"""Records as a file of any format. A cell keeps its type, and a text is never taken for a formula."""

import csv
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime, time
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from zhima.storage.cells import as_json, as_text, json_line
from zhima.storage.permissions import Audience
from zhima.storage.xlsx import Menu, Sheet, write_workbook

Records = Callable[[], Iterator[Mapping[str, Any]]]  # each call starts again from the top
Rows = Callable[[], Iterator[list[Any]]]

SUFFIXES = ".csv", ".tsv", ".xlsx", ".parquet", ".npy"
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
# An Excel that splits on semicolons does not see our quotes, so these start a cell in the middle of ours.
_INNER_FORMULA = re.compile(r'[;\r\n](?=(?:"|[^\S\r\n])*+[=+\-@＝＋－＠])')
_GUARD = re.compile(r"""(?:\A|(?<=[;\r\n]))'(?=[\t\r]|["\s]*[=+\-@＝＋－＠])""")
_NEGATIVE = re.compile(r"-[.,]?\d+([.,]\d+)*([eE][-+]?\d+)?%?", re.ASCII)


def write_table(
    path: Path, suffix: str, keys: Sequence[str], records: Records, menu: Menu | None = None
) -> None:
    """Write records in the format of `suffix`. `keys` are a result's, and follow the user's columns."""
    if suffix == ".npy":
        return _write_vectors(path, records)
    if suffix == ".jsonl":
        with path.open("w", encoding="utf-8", newline="\n") as file:
            return file.writelines(json_line(as_json(dict(record))) for record in records())
    names, rows = as_rows(keys, records)
    if suffix == ".parquet":
        from zhima.storage.parquet import write_parquet

        return write_parquet(path, names, keys, rows, as_text)
    if suffix == ".xlsx":
        return write_workbook(path, [Sheet(None, names, rows(), menu)])
    return _write_delimited(path, "\t" if suffix == ".tsv" else ",", chain([names], rows()))


def as_rows(keys: Sequence[str], records: Records) -> tuple[list[str], Rows]:
    """Find the records' columns, with the `keys` last, and give their cells in that order."""
    kinds: dict[str, set[type]] = defaultdict(set)
    for record in records():
        for name, cell in record.items():
            kinds[name].update(() if cell in (None, "") else [type(cell)])
    names = [*(x for x in kinds if x not in keys), *(x for x in keys if x in kinds)]

    def rows() -> Iterator[list[Any]]:
        return ([_as_column_type(record.get(name), kinds[name]) for name in names] for record in records())

    return names, rows


def _as_column_type(cell: object, kinds: set[type]) -> object:
    """Convert a cell to the type of the rest of its column.

    A workbook gives a blank among numbers as an empty text, and a time at midnight as a date.
    """
    if cell == "" and kinds and str not in kinds:
        return None
    return datetime.combine(cell, time()) if type(cell) is date and datetime in kinds else cell


def _write_vectors(path: Path, records: Records) -> None:
    """Write the embeddings as a .npy matrix. A failed row is NaN, so that the others keep their places."""
    count, width = 0, 0
    for record in records():
        count, width = count + 1, max(width, len(record.get("embedding", ())))
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (count, width)}
        np.lib.format.write_array_header_1_0(file, header)
        for record in records():
            file.write(np.array(record.get("embedding", [math.nan] * width), "<f4").tobytes())


def _write_delimited(path: Path, delimiter: str, rows: Iterator[Sequence[object]]) -> None:
    # Without the byte-order mark, Excel reads UTF-8 as the system's code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        plain, quoting = csv.writer(file, delimiter=delimiter), csv.writer(file, quoting=csv.QUOTE_ALL)
        for row in rows:
            cells = [_escape_formula(as_text(cell), delimiter) for cell in row]
            # With decimal commas, the cells -1 and 5+1 would read as the one formula -1,5+1.
            (quoting if delimiter == "," and cells[0].startswith("-") else plain).writerow(cells)


def _escape_formula(cell: str, delimiter: str) -> str:
    """Escape a cell that a spreadsheet would run as a formula.

    A negative number is left alone: it is no formula, and other programs must still read it.
    """
    if delimiter == ",":
        cell = _INNER_FORMULA.sub(r"\g<0>'", cell)
    return f"'{cell}" if _FORMULA.match(cell) and not _NEGATIVE.fullmatch(cell) else cell


def unescape_formulas(text: str) -> str:
    """Remove the quotes that keep Excel from taking a text in a CSV or TSV file for a formula."""
    return _GUARD.sub("", text) if "'" in text else text


@contextmanager
def replacing(path: Path, audience: Audience) -> Iterator[Path]:
    """Give a file to write, which only the `audience` can read, and which becomes `path` once it is whole."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        audience.create(partial)
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
