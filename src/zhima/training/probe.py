"""Logistic regression on frozen features: a classifier's first fit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

# Inverse strengths of the penalty, as scikit-learn's C, for features of unit length.
STRENGTHS = 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0

Late = Callable[[], bool]  # whether time is up


@dataclass(frozen=True)
class Probe:
    """Minimises Σ cross-entropy + |change|² / 2C, where the logits are `prior` plus a change.

    The penalty draws towards what an earlier head knew, which for a new label is nothing.
    """

    features: Tensor  # [rows, W + 1], from `of`
    prior: Tensor  # [rows, labels]
    targets: Tensor
    class_weights: Tensor
    mean: Tensor
    scale: Tensor

    @classmethod
    def of(
        cls, features: Tensor, prior: Tensor, targets: Tensor, class_weights: Tensor, bias: bool
    ) -> "Probe":
        """Features get equal spread and unit length. The bias is the weight of one more, constant feature."""
        mean = features.mean(0) * bias
        spread = (features - mean).square().mean(0).sqrt()
        scale = spread.clamp(min=max(float(spread.mean()) / 2, 1e-6)) * features.shape[1] ** 0.5
        return cls(
            F.pad((features - mean) / scale, (0, 1), value=bias), prior, targets, class_weights, mean, scale
        )

    def fit(
        self, rows: Sequence[int], strength: float, start: Tensor | None = None, late: Late = lambda: False
    ) -> Tensor:
        """The change, [labels, W + 1]. A label with no rows here keeps its prior."""
        x, prior, y = self.features[list(rows)], self.prior[list(rows)], self.targets[list(rows)]
        weights = self.class_weights[y, None] / len(y)
        truth = F.one_hot(y, prior.shape[1]).to(x.dtype)
        free = truth.any(0)[:, None] | ~prior.any(0)[:, None]
        decay = 1 / (strength * len(y))

        def loss_and_gradient(change: Tensor) -> tuple[Tensor, Tensor]:
            log_p = torch.addmm(prior, x, change.T).log_softmax(1)
            loss = decay / 2 * change.square().sum() - (weights * log_p.gather(1, y[:, None])).sum()
            return loss, ((weights * (log_p.exp() - truth)).T @ x + decay * change) * free

        return _minimise(
            loss_and_gradient, x.new_zeros(prior.shape[1], x.shape[1]) if start is None else start, late
        )

    def path(self, rows: Sequence[int], late: Late) -> Iterator[tuple[float, Tensor]]:
        """Fits with weaker and weaker penalties, each starting from the last."""
        change = None
        for strength in STRENGTHS:
            change = self.fit(rows, strength, change, late)
            yield strength, change
            if late():
                return

    def logits(self, rows: Sequence[int], change: Tensor) -> Tensor:
        return self.prior[list(rows)] + self.features[list(rows)] @ change.T

    def unscaled(self, change: Tensor) -> tuple[Tensor, Tensor]:
        """The change as a weight and a bias for the features as they came."""
        weight = change[:, :-1] / self.scale
        return weight, change[:, -1] - weight @ self.mean


def _minimise(
    loss_and_gradient: Callable[[Tensor], tuple[Tensor, Tensor]], start: Tensor, late: Late
) -> Tensor:
    from scipy.optimize import minimize
    from threadpoolctl import threadpool_limits

    def evaluate(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        loss, gradient = loss_and_gradient(torch.from_numpy(flat).to(start).view_as(start))
        return float(loss), gradient.flatten().double().numpy()

    def check(_: object) -> None:
        if late():
            raise StopIteration  # SciPy then returns the best so far

    options = {"maxiter": 200, "ftol": 1e-6, "gtol": 1e-7}
    with threadpool_limits(1, "blas"):  # idle BLAS threads spin, and would starve torch's
        found = minimize(
            evaluate,
            start.flatten().double().numpy(),
            jac=True,
            method="L-BFGS-B",
            callback=check,
            options=options,
        )
    return torch.from_numpy(found.x).to(start).view_as(start)
