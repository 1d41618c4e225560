"""What each task's head is trained to minimise, summed over some targets."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from zhima.nn.layout import Layout
from zhima.tasks.task import HeadTask, TrainingExample

Loss = Callable[[Tensor], Tensor]  # of the logits of all the targets' pieces


def loss_for(task: HeadTask[Any, Any, Any], targets: Sequence[TrainingExample], device: torch.device) -> Loss:
    """The task's loss on these targets, as a function of the logits."""
    y = torch.from_numpy(np.concatenate([target.values for target in targets])).to(device)
    weights = torch.tensor([float(target.weight) for target in targets], device=device)
    if task.loss == "cross_entropy" and task.by_token:
        return lambda logits: F.cross_entropy(logits, y, ignore_index=-1, reduction="sum")
    if task.loss == "cross_entropy":
        return lambda logits: F.cross_entropy(logits, y, reduction="none") @ weights
    if task.loss == "binary_cross_entropy":
        return lambda logits: F.binary_cross_entropy_with_logits(logits, y, reduction="sum")
    if task.loss == "squared_error":
        return lambda logits: F.mse_loss(logits, y, reduction="sum")

    # The softmax runs over a target's vectors: its choices, or its tokens as the start and as the end.
    layout = Layout.of([sum(piece.vectors for piece in target.pieces) for target in targets], device)

    def pointer(logits: Tensor) -> Tensor:
        padded = layout.pad(logits).masked_fill(~layout.filled[..., None], -torch.inf)
        return F.cross_entropy(padded, y, reduction="none").mean(1) @ weights

    return pointer
