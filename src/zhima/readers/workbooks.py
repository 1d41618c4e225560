"""Reading a workbook: finding the sheet that holds the table, and its records."""

import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import starmap
from typing import IO, TYPE_CHECKING, Any
from xml.etree.ElementTree import iterparse

from zhima.console import listed
from zhima.errors import DataError, NotText, ZhimaError
from zhima.readers.cluster_sheets import ClusterSheets, find_cluster_sheets, title_key
from zhima.readers.delimited import CsvRecord
from zhima.readers.limits import MOST_CELLS, check_unpacked
from zhima.readers.table import Table

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

MARKS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0\xa1\xb1"  # xlsx and ods; xls, and any that has a password
Range = tuple[tuple[int, int], tuple[int, int]]  # the row and column of its first cell, and of its last
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_NOTE_ROWS = 10
_REFERENCE = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]{0,7})(\d{1,10})["']""")
_BLANK = re.compile(rb"<(?:c|row) [^<>]*/>")  # has only a format, which costs nothing


def sheet_records(table: Table, stream: IO[bytes]) -> Iterator[CsvRecord]:
    with _opened(table, stream) as book:
        names = {str(i): name for i, name in enumerate(book.names, 1)}
        names |= {title_key(name): name for name in book.names}
        found = names.get(title_key(table.reading.sheet or ""))
        clustered = book.cluster_sheets()
        if clustered and found in (None, clustered.rows):
            # zhima wrote this header, whatever the flags say of the file that the rows came from.
            found, table.is_clustered = clustered.rows, True
            table.reading = table.reading.model_copy(update={"header": True})
        elif found is None:
            shown = map(book.sheet, book.visible)
            found = _only_table(table, {x.name: (x.height, x.width) for x in shown if x.height})
        return book.records(found)


def group_records(table: Table, stream: IO[bytes]) -> list[CsvRecord]:
    """Read the sheet of groups in a workbook of `zhima cluster`. Any other workbook gives nothing."""
    with _opened(table, stream) as book:
        clustered = book.cluster_sheets()
        return list(book.records(clustered.groups)) if clustered else []


class _Book:
    """An open workbook, which is the source of the `table`."""

    def __init__(self, table: Table, stream: IO[bytes]) -> None:
        from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

        stream.seek(0)
        self.table, self.stream, self.book = table, stream, CalamineWorkbook.from_filelike(stream)
        sheets = [x for x in self.book.sheets_metadata if x.typ == SheetTypeEnum.WorkSheet]
        self.names = [x.name for x in sheets]
        self.visible = [x.name for x in sheets if x.visible == SheetVisibleEnum.Visible]

    def sheet(self, name: str, merged: bool = False) -> "CalamineSheet":
        return self.book.get_sheet_by_name(name, load_merged_cells=merged)  # Calamine warns unless it is told

    def cluster_sheets(self) -> ClusterSheets | None:
        if len(self.names) < 2:
            return None
        tops = {name: self.sheet(name).to_python(nrows=_NOTE_ROWS) for name in self.names}
        return find_cluster_sheets(self.table.name, tops)

    def records(self, name: str) -> Iterator[CsvRecord]:
        is_ods = zipfile.is_zipfile(self.stream) and "content.xml" in zipfile.ZipFile(self.stream).namelist()
        sheet = self.sheet(name, merged=not is_ods)
        rows = sheet.to_python(skip_empty_area=False)
        _fill_down(rows, _merged_in_ods(self.stream, name) if is_ods else sheet.merged_cell_ranges)
        self.table.format = f"sheet '{name}'"
        return starmap(_record, enumerate(rows, 1))


@contextmanager
def _opened(table: Table, stream: IO[bytes]) -> Iterator[_Book]:
    try:
        if zipfile.is_zipfile(stream):
            _check_size(stream, table.name)
        yield _Book(table, stream)
    except (ZhimaError, MemoryError, KeyboardInterrupt, SystemExit, Warning, ModuleNotFoundError):
        raise
    except BaseException as error:  # a damaged file can make Calamine panic, which is no Exception
        remedy = "If it is one, save it again with no password. If it is an archive, unpack it."
        raise NotText(f"it cannot be read as a workbook ({error!s:.100}). {remedy}", table.name) from None


