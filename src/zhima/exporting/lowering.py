"""A network as an ONNX graph of standard operators. The axis letters are those of `zhima.nn.layout`."""

# Why not `torch.onnx.export` (2.13)? A `Layout` keeps its lengths as Python numbers, so dynamo stops at them,
# and the legacy tracer freezes the example's. Either needs each network written again in padded form, and
# that is no faster. Banking77 texts a second through all-MiniLM-L6-v2, with outputs equal to 1e-6:
#
#                                   this graph   padded, dynamo   padded, legacy tracer (deprecated)
#   zhima's batches, sorted           251          226              243
#   batches of 32, unsorted           224           71               82
#   one at a time                     157          150              157
#
# ONNX Runtime 1.32 in fp32, on one thread of a busy AMD EPYC. Each is the median of 5 to 7 rounds, taken in
# turn, by process CPU time, on 96 to 413 texts. A difference under 5% is within the spread of the rounds.

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from zhima.exporting.graph import FLOAT, Graph, Value
from zhima.exporting.int8 import Int8, Peaks
from zhima.exporting.operators import Layers, Rows
from zhima.nn.albert import Albert
from zhima.nn.attention import Attention
from zhima.nn.backbone import Stack
from zhima.nn.bert import Bert
from zhima.nn.blocks import Residual
from zhima.nn.distances import buckets
from zhima.nn.gpt import Gpt
from zhima.nn.heads import Classifier
from zhima.nn.modernbert import ModernBert, RotaryAttention
from zhima.nn.mpnet import Mpnet
from zhima.nn.relative import RelativeAttention
from zhima.nn.static import PRIME, Static
from zhima.nn.transformer import Transformer
from zhima.nn.xlnet import Xlnet
from zhima.storage.manifest import Manifest, Pooling

LONG = 1000  # tokens; a longer text attends head by head. An export's check goes past this length


def pooling_of(manifest: Manifest) -> Pooling:
    """The pooling that the graph's output `pooled` uses."""
    return (manifest.classifier and manifest.classifier.pooling) or manifest.pooling


def lower(
    backbone: Stack | Static, head: Classifier | None, manifest: Manifest, peaks: Peaks | None
) -> Graph:
    """Build the ONNX graph of a backbone and its head. With `peaks` it is in int8."""
    g = Graph()
    ids, mask, pooling = g.input("input_ids"), g.input("attention_mask"), pooling_of(manifest)
    exact, inner = Layers(g), None if peaks is None else Int8(ids, peaks)
    stack = (
        _Bag(backbone, ids, mask, inner or exact)
        if isinstance(backbone, Static)
        else _Stack(backbone, ids, mask, inner)
    )
    rows, by_token = stack.rows, head is not None and head.info.pooling is None
    read = rows.read_by(pooling)
    states = stack.states(None if by_token else read)
    pooled = rows.pool(states[read] if by_token and read else states, pooling, ids)
    if head is not None:
        logits = _head(exact, head, states if by_token else pooled)
        padded = logits[rows.slots] * rows.filled.to(FLOAT).unsqueeze(2) if by_token else logits
        axes = ["batch", "length"] if by_token else ["batch"]
        g.output("logits", padded, [*axes, len(head.labels)])
    if pooling == manifest.pooling:
        embedding, width = exact.unit(pooled) if manifest.normalize else pooled, backbone.width
        if (kept := manifest.encoder.truncate_dim) and kept < width:
            embedding, width = g.Slice(embedding, [0], [kept], [1]), kept
        g.output("embedding", embedding, ["batch", width])
    g.output("pooled", pooled, ["batch", backbone.width])
    return g


def _head(layers: Layers, head: Classifier, x: Value) -> Value:
    if head.dense is not None and head.info.dense:
        x = layers.norm(head.norm, layers.activate(head.info.dense, layers.linear(head.dense, x)))
    return layers.linear(head.output, layers.unit(x) if head.info.normalize else x)


class _Bag:
    """Builds the graph of a `Static` backbone."""

    def __init__(self, backbone: Static, ids: Value, mask: Value, layers: Layers) -> None:
        self.backbone, self.ids, self.rows, self.layers = backbone, ids, Rows(mask, 1), layers

    def states(self, only: Value | None) -> Value:
        g, rows, backbone, look_up = self.layers.g, self.rows, self.backbone, self.layers.look_up
        ids = rows.take(self.ids)
        before = ids[rows.take(rows.slots) - 1] * g.Min(rows.take(rows.positions), 1)
        bigrams = g.Mod(before * PRIME + ids, backbone.config.buckets)
        x = look_up(backbone.words, ids) + look_up(backbone.bigrams, bigrams)
        return x[only] if only else x


