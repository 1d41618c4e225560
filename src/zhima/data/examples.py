"""Labelled rows to train or score on, and inputs to predict."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

from zhima.console import listed, note, warn
from zhima.data.choosing import choose_columns
from zhima.data.columns import Columns, Reading
from zhima.data.delimited import SAMPLE
from zhima.data.labels import is_list, looks_continuous, looks_tagged, merge_spellings, tidy
from zhima.data.places import Places
from zhima.data.tables import Table, open_table
from zhima.errors import DataError
from zhima.text.inputs import Input


@dataclass(frozen=True)
class Labelled:
    name: str  # the file as the user named it, or "the data"
    inputs: list[Input]
    labels: list[str]
    columns: Columns
    encoding: str | None  # None for data in memory
    warnings: list[str]


def read_labelled(source: object, reading: Reading, trained: Columns | None = None) -> Labelled:
    """Every row that has a text and a label. `trained` is the columns of the training data, if known."""
    with open_table(source, reading, trained, labelled=True) as table:
        rows = [row for row in table.rows if any(str(cell).strip() for cell in row[1].values())]
    if not rows:
        raise DataError(f"There are no rows in {table.name}.")
    table.names = list(dict.fromkeys(chain(table.names, *(cells for _, cells in rows))))
    # Spread out, because a file may be sorted by label. An odd step does not fall in with alternating labels.
    sample = [cells for _, cells in rows[:: len(rows) // (2 * SAMPLE) | 1]]
    if "text_pair" in table.names and not any(cells.get("text_pair") for cells in sample):
        sample += islice((cells for _, cells in rows if cells.get("text_pair")), 1)
    columns = choose_columns(table, sample, reading, trained, labelled=True)

    inputs, labels, numbers = [], [], []
    left_out = {"an empty text": Places(table.unit), "no label": Places(table.unit)}
    for number, cells in rows:
        example, label = _input(table, number, cells, columns), cells.get(columns.label or "", "")
        if is_list(label):
            raise DataError(
                f"{table.place(number)}: the label {label!r:.60} is not a single value. zhima trains "
                "classifiers with one label a row: keep one, or pick another column with --label-column."
            )
        if _is_empty(example, bool(columns.pair)):
            left_out["an empty text"].add(number)
        elif not tidy(str(label)):
            left_out["no label"].add(number)
        else:
            inputs.append(example)
            labels.append(str(label))
            numbers.append(number)
    if not inputs:
        raise DataError(f"No row of {table.name} has both a text and a label ({_describe(columns)}).")
    for reason, places in left_out.items():
        if places.count:
            table.warnings.append(f"{table.name}: left out {places.rows(reason)}.")

    chosen = reading.label_column is not None or (trained is not None and trained.label == columns.label)
    if not chosen and (looks_continuous(labels) or looks_tagged(labels)):
        kind = "tags for single words" if looks_tagged(labels) else "continuous numbers"
        raise DataError(
            f"{table.name}: column '{columns.label}' holds {kind} ({listed(labels[:3])}), and zhima only "
            f'classifies texts. To make each value a class, pass --label-column "{columns.label}".'
        )
    if table.format == "CSV":
        _check_swallowed(table, numbers, inputs, set(labels))
    labels, merged = merge_spellings(labels, table.name)
    return Labelled(table.name, inputs, labels, columns, table.encoding, table.warnings + merged)


def read_inputs(source: object, reading: Reading, trained: Columns | None = None) -> Iterator[Input]:
    """One input for each row, in order, without holding the file in memory."""
    with open_table(source, reading, trained) as table:
        if not (sample := table.peek()):
            if table.encoding:
                raise DataError(f"There are no rows in {table.name}.")
            return
        columns = choose_columns(table, sample, reading, trained, labelled=False)
        if table.encoding:
            lines = len(table.names) == 1 and not table.has_header
            layout = "one text a line" if lines else _describe(columns)
            note(f"Reading {table.name} ({table.format}, {table.encoding}): {layout}.")
        # The sample cannot show that no later row has a pair.
        pair_unseen = not (columns.pair or reading.text_column or "text_pair" in columns.text)
        paired = Columns(text=columns.text, pair="text_pair")
        empty, unpaired = Places(table.unit), Places(table.unit)
        for number, cells in table.rows:
            if not cells.keys() & {*columns.text, "text", "tokens"}:
                raise DataError(f"{table.place(number)}: this row has no '{columns.text[0]}'.")
            late_pair = pair_unseen and cells.get("text_pair")
            if late_pair and trained:
                unpaired.add(number)
            example = _input(table, number, cells, paired if late_pair and not trained else columns)
            if _is_empty(example, bool(trained and trained.pair)):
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


def _flush(table: Table) -> None:
    while table.warnings:
        warn(table.warnings.pop(0))


def _is_empty(example: Input, pair_needed: bool) -> bool:
    return not example.text.strip() or (pair_needed and not (example.pair or "").strip())


def _input(table: Table, number: int, cells: dict[str, object], columns: Columns) -> Input:
    # JSON rows may differ from one another: some strings, some objects, some already split.
    parts = [cells[name] for name in columns.text if name in cells] or [
        cells.get("text", cells.get("tokens", ""))
    ]
    try:
        if isinstance(parts[0], list) and parts == [cells.get("tokens")]:
            return Input.of({"tokens": parts[0]})
        texts = [Input.of({"text": part}).text for part in parts]
        text = texts[0] if len(texts) == 1 else " ".join(filter(str.strip, texts))
        return Input.of({"text": text, "text_pair": cells.get(columns.pair) if columns.pair else None})
    except DataError as error:
        raise DataError(f"{table.place(number)}: {error}") from None


def _check_swallowed(table: Table, numbers: list[int], inputs: list[Input], labels: set[str]) -> None:
    """Two stray quotes make valid CSV of the rows between them. Their labels give them away."""
    for number, example in zip(numbers, inputs, strict=True):
        lines = [re.split("[,;]", line) for line in f"{example.text}{example.pair or ''}".splitlines()]
        if len(lines) > 1 and (
            all(len(cells) > 1 and cells[-1] in labels for cells in lines[:-1])
            or all(len(cells) > 1 and cells[0] in labels for cells in lines[1:])
        ):
            raise DataError(
                f"{table.place(number)}: a quote opens here and swallows the rows below. "
                'Close it, and write a quote inside a cell as "".'
            )


def _describe(columns: Columns) -> str:
    roles = {"text": "' + '".join(columns.text), "pair": columns.pair, "label": columns.label}
    return ", ".join(f"{role} in column '{name}'" for role, name in roles.items() if name)