def _record(number: int, row: list[Any]) -> CsvRecord:
    """Convert a sheet's row to a record. Whole numbers become ints, as a workbook stores all as floats."""
    values = [int(x) if isinstance(x, float) and x.is_integer() and abs(x) < 1e16 else x for x in row]
    return CsvRecord(number, list(map(_shown, values)), values)


def _fill_down(rows: list[list[Any]], merged: Iterable[Range]) -> None:
    """Copy a vertically merged cell into each of its rows. The file has it only in the first."""
    for (top, column), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            if column < len(row) and row[column] == "" and any(cell != "" for cell in row):
                row[column] = rows[top][column]


def _merged_in_ods(stream: IO[bytes], sheet: str) -> Iterator[Range]:
    """Yield the vertically merged ranges of an OpenDocument sheet, which Calamine does not give."""
    name, row, column = None, 0, 0
    with zipfile.ZipFile(stream).open("content.xml") as xml:
        for event, element in iterparse(xml, ("start", "end")):
            tag = element.tag.removeprefix(_ODS)
            if event == "start" and tag == "table":
                name, row = element.get(f"{_ODS}name"), 0
            elif event == "end" and tag in ("table-cell", "covered-table-cell"):
                if name == sheet and (height := int(element.get(f"{_ODS}number-rows-spanned", 1))) > 1:
                    yield (row, column), (row + height - 1, column)
                column += int(element.get(f"{_ODS}number-columns-repeated", 1))
            elif event == "end" and tag == "table-row":
                row, column = row + int(element.get(f"{_ODS}number-rows-repeated", 1)), 0
                element.clear()


def _only_table(table: Table, filled: dict[str, tuple[int, int]]) -> str:
    """Choose the one sheet that holds a table.

    `filled` has each sheet's height and width. A few lines in one column, beside a table, are notes.
    """
    if not filled:
        raise NotText("it is empty.", table.name)
    tables = [x for x, (height, width) in filled.items() if width > 1 or height > _NOTE_ROWS] or list(filled)
    wanted = table.reading.sheet
    if len(tables) > 1 or (wanted and len(filled) > 1):
        problem = f"has no sheet '{wanted}'" if wanted else "has several sheets"
        raise table.error(f"it {problem}. Give --sheet one of {listed(map(repr, filled), 20)}.")
    if wanted:  # one flag serves the training file and the dev file
        table.warn(f"it has no sheet '{wanted}', so its only one, '{tables[0]}', is read.")
    elif len(filled) > 1:
        table.warn(f"the sheet '{tables[0]}' is read, and the others are taken for notes. See --sheet.")
    return tables[0]


def _check_size(stream: IO[bytes], name: str) -> None:
    """Refuse a workbook that is too large to load.

    Calamine holds the whole rectangle, and ends the process if one far cell makes that too large.
    """
    archive = zipfile.ZipFile(stream)
    check_unpacked(name, stream.seek(0, os.SEEK_END), sum(x.file_size for x in archive.infolist()))
    for part in (x for x in archive.namelist() if re.search(r"worksheets/[^/]*\.xml$", x)):
        width, height = 1, 1
        with archive.open(part) as xml:
            block = b""
            while more := xml.read(1 << 20):
                block = block[-32:] + more
                for column, row in _REFERENCE.findall(_BLANK.sub(b"", block)):
                    width, height = max(width, _column_number(column)), max(height, int(row))
        if width * height > MOST_CELLS:
            raise DataError(
                f"a sheet reaches row {height:,} and column {width:,}, and the limit is "
                f"{MOST_CELLS:,} cells. Clear what lies outside the table, or save it as CSV.",
                name,
            )


def _column_number(letters: bytes) -> int:
    return sum((x & 31) * 26**place for place, x in enumerate(reversed(letters)))


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    return f"{value:.15g}" if isinstance(value, float) else str(value)
