"""Writing rows for a person to label or check, in a form that `zhima train` reads back."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from zhima.readers.labels import label_key
from zhima.readers.names import WORDS, by_name
from zhima.readers.sheet_columns import SHEET_COLUMNS, find_sheet_columns, free_title, plain_name
from zhima.storage.manifest import Columns
from zhima.storage.permissions import Audience
from zhima.storage.tables import write_table
from zhima.tasks.reader import Labelled, Origin
from zhima.tasks.registry import TASKS
from zhima.text.inputs import Input


class SheetRow(NamedTuple):
    item: Input
    origin: Origin
    label: Any  # None leaves the cell to be filled in
    added: Mapping[str, object]  # by a name in SHEET_COLUMNS; `file`, `row` and `label_was` are supplied
    marked: str | None = None  # the text with its entities marked, which takes the text's place


def sheet_layout(data: Labelled[Any]) -> Columns:
    """Choose the columns that a sheet has its texts and labels in: the file's own, if they have names."""
    columns = data.columns
    if not TASKS[data.task].reader.labels_are_names:  # entities are marked in the text itself
        return Columns(
            text=columns.text if data.has_names and not by_name(columns.text, WORDS) else ("text",)
        )
    if data.has_names:
        return columns if columns.flags else columns.model_copy(update={"label": columns.label or "label"})
    asked_for = None if data.labels else columns.label
    return Columns(text=("text",), pair=columns.pair and "text_pair", label=asked_for or "label")


def sheet_records(data: Labelled[Any], rows: Sequence[SheetRow]) -> list[dict[str, Any]]:
    """Lay out each row with the user's columns, and then zhima's."""
    layout, labelled = sheet_layout(data), (*data.columns.text, data.columns.label, *data.columns.flags)
    labelled = tuple(name for name in labelled if name not in layout.text)
    records = [_users_cells(row, layout, labelled) for row in rows]
    taken = {name for record in records for name in record}
    # Without a `file` of zhima's, the user's column of that name could be taken for it.
    needs_file = any(plain_name(name) == "file" for name in taken)
    needs_file = needs_file or any(row.origin.file != data.name for row in rows)
    for record, row in zip(records, rows, strict=True):
        added = {"row": row.origin.number, **row.added}
        if needs_file:
            added["file"] = row.origin.file
        if row.label is not None:
            added["label_was"] = _shown(row.label, layout)
        record |= {free_title(name, taken): added[name] for name in SHEET_COLUMNS if name in added}
    return records


def _users_cells(row: SheetRow, layout: Columns, labelled: Collection[str | None]) -> dict[str, Any]:
    cells: dict[str, Any] = {str(name).strip(): cell for name, cell in (row.origin.cells or {}).items()}
    if row.marked is not None:  # an empty column of entities would be taken for the row's answer
        cells = {name: x for name, x in cells.items() if name not in labelled} | {layout.text[0]: row.marked}
    if not cells.keys() & {*layout.text}:
        cells[layout.text[0]] = row.item.text
    if layout.pair:
        cells.setdefault(layout.pair, row.item.pair)
    if layout.label:
        cells[layout.label] = _shown(row.label, layout)
    for flag in layout.flags:
        cells[flag] = None if row.label is None else int(flag in _shown(row.label, layout))
    return cells


def _shown(label: Any, layout: Columns) -> Any:
    """Return the label as a sheet shows it.

    A sheet with a column for each label can show only those labels.
    """
    if not isinstance(label, tuple):
        return label
    keys = set(map(label_key, label))
    return [flag for flag in layout.flags if label_key(flag) in keys] if layout.flags else list(label)


def write_records(
    path: Path, data: Labelled[Any], records: list[dict[str, Any]], labels: Sequence[str]
) -> None:
    """Write a sheet that is no more readable than the data's files, and never leave it half written."""
    column, partial = sheet_layout(data).label, path.with_name(f".{path.name}.partial")
    added = list(find_sheet_columns(records[0]).values())
    try:
        Audience.of(data.paths).create(partial)
        write_table(
            partial, path.suffix.lower(), added, lambda: iter(records), (column, labels) if column else None
        )
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
