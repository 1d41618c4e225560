"""ModernBERT (Warner et al. 2024): rotary positions, mostly local attention, gates, and no biases."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal, Self

import torch
from pydantic import PositiveFloat, model_validator
from torch import Tensor, nn

from zhima.nn.attention import Attention, View
from zhima.nn.backbone import Stack
from zhima.nn.blocks import Block, layer_norm, through
from zhima.nn.config import FeedForward, Layers, Positions, Probability, Row, StackConfig
from zhima.nn.kernels import Dropout
from zhima.nn.layout import Batch, hide_unless
from zhima.nn.varlen import EVERYTHING, Band


class ModernBertConfig(StackConfig):
    biased: ClassVar[bool] = False
    gated: ClassVar[bool] = True

    layers: Layers = 22
    feed_forward: FeedForward = 1152
    pre_norm: Literal[True] = True
    norm_eps: PositiveFloat = 1e-5
    dropout: Probability = 0.0
    attention_dropout: Probability = 0.0
    positions: Positions = 8192
    global_every: Layers = 3  # counted from the first layer; those between are local
    reach: Row = 64  # how far a local layer sees, each way
    global_theta: PositiveFloat = 160_000.0
    local_theta: PositiveFloat = 10_000.0
    # The settings of the checkpoint's own task heads.
    head_activation: Literal["gelu", "relu", "silu", "tanh"] = "gelu"
    head_pooling: Literal["first", "mean"] = "first"

    @model_validator(mode="after")
    def _heads_hold_pairs(self) -> Self:
        if self.width // self.heads % 2:
            raise ValueError(f"rotary positions need heads of even width, not {self.width // self.heads}")
        return self


@dataclass(frozen=True, eq=False, kw_only=True)
class LocalView(View):
    reach: int

    @cached_property
    def local_masks(self) -> list[Tensor | None]:
        """`masks`, with the keys out of reach hidden too."""
        masks = []
        for queries, keys, mask in zip(self.queries.parts, self.keys.parts, self.masks, strict=True):
            if max(keys.lengths) > self.reach + 1:
                # A query that is only padding must still see a key, or its softmax is undefined.
                i = torch.minimum(queries.pad(queries.positions), keys.counts[:, None] - 1)[..., None]
                j = keys.pad(keys.positions)[:, None]
                mask = hide_unless(keys.filled[:, None] & (j >= i - self.reach) & (j <= i + self.reach))
            masks.append(mask)
        return masks


class RotaryAttention(Attention):
    """score = (R(i) q)·(R(j) k) / √D, which depends on the positions only through i − j (Su et al. 2021)."""

    def __init__(self, config: ModernBertConfig, local: bool) -> None:
        super().__init__(config, bias=False)
        self.local = local
        self.theta = config.local_theta if local else config.global_theta

    def rates(self, device: torch.device | str = "cpu") -> Tensor:
        """The rotation frequencies θ^(−2d/D), [D/2]."""
        size = self.query.out_features // self.heads
        return 1 / self.theta ** (torch.arange(0, size, 2, device=device) / size)

    def rotate(self, x: Tensor, positions: Tensor) -> Tensor:
        """Apply R, which rotates each pair (x[d], x[d + D/2]) by position × rate."""
        angles = positions[:, None, None] * self.rates(x.device)
        (a, b), cos, sin = x.chunk(2, -1), angles.cos(), angles.sin()
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1).to(x.dtype)

    def mix(self, q: Tensor, k: Tensor, v: Tensor, view: View) -> Tensor:
        q, k = self.rotate(q, view.queries.positions), self.rotate(k, view.keys.positions)
        return super().mix(q, k, v, view)

    def biases(self, q: Tensor, view: View) -> list[Tensor | None]:
        assert isinstance(view, LocalView)
        return view.local_masks if self.local else view.masks

    def band(self, view: View) -> Band:
        assert isinstance(view, LocalView)
        return (view.reach, view.reach) if self.local else EVERYTHING


class ModernBert(Stack):
    config: ModernBertConfig
    fills_masks = True

    def __init__(self, config: ModernBertConfig) -> None:
        super().__init__(config)
        self.period = config.global_every
        self.first_norm = layer_norm(config)
        self.dropout = Dropout(config.dropout)
        self.blocks = nn.ModuleList(
            Block(config, RotaryAttention(config, local=i % self.period > 0)) for i in range(config.layers)
        )
        self.stacked()[0].attention.norm = nn.Identity()  # its input has just left a norm
        self.norm = layer_norm(config)
        self.initialise()

    def layers(self, batch: Batch, rows: Tensor | None = None) -> Iterator[Tensor]:
        x = self.dropout(self.first_norm(self.words(batch.ids)))
        view = LocalView(batch.layout, batch.layout, reach=self.config.reach)
        return through(self.stacked(), x, view, rows, self.norm)
