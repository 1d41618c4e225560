"""Workbooks for people to read: fitted columns under a frozen header with a filter. No text is a formula."""

import math
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import east_asian_width

from zhima.console import warn
from zhima.storage.cells import as_text

Menu = tuple[str, Sequence[str]]  # a column of labels, and what its drop-down offers

SHEET_ROWS, _CELL_UNITS, _DIGITS, _FIRST_YEAR = 1_048_576, 32_767, 15, 1900  # Excel's limits
# Widths are in Latin characters. A longer text is wrapped, and JSON, which is for programs, is clipped.
_TEXT_WIDTH, _JSON_WIDTH, _LABEL_WIDTH, _NUMBER_WIDTH = 60, 14, 18, 11
_FILTER_BUTTON, _MARGIN = 2, 2
_MOST_LINES, _LINE_HEIGHT = 10, 15  # in points
_HEADER = {"bold": True, "bg_color": "#EEEEEE", "bottom": 1}
_TEXT_FORMAT = "@"  # in any other cell, Excel turns a typed 01 into 1


class Percent(float):
    """A share, which a workbook shows as a percentage."""


class Sheet(NamedTuple):
    name: str | None
    titles: Sequence[str]
    rows: Iterable[Sequence[object]]
    menu: Menu | None = None


def write_workbook(path: Path, sheets: Iterable[Sheet]) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    options = dict.fromkeys(("constant_memory", "use_zip64", "nan_inf_to_errors", "remove_timezone"), True)
    writer = _Writer(Workbook(path, options))
    for sheet in sheets:
        writer.add(sheet)
    try:
        writer.book.close()
    except FileCreateError as error:
        raise error.args[0] from None
    if cut := writer.cut_cells:
        warn(f"{cut:,} cells are cut to Excel's {_CELL_UNITS:,} characters. The other formats keep all.")


class _Writer:
    def __init__(self, book: Any) -> None:
        self.book, self.cut_cells = book, 0
        self._styles: dict[tuple[str, bool], Any] = {}

    def add(self, sheet: Sheet) -> None:
        """Write a sheet. Rows past Excel's limit go on in another worksheet."""
        rows, pages = iter(sheet.rows), list[Any]()
        for first in rows:
            pages.append(self.book.add_worksheet(None if pages else sheet.name))
            self._fill(pages[-1], sheet, chain([first], islice(rows, SHEET_ROWS - 2)))
        if sheet.menu and sheet.menu[1] and pages:
            self._add_menu(pages[0], sheet.titles.index(sheet.menu[0]), sheet.menu[1])

    def _fill(self, page: Any, sheet: Sheet, rows: Iterable[Sequence[object]]) -> None:
        header, forms = self.book.add_format(_HEADER), ["General"] * len(sheet.titles)
        widths = [_width(title) + _FILTER_BUTTON for title in sheet.titles]
        if sheet.menu:
            labels = sheet.titles.index(sheet.menu[0])
            forms[labels] = _TEXT_FORMAT
            widths[labels] = max(widths[labels], _LABEL_WIDTH, *map(_width, sheet.menu[1]))
        for j, title in enumerate(sheet.titles):
            self._write_text(page, 0, j, title, header)
        last = 0
        for last, row in enumerate(rows, 1):
            for j, cell in enumerate(row):
                width, lines = self._write_cell(page, last, j, cell, forms[j])
                widths[j] = max(widths[j], width)
                if lines > _MOST_LINES:  # other rows fit their text when the file is opened
                    page.set_row(last, _MOST_LINES * _LINE_HEIGHT)
        for j, (width, form) in enumerate(zip(widths, forms, strict=True)):
            page.set_column(j, j, min(width, _TEXT_WIDTH) + _MARGIN, self._style(form))
        page.freeze_panes(1, 0)
        page.autofilter(0, 0, last, len(widths) - 1)

    def _write_cell(self, page: Any, i: int, j: int, cell: object, form: str) -> tuple[int, int]:
        """Write one cell. Returns the width and the number of lines that it takes."""
        if time_format := _time_format(cell):
            page.write_datetime(i, j, cell, self._style(time_format))
            return len(time_format), 1
        if isinstance(cell, Percent):
            page.write_number(i, j, float(cell), self._style("0.0%"))
            return len("100.0%"), 1
        if _is_exact_number(cell):
            page.write(i, j, cell, self._style(form))
            return min(len(str(cell)), _NUMBER_WIDTH), 1
        if not (text := as_text(cell)):
            return 0, 1
        if isinstance(cell, list | dict) or text.startswith(('{"', '[{"')):
            self._write_text(page, i, j, text, self._style(form))
            return min(len(text), _JSON_WIDTH), 1
        widths = list(map(_width, text[: 2 * _MOST_LINES * _TEXT_WIDTH].split("\n")))
        lines = sum(math.ceil(max(width, 1) / _TEXT_WIDTH) for width in widths)
        self._write_text(page, i, j, text, self._style(form, wrapped=lines > 1))
        return max(widths), lines

    def _write_text(self, page: Any, i: int, j: int, whole: str, style: Any) -> None:
        text = whole.encode("utf-16-le")[: 2 * _CELL_UNITS].decode("utf-16-le", "ignore")
        self.cut_cells += text != whole
        if text.startswith("<r>"):  # XlsxWriter would put such a string into its XML as it is
            page.write_rich_string(i, j, text[0], text[1], text[2:], style)
        else:
            page.write_string(i, j, text, style)

    def _style(self, form: str, wrapped: bool = False) -> Any:
        if (form, wrapped) not in self._styles:
            style = {"num_format": form, "text_wrap": wrapped, "valign": "top"}
            self._styles[form, wrapped] = self.book.add_format(style)
        return self._styles[form, wrapped]

    def _add_menu(self, page: Any, column: int, choices: Sequence[str]) -> None:
        """Add a drop-down of labels to a column, where other values can still be typed.

        The labels are on a hidden sheet, since a list in the rule itself may have only 255 characters.
        """
        rule = {"validate": "list", "source": f"=labels!$A$1:$A${len(choices)}", "show_error": False}
        page.data_validation(1, column, SHEET_ROWS - 1, column, rule)
        hidden = self.book.add_worksheet("labels")
        hidden.hide()
        for i, choice in enumerate(choices):
            self._write_text(hidden, i, 0, choice, self._style(_TEXT_FORMAT))


def _width(line: str) -> int:
    """Return a line's display width. A Chinese character takes the room of two Latin ones."""
    return len(line) if line.isascii() else sum(1 + (east_asian_width(c) in "WF") for c in line)


def _is_exact_number(cell: object) -> bool:
    if isinstance(cell, Decimal):
        return Decimal(f"{cell:.{_DIGITS}g}") == cell
    return isinstance(cell, float) or (isinstance(cell, int) and abs(cell) < 10**_DIGITS)


def _time_format(cell: object) -> str | None:
    """Return Excel's format for a date, time or duration, or None if it cannot be stored as one.

    Excel has no time zones, so a time is stored as its own clock showed it, and the format says which.
    """
    if isinstance(cell, date) and cell.year < _FIRST_YEAR:
        return None
    if isinstance(cell, datetime):
        return "yyyy-mm-dd hh:mm:ss" + (f' "{cell:%z}"' if cell.tzinfo else "")
    if isinstance(cell, timedelta):
        return "[h]:mm:ss" if cell.days >= 0 else None
    return "yyyy-mm-dd" if isinstance(cell, date) else "hh:mm:ss" if isinstance(cell, time) else None
