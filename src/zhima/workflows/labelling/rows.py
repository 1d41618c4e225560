"""A file's rows, labelled or not.

If the file is a sheet, zhima's columns are kept separate from the user's.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any

from zhima.readers.cells import structured
from zhima.readers.labels import code_number, label_key
from zhima.readers.sheet_columns import find_sheet_columns
from zhima.readers.table import as_cell
from zhima.storage.manifest import Columns
from zhima.tasks.reader import Labelled, Origin
from zhima.text.inputs import Input


@dataclass(eq=False, slots=True)
class FileRow:
    item: Input
    label: Any  # None if it has none
    origin: Origin
    position: int  # of its file, among those that are joined

    def added(self, name: str) -> str:
        """Return the cell in one of zhima's columns, or "" if there is none."""
        return str(as_cell(self.origin.added.get(name))).strip()

    @property
    def source_number(self) -> int | None:
        """The number of the row that this row of a sheet was made from."""
        number = label_key(self.added("row"))
        return int(number) if re.fullmatch(r"\d{1,16}", number) else None

    def is_from(self, other: "FileRow") -> bool:
        """True if this row of a sheet names the other's file, in whichever folder or system."""
        return PureWindowsPath(self.added("file")).name == PureWindowsPath(other.origin.file).name


def rows_of(part: Labelled[Any], position: int, layout: Columns, known: Collection[str]) -> list[FileRow]:
    """List a file's rows. `layout` is that of the sheets to be written, and `known` are the run's labels."""
    labelled = zip(part.inputs, part.labels, part.places, strict=True)
    unlabelled = zip(part.unlabelled, part.unlabelled_places, strict=True)
    rows = [FileRow(item, label, origin, position) for item, label, origin in labelled]
    rows += [FileRow(item, None, origin, position) for item, origin in unlabelled]

    titles = find_sheet_columns(rows[0].origin.cells or ()) if rows else {}
    if titles and not _is_sheet([_separate_added_columns(row, titles, ()) for row in rows], known):
        titles = {}
    # A sheet has one column for the text and one for the label, whatever each file calls them.
    renamed = _titles(part.columns) - _titles(layout)
    return [_separate_added_columns(row, titles, renamed) for row in rows] if titles or renamed else rows


def _titles(columns: Columns) -> set[str]:
    return {title for title in (*columns.text, columns.pair, columns.label, *columns.flags) if title}


def _separate_added_columns(row: FileRow, titles: dict[str, str], dropped: Collection[str]) -> FileRow:
    """Move zhima's columns from the row's `cells` to its `added`, and remove the `dropped` columns."""
    if not (cells := row.origin.cells):
        return row
    if titles and as_cell(cells.get(titles["row"])) == "":
        # An earlier zhima wrote `_row` and `_guess` only in the rows that came from another sheet.
        titles = find_sheet_columns(x for x in cells if x not in (titles["row"], titles["guess"])) or titles
    origin = row.origin._replace(
        cells={x: cell for x, cell in cells.items() if x not in dropped and x not in titles.values()},
        added={name: cells.get(title) for name, title in titles.items()},
    )
    return FileRow(row.item, row.label, origin, row.position)


def _is_sheet(rows: list[FileRow], known: Collection[str]) -> bool:
    """True if `row` and `guess` hold row numbers and labels, and so are zhima's and not the user's."""
    if "label_was" in rows[0].origin.added:
        return True
    numbers = [row.source_number for row in rows if row.added("row")]  # the user may have added some rows
    if 2 * numbers.count(None) >= len(numbers):
        return False
    guesses = set[str]().union(*(label_names(row.added("guess")) for row in rows))
    guesses |= {guess.partition(":")[0] for guess in guesses}  # an entity is shown as "city: Oslo"
    return not (guesses and known) or bool(guesses & label_names(tuple(known)))


def label_names(label: object) -> frozenset[str]:
    """Reduce a label, several, or a cell that shows them to a form that can be compared."""
    value = structured(label)
    names = (x for name in (value if isinstance(value, list) else [value]) for x in str(name).split(","))
    return frozenset(code_number(name) or key for name in names if (key := label_key(name)))
