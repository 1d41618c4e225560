"""MPNet (Song et al. 2020): BERT with no segments, whose heads also score how far away each key is."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from zhima.nn.backbone import Stack, table
from zhima.nn.bert import BertConfig, Embeddings
from zhima.nn.blocks import Block, through
from zhima.nn.config import Positions, Row
from zhima.nn.distances import BUCKETS, BiasedAttention, BiasedView, buckets
from zhima.nn.layout import Batch


class MpnetConfig(BertConfig):
    segments: Row = 0
    first_position: Row = 2
    positions: Positions = 514


class Mpnet(Stack):
    fills_masks = True

    def __init__(self, config: MpnetConfig) -> None:
        super().__init__(config)
        self.window = config.positions - config.first_position
        self.embeddings = Embeddings(config, config.width)
        self.distances = table(BUCKETS, config.heads)
        self.blocks = nn.ModuleList(Block(config, BiasedAttention(config)) for _ in range(config.layers))
        self.initialise()

    def layers(self, batch: Batch, rows: Tensor | None = None) -> Iterator[Tensor]:
        x = self.embeddings(self.words(batch.ids), batch)
        places = torch.arange(max(batch.layout.lengths), device=x.device)
        bias = self.distances(buckets(places - places[:, None])).permute(2, 0, 1).contiguous()
        return through(self.stacked(), x, BiasedView(batch.layout, batch.layout, bias=bias), rows)
