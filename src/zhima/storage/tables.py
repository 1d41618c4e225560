"""Records as CSV, xlsx, Parquet or NumPy. A cell keeps its type, and a text is never taken for a formula."""

import csv
import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from zhima.console import warn

Records = Callable[[], Iterator[Mapping[str, Any]]]  # each call starts again from the top
Menu = tuple[str, Sequence[str]]  # a column of labels, and what its drop-down offers in a workbook

SUFFIXES = ".csv", ".tsv", ".xlsx", ".parquet", ".npy"
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
# An Excel that splits on semicolons does not see our quotes, so these start a cell in the middle of ours.
_INNER_FORMULA = re.compile(r'[;\r\n](?=(?:"|[^\S\r\n])*+[=+\-@＝＋－＠])')
_GUARD = re.compile(r"""(?:\A|(?<=[;\r\n]))'(?=[\t\r]|["\s]*[=+\-@＝＋－＠])""")
_NEGATIVE = re.compile(r"-[.,]?\d+([.,]\d+)*([eE][-+]?\d+)?%?", re.ASCII)
_SHEET_ROWS, _CELL_UNITS, _DIGITS, _FIRST_YEAR = 1_048_576, 32_767, 15, 1900  # Excel's limits


def write_table(
    path: Path, suffix: str, keys: Sequence[str], records: Records, menu: Menu | None = None
) -> None:
    """`keys` are those of a result, which follow the user's columns."""
    if suffix == ".npy":
        return _write_vectors(path, records)
    kinds: dict[str, set[type]] = defaultdict(set)
    for record in records():
        for name, cell in record.items():
            kinds[name].update(() if cell in (None, "") else [type(cell)])
    names = [*(x for x in kinds if x not in keys), *(x for x in keys if x in kinds)]

    def rows() -> Iterator[list[Any]]:
        return ([_alike(record.get(name), kinds[name]) for name in names] for record in records())

    if suffix == ".parquet":
        from zhima.storage.parquet import write_parquet

        return write_parquet(path, names, keys, rows, as_text)
    if suffix == ".xlsx":
        return _write_workbook(path, names, rows(), menu)
    return _write_delimited(path, "\t" if suffix == ".tsv" else ",", chain([names], rows()))


def as_text(cell: object) -> str:
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False, default=as_text)
    return cell.decode(errors="replace") if isinstance(cell, bytes) else "" if cell is None else str(cell)


def _alike(cell: object, kinds: set[type]) -> object:
    """A workbook gives a blank among numbers as an empty text, and a time at midnight as a date."""
    if cell == "" and kinds and str not in kinds:
        return None
    return datetime.combine(cell, time()) if type(cell) is date and datetime in kinds else cell


def _write_vectors(path: Path, records: Records) -> None:
    """A failed row is NaN, so that the others keep their places."""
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
            cells = [_inert(as_text(cell), delimiter) for cell in row]
            # With decimal commas, the cells -1 and 5+1 would read as the one formula -1,5+1.
            (quoting if delimiter == "," and cells[0].startswith("-") else plain).writerow(cells)


def _inert(cell: str, delimiter: str) -> str:
    """A negative number is left alone: it is no formula, and other programs must still read it."""
    if delimiter == ",":
        cell = _INNER_FORMULA.sub(r"\g<0>'", cell)
    return f"'{cell}" if _FORMULA.match(cell) and not _NEGATIVE.fullmatch(cell) else cell


def without_guards(text: str) -> str:
    """Remove the quotes that keep Excel from taking a text in a CSV or TSV file for a formula."""
    return _GUARD.sub("", text) if "'" in text else text


def _write_workbook(
    path: Path, names: Sequence[str], rows: Iterator[Sequence[object]], menu: Menu | None
) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    options = dict.fromkeys(("constant_memory", "use_zip64", "nan_inf_to_errors", "remove_timezone"), True)
    book, cut = Workbook(path, options), 0
    style = cache(lambda form: book.add_format({"num_format": form}))
    for first in rows:  # a full sheet goes on in the next
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        if menu:  # in a cell that is not formatted as text, Excel turns a typed 01 into 1
            sheet.set_column(column := names.index(menu[0]), column, None, style("@"))
        for i, row in enumerate(chain([names, first], islice(rows, _SHEET_ROWS - 2))):
            for j, cell in enumerate(row):
                if form := _time_format(cell):
                    sheet.write_datetime(i, j, cell, style(form))
                    sheet.set_column(j, j, len(form) + 1)  # in a narrow column, Excel shows ####
                elif _is_exact_number(cell):
                    sheet.write(i, j, cell)
                elif whole := as_text(cell):
                    text = whole.encode("utf-16-le")[: 2 * _CELL_UNITS].decode("utf-16-le", "ignore")
                    cut += text != whole
                    _write_text(sheet, i, j, text)
    if menu and menu[1] and book.worksheets():
        _add_menu(book, names.index(menu[0]), menu[1])
    try:
        book.close()
    except FileCreateError as error:
        raise error.args[0] from None
    if cut:
        warn(f"{cut:,} cells are cut to Excel's {_CELL_UNITS:,} characters. The other formats keep all.")


def _add_menu(book: Any, column: int, choices: Sequence[str]) -> None:
    """A list in the rule itself may have only 255 characters. Other values can still be typed."""
    rule = {"validate": "list", "source": f"=labels!$A$1:$A${len(choices)}", "show_error": False}
    book.worksheets()[0].data_validation(1, column, _SHEET_ROWS - 1, column, rule)
    sheet = book.add_worksheet("labels")
    sheet.hide()
    for i, choice in enumerate(choices):
        _write_text(sheet, i, 0, choice)


def _write_text(sheet: Any, i: int, j: int, text: str) -> None:
    if text.startswith("<r>"):  # XlsxWriter would put such a string into its XML as it is
        sheet.write_rich_string(i, j, text[0], text[1], text[2:])
    else:
        sheet.write_string(i, j, text)


def _is_exact_number(cell: object) -> bool:
    if isinstance(cell, Decimal):
        return Decimal(f"{cell:.{_DIGITS}g}") == cell
    return isinstance(cell, float) or (isinstance(cell, int) and abs(cell) < 10**_DIGITS)


def _time_format(cell: object) -> str | None:
    """Excel has no time zones, so a time is stored as its own clock showed it, and the format says which."""
    if isinstance(cell, date) and cell.year < _FIRST_YEAR:
        return None
    if isinstance(cell, datetime):
        return "yyyy-mm-dd hh:mm:ss" + (f' "{cell:%z}"' if cell.tzinfo else "")
    if isinstance(cell, timedelta):
        return "[h]:mm:ss" if cell.days >= 0 else None
    return "yyyy-mm-dd" if isinstance(cell, date) else "hh:mm:ss" if isinstance(cell, time) else None
