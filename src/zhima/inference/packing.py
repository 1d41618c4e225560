"""Running a backbone over batches of windows."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from zhima.inference.batching import CPU_BUDGET, Batching
from zhima.inference.memory import within_memory
from zhima.inference.streams import STREAM_BUDGET, in_streams, suits_streams
from zhima.nn.backbone import Backbone
from zhima.nn.devices import upload
from zhima.nn.heads import pool, pooled_states, pooling_rows
from zhima.nn.layout import Batch, Layout
from zhima.storage.manifest import Pooling, TextPooling
from zhima.tasks.task import HeadInput, examples_of
from zhima.text.windows import InputWindows


class Packing(Batching):
    """A `Batching` whose batches are padding-free tensors on a device."""

    def __init__(
        self, examples: Sequence[InputWindows], device: torch.device, budget: int = CPU_BUDGET
    ) -> None:
        super().__init__(examples, budget)
        self.device = device

    def batches(self) -> Iterator[Batch]:
        for run in self.runs:
            ids, segments, lengths = self.packed.take(run)
            layout = Layout.of(lengths.tolist(), self.device)
            yield Batch(upload(ids, self.device), upload(segments, self.device), layout)

    def average(self, vectors: Tensor) -> Tensor:
        """Average the windows' vectors into one for each example, weighted by their tokens."""
        if len(vectors) == self.count == 1:  # one short text, where each call's overhead counts
            return vectors
        owners, shares = self.shares()
        weighted = vectors * upload(shares, self.device, np.float32)[:, None]
        return vectors.new_zeros(self.count, vectors.shape[1]).index_add(
            0, upload(owners, self.device), weighted
        )


def text_vectors(
    backbone: Backbone, examples: Sequence[InputWindows], pooling: Pooling, normalize: bool = False
) -> Tensor:
    """One pooled vector for each example, [examples, W]."""
    if not examples:
        return torch.empty(0, backbone.width, device=backbone.device)

    def read(budget: int) -> Tensor:
        packing = Packing(examples, backbone.device, budget)
        work = partial(pooled_states, backbone, pooling=pooling)
        if not suits_streams(backbone, packing.packed.lengths):
            return packing.average(torch.cat(list(map(work, packing.batches()))))
        packing = Packing(packing.packed, backbone.device, STREAM_BUDGET)
        return packing.average(torch.cat(in_streams(work, packing.batches())))

    vectors = within_memory(backbone, read)
    return F.normalize(vectors) if normalize else vectors


def piece_vectors(
    backbone: Backbone,
    pieces: Sequence[HeadInput],
    pooling: Pooling | None,
    then: Callable[[Tensor], Tensor] = lambda x: x,
) -> Tensor:
    """What a head reads of the pieces, in their order. `then` shrinks each batch's vectors as they come."""
    if pooling or not pieces:
        return then(text_vectors(backbone, examples_of(pieces), pooling or "mean"))
    return within_memory(backbone, partial(rows_and_summaries, backbone, pieces, then, None))[0]


def rows_and_summaries(
    backbone: Backbone,
    pieces: Sequence[HeadInput],
    then: Callable[[Tensor], Tensor],
    pooling: TextPooling | None,
    budget: int,
) -> tuple[Tensor, Tensor]:
    """Read each piece's rows, and with a `pooling` also sum up each piece as one vector."""
    packing = Packing([piece.windows for piece in pieces], backbone.device, budget)
    found: dict[int, Tensor] = {}
    summaries = torch.empty(len(pieces) if pooling else 0, backbone.width, device=backbone.device)
    for run, batch in zip(packing.runs, packing.batches(), strict=True):
        starts = accumulate(batch.layout.lengths, initial=0)
        rows = np.concatenate([np.asarray(pieces[i].rows) + at for i, at in zip(run, starts, strict=False)])
        if pooling:
            states, pooled = backbone(batch), pooling_rows(batch.layout, pooling)
            summaries[run] = pool(states if pooled is None else states[pooled], batch.layout, pooling).float()
            vectors = then(states[upload(rows, backbone.device)])
        else:
            vectors = then(backbone(batch, torch.from_numpy(rows)))
        found |= zip(run, vectors.split([pieces[i].vectors for i in run]), strict=True)
    return torch.cat([found[i] for i in range(len(pieces))]), summaries
