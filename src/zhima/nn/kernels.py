"""Linear and dropout layers that compute what torch's do, faster on a CPU."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zhima.nn.config import Activation
from zhima.nn.devices import fast_at_bf16
from zhima.nn.products import (
    ACTIVATIONS,
    HAS_ONEDNN,
    CastProduct,
    Int8Product,
    PackedProduct,
    Product,
    int8_levels,
    onednn_linear,
    onednn_works,
)
from zhima.tasks.task import Precision

# torch multiplies with MKL, which leaves an AMD chip's AVX-512 unused. On other chips MKL beats oneDNN.
_TRAINS_WITH_ONEDNN = (
    HAS_ONEDNN
    and torch.backends.cpu.get_cpu_capability() == "AVX512"
    and hasattr(torch.cpu, "get_capabilities")
    and "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")
)
FAST_AT_BF16 = fast_at_bf16(torch.device("cpu"))  # of the CPU
_MIN_ONEDNN_ELEMENTS = 1 << 15  # for a smaller input, oneDNN's set-up takes longer than it saves
_in_fp32 = ContextVar("in_fp32", default=False)


class Linear(nn.Linear):
    """`nn.Linear` with faster kernels.

    After `prepack`, inference uses a prepared copy of the weight, which is made when first needed.
    """

    trains_with_onednn = False
    precision: Precision | None = None  # of the prepared copies
    peaks: Tensor | None = None  # each input channel's largest magnitude on sample texts, for int8
    _products: dict[tuple[Precision, int], Product | None] | None = None

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_products": None}  # oneDNN's tensors cannot be copied or pickled

    def forward(self, x: Tensor) -> Tensor:
        if product := self.product(x):
            return product(x).float()
        if x.ndim == 2 and x.is_cpu and torch.is_autocast_enabled("cpu"):
            x, rows = pad_to_bucket(x.to(torch.get_autocast_dtype("cpu"))), len(x)
            return F.linear(x, self.weight, self.bias)[:rows]
        if self.trains_with_onednn and torch.is_grad_enabled() and _suits_onednn(x):
            return cast(Tensor, _OneDnnLinear.apply(x, self.weight, self.bias))  # type: ignore[no-untyped-call]
        return F.linear(x, self.weight, self.bias)

    def precision_now(self) -> Precision | None:
        """The precision that a call would use now, or None if it would not use prepared weights."""
        if self.precision is None or not torch.is_inference_mode_enabled():
            return None
        if self.precision == "fp32":
            return "bf16" if torch.is_autocast_enabled("cpu") and FAST_AT_BF16 else "fp32"
        return "fp32" if _in_fp32.get() else self.precision

    def product(self, x: Tensor, *fused_with: Linear) -> Product | None:
        """Return the prepared product, or None if it does not apply.

        The outputs of `fused_with`, layers that have the same input, follow this layer's own.
        """
        if not (precision := self.precision_now()) or not x.numel():
            return None
        if precision == "fp32" and torch.is_autocast_enabled("cpu"):
            return None
        if self._products is None:
            self._products = {}
        if (key := (precision, len(fused_with))) not in self._products:
            self._products[key] = _prepared([self, *fused_with], precision)
        return self._products[key]


def activated(layer: nn.Module, x: Tensor, activation: Activation) -> Tensor:
    """Compute activation(layer(x)), fused if possible.

    The result may be in bf16, so it is for another `Linear` to read. `layer` may be any module, since a user
    may have replaced it.
    """
    product = layer.product(x) if type(layer) is Linear else None
    return product(x, activation) if product else ACTIVATIONS[activation](layer(x))


def _prepared(layers: list[Linear], precision: Precision) -> Product | None:
    weight = layers[0].weight.detach()
    bias: Tensor | None = layers[0].bias
    if len(layers) > 1:
        weight = torch.cat([layer.weight for layer in layers])
        bias = None if bias is None else torch.cat([layer.bias for layer in layers])
    if precision == "int8" and weight.shape[1] % 4 == 0 and (levels := int8_levels()):
        return Int8Product(weight, bias, layers[0].peaks, levels)
    if weight.is_cpu and onednn_works():
        return PackedProduct(weight, bias, torch.bfloat16 if precision == "bf16" else torch.float32)
    return CastProduct(weight, bias) if precision == "bf16" else None


def _suits_onednn(x: Tensor) -> bool:
    return x.is_cpu and x.dtype == torch.float32 and x.ndim == 2 and x.numel() >= _MIN_ONEDNN_ELEMENTS


class _OneDnnLinear(torch.autograd.Function):
    """x Wᵀ + b and its gradients, all by oneDNN."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return onednn_linear(x, weight, bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (needs_grad_x, needs_grad_weight, needs_grad_bias) = (
            ctx.saved_tensors,
            ctx.needs_input_grad,
        )
        grad_output = grad_output.contiguous()
        return (
            onednn_linear(grad_output, weight.T) if needs_grad_x else None,
            onednn_linear(grad_output.T, x.contiguous().T) if needs_grad_weight else None,
            grad_output.sum(0) if needs_grad_bias else None,
        )


def pad_to_bucket(x: Tensor) -> Tensor:
    """Pad bf16 [T, W] on a CPU with zero rows, to one of a few sizes.

    A CPU compiles and keeps a bf16 kernel for each shape.
    """
    step = max(1 << max(len(x).bit_length() - 5, 0), 16)
    padding = -len(x) % step
    return F.pad(x, (0, 0, 0, padding)) if padding and x.is_cpu and x.dtype == torch.bfloat16 else x


def prepack(module: nn.Module, on: bool = True, precision: Precision = "fp32") -> None:
    """Let inference use prepared weights. They go stale if the weights change, so turn it off before that."""
    for layer in module.modules():
        if isinstance(layer, Linear):
            layer.precision = precision if on and layer.weight.dtype == torch.float32 else None
            layer._products = None


@contextmanager
def full_precision() -> Iterator[None]:
    """Run in fp32 whatever was prepared in bf16 or int8. Other threads are not affected."""
    token = _in_fp32.set(True)
    try:
        yield
    finally:
        _in_fp32.reset(token)


@contextmanager
def inference(module: nn.Module) -> Iterator[None]:
    """Within this, run in inference mode with prepared weights.

    They are dropped afterwards, so training can continue.
    """
    prepack(module.eval())
    try:
        with torch.inference_mode():
            yield
    finally:
        prepack(module, on=False)


@contextmanager
def onednn_training(module: nn.Module) -> Iterator[None]:
    """Within this, train with oneDNN's products where they are faster.

    They give only first derivatives, so other code keeps torch's.
    """
    layers = [layer for layer in module.modules() if isinstance(layer, Linear)]
    for layer in layers:
        layer.trains_with_onednn = _TRAINS_WITH_ONEDNN and onednn_works()
    try:
        yield
    finally:
        for layer in layers:
            layer.trains_with_onednn = False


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
