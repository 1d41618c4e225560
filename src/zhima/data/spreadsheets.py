"""Records as CSV or xlsx, in which a text is never taken for a formula."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from zhima.console import warn

SUFFIXES = ".csv", ".tsv", ".xlsx"
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NEGATIVE = re.compile(r"-[.,]?\d+([.,]\d+)*([eE][-+]?\d+)?%?", re.ASCII)
_SHEET_ROWS, _CELL_CHARACTERS = 1_048_576, 32_767


def write_table(path: Path, suffix: str, names: Sequence[str], records: Iterable[Mapping[str, Any]]) -> None:
    rows = ([_flat(record.get(name)) for name in names] for record in records)
    if suffix == ".xlsx":
        return _write_workbook(path, names, rows)
    # Without the byte-order mark, Excel reads UTF-8 as the system's code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter="\t" if suffix == ".tsv" else ",")
        return writer.writerows(map(_inert, row) for row in chain([names], rows))


def _flat(value: object) -> object:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def _inert(cell: object) -> object:
    """A negative number is left alone: it is no formula, and other programs must still read it."""
    formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NEGATIVE.fullmatch(cell)
    return f"'{cell}" if formula else cell


def _write_workbook(path: Path, names: Sequence[str], rows: Iterator[Sequence[object]]) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    book, cut = Workbook(path, {"constant_memory": True, "use_zip64": True, "nan_inf_to_errors": True}), 0
    for first in rows:  # a full sheet goes on in the next
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        for i, row in enumerate(chain([names, first], islice(rows, _SHEET_ROWS - 2))):
            for j, cell in enumerate(row):
                if isinstance(cell, int) and abs(cell) >= 1e15:  # Excel keeps 15 digits
                    cell = str(cell)
                if not isinstance(cell, str):
                    sheet.write(i, j, cell)
                    continue
                cut, cell = cut + (len(cell) > _CELL_CHARACTERS), cell[:_CELL_CHARACTERS]
                if cell.startswith("<r>"):  # XlsxWriter would put such a string into its XML as it is
                    sheet.write_rich_string(i, j, cell[0], cell[1], cell[2:])
                elif cell:
                    sheet.write_string(i, j, cell)
    try:
        book.close()
    except FileCreateError as error:
        raise error.args[0] from None
    if cut:
        warn(
            f"{cut:,} cells are cut to Excel's {_CELL_CHARACTERS:,} characters. JSON Lines and CSV keep all."
        )
