"""Adversarial training (Miyato et al. 2017): learn each text with its token vectors perturbed."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from zhima.nn.heads import pool
from zhima.nn.layout import Batch


@contextmanager
def perturbed_embeddings(words: nn.Module, perturbation: Tensor) -> Iterator[None]:
    """Within this, the embedding table adds `perturbation` [T, W] to its output."""
    with words.register_forward_hook(lambda _, __, x: x + perturbation):
        yield


@torch.no_grad()
def fgm_perturbation(words: nn.Module, batch: Batch, gradient: Tensor, size: float) -> Tensor:
    """The fast gradient method's perturbation.

    It points along the gradient, and its norm is `size` times that of the sequence's own vectors.
    """

    def rms_norm(x: Tensor) -> Tensor:
        return pool(x.square().sum(1, keepdim=True), batch.layout, "mean").sqrt()[batch.layout.sequence]

    # The squares of a well-learned text's gradient underflow, so that text is perturbed less.
    return size * rms_norm(words(batch.ids)) * gradient / rms_norm(gradient).clamp(min=1e-18)
