"""Sampling the pool of unlabelled rows, and picking from it those to suggest for labelling."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zhima.console import note
from zhima.tasks.task import EncodedInput, HeadTask
from zhima.text.inputs import Input
from zhima.text.learned import in_sampling_order
from zhima.workflows.labelling.sampling import AT_RANDOM, BY_THE_MODEL, RANDOM_SHARE
from zhima.workflows.selection.budget import Budget
from zhima.workflows.selection.encoder import Encoder
from zhima.workflows.selection.picking import CANDIDATES, MOST_WORDS, margins, pick_sentences, pick_texts
from zhima.workflows.selection.unlabelled import affordable_rows

_MOST_ROWS = 20_000


def sample_pool(
    encoder: Encoder, unlabelled: list[Input], count: int, budget: Budget
) -> list[EncodedInput[Any]]:
    """Tokenise a random sample of the rows, as large as the budget and the memory allow."""
    if not (inputs := in_sampling_order(unlabelled)):
        return []
    most = max(min(affordable_rows([encoder], inputs, budget), _MOST_ROWS), CANDIDATES * count)
    pool = [read for read in encoder.task.read(inputs[:most]) if read.pieces]
    pool = pool[: max(int((vector_counts(pool).cumsum(0) <= MOST_WORDS).sum()), count)]
    if len(pool) < len(unlabelled):
        note(f"Looking at a sample of {len(pool):,} of the {len(unlabelled):,} unlabelled rows.")
    return pool


def vector_counts(reads: Sequence[EncodedInput[Any]]) -> Tensor:
    return torch.tensor([sum(piece.vectors for piece in read.pieces) for read in reads], dtype=torch.long)


def pick_rows(
    task: HeadTask[Any, Any, Any],
    pool: Sequence[EncodedInput[Any]],
    x: Tensor,
    logits: Tensor | None,
    known: Tensor,
    count: int,
    seed: int,
) -> dict[int, str]:
    """Pick some of the pool at random, and let the model pick the others. Each says how it was picked.

    `x` are the pool's vectors, `logits` the head's scores for them, and `known` the labelled rows' vectors.
    """
    if count >= len(pool):  # all the rows are a fair sample too
        return dict.fromkeys(range(len(pool)), AT_RANDOM)
    rng, lengths = np.random.default_rng(seed), vector_counts(pool)
    at_random = rng.permutation(len(pool))[: int(count * RANDOM_SHARE)].tolist()
    free = torch.ones(len(pool), dtype=torch.bool).index_fill(0, torch.tensor(at_random).long(), False)
    own, count = free.repeat_interleave(lengths), count - len(at_random)
    x, logits = x[own], None if logits is None else logits[own]
    if task.by_token:
        chosen = pick_sentences(x, lengths[free], logits, known, count, rng)
    else:
        chosen = pick_texts(x, None if logits is None else margins(logits, task.has_classes), count, rng)
    by_the_model = free.nonzero()[chosen, 0].tolist()
    return dict.fromkeys(at_random, AT_RANDOM) | dict.fromkeys(by_the_model, BY_THE_MODEL)
