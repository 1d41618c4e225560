"""The encoder-decoder of "Attention Is All You Need" (Vaswani et al. 2017)."""

import math

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from zhima.nn.backbone import normal, sinusoids
from zhima.nn.config import Activation, FeedForward, Layers, Probability, Width
from zhima.nn.encoder_decoder import EncoderDecoder, EncoderDecoderConfig, TiedOutput
from zhima.nn.layout import Batch


class TransformerConfig(EncoderDecoderConfig):
    """The paper's base model. `layers` counts the encoder's."""

    width: Width = Field(512, multiple_of=2)
    layers: Layers = 6
    heads: Width = 8
    feed_forward: FeedForward = 2048
    activation: Activation = "relu"
    norm_eps: PositiveFloat = 1e-6
    attention_dropout: Probability = 0.0


class Transformer(EncoderDecoder):
    """The original Transformer.

    Both languages and the softmax share one table of token vectors (section 3.4).
    """

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__(config)
        self.output = TiedOutput(self.words)
        self.initialise()

    def initialise(self) -> None:
        normal(self.words.weight, self.width**-0.5)  # unit variance once scaled by √W
        for module in (*self.encoder.modules(), *self.decoder.modules()):
            if isinstance(module, nn.Linear):
                nn.init.xavier_uniform_(module.weight)
                nn.init.zeros_(module.bias)

    def embed(self, batch: Batch) -> Tensor:
        """√W · word + sinusoids, sine and cosine interleaved (sections 3.4 and 3.5)."""
        positions = torch.stack(sinusoids(batch.layout.positions, self.width), -1).flatten(1)
        x: Tensor = self.dropout(self.words(batch.ids) * math.sqrt(self.width) + positions)
        return x
