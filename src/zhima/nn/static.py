"""A bag of token and bigram vectors, as in fastText (Joulin et al. 2017). It is the fastest student."""

from collections.abc import Iterator
from functools import partial

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from zhima.nn.backbone import Backbone, table
from zhima.nn.config import Config, Width
from zhima.nn.layout import Batch
from zhima.storage import limits

PRIME = 1_000_003  # a bigram's row is (first × this + second) mod `buckets`, in the stored format too


class StaticConfig(Config):
    vocab_size: int = Field(gt=0, le=limits.VOCABULARY)
    width: Width = 64
    buckets: int = Field(default=8192, gt=0, le=limits.VOCABULARY)

    def weights(self) -> int:
        return self.width * (self.vocab_size + self.buckets)


class Static(Backbone):
    """A backbone with no layers. A token's state is its own vector, plus that of the bigram which it ends."""

    config: StaticConfig
    window, fine_tuning_rate = 512, 0.1

    def __init__(self, config: StaticConfig) -> None:
        super().__init__()
        self.config, self.width, self.cost = config, config.width, config.width
        self.words, self.bigrams = (
            table(config.vocab_size, config.width),
            table(config.buckets, config.width, 0),
        )

    def layers(self, batch: Batch, rows: Tensor | None = None) -> Iterator[Tensor]:
        x = self.words(batch.ids) + self.bigrams(self._bigram_ids(batch))
        yield x if rows is None else x[rows]

    def reads_tables_directly(self) -> bool:
        """True if `mean` may read the weights without calling `words`.

        It may not in training, which replaces that module, or in attribution, which hooks it.
        """
        return torch.is_inference_mode_enabled() and type(self.words) is nn.Embedding

    def mean(self, batch: Batch) -> Tensor:
        """The mean of each sequence's states, [B, W], found without writing them out."""
        add_up = partial(F.embedding_bag, offsets=batch.layout.first, mode="sum")
        sums = add_up(batch.ids, self.words.weight) + add_up(self._bigram_ids(batch), self.bigrams.weight)
        return sums / batch.layout.counts.clamp(min=1)[:, None]

    def _bigram_ids(self, batch: Batch) -> Tensor:
        before = batch.ids.roll(1) * (batch.layout.positions > 0)
        hashes, buckets = before * PRIME + batch.ids, self.config.buckets
        return hashes % buckets if buckets.bit_count() > 1 else hashes & (buckets - 1)  # division is slow
