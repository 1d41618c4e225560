"""Turning the records of a CSV, a TSV or a sheet into rows: the header, and the cells under it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from zhima.console import listed
from zhima.readers.cells import is_number
from zhima.readers.column_groups import are_clearly_groups, columns_by_label, read_columns_by_label
from zhima.readers.delimited import IN_PROSE, CsvRecord
from zhima.readers.labels import look_like_classes
from zhima.readers.limits import MOST_COLUMNS, check_width
from zhima.readers.names import count_words, is_id_name, is_label_name, is_text_name, name_key
from zhima.readers.predictions import has_numbered_columns, result_keys
from zhima.readers.reading import WHOLE_LINE
from zhima.readers.spills import ends_with_text, width_before_spills
from zhima.readers.table import SAMPLE, Row, RowTally, Table

_MOST_TITLE_ROWS = 10
_NO_VALUE = re.compile(r"(?i)#?n/?a|nan|null|none|unknown|[-?？]+")
_TOTAL = re.compile(r"(?i)((grand )?totals?|sum|合计|总计|合計|總計)[:：]?")
_QUESTION_ENDINGS = tuple("?？:：")
_UNNAMED = re.compile(r"|Unnamed: \d+")
# Qualtrics has two more rows of headings, and SurveyMonkey one.
_SUBHEADING = re.compile(r'\{"ImportId":.*|Open-Ended Response')


def read_grid(table: Table, records: Iterator[CsvRecord]) -> None:
    """Find the header and the columns' names, and give the table the rows below."""
    first = list(islice(records, SAMPLE))
    valid = (x for x in first if "".join(x.cells).strip() and not x.problem)
    filled = [(x.line, [cell.strip() for cell in x.cells]) for x in valid]
    if not (rows := [cells for _, cells in filled]):
        raise table.error(next((x.problem for x in first if x.problem), "it has no rows."))
    check_width(table.name, max(map(len, rows[:_MOST_TITLE_ROWS])))
    by_label = columns_by_label(table, rows, count_known_names(table, rows[0]))
    if by_label and are_clearly_groups(table, by_label):
        return read_columns_by_label(table, chain(first, records), filled[0][0], rows[0])
    below = next((i for i, row in enumerate(rows[:3]) if any(map(_SUBHEADING.fullmatch, row))), 0)
    at = None if table.reading.header is False else 0 if below else _find_header(table, rows, bool(by_label))
    commas = table.delimiter in tuple(IN_PROSE)  # which a text may hold unquoted
    if at is None:
        widths = Counter(len(row) for row in rows if len(row) > 1)
        usual = max(widths, key=lambda width: (widths[width], -width), default=1)
        start, titles = 0, [""] * ((commas and width_before_spills(rows)) or usual)
    else:
        start, titles = filled[at + below][0], list(rows[at])
        if table.reading.header is None and not (
            below or count_known_names(table, titles) or _are_default_titles(titles)
        ):
            table.warn("this is taken for a header. Pass --no-header if it is a row.", start)
        if at:
            table.warn("this is the header, and what is above it is left out.", start)
        rows = rows[at + below + 1 :]
        if rows and not below and _is_second_heading(titles, rows[0], rows[1:]):
            start, rows = filled[at + 1][0], rows[1:]
            table.warn("this is taken for a second row of headings, and is left out.", start)
    named = _without_spare_columns(titles, rows) if start else titles
    if table.unit != "line":
        width = len(named) if start else width_before_spills(rows) or len(titles)
        spare = MOST_COLUMNS if _spills_in_sheet(table, rows, titles[:width], len(titles)) else 0
        titles = titles[:width] if spare else titles
    else:  # a stray cell under no name is more likely the end of a split text than a column
        titles, spare = named, len(titles) - len(named)
        if (commas or spare) and ends_with_text(rows, titles):
            spare = MOST_COLUMNS
        elif not is_text_name(titles[-1]):
            spare = 0
    # pandas counts from 0 and flags count from 1, so its numbers cannot serve as names.
    table.has_header = bool(start) and not _is_pandas_header(titles)
    counts = Counter(title or str(number) for number, title in enumerate(titles, 1))
    table.names = [
        f"{title} ({number})" if title and counts[title] > 1 else title or str(number)
        for number, title in enumerate(titles if table.has_header else [""] * len(titles), 1)
    ]
    return table.take(_body(table, chain(first, records), start, titles, spare))


