"""The processes of one run, as torchrun starts them. A lone process is a group of one."""

import atexit
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar, cast

import torch
import torch.distributed as dist

from zhima.errors import Interrupted, SettingsError, TrainingError, ZhimaError
from zhima.nn.devices import choose_device

T = TypeVar("T")
_TIMEOUT = timedelta(hours=12)  # the others wait while rank zero tokenises a corpus


@dataclass(frozen=True)
class Group:
    """The processes of a run, and their collective operations.

    Every process must make the same calls in the same order.
    """

    rank: int = 0
    size: int = 1

    @property
    def is_rank_zero(self) -> bool:
        """True in the one process that prints and that touches the run's folder."""
        return self.rank == 0

    def own(self, rows: Sequence[int]) -> Sequence[int]:
        """This process's share of the rows."""
        return rows[self.rank :: self.size]

    def total(self, counts: Mapping[str, float]) -> dict[str, float]:
        """Sum each count over all processes."""
        return dict(zip(counts, self._reduce(list(counts.values()), "SUM"), strict=True))

    def most(self, value: float) -> float:
        """The maximum over all processes."""
        return self._reduce([value], "MAX")[0]

    def on_rank_zero(self, work: Callable[[], T]) -> T:
        """Run `work` on rank zero, and give every process its result or its error."""
        if self.size == 1:
            return work()
        outcome: list[Any] = [None, None]
        if self.is_rank_zero:
            try:
                outcome[0] = work()
            except (ZhimaError, Interrupted, OSError) as error:
                outcome[1] = error
        dist.broadcast_object_list(outcome, device=torch.device("cpu"))
        # Only rank zero has the context to explain an OSError.
        if isinstance(outcome[1], OSError) and not self.is_rank_zero:
            raise TrainingError("Rank zero could not read or write a file.")
        if outcome[1]:
            raise outcome[1]
        return cast(T, outcome[0])

    def merged(self, own: dict[str, T]) -> dict[str, T]:
        """Gather every process's entries on rank zero. The others get an empty dict."""
        if self.size == 1:
            return own
        parts: list[Any] = [{}] * self.size
        dist.gather_object(own, parts if self.is_rank_zero else None)
        return {key: x for part in parts for key, x in part.items()}

    def _reduce(self, values: list[float], how: str) -> list[float]:
        if self.size == 1:
            return values
        shared = torch.tensor(values, dtype=torch.float64)
        dist.all_reduce(shared, getattr(dist.ReduceOp, how))
        return shared.tolist()


def join(device: str | None, threads: int | None) -> tuple[Group, torch.device]:
    """Join torchrun's process group, if there is one, and return it with this process's device.

    The process stays in the group until it exits.
    """
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or "RANK" not in os.environ:
        return Group(), choose_device(device, threads)
    if device in (None, "auto", "cuda"):
        on_gpu = device == "cuda" or torch.cuda.is_available()
        device = f"cuda:{os.environ.get('LOCAL_RANK', '0')}" if on_gpu else "cpu"
    chosen = choose_device(device, threads)
    if chosen.type == "cuda":
        torch.cuda.set_device(chosen)
    if not dist.is_initialized():
        try:
            dist.init_process_group(
                "cpu:gloo,cuda:nccl" if chosen.type == "cuda" else "gloo", timeout=_TIMEOUT
            )
        except (ValueError, RuntimeError) as error:
            raise SettingsError(
                f"WORLD_SIZE and RANK are set, and the other processes cannot be reached: {error}"
            ) from None
        atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
    return Group(dist.get_rank(), dist.get_world_size()), chosen
