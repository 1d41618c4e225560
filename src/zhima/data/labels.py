"""Labels as people type them."""

import re
import unicodedata
from collections import Counter

from zhima.console import listed
from zhima.data.names import NUMBER
from zhima.text.tags import respelt


def label_key(label: str) -> str:
    """Equal for labels that differ only by spaces, case, full-width letters, or 1 against 1.0."""
    key = unicodedata.normalize("NFKC", tidy(label).casefold())
    return re.sub(r"^(-?\d+)\.0+$", r"\1", key)


def tidy(label: str) -> str:
    label = label.encode(errors="replace").decode()  # JSON can hold half a character, and no file of ours can
    return " ".join(label.replace("\u200b", "").replace("\ufeff", "").split())


def merge_spellings(labels: list[str], name: str, single: bool = True) -> tuple[list[str], list[str]]:
    """Each label in its commonest spelling, and warnings. `single` says that a row has one."""
    counts = Counter(labels)
    commonest: dict[str, str] = {}
    spelling = {
        label: commonest.setdefault(label_key(label), tidy(label)) for label, _ in counts.most_common()
    }
    warnings = []
    if merged := [f"{label!r} as {kept!r}" for label, kept in spelling.items() if label != kept]:
        warnings.append(f"{name}: labels that differ only in spelling are merged, reading {listed(merged)}.")
    joined = [
        repr(label)
        for key, label in commonest.items()
        if len(parts := re.split(r" ?[,;|，、] ?", key)) > 1 and all(part in commonest for part in parts)
    ]
    if joined and single:
        warnings.append(
            f"{name}: a row has one label, so each of these is a label of its own: {listed(joined)}. "
            "To split them, pass --task multilabel."
        )
    numbers = sum(count for label, count in counts.items() if NUMBER.fullmatch(label_key(label)))
    strays = [
        repr(label)
        for key, label in commonest.items()
        if (key[-1] in ".。" and key[:-1] in commonest)
        or (numbers > 0.8 * len(labels) and not NUMBER.fullmatch(key))
    ]
    if strays:
        warnings.append(f"{name}: these are kept as labels, but look like slips: {listed(strays)}.")
    return [spelling[label] for label in labels], warnings


def is_list(label: object) -> bool:
    """A list, or one that was written out into a cell."""
    return not isinstance(label, str) or bool(
        re.fullmatch(r"""\s*\[(\s*['"].*|[\d\s]+,[\d\s,]+)\]\s*""", label)
    )


def looks_tagged(labels: list[str]) -> bool:
    """The BIO tags of a file with one word a line."""
    tags = set(respelt(labels).values())
    return "O" in tags and len(tags) > 1 and all(re.match("[BIESM]-", tag) for tag in tags - {"O"})


def looks_continuous(labels: list[str]) -> bool:
    """Scores or measurements. Half stars and numbered classes are not."""
    keys = {label_key(label) for label in set(labels)}
    if not all(map(NUMBER.fullmatch, keys)):
        return False
    if any(not key.lstrip("+-").isdecimal() for key in keys):
        return len(keys) > 12 or len(keys) > max(4, len(labels) / 2)
    return len(keys) > max(100, len(labels) / 2)


def mostly_continuous(labels: list[str]) -> bool:
    """The same, but for a few slips such as `n/a`."""
    numbers = [label for label in labels if NUMBER.fullmatch(label.strip())]
    return len(numbers) > 0.8 * len(labels) and looks_continuous(numbers)
