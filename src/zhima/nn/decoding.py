"""Choosing tokens one at a time, for GPT and the encoder-decoder alike."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from zhima.nn.cache import BeamCache, Cache
from zhima.nn.devices import upload
from zhima.nn.layout import Batch, Layout

Choose = Callable[[Tensor, list[int]], Tensor]  # logits [B, V] and each row's sequence -> tokens [B]
# Scores [B, V], what each sequence has written, and its limit -> the scores, with −∞ for what is forbidden.
Rules = Callable[[Tensor, Sequence[Sequence[int]], Sequence[int]], Tensor]
SomeCache = TypeVar("SomeCache", Cache, BeamCache)

_BLOCK = 64


class Decoder:
    """Holds the sequences being written. `logits` [B, V] scores the next token of each."""

    def __init__(self, step: Callable[[Batch, SomeCache], Tensor], prompts: Batch, cache: SomeCache) -> None:
        self._step: Callable[[Batch, Any], Tensor] = step
        self._cache: Cache | BeamCache = cache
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
    """Choose each row's likeliest token."""
    return logits.argmax(-1) if len(logits) == 1 else top_k(logits, 1)[1][:, 0]


def top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Each row's k highest scores, and their columns.

    On a CPU, max is far faster than argmax. So the k best blocks of columns are found first, and only those
    are searched.
    """
    blocks = scores.shape[1] // _BLOCK
    if not scores.is_cpu or blocks < 4 * k:
        values, columns = scores.topk(min(k, scores.shape[1]))
        return values, columns
    best = scores[:, : blocks * _BLOCK].unflatten(1, (blocks, _BLOCK)).amax(2).topk(k).indices
    columns = (best[:, :, None] * _BLOCK + torch.arange(_BLOCK)).flatten(1)
    rest = torch.arange(blocks * _BLOCK, scores.shape[1]).expand(len(scores), -1)
    columns = torch.cat([columns, rest], 1)
    values, places = scores.gather(1, columns).topk(k)
    return values, columns.gather(1, places)


@dataclass(frozen=True)
class Sampler:
    """Samples tokens with temperature, then top-k, then top-p.

    Each sequence has its own generator, so the rest of its batch cannot change its result.
    """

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
        # argmax(p / exponential noise) is an exact sample from p. Rounding in the logits rarely changes it.
        noise = np.stack([self.generators[i].standard_exponential(logits.shape[-1]) for i in owners])
        return (self.probabilities(logits).cpu() / torch.from_numpy(noise)).argmax(-1)


def unroll(
    decoder: Decoder, limits: Sequence[int], end: int | None, choose: Choose, rules: Rules | None = None
) -> Iterator[tuple[int, int]]:
    """Yield (sequence, token) as they are chosen, until each has written `end` or its limit of tokens."""
    owners, written = list(range(len(limits))), [list[int]() for _ in limits]
    for length in range(1, max(limits) + 1):
        logits = decoder.logits
        if rules:
            logits = rules(logits, [written[i] for i in owners], [limits[i] for i in owners])
        tokens = choose(logits, owners).tolist()
        for owner, token in zip(owners, tokens, strict=True):
            written[owner].append(token)
            yield owner, token
        remaining = with_fewest_moves(
            [token != end and length < limits[i] for i, token in zip(owners, tokens, strict=True)]
        )
        if not remaining:
            return
        owners = [owners[i] for i in remaining]
        decoder.advance(remaining, [tokens[i] for i in remaining])


def with_fewest_moves(unfinished: Sequence[bool]) -> list[int]:
    """The indices of the unfinished sequences. The last ones fill the gaps, so a cache moves only those."""
    count = sum(unfinished)
    last = (i for i in range(count, len(unfinished)) if unfinished[i])
    return [i if unfinished[i] else next(last) for i in range(count)]
