"""Keys and values kept from one decoding step to the next."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zhima.nn.devices import upload
from zhima.nn.layout import Layout, hide_unless


class Cache:
    """One entry for each attention layer. A token's key is stored at its position, so prompts may differ
    in length and need no padding."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity  # at first: it grows when it must
        self._lengths = np.zeros(1, np.int64)  # of each sequence, with the newest tokens
        self._used, self._even = 0, True
        self._layout: Layout | None = None
        self._mask: tuple[Layout, Tensor | None] | None = None  # all layers share it
        self._past: dict[nn.Module, list[Tensor]] = {}  # keys and values, [B, H, capacity, D]
        self._source: dict[nn.Module, tuple[Tensor, Tensor, Tensor]] = {}

    @property
    def empty(self) -> bool:
        return not self._used

    def append(self, layer: nn.Module, k: Tensor, v: Tensor, layout: Layout) -> None:
        """Add self-attention's keys and values for each sequence's next tokens, [T, H, D]."""
        if layout is not self._layout:
            self._layout, self._lengths = layout, self._lengths + layout.lengths
            self._used = int(self._lengths.max())
            self._even = max(layout.lengths) == 1 and self._used == self._lengths.min()
        if layer not in self._past:
            shape = len(layout.lengths), k.shape[1], self.capacity, k.shape[2]
            self._past[layer] = [k.new_zeros(shape), v.new_zeros(shape)]
        if (held := self._past[layer][0].shape[2]) < self._used:
            more = max(self._used - held, held // 2)
            self._past[layer] = [F.pad(x, (0, 0, 0, more)) for x in self._past[layer]]
        for past, new in zip(self._past[layer], (k, v), strict=True):
            if self._even:  # a slice is much quicker to write than indexed rows
                past.select(2, self._used - 1).copy_(new)
            else:
                past[layout.sequence, :, layout.positions] = new

    def set_source(self, layer: nn.Module, k: Tensor, v: Tensor, layout: Layout) -> None:
        """Store cross-attention's keys and values, which do not change."""
        k, v = (layout.pad(x).transpose(1, 2) for x in (k, v))
        self._source[layer] = k, v, hide_unless(layout.filled[:, None])

    def read(self, layer: nn.Module, queries: Layout) -> tuple[Tensor, Tensor, Tensor | None]:
        """Keys and values [B, H, K, D], and what to add to the scores [B, 1, Q or 1, K], if anything."""
        if layer in self._source:
            return self._source[layer]
        k, v = self._past[layer]
        if not self._mask or self._mask[0] is not queries:
            self._mask = queries, None if self._even else self._causal_mask(queries)
        return k.narrow(2, 0, self._used), v.narrow(2, 0, self._used), self._mask[1]

    def _causal_mask(self, queries: Layout) -> Tensor:
        places = torch.arange(self._used, device=queries.positions.device)
        return hide_unless(places <= queries.pad(queries.positions)[..., None])

    def keep(self, sequences: Sequence[int], device: torch.device) -> None:
        """Go on with these sequences, in this order. One may be named twice, as when a beam forks."""
        kept = upload(sequences, device)
        if self._past:
            self._lengths = self._lengths[sequences]
        for layer, past in self._past.items():
            self._past[layer] = [x[kept] for x in past]
        for layer, (k, v, mask) in self._source.items():
            self._source[layer] = k[kept], v[kept], mask[kept]
