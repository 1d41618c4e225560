"""XLNet's attention, which scores the relative position and segment of two tokens."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from zhima.nn.attention import Attention, View
from zhima.nn.backbone import normal, sinusoids
from zhima.nn.config import StackConfig
from zhima.nn.devices import upload
from zhima.nn.kernels import Linear
from zhima.nn.layout import Batch, Layout


class Relations(NamedTuple):
    """The relation of each query in a group to each key, all [B, 1, Q, K]."""

    distance: Tensor  # a row of the view's `distances`
    other_segment: Tensor
    seen: Tensor


@dataclass(frozen=True, eq=False, kw_only=True)
class RelativeView(View):
    relations: list[Relations]
    distances: Tensor  # sinusoids of the signed distances, [2K - 1, W]
    blind: Tensor | None  # [T, 1, 1]: queries that may see nothing at all


class RelativeAttention(Attention):
    """score = [(q + u)·k + (q + v)·W R(i − j) + (q + w)·S(same segment?)] / √D."""

    def __init__(self, config: StackConfig) -> None:
        super().__init__(config, bias=False)
        shape = config.heads, config.width // config.heads
        self.distance = Linear(config.width, config.width, bias=False)
        self.u, self.v, self.w = (nn.Parameter(normal(torch.empty(shape))) for _ in range(3))
        self.segment = nn.Parameter(normal(torch.empty(2, *shape)))

    def mix(self, q: Tensor, k: Tensor, v: Tensor, view: View) -> Tensor:
        assert isinstance(view, RelativeView)
        mixed = super().mix(q + self.u, k, v, view)
        return mixed if view.blind is None else mixed.masked_fill(view.blind, 0)

    def biases(self, q: Tensor, view: View) -> list[Tensor | None]:
        """The position and segment terms. `q` arrives as q + u."""
        assert isinstance(view, RelativeView)
        scale = 1 / math.sqrt(q.shape[-1])
        r = self.by_head(self.distance(view.distances)) * scale
        by_distance = torch.einsum("thd,rhd->thr", q + (self.v - self.u), r)
        by_segment = torch.einsum("thd,shd->ths", q + (self.w - self.u), self.segment * scale)
        biases: list[Tensor | None] = []
        padded = view.queries.pad_parts(by_distance), view.queries.pad_parts(by_segment)
        for position, segment, relations in zip(*padded, view.relations, strict=True):
            position, segment = position.transpose(1, 2), segment.transpose(1, 2)
            bias = position.gather(-1, relations.distance.expand(-1, self.heads, -1, -1))
            bias = bias + torch.where(relations.other_segment, segment[..., 1:], segment[..., :1])
            biases.append(bias.masked_fill(~relations.seen, -math.inf))
        return biases


class Context:
    """The keys of a batch: for each sequence, `remembered` tokens of memory and then its own."""

    def __init__(
        self,
        batch: Batch,
        width: int,
        max_distance: int | None,
        ranks: Tensor | None = None,
        remembered: int = 0,
        backward: Tensor | None = None,
    ) -> None:
        self.layout = layout = batch.layout
        device = layout.positions.device
        self.keys = Layout.of([remembered + n for n in layout.lengths], device).grouped_like(layout)
        is_token = np.concatenate([np.arange(n) >= remembered for n in self.keys.lengths])
        self.token_rows, self.memory_rows = (
            upload(np.flatnonzero(is_token), device),
            upload(np.flatnonzero(~is_token), device),
        )
        self.signs = torch.ones_like(layout.counts) if backward is None else 1 - 2 * backward.long()

        # Position, segment and rank of each token. Memory is segment 0, and ranks below everything.
        ranks = torch.zeros_like(layout.positions) if ranks is None else ranks
        self.coordinates = torch.stack([layout.positions + remembered, batch.segments, ranks], 1)
        zeros = torch.zeros_like(self.keys.positions)
        self.key_coordinates = torch.stack([self.keys.positions, zeros, zeros - 1], 1)
        self.key_coordinates[self.token_rows] = self.coordinates

        self.reach = max(self.keys.lengths) - 1
        self.reach = min(self.reach, max_distance or self.reach)
        self.distances = torch.cat(
            sinusoids(torch.arange(-self.reach, self.reach + 1, device=device), width), 1
        )

    def join(self, memory: Tensor, x: Tensor) -> Tensor:
        """Join memory [B, M, W] and states [T, W] into the input of the keys and values."""
        source = x.new_empty(len(self.key_coordinates), x.shape[1])
        source[self.token_rows], source[self.memory_rows] = x, memory.flatten(0, 1).to(x.dtype)
        return source

    def view(self, rows: Tensor | None = None, query_stream: bool = False) -> RelativeView:
        """The `View` of the content stream, or of the query stream, for the queries at `rows`."""
        queries = self.layout.select(rows)
        padded = queries.pad_parts(queries.take(self.coordinates)), self.keys.pad_parts(self.key_coordinates)
        relations, blind = [], []
        for q, k, keys, sign in zip(*padded, self.keys.parts, self.signs.split(queries.groups), strict=True):
            position_diff, segment_diff, rank_diff = (q[:, :, None] - k[:, None]).unbind(-1)
            distance = (position_diff * sign[:, None, None]).clamp(-self.reach, self.reach) + self.reach
            seen = (rank_diff > 0 if query_stream else rank_diff >= 0) & keys.filled[:, None]
            # A softmax over no keys is undefined. Such a query attends to all, and its result is zeroed.
            blind.append(~seen.any(-1, keepdim=True))
            seen = seen | blind[-1]
            relations.append(Relations(distance[:, None], segment_diff[:, None] != 0, seen[:, None]))
        return RelativeView(
            replace(queries, rows=None) if query_stream else queries,  # that stream holds only its own rows
            self.keys,
            relations=relations,
            distances=self.distances,
            blind=queries.unpad_parts(blind)[..., None] if query_stream else None,
        )
