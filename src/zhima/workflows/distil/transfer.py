"""The texts on which a student learns from its teacher: the user's rows, and noisy copies of them."""

import os
import random
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from zhima.console import note, warn
from zhima.errors import DataError
from zhima.inference.backend import Backend
from zhima.readers.reading import Reading
from zhima.storage.manifest import Columns
from zhima.tasks.examples import read_entries, read_labelled
from zhima.tasks.reader import Labelled
from zhima.tasks.task import Options
from zhima.text.inputs import Input

_WORD = re.compile(r"\s*(?:[\u2e80-\u9fff]|[^\s\u2e80-\u9fff]+)")  # with the space before it
_DROPPED, _REPLACED, _SPLICED = 0.1, 0.1, 0.3


def read_transfer(source: Any, asked: Reading, teacher: Backend, scored: bool) -> Labelled[Any]:
    """Read the rows to distil on.

    Labelled rows come first, under the teacher's names for the labels. The rest have the label None.
    """
    manifest = teacher.manifest
    assert manifest.task
    reading, is_file = (
        asked.model_copy(
            update={"task": manifest.task, "minus_one": "class" if "-1" in manifest.labels else "unlabelled"}
        ),
        isinstance(source, str | os.PathLike),
    )
    if is_file and os.fspath(source) == "-":
        raise DataError("compress may read its data twice, so it takes a file and not standard input.")
    source = source if is_file or hasattr(source, "columns") else list(source)
    unlabelled = reading.model_copy(update={"label_column": None})
    try:
        data = read_labelled(source, reading, manifest.columns)
        if asked.label_column is None and not teacher.head_task().suits(data):
            raise DataError(f"There are no rows in {data.name} with the labels of {teacher.name}.")
        labels = teacher.task(Options()).labels_of(data)
    except DataError:
        if asked.label_column is not None and scored:
            raise
        entries = list(read_entries(source, unlabelled, manifest.columns, lenient=False))
        inputs = [x.item for x in entries if isinstance(x.item, Input)]
        if not inputs:
            raise
        name = str(source) if is_file else "the data"
        note(f"Taking the {len(inputs):,} rows of {name} as unlabelled. If they are not, see --label-column.")
        places = [x.origin for x in entries if x.origin]
        return Labelled(name, inputs, [None] * len(inputs), Columns(text=()), manifest.task, places=places)
    note(data.sentence)
    for warning in data.warnings:
        warn(warning)
    if more := data.unlabelled:
        note(f"The student still learns from the texts of {len(more):,} rows that have no label.")
    places = data.places + [data.origins[item] for item in more]
    return replace(data, inputs=data.inputs + more, labels=[*labels, *[None] * len(more)], places=places)


def noisy_copies(inputs: Sequence[Input], copies: int, seed: int) -> list[Input]:
    """Make copies with words dropped, replaced, or spliced from other rows.

    These show the student where the teacher's answer changes.
    """
    rng = random.Random(seed)
    rows = [[_WORD.findall(f" {text}") for text in (x.text, x.pair or "")] for x in inputs] if copies else []

    def noisy(words: list[str], side: int) -> str:
        other = rng.choice(rows)[side] or words
        if rng.random() < _SPLICED:
            words = words[: rng.randint(0, len(words))] + other[rng.randint(0, len(other)) :] or words
        kept = [word for word in words if rng.random() >= _DROPPED] or words
        return "".join(
            rng.choice(rng.choice(rows)[side] or [word]) if rng.random() < _REPLACED else word
            for word in kept
        ).strip()

    return [
        Input(noisy(text, 0), x.pair and noisy(pair, 1), choices=x.choices)
        for _ in range(copies)
        for x, (text, pair) in zip(inputs, rows, strict=True)
    ]
