"""Making a backbone shallower."""

from collections.abc import Iterable

from torch import nn

from zhima.nn.albert import AlbertConfig
from zhima.nn.backbone import Stack
from zhima.nn.encoder_decoder import EncoderDecoder


def keep_layers(backbone: Stack, places: Iterable[int]) -> None:
    """Drop every block but those at these places. What is left is an ordinary model with fewer layers."""
    blocks = backbone.stacked()
    kept = [blocks[place] for place in places]
    count, changes = len(kept), {"layers": len(kept)}
    if isinstance(backbone.config, AlbertConfig) and backbone.config.sharing == "all":
        kept = list(dict.fromkeys(kept))
        changes["groups"] = len(kept)
    setattr(backbone, "encoder" if isinstance(backbone, EncoderDecoder) else "blocks", nn.ModuleList(kept))
    backbone.config = backbone.config.model_copy(update=changes)
    backbone.cost = backbone.cost * count // len(blocks)
