"""Measuring `--max-error`'s thresholds for int8, whose scores are not those of its source."""

import numpy as np

from zhima.console import note
from zhima.errors import DataError
from zhima.inference.backend import Backend
from zhima.readers.reading import Reading
from zhima.storage.runs import Record
from zhima.tasks.abstention import Curve, coverage_curve
from zhima.tasks.examples import read_labelled
from zhima.tasks.task import Options
from zhima.text.copies import groups
from zhima.text.learned import learned_rows

_MOST_ROWS = 10_000


def measured_coverage(model: Backend, record: Record | None, data: object, asked: Reading) -> Curve | None:
    """Measure the coverage curve on the labelled rows of `data` that the model has not learned.

    Returns None if no row is known to be new.
    """
    task = model.task(Options()).for_scoring()
    if record is None:
        return None
    try:
        rows = read_labelled(data, task.reading(asked), model.manifest.columns)
    except DataError:  # texts alone are enough to try int8 on
        return None
    if not task.suits(rows):
        return None
    labels, seen = task.labels_of(rows), learned_rows(rows.inputs, record.learned)
    copies = groups(rows.inputs)
    firsts = np.unique(copies, return_index=True)[1]  # copies of a text count as one row
    if not (new := firsts[~np.isin(copies[firsts], copies[sorted(seen)])].tolist()):
        return None
    new = new[:: -(-len(new) // _MOST_ROWS)]
    note(f"Measuring the thresholds of --max-error on {len(new):,} rows that the model has not learned.")
    results = task.predict([rows.inputs[row] for row in new])
    right = [result.label == labels[row] for row, result in zip(new, results, strict=True)]
    return coverage_curve([result.score for result in results], right)
