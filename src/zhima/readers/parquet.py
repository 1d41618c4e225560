"""A Parquet file's rows, a few at a time."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from zhima.readers.files import File
from zhima.readers.limits import check_unpacked, check_width
from zhima.readers.table import Row, Table, as_cell

MARK = b"PAR1\x15"


def parquet_rows(table: Table, source: File) -> Iterator[Row]:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        file = ParquetFile(source.stream, pre_buffer=False, buffer_size=1 << 20)
        unpacked = sum(file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups))
        check_unpacked(table.name, source.stream.seek(0, os.SEEK_END), unpacked)
        check_width(table.name, len(names := file.schema_arrow.names))
        if len(set(names)) < len(names):
            raise table.error("two of its columns have the same name. Rename one.")
        kept = [x for x in names if not x.startswith("__index_level_")]  # what pandas calls an unnamed index
        features, number = _class_label_features(file.schema_arrow.metadata or {}), 0
        for batch in file.iter_batches(64, columns=kept, use_threads=False):
            check_unpacked(
                table.name,
                source.stream.seek(0, os.SEEK_END),
                unpacked := (unpacked if number else 0) + batch.nbytes,
            )
            for values in zip(*map(_values, batch.columns), strict=True):
                row = table.row(number := number + 1, dict(zip(kept, values, strict=True)))
                for name in features.keys() & row.cells.keys():
                    row.cells[name] = _with_class_names(row.cells[name], features[name])
                yield row
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        problem = " ".join(str(error).split())
        raise table.error(f"it cannot be read as Parquet ({problem:.100}). Copy it again.") from None


def _values(column: Any) -> list[Any]:
    """Convert a column to Python values, or to text where Python has none, as for the year 10000."""
    with suppress(ValueError, OverflowError):
        return list(column.to_pylist())
    if column.type.num_fields:
        return [" ".join(column.slice(i, 1).to_string().split()) for i in range(len(column))]
    return list(column.cast("string").to_pylist())


def _class_label_features(metadata: dict[bytes, bytes]) -> dict[str, Any]:
    """Read Hugging Face's `ClassLabel` features from the schema, which has the names of their numbers."""
    with suppress(KeyError, TypeError, AttributeError, ValueError):
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        return {name: x for name, x in features.items() if "ClassLabel" in str(x)}
    return {}


def _with_class_names(cell: Any, feature: Any) -> object:
    """Replace the class numbers in a cell with their names."""
    while isinstance(feature, list) or (isinstance(feature, dict) and "feature" in feature):  # a sequence
        feature = next(iter(feature), None) if isinstance(feature, list) else feature["feature"]
    if not isinstance(feature, dict):
        return cell
    if isinstance(cell, list):
        return [_with_class_names(x, feature) for x in cell]
    if isinstance(cell, dict):
        return {key: _with_class_names(x, feature.get(key)) for key, x in cell.items()}
    if not isinstance(names := feature.get("names"), list):
        return cell
    known = str(cell).isdecimal() and int(cell) < len(names)
    return str(names[int(cell)]) if known else "" if str(cell) == "-1" else as_cell(cell)
