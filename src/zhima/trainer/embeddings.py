"""Training only the token vectors that the data uses.

The others get no gradient, so the result is the same, but a step no longer sweeps a table that is often
most of the model.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from zhima.nn.backbone import Backbone, Stack
from zhima.nn.heads import Network
from zhima.nn.static import Static
from zhima.text.windows import InputWindows


class _Subset(nn.Embedding):
    """An embedding table in which only the `used` rows are parameters."""

    def __init__(self, table: nn.Embedding, used: Tensor) -> None:
        super().__init__(len(used), table.embedding_dim, _weight=table.weight.detach()[used])
        self.whole = table.weight.detach()
        self.places = used.new_full((table.num_embeddings,), -1)
        self.places[used] = torch.arange(len(used), device=used.device)

    def forward(self, ids: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            return super().forward(self.places[ids])
        places = self.places[ids]  # a text that is only read may have other tokens
        return torch.where(places[:, None] < 0, self.whole[ids], super().forward(places.clamp(min=0)))


@contextmanager
def _used_embeddings_only(backbone: Backbone, examples: Iterable[InputWindows], on: bool) -> Iterator[None]:
    if not (on and isinstance(backbone, Stack | Static)):
        yield
        return
    ids = np.unique(np.concatenate([window.ids for example in examples for window in example]))
    table, used = backbone.words, torch.from_numpy(ids).long().to(backbone.device)
    backbone.words = _Subset(table, used)
    try:
        yield
    finally:
        table.weight.data[used] = backbone.words.weight.data
        backbone.words = table


@contextmanager
def trainable_parameters(
    network: Network, head: nn.Module, examples: Iterable[InputWindows], subset: bool, whole: bool = False
) -> Iterator[None]:
    """Set which parameters require a gradient.

    They are the head's and the backbone's `task_parameters`, or with `whole` all of the backbone's. With
    `subset`, only the token vectors that `examples` use are trained.
    """
    with _used_embeddings_only(network.backbone, examples, subset):
        network.requires_grad_(False)
        network.backbone.requires_grad_(whole)
        for parameter in (*network.backbone.task_parameters(), *head.parameters()):
            parameter.requires_grad_()
        yield
