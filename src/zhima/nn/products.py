"""x Wᵀ + b for inference, with W prepared once, in fp32, bf16 or int8."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache, partial
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor

from zhima.nn.config import Activation

ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
    "relu": F.relu,
    "silu": F.silu,
    "tanh": torch.tanh,
}
HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in (
    "AVX2",
    "AVX512",
)
# oneDNN's name and algorithm for each activation that it fuses with a product.
_FUSED: dict[Activation | None, tuple[str, str]] = {
    None: ("none", ""),
    "gelu": ("gelu", "none"),
    "gelu_tanh": ("gelu", "tanh"),
    "relu": ("relu", ""),
    "silu": ("swish", ""),
    "tanh": ("tanh", ""),
}
# Without VNNI a CPU adds two products in 16 bits, and 2 × 255 × 63 is the most that fits.
LEVELS, LEVELS_WITHOUT_VNNI = 127, 63


class Product(ABC):
    """A linear layer's weights, prepared for inference."""

    @abstractmethod
    def __call__(self, x: Tensor, activation: Activation | None = None) -> Tensor:
        """f(x Wᵀ + b), in fp32 or bf16."""


class CastProduct(Product):
    """torch's own product in bf16, for an accelerator."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.weight, self.bias = weight.bfloat16(), None if bias is None else bias.bfloat16()

    def __call__(self, x: Tensor, activation: Activation | None = None) -> Tensor:
        y = F.linear(x.bfloat16(), self.weight, self.bias)
        return ACTIVATIONS[activation](y) if activation else y


class PackedProduct(Product):
    """oneDNN's product, with the weight stored in its blocked order.

    The plain product reorders the weight on every call, which is most of the time when rows are few.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype = torch.float32) -> None:
        self.dtype, self.bias = dtype, None if bias is None else bias.to(dtype)
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype), 256)

    def __call__(self, x: Tensor, activation: Activation | None = None) -> Tensor:
        return onednn_linear(
            x if x.dtype is self.dtype else x.to(self.dtype), self.weight, self.bias, activation
        )


def onednn_linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: Activation | None = None
) -> Tensor:
    name, algorithm = _FUSED[activation]
    return cast(Tensor, torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, name, [], algorithm))


class Int8Product(Product):
    """A product with both x and W quantised to 8 bits.

    Each row of x is rounded by its own range, so no text can change another's result.

    With x ≈ step · q + lowest, the product is step · (q Wᵀ) + lowest · Σ W + b. The width of x must be a
    multiple of four.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, peaks: Tensor | None, levels: int) -> None:
        self.smoothing = None if peaks is None else 1 / excess(peaks)
        quantised, self.scale = rounded(weight if self.smoothing is None else weight / self.smoothing, levels)
        self.sums = quantised.sum(1) * self.scale
        self.bias = torch.zeros_like(self.scale) if bias is None else bias
        self.zeros = torch.zeros(len(weight), dtype=torch.long)
        # A rounded row ends in its `step` and its `lowest`. Zero weights cancel those eight bytes.
        self.weight = torch.ops.onednn.qlinear_prepack(F.pad(quantised, (0, 8)), [256, weight.shape[1] + 8])

    def __call__(self, x: Tensor, activation: Activation | None = None) -> Tensor:
        x = x.float() if self.smoothing is None else x * self.smoothing
        q = torch.ops.quantized.embedding_bag_byte_prepack.default(x.contiguous())
        floats = q.view(torch.float32)
        step, lowest = floats.narrow(-1, -2, 1), floats.narrow(-1, -1, 1)
        y: Tensor = torch.ops.onednn.qlinear_pointwise.default(
            q, 1.0, 0, self.weight, self.scale, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        torch.addcmul(self.bias, y, step, out=y).addcmul_(lowest, self.sums)
        if activation in ("gelu", "gelu_tanh"):  # in place, since this is the largest tensor of a block
            return cast(Tensor, torch.ops.aten.gelu_.default(y, approximate=_FUSED[activation][1]))
        return ACTIVATIONS[activation](y) if activation else y


def rounded(weight: Tensor, levels: int) -> tuple[Tensor, Tensor]:
    """Round each row to whole numbers from −levels to levels. Returns those, and each row's scale."""
    scale = (weight.abs().amax(1) / levels).clamp(min=1e-30)
    return (weight / scale[:, None]).round_().to(torch.int8), scale


def excess(peaks: Tensor) -> Tensor:
    """SmoothQuant's scale for each input channel (Xiao et al. 2023).

    A few channels are far larger than the rest. Dividing the input by this scale, and multiplying the weights
    by it, shares their range between the two.
    """
    return (peaks / peaks.median().clamp(min=1e-6)).clamp(min=1).sqrt()


def agrees_with_torch(product: Callable[[Tensor, Tensor, Tensor], Tensor], tolerance: float) -> bool:
    """True if `product(x, weight, bias)` runs and matches `F.linear`.

    The fast products are private operators, which any release of torch may drop or change.
    """
    random = partial(torch.randn, generator=torch.Generator().manual_seed(0), device="cpu")
    x, weight, bias = (random(shape, dtype=torch.float32) for shape in ((3, 16), (8, 16), (8,)))
    x[0, :4], weight[0, :4] = 4, 4  # the largest bytes side by side, which overflow without VNNI
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        try:
            return torch.allclose(product(x, weight, bias).float(), F.linear(x, weight, bias), atol=tolerance)
        except Exception:  # there is no telling how a changed operator fails
            return False


@cache
def onednn_works() -> bool:
    """Whether oneDNN multiplies packed weights, as inference has, and transposed ones, as gradients have."""
    return (
        HAS_ONEDNN
        and agrees_with_torch(lambda x, weight, bias: PackedProduct(weight, bias)(x), 1e-4)
        and agrees_with_torch(lambda x, weight, bias: onednn_linear(x, weight.T.contiguous().T, bias), 1e-4)
    )


@cache
def int8_levels() -> int | None:
    """The largest int8 weight that this CPU multiplies correctly, or None if it has no fast int8 product."""

    def works(levels: int) -> bool:
        return agrees_with_torch(lambda x, weight, bias: Int8Product(weight, bias, None, levels)(x), 0.6)

    return next(filter(works, (LEVELS, LEVELS_WITHOUT_VNNI)), None) if HAS_ONEDNN else None
