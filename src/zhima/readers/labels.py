"""Normalising labels as people type them, and telling what kind of labels a column holds."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from zhima.console import listed
from zhima.readers.cells import is_number
from zhima.readers.names import count_words
from zhima.readers.table import Table
from zhima.text.tags import normalised_tags

_NO_LABEL = re.compile(r"|\?+|\[ ?\]|#(n/a|ref!|value!|name\?|div/0!|null!|num!)")
_FEW_NUMBERS = 12
_BETWEEN_LABELS = re.compile(r"\s*(?:[,;|，；、]|(?<=\w)#(?=\w))\s*")  # ## joins a parent to its child
_LAST_LEVEL = re.compile(r" ?(##|::|-?>|/) ?[^#:>/]+$")
_MANY_COMBINATIONS = 10


def label_key(label: str) -> str:
    """Return a key that is equal for labels that differ only by spaces, case, width, or 1 against 1.0."""
    key = unicodedata.normalize("NFKC", tidy(label).casefold())
    return re.sub(r"^(-?\d+)\.0+$", r"\1", key) if "." in key else key


def tidy(label: str) -> str:
    """Collapse a label's whitespace, and remove zero-width spaces and byte-order marks."""
    label = label.encode(errors="replace").decode()  # JSON can hold a lone surrogate, and UTF-8 cannot
    return " ".join(label.replace("\u200b", "").replace("\ufeff", "").split())


def is_blank(label: str) -> bool:
    """True if a label is empty, a question mark, or a spreadsheet's error."""
    return bool(_NO_LABEL.fullmatch(label_key(label)))


def code_number(label: str) -> str | None:
    """Return the number that a spreadsheet makes of a code such as 01, or None for any other label."""
    found = re.fullmatch(r"0*(\d+)", label_key(label))
    return found[1] if found else None


def padded_codes(labels: Iterable[str]) -> dict[str, str]:
    """Map each label such as 1 to the code, such as 01, that it was before a spreadsheet dropped the zeros.

    Beside both 01 and 001, the zeros tell labels apart, so nothing is merged.
    """
    by_number = defaultdict[str | None, list[str]](list)
    for label in labels:
        by_number[code_number(label)].append(label)
    pairs = (
        (x, sorted(own, key=lambda y: len(label_key(y)))) for x, own in by_number.items() if len(own) == 2
    )
    return {bare: code for number, (bare, code) in pairs if label_key(bare) == number}


def merge_spellings(table: Table, labels: Sequence[str]) -> dict[str, str]:
    """Map each label to its commonest spelling. A code that has lost its leading zeros gets them back."""
    counts, commonest = Counter(labels), dict[str, str]()
    spelling = {x: commonest.setdefault(label_key(x), tidy(x)) for x, _ in counts.most_common()}
    codes = padded_codes(commonest.values())
    spelling = {label: codes.get(kept, kept) for label, kept in spelling.items()}
    if merged := [f"{label!r} as {kept!r}" for label, kept in spelling.items() if label != kept]:
        table.warn(f"labels that differ only in spelling are merged, reading {listed(merged)}.")
    numeric = sum(count for label, count in counts.items() if is_number(label)) > 0.8 * len(labels)
    if strays := [
        repr(label)
        for key, label in commonest.items()
        if (key[-1] in ".。" and key[:-1] in commonest) or (numeric and not is_number(key))
    ]:
        table.warn(f"these are kept as labels, but look like slips: {listed(strays)}.")
    return spelling


def split_labels(cell: str) -> list[str]:
    return _BETWEEN_LABELS.split(cell)


def joined_labels(labels: Collection[str]) -> list[str]:
    """Find the labels that look like several joined in one cell.

    Every part must also be a label, or a part of another. In a number, a comma may be a decimal mark instead.
    """
    parts = {label: split_labels(label) for label in labels}
    lists = _are_lists_of_numbers(labels)
    uses = Counter(part for label in labels if not is_number(label) for part in set(parts[label]))
    return [
        label
        for label, own in parts.items()
        if len(own) > 1
        and all(own)
        and (lists or "#" in label or all(x in labels or uses[x] > 1 for x in own))
    ]


def are_clearly_joined(labels: Collection[str]) -> bool:
    """True if the cells can only be sets of labels: they pair a parent with its child, or combine freely."""
    for own in map(split_labels, labels):
        if any(_LAST_LEVEL.sub("", part) in set(own) - {part} for part in own[:20]):
            return True
    joined = joined_labels(labels)
    if not _are_lists_of_numbers(labels):
        joined = [x for x in joined if not is_number(x) and all(part in labels for part in split_labels(x))]
    return len(joined) >= _MANY_COMBINATIONS


def _are_lists_of_numbers(labels: Collection[str]) -> bool:
    """True if labels such as 4,27 are lists of class numbers, and not decimals.

    Class numbers come in rising order, and the two sides of a decimal comma need not.
    """
    if not all(re.fullmatch(r"(0|[1-9]\d?)(, ?[1-9]\d?)*", label) for label in labels):
        return False
    lists = [list(map(int, label.split(","))) for label in labels if "," in label]
    return (
        all(own == sorted(set(own)) for own in lists) and len({own[-1] for own in lists if own[-1] > 9}) > 3
    )


def look_like_classes(texts: Sequence[str]) -> bool:
    """True if the cells are short values that repeat, and are not all the same."""
    distinct = set(map(label_key, set(texts)))
    return 1 < len(distinct) <= len(texts) / 2 and all(count_words(text) <= 2 for text in distinct)


def looks_tagged(labels: Sequence[str]) -> bool:
    """True if the labels are BIO tags, or those of a like scheme such as BIOES."""
    tags = set(normalised_tags(labels).values())
    return "O" in tags and len(tags) > 1 and all(re.match("[BIESM]-", tag) for tag in tags - {"O"})


def many_numbers(texts: Sequence[str]) -> bool:
    """True if the cells are mostly numbers, with more distinct values than a star rating has."""
    counts = Counter(texts)
    numbers = [text for text in counts if is_number(text)]
    distinct, rows = len(set(map(label_key, numbers))), sum(counts[text] for text in numbers)
    many = distinct > _FEW_NUMBERS or (has_fractions(numbers) and distinct > max(4, rows / 2))
    return many and rows > 0.8 * len(texts)


def has_fractions(texts: Sequence[str]) -> bool:
    return any(re.search(r"\d[.,]\d", label_key(text)) for text in set(texts))
