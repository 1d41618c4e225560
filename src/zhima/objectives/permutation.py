"""XLNet's objective (Yang et al. 2019, section 2): the last tokens of a random factorisation order."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from numpy.random import Generator
from pydantic import Field
from torch import Tensor

from zhima.nn.backbone import Backbone
from zhima.nn.heads import Network
from zhima.nn.xlnet import Xlnet
from zhima.objectives.example import CorpusView, Example
from zhima.objectives.maskers import Masker
from zhima.objectives.objective import Objective, Step, choose, collate, joined
from zhima.text.marks import SPECIAL


class PermutationLm(Objective):
    needs = "an XLNet"

    memory: float = Field(default=0.75, ge=0, le=2)  # of the length

    def fits(self, backbone: type[Backbone]) -> bool:
        return issubclass(backbone, Xlnet)

    def hide(
        self, example: Example, masker: Masker | None, source: CorpusView, rng: Generator, scoring: bool
    ) -> None:
        """Choose the targets and the factorisation order.

        The input keeps its real tokens, since the order does the hiding.

        The reused half comes wholly before the other, since it lives on in memory while the other is read
        again. In each half the context comes first, then its targets and special tokens in a random order.
        """
        text, ranks, targets = example.text, np.zeros(len(example.text), np.int64), []
        for start, stop in pairwise(sorted({0, example.reuse, len(text)})):
            half = text.cut(start, stop)
            targets.append(start + choose(masker, half, rng))
            ordered = np.union1d(targets[-1], start + np.flatnonzero(half.marks & SPECIAL))
            ranks[start:stop] = context = ranks.max() + (start > 0)
            ranks[rng.permutation(ordered)] = context + 1 + np.arange(len(ordered))
        example.targets, example.ranks = np.concatenate(targets), ranks

    def losses(self, network: Network, examples: Sequence[Example], step: Step) -> dict[str, Tensor]:
        xlnet, first = network.backbone, examples[0]
        assert isinstance(xlnet, Xlnet) and network.predictor
        batch, targets, labels = collate(examples, xlnet.device)
        kept = int(self.memory * len(first.text)) if first.reuse and network.training else 0
        memory = None
        if kept and first.continues:
            memory = torch.stack([step.memory[x.lane].to(xlnet.device) for x in examples], 1).unbind()
        ranks = joined((x.ranks for x in examples), xlnet.device)
        backward = targets.new_tensor([x.backward for x in examples])

        streams = xlnet.streams(batch, ranks, targets, memory, backward, last_content=False)
        if kept:
            remembered = torch.stack(xlnet.remember(streams, batch.layout, memory, kept, first.reuse), 1)
            for example, own in zip(examples, remembered, strict=True):
                step.remembered.setdefault(example.lane, own)  # [layers, M, W]
        assert streams.query is not None
        return {"tokens": network.predictor.loss(streams.query, labels)}
