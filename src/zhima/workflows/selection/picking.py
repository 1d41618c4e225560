"""Which unlabelled rows are most worth labelling, by their vectors and the head's scores."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

CANDIDATES = 8  # of the least sure rows, for each one that is picked
MOST_WORDS = 100_000  # whose states are held, to pick among
_ROUNDS, _ROWS_AT_ONCE = 10, 1024
_WORDS_TO_COVER, _WORDS_AT_ONCE = 2000, 8192


def margins(logits: Tensor, exclusive: bool) -> Tensor:
    """Measure how far each row is from getting another answer."""
    return -logits.softmax(1).topk(2).values.diff()[:, 0] if exclusive else logits.abs().amin(1)


def pick_texts(x: Tensor, margins: Tensor | None, count: int, rng: np.random.Generator) -> Tensor:
    """Spread `count` rows over the least sure ones. `x` [N, W] has a vector for each row."""
    rows = torch.arange(len(x)) if margins is None else margins.argsort(stable=True)[: CANDIDATES * count]
    return rows[spread_out(F.normalize(x[rows] - x.mean(0)), count, rng)]


def spread_out(x: Tensor, count: int, rng: np.random.Generator) -> Tensor:
    """Pick the row nearest to each of `count` k-means centres, from a k-means++ start."""
    if len(x) <= count:
        return torch.arange(len(x))
    starts, gaps = [], torch.full((len(x),), 4.0)
    for _ in range(count):
        starts.append(int(rng.choice(len(x), p=(gaps.double() / gaps.double().sum()).numpy())))
        gaps = torch.minimum(gaps, (2 - 2 * x @ x[starts[-1]]).clamp(min=1e-9))
    centres = x[starts]
    for _ in range(_ROUNDS):
        nearest = torch.cat([(some @ centres.T).argmax(1) for some in x.split(_ROWS_AT_ONCE)])
        centres = F.normalize((1e-6 * centres).index_add(0, nearest, x))
    taken = torch.zeros(len(x), dtype=torch.bool)
    for centre in centres:
        taken[(x @ centre).masked_fill(taken, -2).argmax()] = True
    return taken.nonzero()[:, 0]


def pick_sentences(
    words: Tensor, lengths: Tensor, logits: Tensor | None, known: Tensor, count: int, rng: np.random.Generator
) -> Tensor:
    """Pick the sentences that, word for word, best cover the words that the tagger is unsure of.

    `words` [T, W] are the states of all the sentences' words, and `known` are those of the labelled words.
    A word is covered as far as it is like a word that is labelled or picked. The choice is greedy.
    """
    mean, spread = words.mean(0), words.std(0, correction=0)
    spread = spread.clamp(min=max(float(spread.mean()) / 2, 1e-6))  # a state has a few huge dimensions

    def direction(x: Tensor) -> Tensor:
        return F.normalize((x - mean) / spread)

    doubt = torch.ones(len(words)) if logits is None else 1 - logits.softmax(1).amax(1) + 1e-6
    probabilities = F.normalize(doubt.double(), 1, dim=0).numpy()
    unsure = direction(words[rng.choice(len(words), _WORDS_TO_COVER, p=probabilities)])
    similarity = torch.zeros(len(lengths), len(unsure))  # of each sentence's nearest word to each unsure one
    sentences = torch.repeat_interleave(lengths)
    for x, own in zip(words.split(_WORDS_AT_ONCE), sentences.split(_WORDS_AT_ONCE), strict=True):
        cosines = direction(x) @ unsure.T
        similarity.scatter_reduce_(0, own[:, None].expand_as(cosines), cosines, "amax")
    covered = torch.zeros(len(unsure))
    for x in known.split(_WORDS_AT_ONCE) if len(known) else ():
        covered = torch.maximum(covered, (direction(x) @ unsure.T).amax(0))
    picked: list[int] = []
    for _ in range(min(count, len(lengths))):
        gains = (similarity - covered).clamp_(min=0).sum(1) / lengths.clamp(min=1)
        gains[picked] = -1
        picked.append(int(gains.argmax()))
        covered = torch.maximum(covered, similarity[picked[-1]])
    return torch.tensor(picked, dtype=torch.long)
