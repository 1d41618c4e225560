"""Queues that are bounded in tokens, and whose requests share batches."""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from zhima.errors import ZhimaError
from zhima.inference.batching import Abandoned, wanted
from zhima.text.inputs import Input

Handler = Callable[[list[Input]], Sequence[Any]]
_DECAY = 0.9  # of the moving average of the speed, from which Retry-After is estimated


class QueueFull(Exception):
    """The queue has no room. The client should retry after `seconds`."""

    def __init__(self, seconds: int) -> None:
        self.seconds = seconds


@dataclass(eq=False)
class _Request:
    kind: Hashable  # equal for requests that one call of `answer` can serve
    answer: Handler
    left: deque[tuple[Input, int]]  # the inputs that have not yet run, each with its token count
    done: asyncio.Future[list[Any]]
    results: list[Any] = field(default_factory=list)


class BatchQueue:
    """Merges waiting requests into batches, and runs them on one thread.

    All else happens in the event loop, so nothing needs a lock.
    """

    def __init__(self, budget: int, capacity: int, thread: ThreadPoolExecutor | None = None) -> None:
        self.budget, self.capacity = budget, capacity
        self.tokens = 0  # waiting or running
        self._waiting: deque[_Request] = deque()
        self._thread = thread or ThreadPoolExecutor(1)
        self._running: asyncio.Task[None] | None = None
        self._recent_seconds, self._recent_tokens = 0.0, 1.0

    async def submit(self, kind: Hashable, answer: Handler, inputs: Sequence[tuple[Input, int]]) -> list[Any]:
        """Queue the inputs and wait. Returns a result or an exception for each input."""
        tokens = sum(size for _, size in inputs)
        # An empty queue admits any request, since one larger than the capacity could otherwise never get in.
        if self.tokens and self.tokens + tokens > self.capacity:
            seconds = self.tokens * self._recent_seconds / self._recent_tokens
            raise QueueFull(min(max(math.ceil(seconds), 1), 60))
        self.tokens += tokens
        request = _Request(kind, answer, deque(inputs), asyncio.get_running_loop().create_future())
        self._waiting.append(request)
        self._running = self._running or asyncio.create_task(self._run())
        try:
            return await request.done
        except asyncio.CancelledError:  # the client has gone
            self.tokens -= sum(size for _, size in request.left)
            request.left.clear()
            self._waiting = deque(other for other in self._waiting if other is not request)
            raise

    async def _run(self) -> None:
        while self._waiting:
            batch, began = self._take(), time.monotonic()
            requests, inputs, sizes = zip(*batch, strict=True)
            results = await asyncio.wrap_future(
                self._thread.submit(_run_unless_abandoned, requests, list(inputs))
            )
            self.tokens -= sum(sizes)
            self._recent_seconds = _DECAY * self._recent_seconds + time.monotonic() - began
            self._recent_tokens = _DECAY * self._recent_tokens + max(sum(sizes), 1)
            for request, result in zip(requests, results, strict=True):
                request.results.append(result)
            for request in dict.fromkeys(requests):
                if request.left:  # it goes to the back, so that large requests take turns
                    self._waiting.append(request)
                elif not request.done.cancelled():
                    request.done.set_result(request.results)
        self._running = None

    def _take(self) -> list[tuple[_Request, Input, int]]:
        """Take the next batch: the oldest request's inputs, then those of its kind that fit the budget."""
        batch: list[tuple[_Request, Input, int]] = []
        kind, room, passed = self._waiting[0].kind, self.budget, deque[_Request]()
        for request in self._waiting:
            before = len(batch)
            while request.kind == kind and request.left and (request.left[0][1] <= room or not batch):
                batch.append((request, *request.left.popleft()))
                room -= batch[-1][2]
            if len(batch) == before:
                passed.append(request)
        self._waiting = passed
        return batch


def _run_unless_abandoned(requests: Sequence[_Request], inputs: list[Input]) -> list[Any]:
    """Run a batch, and abandon it once all its clients have gone.

    One long text can take many forward passes, so there is time to save.
    """
    wanted.set(lambda: not all(request.done.cancelled() for request in requests))
    try:
        return _bisect(requests[0].answer, inputs)
    except Abandoned:
        return [None] * len(inputs)


def _bisect(answer: Handler, inputs: list[Input]) -> list[Any]:
    """Answer the inputs.

    If a batch fails, retry its halves, until the input at fault is alone with its error.
    """
    try:
        return list(answer(inputs))
    except Exception as error:
        if len(inputs) == 1:
            if not isinstance(error, ZhimaError):
                logging.getLogger("uvicorn.error").exception("An input could not be answered.")
            return [error.with_traceback(None)]
    middle = len(inputs) // 2
    return _bisect(answer, inputs[:middle]) + _bisect(answer, inputs[middle:])
