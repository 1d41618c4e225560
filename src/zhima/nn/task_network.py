"""The supervised model that ELMo is added to (Peters et al. 2018, section 3.3): word vectors and a biLSTM."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from zhima.nn.backbone import table
from zhima.nn.config import Config, Probability, Width
from zhima.nn.kernels import Dropout
from zhima.nn.layout import Layout
from zhima.nn.lstm import ProjectedLstm, Timeline
from zhima.storage import limits
from zhima.text.characters import CHARACTER_IDS, FILLER_ID

_A, _Z = ord("A") + 1, ord("Z") + 1  # as character ids


class TaskNetworkConfig(Config):
    buckets: int = Field(default=8192, gt=0, le=limits.VOCABULARY)
    word_width: Width = 128
    cell: Width = 64
    projection: Width = 64
    dropout: Probability = 0.2  # on the word vectors

    def weights(self) -> int:
        return self.buckets * self.word_width + 18 * self.cell * max(self.projection, self.word_width)


def hashed_ngrams(ids: Tensor, buckets: int) -> tuple[Tensor, Tensor]:
    """Hash each lowercased word and its byte trigrams. Returns the buckets, and each word's offset in them.

    Stored models depend on this hash.
    """
    ids = ids.long() + 32 * ((ids >= _A) & (ids <= _Z))
    powers = ids.new_tensor([pow(CHARACTER_IDS + 1, i, 2**31 - 1) for i in range(ids.shape[1])])
    word = (ids * powers).sum(1, keepdim=True) % (2**31 - 1)
    trigrams = (ids[:, :-2] * CHARACTER_IDS + ids[:, 1:-1]) * CHARACTER_IDS + ids[:, 2:]
    real = F.pad(ids[:, 2:] != FILLER_ID, (1, 0), value=True)
    hashes = (torch.cat([word, trigrams], 1)[real] * 2654435761) >> 16  # Knuth's multiplier
    counts = real.sum(1)
    return hashes % buckets, counts.cumsum(0) - counts


class TaskNetwork(nn.Module):
    """A biLSTM over word vectors and ELMo's.

    A word's own vector is a sum over its hashed n-grams, as in fastText, so it needs no vocabulary.
    """

    def __init__(self, config: TaskNetworkConfig, elmo_width: int) -> None:
        super().__init__()
        inputs = config.word_width + elmo_width
        self.width = inputs + 2 * config.projection
        self.cost = 2 * config.cell * (4 * inputs + 5 * config.projection)
        self.words = table(config.buckets, config.word_width, std=0.1)
        self.dropout = Dropout(config.dropout)
        self.lstms = nn.ModuleList(
            ProjectedLstm(config.projection, config.cell, None, None, inputs) for _ in range(2)
        )

    def forward(self, ids: Tensor, elmo: Tensor, layout: Layout) -> Tensor:
        """[x; ELMo; h→; h←] for each word.

        With few labels, a head does far worse on the LSTMs' outputs alone.
        """
        ngrams, starts = hashed_ngrams(ids, self.words.num_embeddings)
        x = self.dropout(F.embedding_bag(ngrams, self.words.weight, starts, mode="sum"))
        x = torch.cat([x, elmo], -1)
        forward, _ = self.lstms[0](x, Timeline.of(layout))
        backward, _ = self.lstms[1](x, Timeline.of(layout, backward=True))
        return torch.cat([x, forward, backward], -1)
