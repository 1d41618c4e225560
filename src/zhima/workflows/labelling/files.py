"""The files of a run as one set of rows: some labelled, some not, and perhaps a list of the labels."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from zhima.console import listed, note, warn
from zhima.errors import DataError
from zhima.readers.files import open_file
from zhima.readers.reading import Reading
from zhima.tasks.classify import Classify, spellings
from zhima.tasks.examples import read_entries, read_labelled
from zhima.tasks.reader import Labelled, Origin
from zhima.tasks.registry import TASKS
from zhima.text.inputs import Input
from zhima.text.learned import input_hashes
from zhima.workflows.labelling.descriptions import Descriptions, with_described_labels
from zhima.workflows.labelling.entity_files import read_tagged_parts, warn_if_unchecked
from zhima.workflows.labelling.groups import named_groups
from zhima.workflows.labelling.joining import join
from zhima.workflows.labelling.label_file import as_labelled, is_label_file, read_label_file
from zhima.workflows.labelling.survey import Survey


def read_files(
    data: Any, reading: Reading, descriptions: Descriptions, may_lack_labels: bool = False
) -> Labelled[Any]:
    """Read and join the files of a run. `data` is one source, or a list of paths."""
    sources = data if _are_paths(data) else [data]
    kept = {i: part for i, x in enumerate(sources) if (part := _read_kept_labels(x, reading))}
    others = [x for i, x in enumerate(sources) if i not in kept]
    if kept:
        reading, may_lack_labels = reading.model_copy(update={"task": _task_of(kept.values())}), True
    groups = {item: name for x in others for item, name in named_groups(x, reading).items()}
    if not others:
        lead, parts = kept[0], list[Labelled[Any]]()
    elif descriptions or groups or may_lack_labels or _are_paths(data):
        with TemporaryDirectory() as folder:
            files = [Survey.of(rereadable(x, Path(folder)), reading) for x in others]
            tagged = read_tagged_parts(files, read_texts, bool(descriptions) or may_lack_labels)
            lead, parts = tagged or _read_parts(files, descriptions, may_lack_labels or bool(groups))
    else:
        lead = read_labelled(data, reading, unlabelled=True)
        parts = [lead]
    for i, part in kept.items():
        parts.insert(i, part)
        groups |= part.group_names if TASKS[part.task].has_classes else {}
    joined = join(list(map(_reported, parts)), lead, descriptions)
    paths = tuple(os.fsdecode(x) for x in sources if isinstance(x, str | PathLike))
    return _with_group_names(with_described_labels(replace(joined, paths=paths), descriptions), groups)


def _read_kept_labels(source: Any, reading: Reading) -> Labelled[Any] | None:
    """Read a file of `zhima label`. Any other source gives None."""
    if not is_label_file(source):
        return None
    task, rows = read_label_file(Path(source).expanduser())
    if task and reading.task not in (None, task):
        raise DataError(f"{source} has labels for {task}, and --task is {reading.task}.")
    return as_labelled(os.fsdecode(source), task, rows.values()) if task else None


def _task_of(parts: Iterable[Labelled[Any]]) -> str:
    task, *more = {part.task for part in parts}
    if more:
        raise DataError(f"These files have labels for different tasks: {listed(sorted([task, *more]))}.")
    return task


def _with_group_names(data: Labelled[Any], groups: dict[Input, str]) -> Labelled[Any]:
    """Give each row with no label of its own the name of its group."""
    if not groups:
        return data
    if not TASKS[data.task].has_classes:
        warn(f"The groups' names are not used, as they are classes, and the task is {data.task}.")
        return data
    names = spellings(groups.values(), list(counts := data.summary["labels"]))
    weak = {item: names[groups[item]] for item in distinct(list(groups), data.inputs)}
    note(f"{len(weak):,} rows take a weak label from their group: {listed(sorted({*names.values()}))}.")
    labels = dict.fromkeys(sorted(names.values()), 0) | counts
    return replace(data, group_names=weak, summary=data.summary | {"labels": labels})


def _read_parts(
    files: list[Survey], descriptions: Descriptions, may_lack_labels: bool
) -> tuple[Labelled[Any], list[Labelled[Any]]]:
    """Read each file. The one with the clearest labels sets the task and columns for the others."""
    first = max(files, key=lambda file: file.label_evidence(descriptions))
    if first.lists_suspects:  # its few rows show the task less well than their own file does
        sources = (x.holding_labels_of(first) for x in files if not x.lists_suspects)
        if source := next(filter(None, sources), None):
            files = [source if file.source is source.source else file for file in files]
            first = source
    if descriptions:
        labelled = first.shows_labels(descriptions)
    else:  # a column that every row of every file has filled leaves nothing to label, so it is not the one
        labelled = not may_lack_labels or first.shows_labels(()) or first.is_partly_filled(files)
    if not labelled:
        if (column := first.reading.label_column) and not any(file.named for file in files):
            warn(f"There is no column '{column}', so it is taken for a new one, and no row has a label.")
        parts = [read_texts(file.source, file.reading, None) for file in files]
        return parts[0], parts
    lead = read_labelled(first.source, first.reading_for(descriptions), unlabelled=True)

    def read(file: Survey) -> Labelled[Any]:
        file = file.beside(first, lead.columns)
        known = [*lead.summary["labels"], *descriptions]
        if TASKS[lead.task].reader.labels_are_names and not file.shows_labels(known):
            return read_texts(file.source, file.reading, lead)
        reading = file.reading_for(known).model_copy(update={"task": lead.task})
        if "-1" in known and not reading.minus_one:  # a few rows may not show that it is one of a scale
            reading = reading.model_copy(update={"minus_one": "class"})
        return read_labelled(file.source, reading, lead.columns, unlabelled=True)

    return lead, [lead if file is first else read(file) for file in files]


def read_texts(source: Any, reading: Reading, like: Labelled[Any] | None) -> Labelled[Any]:
    """Read every row of a source as unlabelled, by the columns of `like` if that is given."""
    task = like.task if like else reading.task or Classify.reader.task
    reading = reading.model_copy(update={"task": task, "target": None})
    inputs, places, columns = [], list[Origin](), like.columns if like else None
    for entry in read_entries(source, reading, columns, False):
        if isinstance(item := entry.item, Input) and item.text.strip() and entry.origin:
            inputs.append(item)
            places.append(entry.origin)
            columns = columns or entry.columns
    if not (inputs and columns):
        raise DataError(f"{source if isinstance(source, str | PathLike) else 'The data'} has no text.")
    columns = columns if like else columns.model_copy(update={"label": reading.label_column})
    return Labelled(
        places[0].file,
        [],
        [],
        columns,
        task,
        inputs,
        origins=dict(zip(inputs[::-1], places[::-1], strict=True)),
        summary={"labels": {}},
        unlabelled_places=places,
        has_names=places[0].cells is not None,
    )


def report_unlabelled(data: Labelled[Any]) -> None:
    if (count := len(data.unlabelled)) and TASKS[data.task].reader.uses_unlabelled:
        note(f"{data.name}: {count:,} row{'s' * (count > 1)} with no label.")


def distinct(inputs: Sequence[Input], known: Sequence[Input] = ()) -> list[Input]:
    """Return one copy of each input, leaving out those that are `known`."""
    by_key = dict(zip(input_hashes(inputs[::-1]).tolist(), inputs[::-1], strict=True))
    for key in input_hashes(known).tolist():
        by_key.pop(key, None)
    return list(by_key.values())[::-1]


def _reported(data: Labelled[Any]) -> Labelled[Any]:
    if data.sentence:
        note(data.sentence)
    report_unlabelled(data)
    for warning in data.warnings:
        warn(warning)
    warn_if_unchecked(data)
    return data


def _are_paths(data: Any) -> bool:
    """True if `data` is a list of paths, and not a list of texts."""
    if not (isinstance(data, list | tuple) and data and all(isinstance(x, PathLike | str) for x in data)):
        return False
    exists = os.path.exists(os.path.expanduser(first := data[0]))  # noqa: PTH110, PTH111 (Path may raise)
    return exists or isinstance(first, PathLike) or bool(re.fullmatch(r"\S+\.\w{2,7}", first))


def rereadable(source: Any, folder: Path) -> Any:
    """Return a source that can be read more than once.

    An iterator becomes a list, and a pipe is copied into `folder`.
    """
    if not isinstance(source, str | PathLike):
        return list(source) if isinstance(source, Iterator) else source
    if (path := os.fsdecode(source)) != "-" and not Path(path).is_fifo():
        return source
    with open_file(path) as file, (copy := folder / Path(file.name).name).open("wb") as out:
        file.stream.seek(0)
        shutil.copyfileobj(file.stream, out)
    return copy
