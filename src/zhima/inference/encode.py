"""Every layer's states for every token."""

from collections.abc import Sequence

import torch
from torch import Tensor

from zhima.inference.memory import within_memory
from zhima.inference.packing import Packing
from zhima.nn.backbone import Backbone
from zhima.nn.elmo import Elmo
from zhima.tasks.results import Encoding
from zhima.text.inputs import Input
from zhima.text.windows import InputWindows, Windower


def encode(
    backbone: Backbone, windower: Windower, inputs: Sequence[Input], truncate: int | None
) -> list[Encoding]:
    """Return every layer's states for each input.

    A long input's windows lie end to end, each with its own special tokens.
    """
    examples = windower.examples(inputs, truncate)
    by_window = iter(within_memory(backbone, lambda budget: _states(backbone, examples, budget)))

    encodings = []
    for item, example in zip(inputs, examples, strict=True):
        states = torch.cat([next(by_window) for _ in example], 1)
        layers, vectors = (
            (Elmo.pair(states), states.numpy()) if isinstance(backbone, Elmo) else (states, None)
        )
        tokens = windower.tokens(item, truncate)
        encodings.append(
            Encoding(
                [token.text for token in tokens],
                [i for window in example for i in window.ids.tolist()],
                [(token.start, token.end) for token in tokens],
                layers.numpy(),
                vectors,
            )
        )
    return encodings


def _states(backbone: Backbone, examples: Sequence[InputWindows], budget: int) -> list[Tensor]:
    """[layers, tokens, W] for each window."""
    packing, pieces = Packing(examples, backbone.device, budget), list[Tensor]()
    for batch in packing.batches():
        states = (
            backbone.bilm(batch)[0] if isinstance(backbone, Elmo) else torch.stack([*backbone.layers(batch)])
        )
        pieces += states.cpu().split(list(batch.layout.lengths), 1)
    return [piece for _, piece in sorted(zip(packing.order, pieces, strict=True), key=lambda p: p[0])]
