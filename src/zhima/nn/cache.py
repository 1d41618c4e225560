"""Keys and values kept from one decoding step to the next."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zhima.nn.layout import Layout


class Cache:
    """One entry for each attention layer. A token's key is stored at its position, so prompts may differ
    in length and need no padding."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity  # at first: it grows when it must
        self._used = 0
        self._layout: Layout | None = None
        self._past: dict[nn.Module, Tensor] = {}  # [B, keys | values, H, capacity, D]
        self._source: dict[nn.Module, tuple[Tensor, ...]] = {}

    def append(self, layer: nn.Module, k: Tensor, v: Tensor, layout: Layout) -> None:
        """Add self-attention's new keys and values, [T, H, D]."""
        if layout is not self._layout:
            self._layout, self._used = layout, int(layout.positions.max()) + 1
        if layer not in self._past:
            self._past[layer] = k.new_zeros(len(layout.lengths), 2, k.shape[1], self.capacity, k.shape[2])
        if (held := self._past[layer].shape[3]) < self._used:
            self._past[layer] = F.pad(self._past[layer], (0, 0, 0, max(self._used - held, held // 2)))
        self._past[layer][layout.sequence, :, :, layout.positions] = torch.stack([k, v], 1)

    def set_source(self, layer: nn.Module, k: Tensor, v: Tensor, layout: Layout) -> None:
        """Store cross-attention's keys and values, which do not change."""
        self._source[layer] = layout.pad(k), layout.pad(v), layout.filled[:, None]

    def read(self, layer: nn.Module, queries: Layout) -> tuple[Tensor, ...]:
        """Keys and values [B, K, H, D], and which of them each query sees [B, Q or 1, K]."""
        if layer in self._source:
            return self._source[layer]
        k, v = self._past[layer][:, :, :, : self._used].transpose(2, 3).unbind(1)
        return k, v, torch.arange(self._used, device=k.device) <= queries.pad(queries.positions)[..., None]

    def keep(self, sequences: Tensor) -> None:
        """Go on with these sequences, in this order. One may be named twice, as when a beam forks."""
        for layer, past in self._past.items():
            self._past[layer] = past[sequences]
        for layer, source in self._source.items():
            self._source[layer] = tuple(x[sequences] for x in source)
