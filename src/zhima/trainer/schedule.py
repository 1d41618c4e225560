"""Which rows each step takes, and how far through its budget a run is."""

import math
import time
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from zhima.inference.batching import batch_by_tokens
from zhima.trainer.settings import RunSettings

_MOST_TIMED_EPOCHS = 10


class Clock:
    """The seconds that a run has used, over all the commands that worked on it."""

    def __init__(self, started: float, minutes: float | None) -> None:
        self.started = started
        self.limit = math.inf if minutes is None else 60 * minutes

    @property
    def used(self) -> float:
        return time.monotonic() - self.started

    @property
    def left(self) -> float:
        return self.limit - self.used

    def alarm(self, share: float) -> Callable[[], bool]:
        """Return a function that is true once this share of the time now left has passed."""
        deadline = self.used + share * self.left
        return lambda: self.used > deadline


class Schedule:
    """The rows and the learning rate of each step.

    A step's rows depend on the seed and the step alone, so resuming stores no random state.
    """

    last_scored: float = math.inf  # the last step at which the held-out rows may be scored

    def __init__(
        self,
        settings: RunSettings,
        rows: int,
        timed_epochs: int = _MOST_TIMED_EPOCHS,
        epoch: int | None = None,
    ) -> None:
        self.settings, self.rows = settings, rows
        self.epoch = epoch or math.ceil(rows / settings.batch_size)  # in steps
        epochs = timed_epochs if settings.epochs is None else settings.epochs
        self.steps = epochs * self.epoch if settings.steps is None else settings.steps

    def batch(self, step: int) -> Sequence[int]:
        epoch, place = divmod(step, self.epoch)
        size = self.settings.batch_size
        rows: list[int] = _shuffled(self.rows, self.settings.seed, epoch)[place * size :][:size].tolist()
        return rows

    def seed(self, step: int) -> int:
        return int(np.random.SeedSequence([self.settings.seed, step]).generate_state(1)[0])

    def rate(self, share: float) -> float:
        """The share of the peak learning rate, at a share of the run."""
        warmup = self.settings.optimizer.warmup
        if share < warmup:
            return share / warmup
        if self.settings.optimizer.decay == "inverse-sqrt":
            return math.sqrt(warmup / share)
        left = max(1 - share, 0) / (1 - warmup)
        shapes = {"linear": left, "cosine": (1 - math.cos(math.pi * left)) / 2, "constant": 1.0}
        return shapes[self.settings.optimizer.decay]


class Refitting(Schedule):
    """A schedule whose last `share` of steps trains on the held-out rows too.

    The score is taken before those steps.
    """

    def __init__(self, settings: RunSettings, rows: int, held: int, share: float) -> None:
        super().__init__(settings, rows)
        self.last_scored = math.ceil(self.steps * (1 - share))
        self.then = Schedule(settings, rows + held)

    def batch(self, step: int) -> Sequence[int]:
        return super().batch(step) if step < self.last_scored else self.then.batch(step)


class ByTokens(Schedule):
    """Batches of rows of similar size, up to a token budget. Each epoch regroups and shuffles them."""

    def __init__(self, settings: RunSettings, sizes: Sequence[int], budget: int, timed_epochs: int) -> None:
        self.sizes = np.array(sizes)
        self.bounds = np.cumsum([0, *map(len, batch_by_tokens(sizes, budget))])
        self._epoch_order = -1, self.sizes
        super().__init__(settings, len(sizes), timed_epochs, len(self.bounds) - 1)

    def batch(self, step: int) -> Sequence[int]:
        epoch, place = divmod(step, self.epoch)
        if self._epoch_order[0] != epoch:
            self._epoch_order = (
                epoch,
                np.lexsort([_shuffled(self.rows, self.settings.seed, epoch), self.sizes]),
            )
        i = _shuffled(self.epoch, self.settings.seed, epoch)[place]
        rows: list[int] = self._epoch_order[1][self.bounds[i] : self.bounds[i + 1]].tolist()
        return rows


class Stream(Schedule):
    """A schedule of consecutive row numbers, which run on through the epochs.

    The task decides what each row is.
    """

    def batch(self, step: int) -> Sequence[int]:
        return range(step * self.settings.batch_size, (step + 1) * self.settings.batch_size)


@lru_cache(maxsize=1)
def _shuffled(rows: int, seed: int, epoch: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, epoch]).permutation(rows)
