"""Keeping a sentence encoder's vectors near where they were, since masked prediction wears them away."""

from collections.abc import Sequence
from copy import deepcopy

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.nn.backbone import Backbone
from zhima.nn.heads import pooled_states
from zhima.nn.kernels import prepack
from zhima.nn.layout import Batch
from zhima.objectives.example import Example
from zhima.storage.manifest import Pooling


def is_sentence_encoder(checkpoint: Checkpoint) -> bool:
    """True if the model was trained to give sentence vectors.

    That is shown by modules.json, but zhima writes one for every model with no head, so for its own the
    record decides.
    """
    if record := checkpoint.manifest.pretraining:
        return bool(record.get("anchor"))
    source = checkpoint.source
    return bool(source and not checkpoint.manifest.task and source.file("modules.json"))


class Anchor:
    """A loss that pulls the backbone's sentence vectors towards those of a frozen copy."""

    def __init__(self, backbone: Backbone, pooling: Pooling, weight: float) -> None:
        self.backbone, self.pooling, self.weight = backbone, pooling, weight
        self.original = deepcopy(backbone).eval()
        prepack(self.original)

    def loss(self, examples: Sequence[Example]) -> Tensor:
        """Return Σ 1 − cos(now, before), over the first segments before any masking."""
        texts = [x.text.ids[: max(np.count_nonzero(x.segments == 0), 1)] for x in examples]
        # What a batch caches in inference mode cannot take part in a gradient, so there are two.
        frozen_batch, batch = (Batch.of(texts, device=self.backbone.device) for _ in range(2))
        with torch.inference_mode(), torch.autocast(batch.ids.device.type, enabled=False):
            before = pooled_states(self.original, frozen_batch, self.pooling)
        now = pooled_states(self.backbone, batch, self.pooling)
        return (1 - F.cosine_similarity(now.float(), before.clone())).sum()
