"""The span boundary objective (Joshi et al. 2020, section 3.2): a span's tokens from its two neighbours."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from zhima.nn.backbone import Backbone, Stack, table
from zhima.nn.heads import Network
from zhima.nn.kernels import Linear
from zhima.nn.softmax import softmax_loss
from zhima.objectives.example import Example
from zhima.objectives.masked import MaskedLm
from zhima.objectives.objective import Step, collate, joined, rows_of
from zhima.text.marks import SPECIAL
from zhima.text.passage import Indices


class BoundaryHead(nn.Module):
    """yᵢ = f(x at s − 1, x at e + 1, p at i − s), ready for the token vectors to score."""

    def __init__(self, backbone: Stack, reach: int, offset_width: int) -> None:
        super().__init__()
        width, eps = backbone.width, backbone.config.norm_eps
        classes, embedding_width = backbone.words.weight.shape
        self.offsets = table(reach, offset_width)
        self.f = nn.Sequential(
            *(Linear(2 * width + offset_width, width), nn.GELU(), nn.LayerNorm(width, eps)),
            *(Linear(width, embedding_width), nn.GELU(), nn.LayerNorm(embedding_width, eps)),
        )
        self.bias = nn.Parameter(torch.zeros(classes))

    def forward(self, left: Tensor, right: Tensor, offsets: Tensor) -> Tensor:
        y: Tensor = self.f(torch.cat([left, right, self.offsets(offsets)], 1))
        return y


class SpanBoundary(MaskedLm):
    """SpanBERT's objective: the masked-token loss, plus the span boundary loss."""

    draw: Literal["token", "span"] = "span"
    boundary_weight: NonNegativeFloat = 1.0
    reach: PositiveInt = 15  # tokens of a span that its boundary must predict
    offset_width: PositiveInt = 200

    def heads(self, backbone: Backbone, classes: int, pairs: bool) -> dict[str, nn.Module]:
        assert isinstance(backbone, Stack)
        boundary = BoundaryHead(backbone, self.reach, self.offset_width)
        return super().heads(backbone, classes, pairs) | {"boundary": boundary}

    def weights(self) -> dict[str, float]:
        return super().weights() | {"boundary": self.boundary_weight}

    def counts(self, examples: Sequence[Example]) -> dict[str, float]:
        return super().counts(examples) | {"boundary": sum(len(self.bounded(x)[0]) for x in examples)}

    def bounded(self, example: Example) -> tuple[Indices, Indices, Indices]:
        """The targets that have text on both sides of their span, with the places of those neighbours."""
        targets = example.targets
        opens = np.diff(targets, prepend=-2) > 1
        span = np.cumsum(opens) - 1
        left, right = targets[opens][span] - 1, targets[np.roll(opens, -1)][span] + 1
        is_text = np.append(example.text.marks & SPECIAL == 0, False)  # the extra entry is both -1 and len
        kept = is_text[left] & is_text[right] & (targets - left <= self.reach)
        return targets[kept], left[kept], right[kept]

    def losses(self, network: Network, examples: Sequence[Example], step: Step) -> dict[str, Tensor]:
        backbone, head = network.backbone, network.heads["boundary"]
        assert isinstance(backbone, Stack) and isinstance(head, BoundaryHead)
        batch, targets, labels = collate(examples, backbone.device)
        inside, left, right = (rows_of(batch, x) for x in zip(*map(self.bounded, examples), strict=True))
        losses, (before, after) = self.read(network, examples, batch, targets, labels, left, right)
        label = joined((example.text.ids for example in examples), backbone.device)[inside]
        y = head(before, after, inside - left - 1)
        return losses | {"boundary": softmax_loss(y, backbone.words.weight, head.bias, label)}
