"""A start for small models in which each attention head already reads one neighbour.

From BERT's usual start, attention spends millions of tokens finding out which tokens are adjacent.
Only initial values change here, so the result is still an ordinary checkpoint.
"""

import math
from typing import cast

import torch
from torch import Tensor, nn

from zhima.nn.albert import Albert
from zhima.nn.backbone import sinusoids
from zhima.nn.bert import Bert
from zhima.nn.blocks import Block, FeedForward
from zhima.nn.gpt import Gpt
from zhima.nn.heads import TokenPredictor
from zhima.nn.relative import RelativeAttention
from zhima.nn.xlnet import Xlnet

WORD_STD = 0.025  # larger vectors put noise into the tied softmax, which is slow to unlearn
SHARPNESS = 12.0  # by how much a head's neighbour outscores a typical other token


@torch.no_grad()
def start_local(backbone: Bert | Albert | Gpt | Xlnet) -> None:
    """Point head h of every block at offset -1, +1, -2, +2, ... (-1, -2, ... if causal)."""
    config, words = backbone.config, backbone.words.weight
    width, narrow, size = config.width, words.shape[1], config.width // config.heads
    offsets = [-1 - h if backbone.causal else (h // 2 + 1) * (-1) ** (h + 1) for h in range(config.heads)]

    # The first dimensions hold only the position, as waves, and the others only the word.
    waves = 0 if isinstance(backbone, Xlnet) else min(size, narrow // 2, max(narrow // 4, 16)) // 2
    words.normal_(std=WORD_STD)[:, : 2 * waves] = 0
    if not isinstance(backbone, Xlnet):
        table = (backbone if isinstance(backbone, Gpt) else backbone.embeddings).positions.weight
        # Of many random sets of rates, take the one under which no two positions look much alike.
        draws = torch.rand(256, waves) * math.pi
        likeness = (draws[..., None] * torch.arange(1, max(len(table), 2))).cos().sum(1)
        rates = draws[likeness.amax(1).argmin()]
        angles = torch.arange(len(table))[:, None] * rates
        table.zero_()[:, : 2 * waves] = torch.cat([angles.cos(), angles.sin()], 1) * WORD_STD * 2**0.5
    if isinstance(backbone, Bert | Albert):
        for extra in backbone.embeddings.segments, backbone.embeddings.tasks:
            if extra is not None:
                extra.weight.zero_()
    axes = torch.eye(width)  # where each dimension of the embedding lies in the blocks' input
    if isinstance(backbone, Albert):
        axes = nn.init.orthogonal_(backbone.widen.weight, (width / narrow) ** 0.5).T / (width / narrow) ** 0.5
    place, word = axes[: 2 * waves], axes[2 * waves :]

    for depth, block in enumerate(cast(list[Block], backbone.blocks)):
        attention, feed_forward = block.attention.f, cast(FeedForward, block.feed_forward.f)
        for h, offset in enumerate(offsets):
            if isinstance(attention, RelativeAttention):
                # v·W R(i − j) becomes R(−offset)·R(i − j), which peaks at that neighbour.
                wanted = torch.cat(sinusoids(torch.tensor([-offset]), width), 1)
                attention.v[h] = torch.randn(size).sign() * 4 / size**0.5
                attention.distance.weight[h * size : (h + 1) * size] += (
                    attention.v[h, :, None] * wanted * 4 * size**0.5 / width
                )
                continue
            # The key is the token's own position, and the query its position turned on by `offset`.
            cos, sin = (offset * rates).cos().diag(), (offset * rates).sin().diag()
            turn = torch.cat([torch.cat([cos, -sin], 1), torch.cat([sin, cos], 1)])
            unnormed = isinstance(backbone, Gpt) and not config.pre_norm and depth == 0
            spread = WORD_STD if unnormed else (width / narrow) ** 0.5
            gain = (SHARPNESS * size**0.5 / max(2 * waves, 1)) ** 0.5 / spread
            attention.query.weight[h * size : h * size + 2 * waves] = gain * turn @ place
            attention.key.weight[h * size : h * size + 2 * waves] = gain * place
        # The neighbour's word arrives about as loud as the token's own, and leaves the position alone.
        loudness = WORD_STD if config.pre_norm else 1.0  # a pre-norm stream stays at the embeddings' scale
        attention.value.weight.copy_(nn.init.orthogonal_(torch.empty(width, width)) @ word.T @ word)
        output = nn.init.orthogonal_(attention.output.weight, loudness)
        output -= place.T @ place @ output
        feed_forward.up.weight.normal_(std=width**-0.5)
        feed_forward.down.weight.normal_(std=0.3 * loudness * config.feed_forward**-0.5)


@torch.no_grad()
def start_predictor(head: TokenPredictor, counts: Tensor) -> None:
    """Begin at the unigram distribution, given how often each token occurs in the training text."""
    if head.activation:  # not the identity, under which the tied softmax would predict its own input
        nn.init.orthogonal_(head.dense.weight)
        nn.init.zeros_(head.dense.bias)
    if head.output.bias is not None:
        head.output.bias.copy_(((counts + 1) / (counts + 1).sum()).log())
