"""Training the encoder-decoder: each target token from the source and the target's earlier tokens."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from zhima.nn.devices import upload
from zhima.nn.encoder_decoder import EncoderDecoder
from zhima.nn.layout import Batch
from zhima.text.tokenizer import Ids

Pair = tuple[Ids, Ids]


class TranslationObjective:
    """The cross-entropy of each target, by teacher forcing.

    Each side of a pair has its special tokens. The decoder reads `start`, and then the target.
    """

    def __init__(self, backbone: EncoderDecoder, pairs: Sequence[Pair], start: int, smoothing: float) -> None:
        self.backbone, self.pairs, self.start, self.smoothing = backbone, pairs, start, smoothing
        self.weights = {"tokens": 1.0}
        self.memory: dict[int, Tensor] = {}

    def begin(self, step: int, share: float) -> None:
        """Do nothing, since every step is alike."""

    def size(self, row: int) -> int:
        return sum(map(len, self.pairs[row]))

    def counts(self, rows: Sequence[int]) -> dict[str, float]:
        return {"tokens": sum(len(self.pairs[row][1]) for row in rows)}

    def losses(self, rows: Sequence[int], budget: int) -> dict[str, Tensor]:
        pairs, device = [self.pairs[row] for row in rows], self.backbone.device
        source = Batch.of([ids for ids, _ in pairs], device=device)
        target = Batch.of([np.append(self.start, ids[:-1]) for _, ids in pairs], device=device)
        labels = upload(np.concatenate([ids for _, ids in pairs]), device)
        return {"tokens": self.backbone.loss(self.backbone.decode(target, source), labels, self.smoothing)}
