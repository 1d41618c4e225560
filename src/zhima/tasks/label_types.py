"""Restoring labels, which a model stores as strings, to the Python type that they were given in."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zhima.storage.manifest import LabelType
from zhima.tasks.reader import Labelled

_IN_MEMORY = "the data"  # a table's name, if it is no file
_PARSERS: dict[LabelType, Callable[[str], Any]] = {
    "str": str,
    "bool": {"True": True, "False": False}.__getitem__,
    "int": int,
    "float": float,
}


def label_type_of(data: Labelled[Any], names: Sequence[str]) -> LabelType:
    """Return the type of the labels given in Python, if all of `names` parse as it, or else "str"."""
    if data.task not in ("classify", "multilabel"):
        return "str"
    cells = (x.cells.get(data.columns.label) for x in data.places if x.cells and x.file == _IN_MEMORY)
    values = (
        x for cell in cells for x in (cell if isinstance(cell, list | tuple | set | np.ndarray) else [cell])
    )
    if not any(isinstance(x, int | float | np.number | np.bool_) for x in values):
        return "str"
    kinds: tuple[LabelType, ...] = "bool", "int", "float"
    return next((kind for kind in kinds if _all_parse(names, kind)), "str")


def _all_parse(names: Sequence[str], kind: LabelType) -> bool:
    """True if every name is a value of this type, and no two are the same one, as "1" and "01" are."""
    try:
        return len(set(typed_labels(names, kind))) == len(names)
    except (KeyError, ValueError):
        return False


def typed_labels(names: Iterable[str], kind: LabelType) -> list[Any]:
    return list(map(_PARSERS[kind], names))


def typed_evaluation(evaluation: Any, kind: LabelType) -> Any:
    """Convert an evaluation's labels to the model's type.

    A label of the data that does not parse stays a string.
    """
    labels = {
        _PARSERS[kind](name) if _all_parse([name], kind) else name: score
        for name, score in evaluation.labels.items()
    }
    return replace(evaluation, labels=labels)