def _without_spare_columns(titles: list[str], rows: list[list[str]]) -> list[str]:
    """Drop the last titles while they are unnamed and their columns are mostly empty."""
    while len(titles) > 1 and _UNNAMED.fullmatch(titles[-1]):
        if len(_column(rows, len(titles) - 1)) > (len(rows) + 1) / 2:
            break
        titles = titles[:-1]
    return titles


def _spills_in_sheet(table: Table, rows: list[list[str]], titles: list[str], width: int) -> bool:
    """True if a sheet `width` wide was made from a CSV file whose last text ran on beyond the `titles`."""
    reading, last = table.reading, len(titles)
    flags = *reading.text_column, reading.pair_column, reading.label_column
    if last >= width or any(flag and flag.isdecimal() and int(flag) > last for flag in flags):
        return False
    # A text runs on into the very next cell. What stands further off is a note.
    stands_off = not _column(rows, last) and any("".join(row[last:]) for row in rows)
    return not stands_off and ends_with_text(rows, titles)


def _body(
    table: Table, records: Iterable[CsvRecord], start: int, titles: list[str], spare: int
) -> Iterator[Row]:
    """Yield the rows below line `start`. Commas may have split the last text over `spare` extra cells."""
    names, width, in_sheet = list(table.names), len(titles), table.unit != "line"
    delimiter = "," if in_sheet else table.delimiter or "\x1f"
    joined, spilled = RowTally(), RowTally(table.unit)
    for line, cells, written, problem, unstripped in records:
        if problem and spare and _quotes_are_in_text(cells, width):
            problem = ""
        if not problem and (line <= start or (width > 1 and len(cells) < 2 and not "".join(cells).strip())):
            continue
        if len(cells) > width and (problem or "".join(cells[width:]).strip()):
            if not problem and "".join(cells[width + spare :]).strip():
                problem = (
                    f"{len(cells)} cells, but the table has {width} columns. "
                    f"Put double quotes around a text that holds {delimiter!r}."
                )
                if not (table.has_header or table.wanted.labels):
                    problem += f" If each line is one text, pass --text-column {WHOLE_LINE}."
            elif not problem:
                spilled.add(line)
            rest = delimiter.join((unstripped or cells)[width - 1 :]).rstrip(delimiter)
            cells = [*cells[: width - 1], rest if written else rest.lstrip(" ")]
            written = [*written[: width - 1], rest] if written and in_sheet else None
        elif (
            start
            and width > 1
            and cells[0].strip() == titles[0]
            and [x.strip() for x in cells[:width]] == titles
        ):
            table.warn("the header is repeated, and is left out.", line)
            continue
        elif table.unit == "line" and _joins_rows(cells, delimiter, width):
            joined.add(line)
        own = dict(zip(names, written, strict=False)) if written else None
        error = table.error(problem, line) if problem else None
        yield Row(line, dict(zip(names, cells + [""] * (width - len(cells)), strict=False)), own, error)
    if spilled.count:
        table.warn(f"read the extra cells of {spilled.rows('too many')} as more of the last column's text.")
    if joined.count:
        remedy = f" Or pass --text-column {WHOLE_LINE}." if width == 1 else ""
        table.warn(
            f"read {joined.rows('a quoted cell whose lines look like rows of their own')}. "
            f'If a stray quote joined them, wrap its cell in quotes and write it as "".{remedy}'
        )


