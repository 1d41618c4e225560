"""Leaving a backbone's lower layers as they are, so that their states need computing only once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

import torch
from torch import Tensor

from zhima.inference.packing import Packing
from zhima.nn.albert import Albert
from zhima.nn.backbone import Backbone, Stack
from zhima.nn.kernels import inference
from zhima.text.tokenizer import Window
from zhima.text.windows import InputWindows

_MAX_CACHE_BYTES = 1 << 30


def freezable_layers(backbone: Backbone) -> int:
    """The number of layers that can be frozen.

    It is 0 for ALBERT, whose lower and upper layers share weights.
    """
    return backbone.config.layers if isinstance(backbone, Stack) and not isinstance(backbone, Albert) else 0


class FrozenLayers:
    """The embeddings and the first `depth` blocks, with no gradient and no dropout."""

    def __init__(self, backbone: Stack, depth: int) -> None:
        self.backbone, self.depth = backbone, depth
        self.lower, self.upper = backbone.stacked()[:depth], backbone.stacked()[depth:]
        self.states: dict[int, Tensor] = {}  # by the window's id
        backbone.requires_grad_(False)
        for block in self.upper:
            block.requires_grad_()

    def train(self) -> None:
        self.backbone.eval()
        for block in self.upper:
            block.train()

    def remember(self, examples: Sequence[InputWindows]) -> None:
        """Cache the frozen layers' output for these examples, if it fits in memory.

        All are read now, in fixed batches, so that a resumed run gets identical values.
        """
        packing = Packing(examples, self.backbone.device)
        if 4 * self.backbone.width * sum(len(window.ids) for window in packing.windows) > _MAX_CACHE_BYTES:
            return
        with inference(self.backbone):
            for run, batch in zip(packing.runs, packing.batches(), strict=True):
                states = next(islice(self.backbone.layers(batch), self.depth, None))
                keys = (id(packing.windows[i]) for i in run)
                self.states |= zip(keys, states.split(batch.layout.lengths), strict=True)

    @contextmanager
    def skipped(self, windows: Sequence[Window]) -> Iterator[None]:
        """Within this, the frozen blocks return their cached output for these windows, if there is any."""
        blocks = self.lower if self.states else []
        states = torch.cat([self.states[id(window)] for window in windows]) if blocks else None
        for block in blocks:
            vars(block)["forward"] = lambda *_: states
        try:
            yield
        finally:
            for block in blocks:
                del block.forward
