"""The linear head of every task: logistic or ridge regression on weighted targets, shrunk towards a prior.

Axis letters: N vectors, W their width, D features, L outputs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from zhima.trainer.eager import eager
from zhima.workflows.selection.targets import Targets, row_blocks

TAGGER_STRENGTH = 30.0  # where no folds choose the penalty: words are many, and each is easy to fit
_ITERATIONS, _ITERATIONS_BETWEEN_TIME_CHECKS = 60, 20

Examples = tuple[Tensor, Targets]  # features [N, D], and their targets


@dataclass(frozen=True)
class Scaler:
    """Turns vectors into features: centred, of unit length on average, and followed by a constant.

    Each of the `axes` adds one feature as large as all the others together, which few rows can learn.
    """

    mean: Tensor  # [W]
    scale: Tensor  # [W]
    axes: Tensor  # [A, W]
    bias: bool

    @classmethod
    def of(cls, vectors: Tensor, axes: Tensor, bias: bool = True, standardise: bool = False) -> Self:
        """Fit a scaler to `vectors`.

        `standardise` also evens out the dimensions, since a token's state has a few huge ones.
        """
        mean = vectors.mean(0) * bias  # a head with no bias cannot undo centring
        centred = vectors - mean
        scale = torch.ones_like(mean)
        if standardise:
            spread = centred.square().mean(0).sqrt()
            scale = spread.clamp(min=max(float(spread.mean()) / 2, 1e-6))
        scale = scale * (centred / scale).norm(dim=1).mean().clamp(min=1e-6)
        axes = axes / (centred @ axes.T).square().mean(0).sqrt().clamp(min=1e-6)[:, None]
        return cls(mean, scale, axes, bias)

    def features(self, vectors: Tensor) -> Tensor:
        """[N, W] -> [N, D]."""
        centred = vectors - self.mean
        return F.pad(torch.cat([centred / self.scale, centred @ self.axes.T], 1), (0, 1), value=self.bias)

    def to_layer(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Convert weights for the features, [L, D], to a weight and a bias for the vectors."""
        width = len(self.mean)
        weight = weights[:, :width] / self.scale + weights[:, width:-1] @ self.axes
        return weight, weights[:, -1] - weight @ self.mean

    def from_layer(self, weight: Tensor, bias: Tensor | None) -> Tensor:
        """The inverse of `to_layer`."""
        constant = weight @ self.mean + (0 if bias is None else bias)
        unused = weight.new_zeros(len(weight), len(self.axes))
        return torch.cat([weight * self.scale, unused, constant[:, None]], 1)


@dataclass(frozen=True)
class LinearHead:
    """Minimises Σ weight · loss + |V|² / 2C, where the head's weights are prior + S V."""

    prior: Tensor  # [L, D]
    strength: float = 3.0  # C, as in scikit-learn: a larger one follows the rows more closely
    sharing: Tensor | None = None  # S, [L, parts]: what outputs have in common, as B-city and I-city do
    balanced: bool = False  # every class gets the same total weight
    late: Callable[[], bool] = lambda: False  # whether time is up

    def fit(
        self, parts: Sequence[Examples], start: Tensor | None = None, iterations: int = _ITERATIONS
    ) -> Tensor:
        """Find the weights, [L, D], by L-BFGS. `start` is those of a similar fit, if there is one."""
        parts = [(x, targets) for x, targets in parts if len(x)]
        if not parts:
            return self.prior
        trainable, blocks = self._free_outputs(parts), self._blocks(self._balance(parts))
        total = max(sum(float(targets.weights.sum()) for _, targets in blocks), 1)
        sharing = self.sharing
        delta = torch.zeros_like(self.prior) if start is None else start - self.prior
        delta = delta if sharing is None else torch.linalg.pinv(sharing) @ delta

        def weights() -> Tensor:
            return self.prior + trainable * (delta if sharing is None else sharing @ delta)

        def objective() -> Tensor:
            loss, gradient, current = delta.square().sum() / (2 * self.strength), 0 * self.prior, weights()
            for x, targets in blocks:
                part, grad_logits = targets.loss_and_gradient(x @ current.T)
                loss, gradient = loss + part, gradient.addmm_(grad_logits.T, x)
            gradient = trainable * gradient if sharing is None else sharing.T @ (trainable * gradient)
            delta.grad = (gradient + delta / self.strength) / total
            return loss / total

        burst = min(iterations, _ITERATIONS_BETWEEN_TIME_CHECKS)
        optimizer = eager(torch.optim.LBFGS)(
            [delta], max_iter=burst, history_size=8, tolerance_change=1e-6, line_search_fn="strong_wolfe"
        )
        for done in range(burst, iterations + 1, burst):
            optimizer.step(objective)
            converged = optimizer.state[delta]["n_iter"] < done - burst // 2
            if self.late() or converged:
                break
        return weights()

    def _free_outputs(self, parts: Sequence[Examples]) -> Tensor:
        """Mask the outputs that may be fitted, [L, 1].

        A class with no rows keeps its prior, or the fit would only teach the head to avoid it.
        """
        if parts[0][1].loss != "cross_entropy":
            return torch.ones(len(self.prior), 1)
        return ((self._totals(parts) > 0) | ~self.prior.any(1))[:, None].float()

    def _balance(self, parts: Sequence[Examples]) -> Sequence[Examples]:
        if not self.balanced:
            return parts
        by_class = class_weights(self._totals(parts))
        return [(x, targets.reweighted(by_class)) for x, targets in parts]

    def _totals(self, parts: Sequence[Examples]) -> Tensor:
        return torch.stack([targets.totals(len(self.prior)) for _, targets in parts]).sum(0)

    def _blocks(self, parts: Sequence[Examples]) -> list[Examples]:
        return [(x[rows], y[rows]) for x, y in parts for rows in row_blocks(len(x), len(self.prior))]


def class_weights(totals: Tensor) -> Tensor:
    """Return the factors that give every class the same total, and leave the sum as it is."""
    return totals.sum() / (totals > 0).sum() / totals.clamp(min=1)
