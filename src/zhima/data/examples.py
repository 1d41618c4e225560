"""Labelled rows to train or score on, and inputs to predict."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from zhima.console import note, warn
from zhima.data.choosing import choose_columns
from zhima.data.columns import Columns, Reading, TaskName
from zhima.data.delimited import SAMPLE
from zhima.data.labelled import Labelled
from zhima.data.places import Places
from zhima.data.tables import Row, Table, as_row
from zhima.data.tasks import choice, classify, multilabel, qa, regress, tag, translate
from zhima.data.tasks.detection import Chooser, infer_task
from zhima.data.tasks.opening import open_rows, unnest
from zhima.data.tasks.rows import describe, is_empty, located, text_input
from zhima.errors import DataError
from zhima.text.inputs import Input

_READERS: dict[str | None, tuple[Chooser, Callable[[Table, list[Row], Columns], Labelled[Any]]]] = {
    "classify": (choose_columns, classify.read),
    "multilabel": (multilabel.choose, multilabel.read),
    "regress": (regress.choose, regress.read),
    "tag": (tag.choose, tag.read),
    "qa": (qa.choose, qa.read),
    "choice": (choice.choose, choice.read),
    "translate": (translate.choose, translate.read),
}
# The other tasks take a text or a pair, in whichever columns a classifier would.
_INPUTS = {"tag": tag.input_of, "qa": text_input, "choice": choice.input_of, "translate": text_input}


def read_labelled(source: object, reading: Reading, trained: Columns | None = None) -> Labelled[Any]:
    """Every row that has a text and a label. `trained` is the columns of the training data, if known."""
    with open_rows(source, reading, trained, labelled=True) as (table, task):
        rows = [row for row in table.rows if any(str(cell).strip() for cell in row[1].values())]
    if not rows:
        raise DataError(f"There are no rows in {table.name}.")
    table.names = list(dict.fromkeys(chain(table.names, *(cells for _, cells in rows))))
    # Spread out, because a file may be sorted by label. An odd step does not fall in with alternating labels.
    sample = [cells for _, cells in rows[:: len(rows) // (2 * SAMPLE) | 1]]
    if "text_pair" in table.names and not any(cells.get("text_pair") for cells in sample):
        sample += islice((cells for _, cells in rows if cells.get("text_pair")), 1)
    choose, read = _READERS[task or infer_task(table, rows, sample, reading, trained)]
    return read(table, rows, choose(table, sample, reading, trained, True))


def read_inputs(source: object, reading: Reading, trained: Columns | None = None) -> Iterator[Input]:
    """One input for each row, in order, without holding the file in memory."""
    with open_rows(source, reading, trained, labelled=False) as (table, task):
        if not (sample := table.peek()):
            if table.encoding:
                raise DataError(f"There are no rows in {table.name}.")
            return
        choose = _READERS[task if task in _INPUTS else "classify"][0]
        columns = choose(table, sample, reading, trained, False)
        input_of = _INPUTS.get(task or "", text_input)
        if table.encoding:
            lines = len(table.names) == 1 and not table.has_header
            layout = "one text a line" if lines else describe(columns)
            note(f"Reading {table.name} ({table.format}, {table.encoding}): {layout}.")
        # The sample cannot show that no later row has a pair.
        pair_unseen = not (
            columns.pair or reading.text_column or "text_pair" in columns.text or task in _INPUTS
        )
        paired = Columns(text=columns.text, pair="text_pair")
        empty, unpaired = Places(table.unit), Places(table.unit)
        for number, cells in tag.sentences(table, table.rows, columns) if task == "tag" else table.rows:
            if not cells.keys() & {*columns.text, "text", "tokens"}:
                raise DataError(f"{table.place(number)}: this row has no '{columns.text[0]}'.")
            late_pair = pair_unseen and cells.get("text_pair")
            if late_pair and trained:
                unpaired.add(number)
            with located(table, number):
                example = input_of(cells, paired if late_pair and not trained else columns)
            if is_empty(example, task == "qa" or bool(trained and trained.pair)):
                empty.add(number)
            _flush(table)
            yield example
        if unpaired.count:
            table.warnings.append(
                f"{table.name}: the model takes one text, so only the first is used in "
                f"{unpaired.rows('a text_pair')}."
            )
        if empty.count:
            table.warnings.append(
                f"{table.name}: kept {empty.rows('an empty text')}, so that results line up with rows."
            )
        _flush(table)


def as_input(row: Mapping[Any, Any], trained: Columns | None, task: TaskName | None) -> Input:
    """A row with the columns that the model was trained on is an input too."""
    if task is None or task not in _INPUTS:
        if not (trained and all(isinstance(row.get(name), str) for name in trained.text)):
            return Input.of(row)
        text = " ".join(row[name] for name in trained.text)
        return Input.of({"text": text, "text_pair": row.get(trained.pair or "text_pair")})
    table = Table("the input", has_header=True)
    cells = unnest(as_row(table, 1, row)[1])
    table.names = list(cells)
    if not (trained and cells.keys() == {*trained.text, *trained.choices, trained.pair or trained.text[0]}):
        try:
            trained = _READERS[task][0](table, [cells], Reading(task=task), trained, False)
        except DataError:
            keys = {"qa": "'question' and 'context'", "choice": "'text' and 'choices'"}.get(task, "'text'")
            raise DataError(f"An input for the task {task} has {keys}; not {row!r:.80}.") from None
    return _INPUTS[task](cells, trained)


def _flush(table: Table) -> None:
    while table.warnings:
        warn(table.warnings.pop(0))
