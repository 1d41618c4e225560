"""How a file is read, for `zhima data`. A file with no labels shows its texts."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from zhima.errors import DataError
from zhima.readers.reading import Reading
from zhima.readers.table import NoLabels
from zhima.tasks.examples import read_labelled, read_unlabelled
from zhima.tasks.reader import Labelled
from zhima.tasks.registry import task_named
from zhima.workflows.labelling.files import rereadable


def read_for_overview(file: str, reading: Reading) -> Labelled[Any]:
    with TemporaryDirectory() as folder:
        source = rereadable(file, Path(folder))
        name = "standard input" if file == "-" else file  # and not that of a pipe's copy
        try:
            data = _labelled_or_not(source, reading)
        except DataError as error:
            error.file = name if error.file == str(source) else error.file
            raise
    sentence, *warnings = (x.replace(str(source), name, 1) for x in (data.sentence, *data.warnings))
    return replace(data, sentence=sentence, warnings=warnings, summary=data.summary | {"warnings": warnings})


def _labelled_or_not(source: Any, reading: Reading) -> Labelled[Any]:
    try:
        return read_labelled(source, reading)
    except NoLabels:
        if reading.task and not task_named(reading.task).reader.labels_are_names:
            raise
        return read_unlabelled(source, reading)
