"""The loss of a softmax over a vocabulary, without ever holding all its [targets, V] scores."""

from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from zhima.nn.kernels import pad_to_bucket

_SCORES_AT_ONCE_CPU, _SCORES_AT_ONCE_ACCELERATOR = 1 << 21, 1 << 28
_MIN_CHUNK_ROWS = 512  # with fewer, reading the weights takes longer than multiplying by them


def softmax_loss(
    x: Tensor, weight: Tensor, bias: Tensor | None, labels: Tensor, smoothing: float = 0
) -> Tensor:
    """Σ −log softmax(x Wᵀ + b)[label], as `F.cross_entropy` gives it.

    `smoothing` takes that share of each target from its label, and spreads it evenly over the other tokens.
    """
    if smoothing:  # the smoothing term is linear in the scores, so it needs only the mean of W
        label_score, mean = (x * F.embedding(labels, weight)).sum(), (x * weight.mean(0)).sum()
        gap = label_score - mean + (0 if bias is None else (bias[labels] - bias.mean()).sum())
        return softmax_loss(x, weight, bias, labels) + smoothing * len(weight) / (len(weight) - 1) * gap
    if not torch.is_grad_enabled():
        parts = zip(x.split(_MIN_CHUNK_ROWS), labels.split(_MIN_CHUNK_ROWS), strict=True)
        sums = [
            F.cross_entropy(F.linear(chunk, weight, bias).float(), y, reduction="sum") for chunk, y in parts
        ]
        return torch.stack(sums).sum()
    return cast(Tensor, _SoftmaxLoss.apply(x, weight, bias, labels))  # type: ignore[no-untyped-call]


class _SoftmaxLoss(torch.autograd.Function):
    """Computes the loss and its gradients together, chunk by chunk.

    The scores' gradient is softmax − one-hot, so the forward pass can discard each chunk's scores.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, labels: Tensor) -> Tensor:
        device = x.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else x.dtype
        chunk_rows = max(
            (_SCORES_AT_ONCE_CPU if x.is_cpu else _SCORES_AT_ONCE_ACCELERATOR) // len(weight), _MIN_CHUNK_ROWS
        )
        w, b = weight.to(dtype), None if bias is None else bias.to(dtype)
        loss, grad_x = weight.new_zeros(()), []
        ctx.grad_weight = ctx.grad_bias = None
        for chunk, y in zip(x.to(dtype).split(chunk_rows), labels.split(chunk_rows), strict=True):
            chunk, rows = pad_to_bucket(chunk), torch.arange(len(y), device=x.device)
            scores = F.linear(chunk, w, b)
            p = torch.softmax(scores, 1, dtype)
            # The log-normaliser comes from the likeliest token, whose probability cannot underflow.
            top, p_top = (each[: len(y)].amax(1).to(loss.dtype) for each in (scores, p))
            loss += (top - scores[rows, y] - p_top.log()).sum()
            p[rows, y] -= 1
            p[len(y) :] = 0
            grad_x.append((p @ w)[: len(y)])
            ctx.grad_weight = _add(ctx.grad_weight, p.T @ chunk, weight)
            ctx.grad_bias = None if bias is None else _add(ctx.grad_bias, p.sum(0), bias)
        ctx.grad_x = torch.cat(grad_x)
        return loss

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return *(None if x is None else x * scale for x in (ctx.grad_x, ctx.grad_weight, ctx.grad_bias)), None


def _add(total: Tensor | None, more: Tensor, like: Tensor) -> Tensor:
    return more.to(like.dtype) if total is None else total.add_(more)
