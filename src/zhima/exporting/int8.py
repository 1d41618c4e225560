"""The layers of an export in int8. Each token has its own scale, so no text can change another's result."""

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np
from torch import Tensor, nn

from zhima.exporting.graph import FLOAT, Value
from zhima.exporting.operators import Layers
from zhima.nn.config import Activation
from zhima.nn.products import LEVELS, LEVELS_WITHOUT_VNNI, excess, rounded

Peaks = Mapping[nn.Module, Tensor]  # the largest output of each norm, for each channel

_LOWEST = {
    "gelu": -0.171,
    "gelu_tanh": -0.171,
    "relu": -1e-9,
}  # minima of activations that are barely negative
_LEVELS_BELOW_ZERO = 16  # the zero point for those activations


def peaks_during(work: Callable[[], object], network: nn.Module) -> Peaks:
    """Run `work`, and return each layer norm's largest output magnitude for each channel."""
    peaks: dict[nn.Module, Tensor] = {}

    def record(norm: nn.Module, _: object, output: Tensor) -> None:
        peak = output.abs().flatten(0, -2).amax(0)
        peaks[norm] = peak.maximum(peaks.get(norm, peak))

    hooks = [x.register_forward_hook(record) for x in network.modules() if isinstance(x, nn.LayerNorm)]
    work()
    for hook in hooks:
        hook.remove()
    return peaks


class Int8(Layers):
    """Layers in int8. An input that layers share is quantised once."""

    def __init__(self, ids: Value, peaks: Peaks) -> None:
        super().__init__(g := ids.graph)
        self.peaks, self._norms, self._lowest = peaks, dict[Value, nn.Module](), dict[Value, float]()
        self._bytes_of_input, self._bytes_of_weight = (
            cache(self._quantise_input),
            cache(self._quantise_weight),
        )
        # A 1 that is not a constant: only then does ONNX Runtime fuse the column scales into the product.
        self._one = g.Min(g.Size(ids), 1).to(FLOAT)

    def linear(self, layer: nn.Linear, x: Value) -> Value:
        weight, by_column = self._bytes_of_weight(layer.weight, self._norms.get(x))
        quantised, zero, by_row = self._bytes_of_input(x)
        y = self.g.MatMulInteger(quantised, weight, zero).to(FLOAT) * (self._one * by_column) * by_row
        return y if layer.bias is None else y + self.weight(layer.bias)

    def look_up(self, table: nn.Embedding, ids: Value) -> Value:
        quantised, scale = rounded(table.weight.detach(), LEVELS)
        return (
            self.g.constant(quantised.numpy())[ids].to(FLOAT) * self.g.constant(scale[:, None].numpy())[ids]
        )

    def norm(self, norm: nn.Module | None, x: Value) -> Value:
        x = super().norm(norm, x)
        if norm is not None and norm in self.peaks:
            self._norms[x] = norm
        return x

    def activate(self, name: Activation, x: Value) -> Value:
        x = super().activate(name, x)
        if name in _LOWEST:
            self._lowest[x] = _LOWEST[name]
        return x

    def _quantise_input(self, x: Value) -> tuple[Value, np.uint8, Value]:
        """Quantise x. Returns its bytes, the zero point, and each row's scale."""
        g, lowest = self.g, self._lowest.get(x)
        if x in self._norms:
            x = x * (1 / excess(self.peaks[self._norms[x]])).numpy()
        zero = _LEVELS_BELOW_ZERO if lowest else 128
        below = -lowest / zero if lowest else g.ReduceMin(x, [1], keepdims=0) / -128.0
        scale = g.Max(g.ReduceMax(x, [1], keepdims=0) / (255.0 - zero), below, 1e-30)
        quantised = g.QuantizeLinear(x, scale, g.Expand(np.uint8(zero), g.Shape(scale)), axis=0)
        return quantised, np.uint8(zero), scale.unsqueeze(1)

    def _quantise_weight(self, weight: Tensor, norm: nn.Module | None) -> tuple[Value, Value]:
        weight = weight.detach()
        weight = weight if norm is None else weight * excess(self.peaks[norm])
        quantised, scale = rounded(weight, LEVELS_WITHOUT_VNNI)  # an export may be run on any CPU
        return self.g.constant(quantised.numpy().T), self.g.constant(scale.numpy())