class _Stack(Layers):
    """Builds the graph of a stack of attention blocks.

    Where a method takes `only`, that is one row of each sequence, and None is all rows.
    """

    def __init__(self, backbone: Stack, ids: Value, mask: Value, int8: Int8 | None) -> None:
        super().__init__(g := ids.graph)
        self.backbone, self.config, self.width = backbone, backbone.config, backbone.width
        self.ids, self.rows = ids, Rows(mask, self.config.heads)
        self.inner = int8 or self  # for the layers that may be in int8
        segmented = isinstance(backbone, Xlnet) or getattr(self.config, "segments", 0) > 1
        self.segments = g.input("token_type_ids") if segmented else self.ids * 0
        self.head_width = self.width // self.config.heads
        self.bias, self.rotation = cache(self._bias), cache(self._rotation)  # cached, since layers share them

    def states(self, only: Value | None) -> Value:
        x, blocks = self.embed(), self.backbone.stacked()
        for i, block in enumerate(blocks, 1):
            x = self.residual(block.attention, x, only if i == len(blocks) else None)
            x = self.residual(block.feed_forward, x)
        return self.inner.norm(
            getattr(self.backbone, "encoder_norm", getattr(self.backbone, "norm", None)), x
        )

    def embed(self) -> Value:
        backbone, rows = self.backbone, self.rows
        x, positions = (
            self.inner.look_up(backbone.words, rows.take(self.ids)),
            rows.take(rows.positions),
        )
        if isinstance(backbone, Bert | Albert | Mpnet):
            embeddings = backbone.embeddings
            if embeddings.segments is not None:
                segments = self.g.Min(rows.take(self.segments), embeddings.segments.num_embeddings - 1)
                x = x + self.look_up(embeddings.segments, segments)
            x = x + self.look_up(embeddings.positions, positions + embeddings.first_position)
            x = self.inner.norm(
                embeddings.norm,
                x if embeddings.tasks is None else x + self.weight(embeddings.tasks.weight)[0],
            )
            return self.inner.linear(backbone.widen, x) if isinstance(backbone, Albert) else x
        if isinstance(backbone, ModernBert):
            return self.inner.norm(backbone.first_norm, x)
        if isinstance(backbone, Gpt):
            return x + self.look_up(backbone.positions, positions)
        if isinstance(backbone, Transformer):
            waves = self.g.Concat(*(w.unsqueeze(2) for w in self.sinusoids(positions, self.width)), axis=2)
            return x * math.sqrt(self.width) + waves.reshape(-1, self.width)
        return x

    def residual(self, part: Residual, x: Value, only: Value | None = None) -> Value:
        f: Any = part.f
        h = self.inner.norm(part.norm, x) if part.pre_norm else x
        if isinstance(f, Attention):
            update = self.inner.linear(f.output, self.attend(f, h, only))
        elif f.gated:
            a, b = self.halves(self.inner.linear(f.up, h))
            update = self.inner.linear(f.down, self.inner.activate(self.config.activation, a) * b)
        else:
            update = self.inner.linear(
                f.down, self.inner.activate(self.config.activation, self.inner.linear(f.up, h))
            )
        x = (x[only] if only else x) + update
        return x if part.pre_norm else self.inner.norm(part.norm, x)

    def attend(self, f: Attention, x: Value, only: Value | None) -> Value:
        rows, width, scale = self.rows, self.width, self.head_width**-0.5
        q = self.inner.linear(f.query, x[only] if only else x)
        q = q.reshape(-1, f.heads, 1, self.head_width) if only else rows.by_head(q, width)
        unseen = self.bias(only, getattr(f, "local", False))
        if isinstance(f, RelativeAttention):
            q, unseen = q + self.weight(f.u).unsqueeze(1), unseen + self.relative(f, q, only) * scale
        elif only and self.inner is self and not isinstance(f, RotaryAttention):
            # Its rounding depends on the number of rows, which int8 would magnify.
            return self.attend_once(f, x, q * scale, unseen)
        k, v = (rows.by_head(self.inner.linear(layer, x), width) for layer in (f.key, f.value))
        if isinstance(f, RotaryAttention):
            rates = tuple(f.rates().tolist())
            q, k = self.rotate(q, *self.rotation(rates, only)), self.rotate(k, *self.rotation(rates, None))

        def mix(q: Value, k: Value, v: Value) -> Value:
            return self.g.Softmax(q @ k.permute(0, 1, 3, 2) * scale + unseen) @ v

        mixed = self.attend_head_by_head(mix, q, k, v) if isinstance(f, RotaryAttention) else mix(q, k, v)
        return mixed.reshape(-1, width) if only else rows.by_token(mixed, width)

    def attend_head_by_head(self, mix: Callable[..., Value], *qkv: Value) -> Value:
        """Run `mix`, one head at a time if the text is long.

        Twelve heads' scores at 8,192 tokens take 3 GB.
        """
        g, heads = self.g, self.config.heads
        steps_and_heads = g.Where(g.Greater(self.rows.length, LONG), [heads, 1], [1, heads])
        split = (g.Reshape(x, g.Concat([0], steps_and_heads, [-1, self.head_width], axis=0)) for x in qkv)
        return g.each(mix, *split, axis=1).reshape(0, heads, -1, self.head_width)

    def _bias(self, only: Value | None, local: bool) -> Value:
        """What is added to the scores, [B, H or 1, Q or 1, L]."""
        g, rows, backbone = self.g, self.rows, self.backbone
        if backbone.causal:
            return rows.unseen_or(g.Greater(rows.offsets(only), 0))
        if isinstance(backbone, ModernBert) and local:
            return rows.unseen_or(g.Greater(g.Abs(rows.offsets(only)), backbone.config.reach))
        if isinstance(backbone, Mpnet):
            far = backbone.window
            by_offset = self.weight(backbone.distances.weight[buckets(torch.arange(-far, far + 1))])
            return by_offset[g.Squeeze(rows.offsets(only), [1]) + far].permute(0, 3, 1, 2) + rows.unseen
        return rows.unseen

    def _rotation(self, rates: tuple[float, ...], only: Value | None) -> tuple[Value, Value]:
        """The cosines and sines of the rotary positions, [B, 1, Q, D/2]."""
        angles = self.rows.of_queries(self.rows.positions, only).to(FLOAT).unsqueeze(1, 3) * rates
        return self.g.Cos(angles), self.g.Sin(angles)

    def rotate(self, x: Value, cos: Value, sin: Value) -> Value:
        a, b = self.halves(x)
        return self.g.Concat(a * cos - b * sin, b * cos + a * sin, axis=3)

    def attend_once(self, f: Attention, x: Value, q: Value, unseen: Value) -> Value:
        """Attend from one query for each sequence, without computing keys or values.

        This uses q·(Wx) = (Wᵀq)·x, and Σ a Wx = W Σ a x.

        The keys' bias adds the same to every score, and the softmax drops it.
        """
        keys, values = (w.weight.detach().unflatten(0, (f.heads, -1)) for w in (f.key, f.value))
        x, q = x[self.rows.slots], q.reshape(0, 0, -1).permute(1, 0, 2)  # [B, L, W] and [H, B, D]
        scores = (q @ self.weight(keys)).permute(1, 0, 2) @ x.permute(0, 2, 1)  # [B, H, L]
        mixed = (self.g.Softmax(scores + unseen.reshape(0, 0, -1)) @ x).permute(1, 0, 2)  # [H, B, W]
        return (mixed @ self.weight(values.mT)).permute(1, 0, 2).reshape(0, -1) + self.weight(f.value.bias)

    def relative(self, f: RelativeAttention, q: Value, only: Value | None) -> Value:
        """XLNet's position and segment terms, [B, H, Q, L]."""
        g, rows = self.g, self.rows
        reach = g.Min(rows.length - 1, getattr(self.config, "max_distance", None) or 1 << 30)
        distances = g.Concat(*self.sinusoids(g.Range(g.Neg(reach), reach + 1, 1), self.width), axis=1)
        r = self.inner.linear(f.distance, distances).reshape(0, f.heads, -1).permute(1, 2, 0)
        position_diff, segment_diff = (
            rows.of_queries(x, only).unsqueeze(1, 3) - x.unsqueeze(1, 2)
            for x in (rows.positions, self.segments)
        )
        index = g.Expand(g.Clip(position_diff, g.Neg(reach), reach) + reach, [1, f.heads, 1, 1])
        by_distance = g.GatherElements((q + self.weight(f.v).unsqueeze(1)) @ r, index, axis=3)
        by_segment = (q + self.weight(f.w).unsqueeze(1)) @ self.weight(f.segment).permute(1, 2, 0)
        same, other = (g.Gather(by_segment, [i], axis=3) for i in (0, 1))
        return by_distance + g.Where(g.Equal(segment_diff, 0), same, other)
