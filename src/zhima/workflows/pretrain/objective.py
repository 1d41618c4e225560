"""A recipe as the trainer sees it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from zhima.inference.batching import batch_by_tokens
from zhima.inference.memory import within_memory
from zhima.nn.heads import Network
from zhima.objectives.example import Example
from zhima.objectives.feed import Feed
from zhima.objectives.objective import Step
from zhima.objectives.scoring import nats
from zhima.trainer.settings import Scores
from zhima.workflows.pretrain.anchor import Anchor


class RecipeObjective:
    def __init__(self, network: Network, feed: Feed, anchor: Anchor | None = None) -> None:
        self.network, self.feed, self.objective = network, feed, feed.objective
        self.anchor = anchor
        self.weights = feed.objective.weights() | ({"anchor": anchor.weight} if anchor else {})
        self._step, self._stage = Step(), 0
        self._drawn: dict[int, Example] = {}

    @property
    def memory(self) -> dict[int, Tensor]:
        return self._step.remembered

    def begin(self, step: int, share: float) -> None:
        self._step = Step(step, self.feed.seed, self.memory)
        self._stage = int(share * len(self.feed.stages))
        self._drawn.clear()
        self.feed.source.corpus.release()

    def example(self, row: int) -> Example:
        if row not in self._drawn:
            self._drawn[row] = self.feed.draw(row, self._stage)
        return self._drawn[row]

    def size(self, row: int) -> int:
        return len(self.example(row).text)

    def counts(self, rows: Sequence[int]) -> dict[str, float]:
        return self.objective.counts([self.example(row) for row in rows]) | {"anchor": len(rows)}

    def losses(self, rows: Sequence[int], budget: int) -> dict[str, Tensor]:
        examples = [self.example(row) for row in rows]
        losses = self.objective.losses(self.network, examples, self._step)
        return losses | ({"anchor": self.anchor.loss(examples)} if self.anchor else {})

    @torch.no_grad()
    def score(self, examples: Sequence[Example]) -> Scores:
        """Measure the loss in nats a target, in fp32, beside that of the training text's unigrams."""
        self.network.eval()

        def total(budget: int) -> float:
            runs = batch_by_tokens([len(x.text) for x in examples], budget)
            return sum(nats(self.network, [examples[i] for i in run]) for run in runs)

        labels = np.concatenate([example.labels for example in examples])
        return {
            "dev_loss": within_memory(self.network.backbone, total) / len(labels),
            "unigram_loss": float(-self.feed.source.corpus.log_unigram[labels].mean()),
            "dev_targets": len(labels),
        }
