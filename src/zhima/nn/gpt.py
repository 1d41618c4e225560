"""GPT-1 (Radford et al. 2018) and GPT-2 (2019), which differ in where the norms stand."""

from collections import deque
from collections.abc import Iterator

from pydantic import PositiveFloat
from torch import Tensor, nn

from zhima.nn.attention import View
from zhima.nn.backbone import Stack, table
from zhima.nn.blocks import Block, final_norm, through
from zhima.nn.cache import Cache
from zhima.nn.config import Activation, StackConfig
from zhima.nn.kernels import Dropout
from zhima.nn.layout import Batch


class GptConfig(StackConfig):
    """GPT's sizes, which are GPT-1's by default. GPT-2 is `pre_norm=True, positions=1024`."""

    activation: Activation = "gelu_tanh"
    norm_eps: PositiveFloat = 1e-5


class Gpt(Stack):
    summary = "last"
    causal = True

    def __init__(self, config: GptConfig) -> None:
        super().__init__(config)
        self.positions = table(config.positions, config.width, 0.01 if config.pre_norm else 0.02)
        self.dropout = Dropout(config.dropout)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.norm = final_norm(config)
        self.initialise()

    def layers(
        self, batch: Batch, rows: Tensor | None = None, cache: Cache | None = None
    ) -> Iterator[Tensor]:
        x = self.dropout(self.words(batch.ids) + self.positions(batch.layout.positions))
        view = View(batch.layout, batch.layout, causal=True, cache=cache)
        return through(self.stacked(), x, view, rows, self.norm)

    def step(self, batch: Batch, cache: Cache) -> Tensor:
        """Read more tokens of each sequence, and return the states of the newest, [B, W]."""
        return deque(self.layers(batch, batch.layout.last, cache), maxlen=1).pop()
