"""Scores that stay in an array until they are read.

Building a dict of 150 takes longer than a static model does.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import fields
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from zhima.text.atoms import Indices


class Ranking:
    """The `most` likeliest labels of each row of `scores`, or all of them."""

    def __init__(self, labels: Sequence[str], scores: NDArray[np.float64], most: int | None) -> None:
        self._labels, self._scores, self._most = np.array(labels, object), scores, most
        if most is not None:  # the other scores need not be kept
            self._scores = self._ranked[1]

    @cached_property
    def _ranked(self) -> tuple[Indices, NDArray[np.float64]]:
        scores, most = self._scores, self._most
        order = scores.argmax(1)[:, None] if most == 1 else np.argsort(-scores, kind="stable")[:, :most]
        return order, np.take_along_axis(scores, order, 1)

    def columns(self) -> tuple[NDArray[np.object_], NDArray[np.float64]]:
        """Return the labels and their scores, each [rows, most]."""
        order, scores = self._ranked
        return self._labels[order], scores

    def row(self, row: int) -> dict[str, float]:
        order, scores = self._ranked
        return dict(zip(self._labels[order[row]].tolist(), scores[row].tolist(), strict=True))


class LazyScores:
    """The base of a frozen dataclass whose field `scores` may be left unset until it is first read."""

    @classmethod
    def from_ranking(cls, ranking: Ranking, rows: int, **columns: Sequence[Any]) -> list[Self]:
        """Make a result for each row. `columns` have the values of the other fields."""
        results = list(map(object.__new__, repeat(cls, rows)))
        for name, values in {**columns, "_ranking": repeat(ranking), "_row": range(rows)}.items():
            set_field(results, name, values)
        return results

    if not TYPE_CHECKING:  # a type checker would take any attribute for granted

        def __getattr__(self, name):
            if name != "scores":
                raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")
            object.__setattr__(self, name, scores := self._ranking.row(self._row))
            return scores

        @property
        def __dict__(self):
            """What `vars` gives: the fields, as with any other dataclass."""
            return {field.name: getattr(self, field.name) for field in fields(self)}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            object.__setattr__(self, name, value)


def set_field(results: Iterable[object], name: str, values: Iterable[Any]) -> None:
    """Give each frozen result its value, with no loop in Python. Nobody else may hold them yet."""
    deque(map(object.__setattr__, results, repeat(name), values), maxlen=0)
