"""CSV and TSV: the delimiter, the quoting and the header."""

import csv
import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from itertools import islice

from zhima.console import listed
from zhima.data.limits import LONGEST_LINE, check_width
from zhima.data.names import NUMBER, WHOLE_LINE, count_words, name_key, names_id, names_label, names_text
from zhima.data.places import Places
from zhima.data.table import SAMPLE, Lines, Row, Table
from zhima.errors import DataError

ONE_COLUMN = "\x1f"  # a delimiter that text does not hold
IN_PROSE = ";,|"  # delimiters that text may hold
_MOST_TITLE_ROWS = 10
_UNCLOSED = (
    "a quote opens a cell and does not close at the cell's end. "
    'Close it, and write a quote inside a cell as "".'
)
_NO_VALUE = re.compile(r"(?i)#?n/?a|nan|null|none|unknown|[-?？]+")
Record = tuple[int, list[str]]  # a line's number, and its cells

csv.field_size_limit(max(LONGEST_LINE, csv.field_size_limit()))


class _Unclosed(list[str]):
    """A line whose quote does not close, split as if it had no quotes."""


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
    table: Table, read: Lines, delimiter: str, header: bool | None, expected: Collection[str]
) -> None:
    """Each row gets its first line's number."""
    quoted = delimiter in IN_PROSE or _quoted(read(), delimiter)
    filled = (
        (line, [cell.strip() for cell in cells])
        for line, cells in _records(table, read(), delimiter, quoted)
        if any(map(str.strip, cells)) and not isinstance(cells, _Unclosed)
    )
    sample = list(islice(filled, SAMPLE))
    del filled  # ends that pass over the file
    start, titles = _titles(table, sample, header, expected)
    # pandas counts from 0 and flags count from 1, so its numbers cannot serve as names.
    table.has_header = bool(start) and not _numbers_columns(titles)
    counts = Counter(title or str(number) for number, title in enumerate(titles, 1))
    table.names = [
        f"{title} ({number})" if title and counts[title] > 1 else title or str(number)
        for number, title in enumerate(titles if table.has_header else [""] * len(titles), 1)
    ]
    table.rows = _body(table, _records(table, read(), delimiter, quoted), delimiter, start, titles)


def _titles(
    table: Table, sample: list[tuple[int, list[str]]], header: bool | None, expected: Collection[str]
) -> tuple[int, list[str]]:
    """The header's line, or 0, and a title for each column."""
    name, unit, rows = table.name, table.unit, [cells for _, cells in sample]
    if not rows:
        raise DataError(f"{name} has no rows.")
    check_width(name, max(map(len, rows[:_MOST_TITLE_ROWS])))
    if header is False or (at := _find_header(rows, table, bool(header), expected)) is None:
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return 0, [""] * max(widths, key=lambda width: (widths[width], -width), default=1)
    start, titles = sample[at][0], list(rows[at])
    if header is None and not any(_known(title, expected) for title in titles):
        table.warnings.append(
            f"{name}: {unit} {start} is taken for a header. Pass --no-header if it is a row."
        )
    if at:
        table.warnings.append(f"{name}: the header is on {unit} {start}, and what is above it is left out.")
    # Outside a sheet, a stray cell under no name is more likely the end of a split text than a column.
    while not (table.sheet or titles[-1]):
        if sum(map(bool, _column(rows[at + 1 :], len(titles) - 1))) > len(rows) / 2:
            break
        titles.pop()
    return start, titles


