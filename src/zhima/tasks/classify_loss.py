"""The training objective of classification."""

from collections.abc import Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from zhima.nn.heads import Classifier, Network, pool, rows_read, summarise
from zhima.nn.layout import Batch
from zhima.tasks.packing import Packing, size
from zhima.text.windows import Example


class ClassifyObjective:
    """Cross-entropy, plus GPT-1's auxiliary language-model loss on a causal backbone."""

    def __init__(
        self,
        network: Network,
        head: Classifier,
        examples: Sequence[Example],
        targets: Tensor,
        class_weights: Tensor,
        lm_weight: float,
    ) -> None:
        self.backbone, self.head = network.backbone, head
        self.predictor = network.predictor if lm_weight and network.backbone.causal else None
        self.examples, self.targets, self.class_weights = examples, targets, class_weights
        self.sizes = [size(example) for example in examples]
        self.weights = {"label": 1.0} | ({"lm": lm_weight} if self.predictor else {})
        self.memory: dict[int, Tensor] = {}

    def begin(self, step: int, share: float) -> None:
        """Every step is alike."""

    def size(self, row: int) -> int:
        return self.sizes[row]

    def counts(self, rows: Sequence[int]) -> dict[str, float]:
        return {
            "label": float(self.class_weights[self.targets[list(rows)]].sum()),
            "lm": sum(self.sizes[i] - len(self.examples[i]) for i in rows),
        }

    def losses(self, rows: Sequence[int], budget: int) -> dict[str, Tensor]:
        packing = Packing([self.examples[i] for i in rows], self.backbone.device, budget)
        # A document too long for one batch is computed again in the backward pass, so memory stays bounded.
        read = partial(checkpoint, self._read, use_reentrant=False) if len(packing.runs) > 1 else self._read
        pooled, lm = zip(*map(read, packing.batches()), strict=True)
        with torch.autocast(self.backbone.device.type, enabled=False):
            logits = self.head(packing.average(torch.cat(pooled)))
            label = F.cross_entropy(logits, self.targets[list(rows)], self.class_weights, reduction="sum")
        return {"label": label, "lm": torch.stack(lm).sum()}

    def _read(self, batch: Batch) -> tuple[Tensor, Tensor]:
        pooling = self.head.info.pooling
        if self.predictor is None:
            pooled = summarise(self.backbone, batch, pooling).float()
            return pooled, pooled.new_zeros(())
        states, rows = self.backbone(batch).float(), rows_read(batch.layout, pooling)
        targets = batch.layout.positions.nonzero().squeeze(1)
        lm = self.predictor.loss(states[targets - 1], batch.ids[targets])
        return pool(states if rows is None else states[rows], batch.layout, pooling), lm
