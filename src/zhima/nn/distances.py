"""Attention that also scores how far away each key is, as in T5 (section 2.1) and MPNet."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from zhima.nn.attention import Attention, View
from zhima.nn.devices import upload

BUCKETS, FARTHEST = 32, 128


def buckets(offsets: Tensor, causal: bool = False) -> Tensor:
    """Map relative positions (key minus query) to rows of the bias table.

    Unless attention is causal, half of the rows are for later keys.
    """
    count = BUCKETS if causal else BUCKETS // 2
    # Half of the buckets hold one distance each. The others widen geometrically, up to FARTHEST.
    single = count // 2
    edges = [math.ceil(single * (FARTHEST / single) ** (i / single) - 1e-9) for i in range(1, single)]
    found = torch.bucketize(
        offsets.abs(), upload([*range(1, single + 1), *edges], offsets.device), right=True
    )
    return found if causal else found + count * (offsets > 0)


@dataclass(frozen=True, eq=False, kw_only=True)
class BiasedView(View):
    bias: Tensor  # [H, L, L] by the positions of the query and the key, or [H, 1, K] with a cache


class BiasedAttention(Attention):
    """score = q·k / √D + b(bucket(j − i)), with one b for all layers."""

    def biases(self, q: Tensor, view: View) -> list[Tensor | None]:
        assert isinstance(view, BiasedView)
        biases: list[Tensor | None] = []
        for queries, keys, mask in zip(view.queries.parts, view.keys.parts, view.masks, strict=True):
            length = max(keys.lengths)
            if view.queries.rows is None:  # all sequences then have the same bias
                bias = view.bias[None, :, :length, :length]
            else:
                bias = view.bias[:, queries.pad(queries.positions), :length].transpose(0, 1)
            biases.append(bias if mask is None else bias + mask)
        return biases

    def cached_bias(self, mask: Tensor | None, view: View) -> Tensor | None:
        assert isinstance(view, BiasedView)
        return view.bias[None] if mask is None else view.bias + mask
