"""The parts that every exported network is made of: its layout, and its layers with weights."""

from functools import cache, cached_property

import numpy as np
from torch import Tensor, nn

from zhima.exporting.graph import FLOAT, INT64, Graph, Value
from zhima.nn.config import Activation
from zhima.storage.manifest import MaskPooling, Pooling

_HIDDEN = -1e30


class Rows:
    """`zhima.nn.Layout` inside the graph: where the T real tokens of a padded [B, L] batch are."""

    def __init__(self, mask: Value, heads: int) -> None:
        self.g = g = mask.graph
        self.heads, self.filled = heads, g.Greater(mask, 0)
        ones, shape = self.filled.to(INT64), g.Shape(mask)
        self.length = shape[1]
        self.real = g.NonZero(ones.reshape(-1))[0]  # [T]: each token's place among the B × L
        self.slots = g.Reshape(g.Max(g.CumSum(ones.reshape(-1), 0) - 1, 0), shape)  # [B, L]: each place's row
        self.positions = g.Max(g.CumSum(ones, 1) - 1, 0)  # [B, L], on whichever side the padding is
        self.counts = g.ReduceSum(ones, [1], keepdims=0)
        self.last = g.Gather(self.slots, -1, axis=1)
        self.first = g.Min(self.last - self.counts + 1, self.last)
        self.unseen = g.Where(self.filled, 0.0, _HIDDEN).unsqueeze(1, 2)  # [B, 1, 1, L], to add to scores

    def take(self, x: Value) -> Value:
        """[B, L] -> [T]."""
        return x.reshape(-1)[self.real]

    def read_by(self, pooling: Pooling | None) -> Value | None:
        """The one row of each sequence that a pooling reads, or None if it reads all."""
        return self.first if pooling == "first" else self.last if pooling == "last" else None

    def pool(self, x: Value, pooling: Pooling, ids: Value) -> Value:
        """Pool the states at `read_by` into [B, W]."""
        g, filled = self.g, self.filled.unsqueeze(2)
        if pooling == "max":
            return g.ReduceMax(g.Where(filled, x[self.slots], _HIDDEN), [1], keepdims=0)
        if pooling in ("first", "last"):
            return x
        read = self.filled.to(FLOAT)
        if isinstance(pooling, MaskPooling):
            read = read * g.Equal(ids, pooling.token).to(FLOAT)
        shares = read / g.Max(g.ReduceSum(read, [1]), 1.0)
        return g.Squeeze(shares.unsqueeze(1) @ x[self.slots], [1])

    def of_queries(self, x: Value, only: Value | None) -> Value:
        """Select the queries' entries of [B, L]: all of them, or [B, 1] at the rows `only`."""
        return self.take(x)[only].unsqueeze(1) if only else x

    def offsets(self, only: Value | None) -> Value:
        """Each key's position minus each query's, [B, 1, Q, L]."""
        return self.positions.unsqueeze(1, 2) - self.of_queries(self.positions, only).unsqueeze(1, 3)

    def unseen_or(self, hidden: Value) -> Value:
        """The additive mask that hides padding, and also the keys where `hidden` is true."""
        return self.g.Where(hidden, _HIDDEN, self.unseen)

    def by_head(self, x: Value, width: int) -> Value:
        """[T, W] -> [B, H, L, D], in one copy."""
        return x.reshape(-1, width // self.heads)[self._to_heads]

    def by_token(self, x: Value, width: int) -> Value:
        """[B, H, L, D] -> [T, W]."""
        return x.reshape(-1, width // self.heads)[self._to_tokens].reshape(-1, width)

    @cached_property
    def _to_heads(self) -> Value:
        return self.slots.unsqueeze(1) * self.heads + np.arange(self.heads)[:, None]

    @cached_property
    def _to_tokens(self) -> Value:
        first_head = self.real + self.real / self.length * self.length * (self.heads - 1)
        return first_head.unsqueeze(1) + self.length * np.arange(self.heads)


class Layers:
    """Layers in fp32. Weights that they share are stored once."""

    def __init__(self, graph: Graph) -> None:
        self.g, self.weight = graph, cache(self._weight)

    def _weight(self, x: Tensor) -> Value:
        return self.g.constant(x.detach().numpy())

    def linear(self, layer: nn.Linear, x: Value) -> Value:
        """x Wᵀ + b, for x of [rows, W]."""
        bias = [] if layer.bias is None else [self.weight(layer.bias)]
        return self.g.Gemm(x, self.weight(layer.weight), *bias, transB=1)

    def look_up(self, table: nn.Embedding, ids: Value) -> Value:
        return self.weight(table.weight)[ids]

    def norm(self, norm: nn.Module | None, x: Value) -> Value:
        """Apply a layer norm. Where a network leaves one out, this does nothing."""
        if not isinstance(norm, nn.LayerNorm):
            return x
        return self.g.LayerNormalization(x, *map(self.weight, norm.parameters()), epsilon=norm.eps)

    def halves(self, x: Value) -> tuple[Value, Value]:
        """Split the last axis in two."""
        half = self.g.Shape(x, start=-1) / 2
        return self.g.Slice(x, [0], half, [-1]), self.g.Slice(x, half, half * 2, [-1])

    def activate(self, name: Activation, x: Value) -> Value:
        if name == "silu":
            return x * self.g.Sigmoid(x)
        if name in ("gelu", "gelu_tanh"):
            return self.g.Gelu(x, approximate="none" if name == "gelu" else "tanh")
        return self.g.Relu(x) if name == "relu" else self.g.Tanh(x)

    def unit(self, x: Value) -> Value:
        """Scale each row to length 1."""
        return x / self.g.Max(self.g.ReduceL2(x, [1]), 1e-12)

    def sinusoids(self, positions: Value, width: int) -> tuple[Value, Value]:
        rates = 1 / np.float32(10000) ** (np.arange(0, width, 2, dtype=np.float32) / width)
        angles = positions.to(FLOAT).unsqueeze(1) * rates
        return self.g.Sin(angles), self.g.Cos(angles)
