"""One optimiser step, for any objective."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import torch
from torch import Tensor, nn

from zhima.tasks.packing import by_budget
from zhima.training.settings import OptimizerSettings


class Objective(Protocol):
    """All that the trainer knows of a task."""

    sizes: Sequence[int]  # each example's tokens
    weights: dict[str, float]  # each named loss's part in the whole

    def counts(self, rows: Sequence[int]) -> Mapping[str, float]:
        """How many targets each loss has in these examples."""

    def losses(self, rows: Sequence[int], budget: int) -> Mapping[str, Tensor]:
        """Each loss summed over those targets, holding about `budget` tokens' activations at once."""


def accumulate(
    objective: Objective, rows: Sequence[int], budget: int, bf16: torch.device | None = None
) -> Tensor:
    """Add the gradient of the batch's mean loss. Sums are divided by the whole batch's counts, so the way
    that it is split makes no difference."""
    counts = objective.counts(rows)
    parts = []
    for run in by_budget([objective.sizes[row] for row in rows], budget):
        with torch.autocast(bf16.type if bf16 else "cpu", torch.bfloat16, enabled=bf16 is not None):
            sums = objective.losses([rows[i] for i in run], budget)
        terms = [weight * sums[name] / (counts[name] or 1) for name, weight in objective.weights.items()]
        loss = torch.stack(terms).sum()
        loss.backward()
        parts.append(loss.detach())
    return torch.stack(parts).sum()


def adamw(parameters: Mapping[str, nn.Parameter], settings: OptimizerSettings) -> torch.optim.AdamW:
    """Matrices decay. Token vectors do not, so those of unused tokens stay as they were."""
    decays = {name: p.ndim > 1 and ".words." not in name for name, p in parameters.items()}
    groups = [
        {"params": [p for name, p in parameters.items() if decays[name] == on], "weight_decay": rate}
        for on, rate in ((True, settings.weight_decay), (False, 0.0))
    ]
    return torch.optim.AdamW(groups, 0.0, settings.betas, settings.eps, fused=True)
