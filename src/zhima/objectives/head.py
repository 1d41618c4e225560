"""Training a head, and the backbone under it."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from zhima.inference.batching import size
from zhima.inference.packing import Packing, rows_and_summaries
from zhima.nn.heads import Classifier, Network, pool, pooled_states, pooling_rows
from zhima.nn.layout import Batch
from zhima.objectives.adversarial import fgm_perturbation, perturbed_embeddings
from zhima.objectives.frozen_layers import FrozenLayers
from zhima.objectives.losses import Loss, loss_for
from zhima.tasks.task import HeadInput, HeadTask, TrainingExample
from zhima.text.tokenizer import Window


class HeadObjective:
    """The task's loss. A causal backbone that reads whole texts adds GPT-1's language-model loss."""

    def __init__(
        self,
        task: HeadTask[Any, Any, Any],
        network: Network,
        head: Classifier,
        targets: Sequence[TrainingExample],
        lm_weight: float,
        adversarial: float = 0.0,
    ) -> None:
        self.task, self.backbone, self.head, self.targets = task, network.backbone, head, targets
        auxiliary = lm_weight and network.backbone.causal and head.info.pooling
        self.predictor = network.predictor if auxiliary else None
        self.sizes = [sum(size(piece.windows) for piece in target.pieces) for target in targets]
        self.weights = {"label": 1.0} | ({"lm": lm_weight} if self.predictor else {})
        self.adversarial = adversarial
        self.frozen: FrozenLayers | None = None
        self.memory: dict[int, Tensor] = {}

    def begin(self, step: int, share: float) -> None:
        if self.frozen:
            self.frozen.train()

    def size(self, row: int) -> int:
        return self.sizes[row]

    def counts(self, rows: Sequence[int]) -> dict[str, float]:
        return {
            "label": float(sum(self.targets[i].weight for i in rows)),
            "lm": sum(self.sizes[i] - sum(len(p.windows) for p in self.targets[i].pieces) for i in rows),
        }

    def losses(self, rows: Sequence[int], budget: int) -> dict[str, Tensor]:
        targets, device = [self.targets[i] for i in rows], self.backbone.device
        pieces, task_loss = [x for each in targets for x in each.pieces], loss_for(self.task, targets, device)

        def loss(vectors: Tensor) -> Tensor:
            with torch.autocast(device.type, enabled=False):
                return task_loss(self.head(vectors.float()))

        vectors, lm = self.vectors(pieces, budget, loss if self.adversarial else None)
        return {"label": loss(vectors), "lm": lm}

    def vectors(
        self, pieces: Sequence[HeadInput], budget: int, adversarial_loss: Loss | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the vectors that the head reads, and the language-model loss.

        With `adversarial_loss`, the token vectors are first perturbed so as to raise that loss.
        """
        if self.head.info.pooling is None:
            vectors = rows_and_summaries(self.backbone, pieces, lambda x: x, None, budget)[0]
            return vectors, vectors.new_zeros(())
        packing = Packing([piece.windows for piece in pieces], self.backbone.device, budget)
        batches, windows = (
            list(packing.batches()),
            [[packing.windows[i] for i in run] for run in packing.runs],
        )
        # A document too long for one batch is computed again in the backward pass, so memory stays bounded.
        pool_batch = partial(checkpoint, self._pool, use_reentrant=False) if len(batches) > 1 else self._pool

        def read(*perturbations: Sequence[Tensor], with_lm: bool = True) -> tuple[Tensor, Tensor]:
            pooled, lm = zip(
                *map(partial(pool_batch, with_lm), batches, windows, *perturbations), strict=True
            )
            return packing.average(torch.cat(pooled)), torch.stack(lm).sum()

        if adversarial_loss is None:
            return read()
        words = self.backbone.get_submodule("words")
        zeros = [torch.zeros_like(words(batch.ids), requires_grad=True) for batch in batches]
        gradients = torch.autograd.grad(adversarial_loss(read(zeros, with_lm=False)[0]), zeros)
        return read(
            [fgm_perturbation(words, *x, self.adversarial) for x in zip(batches, gradients, strict=True)]
        )

    def _pool(
        self, with_lm: bool, batch: Batch, windows: Sequence[Window], perturbation: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        pooling = self.head.info.pooling
        assert pooling
        with (
            nullcontext()
            if perturbation is None
            else perturbed_embeddings(self.backbone.get_submodule("words"), perturbation),
            self.frozen.skipped(windows) if self.frozen else nullcontext(),
        ):
            if not (self.predictor and with_lm):
                pooled = pooled_states(self.backbone, batch, pooling).float()
                return pooled, pooled.new_zeros(())
            states, rows = self.backbone(batch).float(), pooling_rows(batch.layout, pooling)
        targets = batch.layout.positions.nonzero().squeeze(1)
        lm = self.predictor.loss(states[targets - 1], batch.ids[targets])
        return pool(states if rows is None else states[rows], batch.layout, pooling), lm
