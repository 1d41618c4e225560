"""A sheet with a column of texts under each label."""

from collections.abc import Iterable, Iterator

from zhima.readers.delimited import CsvRecord
from zhima.readers.names import by_name, count_words, is_id_name, is_label_name
from zhima.readers.profiles import profile_of
from zhima.readers.table import Row, Table

Column = list[str]  # down to its last filled cell


def columns_by_label(table: Table, rows: list[list[str]], known_titles: int) -> list[Column]:
    """Give the columns under the first row, if that row could be labels and they could be their texts."""
    reading, wanted, (titles, *body) = table.reading, table.wanted, rows
    told_otherwise = reading.text_column or reading.label_column or reading.task not in (None, "classify")
    if told_otherwise or reading.header is False or wanted.prose or (wanted.trained and not wanted.labels):
        return []
    usual = by_name(titles, ["text"]) or any(is_label_name(x) or is_id_name(x) for x in titles)
    if usual or 2 * known_titles >= len(titles) or any(count_words(x) > 3 for x in titles):
        return []
    columns = []
    for at, title in enumerate(titles):
        cells = [row[at] if at < len(row) else "" for row in body]
        while cells and not cells[-1]:
            cells.pop()
        if cells and not title:
            return []
        columns += [cells] if cells else []
    profiles = [profile_of(list(filter(None, cells))) for cells in columns]
    varied = all(x.distinct > 0.8 * x.filled and not x.aside for x in profiles)
    return columns if varied and sum(x.prose for x in profiles) > max(1, len(columns) / 2) else []


def are_clearly_groups(table: Table, columns: list[Column]) -> bool:
    """True if the columns are clearly lists of texts, one for each label.

    Such lists differ in length. Columns that end together may be pairs, unless a flag rules that out.
    """
    lengths = sorted(map(len, columns))
    ragged = lengths[-1] - lengths[0] > 1 or (lengths[-1] > lengths[0] and len(columns) > 2)
    told = table.wanted.labels and table.reading.task == "classify"
    return bool(told) or (ragged and all(map(all, columns)))


def read_columns_by_label(table: Table, records: Iterable[CsvRecord], start: int, labels: list[str]) -> None:
    """Make a row of each cell below line `start`, labelled with its column's title."""

    def rows() -> Iterator[Row]:
        for record in records:
            if record.problem or "".join(record.cells[len(labels) :]).strip():
                problem = record.problem or "a text is under no label. Put double quotes around each text."
                raise table.error(problem, record.line)
            for label, text in zip(labels, record.cells, strict=False) if record.line > start else ():
                if text.strip():
                    yield Row(record.line, {"text": text, "label": label})

    table.warn("each cell here is taken for the label of the texts under it.", start)
    table.delimiter = None
    table.take(rows())
