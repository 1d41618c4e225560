"""The windows of many inputs in a few flat arrays, so that no step has to visit them one by one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int32]  # [tokens], or [tokens, characters] for ELMo
Counts = NDArray[np.int64]


class Window(NamedTuple):
    """One sequence, as a backbone reads it."""

    ids: Ids
    segments: Ids


InputWindows = list[Window]  # all the windows of one input


class Ragged(NamedTuple):
    """Sequences of ids, end to end."""

    ids: Ids
    lengths: Counts

    @classmethod
    def of(cls, sequences: Sequence[Ids]) -> "Ragged":
        ids = np.concatenate(sequences) if sequences else np.zeros(0, np.int32)
        return cls(ids, lengths_of(sequences))

    def sequences(self) -> list[Ids]:
        return [self.ids[start:stop] for start, stop in pairwise([0, *self.lengths.cumsum().tolist()])]


@dataclass(frozen=True, eq=False)
class PackedExamples(Sequence[InputWindows]):
    ids: Ids
    segments: Ids
    lengths: Counts  # of each window
    counts: Counts  # of each example's windows

    @classmethod
    def of(cls, examples: Sequence[InputWindows]) -> "PackedExamples":
        if isinstance(examples, PackedExamples):
            return examples
        ids, lengths = Ragged.of([window.ids for example in examples for window in example])
        segments = Ragged.of([window.segments for example in examples for window in example]).ids
        return cls(ids, segments, lengths, lengths_of(examples))

    def take(self, windows: Sequence[int]) -> tuple[Ids, Ids, Counts]:
        """Return the ids, segments and lengths of some windows, end to end."""
        chosen = np.asarray(windows)
        lengths = self.lengths[chosen]
        rows = ranges(self._starts[chosen], lengths)
        return self.ids[rows], self.segments[rows], lengths

    @cached_property
    def _starts(self) -> Counts:
        return np.asarray(self.lengths.cumsum() - self.lengths)

    @cached_property
    def _unpacked(self) -> list[InputWindows]:
        windows = map(Window, *(Ragged(x, self.lengths).sequences() for x in (self.ids, self.segments)))
        return [list(islice(windows, count)) for count in self.counts.tolist()]

    def __len__(self) -> int:
        return len(self.counts)

    def __iter__(self) -> Iterator[InputWindows]:
        return iter(self._unpacked)

    def __getitem__(self, index: Any) -> Any:
        return self._unpacked[index]


def lengths_of(sequences: Sequence[Any]) -> Counts:
    return np.fromiter(map(len, sequences), np.int64, len(sequences))


def ranges(starts: Counts, lengths: Counts) -> Counts:
    """Concatenate the ranges that have these starts and lengths."""
    shifts = (starts - lengths.cumsum() + lengths).repeat(lengths)
    return np.asarray(shifts + np.arange(len(shifts)))