def _body(
    table: Table, records: Iterable[Record], delimiter: str, start: int, titles: list[str]
) -> Iterator[Row]:
    names, width, joined = list(table.names), len(titles), Places()

    def salvaged(cells: list[str]) -> Iterator[tuple[str, str]]:
        return zip(names, [*cells[: width - 1], delimiter.join(cells[width - 1 :])], strict=False)

    for line, cells in records:
        if isinstance(cells, _Unclosed):
            yield table.broken(line, _UNCLOSED, salvaged(cells))
        elif line <= start or (width > 1 and len(cells) < 2 and not "".join(cells).strip()):
            continue
        elif any(map(str.strip, cells[width:])):
            yield table.broken(
                line,
                f"{len(cells)} cells, but the table has {width} columns. "
                f"Put double quotes around a text that holds {delimiter!r}."
                + (
                    "" if table.has_header else f" If each line is one text, pass --text-column {WHOLE_LINE}."
                ),
                salvaged(cells),
            )
        elif start and width > 1 and [cell.strip() for cell in cells[:width]] == titles:
            table.warnings.append(f"{table.place(line)}: the header is repeated, and is left out.")
        else:
            if not table.sheet and _joins_rows(cells, delimiter, width):
                joined.add(line)
            yield line, dict(zip(names, cells + [""] * width, strict=False))
    if joined.count:
        table.warnings.append(
            f"{table.name}: read {joined.rows('a quoted cell whose lines look like rows of their own')}. "
            'If a stray quote joined them, wrap its cell in quotes and write it as "".'
            + (f" Or pass --text-column {WHOLE_LINE}." if width == 1 else "")
        )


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


def _records(table: Table, lines: Iterator[str], delimiter: str, quoted: bool) -> Iterator[Record]:
    """After an unclosed quote, a lenient table goes on from the next line."""
    taken, again, line, reread = list[str](), deque[str](), 1, 0

    def take() -> str | None:
        if (text := again.popleft() if again else next(lines, None)) is not None:
            taken.append(text)
        return text

    how = {"quotechar": '"' if quoted else None, "skipinitialspace": delimiter in IN_PROSE}
    while True:
        try:
            for cells in csv.reader(iter(take, None), delimiter=delimiter, strict=True, **how):  # type: ignore[arg-type]
                yield line, cells
                line += 1 if table.sheet else len(taken)
                taken.clear()
            return
        except csv.Error:
            # Many such quotes could each send it to the file's end and back.
            if not table.lenient or reread > 10 * (line + len(taken)):
                raise DataError(f"{table.place(line)}: {_UNCLOSED}") from None
        yield line, _Unclosed(taken[0].rstrip("\r\n").split(delimiter))
        again.extendleft(reversed(taken[1:]))
        line, reread = line + 1, reread + len(taken)
        taken.clear()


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


def _find_header(rows: list[list[str]], table: Table, certain: bool, expected: Collection[str]) -> int | None:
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
    if _is_data(first, rest):  # but columns may be named by numbers, such as years
        named = any(name_key(cell) in ("text", *expected) for cell in first)
        return at if named and rest and not _comes_again(first, rest) else None
    short = all(count_words(cell) <= 3 and not cell.endswith(tuple(".!?。！？")) for cell in first)
    if any(_known(cell, expected) for cell in first) and (short or len(rest) >= 10):
        return at
    if any(map(_NO_VALUE.fullmatch, first)):
        return None

    columns = [cells for index in range(len(first)) if (cells := list(filter(None, _column(rest, index))))]
    if any(len(cells) > 1 and all(map(NUMBER.fullmatch, cells)) for cells in columns) and all(first):
        return at
    prose = any(sum(count_words(cell) > 3 for cell in cells) > 0.7 * len(cells) for cells in columns)
    closed = any(len(cells) > 3 and min(Counter(cells).values()) > 1 for cells in columns)
    if short and prose and closed:
        return at
    if short and len(rest) > 2 and (prose or (closed and len(rest) >= 20)):
        raise DataError(
            f"{table.name}: {table.unit} 1 ({listed(first)}) could be a header or a row. "
            "Pass --header or --no-header."
        )
    return None


def _is_data(row: list[str], rest: list[list[str]]) -> bool:
    """A header holds no number, and its cells do not come again in other rows of their columns."""
    return any(map(NUMBER.fullmatch, row)) or _comes_again(row, rest)


def _comes_again(row: list[str], rest: list[list[str]]) -> bool:
    others = [other for other in rest if other != row]
    return any(cell in _column(others, at) for at, cell in enumerate(row) if cell)


def _column(rows: list[list[str]], index: int) -> list[str]:
    return [row[index] for row in rows if index < len(row)]


def _known(cell: str, expected: Collection[str]) -> bool:
    cell = cell.strip()
    short_id = names_id(cell) and len(cell.split()) < 3 and cell.casefold() != "no"
    return bool(cell) and (names_text(cell) or names_label(cell) or short_id or name_key(cell) in expected)