def _quotes_are_in_text(cells: list[str], width: int) -> bool:
    """True if a line's quotes are all in its last column's text, and none of them wraps that text."""
    if len(cells) < width or any(cell.startswith('"') for cell in cells[: width - 1]):
        return False
    return not cells[width - 1].startswith('"') or "".join(cells).count('"') % 2 == 0


def _joins_rows(cells: list[str], delimiter: str, width: int) -> bool:
    """True if a quoted cell seems to hold whole rows. Two stray quotes make valid CSV of the rows between."""
    if "\n" not in "".join(cells):
        return False
    first, *rest = re.split(r"[\r\n]+", delimiter.join(map(str.strip, cells)))
    return (
        bool(rest)
        and first.count(delimiter) >= width - 1
        and all(line.count(delimiter) == width - 1 for line in rest)
        # A full stop that slipped onto its own line is no row's text.
        and not any(re.search(r"[\r\n][^\w\r\n]*\Z", cell.strip()) for cell in cells)
    )


def is_totals(rows: list[Row]) -> bool:
    """True if the last row is a row of totals.

    It has a word such as "total" and otherwise only numbers, one of which is not in its column in any other
    row.
    """
    filled = [(name, text) for name, cell in rows[-1].cells.items() if (text := str(cell).strip())]
    (_, first), *rest = filled[::-1] if len(filled) == 2 and is_number(filled[0][1]) else filled
    return (
        bool(_TOTAL.fullmatch(first))
        and all(is_number(text) for _, text in rest)
        and any(all(str(x.cells.get(name)).strip() != text for x in rows[:-1]) for name, text in rest)
    )


def count_known_names(table: Table, row: list[str]) -> int:
    """Count the cells that are usual names of columns, or were named by a flag or the training file."""
    cells = [cell.strip() for cell in row if len(cell) < 100]
    keys = result_keys(table, cells)
    if has_numbered_columns(cells, keys):
        return len(cells)
    asked, titles = set(map(name_key, requested_names(table))), table.wanted.titles
    known = {
        cell
        for cell in filter(None, cells)
        if is_text_name(cell)
        or is_label_name(cell)
        or name_key(cell) in asked
        or cell in keys
        or (is_id_name(cell) and len(cell.split()) < 3 and cell.casefold() != "no" and cell[0] != "_")
    }
    # One of these alone could be a label, such as `de`.
    others = {cell for cell in cells if titles and titles.fullmatch(name_key(cell))}
    return len(known | others) if len(known | others) > 1 else len(known)


def requested_names(table: Table) -> list[str]:
    """List the column names that the flags or the training file ask for."""
    reading, trained = table.reading, table.wanted.trained
    from_flags = [*reading.text_column, reading.pair_column, reading.label_column]
    from_training = (
        [*trained.text, trained.pair, trained.label, *trained.choices, *trained.flags] if trained else []
    )
    return [name for name in (*from_flags, *from_training) if name and not name.isdecimal()]


