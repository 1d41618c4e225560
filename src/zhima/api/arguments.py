"""Checking the arguments that the public functions share."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np

from zhima.console import warn
from zhima.errors import DataError, SettingsError, validated
from zhima.readers.reading import Reading
from zhima.readers.table import RowTally
from zhima.storage.manifest import Columns, Manifest
from zhima.tasks.examples import as_input, read_inputs
from zhima.text.inputs import Input, PlainTexts, is_null

Inputs = str | PathLike[str] | Mapping[str, Any] | Iterable[Any]
READING_KEYWORDS = Reading.model_fields.keys() - {"task"}  # the task is the model's
# A manifest that makes a table be read as pairs of texts. The numbers stand for columns of any name.
ANY_PAIR = Manifest(columns=Columns(text=("1",), pair="2"))


def as_inputs(
    inputs: Inputs, manifest: Manifest | None = None, reading: Mapping[str, Any] | None = None
) -> Sequence[Input]:
    """Convert what the user gave to a sequence of inputs.

    `reading` has the keywords that name columns. If it has any, a string is a path, since a text has no
    columns.
    """
    asked = {key: value for key, value in (reading or {}).items() if value is not None}
    if asked or isinstance(inputs, PathLike) or hasattr(inputs, "columns"):  # a file, or a DataFrame
        task, columns = (manifest.task, manifest.columns) if manifest else (None, None)
        table = [inputs] if isinstance(inputs, Mapping) else inputs
        return list(read_inputs(table, validated(Reading, {**asked, "task": task}), columns))
    if isinstance(inputs, list | tuple) and (texts := PlainTexts.of(inputs)):
        return texts
    single = isinstance(inputs, str | bytes | Mapping) or not isinstance(inputs, Iterable)
    items, missing = [], RowTally("row")
    for row, given in enumerate([inputs] if single else inputs, 1):
        try:
            if is_null(given) and not single:  # an empty text, as in a DataFrame
                missing.add(row)
                items.append(Input(""))
            elif manifest and isinstance(given, Mapping):
                items.append(as_input(given, manifest.columns, manifest.task))
            else:
                items.append(Input.of(given))
        except DataError as error:
            raise error if single else DataError(error.problem, "the inputs", row, "row") from None
    if missing.count:
        warn(f"Kept {missing.rows('an empty text')}, so that results line up with rows.")
    return items


def check_positive(**numbers: int | None) -> None:
    for name, number in numbers.items():
        if number is not None and not (isinstance(number, int | np.integer) and number > 0):
            raise SettingsError(f"{name} must be a whole number above zero, not {number!r}.")
