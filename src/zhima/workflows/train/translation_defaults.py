"""The sizes of translators, and what their runs use where the user has not chosen."""

import math
from typing import Any

from zhima.nn.encoder_decoder import EncoderDecoder
from zhima.trainer.settings import Size
from zhima.workflows.selection.budget import affordable_epochs
from zhima.workflows.train import defaults
from zhima.workflows.train.settings import Settings

MOST_EPOCHS = 100
_FEW_PAIRS = 10_000

# `base` and `large` are the paper's base and big. Pre-norm lets the others take large steps at once.
SIZES: dict[Size, dict[str, Any]] = {
    "tiny": {
        "width": 128,
        "heads": 4,
        "feed_forward": 512,
        "layers": 2,
        "decoder_layers": 2,
        "pre_norm": True,
    },
    "mini": {
        "width": 256,
        "heads": 4,
        "feed_forward": 1024,
        "layers": 4,
        "decoder_layers": 2,
        "pre_norm": True,
    },
    "small": {"layers": 4, "decoder_layers": 4, "pre_norm": True},
    "base": {},
    "large": {"width": 1024, "heads": 16, "feed_forward": 4096, "dropout": 0.3},
}


def for_new_model(settings: Settings, pairs: int) -> Settings:
    """Choose a new translator's size and vocabulary size from the number of pairs."""
    size = settings.size or ("tiny" if pairs < _FEW_PAIRS else "mini")
    largest = 37_000 if size in ("base", "large") else 16_000
    return settings.filled(size=size, vocab_size=min(max(int(round(30 * pairs**0.5, -3)), 1000), largest))


def for_model(settings: Settings, backbone: EncoderDecoder, pairs: int, tokens: int) -> Settings:
    """Fill in the batch size, the run's length and the optimiser.

    The paper's rate is W^-0.5 · min(t^-0.5, t · 4000^-1.5) over 100,000 steps of 50,000 tokens.
    """
    paper, parameters = not backbone.config.pre_norm, sum(p.numel() for p in backbone.parameters())
    if "batch_size" not in settings.model_fields_set:
        settings = settings.filled(batch_tokens=min(max(tokens // 50, 256), 50_000 if paper else 3000))
    # A token passes through only the encoder or the decoder, so half of the weights.
    if not settings.has_budget:
        epochs = affordable_epochs(backbone.device, parameters // 2 * tokens, MOST_EPOCHS)
        settings = settings.filled(epochs=epochs)
    epoch = math.ceil(
        tokens / settings.batch_tokens if settings.batch_tokens else pairs / settings.batch_size
    )
    optimizer = {"decay": "inverse-sqrt", "warmup": 0.04 if paper else 0.1, "betas": (0.9, 0.98), "eps": 1e-9}
    optimizer |= {"weight_decay": 0.0} | settings.optimizer.model_dump(exclude_unset=True)
    settings = settings.model_copy(update={"optimizer": settings.optimizer.model_copy(update=optimizer)})
    peak = (backbone.width * (4000 if paper else 1000)) ** -0.5 / (4 if settings.model else 1)
    return defaults.for_device(settings, backbone).filled(
        lr=float(f"{peak:.2g}"),
        eval_every=min(epoch * math.ceil(250 / epoch), 2000),
        label_smoothing=0.1,
        average=5,
    )
