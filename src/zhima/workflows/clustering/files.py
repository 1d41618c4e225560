"""The rows to cluster, and the file that has them with their groups."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, cast

from zhima.console import note
from zhima.errors import DataError, SettingsError
from zhima.readers.cluster_sheets import GROUP, GROUP_TITLES, GROUPS_SHEET, LABEL, ROWS_SHEET
from zhima.readers.predictions import input_cells
from zhima.readers.reading import Reading
from zhima.storage.permissions import Audience
from zhima.storage.tables import as_rows, replacing, write_table
from zhima.storage.xlsx import SHEET_ROWS, Sheet, write_workbook
from zhima.tasks.examples import Entry, read_entries
from zhima.text.inputs import Input, is_empty_text
from zhima.workflows.clustering.results import Clustering, Group

_SUFFIXES = ".xlsx", ".csv", ".tsv", ".jsonl", ".parquet"


def check_out(out: Path, source: object, overwrite: bool) -> None:
    if out.suffix.lower() not in _SUFFIXES:
        raise SettingsError(
            f"--out ends in {', '.join(_SUFFIXES)}. Only .xlsx has a sheet to name the groups in."
        )
    if isinstance(source, str | PathLike) and Path(source).expanduser().resolve() == out.resolve():
        raise SettingsError("--out is the input file, which would be lost. Choose another name.")
    if out.exists() and not out.is_file():
        raise SettingsError(f"{out} is not a plain file. Choose another --out.")
    if out.exists() and not overwrite:
        raise SettingsError(f"{out} exists, and may hold names. Choose another --out, or add --overwrite.")
    if not (folder := next(x for x in out.absolute().parents if x.exists())).is_dir():
        raise SettingsError(f"{folder} is no folder. Choose another --out.")


def read_rows(
    source: object, reading: Reading, count: int | None, out: Path | None
) -> tuple[list[dict[str, Any]], list[str]]:
    """Read each row's own cells, and its text, which may be "".

    Refuses data that does not suit `count` or `out`.
    """
    rows, texts = [], []
    for entry in read_entries(source, reading, None, lenient=False):
        item = cast(Input, entry.item)  # with lenient=False, a faulty row has raised already
        text = f"{item.text} {item.pair}" if item.pair else item.text
        rows.append(_own_cells(entry, item))
        texts.append("" if is_empty_text(text) else text)
    name, different = source if isinstance(source, str | PathLike) else "The data", len({*texts} - {""})
    if not different:
        raise DataError(f"{name} has no text.")
    if count and count > different:
        raise SettingsError(f"--count is {count:,}, and {name} has only {different:,} different texts.")
    if out and out.suffix.lower() == ".xlsx" and len(rows) >= SHEET_ROWS:
        raise SettingsError(f"A sheet holds {SHEET_ROWS - 1:,} rows. For {len(rows):,}, end --out in .csv.")
    return rows, texts


def _own_cells(entry: Entry, item: Input) -> dict[str, Any]:
    """Return a row's columns. Its text gets a title where it has none, so that the file can be read back."""
    cells = input_cells(entry.cells, [GROUP], [entry.group_column] if entry.group_column else [])
    if not (entry.origin and entry.columns) or entry.origin.cells is not None or "text" in cells:
        return cells
    columns = entry.columns
    if len(columns.text) == 1 and columns.text[0] in cells:
        titles = {columns.text[0]: "text", columns.pair: "text_pair"}
        return {titles.get(name, name): cell for name, cell in cells.items()}
    return {"text": item.text, **cells}  # it was joined from several, or lies deep in a tool's export


def write_groups(out: Path, source: object, found: Clustering) -> None:
    """Write a file that is no more readable than the source, or than the file that it replaces."""
    suffix = out.suffix.lower()
    audience = Audience.of([source, out] if isinstance(source, str | PathLike) else [out])
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with replacing(out.resolve(), audience) as partial:
            if suffix == ".xlsx":
                titles, rows = as_rows([GROUP], found.rows.__iter__)
                write_workbook(partial, [Sheet(ROWS_SHEET, titles, rows()), _groups_sheet(found.groups)])
            else:
                write_table(partial, suffix, [GROUP], found.rows.__iter__)
    except OSError as error:
        raise DataError(f"Cannot write {out}: {error.strerror}.") from None
    advice = f" Name the groups in its sheet '{GROUPS_SHEET}', and give it to `zhima train`."
    note(f"Saved {out}.{advice if suffix == '.xlsx' else ''}")


def _groups_sheet(groups: Sequence[Group]) -> Sheet:
    rows = [(x.group, None, x.size, ", ".join(x.keywords), *x.typical) for x in groups]
    return Sheet(GROUPS_SHEET, GROUP_TITLES, rows, (LABEL, ()))
