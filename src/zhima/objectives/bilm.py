"""ELMo's objective (Peters et al. 2018, section 3.1): each word from its left, and from its right."""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from pydantic import PositiveInt
from torch import Tensor, nn

from zhima.nn.backbone import Backbone
from zhima.nn.config import Probability
from zhima.nn.elmo import Elmo
from zhima.nn.heads import Network
from zhima.nn.kernels import Linear, dropout
from zhima.nn.softmax import softmax_loss
from zhima.objectives.example import CorpusView, Example
from zhima.objectives.maskers import Masker
from zhima.objectives.objective import Objective, Step, collate


class BidirectionalLm(Objective):
    needs = "an ELMo"
    takes_masker = False

    negatives: PositiveInt = 8192  # the softmax is sampled when it has over twice this many words
    dropout: Probability = 0.1

    def fits(self, backbone: type[Backbone]) -> bool:
        return issubclass(backbone, Elmo)

    def heads(self, backbone: Backbone, classes: int, pairs: bool) -> dict[str, nn.Module]:
        return {"softmax": Linear(backbone.width // 2, classes)}

    def hide(
        self, example: Example, masker: Masker | None, source: CorpusView, rng: Generator, scoring: bool
    ) -> None:
        example.targets = np.arange(len(example.text))

    def losses(self, network: Network, examples: Sequence[Example], step: Step) -> dict[str, Tensor]:
        elmo, softmax = network.backbone, network.heads["softmax"]
        assert isinstance(elmo, Elmo) and isinstance(softmax, Linear)
        batch, _, labels = collate(examples, elmo.device)
        p = self.dropout if network.training else 0
        (*_, forward, backward), words, _ = elmo.read(batch, p=p)
        x, labels = dropout(torch.cat([forward[words - 1], backward[words + 1]]), p), labels.repeat(2)
        if network.training and softmax.out_features > 2 * self.negatives:
            rng = np.random.default_rng([step.seed, step.number])
            return {"tokens": sampled_softmax_loss(x, softmax, labels, self.negatives, rng) / 2}
        return {"tokens": softmax_loss(x, softmax.weight, softmax.bias, labels) / 2}


def sampled_softmax_loss(x: Tensor, softmax: Linear, labels: Tensor, count: int, rng: Generator) -> Tensor:
    """The summed loss of each label against `count` sampled words.

    They are drawn by Zipf's law, so the vocabulary must be ordered by frequency.

    Each score is lowered by the log of its word's chance of being among them (Jean et al. 2015).
    """
    scale = math.log(softmax.out_features + 1)
    drawn = labels.new_tensor(np.unique(np.expm1(rng.random(count) * scale).astype(np.int64)))
    words = torch.cat([labels, drawn])
    in_one_draw = (1 / (words + 1)).log1p() / scale
    bias = softmax.bias[words] - (-(count * (-in_one_draw).log1p()).expm1()).log()
    weight, n = F.embedding(words, softmax.weight), len(labels)
    true = (x * weight[:n]).sum(1) + bias[:n]
    others = F.linear(x, weight[n:], bias[n:]).float().masked_fill(labels[:, None] == drawn, -math.inf)
    return (torch.cat([true[:, None], others], 1).logsumexp(1) - true).sum()
