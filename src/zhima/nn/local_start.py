"""An initialisation for small models, in which each attention head already reads one neighbour.

From BERT's usual initialisation, attention spends millions of tokens finding out which tokens are adjacent.
Only initial values change here, and no data goes into them.
"""

import math
from typing import cast

import torch
from torch import Tensor, nn

from zhima.nn.albert import Albert
from zhima.nn.attention import Attention
from zhima.nn.backbone import sinusoids
from zhima.nn.bert import Bert
from zhima.nn.blocks import Block, FeedForward
from zhima.nn.gpt import Gpt
from zhima.nn.relative import RelativeAttention
from zhima.nn.xlnet import Xlnet

_WORD_STD = 0.025  # larger vectors put noise into the tied softmax, which is slow to unlearn
_SHARPNESS = 12.0  # by how much a head's neighbour outscores a typical other token


@torch.no_grad()
def init_local_attention(backbone: Bert | Albert | Gpt | Xlnet) -> None:
    """Point a new backbone's heads at the offsets −1, +1, −2, +2 and so on, or −1, −2 if it is causal."""
    config, words = backbone.config, backbone.words.weight
    width, embedding_width = config.width, words.shape[1]
    offsets = [-1 - h if backbone.causal else (h // 2 + 1) * (-1) ** (h + 1) for h in range(config.heads)]

    # The first dimensions hold only the position, and the others only the word.
    frequencies = torch.empty(0) if isinstance(backbone, Xlnet) else _write_positions(backbone)
    words.normal_(std=_WORD_STD)[:, : 2 * len(frequencies)] = 0
    axes, spread = (
        torch.eye(width),
        math.sqrt(width / embedding_width),
    )  # the embedding's dimensions in the blocks
    if isinstance(backbone, Albert):
        axes = nn.init.orthogonal_(backbone.widen.weight, spread).T / spread
    position_axes, word_axes = axes[: 2 * len(frequencies)], axes[2 * len(frequencies) :]
    residual_scale = _WORD_STD if config.pre_norm else 1.0  # a pre-norm stream stays at the embeddings' scale

    for depth, block in enumerate(cast(list[Block], backbone.blocks)):
        attention, feed_forward = cast(Attention, block.attention.f), cast(FeedForward, block.feed_forward.f)
        unnormed = isinstance(backbone, Gpt) and not config.pre_norm and depth == 0
        for head, offset in enumerate(offsets):
            if isinstance(attention, RelativeAttention):
                _aim_relative(attention, head, offset)
            else:
                _aim(
                    attention, head, offset * frequencies, position_axes / (_WORD_STD if unnormed else spread)
                )
        # Add the neighbour's word at about the scale of the token's own, outside the position's dimensions.
        attention.value.weight.copy_(nn.init.orthogonal_(torch.empty(width, width)) @ word_axes.T @ word_axes)
        output = nn.init.orthogonal_(attention.output.weight, residual_scale)
        output -= position_axes.T @ position_axes @ output
        feed_forward.up.weight.normal_(std=width**-0.5)
        feed_forward.down.weight.normal_(std=0.3 * residual_scale * config.feed_forward**-0.5)


def _write_positions(backbone: Bert | Albert | Gpt) -> Tensor:
    """Write cosines and sines into the position table's first columns. Returns their frequencies."""
    table = (backbone if isinstance(backbone, Gpt) else backbone.embeddings).positions.weight
    count, embedding_width = table.shape
    waves = (
        min(backbone.width // backbone.config.heads, embedding_width // 2, max(embedding_width // 4, 16)) // 2
    )
    # Of many random sets of frequencies, take the one under which no two positions look much alike.
    draws = torch.rand(256, waves) * math.pi
    frequencies = draws[(draws[..., None] * torch.arange(1, count + 1)).cos().sum(1).amax(1).argmin()]
    angles = torch.arange(count)[:, None] * frequencies
    table.zero_()[:, : 2 * waves] = torch.cat([angles.cos(), angles.sin()], 1) * _WORD_STD * math.sqrt(2)
    if not isinstance(backbone, Gpt) and backbone.embeddings.segments is not None:
        backbone.embeddings.segments.weight.zero_()
    return frequencies


def _aim(attention: Attention, head: int, angles: Tensor, position_axes: Tensor) -> None:
    """Point a head at one neighbour.

    The key is the token's own position, and the query is that position rotated by `angles`.
    """
    size = attention.query.out_features // attention.heads
    cos, sin = angles.cos().diag(), angles.sin().diag()
    rotation = torch.cat([torch.cat([cos, -sin], 1), torch.cat([sin, cos], 1)])
    rows = slice(head * size, head * size + len(position_axes))
    attention.key.weight[rows] = (
        math.sqrt(_SHARPNESS * math.sqrt(size) / max(len(position_axes), 1)) * position_axes
    )
    attention.query.weight[rows] = rotation @ attention.key.weight[rows]


def _aim_relative(attention: RelativeAttention, head: int, offset: int) -> None:
    """Point an XLNet head at one neighbour.

    v·W R(i − j) becomes R(−offset)·R(i − j), which peaks at that neighbour.
    """
    size, width = attention.v.shape[1], attention.distance.in_features
    wanted = torch.cat(sinusoids(torch.tensor([-offset]), width), 1)
    attention.v[head] = torch.randn(size).sign() * 4 / math.sqrt(size)
    rows = slice(head * size, (head + 1) * size)
    attention.distance.weight[rows] += attention.v[head, :, None] * wanted * 4 * math.sqrt(size) / width
