"""T5 (Raffel et al. 2020): pre-norm, with no biases, and with distances in place of positions."""

import math
from typing import ClassVar

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from zhima.nn.attention import Attention, View
from zhima.nn.backbone import table
from zhima.nn.blocks import Block
from zhima.nn.cache import BeamCache
from zhima.nn.config import Activation, Width
from zhima.nn.distances import BUCKETS, BiasedAttention, BiasedView, buckets
from zhima.nn.encoder_decoder import EncoderDecoder, EncoderDecoderConfig, TiedOutput
from zhima.nn.kernels import Linear, activated
from zhima.nn.layout import Batch, Layout

_LONGEST_SOURCE = 2048  # distances set no limit, but the scores' memory grows with the square


class T5Config(EncoderDecoderConfig):
    """T5's sizes, which are the first T5's by default.

    Version 1.1 and Flan-T5 have a gate, and neither tie nor scale the output.
    """

    biased: ClassVar[bool] = False
    rms_norm: ClassVar[bool] = True

    activation: Activation = "relu"
    pre_norm: bool = True
    norm_eps: PositiveFloat = 1e-6
    head_width: Width = 64
    gate: bool = False
    tie_output: bool = True
    scale_output: bool = True  # by 1/√W

    @property
    def attention_width(self) -> int:
        return self.heads * self.head_width

    def block_weights(self) -> int:
        return super().block_weights() + self.gate * self.width * self.feed_forward


class UnscaledAttention(Attention):
    """score = q·k. The queries are enlarged by the √D that the kernel divides by."""

    def project(self, x: Tensor, view: View) -> tuple[Tensor, ...]:
        q, *others = super().project(x, view)
        return q * math.sqrt(q.shape[-1]), *others


class T5SelfAttention(UnscaledAttention, BiasedAttention):
    """score = q·k + b(bucket(j − i))."""


class GatedFeedForward(nn.Module):
    """down(f(gate(x)) ⊙ linear(x)) (Shazeer 2020)."""

    def __init__(self, config: T5Config) -> None:
        super().__init__()
        self.gate = Linear(config.width, config.feed_forward, bias=False)
        self.linear = Linear(config.width, config.feed_forward, bias=False)
        self.activation = config.activation
        self.down = Linear(config.feed_forward, config.width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.down(activated(self.gate, x, self.activation) * self.linear(x))
        return y


class T5(EncoderDecoder):
    def __init__(self, config: T5Config) -> None:
        def block(cross: Attention | None) -> Block:
            feed_forward = GatedFeedForward(config) if config.gate else None
            return Block(config, T5SelfAttention(config, bias=False), cross, feed_forward)

        super().__init__(config, block, lambda: UnscaledAttention(config, bias=False))
        self.initialise()
        self.longest_source = max(self.window, _LONGEST_SOURCE)
        self.fine_tuning_rate *= 4  # its weights are several times as large as other models'
        self.encoder_distances = table(BUCKETS, config.heads)
        self.decoder_distances = table(BUCKETS, config.heads)
        self.scale = config.width**-0.5 if config.scale_output else 1.0
        self.output = (
            TiedOutput(self.words) if config.tie_output else Linear(self.width, config.vocab_size, bias=False)
        )

    def embed(self, batch: Batch) -> Tensor:
        x: Tensor = self.dropout(self.words(batch.ids))
        return x

    def view(self, layout: Layout, causal: bool = False, cache: BeamCache | None = None) -> View:
        if cache is None:
            keys = torch.arange(max(layout.lengths), device=self.device)
            offsets = keys - keys[:, None]
        else:
            offsets = cache.offsets[None]
        distances = self.decoder_distances if causal else self.encoder_distances
        bias = distances(buckets(offsets, causal)).permute(2, 0, 1).contiguous()
        return BiasedView(layout, layout, causal, cache=cache, bias=bias)

    def logits(self, states: Tensor) -> Tensor:
        return super().logits(states * self.scale)

    def loss(self, states: Tensor, labels: Tensor, smoothing: float = 0) -> Tensor:
        return super().loss(states * self.scale, labels, smoothing)
