"""The loss of a softmax over a vocabulary, without ever holding all its [targets, V] scores."""

from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from zhima.nn.kernels import in_few_shapes

_SCORES_AT_ONCE_CPU, _SCORES_AT_ONCE_ACCELERATOR = 1 << 21, 1 << 28
_FEWEST_ROWS = 512  # or reading the weights takes longer than using them


def softmax_loss(
    x: Tensor, weight: Tensor, bias: Tensor | None, labels: Tensor, smoothing: float = 0
) -> Tensor:
    """Σ −log softmax(x Wᵀ + b)[label], as `F.cross_entropy` gives it.

    `smoothing` takes that share of each target from its label, and spreads it evenly over the other tokens.
    """
    if smoothing:  # the spread target's score is linear in the scores, so it needs only the mean of W
        own, mean = (x * F.embedding(labels, weight)).sum(), (x * weight.mean(0)).sum()
        gap = own - mean + (0 if bias is None else (bias[labels] - bias.mean()).sum())
        return softmax_loss(x, weight, bias, labels) + smoothing * len(weight) / (len(weight) - 1) * gap
    if not torch.is_grad_enabled():
        parts = zip(x.split(_FEWEST_ROWS), labels.split(_FEWEST_ROWS), strict=True)
        sums = [
            F.cross_entropy(F.linear(some, weight, bias).float(), y, reduction="sum") for some, y in parts
        ]
        return torch.stack(sums).sum()
    return cast(Tensor, _SoftmaxLoss.apply(x, weight, bias, labels))  # type: ignore[no-untyped-call]


class _SoftmaxLoss(torch.autograd.Function):
    """The scores' gradient is softmax − one-hot, so the forward pass can finish with them as it goes."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, labels: Tensor) -> Tensor:
        device = x.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else x.dtype
        at_once = max(
            (_SCORES_AT_ONCE_CPU if x.is_cpu else _SCORES_AT_ONCE_ACCELERATOR) // len(weight), _FEWEST_ROWS
        )
        w, b = weight.to(dtype), None if bias is None else bias.to(dtype)
        loss, for_x = weight.new_zeros(()), []
        ctx.for_weight = ctx.for_bias = None
        for some, y in zip(x.to(dtype).split(at_once), labels.split(at_once), strict=True):
            some, rows = in_few_shapes(some), torch.arange(len(y), device=x.device)
            scores = F.linear(some, w, b)
            p = torch.softmax(scores, 1, dtype)
            # By way of the likeliest token, whose probability cannot underflow.
            top, p_top = (each[: len(y)].amax(1).to(loss.dtype) for each in (scores, p))
            loss += (top - scores[rows, y] - p_top.log()).sum()
            p[rows, y] -= 1
            p[len(y) :] = 0
            for_x.append((p @ w)[: len(y)])
            ctx.for_weight = _add(ctx.for_weight, p.T @ some, weight)
            ctx.for_bias = None if bias is None else _add(ctx.for_bias, p.sum(0), bias)
        ctx.for_x = torch.cat(for_x)
        return loss

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return *(None if x is None else x * scale for x in (ctx.for_x, ctx.for_weight, ctx.for_bias)), None


def _add(total: Tensor | None, more: Tensor, like: Tensor) -> Tensor:
    return more.to(like.dtype) if total is None else total.add_(more)
