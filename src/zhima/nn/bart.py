"""BART (Lewis et al. 2019): the original Transformer, with BERT's learned positions and embedding norm."""

import math

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from zhima.nn.backbone import table
from zhima.nn.blocks import layer_norm
from zhima.nn.config import Positions
from zhima.nn.encoder_decoder import EncoderDecoder, EncoderDecoderConfig, TiedOutput
from zhima.nn.layout import Batch

_FIRST_POSITION = 2  # the tables' first two rows are not used


class BartConfig(EncoderDecoderConfig):
    norm_eps: PositiveFloat = 1e-5
    positions: Positions = 1024
    scale_words: bool = False  # by √W


class Positioned(nn.Module):
    """norm(word + position). The encoder and the decoder each have their own."""

    def __init__(self, config: BartConfig) -> None:
        super().__init__()
        self.scale = math.sqrt(config.width) if config.scale_words else 1.0
        self.positions = table(config.positions + _FIRST_POSITION, config.width)
        self.norm = layer_norm(config)

    def forward(self, words: Tensor, positions: Tensor) -> Tensor:
        x: Tensor = self.norm(words * self.scale + self.positions(positions + _FIRST_POSITION))
        return x


class Bart(EncoderDecoder):
    def __init__(self, config: BartConfig) -> None:
        super().__init__(config)
        self.initialise()
        self.encoder_input, self.decoder_input = Positioned(config), Positioned(config)
        self.output = TiedOutput(self.words, torch.zeros(config.vocab_size))

    def embed(self, batch: Batch) -> Tensor:
        x: Tensor = self.dropout(self.encoder_input(self.words(batch.ids), batch.layout.positions))
        return x

    def embed_target(self, batch: Batch) -> Tensor:
        x: Tensor = self.dropout(self.decoder_input(self.words(batch.ids), batch.layout.positions))
        return x
