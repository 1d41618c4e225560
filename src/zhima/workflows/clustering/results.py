"""What `zhima.cluster` returns."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Group:
    group: int  # its number, from 1
    size: int  # in rows
    keywords: list[str]
    typical: list[str]  # the texts that are nearest to its centre


@dataclass(frozen=True)
class Clustering:
    groups: list[Group]  # the largest first
    rows: list[dict[str, Any]] = field(repr=False)  # each row's columns and `group`, None for an empty text
