"""Linear and dropout layers that compute what torch's do, faster on a CPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zhima.nn.config import Activation

ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
    "relu": F.relu,
    "silu": F.silu,
    "tanh": torch.tanh,
}

_HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in (
    "AVX2",
    "AVX512",
)


class Linear(nn.Linear):
    """After `prepack`, inference uses a copy of the weight in oneDNN's blocked order.

    The plain product reorders the weight on every call, which is most of the time when rows are few.
    """

    prepacks = False
    _packed: Tensor | None = None

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_packed": None}  # oneDNN's tensors cannot be copied or pickled

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim == 2 and x.is_cpu and torch.is_autocast_enabled("cpu"):
            x, rows = in_few_shapes(x.to(torch.get_autocast_dtype("cpu"))), len(x)
            return F.linear(x, self.weight, self.bias)[:rows]
        if not (self.prepacks and torch.is_inference_mode_enabled() and len(x)):
            return F.linear(x, self.weight, self.bias)
        if self._packed is None:
            self._packed = torch.ops.mkldnn._reorder_linear_weight(self.weight, 256)
        y: Tensor = torch.ops.mkldnn._linear_pointwise(x, self._packed, self.bias, "none", [], "")
        return y


def in_few_shapes(x: Tensor) -> Tensor:
    """[T, W] with rows of zeros added: a CPU compiles and keeps a bf16 kernel for each shape."""
    step = max(1 << max(len(x).bit_length() - 5, 0), 16)
    spare = -len(x) % step
    return F.pad(x, (0, 0, 0, spare)) if spare and x.is_cpu and x.dtype == torch.bfloat16 else x


def prepack(module: nn.Module, on: bool = True) -> None:
    """Turn packing on where it applies. The copies go stale if weights change, so turn it off before that."""
    for layer in module.modules():
        if isinstance(layer, Linear):
            layer.prepacks = (
                on and _HAS_ONEDNN and layer.weight.is_cpu and layer.weight.dtype == torch.float32
            )
            layer._packed = None


@contextmanager
def inference(module: nn.Module) -> Iterator[None]:
    """Fast inference, for a module whose weights will change again."""
    prepack(module.eval())
    try:
        with torch.inference_mode():
            yield
    finally:
        prepack(module, on=False)


def dropout(x: Tensor, p: float) -> Tensor:
    if p == 0:
        return x
    if not x.is_cpu:
        return F.dropout(x, p)
    # torch's CPU dropout draws one number for each element. Here one 64-bit draw serves four.
    draws = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    dropped = min(round(p * 2**16), 2**16 - 1)
    keep = draws.view(torch.int16)[: x.numel()].view(x.shape) >= dropped - 2**15
    return x * keep.to(x.dtype).mul_(2**16 / (2**16 - dropped))


class Dropout(nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        return dropout(x, self.p if self.training else 0)
