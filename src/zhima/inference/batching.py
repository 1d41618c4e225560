"""Grouping windows into batches under a token budget, and restoring the user's order."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from zhima.text.atoms import Indices
from zhima.text.packed import InputWindows, PackedExamples, Window

CPU_BUDGET = 2048  # a CPU is fastest while a batch's activations stay in its cache

# A server sets this for its thread, to say whether anyone still waits for the answer.
wanted: ContextVar[Callable[[], bool]] = ContextVar("wanted", default=lambda: True)


class Abandoned(BaseException):
    """Raised when nobody waits for the answer any more.

    It is not a failure, so like asyncio's CancelledError it passes `except Exception`.
    """


def check_wanted() -> None:
    """Raise `Abandoned` if nobody waits for the answer any more."""
    if not wanted.get()():
        raise Abandoned


class _Runs(list[list[int]]):
    """A list of batches that calls `check_wanted` before each.

    Every backend iterates over one, so this is where its work can be stopped.
    """

    def __iter__(self) -> Iterator[list[int]]:
        for run in super().__iter__():
            check_wanted()
            yield run


def batch_by_tokens(sizes: Sequence[int] | Indices, budget: int) -> list[list[int]]:
    """Group indices, from the shortest up, into batches whose sizes fit the budget.

    An item over the budget is a batch by itself.
    """
    order = np.argsort(lengths := np.asarray(sizes, np.int64), kind="stable")
    totals, runs, start = lengths[order].cumsum(), _Runs(), 0
    while start < len(order):
        limit = budget + (totals[start - 1] if start else 0)
        stop = max(int(totals.searchsorted(limit, "right")), start + 1)
        runs.append(order[start:stop].tolist())
        start = stop
    return runs


def size(example: InputWindows) -> int:
    """The number of tokens in all of an example's windows."""
    return sum(len(window.ids) for window in example)


class Batching:
    """The examples' windows, grouped into batches under a token budget."""

    def __init__(self, examples: Sequence[InputWindows], budget: int) -> None:
        self.examples, self.packed, self.count = examples, PackedExamples.of(examples), len(examples)
        self.owners = np.arange(self.count).repeat(self.packed.counts)
        self.runs = batch_by_tokens(self.packed.lengths, budget)
        self.order = list(chain.from_iterable(self.runs))  # of the windows, as the batches hold them

    @cached_property
    def windows(self) -> list[Window]:
        return [window for example in self.examples for window in example]

    def shares(self) -> tuple[Indices, NDArray[np.float32]]:
        """For each window in `order`: its example, and its part of that example's tokens."""
        order = np.array(self.order, np.int64)
        owners, tokens = self.owners[order], np.maximum(self.packed.lengths[order], 1)
        return owners, (tokens / np.bincount(owners, tokens)[owners]).astype(np.float32)
