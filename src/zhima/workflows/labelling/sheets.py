"""Rows for a person to label or check, in a form that `zhima train` reads back."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from zhima.storage.tables import write_table
from zhima.tasks.reader import Labelled, Origin
from zhima.text.inputs import Input


def label_column(data: Labelled[Any]) -> str | None:
    """None if each label has a column of its own."""
    named = all(origin.cells for origin in data.places)
    return None if data.columns.flags and named else (named and data.columns.label) or "label"


def sheet_row(data: Labelled[Any], item: Input, origin: Origin, label: Any, **more: object) -> dict[str, Any]:
    """The file's own columns if they have names, then the label, the row's number, and `more`."""
    texts = {"text": item.text} | ({} if item.pair is None else {"text_pair": item.pair})
    cells: dict[str, Any] = {str(name).strip(): x for name, x in (origin.cells or texts).items()}
    if column := label_column(data):
        cells[column] = list(label) if isinstance(label, tuple) else label
    else:
        cells |= {name: None for name in data.columns.flags if name not in cells}
    several = data.name != origin.file and label is not None
    for name, value in {**({"file": origin.file} if several else {}), "row": origin.number, **more}.items():
        cells[f"_{name}" if name in cells else name] = value
    return cells


def write_rows(path: Path, data: Labelled[Any], rows: list[dict[str, Any]], labels: Sequence[str]) -> None:
    """`path` is never left half written."""
    column, partial = label_column(data), path.with_name(f".{path.name}.partial")
    try:
        write_table(
            partial, path.suffix.lower(), (), lambda: iter(rows), (column, labels) if column else None
        )
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
