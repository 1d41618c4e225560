"""AdamW, and the optimisers of the papers that used another."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn

from zhima.trainer.eager import eager
from zhima.trainer.settings import OptimizerSettings


def optimizer_for(
    parameters: Mapping[str, nn.Parameter], settings: OptimizerSettings
) -> torch.optim.Optimizer:
    """Build the optimiser, with weight decay on matrices only.

    Token vectors do not decay, so those of unused tokens stay as they were.
    """
    by_decay_and_scale: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, p in parameters.items():
        words = ".words." in name
        decay = settings.weight_decay if p.ndim > 1 and not words else 0.0
        scale = settings.outer if words or name.startswith("heads.") else 1
        if words or ".positions." in name or ".segments." in name:
            scale *= settings.embeddings
        by_decay_and_scale.setdefault((decay, scale), []).append(p)
    groups = [
        {"params": by_decay_and_scale[decay, scale], "weight_decay": decay, "scale": scale}
        for decay, scale in sorted(by_decay_and_scale, reverse=True)
    ]
    if settings.kind == "adamw":
        return eager(torch.optim.AdamW)(groups, 0.0, settings.betas, settings.eps, fused=True)
    if settings.kind == "adagrad":
        return eager(torch.optim.Adagrad)(groups, 0.0, initial_accumulator_value=1.0)
    return eager(UncorrectedAdam)(groups, settings)


class UncorrectedAdam(torch.optim.Optimizer):
    """BERT's Adam, which has no bias correction. ALBERT's LAMB also scales a matrix's step to its norm."""

    def __init__(self, groups: list[dict[str, Any]], settings: OptimizerSettings) -> None:
        super().__init__(groups, {"lr": 0.0})
        self.settings = settings

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> None:  # type: ignore[override]
        beta1, beta2 = self.settings.betas
        for group in self.param_groups:
            for p in (p for p in group["params"] if p.grad is not None):
                state = self.state[p]
                if not state:
                    state.update(exp_avg=torch.zeros_like(p), exp_avg_sq=torch.zeros_like(p))
                m = state["exp_avg"].lerp_(p.grad, 1 - beta1)
                v = state["exp_avg_sq"].mul_(beta2).addcmul_(p.grad, p.grad, value=1 - beta2)
                update = (group["weight_decay"] * p).addcdiv_(m, v.sqrt().add_(self.settings.eps))
                if self.settings.kind == "lamb" and p.ndim > 1:
                    trust = p.norm() / update.norm()
                    update *= torch.where(trust.isfinite() & (trust > 0), trust, 1)
                p.sub_(update, alpha=group["lr"])
