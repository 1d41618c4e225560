"""The files of a tagger's run, of which some have entities and others only texts."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from zhima.console import warn
from zhima.errors import DataError
from zhima.readers.reading import Reading, Wanted
from zhima.readers.rows import open_table
from zhima.readers.sheet_columns import find_sheet_columns
from zhima.readers.table import NoLabels
from zhima.tasks.examples import read_labelled
from zhima.tasks.layouts.entities import Tagging, TagReader
from zhima.tasks.reader import Labelled
from zhima.workflows.labelling.survey import Survey

Parts = tuple[Labelled[Any], list[Labelled[Any]]]  # the file that sets the columns, and all the files
ReadTexts = Callable[[Any, Reading, Labelled[Any] | None], Labelled[Any]]


def read_tagged_parts(files: list[Survey], read_texts: ReadTexts, may_lack_labels: bool) -> Parts | None:
    """Read the files for the task `tag`, if that was asked for or is what their only labels show."""
    task = files[0].reading.task
    if task not in (None, TagReader.task):
        return None
    tagged = [file for file in files if _shows_entities(file)]
    if not task and not (tagged and all(file in tagged or not file.shows_labels(()) for file in files)):
        return None
    if not task and any(
        read_labelled(x.source, x.reading, unlabelled=True).task != TagReader.task for x in tagged
    ):
        return None

    found: dict[int, Labelled[Any]] = {}
    lead: Labelled[Any] | None = None
    refusal: DataError | None = None
    for i, file in sorted(enumerate(files), key=lambda x: x[1] not in tagged):
        reading = file.reading.model_copy(update={"task": TagReader.task})
        try:
            part = read_labelled(file.source, reading, lead.columns if lead else None, unlabelled=True)
        except NoLabels as error:
            refusal = refusal or error
            continue
        # Among many raw texts, a few happen to look marked.
        if file in tagged or not tagged or (lead and part.summary["labels"].keys() & lead.summary["labels"]):
            found[i], lead = part, lead or part
    if refusal and not (lead or may_lack_labels):
        raise refusal
    parts = [found.get(i) or read_texts(file.source, file.reading, lead) for i, file in enumerate(files)]
    return lead or parts[0], parts


def _shows_entities(file: Survey) -> bool:
    with suppress(DataError), open_table(file.source, file.reading, Wanted(labels=True, words=True)) as table:
        return bool(table.sample) and TagReader(table).fits()
    return False


def shown_entities(text: str, label: Tagging) -> str:
    """Format the entities as a sheet's `guess` column lists them."""
    return ", ".join(f"{name}: {text[start:end]}" for start, end, name in label.spans)


def warn_if_unchecked(data: Labelled[Any]) -> None:
    """Warn if every row's entities are still the model's guesses.

    A sheet comes with guesses in it, so one that nobody has worked on looks like labelled rows.
    """
    cells = next((place.cells for place in data.places if place.cells), {})
    if data.task != TagReader.task or not (title := find_sheet_columns(cells).get("guess")):
        return
    rows = zip(data.inputs, data.labels, data.places, strict=True)
    if all(shown_entities(x.text, y) == str((place.cells or {}).get(title) or "") for x, y, place in rows):
        warn(f"No entity in {data.name} has been corrected, so the model's own guesses count as labels.")