def _find_header(table: Table, rows: list[list[str]], could_be_groups: bool) -> int | None:
    """Return the index of the header row, or None if there is none. Raises if it cannot be told."""
    if _is_pandas_header(rows[0]) or _are_default_titles(rows[0]):
        return 0
    top = rows[:_MOST_TITLE_ROWS]
    for at, row in enumerate(top):
        narrower = all(sum(map(bool, above)) < sum(map(bool, row)) for above in top[:at])
        if count_known_names(table, row) > 1 and (narrower or not _is_data(top[0], rows[1:])):
            return at
    wide = (at for at, row in enumerate(top) if sum(map(bool, row)) > 1)
    at = 0 if count_known_names(table, top[0][:1]) else next(wide, 0)
    first, rest, known = rows[at], rows[at + 1 :], count_known_names(table, rows[at])
    if table.reading.header or known == sum(map(bool, first)):
        return at
    if rest and _is_second_heading(first, rest[0], rest[1:]):
        rest = rest[1:]
    if _is_data(first, rest):  # but columns may be named by numbers, such as years
        named = {"text", *map(name_key, requested_names(table))} & set(map(name_key, first))
        return at if named and rest and not _recurs_below(first, rest) else None
    short = all(count_words(cell) <= 3 and not cell.endswith(tuple(".!?。！？")) for cell in first)
    if known and (short or len(rest) >= 10):
        return at
    if any(map(_NO_VALUE.fullmatch, first)):
        return None

    columns = [cells for index in range(len(first)) if (cells := _column(rest, index))]
    numbers = all(first) and any(len(cells) > 1 and all(map(is_number, cells)) for cells in columns)
    prose = any(sum(count_words(cell) > 3 for cell in cells) > 0.7 * len(cells) for cells in columns)
    categorical = any(len(cells) > 3 and min(Counter(cells).values()) > 1 for cells in columns)
    if numbers or (short and prose and categorical):
        return at
    if short and len(rest) > 2 and (prose or (categorical and len(rest) >= 20)):
        remedy = "Pass --header or --no-header."
        if could_be_groups and table.wanted.labels:
            remedy = (
                "If each is the label of the texts under it, pass --task classify. If not, name the task."
            )
        raise table.error(f"this ({listed(first)}) could be a header or a row. {remedy}", 1)
    return None


def _is_second_heading(titles: list[str], row: list[str], rest: list[list[str]]) -> bool:
    """True if `row` is a second row of headings under `titles`.

    A survey's export has its questions under their codes, and some sheets a translation of each title.
    """
    if len(rest) < 3 or row[: len(titles)] == titles or _is_data(row, rest):
        return False
    signs = 0
    for at, (title, cell) in enumerate(zip(titles, row, strict=False)):
        if count_words(cell) and not _NO_VALUE.fullmatch(cell) and len(below := _column(rest, at)) > 2:
            if name_key(cell) == name_key(title) or _asks_for_a_class(cell, below):
                return True
            is_name = is_text_name(cell) or is_label_name(cell) or cell == "Response"
            signs += is_name or not any(map(count_words, below))
    # One sign beside an ordinary text is a rare label, such as `question`, or a slip among numbers.
    return signs > 1 or signs == sum(map(bool, row))


def _asks_for_a_class(cell: str, below: list[str]) -> bool:
    """True if a cell above a column of classes is a question, or a phrase that is longer than any of them."""
    classes = Counter(below)
    if not (look_like_classes(below) or len(classes) <= len(below) / 5):
        return False
    asks = cell.endswith(_QUESTION_ENDINGS) and not any(x.endswith(_QUESTION_ENDINGS) for x in classes)
    long = count_words(cell) >= max(3, 1.5 * max(map(count_words, classes)))
    return asks or (long and min(classes.values()) > 1)  # among rare labels, one more is no surprise


def _is_pandas_header(row: list[str]) -> bool:
    """True for the header that pandas writes for unnamed columns: `0,1`, or `,0,1` with the index."""
    cells = row if row[0] else row[1:]
    return bool(cells) and cells == [str(number) for number in range(len(cells))]


def _are_default_titles(row: list[str]) -> bool:
    """True for titles such as v1, v2, which R and others give to columns that have none."""
    cells = [name_key(cell) for cell in row if not _UNNAMED.fullmatch(cell)]
    stems = "v", "x", "col", "column", "field"
    return len(cells) > 1 and any(cells == [f"{x}{n}" for n in range(1, len(cells) + 1)] for x in stems)


def _is_data(row: list[str], rest: list[list[str]]) -> bool:
    """True if a row cannot be a header: it holds a number, or one of its cells recurs in that column."""
    return any(map(is_number, row)) or _recurs_below(row, rest)


def _recurs_below(row: list[str], rest: list[list[str]]) -> bool:
    others = [other for other in rest if other != row]
    return any(cell in _column(others, at) for at, cell in enumerate(row))


def _column(rows: list[list[str]], index: int) -> list[str]:
    return [row[index] for row in rows if index < len(row) and row[index]]
