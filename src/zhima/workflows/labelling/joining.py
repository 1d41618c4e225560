"""The rows of several files as one set."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import chain
from typing import Any

from zhima.console import note
from zhima.tasks.reader import Labelled
from zhima.tasks.registry import TASKS
from zhima.workflows.labelling.corrections import apply_corrections, lists_suspects
from zhima.workflows.labelling.matching import find_sources, text_key
from zhima.workflows.labelling.rows import FileRow, rows_of
from zhima.workflows.labelling.sheets import sheet_layout
from zhima.workflows.labelling.spelling import names_in, report_new_labels, respell


def join(parts: list[Labelled[Any]], lead: Labelled[Any], described: Collection[str] = ()) -> Labelled[Any]:
    """Join files whose task and columns are those of `lead`. `described` are the labels of `--labels`.

    A later file's label for a text replaces an earlier file's. Then the corrections are made.
    """
    task, layout = TASKS[lead.task], sheet_layout(lead)
    has_sheets = task.reader.labels_are_names
    if len(parts) == 1 and not task.reader.uses_unlabelled:
        return lead
    known = [*described, *(name for part in parts for name in part.summary["labels"])]
    files = [rows_of(part, position, layout, known) for position, part in enumerate(parts)]
    if len(parts) == 1:
        return _with_rows(lead, files[0])

    if has_sheets:
        respell(list(chain(*files)), lead.summary["labels"])
    seen = set(described)
    for part, own in zip(parts, files, strict=True) if task.learns_labels() else ():
        counts = _counts(own) if has_sheets else Counter(part.summary["labels"])
        report_new_labels(part.name, counts, seen)
        seen |= counts.keys()

    lists = [own for own in files if has_sheets and lists_suspects(own)]
    files = [own for own in files if own not in lists]
    if has_sheets:
        _restore_texts(files)
    rows = _latest_labels(files) if task.reader.one_answer else list(chain(*files))
    for sheet in lists:
        apply_corrections(sheet, rows)

    total = _counts(rows) if has_sheets else sum((Counter(x.summary["labels"]) for x in parts), Counter())
    name = " and ".join(part.name for part in parts)
    return replace(_with_rows(lead, rows), name=name, summary={"labels": dict(total)})


def _restore_texts(files: list[list[FileRow]]) -> None:
    """Give each row of a sheet its source's text, which a spreadsheet may have cut or changed."""
    originals = [row for own in files for row in own if not row.origin.added]
    for sheet in (own for own in files if own and "row" in own[0].origin.added):
        for row, source in find_sources(sheet, originals).items():
            row.item = source.item


def _latest_labels(files: list[list[FileRow]]) -> list[FileRow]:
    """Keep, of the rows with one text, those of the last file that labels it."""
    keys = {row: text_key(row.item) for row in chain(*files)}
    latest = {key: row for row, key in keys.items() if row.label is not None}
    kept, replaced = [], Counter[str]()
    for row, key in keys.items():
        if (last := latest.get(key, row)).position == row.position:
            kept.append(row)
        elif row.label is not None:
            replaced[last.origin.file] += 1
    for name, count in replaced.items():
        note(f"{name} labels {count:,} of the earlier rows again, and its labels are the ones used.")
    return kept


def _counts(rows: Iterable[FileRow]) -> Counter[str]:
    return Counter(name for row in rows for name in names_in(row.label))


def _with_rows(lead: Labelled[Any], rows: list[FileRow]) -> Labelled[Any]:
    labelled = [row for row in rows if row.label is not None]
    unlabelled = [row for row in rows if row.label is None]
    return replace(
        lead,
        inputs=[row.item for row in labelled],
        labels=[row.label for row in labelled],
        places=[row.origin for row in labelled],
        unlabelled=[row.item for row in unlabelled],
        unlabelled_places=[row.origin for row in unlabelled],
        origins={row.item: row.origin for row in reversed(rows)},
    )
