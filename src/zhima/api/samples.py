"""scikit-learn's `X` and `y`, as inputs and labels."""

from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zhima.api.arguments import as_inputs
from zhima.console import listed
from zhima.errors import DataError
from zhima.tasks.classify import Classify
from zhima.text.inputs import Input, is_null


def inputs_of(samples: Any, reading: Mapping[str, Any]) -> list[Input]:
    """Convert `X` to one input for each row. `reading` has the keywords that name columns."""
    if isinstance(samples, str | bytes | PathLike | Mapping) or not isinstance(samples, Iterable):
        raise DataError(f"X is a list, an array, a Series or a DataFrame of texts, not {samples!r:.60}.")
    if hasattr(samples, "toarray"):  # sparse
        raise DataError("X holds features, and the classifier reads the texts. Leave out the vectorizer.")
    samples = samples.tolist() if isinstance(samples, np.ndarray) else samples
    if reading.get("text_column") is None:
        samples, reading = _without_guessing(samples, reading)
    inputs = list(as_inputs(samples, reading=reading))
    for row, item in enumerate(inputs, 1):
        Classify.refuse_blank(item, row)
        if (item.pair is None) != (inputs[0].pair is None):
            raise DataError(f"Of rows 1 and {row} of X, only one is a pair. Give all a 'text_pair', or none.")
    return inputs


def _without_guessing(samples: Any, reading: Mapping[str, Any]) -> tuple[Any, Mapping[str, Any]]:
    """Find the text's column. A guess from the cells, as for a file, could differ from fold to fold."""
    names = [str(name) for name in getattr(samples, "columns", ())]
    if "text" in names:
        pair = reading.get("pair_column") or ("text_pair" if "text_pair" in names else None)
        return samples, {"text_column": "text", "pair_column": pair}
    if len(names) > 1:
        raise DataError(f"X has the columns {listed(map(repr, names))}. Name the text's with text_column=.")
    rows = np.asarray(samples, object).tolist() if hasattr(samples, "shape") else list(samples)
    if wide := next((row for row in rows if isinstance(row, list | tuple) and len(row) != 1), None):
        raise DataError(
            f"X has {len(wide):,} columns, and the classifier reads one of texts. "
            "Leave out any vectorizer, or give text_column= the number of that column, counting from 1."
        )
    return [row[0] if isinstance(row, list | tuple) and row else row for row in rows], reading


def labels_of(targets: Any, count: int) -> list[Any]:
    """Convert `y` to a plain Python label for each of `count` rows, or None where a row has none."""
    values = np.asarray(list(targets) if isinstance(targets, Iterator) else targets, object)
    if values.ndim == 0:
        raise DataError(f"y is a list, an array or a Series of labels, not {targets!r:.60}.")
    if values.size != len(values):
        raise DataError(f"y has the shape {values.shape}. For several labels in a row, use zhima.train.")
    if len(values) != count:
        raise DataError(f"X has {count:,} rows, and y has {len(values):,}.")
    labels = [None if is_null(x) else x.item() if isinstance(x, np.generic) else x for x in values.flat]
    for row, label in enumerate(labels, 1):
        if isinstance(label, float) and not label.is_integer():
            problem = f"{label} is an amount, and not a class. For amounts, use zhima.train."
        elif not isinstance(label, str | int | float | None):
            problem = f"a label is a string, a whole number or a boolean, not {label!r:.60}."
        else:
            continue
        raise DataError(problem, "y", row, "row")
    return labels


def classes_of(labels: list[Any], dtype: object) -> NDArray[Any]:
    """Return the different labels, sorted.

    Numbers keep the `dtype` that `y` had, if that is one of NumPy's.
    """
    found = {label for label in labels if label is not None}
    texts = [label for label in found if isinstance(label, str)]
    if 0 < len(texts) < len(found):
        raise DataError(f"y mixes strings and numbers: {listed(sorted(map(repr, found)))}. Use one type.")
    if len(found) < 2:
        has = f"only the label {found.pop()!r}" if found else "no labels"
        raise DataError(f"y has {has}, and a classifier needs two or more.")
    numeric = dtype if isinstance(dtype, np.dtype) and dtype.kind in "biuf" else None
    return np.array(sorted(found), object if texts else numeric)
