"""Choosing tokens one at a time, for GPT and the encoder-decoder alike."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from zhima.nn.cache import Cache
from zhima.nn.devices import upload
from zhima.nn.layout import Batch, Layout

Choose = Callable[[Tensor, list[int]], Tensor]  # logits [B, V] and whose they are -> tokens [B]


class Decoder:
    """Holds the sequences being written. `logits` [B, V] scores the next token of each."""

    def __init__(self, step: Callable[[Batch, Cache], Tensor], prompts: Batch, cache: Cache) -> None:
        self._step, self._cache = step, cache
        self._lengths, self._device = prompts.layout.lengths, prompts.ids.device
        self.logits = step(prompts, cache).float()

    def advance(self, parents: list[int], tokens: list[int]) -> None:
        """Replace the sequences by `parents[i]` followed by `tokens[i]`."""
        if parents != list(range(len(self._lengths))):
            self._cache.keep(parents, self._device)
        before = [self._lengths[i] for i in parents]
        ids, positions, segments = upload([tokens, before, [0] * len(tokens)], self._device)
        layout = Layout((1,) * len(tokens), positions, (len(tokens),))
        self.logits = self._step(Batch(ids, segments, layout), self._cache).float()
        self._lengths = tuple(n + 1 for n in before)


def greedy(logits: Tensor, owners: list[int]) -> Tensor:
    return logits.argmax(-1)


@dataclass(frozen=True)
class Sampler:
    """Temperature, then top-k, then top-p. A sequence has its own generator, so its batch cannot matter."""

    generators: Sequence[np.random.Generator]
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float | None = None

    def probabilities(self, logits: Tensor) -> Tensor:
        logits = (logits - logits.amax(-1, keepdim=True)) / max(self.temperature, 1e-30)
        if self.top_k:
            kth = logits.topk(min(self.top_k, logits.shape[-1])).values[:, -1:]
            logits = logits.masked_fill(logits < kth, -math.inf)
        if self.top_p and self.top_p < 1:
            p, order = logits.softmax(-1).sort(descending=True)
            beyond = p.cumsum(-1) - p >= max(self.top_p, 1e-30)
            logits = logits.masked_fill(beyond.scatter(-1, order, beyond), -math.inf)
        return logits.softmax(-1)

    def __call__(self, logits: Tensor, owners: list[int]) -> Tensor:
        # The winner of an exponential race is a fair draw, and rounding in the logits rarely changes it.
        waits = np.stack([self.generators[i].standard_exponential(logits.shape[-1]) for i in owners])
        return (self.probabilities(logits).cpu() / torch.from_numpy(waits)).argmax(-1)


def unroll(
    decoder: Decoder, limits: Sequence[int], end: int | None, choose: Choose
) -> Iterator[tuple[int, int]]:
    """Yield (sequence, token) as they are chosen, until each has written `end` or its limit of tokens."""
    owners = list(range(len(limits)))
    for length in range(1, max(limits) + 1):
        tokens = choose(decoder.logits, owners).tolist()
        yield from zip(owners, tokens, strict=True)
        going = [i for i, owner in enumerate(owners) if tokens[i] != end and length < limits[owner]]
        if not going:
            return
        owners = [owners[i] for i in going]
        decoder.advance(going, [tokens[i] for i in going])


def beam_search(
    decoder: Decoder, limits: Sequence[int], end: int | None, beams: int, alpha: float = 0.6
) -> list[list[int]]:
    """For each sequence, the continuation with the best log-probability / ((5 + length) / 6)^alpha."""

    def penalty(length: int) -> float:
        return math.pow((5 + length) / 6, alpha)

    best: list[tuple[float, list[int]]] = [(-math.inf, [])] * len(limits)
    live: list[tuple[int, float, list[int]]] = [(owner, 0.0, []) for owner in range(len(limits))]
    for length in range(1, max(limits) + 1):
        top = decoder.logits.log_softmax(-1).topk(min(beams + 1, decoder.logits.shape[-1]))
        log_ps, tokens = top.values.tolist(), top.indices.tolist()
        offers: dict[int, list[tuple[float, int, int]]] = {}
        for row, (owner, score, _) in enumerate(live):
            for log_p, token in zip(log_ps[row], tokens[row], strict=True):
                offers.setdefault(owner, []).append((score + log_p, row, token))
        going: list[tuple[float, int, int]] = []
        for owner, offered in offers.items():
            kept: list[tuple[float, int, int]] = []
            for score, row, token in sorted(offered, key=lambda offer: -offer[0]):
                if len(kept) == beams:
                    break
                if token != end and length < limits[owner]:
                    kept.append((score, row, token))
                elif score / penalty(length) > best[owner][0]:
                    best[owner] = score / penalty(length), [*live[row][2], token]
            # Log-probabilities only fall, so this bounds what a live beam can still reach.
            if kept and kept[0][0] / penalty(limits[owner]) > best[owner][0]:
                going += kept
        if not going:
            break
        live = [(live[row][0], score, [*live[row][2], token]) for score, row, token in going]
        decoder.advance([row for _, row, _ in going], [token for _, _, token in going])
    return [tokens for _, tokens in best]
