"""A stretch of a corpus, with what is known of its words."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zhima.text.marks import FIXED, LEVEL, Level, Marks

Indices = NDArray[np.int64]
Chosen = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Passage:
    ids: NDArray[np.integer[Any]]
    marks: Marks

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def eligible(self) -> Chosen:
        """The tokens that may be targets."""
        return ~(self.marks & FIXED).astype(bool)

    def words(self) -> list[tuple[int, int]]:
        """List the start and stop of each word that may be a target."""
        starts, stops = self.units(Level.WORD)
        return list(zip(starts.tolist(), stops.tolist(), strict=True))

    def starts(self, level: Level) -> Indices:
        return np.flatnonzero((self.marks & LEVEL) >= int(level))

    def units(self, level: Level) -> tuple[Indices, Indices]:
        """Return the starts and stops of the units of a level whose tokens may all be targets."""
        starts = self.starts(level)
        stops = np.append(starts, len(self))[1:]
        whole = np.logical_and.reduceat(self.eligible, starts)
        return starts[whole], stops[whole]

    def cut(self, start: int, stop: int | None = None) -> "Passage":
        """Take tokens `start` to `stop`. What is left of a unit that this divides cannot be a target."""
        stop = len(self) if stop is None else stop
        part = Passage(self.ids[start:stop], self.marks[start:stop].copy())
        free = part.starts(Level.ENTITY)
        part.marks[: free[0] if len(free) else None] |= FIXED
        if len(free) and stop < len(self) and self.marks[stop] & LEVEL < Level.ENTITY:
            part.marks[free[-1] :] |= FIXED
        return part

    def within(self, start: int, stop: int) -> "Passage":
        """Take tokens `start` to `stop`, narrowed to whole units if the range holds any."""
        free = np.append(self.starts(Level.ENTITY), len(self))
        free = free[(start <= free) & (free <= stop)]
        return self.cut(free[0], free[-1]) if len(free) > 1 else self.cut(start, stop)

    def reversed(self) -> "Passage":
        """Reverse the passage, so that each unit starts at what was its last token."""
        levels = np.append(self.marks & LEVEL, np.uint8(Level.ENTITY))[1:]
        return Passage(self.ids[::-1], (self.marks & ~np.uint8(LEVEL) | levels)[::-1])
