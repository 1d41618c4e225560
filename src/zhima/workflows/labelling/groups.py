"""The names that someone gave to the groups in a workbook of `zhima cluster`."""

import os

from zhima.console import warn
from zhima.errors import NotText
from zhima.readers.cluster_sheets import GROUP, LABEL, title_key
from zhima.readers.files import open_file
from zhima.readers.labels import code_number, is_blank, merge_spellings
from zhima.readers.reading import Reading, Wanted
from zhima.readers.rows import open_table
from zhima.readers.table import Table
from zhima.readers.workbooks import MARKS, group_records
from zhima.tasks.reader import Reader
from zhima.text.inputs import Input


def named_groups(source: object, reading: Reading | None = None) -> dict[Input, str]:
    """Map each row's text to the name of its group, if it has one. Any other source gives nothing.

    `reading` names the text's column, if the rows do not make it clear.
    """
    if not (isinstance(source, str | os.PathLike) and (names := _names_by_group(os.fsdecode(source)))):
        return {}
    reading = (reading or Reading()).model_copy(update={"sheet": None})
    named: dict[Input, str] = {}
    with open_table(source, reading, Wanted()) as table:
        if table.group_column is None:
            raise table.error(
                f"{table.format} has no column '{GROUP}', so the groups' names cannot reach its rows. "
                "Put that column back, or cluster the file again."
            )
        reader = Reader[str](table)
        for row in table.rows:
            group = _group_number(table, (row.original or row.cells).get(table.group_column), row.number)
            if group in names and not reader.is_empty(item := reader.input_of(row)):
                named.setdefault(item, names[group])
    return named


def _names_by_group(path: str) -> dict[str, str]:
    # A pipe can be read only once, and that is for the reader of its rows.
    if not os.path.isfile(os.path.expanduser(path)):  # noqa: PTH111, PTH113 (Path may raise)
        return {}
    with open_file(path) as file:
        table = Table(file.name)
        try:
            records = group_records(table, file.stream) if file.start(8).startswith(MARKS) else []
        except NotText:  # not a workbook after all; the reader of its rows will report that
            return {}
    if not records:
        return {}
    header = next((x for x in records if {GROUP, LABEL} <= {*map(title_key, x.cells)}), None)
    if header is None:
        raise table.error(f"{table.format} needs its columns '{GROUP}' and '{LABEL}'. Put them back.")
    group_at, label_at = map([*map(title_key, header.cells)].index, (GROUP, LABEL))
    labelled = [x for x in records if x.line > header.line and not is_blank(x.cells[label_at])]
    spelling = merge_spellings(table, [x.cells[label_at] for x in labelled])
    names: dict[str, str] = {}
    for record in labelled:
        name = spelling[record.cells[label_at]]
        if (group := _group_number(table, record.cells[group_at], record.line)) is None:
            raise table.error(f"in {table.format}, the label {name!r} is beside no group.", record.line)
        if names.setdefault(group, name) != name:
            problem = f"in {table.format}, group {group} is named both {names[group]!r} and {name!r}."
            raise table.error(f"{problem} Keep one.", record.line)
    for warning in table.warnings:
        warn(warning)
    return names


def _group_number(table: Table, cell: object, row: int) -> str | None:
    """Read a cell of the column `group`. An empty one gives None."""
    if not (text := "" if cell is None else str(cell).strip()):
        return None
    if (number := code_number(text)) is None:
        raise table.error(
            f"in {table.format}, the group {text!r:.40} is no number. A name goes in a column '{LABEL}'.", row
        )
    return number
