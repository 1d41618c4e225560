"""A stand-in for an accelerator, on a machine that has none.

Tensors that are moved to it say that they are there, and may do only what the real ones may. The CPU does the
sums, so unlike torch's own fake tensors they have values, and whole runs can go through.
"""

import math
from contextlib import contextmanager

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CPU = torch.device("cpu")
_CROSSING = {"copy_", "__set__", "_has_compatible_shallow_copy_type"}
_INDEXING = {"__getitem__", "__setitem__"}
_READING = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__"}
_SHAPED_BY_VALUES = {"nonzero", "unique", "bincount", "masked_select", "repeat_interleave"}


def _is_there(x):
    return x.layout == torch.strided and hasattr(x.untyped_storage(), "on_device")


def _tensors(values):
    return [x for x in tree_leaves(values) if isinstance(x, Tensor)]


def _waits(name, args, kwargs):
    if name in _INDEXING:
        indices = args[1] if isinstance(args[1], tuple) else (args[1],)
        masks_or_here = (x.dtype == torch.bool or not _is_there(x) for x in _tensors(indices))
        return any(masks_or_here) or any(isinstance(x, list) for x in indices)
    return name in _READING | {"new_tensor"} or (name in _SHAPED_BY_VALUES and "output_size" not in kwargs)


class FakeDevice(TorchFunctionMode):
    def __init__(self, kind):
        super().__init__()
        self.device, self.calls = torch.device(kind, 0), set()
        self.waits = []  # the calls at which CUDA would hold the host until its queue was empty
        self.free = 8 << 30  # bytes, as the driver reports them
        self.room, self.rows = math.inf, []  # the most rows that a product may have, and what each had

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        name = function.__self__.__name__ if name == "__get__" else name
        inputs = _tensors((args, kwargs))
        there = any(map(_is_there, inputs))
        if name in ("device", "is_cpu", "is_cuda", "is_mps") and there:
            return self.device if name == "device" else name == f"is_{self.device.type}"
        if name in ("to", "cpu"):
            return self._move(*args, **kwargs) if name == "to" else self._move(args[0], CPU)
        if name == "_parse_to":
            return function(*args, **kwargs)
        if name == "pin_memory":
            pinned = args[0].clone()
            pinned.untyped_storage().pinned = True
            return pinned
        if there:
            self._check(name, args, inputs)
            self.waits += [name] * _waits(name, args, kwargs)
            self.calls.add(name)
        if name in _CROSSING | _INDEXING:
            there = _is_there(args[0])
        if kwargs.get("device") is not None:
            there = torch.device(kwargs["device"]).type == self.device.type
            kwargs["device"] = CPU if there else kwargs["device"]
            self.waits += [name] * (there and name in ("tensor", "as_tensor"))
        result = function(*args, **kwargs)
        for x in _tensors(result) if there else ():
            self._place(x)
        return result

    def _check(self, name, args, inputs):
        if name in ("numpy", "__array__"):
            raise TypeError(f"A tensor on {self.device} cannot become an array.")
        if name == "scaled_dot_product_attention" and self.device.type == "mps" and any(args[4:5]):
            raise NotImplementedError("MPS's attention kernel has no dropout.")
        if name == "linear":
            self.rows.append(len(args[0]))
            if self.rows[-1] > self.room:
                kind = torch.OutOfMemoryError if self.device.type == "cuda" else RuntimeError
                raise kind(f"{self.device.type.upper()} out of memory.")
        if name in _CROSSING or (name in _INDEXING and _is_there(args[0])):  # indices may be on the CPU
            inputs = _tensors(args[2:]) if name == "__setitem__" else []
        if any(x.ndim and not _is_there(x) for x in inputs):
            raise RuntimeError(f"{name} has tensors on both {self.device} and the CPU.")

    def _move(self, x, *args, copy=False, **kwargs):
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
        if args and isinstance(args[0], Tensor):
            there = _is_there(args[0])
        else:
            there = _is_there(x) if device is None else device.type == self.device.type
        if there != _is_there(x) and not (non_blocking and hasattr(x.untyped_storage(), "pinned")):
            self.waits.append("to")
        moved = x.to(dtype or x.dtype, copy=copy or there != _is_there(x))
        return self._place(moved) if there else moved

    def _place(self, x):
        if x.dtype == torch.float64 and self.device.type == "mps":
            raise TypeError("MPS has no float64.")
        x.untyped_storage().on_device = True
        return x


@contextmanager
def fake_device(kind):
    """Also answers for the few parts of torch that ask the driver, or read a tensor's device in C++."""
    group = torch._C._group_tensors_by_device_and_dtype

    def grouped(lists, with_indices):
        return {(x[0][0][0].device, dtype): x for (_, dtype), x in group(lists, with_indices).items()}

    with pytest.MonkeyPatch.context() as patch, FakeDevice(kind) as mode:
        patch.setattr(torch._C, "_group_tensors_by_device_and_dtype", grouped)
        patch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
        patch.setattr(getattr(torch, kind), "get_rng_state", lambda _: None)
        patch.setattr(getattr(torch, kind), "set_rng_state", lambda *_: None)
        patch.setattr(torch.cuda, "mem_get_info", lambda _: (mode.free, 80 << 30))
        patch.setattr(torch.mps, "recommended_max_memory", lambda: mode.free)
        patch.setattr(torch.mps, "current_allocated_memory", lambda: 0)
        yield mode
