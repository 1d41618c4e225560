"""The texts on which a student imitates its teacher: the user's rows, and noisy copies of them."""

import os
import random
import re
from collections.abc import Sequence
from typing import Any

from zhima.console import note, warn
from zhima.data.columns import Columns, Reading
from zhima.data.examples import read_inputs, read_labelled
from zhima.data.labelled import Labelled
from zhima.data.summary import sentence
from zhima.errors import DataError
from zhima.tasks.backend import Backend
from zhima.tasks.task import Options
from zhima.text.inputs import Input

UNLABELLED = Columns(text=())
_WORD = re.compile(r"\s*(?:[\u2e80-\u9fff]|[^\s\u2e80-\u9fff]+)")  # with the space before it
_DROPPED, _REPLACED, _SPLICED = 0.1, 0.1, 0.3


def read_transfer(source: Any, asked: Reading, teacher: Backend) -> Labelled[Any]:
    """With the teacher's names for its labels. Where it has none that fit, its columns are `UNLABELLED`."""
    manifest = teacher.manifest
    assert manifest.task
    reading, is_file = asked.model_copy(update={"task": manifest.task}), isinstance(source, str | os.PathLike)
    if is_file and os.fspath(source) == "-":
        raise DataError("compress may read its data twice, so it takes a file and not standard input.")
    source = source if is_file or hasattr(source, "columns") else list(source)
    try:
        data = read_labelled(source, reading, manifest.columns)
        truths = teacher.task(Options()).truths(data)
    except DataError as error:
        if asked.label_column is not None:
            raise
        inputs, name = (
            list(read_inputs(source, reading, manifest.columns)),
            str(source) if is_file else "the data",
        )
        note(f"Taking the {len(inputs):,} rows of {name} as unlabelled. (As labelled rows: {error})")
        if not inputs:
            raise
        return Labelled(name, inputs, [""] * len(inputs), UNLABELLED, None, [], manifest.task)
    note(sentence(data))
    for warning in data.warnings:
        warn(warning)
    return Labelled(data.name, data.inputs, truths, data.columns, data.encoding, [], manifest.task)


def noisy_copies(inputs: Sequence[Input], copies: int, seed: int) -> list[Input]:
    """Words dropped, swapped or spliced from other rows: these show where the teacher changes its mind."""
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
