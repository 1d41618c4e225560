"""ELMo (Peters et al. 2018): a character CNN, two independent stacks of LSTMs, and a task's mix of them."""

from collections.abc import Iterator, Sequence
from typing import Literal, Self

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from zhima.nn.backbone import Backbone, table
from zhima.nn.config import Config, Layers, Probability, Width
from zhima.nn.kernels import Dropout, Linear, dropout
from zhima.nn.layout import Batch, Layout
from zhima.nn.lstm import ProjectedLstm, State, Timeline
from zhima.nn.products import ACTIVATIONS
from zhima.nn.task_network import TaskNetwork, TaskNetworkConfig
from zhima.storage import limits
from zhima.text.characters import CHARACTER_IDS, SENTENCE_END, SENTENCE_START, spell

_PUBLISHED_FILTERS = ((1, 32), (2, 32), (3, 64), (4, 128), (5, 256), (6, 512), (7, 1024))


class ElmoConfig(Config):
    """ELMo's sizes. The defaults are the published "original" model."""

    characters: int = Field(50, ge=3, le=limits.CHARACTERS)  # slots in a word
    character_width: Width = 16
    # Each pair is a convolution's width in characters, and its number of filters.
    filters: tuple[tuple[PositiveInt, Width], ...] = Field(
        default=_PUBLISHED_FILTERS, min_length=1, max_length=limits.FILTERS
    )
    activation: Literal["relu", "tanh"] = "relu"
    highways: int = Field(default=2, ge=0, le=limits.LAYERS)
    layers: Layers = 2
    cell: Width = 4096
    projection: Width = 512
    cell_clip: PositiveFloat | None = 3.0
    projection_clip: PositiveFloat | None = 3.0
    skip_connections: bool = True
    mix: Literal["layers", "vectors"] = "layers"  # L + 1 weights, or 2L + 1
    dropout: Probability = 0.5  # on the mix
    task_network: TaskNetworkConfig | None = None  # without one, a head reads the mix itself

    def weights(self) -> int:
        convolutions = self.character_width * sum(span * count for span, count in self.filters)
        features = sum(count for _, count in self.filters)
        lstms = 2 * self.layers * 9 * self.cell * self.projection
        return convolutions + features * (2 * self.highways * features + self.projection) + lstms

    @model_validator(mode="after")
    def _filters_fit(self) -> Self:
        if any(span > self.characters for span, _ in self.filters):
            raise ValueError(f"a filter is wider than the {self.characters} characters of a word")
        return self


