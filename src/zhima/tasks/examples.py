"""Labelled rows to train or score on, and inputs to predict."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from typing import Any, NamedTuple

from zhima.console import note, warn
from zhima.errors import DataError
from zhima.readers.lines import PLAIN
from zhima.readers.reading import Reading, Wanted
from zhima.readers.refusals import unclear
from zhima.readers.result_columns import OFF_TOPIC_KEY
from zhima.readers.rows import open_table
from zhima.readers.table import Fault, Row, RowTally, Table
from zhima.storage.manifest import Columns
from zhima.tasks.reader import Labelled, Origin, Reader, describe, excerpt, summary_of, text_input, title_of
from zhima.tasks.registry import TASKS, task_named
from zhima.text.inputs import Input

_TEXTS_SHOWN = 5


class Entry(NamedTuple):
    """A row to predict: its own columns, and its input or else what is wrong with it."""

    cells: Mapping[str, object]
    item: Input | DataError
    place: str = "--text"
    origin: Origin | None = None
    columns: Columns | None = None
    group_column: str | None = None  # the one of its columns that `zhima cluster` added


def read_labelled(
    source: object, reading: Reading, trained: Columns | None = None, unlabelled: bool = False
) -> Labelled[Any]:
    """Read every row that has a text and a label. `trained` is the columns of the training data, if known."""
    with open_table(
        source, reading, _wanted(reading.task, trained, labels=True, unlabelled=unlabelled)
    ) as table:
        if not table.sample:
            raise table.error("there are no rows in it.")
        return (task_named(reading.task).reader(table) if reading.task else _recognised(table)).read()


def read_unlabelled(source: object, reading: Reading) -> Labelled[Any]:
    """Sum up a file that has texts and no labels."""
    with open_table(source, reading, _wanted(reading.task, None)) as table:
        reader, shown, count = Reader[Any](table), list[tuple[str, str, str]](), 0
        for row in table.rows:
            if isinstance(item := row.error or _input_or_error(reader, row), DataError):
                raise item
            count += not reader.is_empty(item)
            if len(shown) < _TEXTS_SHOWN and not reader.is_empty(item):
                shown.append((str(row.number), "", excerpt(item.text)))
    columns = reader.columns
    layout = "one text a line" if table.format == PLAIN else describe(columns)
    return Labelled(
        table.name,
        [],
        [],
        columns,
        reading.task or "",
        warnings=table.warnings,
        summary=summary_of(table, columns, None, count) | {"unlabelled": count},
        sentence=f"{title_of(table)}: {count:,} texts with no labels; {layout}.",
        overview=[(table.unit, "", "text"), *shown],
    )


def read_and_report(source: object, reading: Reading, trained: Columns | None = None) -> Labelled[Any]:
    data = read_labelled(source, reading, trained)
    note(data.sentence)
    for warning in data.warnings:
        warn(warning)
    return data


def _wanted(task: str | None, trained: Columns | None, **more: bool) -> Wanted:
    possible = [x.reader for x in TASKS.values()] if more.get("labels") else []
    readers = [task_named(task).reader] if task else possible
    titles = re.compile("|".join(filter(None, (reader.titles for reader in readers))) or "(?!)")
    wants = readers[0].wants if task else {"words": any(x.wants.get("words") for x in readers)}
    return Wanted(trained=trained, titles=titles, **{**wants, **more})


def _recognised(table: Table) -> Reader[Any]:
    """Return the reader of the first task that the table fits. If none does, raise the last one's error."""
    if len(table.answers) > 1 and not (table.reading.label_column or table.wanted.trained):
        raise unclear(table, f"{table.tool} has answers to several questions", "--label-column")
    refusal = unclear(table, "its task is not clear. Name that with --task", "--label-column")
    for task in TASKS.values():
        attempt = replace(table, warnings=[])
        try:
            reader = task.reader(attempt)
        except DataError as error:
            refusal = error
            continue
        if reader.fits():
            attempt.warnings[:0] = table.warnings
            return reader
    raise refusal


def read_inputs(source: object, reading: Reading, trained: Columns | None = None) -> Iterator[Input]:
    return (x.item for x in read_entries(source, reading, trained, False) if isinstance(x.item, Input))


