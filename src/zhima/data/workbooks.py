"""The sheet of a workbook that holds the table."""

import csv
import io
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any

from zhima.console import listed, warn
from zhima.data.limits import MOST_CELLS, check_unpacked
from zhima.errors import DataError, NotText, ZhimaError

MARKS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0\xa1\xb1"  # xlsx and ods; xls, and any that has a password
_NOTE_ROWS = 10
_REFERENCE = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]{0,7})(\d{1,10})["']""")
_BLANK = re.compile(rb"<(?:c|row) [^<>]*/>")  # has only a format, which costs nothing


@dataclass(frozen=True)
class Sheet:
    name: str
    rows: list[list[Any]]  # from A1, all of one width

    def values(self, number: int) -> list[object]:
        """Of a row, from 1. A workbook stores every number as a float."""
        return [
            int(x) if isinstance(x, float) and x.is_integer() and abs(x) < 1e16 else x
            for x in self.rows[number - 1]
        ]

    def as_csv(self) -> Iterator[bytes]:
        rows = (map(_shown, self.values(i + 1)) for i in range(len(self.rows)))
        while part := list(islice(rows, 256)):
            csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(part)
            yield text.getvalue().encode()


def read_sheet(stream: IO[bytes], name: str, wanted: str | None) -> Sheet:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with _explained(name):
        if zipfile.is_zipfile(stream):
            _check_size(stream, name)
        stream.seek(0)
        book = CalamineWorkbook.from_filelike(stream)
        sheets = [x for x in book.sheets_metadata if x.typ == SheetTypeEnum.WorkSheet]
        found = _named([x.name for x in sheets], wanted) if wanted else None
        if found is None:
            shown = (x.name for x in sheets if x.visible == SheetVisibleEnum.Visible)
            filled = {x.name: (x.height, x.width) for x in map(book.get_sheet_by_name, shown) if x.height}
            found = _only_table(filled, name, wanted)
        return Sheet(found, book.get_sheet_by_name(found).to_python(skip_empty_area=False))


def _named(names: list[str], wanted: str) -> str | None:
    alike = (x for x in names if x.strip().casefold() == wanted.strip().casefold())
    return next(alike, {str(i): x for i, x in enumerate(names, 1)}.get(wanted))


def _only_table(filled: dict[str, tuple[int, int]], name: str, wanted: str | None) -> str:
    """`filled` has each sheet's height and width. A few lines in one column, beside a table, are notes."""
    if not filled:
        raise NotText(f"{name} is empty.")
    tables = [x for x, (height, width) in filled.items() if width > 1 or height > _NOTE_ROWS] or list(filled)
    if len(tables) > 1 or (wanted and len(filled) > 1):
        problem = f"has no sheet '{wanted}'" if wanted else "has several sheets"
        raise DataError(f"{name} {problem}. Give --sheet one of {listed(map(repr, filled), 20)}.")
    if wanted:  # one flag serves the training file and the dev file
        warn(f"{name} has no sheet '{wanted}', so its only one, '{tables[0]}', is read.")
    elif len(filled) > 1:
        warn(f"{name}: the sheet '{tables[0]}' is read, and the others are taken for notes. See --sheet.")
    return tables[0]


def _check_size(stream: IO[bytes], name: str) -> None:
    """Calamine holds the whole rectangle, and ends the process if one far cell makes that too large."""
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
                f"A sheet of {name} reaches row {height:,} and column {width:,}, and the limit is "
                f"{MOST_CELLS:,} cells. Clear what lies outside the table, or save it as CSV."
            )


def _column_number(letters: bytes) -> int:
    return sum((x & 31) * 26**place for place, x in enumerate(reversed(letters)))


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (ZhimaError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a damaged file can make Calamine panic, which is no Exception
        raise NotText(
            f"{name} cannot be read as a workbook ({error!s:.100}). If it is one, save it again with no "
            "password. If it is an archive, unpack it."
        ) from None


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    return f"{value:.15g}" if isinstance(value, float) else str(value)
