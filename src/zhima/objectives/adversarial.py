"""Adversarial training (Miyato et al. 2017): learn each text with its token vectors moved the worst way."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from zhima.nn.heads import pool
from zhima.nn.layout import Batch


@contextmanager
def moved(words: nn.Module, by: Tensor) -> Iterator[None]:
    """Within this, the table gives each token its vector plus its row of `by`."""
    with words.register_forward_hook(lambda _, __, x: x + by):
        yield


@torch.no_grad()
def worst_move(words: nn.Module, batch: Batch, gradient: Tensor, size: float) -> Tensor:
    """Along the gradient, and `size` times as long as the sequence's own vectors."""

    def length(x: Tensor) -> Tensor:
        return pool(x.square().sum(1, keepdim=True), batch.layout, "mean").sqrt()[batch.layout.sequence]

    # The squares of a well-learned text's gradient underflow, so that text is moved less.
    return size * length(words(batch.ids)) * gradient / length(gradient).clamp(min=1e-18)
