"""Keys and values kept from one decoding step to the next."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zhima.nn.devices import upload
from zhima.nn.layout import Layout, hide_unless


class Cache:
    """A decoder's key-value cache, with one entry for each attention layer.

    A token's key is stored at its position, so prompts may differ in length and need no padding.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity  # in tokens; the tensors grow past this when they must
        self._lengths = np.zeros(1, np.int64)  # of each sequence, with the newest tokens
        self._used, self._even = 0, True
        self._layout: Layout | None = None
        self._mask: tuple[Layout, Tensor | None] | None = None  # all layers share it
        self._past: dict[nn.Module, list[Tensor]] = {}  # keys and values, [B, H, capacity, D]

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

    def read(self, layer: nn.Module, queries: Layout) -> tuple[Tensor, Tensor, Tensor | None]:
        """Keys and values [B, H, K, D], and what to add to the scores [B, 1, Q or 1, K], if anything."""
        k, v = self._past[layer]
        if not self._mask or self._mask[0] is not queries:
            self._mask = queries, None if self._even else self._causal_mask(queries)
        return k.narrow(2, 0, self._used), v.narrow(2, 0, self._used), self._mask[1]

    def _causal_mask(self, queries: Layout) -> Tensor:
        places = torch.arange(self._used, device=queries.positions.device)
        return hide_unless(places <= queries.pad(queries.positions)[..., None])

    def keep(self, sequences: Sequence[int], device: torch.device) -> None:
        """Keep only these sequences, in this order. One may be named twice, as when a beam forks."""
        kept = upload(sequences, device)
        self._lengths = self._lengths[sequences]
        for layer, past in self._past.items():
            self._past[layer] = [x[kept] for x in past]


class BeamCache:
    """An encoder-decoder's cache. Every source has equally many beams, which gain one token at each step.

    The beams of a source share one list of keys, and a mask shows each beam its own ancestors.
    So nothing is copied when a beam forks.
    """

    def __init__(self, sources: Layout) -> None:
        self._device = sources.positions.device
        self.beams = self._layout(len(sources.lengths), 1)  # each source is a sequence of its beams
        self._source_mask = None if sources.even else hide_unless(sources.filled[:, None])
        self._source: dict[nn.Module, list[Tensor]] = {}  # keys and values, [S, H, L, D]
        self._past: dict[nn.Module, list[Tensor]] = {}  # [S, H, capacity, D]
        self._ancestors = np.zeros((len(sources.lengths), 1, 0), bool)  # [S, beams, K]
        self._offsets = np.zeros(0, np.int64)
        self._mask: Tensor | None = None

    @property
    def offsets(self) -> Tensor:
        """[K]: each key's position minus that of the newest tokens."""
        return upload(self._offsets, self._device)

    def set_source(self, layer: nn.Module, k: Tensor, v: Tensor, layout: Layout) -> None:
        """Store cross-attention's keys and values, which do not change."""
        self._source[layer] = [layout.pad(x).transpose(1, 2) for x in (k, v)]

    def extend(self) -> None:
        """Begin a step, in which each beam also sees its own new token."""
        sources, beams, _ = self._ancestors.shape
        own = np.broadcast_to(np.eye(beams, dtype=bool), (sources, beams, beams))
        self._ancestors = np.concatenate([self._ancestors, own], -1)
        self._offsets = np.append(self._offsets - 1, [0] * beams)
        self._mask = None if beams == 1 else hide_unless(upload(self._ancestors, self._device, np.bool_))

    def append(self, layer: nn.Module, k: Tensor, v: Tensor, layout: Layout) -> None:
        """Add self-attention's keys and values for each beam's new token, [S · beams, H, D]."""
        _, beams, used = self._ancestors.shape
        new = [self.beams.pad(x).transpose(1, 2) for x in (k, v)]
        past = self._past.get(layer) or [x[:, :, :0] for x in new]
        if past[0].shape[2] < used:
            past = self._past[layer] = [_grown(x, 2 * used + 14 * beams) for x in past]
        for stored, x in zip(past, new, strict=True):
            stored[:, :, used - beams : used] = x

    def read(self, layer: nn.Module, queries: Layout) -> tuple[Tensor, Tensor, Tensor | None]:
        """Keys and values [S, H, K, D], and what to add to the scores [S, 1, beams or 1, K], if anything."""
        if layer in self._source:
            k, v = self._source[layer]
            return k, v, self._source_mask
        k, v = (x[:, :, : len(self._offsets)] for x in self._past[layer])
        return k, v, self._mask

    def keep(self, sequences: Sequence[int], device: torch.device) -> None:
        """Keep only these beams. Those of one source must be adjacent."""
        before, beams, used = self._ancestors.shape
        sources = list(dict.fromkeys(i // beams for i in sequences))
        self._ancestors = self._ancestors.reshape(-1, used)[sequences].reshape(len(sources), -1, used)
        self.beams = self._layout(*self._ancestors.shape[:2])
        if moves := [(place, source) for place, source in enumerate(sources) if place != source]:
            places, origins = upload(moves, device).T
            for x in self._tensors():
                x[places] = x[origins]
        if len(sources) < before:
            for stored in (*self._source.values(), *self._past.values()):
                stored[:] = [x[: len(sources)] for x in stored]
            self._source_mask = None if self._source_mask is None else self._source_mask[: len(sources)]

    def _tensors(self) -> list[Tensor]:
        """Every stored tensor that has one row for each source."""
        masks = [] if self._source_mask is None else [self._source_mask]
        return masks + [x for stored in (*self._source.values(), *self._past.values()) for x in stored]

    def _layout(self, sources: int, beams: int) -> Layout:
        return Layout(
            (beams,) * sources, upload(np.tile(np.arange(beams), sources), self._device), (sources,)
        )


def _grown(x: Tensor, capacity: int) -> Tensor:
    """Grow [S, H, K, D] to [S, H, capacity, D]. The new part is uninitialised until it is written."""
    larger = x.new_empty(*x.shape[:2], capacity, x.shape[3])
    larger[:, :, : x.shape[2]] = x
    return larger
