"""ELMo's LSTM, with a projection and clipping (Sak et al. 2014), over padding-free tokens."""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from zhima.nn.kernels import Linear
from zhima.nn.layout import Layout

State = tuple[Tensor, Tensor]  # output [B, P] and cell [B, C]


class Timeline(NamedTuple):
    """Tokens in the order they are read: every sequence's first, then every second one, and so on."""

    rows: Tensor  # [T]
    active: list[int]  # how many sequences are still going at each step
    sequences: Tensor  # [B]: longest first, so those still going are always the leading ones

    @classmethod
    def of(cls, layout: Layout, backward: bool = False) -> Self:
        steps = layout.counts[layout.sequence] - 1 - layout.positions if backward else layout.positions
        sequences = layout.counts.argsort(descending=True, stable=True)
        rows = (steps * len(sequences) + sequences.argsort()[layout.sequence]).argsort()
        return cls(rows, torch.bincount(steps).tolist(), sequences)


class ProjectedLstm(nn.Module):
    start_output: Tensor
    start_cell: Tensor

    def __init__(
        self,
        width: int,
        cell: int,
        cell_clip: float | None,
        projection_clip: float | None,
        inputs: int | None = None,
    ) -> None:
        super().__init__()
        self.cell_clip, self.projection_clip = cell_clip, projection_clip
        self.input = Linear(inputs or width, 4 * cell)
        self.recurrent = Linear(width, 4 * cell, bias=False)
        self.project = Linear(cell, width, bias=False)
        self.register_buffer("start_output", torch.zeros(width))
        self.register_buffer("start_cell", torch.zeros(cell))

    def forward(self, x: Tensor, timeline: Timeline, state: State | None = None) -> tuple[Tensor, State]:
        """[T, inputs] -> [T, P], and each sequence's last state."""
        if state is None:
            h, c = (
                start.expand(len(timeline.sequences), -1) for start in (self.start_output, self.start_cell)
            )
        else:
            h, c = (part[timeline.sequences] for part in state)
        outputs, ended = [], []
        for from_input in self.input(x[timeline.rows]).split(timeline.active):
            n = len(from_input)
            if n < len(h):
                ended.append((h[n:], c[n:]))
            i, candidate, f, o = (from_input + self.recurrent(h[:n].contiguous())).chunk(4, -1)
            # The authors' weights leave out the 1 that TensorFlow adds to the forget gate.
            c = _clip((f + 1).sigmoid() * c[:n] + i.sigmoid() * candidate.tanh(), self.cell_clip)
            h = _clip(self.project(o.sigmoid() * c.tanh()), self.projection_clip)
            outputs.append(h)
        h, c = (
            torch.cat(part)[timeline.sequences.argsort()] for part in zip((h, c), *ended[::-1], strict=True)
        )
        return torch.cat(outputs)[timeline.rows.argsort()], (h, c)


def _clip(x: Tensor, limit: float | None) -> Tensor:
    return x if limit is None else x.clamp(-limit, limit)
