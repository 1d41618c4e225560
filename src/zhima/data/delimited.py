"""CSV and TSV: the delimiter, the quoting and the header."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice

from zhima.console import listed
from zhima.data.names import NUMBER, WHOLE_LINE, count_words, name_key, names_id, names_label, names_text
from zhima.data.places import Places
from zhima.errors import DataError

ONE_COLUMN = "\x1f"  # a delimiter that text does not hold
IN_PROSE = ";,|"  # delimiters that text may hold
SAMPLE = 1000
_MOST_TITLE_ROWS = 10

csv.field_size_limit(2**31 - 1)


def find_delimiter(
    sample: list[str], expected: Collection[str], among: str, least: float, columns_wanted: bool
) -> str | None:
    """The delimiter that reveals a header, or one of `among` that splits over the share `least` of rows."""
    scores = {}
    for delimiter in "\t" + IN_PROSE:
        quote = None if delimiter == "\t" and not _quoted(sample, "\t") else '"'
        rows = [
            row for row in csv.reader(sample, delimiter=delimiter, quotechar=quote) if "".join(row).strip()
        ]
        split = [row for row in rows if len(row) > 1 and (len(row) > 2 or row[0])]
        if not split:
            continue
        share = len(split) / len(rows)
        known = [sum(_known(cell, expected) for cell in row) for row in rows[:_MOST_TITLE_ROWS]]
        # A space follows a comma in prose, and seldom follows a delimiter.
        tight = sum(not row[1].startswith(" ") for row in split) / len(split)
        prose = delimiter != "\t" and tight < 0.5 and not columns_wanted
        if (
            known[0] > 1
            or (max(known) > 1 and share > 0.5)
            or (known[0] and share > 0.9 and tight > 0.5)
            or (delimiter in among and share > least and not prose)
        ):
            alike = max(Counter(map(len, split)).values()) / len(rows)
            scores[delimiter] = (max(known) > 1, alike + tight / 2)
    return max(scores, key=scores.__getitem__, default=None)


def read_delimited(
    lines: Callable[[], Iterator[str]],
    name: str,
    delimiter: str,
    header: bool | None,
    expected: Collection[str],
    warnings: list[str],
) -> tuple[list[str], bool, Iterator[tuple[int, dict[str, object]]]]:
    """The column names, whether a header gave them, and each row with its first line's number."""
    quoted = delimiter in IN_PROSE or _quoted(lines(), delimiter)
    filled = (
        record for record in _records(lines(), name, delimiter, quoted) if any(map(str.strip, record[1]))
    )
    sample = [(line, [cell.strip() for cell in cells]) for line, cells in islice(filled, SAMPLE)]
    del filled  # ends that pass over the file
    rows = [cells for _, cells in sample]
    if not rows:
        raise DataError(f"{name} has no rows.")
    at = None if header is False else _find_header(rows, name, bool(header), expected)
    if at is None:
        widths = Counter(len(row) for row in rows if len(row) > 1)
        start, titles = 0, [""] * max(widths, key=lambda width: (widths[width], -width), default=1)
    else:
        start, titles = sample[at][0], list(rows[at])
        if header is None and not any(_known(title, expected) for title in titles):
            warnings.append(f"{name}: line {start} is taken for a header. Pass --no-header if it is a row.")
        if at:
            warnings.append(f"{name}: the header is on line {start}, and what is above it is left out.")
        # A stray cell under no name is more likely the end of a split text than a column.
        while not titles[-1] and sum(map(bool, _column(rows[at + 1 :], len(titles) - 1))) <= len(rows) / 2:
            titles.pop()
    # pandas counts from 0 and flags count from 1, so its numbers cannot serve as names.
    named = at is not None and not _numbers_columns(titles)
    names = [
        f"{title} ({number})" if title and titles.count(title) > 1 else title or str(number)
        for number, title in enumerate(titles if named else [""] * len(titles), 1)
    ]

    def body() -> Iterator[tuple[int, dict[str, object]]]:
        width, joined = len(names), Places()
        for line, cells in _records(lines(), name, delimiter, quoted):
            if line <= start or (width > 1 and len(cells) < 2 and not "".join(cells).strip()):
                continue
            if any(map(str.strip, cells[width:])):
                raise DataError(
                    f"{name}, line {line}: {len(cells)} cells, but the table has {width} columns. "
                    f"Put double quotes around a text that holds {delimiter!r}."
                    + ("" if named else f" If each line is one text, pass --text-column {WHOLE_LINE}.")
                )
            if _joins_rows(cells, delimiter, width):
                joined.add(line)
            if start and width > 1 and [cell.strip() for cell in cells[:width]] == titles:
                warnings.append(f"{name}, line {line}: the header is repeated, and is left out.")
            else:
                yield line, dict(zip(names, cells + [""] * width, strict=False))
        if joined.count:
            warnings.append(
                f"{name}: read {joined.rows('a quoted cell whose lines look like rows of their own')}. "
                'If a stray quote joined them, wrap its cell in quotes and write it as "".'
                + (f" Or pass --text-column {WHOLE_LINE}." if width == 1 else "")
            )

    return names, named, body()


