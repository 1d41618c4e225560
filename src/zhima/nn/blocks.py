"""The Transformer block (Vaswani et al. 2017, section 3.1), which every backbone but ELMo stacks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

from torch import Tensor, nn

from zhima.nn.attention import Attention, View
from zhima.nn.config import StackConfig
from zhima.nn.kernels import Dropout, Linear, activated
from zhima.nn.products import ACTIVATIONS


class FeedForward(nn.Module):
    """down(f(up(x))), or with a gate down(f(a) ⊙ b), where a and b are the halves of up(x)."""

    def __init__(self, config: StackConfig) -> None:
        super().__init__()
        self.gated = config.gated
        self.up = Linear(config.width, (2 if config.gated else 1) * config.feed_forward, config.biased)
        self.activation = config.activation
        self.down = Linear(config.feed_forward, config.width, config.biased)

    def forward(self, x: Tensor) -> Tensor:
        if self.gated:
            a, b = self.up(x).chunk(2, -1)
            return cast(Tensor, self.down(ACTIVATIONS[self.activation](a) * b))
        y: Tensor = self.down(activated(self.up, x, self.activation))
        return y


class Residual(nn.Module):
    """A residual connection around `f`. Post-norm is norm(x + f(x)), and pre-norm is x + f(norm(x))."""

    def __init__(self, f: nn.Module, config: StackConfig) -> None:
        super().__init__()
        self.f = f
        self.pre_norm = config.pre_norm
        self.norm: nn.Module = layer_norm(config)
        self.dropout = Dropout(config.dropout)

    def forward(self, x: Tensor, view: View | None = None) -> Tensor:
        h = self.norm(x) if self.pre_norm else x
        if view is None:
            update = self.f(h)
        else:
            x, update = view.queries.take(x), self.f(h, view)
        x = x + self.dropout(update)
        return x if self.pre_norm else cast(Tensor, self.norm(x))


class Block(nn.Module):
    """Self-attention, then cross-attention in a decoder, then feed-forward."""

    def __init__(
        self,
        config: StackConfig,
        attention: Attention | None = None,
        cross: Attention | None = None,
        feed_forward: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.attention = Residual(attention or Attention(config), config)
        self.cross = None if cross is None else Residual(cross, config)
        self.feed_forward = Residual(feed_forward or FeedForward(config), config)

    def forward(self, x: Tensor, view: View, source: View | None = None) -> Tensor:
        x = self.attention(x, view)
        if self.cross is not None:
            x = self.cross(x, source)
        y: Tensor = self.feed_forward(x)
        return y


def through(
    blocks: Sequence[nn.Module],
    x: Tensor,
    view: View,
    rows: Tensor | None,
    final_norm: nn.Module | None = None,
    source: View | None = None,
) -> Iterator[Tensor]:
    """Run x through the blocks, yielding x and then each output. The last block computes only `rows`."""
    yield x
    for block in blocks[:-1]:
        x = block(x, view, source)
        yield x
    if rows is not None:
        view = replace(view, queries=view.queries.select(rows))
        source = source and replace(source, queries=replace(source.queries.select(rows), rows=None))
    x = blocks[-1](x, view, source)
    yield x if final_norm is None else final_norm(x)


def layer_norm(config: StackConfig) -> nn.LayerNorm | nn.RMSNorm:
    if config.rms_norm:
        return nn.RMSNorm(config.width, config.norm_eps)
    return nn.LayerNorm(config.width, config.norm_eps, bias=config.biased)


def final_norm(config: StackConfig) -> nn.LayerNorm | nn.RMSNorm | None:
    """The norm that ends a pre-norm stack, whose blocks leave their sum unnormalised. None for post-norm."""
    return layer_norm(config) if config.pre_norm else None
