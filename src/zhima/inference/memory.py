"""How many tokens go into one pass, and what to do when a device cannot hold them."""

from collections.abc import Callable
from typing import TypeVar
from weakref import WeakKeyDictionary

import torch

from zhima.console import note
from zhima.inference.batching import CPU_BUDGET
from zhima.nn.backbone import Backbone
from zhima.nn.static import Static

T = TypeVar("T")
_MIN_BUDGET, _MAX_BUDGET = 128, 65536
_SHARDED_BUDGET = 16384
_STATIC_BUDGET = 1 << 15  # it keeps no state for each token
_fitted: WeakKeyDictionary[object, int] = WeakKeyDictionary()


def token_budget(backbone: Backbone, training: bool = False) -> int:
    """How many tokens go into one pass.

    On an accelerator it is an estimate of what half the free memory holds. It is a power of two, so that
    small changes in that memory leave the batches as they were.
    """
    if backbone.device.type == "cpu":
        return _STATIC_BUDGET if isinstance(backbone, Static) and not training else CPU_BUDGET
    if _is_sharded(backbone):
        return _SHARDED_BUDGET
    free = _free_bytes(backbone.device)
    if training:  # the gradient and Adam's two moments are yet to come
        free -= 3 * sum(p.nbytes for p in backbone.parameters())
    # cost / width is about 12 × layers × width. For each layer, training keeps some 18 vectors of floats,
    # and generation a key and a value, which it copies when beams fork.
    bytes_per_token = (6 if training else 2) * max(backbone.cost // backbone.width, backbone.width)
    tokens = min(max(free // 2 // bytes_per_token, _MIN_BUDGET), _MAX_BUDGET)
    return 1 << (tokens.bit_length() - 1)


def within_memory(backbone: Backbone, work: Callable[[int], T]) -> T:
    """Run `work(budget)` for inference, with a token budget that the device can hold."""
    budget = token_budget(backbone)
    if backbone.device.type == "cpu" or _is_sharded(backbone):
        return work(budget)
    return retry_on_oom(backbone, budget, work)


def retry_on_oom(owner: object, budget: int, work: Callable[[int], T]) -> T:
    """Run `work(budget)`, and retry with half the budget whenever the device runs out of memory.

    The owner's later calls start from the budget that worked.
    """
    asked = budget = min(budget, _fitted.get(owner, budget))
    while True:
        try:
            result = work(budget)
            break
        except RuntimeError as error:  # MPS's has no class of its own
            if "out of memory" not in str(error) or budget // 2 < _MIN_BUDGET:
                raise
        budget //= 2
    if budget < asked:
        _fitted[owner] = budget
        note(f"The device ran out of memory, so a pass now holds {budget:,} tokens.")
    return result


def _free_bytes(device: torch.device) -> int:
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    api = torch.get_device_module(device)  # the driver counts what torch's allocator has spare as taken
    return int(api.mem_get_info(device)[0] + api.memory_reserved(device) - api.memory_allocated(device))


def _is_sharded(backbone: Backbone) -> bool:
    """True if FSDP has sharded the backbone.

    Every process must then make the same passes, whatever memory it has.
    """
    return any(hasattr(type(module), "unshard") for module in backbone.modules())
