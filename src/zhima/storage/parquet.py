"""Rows as Parquet. Each column gets the type that holds all its cells exactly, or else is text."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow.parquet import ParquetWriter

Rows = Callable[[], Iterator[list[Any]]]

_ROWS_AT_ONCE, _GROUP_BYTES, _MOST_FIELDS = 256, 16 << 20, 1000
_CONVERSION_ERRORS = pa.ArrowException, OverflowError, TypeError, ValueError


def write_parquet(
    path: Path, names: Sequence[str], keys: Sequence[str], rows: Rows, as_text: Callable[[object], str]
) -> None:
    types = [pa.null()] * len(names)
    for columns in _batches(rows):
        for i, (name, cells) in enumerate(zip(names, columns, strict=True)):
            types[i] = (name in keys and _result_type(name, cells)) or _widened(types[i], cells)
    for columns in _batches(rows):  # a late fraction makes floats of whole numbers, which may not fit
        types = [x if _fits(cells, x) else pa.string() for cells, x in zip(columns, types, strict=True)]
    schema, group = pa.schema(zip(names, types, strict=True)), []
    with path.open("wb") as file, ParquetWriter(file, schema) as writer:
        for columns in _batches(rows):
            arrays = [
                [x if x is None else as_text(x) for x in cells] if kind == pa.string() else cells
                for cells, kind in zip(columns, types, strict=True)
            ]
            group.append(pa.record_batch(arrays, schema=schema))
            if sum(x.nbytes for x in group) > _GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group.clear()
        if group:
            writer.write_table(pa.Table.from_batches(group))


def _batches(rows: Rows) -> Iterator[list[tuple[Any, ...]]]:
    left = rows()
    while batch := list(islice(left, _ROWS_AT_ONCE)):
        yield list(zip(*batch, strict=True))


def _result_type(key: str, cells: Sequence[Any]) -> Any:
    if key == "scores" and any(isinstance(x, dict) for x in cells):  # a map keeps the likeliest first
        return pa.map_(pa.string(), pa.float64())
    return pa.list_(pa.float32()) if key == "embedding" else None


def _widened(before: Any, cells: Sequence[Any]) -> Any:
    """Return a type that holds both `before` and these cells, or else string."""
    try:
        both = [pa.schema([("", x)]) for x in (before, _arrow_type(cells))]
        found = pa.unify_schemas(both, promote_options="permissive").types[0]
    except _CONVERSION_ERRORS:
        return pa.string()
    return found if found.num_fields <= _MOST_FIELDS else pa.string()


def _arrow_type(cells: Sequence[Any]) -> Any:
    """Infer the Arrow type of some cells. Arrow's own guess would make 1.0 of a boolean among numbers."""
    cells = [x for x in cells if x is not None]
    kinds = set(map(type, cells))
    if kinds == {list}:
        return pa.list_(_arrow_type(list(chain.from_iterable(cells))))
    if kinds == {dict}:
        if not 0 < len(names := dict.fromkeys(chain.from_iterable(cells))) <= _MOST_FIELDS:
            raise TypeError
        return pa.struct({name: _arrow_type([x.get(name) for x in cells]) for name in names})
    if len(kinds) > 1 and kinds != {int, float}:
        raise TypeError
    return pa.array(cells).type


def _fits(cells: Sequence[Any], kind: Any) -> bool:
    try:
        pa.array(cells, kind)
    except _CONVERSION_ERRORS:
        return False
    return True
