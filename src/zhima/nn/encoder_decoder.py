"""What the Transformer, Marian, BART and T5 share: an encoder, and a decoder that attends to it."""

from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain
from typing import cast

from torch import Tensor, nn

from zhima.nn.attention import Attention, View
from zhima.nn.backbone import Stack
from zhima.nn.blocks import Block, final_norm, through
from zhima.nn.cache import BeamCache
from zhima.nn.config import Layers, StackConfig
from zhima.nn.kernels import Dropout, Linear
from zhima.nn.layout import Batch, Layout
from zhima.nn.softmax import softmax_loss


class EncoderDecoderConfig(StackConfig):
    """The sizes of an encoder-decoder. `layers` counts only the encoder's."""

    decoder_layers: Layers = 6

    def weights(self) -> int:
        return super().weights() + self.decoder_layers * self.width * (8 * self.width + 2 * self.feed_forward)


class TiedOutput(Linear):
    """Scores each token by its own input vector (Press and Wolf 2017), so it has no weight of its own."""

    def __init__(self, words: nn.Embedding, bias: Tensor | None = None) -> None:
        nn.Module.__init__(self)
        self.out_features, self.in_features = words.weight.shape
        self._words = (words,)  # in a tuple, so that the table is not registered twice
        self.register_buffer("bias", bias)

    @property
    def weight(self) -> Tensor:  # type: ignore[override]
        return self._words[0].weight


class EncoderDecoder(Stack):
    """An encoder and a decoder. Calling it runs the encoder, and `decode` and `step` run the decoder."""

    config: EncoderDecoderConfig
    output: Linear

    def __init__(
        self,
        config: EncoderDecoderConfig,
        block: Callable[[Attention | None], Block] | None = None,
        cross: Callable[[], Attention] | None = None,
    ) -> None:
        """Build both stacks.

        `cross` makes a cross-attention layer. `block` makes a block around one, or around None in the
        encoder.
        """
        super().__init__(config)
        block = block or (lambda attention: Block(config, cross=attention))
        self.longest_source = self.window
        self.dropout = Dropout(config.dropout)
        self.encoder = nn.ModuleList(block(None) for _ in range(config.layers))
        self.encoder_norm = final_norm(config)
        self.crosses = [cross() if cross else Attention(config) for _ in range(config.decoder_layers)]
        self.decoder = nn.ModuleList(map(block, self.crosses))
        self.decoder_norm = final_norm(config)

    @abstractmethod
    def embed(self, batch: Batch) -> Tensor: ...

    def embed_target(self, batch: Batch) -> Tensor:
        return self.embed(batch)

    def view(self, layout: Layout, causal: bool = False, cache: BeamCache | None = None) -> View:
        """The `View` for self-attention over these tokens."""
        return View(layout, layout, causal, cache=cache)

    def layers(self, batch: Batch, rows: Tensor | None = None) -> Iterator[Tensor]:
        return through(self.stacked(), self.embed(batch), self.view(batch.layout), rows, self.encoder_norm)

    def stacked(self) -> list[Block]:
        return cast(list[Block], list(self.encoder))

    def decode(self, target: Batch, source: Batch, rows: Tensor | None = None) -> Tensor:
        """Run the decoder over whole targets, given their sources. Returns its states, [T, W]."""
        cross = View(target.layout.grouped_like(source.layout), source.layout, source=self(source))
        return self._decode(target, self.view(target.layout, causal=True), cross, rows)

    def logits(self, states: Tensor) -> Tensor:
        logits: Tensor = self.output(states)
        return logits

    def loss(self, states: Tensor, labels: Tensor, smoothing: float = 0) -> Tensor:
        """The cross-entropy of `logits`, summed."""
        return softmax_loss(states, self.output.weight, self.output.bias, labels, smoothing)

    def remember(self, source: Batch) -> BeamCache:
        """Encode the source, and return a cache of its keys and values for every later `step`."""
        states, cache = self(source), BeamCache(source.layout)
        for cross in self.crosses:
            cache.set_source(cross, *cross.keys_and_values(states), source.layout)
        return cache

    def step(self, batch: Batch, cache: BeamCache) -> Tensor:
        """Read one more token of each target, and return its state, [B, W]."""
        cache.extend()
        cross = View(batch.layout, batch.layout, cache=cache)
        return self._decode(batch, self.view(batch.layout, True, cache), cross, None)

    def _decode(self, target: Batch, self_view: View, cross: View, rows: Tensor | None) -> Tensor:
        states = through(
            list(self.decoder), self.embed_target(target), self_view, rows, self.decoder_norm, cross
        )
        return deque(states, maxlen=1).pop()

    def task_parameters(self) -> Iterator[nn.Parameter]:
        return chain.from_iterable(
            part.parameters()
            for name, part in self.named_children()
            if not name.startswith(("decoder", "output"))
        )
