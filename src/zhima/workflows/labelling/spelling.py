"""Giving each label one spelling across files, and reporting the labels that a later file adds."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from typing import Any

from zhima.console import listed, note, warn
from zhima.readers.labels import label_key, padded_codes, tidy
from zhima.workflows.labelling.rows import FileRow

_LIKE_A_TYPO = 0.65  # difflib's ratio, which is 0.67 for two swapped letters in three
_MOST_NAMED = 20


def names_in(label: Any) -> tuple[str, ...]:
    """Return the names in a class, in a tuple of labels, or in None."""
    return (label,) if isinstance(label, str) else label or ()


def respell(rows: Sequence[FileRow], preferred: Iterable[str]) -> None:
    """Give every label the spelling in `preferred`, or else its first. A code keeps its leading zeros."""
    names = dict.fromkeys([*preferred, *(name for row in rows for name in names_in(row.label))])
    by_key: dict[str, str] = {}
    firsts = {name: by_key.setdefault(label_key(name), tidy(name)) for name in names}
    codes = padded_codes(by_key.values())
    spelling = {name: codes.get(first, first) for name, first in firsts.items()}
    if codes:
        note(f"Reading the labels {listed(f'{bare} as {code}' for bare, code in codes.items())}.")
    for row in rows:
        if isinstance(row.label, str):
            row.label = spelling[row.label]
        elif row.label:
            row.label = tuple(dict.fromkeys(spelling[name] for name in row.label))


def report_new_labels(file: str, counts: Counter[str], known: Collection[str]) -> None:
    """Name the labels that the earlier files do not have. One that is near a known label gets a warning."""
    by_key = {label_key(name): name for name in known}
    new = [name for name in counts if label_key(name) not in by_key] if known else []
    plain, typos = [], []
    for name in new[:_MOST_NAMED]:
        shown = f"{name!r} ({counts[name]:,} row{'s' * (counts[name] > 1)})"
        if near := get_close_matches(label_key(name), by_key, 1, _LIKE_A_TYPO):
            typos.append(f"{file} adds the label {shown}. Is it a typo for {by_key[near[0]]!r}?")
        else:
            plain.append(shown)
    if plain := plain + new[_MOST_NAMED:]:
        note(f"{file} adds the label{'s' * (len(plain) > 1)} {listed(plain, _MOST_NAMED - len(typos))}.")
    for typo in typos:
        warn(typo)
