"""Scaled multi-head attention (Vaswani et al. 2017, section 3.2) over padding-free tokens."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zhima.nn.cache import BeamCache, Cache
from zhima.nn.config import StackConfig
from zhima.nn.kernels import FAST_AT_BF16, Linear, dropout
from zhima.nn.layout import Layout, hide_unless
from zhima.nn.varlen import CAUSAL, EVERYTHING, Band, attend_unpadded, can_attend_unpadded
from zhima.tasks.task import Precision

_FEW_KEYS = 64
MAX_KEYS_IN_BF16, _SIMD_WIDTH = 512, 16


@dataclass(frozen=True, eq=False)
class View:
    """Which queries attend to which keys, in one call of an attention layer."""

    queries: Layout
    keys: Layout
    causal: bool = False
    source: Tensor | None = None  # what keys and values are made from, if not the block's own input
    cache: Cache | BeamCache | None = None

    @cached_property
    def masks(self) -> list[Tensor | None]:
        """For each group, what to add to the scores [B, 1, Q or 1, K], or None if all keys are seen."""
        masks: list[Tensor | None] = []
        for queries, keys in zip(self.queries.parts, self.keys.parts, strict=True):
            seen = keys.filled[:, None]
            if self.causal:
                seen = seen & (keys.pad(keys.positions)[:, None] <= queries.pad(queries.positions)[..., None])
            masks.append(None if keys.even and not self.causal else hide_unless(seen))
        return masks


def attention_weights(q: Tensor, k: Tensor, bias: Tensor | None) -> Tensor:
    """softmax(QKᵀ/√D + bias): the plain kernel, and the reference for the fused one."""
    scores = (q / math.sqrt(q.shape[-1])) @ k.mT
    return (scores if bias is None else scores + bias).softmax(-1)


def attend(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, p: float = 0) -> Tensor:
    """q [B, Q, H, D] and k, v [B, K, H, D] -> [B, Q, H, D], with dropout `p` on the weights."""
    # Use fp32 on a CPU. In bf16, the fused kernel's backward pass is ten times slower, and the plain
    # kernel is compiled again for each shape.
    if q.is_cpu and torch.is_autocast_enabled("cpu") and (not p or k.shape[1] <= _FEW_KEYS):
        with torch.autocast("cpu", enabled=False):
            return attend(q.float(), k.float(), v.float(), bias, p)
    q, k, v = q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)
    if p and not q.is_cuda:  # the fused kernels of the CPU and MPS have no dropout
        return (dropout(attention_weights(q, k, bias), p) @ v).transpose(1, 2)
    bias = None if bias is None else bias.to(q.dtype)
    return F.scaled_dot_product_attention(q, k, v, bias, p).transpose(1, 2)


def attend_rounded(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None) -> Tensor:
    """Compute `attend` for inference on a CPU in bf16 or int8. Plain bf16 products beat the fused kernel."""
    keys = k.shape[1]
    if keys > MAX_KEYS_IN_BF16 or not FAST_AT_BF16:
        return attend(q.float(), k.float(), v.float(), bias)
    q, k, v = (x.transpose(1, 2).to(torch.bfloat16, memory_format=torch.contiguous_format) for x in (q, k, v))
    scores = (q @ k.mT).float().mul_(1 / math.sqrt(q.shape[-1]))
    if bias is not None:
        scores += bias
    if keys < _SIMD_WIDTH:  # torch's softmax is not vectorised for shorter rows
        weights = F.pad(scores, (0, _SIMD_WIDTH - keys), value=-math.inf).softmax(-1)[..., :keys]
    else:
        weights = scores.softmax(-1)
    return (weights.bfloat16() @ v).transpose(1, 2)


class Attention(nn.Module):
    def __init__(self, config: StackConfig, bias: bool = True) -> None:
        super().__init__()
        self.heads = config.heads
        self.dropout = config.attention_dropout
        self.query = Linear(config.width, config.attention_width, bias)
        self.key = Linear(config.width, config.attention_width, bias)
        self.value = Linear(config.width, config.attention_width, bias)
        self.output = Linear(config.attention_width, config.width, bias)

    def by_head(self, x: Tensor) -> Tensor:
        """[T, W] -> [T, H, D]."""
        return torch.unflatten(x, -1, (self.heads, -1))

    def keys_and_values(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.by_head(self.key(x)), self.by_head(self.value(x))

    def precision(self) -> Precision | None:
        """The precision of the prepacked weights, or None if they are not in use."""
        query = self.query
        ours = type(query) is type(self.key) is type(self.value) is Linear  # and none is a user's adapter
        return query.precision_now() if ours else None

    def project(self, x: Tensor, view: View) -> tuple[Tensor, ...]:
        """Return the queries, keys and values, [T, H, D] each.

        If a cache already has all the keys and values, return only the queries.
        """
        if view.cache is not None and not view.causal:
            return (self.by_head(self.query(x)),)
        same_input = view.source is None and view.queries.rows is None
        if same_input and self.precision() and (fused_qkv := self.query.product(x, self.key, self.value)):
            return fused_qkv(x).view(len(x), 3, self.heads, -1).unbind(1)
        q = self.by_head(self.query(view.queries.take(x)))
        return q, *self.keys_and_values(x if view.source is None else view.source)

    def forward(self, x: Tensor, view: View) -> Tensor:
        q, *new = self.project(x, view)
        if view.cache is None:
            mixed = self.mix(q, new[0], new[1], view)
        else:
            if new:
                view.cache.append(self, new[0].float(), new[1].float(), view.keys)
            mixed = self.mix_cached(q.float(), view.cache, view)
        y: Tensor = self.output(mixed.flatten(1))
        return y

    def mix(self, q: Tensor, k: Tensor, v: Tensor, view: View) -> Tensor:
        """Attend: [T, H, D] each -> [T, H, D].

        Sequences of similar length are padded together, unless there is a kernel that needs no padding.
        """
        p = self.dropout if self.training else 0
        band = self.band(view) if q.is_cuda and not p else None
        if band and can_attend_unpadded(q, k, v, view.queries, band):
            return attend_unpadded(q, k, v, view.queries, view.keys, band)
        padded = view.queries.pad_parts(q), view.keys.pad_parts(k), view.keys.pad_parts(v)
        groups = zip(*padded, self.biases(q, view), strict=True)
        if q.is_cpu and self.precision() in ("bf16", "int8"):
            return view.queries.unpad_parts([attend_rounded(*group) for group in groups])
        return view.queries.unpad_parts([attend(*group, p) for group in groups])

    def mix_cached(self, q: Tensor, cache: Cache | BeamCache, view: View) -> Tensor:
        """Attend to the cached keys and values of the steps so far: [T, H, D] -> [T, H, D]."""
        k, v, mask = cache.read(self, view.queries)
        bias = self.cached_bias(mask, view)
        queries = cache.beams if isinstance(cache, BeamCache) else view.queries
        q, bias = queries.pad(q).transpose(1, 2), None if bias is None else bias.to(q.dtype)
        return queries.unpad(F.scaled_dot_product_attention(q, k, v, bias).transpose(1, 2))

    def cached_bias(self, mask: Tensor | None, view: View) -> Tensor | None:
        """What `mix_cached` adds to the scores."""
        return mask

    def biases(self, q: Tensor, view: View) -> list[Tensor | None]:
        """What each group adds to its scores."""
        return view.masks

    def band(self, view: View) -> Band | None:
        """How far a query sees each way, or None if `biases` does more than mask keys by distance."""
        if type(self).biases is not Attention.biases:  # a subclass that adds to the scores
            return None
        return CAUSAL if view.causal else EVERYTHING