def _joins_rows(cells: list[str], delimiter: str, width: int) -> bool:
    """Two stray quotes make valid CSV of the rows between them."""
    first, *rest = re.split(r"[\r\n]+", delimiter.join(map(str.strip, cells)))
    return (
        bool(rest)
        and first.count(delimiter) >= width - 1
        and all(line.count(delimiter) == width - 1 for line in rest)
        # A full stop that slipped onto its own line is no row's text.
        and not any(re.search(r"[\r\n][^\w\r\n]*\Z", cell.strip()) for cell in cells)
    )


def _numbers_columns(row: list[str]) -> bool:
    """The header that pandas writes for unnamed columns: `0,1`, or `,0,1` with the index."""
    cells = row if row[0] else row[1:]
    return bool(cells) and cells == [str(number) for number in range(len(cells))]


def _records(
    lines: Iterable[str], name: str, delimiter: str, quoted: bool
) -> Iterator[tuple[int, list[str]]]:
    quote = '"' if quoted else None
    reader = csv.reader(
        lines, delimiter=delimiter, quotechar=quote, strict=True, skipinitialspace=delimiter in IN_PROSE
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise DataError(
            f"{name}, line {line}: a quote opens a cell and does not close at the cell's end. "
            'Close it, and write a quote inside a cell as "".'
        ) from None


def _quoted(lines: Iterable[str], delimiter: str) -> bool:
    """Whether quotes wrap cells, as a spreadsheet writes them, or are just part of the text."""
    counts: list[int] = []

    def counted() -> Iterator[str]:
        for line in lines:
            counts.append(line.count(delimiter))
            yield line

    width, wraps_lines = 0, False
    try:
        for cells in csv.reader(counted(), delimiter=delimiter, strict=True):
            width = max(width, len(cells)) if len(counts) == 1 else width or len(cells)
            if len(counts) > 1:
                if min(counts) >= max(width - 1, 1):  # each line is a whole row: two stray quotes met
                    return False
                wraps_lines = True
            counts.clear()
    except csv.Error:
        return wraps_lines
    return True


def _find_header(rows: list[list[str]], name: str, certain: bool, expected: Collection[str]) -> int | None:
    if _numbers_columns(rows[0]):
        return 0
    top = rows[:_MOST_TITLE_ROWS]
    for at, row in enumerate(top):
        narrower = all(sum(map(bool, above)) < sum(map(bool, row)) for above in top[:at])
        if sum(_known(cell, expected) for cell in row) > 1 and (narrower or not _is_data(top[0], rows[1:])):
            return at
    at = next((at for at, row in enumerate(top) if sum(map(bool, row)) > 1), 0)
    if at and _known(top[0][0], expected):
        at = 0
    first, rest = rows[at], rows[at + 1 :]
    if certain or all(_known(cell, expected) for cell in first if cell):
        return at
    if _is_data(first, rest):
        return None
    short = all(count_words(cell) <= 3 and not cell.endswith(tuple(".!?。！？")) for cell in first)
    if any(_known(cell, expected) for cell in first) and (short or len(rest) >= 10):
        return at

    columns = [cells for index in range(len(first)) if (cells := list(filter(None, _column(rest, index))))]
    if any(len(cells) > 1 and all(map(NUMBER.fullmatch, cells)) for cells in columns) and all(first):
        return at
    prose = any(sum(count_words(cell) > 3 for cell in cells) > 0.7 * len(cells) for cells in columns)
    closed = any(len(cells) > 3 and min(Counter(cells).values()) > 1 for cells in columns)
    if short and prose and closed:
        return at
    if short and len(rest) > 2 and (prose or (closed and len(rest) >= 20)):
        raise DataError(
            f"{name}: line 1 ({listed(first)}) could be a header or a row. Pass --header or --no-header."
        )
    return None


def _is_data(row: list[str], rest: list[list[str]]) -> bool:
    """A header holds no number, and its cells do not come again in other rows of their columns."""
    others = [other for other in rest if other != row]
    return any(NUMBER.fullmatch(cell) or cell in _column(others, at) for at, cell in enumerate(row) if cell)


def _column(rows: list[list[str]], index: int) -> list[str]:
    return [row[index] for row in rows if index < len(row)]


def _known(cell: str, expected: Collection[str]) -> bool:
    cell = cell.strip()
    short_id = names_id(cell) and len(cell.split()) < 3 and cell.casefold() != "no"
    return bool(cell) and (names_text(cell) or names_label(cell) or short_id or name_key(cell) in expected)
