"""BERT (Devlin et al. 2019). ERNIE 1.0, SpanBERT, RoBERTa and DistilBERT are this backbone too."""

from collections.abc import Iterator
from typing import Literal, Self

from pydantic import model_validator
from torch import Tensor, nn

from zhima.nn.attention import View
from zhima.nn.backbone import Stack, table
from zhima.nn.blocks import Block, through
from zhima.nn.config import Row, StackConfig
from zhima.nn.kernels import Dropout
from zhima.nn.layout import Batch


class BertConfig(StackConfig):
    pre_norm: Literal[False] = False
    segments: Row = 2  # DistilBERT has none
    first_position: Row = 0  # RoBERTa leaves the first two rows of its table unused
    task_types: Row = 0  # later ERNIEs add the vector of task 0

    @model_validator(mode="after")
    def _has_a_window(self) -> Self:
        if self.first_position >= self.positions:
            raise ValueError(f"the first position, {self.first_position}, is past all {self.positions}")
        return self


class Embeddings(nn.Module):
    """norm(word + position + segment)."""

    def __init__(self, config: BertConfig, width: int) -> None:
        super().__init__()
        self.first_position = config.first_position
        self.positions = table(config.positions, width)
        self.segments = table(config.segments, width) if config.segments else None
        self.tasks = table(config.task_types, width) if config.task_types else None
        self.norm = nn.LayerNorm(width, config.norm_eps)
        self.dropout = Dropout(config.dropout)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        if self.segments is not None:
            x = x + self.segments(batch.segments.clamp(max=self.segments.num_embeddings - 1))
        x = x + self.positions(batch.layout.positions + self.first_position)
        if self.tasks is not None:
            x = x + self.tasks.weight[0]
        y: Tensor = self.dropout(self.norm(x))
        return y


class Bert(Stack):
    fills_masks = True

    def __init__(self, config: BertConfig) -> None:
        super().__init__(config)
        self.window = config.positions - config.first_position
        self.embeddings = Embeddings(config, config.width)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.initialise()

    def layers(self, batch: Batch, rows: Tensor | None = None) -> Iterator[Tensor]:
        x = self.embeddings(self.words(batch.ids), batch)
        return through(self.stacked(), x, View(batch.layout, batch.layout), rows)
