"""What a column's cells look like: prose, classes or codes."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from zhima.readers.labels import is_blank, label_key, look_like_classes
from zhima.readers.names import (
    count_words,
    is_id_name,
)
from zhima.readers.table import Table

_CODE = re.compile(r"(?=.*\d)[\w.:/#+-]+( [\d:.]+)?", re.ASCII)  # a number, an ID or a date
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([T ].*)?|\d\d?:\d\d.*")


class Profile(NamedTuple):
    """Statistics of a column's sampled cells, from which its role is guessed."""

    filled: int
    distinct: int
    words: float  # in the mean cell
    aside: bool  # empty, or clearly IDs or labels

    @property
    def prose(self) -> bool:
        return self.words >= 6 or (self.words >= 2.5 and self.distinct > self.filled / 2)


def profile(table: Table, name: str) -> Profile:
    strings = (x for cells in table.sample if isinstance(x := cells.get(name), str))
    return profile_of(table.texts(name), strings)


def profile_of(texts: list[str], strings: Iterable[str] | None = None) -> Profile:
    """Profile a column's filled cells. If some are lists or objects, `strings` are the others."""
    words = sum(map(count_words, texts if strings is None else strings))
    aside = look_like_classes(texts) or are_codes(texts)
    return Profile(len(texts), len(set(map(label_key, set(texts)))), words / max(len(texts), 1), aside)


def are_codes(texts: Iterable[str]) -> bool:
    """True if every text is a number, an ID or a date."""
    return all(map(_CODE.fullmatch, texts))


def class_columns(table: Table, names: Iterable[str]) -> list[str]:
    """Find the columns whose contents look like labels: short values that repeat."""
    found = {}
    for name in names:
        texts, stats = [x for x in table.texts(name) if not is_blank(x)], profile(table, name)
        repeats = stats.distinct <= 0.8 * stats.filled or len(table.sample) < 5
        if texts and repeats and not (stats.prose or is_id_name(name) or all(map(_DATE.fullmatch, texts))):
            found[name] = 1 < stats.distinct < stats.filled
    return [name for name, varies in found.items() if varies] or list(found)
