"""The contract between a backbone and everything above it."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from typing import ClassVar, Literal, cast

import torch
from torch import Tensor, nn

from zhima.errors import DataError
from zhima.nn.blocks import Block
from zhima.nn.config import Config, StackConfig
from zhima.nn.devices import fast_at_bf16
from zhima.nn.layout import Batch, pack


class Backbone(nn.Module, ABC):
    """The base class of all models: it maps a batch of tokens to one state for each token."""

    config: Config
    width: int  # of a token's state
    window: int  # the most tokens in one sequence
    cost: int  # multiply-adds for one token
    fine_tuning_rate: float
    summary: ClassVar[Literal["mean", "last"]] = "mean"  # what a new head for whole texts reads
    causal: ClassVar[bool] = False
    fills_masks: ClassVar[bool] = False
    spelled: ClassVar[bool] = False  # whether a token's id is a row of character ids

    @abstractmethod
    def layers(self, batch: Batch, rows: Tensor | None = None) -> Iterator[Tensor]:
        """Yield the embedding output and then each layer's states, [T, W]. The last holds only `rows`."""

    def last_states(self, batch: Batch, rows: Tensor | None = None) -> Tensor:
        return deque(self.layers(batch, rows), maxlen=1).pop()

    def forward(
        self,
        batch: Batch | Tensor,
        rows: Tensor | None = None,
        *,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
    ) -> Tensor:
        """Return the last layer's states, which a head reads.

        A `Batch` gives [T, W], or [len(rows), W] for ascending `rows`. Ids [L] or [B, L] give [L, W] or
        [B, L, W], with zeros where `attention_mask` is 0.
        """
        if isinstance(batch, Batch):
            if attention_mask is not None or token_type_ids is not None:
                raise DataError("A Batch has no padding and has its own segments, so it comes alone.")
            return self.last_states(batch, rows)
        if rows is not None:
            raise DataError("`rows` goes with a Batch. Give a mask by name: attention_mask=mask.")
        packed, real = pack(batch, attention_mask, token_type_ids, self.spelled)
        states = self.last_states(packed)
        return states.new_zeros(*real.shape, self.width).index_put((real,), states)

    def task_parameters(self) -> Iterator[nn.Parameter]:
        """The parameters that fine-tuning may change."""
        return self.parameters()

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def fastest_precision(self) -> Literal["bf16", "fp32"]:
        """The precision in which the backbone trains fastest on its current device."""
        return "bf16" if fast_at_bf16(self.device) else "fp32"


class Stack(Backbone):
    """A backbone made of attention blocks over a table of token vectors."""

    config: StackConfig
    period = 1  # after how many blocks their kinds repeat

    def __init__(self, config: StackConfig, embedding_width: int | None = None) -> None:
        super().__init__()
        self.config = config
        self.width = config.width
        self.window = config.positions
        self.cost = config.layers * config.block_weights()
        # Wider models need a lower learning rate: 1e-4 at width 384, 3.5e-5 at 768.
        self.fine_tuning_rate = float(f"{min(1e-4 * (384 / config.width) ** 1.5, 5e-4):.2g}")
        self.words = table(config.vocab_size, embedding_width or config.width)

    def stacked(self) -> list[Block]:
        """The blocks, in the order in which a text goes through them."""
        return cast(list[Block], list(self.get_submodule("blocks").children()))

    def initialise(self) -> None:
        for module in self.modules():
            if isinstance(module, nn.Linear):
                initialise(module)


def initialise(layer: nn.Linear) -> None:
    """Initialise a layer as BERT, GPT and XLNet do, with small normal weights and zero biases."""
    normal(layer.weight)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)


def normal(weight: Tensor, std: float = 0.02) -> Tensor:
    """Fill `weight` from a normal distribution, unless it is on the meta device."""
    # Checkpoints are built on the meta device. A draw there would spend a second importing torch's compiler.
    return weight if weight.is_meta else nn.init.normal_(weight, std=std)


def table(rows: int, width: int, std: float = 0.02) -> nn.Embedding:
    """A trainable embedding table, with normally distributed weights."""
    embedding: nn.Embedding = nn.Embedding.from_pretrained(
        normal(torch.empty(rows, width), std), freeze=False
    )
    return embedding


def sinusoids(positions: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """sin and cos of position / 10000^(2i/W), each [positions, W/2]."""
    rates = 1 / 10000 ** (torch.arange(0, width, 2, device=positions.device) / width)
    angles = positions[:, None] * rates
    return angles.sin(), angles.cos()