class Highway(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.transform = Linear(width, width)
        self.gate = Linear(width, width)
        nn.init.constant_(self.gate.bias, -2)

    def forward(self, x: Tensor) -> Tensor:
        g = self.gate(x).sigmoid()
        y: Tensor = g * F.relu(self.transform(x)) + (1 - g) * x
        return y


class CharacterCnn(nn.Module):
    """A word's vector from its spelling alone: [T, characters] -> [T, P]."""

    def __init__(self, config: ElmoConfig) -> None:
        super().__init__()
        width = sum(count for _, count in config.filters)
        self.characters = table(CHARACTER_IDS, config.character_width, std=0.5)
        self.convolutions = nn.ModuleList(nn.Conv1d(config.character_width, n, k) for k, n in config.filters)
        self.activation = ACTIVATIONS[config.activation]
        self.highways = nn.Sequential(*(Highway(width) for _ in range(config.highways)))
        self.project = Linear(width, config.projection)

    def forward(self, ids: Tensor) -> Tensor:
        words, which = ids.unique(dim=0, return_inverse=True)  # a repeated word is computed once
        x = self.characters(words).mT
        x = self.activation(torch.cat([convolve(x).amax(-1) for convolve in self.convolutions], -1))
        y: Tensor = self.project(self.highways(x))[which]
        return y


class Standardise(nn.Module):
    """Scales each feature of the 2L + 1 vectors to mean 0 and variance 1, by statistics measured once.

    A layer norm would leave in the large part that all words share, which hides how they differ.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, config: ElmoConfig) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(2 * config.layers + 1, 1, config.projection))
        self.register_buffer("std", torch.ones(2 * config.layers + 1, 1, config.projection))

    def fit(self, vectors: Tensor) -> None:
        std, self.mean = torch.std_mean(vectors, 1, correction=0, keepdim=True)
        # A feature that hardly varies in the sample must not be magnified in other texts.
        self.std = torch.where(std > 1e-5, std.maximum(0.1 * std.mean(-1, keepdim=True)), 1)

    def forward(self, vectors: Tensor) -> Tensor:
        return (vectors - self.mean) / self.std


class Mix(nn.Module):
    """γ Σ softmax(s)ⱼ hⱼ (equation 1). Forward vectors fill the result's left half, backward its right."""

    def __init__(self, config: ElmoConfig) -> None:
        super().__init__()
        self.paired = config.mix == "layers"
        self.s = nn.Parameter(torch.zeros(1 + config.layers * (1 if self.paired else 2)))
        self.gamma = nn.Parameter(torch.ones(()))
        self.dropout = Dropout(config.dropout)

    def forward(self, vectors: Tensor) -> Tensor:
        s = self.s.softmax(0)
        if self.paired:
            s = torch.cat([s[:1], s[1:].repeat_interleave(2)])
        h = s[:, None, None] * vectors
        y: Tensor = self.dropout(self.gamma * torch.cat([h[0] + h[1::2].sum(0), h[0] + h[2::2].sum(0)], -1))
        return y


class Elmo(Backbone):
    """The ELMo backbone.

    It takes spelled words with no sentence markers: it adds them, and leaves them out of its results.
    """

    config: ElmoConfig
    spelled = True

    def __init__(self, config: ElmoConfig) -> None:
        super().__init__()
        self.config = config
        self.window = 512
        self.fine_tuning_rate = 2e-3
        self.spelling = CharacterCnn(config)
        shape = config.projection, config.cell, config.cell_clip, config.projection_clip
        # Forward then backward, layer by layer: the order of `vectors`.
        self.lstms = nn.ModuleList(ProjectedLstm(*shape) for _ in range(2 * config.layers))
        self.mix = Mix(config)
        self.set_task_network(config.task_network)

    def set_task_network(self, task: TaskNetworkConfig | None) -> None:
        """Put a new task network between the mix and the head, or with None take it away."""
        self.config = config = self.config.model_copy(update={"task_network": task})
        self.width = 2 * config.projection
        self.cost = 2 * config.layers * 9 * config.cell * config.projection
        self.norm = Standardise(config) if task else None
        self.task_network = TaskNetwork(task, self.width).train(self.training) if task else None
        if self.task_network:
            self.width, self.cost = self.task_network.width, self.cost + self.task_network.cost

    def bilm(self, batch: Batch, states: Sequence[State] | None = None) -> tuple[Tensor, list[State]]:
        """All 2L + 1 vectors [2L + 1, T, P]: the word's own, then forward and backward for each layer.

        Also returns each LSTM's last state. Pass them back as `states` to carry on from this batch.
        """
        vectors, words, last_states = self.read(batch, states)
        return torch.stack(vectors)[:, words], last_states

    def read(
        self, batch: Batch, states: Sequence[State] | None = None, p: float = 0
    ) -> tuple[list[Tensor], Tensor, list[State]]:
        """Run the biLM as `bilm` does, but keep the markers.

        Returns the vectors, the rows that are words, and the last states. `p` is each LSTM's input dropout.
        """
        ids, layout, words = self._with_markers(batch)
        vectors, last_states = [self.spelling(ids)], []
        timelines = Timeline.of(layout), Timeline.of(layout, backward=True)
        for i, lstm in enumerate(self.lstms):
            x = vectors[max(i - 1, 0)]  # the layer below, in the same direction
            h, state = lstm(dropout(x, p), timelines[i % 2], states[i] if states else None)
            vectors.append(h + x if i >= 2 and self.config.skip_connections else h)
            last_states.append(state)
        return vectors, words, last_states

    def layers(self, batch: Batch, rows: Tensor | None = None) -> Iterator[Tensor]:
        *lower, top = self.pair(self.bilm(batch)[0])
        yield from lower
        yield top if rows is None else top[rows]

    @staticmethod
    def pair(vectors: Tensor) -> Tensor:
        """[2L + 1, T, P] -> [L + 1, T, 2P]: the word's vector twice, then each layer's two directions."""
        return torch.unflatten(torch.cat([vectors[:1], vectors]), 0, (-1, 2)).transpose(1, 2).flatten(2)

    def last_states(self, batch: Batch, rows: Tensor | None = None) -> Tensor:
        if self.task_network and self.norm:
            ids, layout, words = self._with_markers(batch)
            elmo = self.mix(self.norm(torch.stack(self.read(batch)[0])))
            states: Tensor = self.task_network(ids, elmo, layout)
            return states[words if rows is None else words[rows]]
        vectors = self.bilm(batch)[0]
        mixed: Tensor = self.mix(vectors if rows is None else vectors[:, rows])
        return mixed

    def task_parameters(self) -> Iterator[nn.Parameter]:
        yield from self.mix.parameters()
        if self.task_network:
            yield from self.task_network.parameters()

    def fastest_precision(self) -> Literal["bf16", "fp32"]:
        # An LSTM step's products are too small to gain from bf16 on a CPU, which compiles each new shape.
        return "fp32" if self.device.type == "cpu" else super().fastest_precision()

    @torch.no_grad()
    def warm_up(self, batches: Sequence[Batch]) -> None:
        """Make the mean state after these texts the fixed start of every later text."""
        ends = [self.bilm(batch)[1] for batch in batches]
        for lstm, states in zip(self.lstms, zip(*ends, strict=True), strict=True):
            lstm.start_output, lstm.start_cell = (
                torch.cat(part).mean(0) for part in zip(*states, strict=True)
            )

    def _with_markers(self, batch: Batch) -> tuple[Tensor, Layout, Tensor]:
        layout = Layout.of([n + 2 for n in batch.layout.lengths], self.device)
        words = layout.first[batch.layout.sequence] + batch.layout.positions + 1
        markers = batch.ids.new_tensor(spell([SENTENCE_START, SENTENCE_END], self.config.characters))
        ids = batch.ids.new_empty(len(layout.positions), self.config.characters)
        ids[layout.first], ids[words], ids[layout.last] = markers[0], batch.ids, markers[1]
        return ids, layout, words
