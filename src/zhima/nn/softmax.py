"""The loss of a softmax over a vocabulary, in few passes over its [targets, V] scores."""

from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor


def softmax_loss(x: Tensor, weight: Tensor, bias: Tensor | None, labels: Tensor) -> Tensor:
    """Σ −log softmax(x Wᵀ + b)[label], as `F.cross_entropy` gives it."""
    if not (torch.is_grad_enabled() and len(x)):
        return F.cross_entropy(F.linear(x, weight, bias).float(), labels, reduction="sum")
    return cast(Tensor, _SoftmaxLoss.apply(x, weight, bias, labels))  # type: ignore[no-untyped-call]


class _SoftmaxLoss(torch.autograd.Function):
    """The scores' gradient is softmax − one-hot, so the forward pass already has it."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, labels: Tensor) -> Tensor:
        if torch.is_autocast_enabled(x.device.type):
            x, weight = (each.to(torch.get_autocast_dtype(x.device.type)) for each in (x, weight))
        with torch.autocast(x.device.type, enabled=False):
            scores = F.linear(x, weight, None if bias is None else bias.to(x.dtype))
            rows = torch.arange(len(x), device=x.device)
            behind = scores.amax(1).float() - scores[rows, labels]
            p = scores.softmax(1)
            loss = (behind - p.amax(1).float().log()).sum()  # by way of the likeliest, which cannot underflow
            p[rows, labels] -= 1
        ctx.save_for_backward(x, weight, p)
        return loss

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, change = ctx.saved_tensors
        for_bias = change.sum(0) * scale if ctx.needs_input_grad[2] else None
        return change @ weight * scale, change.T @ (x * scale), for_bias, None
