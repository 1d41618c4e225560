"""GPT's decoding step with int8 weights. With few sequences, a step's time goes to reading the weights."""

import math
from functools import cached_property, lru_cache
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zhima.console import warn
from zhima.nn.attention import Attention
from zhima.nn.blocks import Block, FeedForward
from zhima.nn.cache import Cache
from zhima.nn.gpt import Gpt
from zhima.nn.heads import TokenPredictor
from zhima.nn.layout import Batch
from zhima.nn.products import ACTIVATIONS, agrees_with_torch

MOST_SEQUENCES = 8  # the product is repeated for each sequence, so larger batches gain nothing
_GROUP = 128


class WeightOnlyProduct:
    """x Wᵀ + b for layers that share an input, side by side. Only W is rounded: x and the sums are fp32.

    The product is the rows of Wᵀ, weighted by x and added up. That is an embedding bag, and torch has a quick
    one for tables of bytes. A bag makes 128 outputs, and each of its rows is rounded to its own 256 levels.
    """

    @torch.no_grad()
    def __init__(self, *layers: nn.Linear) -> None:
        weight = torch.cat([x.weight for x in layers]) if len(layers) > 1 else layers[0].weight
        self.bias = torch.cat([torch.zeros(x.out_features) if x.bias is None else x.bias for x in layers])
        # Without this, one output with large weights would coarsen the rest of its group.
        self.scale = weight.norm(dim=1).clamp(min=1e-12)
        self.outputs, self.groups = len(weight), math.ceil(len(weight) / _GROUP)
        # A row is 128 bytes and two floats: its quantisation step and its minimum.
        self.table = torch.empty(self.groups * weight.shape[1], _GROUP + 8, dtype=torch.uint8)
        group = weight.new_zeros(weight.shape[1], _GROUP)  # reused, since new memory is slow to touch
        parts = weight.split(_GROUP), self.scale.split(_GROUP), self.table.chunk(self.groups)
        for w, scale, rows in zip(*parts, strict=True):
            torch.div(w.T, scale, out=group[:, : len(w)])
            rows.copy_(torch.ops.quantized.embedding_bag_byte_prepack(group))
        self._bag = torch.ops.quantized.embedding_bag_byte_rowwise_offsets.default

    def __call__(self, x: Tensor) -> Tensor:
        """[B, inputs] -> [B, outputs]."""
        count, inputs = x.shape
        weights = torch.cat([x.view(-1)] * self.groups)
        y = self._bag(self.table, *_bags(self.groups, count, inputs), per_sample_weights=weights)
        y = y.view(1, -1) if count == 1 else y.view(-1, count, _GROUP).transpose(0, 1).flatten(1)
        return torch.addcmul(self.bias, y[:, : self.outputs] if self.outputs % _GROUP else y, self.scale)

    def error_bound(self, x: Tensor) -> Tensor:
        """An upper bound on each output's rounding error, [B, outputs]: half a step for every weight."""
        return torch.outer(x.abs() @ self._largest_step / 2, self.scale)

    @cached_property
    def _largest_step(self) -> Tensor:
        return self.table.view(torch.float32)[:, -2].view(self.groups, -1).amax(0)


@lru_cache(16)
def _bags(groups: int, count: int, inputs: int) -> tuple[Tensor, Tensor]:
    """The indices and offsets of one bag for each group and sequence.

    A group's bags are adjacent, so the group is fetched from memory once.
    """
    rows = torch.arange(groups * inputs, dtype=torch.int32).view(groups, 1, inputs).repeat(1, count, 1)
    return rows.flatten(), torch.arange(0, rows.numel(), inputs, dtype=torch.int32)


@lru_cache(1)
def _int8_works() -> bool:
    def product(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        layer = nn.Linear(weight.shape[1], len(weight), device="meta")
        layer.weight, layer.bias = nn.Parameter(weight), nn.Parameter(bias)
        return WeightOnlyProduct(layer)(x)

    return agrees_with_torch(product, tolerance=0.4)


class _Int8Block:
    """An int8 `Block` for one new token of each sequence. It is inlined, since call overhead counts here."""

    def __init__(self, block: Block) -> None:
        self.attention, dense = cast(Attention, block.attention.f), cast(FeedForward, block.feed_forward.f)
        self.norms, self.pre_norm = (block.attention.norm, block.feed_forward.norm), block.attention.pre_norm
        self.qkv = WeightOnlyProduct(self.attention.query, self.attention.key, self.attention.value)
        self.output, self.up, self.down = map(
            WeightOnlyProduct, (self.attention.output, dense.up, dense.down)
        )
        self.activation = ACTIVATIONS[dense.activation]

    def __call__(self, x: Tensor, batch: Batch, cache: Cache) -> Tensor:
        first, second = self.norms
        qkv = self.qkv(first(x) if self.pre_norm else x)
        q, k, v = qkv.view(x.shape[0], 3, self.attention.heads, -1).unbind(1)
        cache.append(self.attention, k, v, batch.layout)
        mixed = F.scaled_dot_product_attention(q.unsqueeze(2), *cache.read(self.attention, batch.layout))
        x = x + self.output(mixed.flatten(1))
        x = x if self.pre_norm else first(x)
        x = x + self.down(self.activation(self.up(second(x) if self.pre_norm else x)))
        return x if self.pre_norm else cast(Tensor, second(x))


class Int8Gpt:
    """Decodes with a GPT's weights rounded to bytes.

    Each part is rounded when it is first used, and later changes to it are not seen.
    Where torch lacks the operators for bytes, it computes in fp32.
    """

    def __init__(self, gpt: Gpt, head: TokenPredictor) -> None:
        self.gpt, self.head = gpt, head

    @cached_property
    def _blocks(self) -> list[_Int8Block]:
        return list(map(_Int8Block, self.gpt.stacked()))

    @cached_property
    def _output(self) -> WeightOnlyProduct:
        return WeightOnlyProduct(self.head.output)

    @cached_property
    def _uses_int8(self) -> bool:
        if not _int8_works():
            warn(f"torch {torch.__version__} lacks the int8 operators that zhima uses, so this runs in fp32.")
        return _int8_works()

    def logits(self, batch: Batch, cache: Cache) -> Tensor:
        """Score each sequence's next token, [B, V]. Prompts have many rows, so they are read in fp32."""
        if not self._uses_int8:
            return cast(Tensor, self.head(self.gpt.step(batch, cache)))
        if cache.empty:
            x = self.gpt.step(batch, cache)
        else:
            x = self.gpt.words(batch.ids) + self.gpt.positions(batch.layout.positions)
            for block in self._blocks:
                x = block(x, batch, cache)
            x = x if self.gpt.norm is None else self.gpt.norm(x)
        return self._output(self.head.features(x))

    def contenders(self, states: Tensor, vocabulary: int) -> Tensor:
        """The fp32 logits of the tokens that may be the likeliest, with −∞ for the rest, [B, vocabulary].

        The rounded weights only rule out tokens that cannot win, so a greedy choice is the same as in fp32.
        """
        if not _int8_works():
            return cast(Tensor, self.head(states)[:, :vocabulary])
        x, layer = self.head.features(states), self.head.output
        approximate, error = self._output(x)[:, :vocabulary], self._output.error_bound(x)[:, :vocabulary]
        tokens = (approximate + error >= (approximate - error).amax(1, keepdim=True)).nonzero()[:, 1]
        exact = F.linear(x, layer.weight.index_select(0, tokens), self._output.bias[tokens])
        return approximate.fill_(-math.inf).index_copy_(1, tokens, exact)
