"""Telling the user how their file was read."""

from collections import Counter
from typing import Any

from zhima.console import note, warn
from zhima.data.columns import Columns, Reading
from zhima.data.examples import Labelled, read_labelled


def read_and_report(source: object, reading: Reading, trained: Columns | None = None) -> Labelled:
    data = read_labelled(source, reading, trained)
    note(sentence(data))
    for warning in data.warnings:
        warn(warning)
    return data


def sentence(data: Labelled) -> str:
    text = " + ".join(f"'{name}'" for name in data.columns.text)
    pair = f", paired with '{data.columns.pair}'" if data.columns.pair else ""
    encoding = f" ({data.encoding})" if data.encoding else ""
    return (
        f"{data.name}{encoding}: {len(data.inputs):,} rows to classify; text in column {text}{pair}; "
        f"{len(set(data.labels)):,} labels in column '{data.columns.label}'."
    )


def summary(data: Labelled) -> dict[str, Any]:
    return {
        "task": "classify",
        "rows": len(data.inputs),
        "text_columns": [*data.columns.text, *([data.columns.pair] if data.columns.pair else [])],
        "pair_column": data.columns.pair,
        "label_column": data.columns.label,
        "labels": dict(Counter(data.labels).most_common()),
        "encoding": data.encoding,
        "warnings": data.warnings,
    }
