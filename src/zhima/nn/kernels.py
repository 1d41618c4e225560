"""Linear and dropout layers that compute what torch's do, faster on a CPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, cast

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
# torch multiplies with MKL, which leaves an AMD chip's AVX-512 unused. Anywhere else it is the faster.
_LEARNS_WITH_ONEDNN = (
    _HAS_ONEDNN
    and torch.backends.cpu.get_cpu_capability() == "AVX512"
    and hasattr(torch.cpu, "get_capabilities")
    and "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")
)
_FEWEST_NUMBERS = 1 << 15  # under this, setting a product up takes longer than it saves


class Linear(nn.Linear):
    """After `prepack`, inference uses a copy of the weight in oneDNN's blocked order.

    The plain product reorders the weight on every call, which is most of the time when rows are few.
    """

    prepacks = learns_with_onednn = False
    _packed: Tensor | None = None

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_packed": None}  # oneDNN's tensors cannot be copied or pickled

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim == 2 and x.is_cpu and torch.is_autocast_enabled("cpu"):
            x, rows = in_few_shapes(x.to(torch.get_autocast_dtype("cpu"))), len(x)
            return F.linear(x, self.weight, self.bias)[:rows]
        if self.learns_with_onednn and torch.is_grad_enabled() and _suits_onednn(x):
            return cast(Tensor, _Product.apply(x, self.weight, self.bias))  # type: ignore[no-untyped-call]
        if not (self.prepacks and torch.is_inference_mode_enabled() and len(x)):
            return F.linear(x, self.weight, self.bias)
        if self._packed is None:
            self._packed = _pack(self.weight)
        return _linear(x, self._packed, self.bias)


def _pack(weight: Tensor) -> Tensor:
    return cast(Tensor, torch.ops.mkldnn._reorder_linear_weight(weight, 256))


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return cast(Tensor, torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], ""))


def agrees_with_torch(product: Callable[[Tensor, Tensor, Tensor], Tensor], tolerance: float) -> bool:
    """Try a product of input, weight and bias against `F.linear`.

    The fast products are private operators, which any release of torch may drop or change.
    """
    random = partial(torch.randn, generator=torch.Generator().manual_seed(0), device="cpu")
    x, weight, bias = (random(shape, dtype=torch.float32) for shape in ((3, 16), (8, 16), (8,)))
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        try:
            return torch.allclose(product(x, weight, bias), F.linear(x, weight, bias), atol=tolerance)
        except Exception:  # there is no telling how a changed operator fails
            return False


@cache
def _onednn_works() -> bool:
    """Whether oneDNN multiplies packed weights, as inference has, and transposed ones, as gradients have."""
    return (
        _HAS_ONEDNN
        and agrees_with_torch(lambda x, weight, bias: _linear(x, _pack(weight), bias), 1e-4)
        and agrees_with_torch(lambda x, weight, bias: _linear(x, weight.T.contiguous().T, bias), 1e-4)
    )


def _suits_onednn(x: Tensor) -> bool:
    return x.is_cpu and x.dtype == torch.float32 and x.ndim == 2 and x.numel() >= _FEWEST_NUMBERS


class _Product(torch.autograd.Function):
    """x Wᵀ + b and its gradients, all by oneDNN."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _linear(x, weight, bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, change: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (for_x, for_weight, for_bias) = ctx.saved_tensors, ctx.needs_input_grad
        change = change.contiguous()
        return (
            _linear(change, weight.T) if for_x else None,
            _linear(change.T, x.contiguous().T) if for_weight else None,
            change.sum(0) if for_bias else None,
        )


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
                on and layer.weight.is_cpu and layer.weight.dtype == torch.float32 and _onednn_works()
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


@contextmanager
def learning(module: nn.Module) -> Iterator[None]:
    """Fast products in training. They give only first derivatives, so other code keeps torch's."""
    layers = [layer for layer in module.modules() if isinstance(layer, Linear)]
    for layer in layers:
        layer.learns_with_onednn = _LEARNS_WITH_ONEDNN and _onednn_works()
    try:
        yield
    finally:
        for layer in layers:
            layer.learns_with_onednn = False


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
