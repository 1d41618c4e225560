"""Marian (Junczys-Dowmunt et al. 2018): the paper's Transformer, as the OPUS-MT translators have it."""

import math

import torch
from pydantic import NonNegativeInt, PositiveFloat
from torch import Tensor

from zhima.nn.backbone import sinusoids
from zhima.nn.encoder_decoder import EncoderDecoder, TiedOutput
from zhima.nn.layout import Batch
from zhima.nn.softmax import softmax_loss
from zhima.nn.transformer import TransformerConfig


class MarianConfig(TransformerConfig):
    norm_eps: PositiveFloat = 1e-5
    scale_words: bool = True  # by √W
    padding: NonNegativeInt | None = None  # the token whose vector of zeros starts every target


class Marian(EncoderDecoder):
    def __init__(self, config: MarianConfig) -> None:
        super().__init__(config)
        self.initialise()
        self.words.padding_idx = config.padding
        self.scale = math.sqrt(config.width) if config.scale_words else 1.0
        self.output = TiedOutput(self.words, torch.zeros(config.vocab_size))

    def embed(self, batch: Batch) -> Tensor:
        """√W · word + sinusoids, with all the sines before the cosines."""
        positions = torch.cat(sinusoids(batch.layout.positions, self.width), -1)
        x: Tensor = self.dropout(self.words(batch.ids) * self.scale + positions)
        return x

    def loss(self, states: Tensor, labels: Tensor, smoothing: float = 0) -> Tensor:
        """The summed cross-entropy, without the padding token if that is the last of the vocabulary.

        Marian's own vocabulary has no such token. Left out of the softmax, its vector stays zero.
        """
        words = len(self.words.weight)
        if self.words.padding_idx == words - 1:
            words -= 1
        return softmax_loss(states, self.words.weight[:words], self.output.bias[:words], labels, smoothing)
