"""The gradient of one batch, for any objective."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Protocol

import torch
from torch import Tensor

from zhima.inference.batching import batch_by_tokens
from zhima.trainer.distributed import Strategy
from zhima.trainer.group import Group

_SINGLE_PROCESS = Strategy(Group())


class TrainingObjective(Protocol):
    """All that the trainer knows of what it trains."""

    weights: dict[str, float]  # each named loss's weight in the total

    def begin(self, step: int, share: float) -> None:
        """Prepare for a step, which comes at this share of the run."""

    def size(self, row: int) -> int:
        """The number of tokens in an example."""

    def counts(self, rows: Sequence[int]) -> Mapping[str, float]:
        """How many targets each loss has in these examples."""

    def losses(self, rows: Sequence[int], budget: int) -> Mapping[str, Tensor]:
        """Each loss summed over those targets, holding about `budget` tokens' activations at once."""

    @property
    def memory(self) -> dict[int, Tensor]:
        """What this process's examples hand on to the next step's. Resuming puts it back here."""


def accumulate(
    objective: TrainingObjective,
    rows: Sequence[int],
    budget: int,
    bf16: torch.device | None = None,
    strategy: Strategy = _SINGLE_PROCESS,
) -> dict[str, float]:
    """Add the gradient of the batch's mean loss, and return the mean of each loss, with the batch's `tokens`.

    Sums are divided by the whole batch's counts, so it makes no difference how passes and processes split it.
    """
    own = strategy.group.own(rows)
    sizes, counts = [objective.size(row) for row in own], strategy.group.total(objective.counts(own))
    means: list[Tensor] = []

    def loss(micro_batch: Sequence[int], real: bool) -> Tensor:
        with torch.autocast(bf16.type if bf16 else "cpu", torch.bfloat16, enabled=bf16 is not None):
            sums = objective.losses(micro_batch, strategy.within(budget))
        terms = torch.stack([sums[name] * real / (counts[name] or 1) for name in objective.weights])
        means.append(terms.detach())
        return torch.stack([w * x for w, x in zip(objective.weights.values(), terms, strict=True)]).sum()

    micro_batches = [[own[i] for i in run] for run in batch_by_tokens(sizes, budget)]
    passes = strategy.passes(len(micro_batches))
    # A process with too few examples makes dummy passes of zero loss, to stay in step with the others.
    for i in range(passes):
        work = (
            partial(loss, micro_batches[i], True)
            if i < len(micro_batches)
            else partial(loss, (own or rows)[:1], False)
        )
        strategy.backward(work, last=i == passes - 1)
    named = {
        f"{name}_loss": x
        for name, x in zip(objective.weights, torch.stack(means).sum(0).tolist(), strict=True)
    }
    total_loss = sum(weight * x for weight, x in zip(objective.weights.values(), named.values(), strict=True))
    return strategy.group.total(
        {"loss": total_loss, **(named if len(named) > 1 else {}), "tokens": sum(sizes)}
    )
