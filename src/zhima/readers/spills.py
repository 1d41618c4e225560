"""A text in the last column whose own commas were not quoted, so that it spills into further cells."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from zhima.readers.labels import look_like_classes
from zhima.readers.names import count_words, is_label_name, is_text_name
from zhima.readers.profiles import are_codes

Rows = Sequence[Sequence[str]]


def width_before_spills(rows: Rows) -> int | None:
    """Count the columns of a table with no header, if its last is a text that may spill."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    filled = Counter(max((at for at, x in enumerate(row, 1) if x.strip()), default=0) for row in rows)
    if not widths:
        return None
    (usual, count), (unpadded, _) = widths.most_common(1)[0], filled.most_common(1)[0]
    # A spreadsheet pads every row to the widest. So does a last column that is labelled only here and there.
    labels = (look_like_classes([row[at] for row in rows if row[at:]]) for at in range(unpadded - 1))
    if unpadded < usual and any(labels):
        usual = unpadded
    possible = [usual] if count > 0.8 * widths.total() else range(2, min(widths) + 1)
    return next((width for width in possible if ends_with_text(rows, [""] * width)), None)


def ends_with_text(rows: Rows, titles: Sequence[str]) -> bool:
    """True if a cell beyond the last column can only be more of its text, since no other column is one."""
    last = len(titles) - 1
    rows = [row for row in rows if len(row) > last]
    if last < 1 or not rows or is_label_name(titles[-1]):
        return False
    others = [[row[at].strip() for row in rows] for at in range(last)]
    has_labels = any(map(is_label_name, titles)) or any(map(look_like_classes, others))
    texts = [" ".join(row[last:]) for row in rows]
    fewest_words = 1 if has_labels and len(set(texts)) > len(texts) / 2 else 2.5
    if not (is_text_name(titles[-1]) or fmean(map(count_words, texts)) >= fewest_words):
        return False
    if not all(map(_are_short_values, others, titles)):
        return False
    # The further cells could be a column that has lost its title, or that only some rows have.
    tails = [tail[-1] for row in rows if (tail := [cell.strip() for cell in row[last + 1 :] if cell.strip()])]
    if len(tails) == len(rows) and (len(set(map(len, rows))) == 1 or are_codes(tails)):
        return False
    return has_labels or not look_like_classes(tails)


def _are_short_values(cells: list[str], title: str) -> bool:
    """True if a column has labels, IDs, dates or names, which hold no commas of their own."""
    words = fmean(map(count_words, cells))
    if is_label_name(title) or (len(set(cells)) <= len(cells) / 2 and words < 6):
        return True
    if title:
        return words < 2.5 and not is_text_name(title)
    return all(cell.isascii() and count_words(cell) <= 1 for cell in cells)
