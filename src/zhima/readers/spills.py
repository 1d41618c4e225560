"""A text in the last column whose own commas were not quoted, so that it spills into further cells."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from zhima.readers.labels import look_like_classes
from zhima.readers.names import count_words, names_label, names_text

Rows = Sequence[Sequence[str]]


def width_before_spills(rows: Rows) -> int | None:
    """Count the columns of a table with no header, if its last is a text that may spill."""
    if not (widths := Counter(len(row) for row in rows if len(row) > 1)):
        return None
    usual, count = widths.most_common(1)[0]
    width = usual if count > 0.8 * widths.total() else min(widths)
    return width if ends_with_text(rows, [""] * width) else None


def ends_with_text(rows: Rows, titles: Sequence[str]) -> bool:
    """Whether a cell beyond the last column can only be more of its text, since no other column is one."""
    last = len(titles) - 1
    rows = [row for row in rows if len(row) > last]
    if last < 1 or not rows or names_label(titles[-1]):
        return False
    if not (names_text(titles[-1]) or fmean(count_words(" ".join(row[last:])) for row in rows) >= 2.5):
        return False
    others = [[row[at].strip() for row in rows] for at in range(last)]
    if not all(map(_are_short_values, others, titles)):
        return False
    # The further cells could be a column that has lost its title, or that only some rows have.
    tails = [tail[-1] for row in rows if (tail := [cell for cell in row[last + 1 :] if cell.strip()])]
    has_labels = any(map(names_label, titles)) or any(map(look_like_classes, others))
    return len(tails) < len(rows) and (has_labels or not look_like_classes(tails))


def _are_short_values(cells: list[str], title: str) -> bool:
    """Labels, IDs, dates or names, which hold no commas of their own."""
    words = fmean(map(count_words, cells))
    if names_label(title) or (len(set(cells)) <= len(cells) / 2 and words < 6):
        return True
    if title:
        return words < 2.5 and not names_text(title)
    return all(cell.isascii() and count_words(cell) <= 1 for cell in cells)
