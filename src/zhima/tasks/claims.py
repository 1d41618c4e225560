"""What a result says, and how to find it again in the result for a text with a word left out."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from zhima.text.inputs import Input

MOST_RIVALS = 5


@dataclass(frozen=True)
class Gap:
    """The characters that are left out of one side of an input."""

    side: int = 0
    start: int = 0
    end: int = 0

    def cut(self, item: Input) -> Input:
        text = (item.text, item.pair or "")[self.side]
        text = text[: self.start] + text[self.end :]
        return replace(item, pair=text) if self.side else replace(item, text=text)

    def moved(self, side: int, place: int) -> int:
        """Return where a position of the whole input is in the cut one."""
        return place if side != self.side else min(place, self.start) + max(place - self.end, 0)


@dataclass(frozen=True)
class Claim:
    """One thing that a prediction says. `support` finds how strongly another prediction says it."""

    text: str
    score: float | None
    unit: str
    support: Callable[[Any, Gap], float]


def label_claim(result: Any, key: str | int, text: str) -> Claim:
    """Make the claim that a result gives one label, measured by that label's log-odds."""
    return Claim(text, result.scores[key], "its log-odds", lambda other, _: log_odds(other.scores[key]))


def log_odds(score: float) -> float:
    """Return log(p / (1 - p)), which still moves when a score is near 1."""
    p = min(max(score, 1e-12), 1 - 1e-12)
    return math.log(p / (1 - p))
