"""Working through rows for as long as `--minutes` can spare."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from zhima.console import note, progress
from zhima.trainer.loop import Trainer
from zhima.trainer.schedule import Clock
from zhima.trainer.signals import Stop

T = TypeVar("T")
_TOKENS_PER_CHUNK, _TOKENS_PER_TIMED_CHUNK = 16384, 2048
_TIME_FOR_A_SCORE = 0.08  # of what is left


def map_within_time(
    title: str,
    sizes: Sequence[int],
    work: Callable[[slice], T],
    clock: Clock,
    share: float | None,
    stop: Stop,
) -> tuple[int, list[T]]:
    """Run `work` on chunks of rows, for up to `share` of the time left, or on all rows if that is None.

    Returns how many rows were done, and each chunk's result.
    """
    tokens, late = np.cumsum(sizes), clock.alarm(share) if share else lambda: False
    chunk = _TOKENS_PER_CHUNK if math.isinf(clock.limit) else _TOKENS_PER_TIMED_CHUNK
    results, done = [], 0
    with progress(title) as show:
        while done < len(sizes) and not (done and late()):
            stop.raise_if_requested()
            end = min(max(int(np.searchsorted(tokens, tokens[done] + chunk)), done + 2), len(sizes))
            results.append(work(slice(done, end)))
            done = end
            show(tokens[done - 1] / max(tokens[-1], 1))
    return done, results


def score_initial_sample(
    trainer: Trainer, held: list[int], size: Callable[[int], int], work: Callable[[list[int]], T], stop: Stop
) -> tuple[list[int], list[T]]:
    """Score as many held-out rows as there is time for.

    Returns those rows, which every later score uses too, and each chunk's result.
    """
    order, began = np.random.default_rng(0).permutation(held).tolist(), trainer.clock.used
    done, results = map_within_time(
        "Scoring",
        list(map(size, order)),
        lambda part: work(order[part]),
        trainer.clock,
        _TIME_FOR_A_SCORE,
        stop,
    )
    trainer.state.scoring_seconds = trainer.clock.used - began
    if done < len(order):
        trainer.state.task["held"] = order[:done]
        note(f"To fit the time, scores use a sample of {done:,} of the {len(order):,} held-out rows.")
    return order[:done], results
