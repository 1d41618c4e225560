"""Which tag follows which, as evidence beside a tagger's own scores. With few rows it is worth much."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zhima.storage.manifest import Transitions

_SMOOTHING = 3  # imagined uses of each tag, followed by the tags at their overall rates


def count_transitions(sequences: Iterable[NDArray[Any]]) -> Transitions:
    """Count each pair of neighbouring tags. A tag under zero is not known."""
    counts = Counter(pair for tags in sequences for pair in pairwise(tags.tolist()) if min(pair) >= 0)
    return tuple((before, after, count) for (before, after), count in sorted(counts.items()))


def with_transitions(logits: NDArray[np.float32], transitions: Transitions) -> NDArray[np.float32]:
    """Find each word's log-probabilities given the whole text, by the forward-backward algorithm."""
    ratios = _ratios(transitions, logits.shape[1])
    own = np.exp(logits - logits.max(1, keepdims=True), dtype=np.float64)
    forward, backward = own.copy(), np.ones_like(own)
    for i in range(1, len(own)):
        forward[i] *= forward[i - 1] @ ratios
        forward[i] /= forward[i].sum()
        backward[-1 - i] = ratios @ (own[-i] * backward[-i])
        backward[-1 - i] /= backward[-1 - i].sum()
    both = forward * backward
    return np.asarray(np.log((both / both.sum(1, keepdims=True)).clip(1e-30)), np.float32)


@lru_cache(maxsize=4)
def _ratios(transitions: Transitions, tags: int) -> NDArray[np.float64]:
    """Return P(after | before) / P(after).

    It is a ratio because the tagger's scores already hold how common each tag is.
    """
    counts = np.zeros((tags, tags))
    for before, after, count in transitions:
        counts[before, after] = count
    overall = (counts.sum(0) + 0.5) / (counts.sum() + 0.5 * tags)
    return np.asarray((counts / overall + _SMOOTHING) / (counts.sum(1, keepdims=True) + _SMOOTHING))
