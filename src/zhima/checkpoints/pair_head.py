"""The head for next-sentence or sentence-order prediction. As stored, its class 0 says that B follows A."""

import torch

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.nn.heads import Classifier
from zhima.storage.manifest import ClassifierInfo


def new_pair_head(width: int) -> Classifier:
    return Classifier(width, "01", ClassifierInfo(pooling="first", dense="tanh"))


def trained_pair_head(checkpoint: Checkpoint) -> Classifier | None:
    """The checkpoint's trained pair head, or None if it has none.

    A fine-tuned model gives None too: a published one may still hold the head, but it is stale.
    """
    backbone = checkpoint.network.backbone
    if checkpoint.manifest.task or not backbone.fills_masks:
        return None
    with torch.device("meta"):  # so that no random numbers are drawn
        head = new_pair_head(backbone.width)
    found = checkpoint.recall("pair", head.to_empty(device="cpu"))
    return head.to(backbone.device).eval() if found else None
