"""What a linear head is fitted to, for every task's loss. Axis letters: N vectors, L outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from zhima.tasks.task import LossName, TrainingExample

_TEMPERATURES = [2 ** (step / 2) for step in range(-6, 9)]
_LOGITS_AT_ONCE = 1 << 22


def row_blocks(rows: int, outputs: int) -> list[slice]:
    """With many labels, a few copies of the logits of all rows would not fit in memory."""
    step = max(_LOGITS_AT_ONCE // outputs, 1)
    return [slice(start, start + step) for start in range(0, rows, step)]


@dataclass(frozen=True)
class Targets:
    """A target and a weight for each vector."""

    loss: LossName
    y: Tensor  # [N] of class numbers, or [N, L] of probabilities or values
    weights: Tensor  # [N]
    rows: Tensor  # [N]: the row of the file that a vector is from
    groups: Tensor  # [N]: a pointer's softmax runs over the vectors of one group

    @classmethod
    def of(cls, loss: LossName, by_row: Sequence[Sequence[TrainingExample]], rows: Sequence[int]) -> Self:
        """Convert a task's own targets, which are listed for each of the `rows`."""
        targets = [target for own in by_row for target in own]
        sizes = torch.tensor([sum(piece.vectors for piece in x.pieces) for x in targets], dtype=torch.long)
        groups = torch.repeat_interleave(sizes)
        owners = torch.tensor([row for row, own in zip(rows, by_row, strict=True) for _ in own]).long()
        weights = torch.tensor([float(x.weight > 0) for x in targets])[groups]
        y = torch.from_numpy(np.concatenate([x.values for x in targets] or [np.zeros(0, np.int64)]))
        if loss == "pointer":
            places = torch.arange(len(groups)) - (sizes.cumsum(0) - sizes)[groups]
            y = (places[:, None] == y[groups]).float()
        elif loss == "cross_entropy":  # -1 marks a word that is not learned
            y, weights = y.clamp(min=0), weights * (y >= 0)
        return cls(loss, y, weights, owners[groups], groups)

    @classmethod
    def soft(cls, loss: LossName, y: Tensor, weight: float) -> Self:
        """Make targets of probabilities, for texts that are no labelled row."""
        return cls(loss, y, torch.full((len(y),), weight), torch.full((len(y),), -1), torch.arange(len(y)))

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, some: Tensor | slice) -> Self:
        parts = {name: getattr(self, name)[some] for name in ("y", "weights", "rows", "groups")}
        return replace(self, **parts)

    def totals(self, outputs: int) -> Tensor:
        """Sum the weight of each output, [L]."""
        if self.y.ndim == 1:
            return torch.zeros(outputs).index_add(0, self.y, self.weights)
        return self.weights @ self.y

    def reweighted(self, by_class: Tensor) -> Self:
        factors = by_class[self.y] if self.y.ndim == 1 else self.y @ by_class
        return replace(self, weights=self.weights * factors)

    def loss_and_gradient(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Return the weighted sum of the losses, and its gradient with respect to the logits."""
        if self.loss == "squared_error":
            losses = (logits - self.y).square().sum(1) / 2
        elif self.loss == "binary_cross_entropy":
            losses = (F.softplus(logits) - self.y * logits).sum(1)
        else:
            log_p = self._log_softmax(logits)
            losses = -(log_p.gather(1, self.y[:, None]) if self.y.ndim == 1 else self.y * log_p).sum(1)
            return losses @ self.weights, self._minus_targets(log_p.exp_()).mul_(self.weights[:, None])
        return losses @ self.weights, self.residuals(logits) * self.weights[:, None]

    def residuals(self, logits: Tensor) -> Tensor:
        """Return each predicted probability or value, less its target, [N, L]."""
        if self.loss == "squared_error":
            return logits - self.y
        binary = self.loss == "binary_cross_entropy"
        return self._minus_targets(logits.sigmoid() if binary else self._log_softmax(logits).exp_())

    def errors(self, logits: Tensor, temperature: float = 1.0) -> Tensor:
        """Return each row's squared error, by ascending row. For probabilities it is the Brier score."""
        rows, places = self.rows.unique(return_inverse=True)
        squares = self.weights.clone()
        for block in row_blocks(*logits.shape):
            squares[block] *= self[block].residuals(logits[block] / temperature).square_().sum(1)
        return torch.zeros(len(rows)).index_add(0, places, squares)

    def accuracy(self, logits: Tensor) -> float | None:
        """Return the share of the vectors whose class is right, or None if they have no classes."""
        if self.loss != "cross_entropy":
            return None
        return float((logits.argmax(1) == self.y)[self.weights > 0].float().mean().nan_to_num())

    def best_temperature(self, logits: Tensor) -> float:
        """Find the temperature with the least squared error, so that calibration decides no comparison."""
        if self.loss == "squared_error":
            return 1.0
        return min(_TEMPERATURES, key=lambda temperature: float(self.errors(logits, temperature).sum()))

    def _log_softmax(self, logits: Tensor) -> Tensor:
        if self.loss != "pointer":
            return logits.log_softmax(1)
        groups = self.groups[:, None].expand_as(logits)
        zeros = logits.new_zeros(int(groups.max()) + 1, logits.shape[1])
        logits = logits - zeros.scatter_reduce(0, groups, logits, "amax", include_self=False)[self.groups]
        return logits - zeros.index_add(0, self.groups, logits.exp())[self.groups].log()

    def _minus_targets(self, p: Tensor) -> Tensor:
        if self.y.ndim == 1:
            return p.scatter_add_(1, self.y[:, None], p.new_full((len(p), 1), -1))
        return p.sub_(self.y)
