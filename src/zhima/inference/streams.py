"""Giving each CPU thread its own batches. In bf16 and int8 an operator is too brief to be shared well."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import torch
from torch import Tensor

from zhima.inference.batching import check_wanted
from zhima.nn.attention import MAX_KEYS_IN_BF16, Attention
from zhima.nn.backbone import Backbone, Stack
from zhima.nn.kernels import FAST_AT_BF16
from zhima.nn.layout import Batch
from zhima.text.packed import Counts

STREAM_BUDGET = 512  # tokens in one thread's batch
_BATCHES_A_THREAD = 3  # with fewer, a thread would often stand idle


def suits_streams(backbone: Backbone, lengths: Counts) -> bool:
    """True if there is enough work, and all of it is in oneDNN. MKL would start threads of its own."""
    threads = torch.get_num_threads()
    enough = threads > 1 and lengths.sum() >= _BATCHES_A_THREAD * threads * STREAM_BUDGET
    if not (enough and FAST_AT_BF16 and lengths.max() <= MAX_KEYS_IN_BF16 and isinstance(backbone, Stack)):
        return False
    attention = backbone.stacked()[0].attention.f
    rounded = type(attention) is Attention and attention.precision() in ("bf16", "int8")
    return rounded and backbone.device.type == "cpu" and not torch.is_autocast_enabled("cpu")


def in_streams(work: Callable[[Batch], Tensor], batches: Iterator[Batch]) -> list[Tensor]:
    """Run `work` on each batch in inference mode, and return the results in order."""
    results = [work(next(batches))]  # which prepares the weights, once
    for result in _pool(torch.get_num_threads(), os.getpid()).map(torch.inference_mode()(work), batches):
        check_wanted()
        results.append(result)
    return results


@lru_cache(1)
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """The threads are kept, with their compiled kernels. A forked `process` has none of its parent's."""
    return ThreadPoolExecutor(threads, initializer=_use_one_core)


def _use_one_core() -> None:
    from threadpoolctl import threadpool_limits

    torch.get_num_threads()  # torch sets a thread's count at its first call, which would undo the limit
    threadpool_limits(1, "openmp")  # for this thread alone, where torch's own setting is for all
