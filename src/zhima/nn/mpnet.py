"""MPNet (Song et al. 2020): BERT with no segments, whose heads also score how far away each key is."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from zhima.nn.attention import Attention, View
from zhima.nn.backbone import Stack, table
from zhima.nn.bert import BertConfig, Embeddings
from zhima.nn.blocks import Block, through
from zhima.nn.config import Positions, Row
from zhima.nn.devices import upload
from zhima.nn.layout import Batch

# Where each bucket of distances after the first begins: singly up to 8, and then at 8·√2ⁿ, rounded up.
_EDGES = *range(1, 9), 12, 16, 23, 32, 46, 64, 91
_EACH_WAY = len(_EDGES) + 1


class MpnetConfig(BertConfig):
    segments: Row = 0
    first_position: Row = 2
    positions: Positions = 514


def buckets(offsets: Tensor) -> Tensor:
    """A key's position less its query's -> a row of the table. Later keys have the second half."""
    edges = upload(_EDGES, offsets.device)
    return torch.bucketize(offsets.abs(), edges, right=True) + _EACH_WAY * (offsets > 0)


@dataclass(frozen=True, eq=False, kw_only=True)
class BiasedView(View):
    bias: Tensor  # [H, L, L], by the positions of the query and the key


class BiasedAttention(Attention):
    """score = q·k / √D + b(bucket(j − i)), with one b for all layers."""

    def biases(self, q: Tensor, view: View) -> list[Tensor | None]:
        assert isinstance(view, BiasedView)
        biases: list[Tensor | None] = []
        for queries, keys, mask in zip(view.queries.parts, view.keys.parts, view.masks, strict=True):
            length = max(keys.lengths)
            if view.queries.rows is None:  # every sequence then has the same
                bias = view.bias[None, :, :length, :length]
            else:
                bias = view.bias[:, queries.pad(queries.positions), :length].transpose(0, 1)
            biases.append(bias if mask is None else bias + mask)
        return biases


class Mpnet(Stack):
    fills_masks = True

    def __init__(self, config: MpnetConfig) -> None:
        super().__init__(config)
        self.window = config.positions - config.first_position
        self.embeddings = Embeddings(config, config.width)
        self.distances = table(2 * _EACH_WAY, config.heads)
        self.blocks = nn.ModuleList(Block(config, BiasedAttention(config)) for _ in range(config.layers))
        self.initialise()

    def layers(self, batch: Batch, rows: Tensor | None = None) -> Iterator[Tensor]:
        x = self.embeddings(self.words(batch.ids), batch)
        places = torch.arange(max(batch.layout.lengths), device=x.device)
        bias = self.distances(buckets(places - places[:, None])).permute(2, 0, 1).contiguous()
        return through(self.stacked(), x, BiasedView(batch.layout, batch.layout, bias=bias), rows)
