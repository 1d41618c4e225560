"""The names and descriptions that `--labels` lists."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from zhima.console import listed, note, warn
from zhima.corpus.terms import read_terms
from zhima.errors import DataError
from zhima.readers.labels import label_key
from zhima.tasks.classify import spellings
from zhima.tasks.reader import Labelled
from zhima.tasks.registry import TASKS

Descriptions = dict[str, str]  # by label; one may be empty
_TABLES = ".csv", ".tsv", ".xlsx", ".xls", ".parquet", ".json", ".jsonl"


def read_descriptions(source: Any) -> Descriptions:
    """Read descriptions from a mapping, or from a file or list of `name` or `name: description`."""
    if isinstance(source, Mapping):
        pairs = [(str(name), str(text or "")) for name, text in source.items()]
    elif not isinstance(source, PathLike | Iterable) or (
        isinstance(source, str | PathLike) and Path(source).suffix.lower() in _TABLES
    ):
        raise DataError(
            f"--labels is plain text, with `name` or `name: description` on each line; not {source}."
        )
    else:
        lines = read_terms(source) if isinstance(source, str | PathLike) else map(str, source)
        parts = (re.split(r":\s|:$|：|\t", line, maxsplit=1) for line in lines)
        pairs = [(name, "".join(text)) for name, *text in parts]
    keys = Counter(label_key(name.strip()) for name, _ in pairs)
    if twice := [key for key, count in keys.items() if count > 1 or not key]:
        raise DataError(f"--labels has an empty name, or one that comes twice: {listed(map(repr, twice))}.")
    if len(pairs) < 2:
        raise DataError("--labels needs two or more names, one on each line.")
    note(f"--labels has {len(pairs):,} names: {listed(repr(name.strip()) for name, _ in pairs)}.")
    return {name.strip(): text.strip() for name, text in pairs}


def with_described_labels(data: Labelled[Any], descriptions: Descriptions) -> Labelled[Any]:
    """Give the data's labels the spelling that `--labels` has, and add the labels that only it lists."""
    if not (descriptions and TASKS[data.task].has_classes):
        return data
    names = spellings(data.labels, list(descriptions))
    if names and not {*names.values()} & {*descriptions}:
        raise DataError(
            f"Column '{data.columns.label}' of {data.name} has {listed(sorted(names))}, and --labels lists "
            "none of them. --label-column may name another column, or a new one."
        )
    if others := sorted({*names.values()} - {*descriptions}):
        warn(f"{data.name} has labels that --labels does not list, and they are kept: {listed(others)}.")
    labels = [names[label] for label in data.labels]
    return replace(data, labels=labels, summary={"labels": dict.fromkeys(descriptions, 0) | Counter(labels)})
