"""A file that `zhima predict` wrote, read as the file that it was made from."""

import json
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from zhima.readers.result_columns import readable_among
from zhima.readers.table import JsonNumber, Row, Table
from zhima.storage.tables import unescape_formulas

_INPUT_PREFIX = "input_"  # in front of a user's column that has the name of a result's key


def input_cells(
    cells: Mapping[Any, object], keys: Collection[str], replaced: Collection[str] = ()
) -> dict[str, Any]:
    """Prepare a row's cells to be written beside `keys`. One with the name of a key is renamed."""
    kept: dict[str, Any] = {}
    for name, cell in cells.items():
        if name in replaced:
            continue
        free = name = str(name)
        while free in keys or free in kept or (free != name and free in cells):
            free = f"{_INPUT_PREFIX}{free}"
        kept[str(_typed(free))] = _typed(cell)
    return kept


def _typed(cell: object) -> object:
    """Restore a cell's JSON types for writing: a `JsonNumber` becomes a number, and NaN becomes None."""
    if isinstance(cell, Mapping):
        return {_typed(key): _typed(x) for key, x in cell.items()}
    if isinstance(cell, list | tuple):
        return list(map(_typed, cell))
    if isinstance(cell, JsonNumber) and len(cell) < 100 and math.isfinite(float(cell)):
        return json.loads(cell)
    if isinstance(cell, float) and math.isnan(cell):
        return None
    return cell.encode(errors="replace").decode() if isinstance(cell, str) else cell


def result_keys(table: Table, titles: Sequence[str]) -> list[str]:
    """Find the titles that are the keys of a result, if all of some task's are there."""
    found = next((keys for keys in table.wanted.results if {*keys} <= {*titles}), ())
    keys = [*found, "error"] if found and "error" in titles else list(found)
    return keys if len(keys) < len(titles) else []


def has_numbered_columns(titles: Sequence[str], keys: Sequence[str]) -> bool:
    """True if the user's columns are titled 1, 2 and so on, as those of a file with no header are."""
    added = {*keys, *readable_among(titles)} if keys else ()
    own = [title for title in titles if title.removeprefix(_INPUT_PREFIX) not in added]
    return bool(keys) and own == [str(number) for number in range(1, len(own) + 1)]


def set_results_aside(table: Table) -> None:
    """Hide the results from the search for inputs. Each row's `original` still has them."""
    names, reading = table.names, table.reading
    keys = result_keys(table, names)
    numbered = has_numbered_columns(names, keys)
    displaced = {f"{_INPUT_PREFIX}{key}": key for key in keys if f"{_INPUT_PREFIX}{key}" in names}
    # A lone `value` or `translation` may as well be the user's.
    if not (numbered or displaced or len({*keys} - {"error"}) > 1):
        return
    flagged = {*reading.text_column, reading.pair_column, reading.label_column}
    trained = table.wanted.trained.text if table.wanted.trained else ()
    restored = {title: key for title, key in displaced.items() if title not in (*flagged, *trained)}
    hidden = [key for key in keys if key not in flagged or key in restored.values()]
    if numbered:  # whatever has a name is from some earlier prediction
        hidden += displaced
    if not (kept := [restored.get(name, name) for name in names if name not in hidden]):
        return

    def unguarded(cells: Mapping[Any, Any]) -> dict[Any, Any]:
        return {name: unescape_formulas(cell) if table.delimiter else cell for name, cell in cells.items()}

    def as_given(row: Row) -> Row:
        cells = {restored.get(name, name): x for name, x in row.cells.items() if name not in hidden}
        return Row(row.number, unguarded(cells), unguarded(row.original or row.cells), row.error)

    table.names, table.has_header, table.has_results = kept, not numbered, True
    table.take(map(as_given, table.rows))