def read_entries(source: object, reading: Reading, trained: Columns | None, lenient: bool) -> Iterator[Entry]:
    """Yield an entry for each row, in order, without holding the file.

    A faulty row raises, unless `lenient`.
    """
    wanted = _wanted(reading.task, trained, lenient=lenient)._replace(results=_result_keys(reading.task))
    with open_table(source, reading, wanted) as table:
        if not table.sample:
            if table.encoding:
                raise table.error("there are no rows in it.")
            return
        reader = _input_reader(table)
        columns, empty, unpaired = reader.columns, RowTally(table.unit), RowTally(table.unit)
        if table.encoding:
            layout = "one text a line" if table.format == PLAIN else describe(columns)
            note(f"Reading {table.name} ({table.tool or table.format}, {table.encoding}): {layout}.")
        # The sample cannot show that no later row has a pair.
        late_pairs = type(reader) is Reader and not (
            columns.pair or reading.text_column or "text_pair" in columns.text
        )
        for row in reader.rows():
            if late_pairs and trained and row.cells.get("text_pair"):
                unpaired.add(row.number)
            elif late_pairs:
                paired = row.cells.get("text_pair")
                reader.columns = Columns(text=columns.text, pair="text_pair") if paired else columns
            item = row.error or _input_or_error(reader, row)
            if isinstance(item, DataError) and not lenient:
                raise item
            if isinstance(item, Input) and reader.is_empty(item):
                empty.add(row.number)
            _flush(table)
            yield Entry(
                row.original or row.cells,
                item,
                f"{table.name}, {table.unit} {row.number}",
                Origin.of(table, row),
                columns,
                table.group_column,
            )
        if unpaired.count:
            table.warn(
                f"the model takes one text, so only the first is used in {unpaired.rows('a text_pair')}."
            )
        if empty.count:
            table.warn(f"kept {empty.rows('an empty text')}, so that results line up with rows.")
        _flush(table)


def _result_keys(task: str | None) -> tuple[tuple[str, ...], ...]:
    """List the keys that `predict` writes for each task.

    Results with a single key count only for `task` itself.
    """
    keys = {name: tuple(field.name for field in fields(x.returns)) for name, x in TASKS.items()}
    current = [own for name, own in keys.items() if len(own) > 1 or name == task]
    earlier = [tuple(key for key in own if key != OFF_TOPIC_KEY) for own in current if OFF_TOPIC_KEY in own]
    return (*current, *earlier)


def _input_reader(table: Table) -> Reader[Any]:
    """Choose the reader of inputs.

    A task with no special needs takes a text or a pair, as a classifier would.
    """
    own = task_named(table.reading.task).reader if table.reading.task else Reader
    return own(table) if own.wants else Reader(table)


def _input_or_error(reader: Reader[Any], row: Row) -> Input | DataError:
    try:
        if not row.cells.keys() & {*reader.columns.text, "text", "tokens"}:
            raise Fault(f"no '{reader.columns.text[0]}'")
        return reader.input_of(row)
    except DataError as error:
        problem = f"this row has {error}." if isinstance(error, Fault) else error.problem
        return reader.table.error(problem, row.number)


def as_input(row: Mapping[Any, Any], trained: Columns | None, task: str | None) -> Input:
    """Convert a dict to an input. It has the usual keys, or the columns that the model was trained on."""
    columns = trained or Columns(text=("text",))
    pair = columns.pair or "text_pair"
    if task and task_named(task).reader.wants:
        return _through_table(row, trained, task)
    if row.keys() >= {*columns.text}:
        own = {name: row[name] for name in (*columns.text, pair) if name in row}
        item = text_input(Table("").row(1, own).cells, Columns(text=columns.text, pair=pair))
    elif row.keys() & {"text", "tokens", "question"}:
        item, pair = Input.of(row), "text_pair"
    else:
        return _through_table(row, trained, task)
    # A null is an empty second text where the model reads pairs, and else it is none.
    return replace(item, pair=item.pair or ("" if columns.pair and pair in row else None))


def _through_table(row: Mapping[Any, Any], trained: Columns | None, task: str | None) -> Input:
    with open_table([row], Reading(task=task), _wanted(task, trained)) as table:
        try:
            reader = _input_reader(table)
        except DataError:
            reader = None
        if reader is None or (
            type(reader) is Reader and not (trained and reader.columns.text == trained.text)
        ):
            keys = task_named(task).reader.keys if task else Reader.keys
            raise DataError(
                f"An input has {keys}, or the columns that the model was trained on; not {row!r:.80}."
            )
        return reader.input(table.sample[0])


def _flush(table: Table) -> None:
    while table.warnings:
        warn(table.warnings.pop(0))
