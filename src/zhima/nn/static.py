"""A bag of token and bigram vectors, as in fastText (Joulin et al. 2017). It is the fastest student."""

from collections.abc import Iterator

from pydantic import Field
from torch import Tensor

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
    """A token's state is its own vector, plus that of the bigram which it ends."""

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
        before = batch.ids.roll(1) * (batch.layout.positions > 0)
        x = self.words(batch.ids) + self.bigrams((before * PRIME + batch.ids) % self.config.buckets)
        yield x if rows is None else x[rows]
