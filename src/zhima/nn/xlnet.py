"""XLNet (Yang et al. 2019): relative attention, two streams, and memory from earlier segments."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn

from zhima.nn.backbone import Stack, normal
from zhima.nn.blocks import Block
from zhima.nn.config import Positions, StackConfig, Width
from zhima.nn.kernels import Dropout
from zhima.nn.layout import Batch, Layout
from zhima.nn.relative import Context, RelativeAttention


class XlnetConfig(StackConfig):
    """XLNet's sizes. It has no table of positions, so `positions` only sets the window for long texts."""

    width: Width = Field(768, multiple_of=2)
    pre_norm: Literal[False] = False
    max_distance: Positions | None = None  # tokens farther apart count as this far


class Streams(NamedTuple):
    content: Tensor  # [T, W]
    query: Tensor | None  # [targets, W]
    inputs: list[Tensor]  # each layer's input, [T, W], from which the next memory is made


class Xlnet(Stack):
    """The XLNet backbone.

    Calling it runs the content stream, with every token seen. `streams` runs both streams, with memory.
    """

    config: XlnetConfig
    summary = "last"

    def __init__(self, config: XlnetConfig) -> None:
        super().__init__(config)
        self.query_start = nn.Parameter(normal(torch.empty(1, 1, config.width)))
        self.dropout = Dropout(config.dropout)
        self.blocks = nn.ModuleList(Block(config, RelativeAttention(config)) for _ in range(config.layers))
        self.initialise()

    def layers(self, batch: Batch, rows: Tensor | None = None) -> Iterator[Tensor]:
        context = Context(batch, self.width, self.config.max_distance)
        view = context.view()
        h = self.dropout(self.words(batch.ids))
        yield h
        for block in self.blocks:
            h = block(h, context.view(rows) if rows is not None and block is self.blocks[-1] else view)
            yield h

    def streams(
        self,
        batch: Batch,
        ranks: Tensor | None = None,
        targets: Tensor | None = None,
        memory: Sequence[Tensor] | None = None,
        backward: Tensor | None = None,
        last_content: bool = True,
    ) -> Streams:
        """Two-stream attention (section 2.3).

        ranks [T]: the factorisation order, from 0. A token's content sees ranks up to its own, and its
            query only lower ones. Tokens of equal rank see each other.
        targets: the ascending rows at which the query stream runs.
        memory: from `remember`. Every token sees all of it.
        backward [B]: which sequences are reversed text, whose distances change sign.
        last_content: False leaves `content` one layer short. Neither the queries nor memory read the last.
        """
        remembered = memory[0].shape[1] if memory else 0
        context = Context(batch, self.width, self.config.max_distance, ranks, remembered, backward)
        h = self.dropout(self.words(batch.ids))
        g = None if targets is None else self.dropout(self.query_start[0].expand(len(targets), -1))
        content_view = context.view()
        query_view = content_view if targets is None else context.view(targets, query_stream=True)
        inputs = []
        for i, block in enumerate(self.blocks):
            inputs.append(h)
            source = context.join(memory[i], h) if memory else h
            if g is not None:
                g = block(g, replace(query_view, source=source))
            if last_content or block is not self.blocks[-1]:
                h = block(h, replace(content_view, source=source))
        return Streams(h, g, inputs)

    @staticmethod
    def remember(
        streams: Streams,
        layout: Layout,
        memory: Sequence[Tensor] | None,
        length: int,
        reuse: int | None = None,
    ) -> list[Tensor]:
        """Build the next memory, [B, up to `length`, W] for each layer.

        It is the old memory, followed by each sequence's first `reuse` states.
        """
        if not layout.even and (reuse is None or reuse > min(layout.lengths)):
            raise ValueError("memory needs the same number of tokens from every sequence: set `reuse`")
        new = [layout.pad(x.detach())[:, :reuse] for x in streams.inputs]
        if memory:
            new = [torch.cat(pair, 1) for pair in zip(memory, new, strict=True)]
        return [x[:, max(x.shape[1] - length, 0) :] for x in new]
