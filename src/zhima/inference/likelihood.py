"""How likely a language model finds each token of a long text, window by window."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from zhima.errors import SettingsError
from zhima.inference.batching import batch_by_tokens
from zhima.inference.memory import within_memory
from zhima.inference.torch_backend import TorchBackend
from zhima.nn.elmo import Elmo
from zhima.nn.kernels import Linear
from zhima.nn.layout import Batch
from zhima.nn.softmax import softmax_loss
from zhima.nn.xlnet import Xlnet
from zhima.text.encoders import Numbers, Rare, encoder_for
from zhima.text.passage import Indices

_PASSES = 7  # each hides every seventh token, which is about BERT's share


class Span(NamedTuple):
    start: int
    new: int  # the tokens before this are only context
    stop: int


class Likelihood:
    def __init__(self, model: TorchBackend) -> None:
        network, tokenizer = model.network.eval(), model.checkpoint.tokenizer
        self.backbone, self.predictor = network.backbone, network.predictor
        self.template, self.masked = tokenizer.templates[0], "fill-mask" in model.abilities
        self.softmax: Linear | None = None
        if isinstance(self.backbone, Elmo) and (classes := len(getattr(tokenizer, "words", ()))):
            with torch.device("meta"):
                softmax = Linear(self.backbone.width // 2, classes)
            if model.checkpoint.recall("softmax", softmax.to_empty(device=self.backbone.device)):
                self.softmax = softmax
        in_order = self.predictor and (self.backbone.causal or isinstance(self.backbone, Xlnet))
        if not (self.masked or in_order or self.softmax):
            raise model.lacks(
                "classifier or other task head, and no language model head",
                "Train one with `zhima train FILE --model MODEL --out DIR`, or with `zhima pretrain`.",
            )
        self.encoder = encoder_for(tokenizer)
        self.window = self.backbone.window - self.masked * self.template.specials

    def stride(self, asked: int | None) -> int:
        if asked and asked > self.window:
            raise SettingsError(f"--stride is {asked:,}, which skips text: the window is {self.window:,}.")
        return asked or (self.window if self.masked else max(self.window // 2, 1))

    def spans(self, tokens: int, stride: int) -> Iterator[Span]:
        """Yield the windows of a text, so that no token is scored twice.

        A left-to-right model cannot predict a window's first token.
        """
        done = 0
        for start in range(0, tokens, stride):
            new, done = max(done, start + (not self.masked)), min(start + self.window, tokens)
            if new < done:
                yield Span(start, new, done)
            if done == tokens:
                return

    @torch.inference_mode()
    def nats(self, ids: Numbers, rare: Rare, spans: Sequence[Span]) -> float:
        """−Σ ln p(token), over the new tokens of the spans."""

        def total(budget: int) -> float:
            runs = batch_by_tokens([x.stop - x.start for x in spans], budget)
            return sum(self._nats(ids, rare, [spans[i] for i in run]) for run in runs)

        return within_memory(self.backbone, total)

    def _nats(self, ids: Numbers, rare: Rare, spans: Sequence[Span]) -> float:
        windows = [self.encoder.inputs(ids[x.start : x.stop], rare).astype(np.int32) for x in spans]
        places = [np.arange(x.new, x.stop) - x.start for x in spans]
        if self.masked:
            return sum(self._hidden(windows, places, turn) for turn in range(_PASSES))
        batch = Batch.of(windows, device=self.backbone.device)
        rows = _rows(batch, places)
        labels = self.encoder.classes(np.concatenate([ids[x.new : x.stop] for x in spans]))
        targets = rows.new_tensor(labels.astype(np.int64))
        if isinstance(self.backbone, Elmo):
            assert self.softmax
            (*_, forward, _), words, _ = self.backbone.read(batch)
            return float(
                softmax_loss(forward[words[rows] - 1], self.softmax.weight, self.softmax.bias, targets)
            )
        if isinstance(self.backbone, Xlnet):
            states = self.backbone.streams(batch, batch.layout.positions, rows, last_content=False).query
        else:
            states = self.backbone(batch, rows - 1)
        assert self.predictor and states is not None
        return float(self.predictor.loss(states, targets))

    def _hidden(self, windows: Sequence[Numbers], places: Sequence[Indices], turn: int) -> float:
        ids, segments = zip(*(self.template.fill([x.astype(np.int32)]) for x in windows), strict=True)
        batch = Batch.of(ids, segments, self.backbone.device)
        rows = _rows(batch, [x[turn::_PASSES] + self.template.start(0) for x in places])
        if not len(rows):
            return 0.0
        assert self.predictor and self.encoder.mask is not None
        labels = batch.ids[rows].long()
        batch.ids[rows] = self.encoder.mask
        return float(self.predictor.loss(self.backbone(batch, rows), labels))


def _rows(batch: Batch, places: Sequence[Indices]) -> Tensor:
    starts = batch.layout.first
    return starts.new_tensor(np.concatenate([x + at for x, at in zip(places, starts.tolist(), strict=True)]))
