"""The compute budget of a run.

It is counted in multiply-adds, so that the same choices are made on any CPU.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from zhima.trainer.schedule import Clock
from zhima.trainer.signals import Stop

_OPERATIONS_A_SECOND, _USUAL_SECONDS = 5e10, 1000  # on two cores
_ACCELERATOR = 100  # times as fast
_PASSES_A_STEP = 3  # forward, and backward for inputs and weights

# Shares of the budget.
COMPARING = 0.12  # all the views reading the labelled rows, or a sample of them
UNLABELLED = 0.12  # the winner and its teachers reading the unlabelled rows
LABELLED = 0.6  # one view reading every labelled row
TOPIC = 0.03  # the finished model reading a sample, to tell what is off topic


@dataclass(frozen=True)
class Budget:
    total: float
    clock: Clock  # under `--minutes`, any work also ends when its share of the time has gone
    stop: Stop

    @classmethod
    def of(cls, device: torch.device, clock: Clock, stop: Stop) -> "Budget":
        seconds = _USUAL_SECONDS if math.isinf(clock.limit) else max(clock.left, 0)
        return cls(seconds * _speed(device), clock, stop)

    def affords(self, cost: float, share: float) -> bool:
        return cost <= share * self.total

    def alarm(self, share: float) -> Callable[[], bool]:
        """Return a function that is true once this share of the time left has passed.

        It also heeds a request to stop.
        """
        late = self.clock.alarm(share)

        def is_late() -> bool:
            self.stop.raise_if_requested()
            return late()

        return is_late

    def count(self, costs: Sequence[float], share: float) -> int:
        """Count how many of the first rows this share pays for."""
        return int(np.cumsum(costs).searchsorted(share * self.total, "right"))


def affordable_epochs(device: torch.device, cost: float, wanted: int) -> int:
    """Return how many of the `wanted` epochs the usual budget pays for.

    `cost` is that of reading the data once.
    """
    affordable = _USUAL_SECONDS * _speed(device) / (_PASSES_A_STEP * max(cost, 1))
    return max(int(min(affordable, wanted)), 1)


def _speed(device: torch.device) -> float:
    return _OPERATIONS_A_SECOND * (1 if device.type == "cpu" else _ACCELERATOR)
