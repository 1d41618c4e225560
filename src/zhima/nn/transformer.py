"""The encoder-decoder of "Attention Is All You Need" (Vaswani et al. 2017)."""

import math
from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import cast

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from zhima.nn.attention import Attention, View
from zhima.nn.backbone import Stack, normal, sinusoids
from zhima.nn.blocks import Block, final_norm, through
from zhima.nn.cache import Cache
from zhima.nn.config import Activation, FeedForward, Layers, Probability, StackConfig, Width
from zhima.nn.kernels import Dropout
from zhima.nn.layout import Batch


class TransformerConfig(StackConfig):
    """The paper's base model. `layers` counts the encoder's."""

    width: Width = Field(512, multiple_of=2)
    layers: Layers = 6
    decoder_layers: Layers = 6
    heads: Width = 8
    feed_forward: FeedForward = 2048
    activation: Activation = "relu"
    norm_eps: PositiveFloat = 1e-6
    attention_dropout: Probability = 0.0

    def weights(self) -> int:
        return super().weights() + self.decoder_layers * self.width * (8 * self.width + 2 * self.feed_forward)


class Transformer(Stack):
    """Called as a backbone it is the encoder. `decode` and `step` run the decoder."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__(config)
        self.dropout = Dropout(config.dropout)
        self.encoder = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.encoder_norm = final_norm(config)
        self.crosses = [Attention(config) for _ in range(config.decoder_layers)]
        self.decoder = nn.ModuleList(Block(config, cross=cross) for cross in self.crosses)
        self.decoder_norm = final_norm(config)
        self.initialise()

    def initialise(self) -> None:
        normal(self.words.weight, self.width**-0.5)  # unit variance once scaled by √W
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.xavier_uniform_(module.weight)
                nn.init.zeros_(module.bias)

    def embed(self, batch: Batch) -> Tensor:
        """√W · word + sinusoids, sine and cosine interleaved (sections 3.4 and 3.5)."""
        positions = torch.stack(sinusoids(batch.layout.positions, self.width), -1).flatten(1)
        x: Tensor = self.dropout(self.words(batch.ids) * math.sqrt(self.width) + positions)
        return x

    def layers(self, batch: Batch, rows: Tensor | None = None) -> Iterator[Tensor]:
        view = View(batch.layout, batch.layout)
        return through(self.stacked(), self.embed(batch), view, rows, self.encoder_norm)

    def stacked(self) -> list[Block]:
        return cast(list[Block], list(self.encoder))

    def decode(self, target: Batch, source: Batch, rows: Tensor | None = None) -> Tensor:
        """The decoder's states for all of each target, given its source: [T, W]."""
        cross = View(target.layout.grouped_like(source.layout), source.layout, source=self(source))
        return self._decode(target, View(target.layout, target.layout, causal=True), cross, rows)

    def logits(self, states: Tensor) -> Tensor:
        """The softmax shares the embedding's weights."""
        return F.linear(states, self.words.weight)

    def remember(self, source: Batch, cache: Cache) -> None:
        """Encode the source once, for every later `step`."""
        states = self(source)
        for cross in self.crosses:
            cache.set_source(cross, *cross.keys_and_values(states), source.layout)

    def step(self, batch: Batch, cache: Cache) -> Tensor:
        """Read more tokens of each target, and return the states of the newest, [B, W]."""
        own, cross = (View(batch.layout, batch.layout, causal, cache=cache) for causal in (True, False))
        return self._decode(batch, own, cross, batch.layout.last)

    def _decode(self, target: Batch, own: View, cross: View, rows: Tensor | None) -> Tensor:
        states = through(list(self.decoder), self.embed(target), own, rows, self.decoder_norm, cross)
        return deque(states, maxlen=1).pop()

    def task_parameters(self) -> Iterator[nn.Parameter]:
        parts = self.words, self.encoder, self.encoder_norm
        return chain.from_iterable(part.parameters() for part in parts if part is not None)
