"""From a file's texts to their groups."""

import gc
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.checkpoints.opening import open_checkpoint
from zhima.console import note, warn
from zhima.readers.cluster_sheets import GROUP
from zhima.storage.manifest import Columns
from zhima.tasks.reader import Labelled
from zhima.text.inputs import Input
from zhima.trainer.schedule import Clock
from zhima.trainer.signals import Stop
from zhima.workflows.clustering.describing import describe_groups
from zhima.workflows.clustering.geometry import Vectors
from zhima.workflows.clustering.grouping import find_groups
from zhima.workflows.clustering.results import Clustering
from zhima.workflows.selection.budget import Budget
from zhima.workflows.selection.encoder import Encoder
from zhima.workflows.selection.views import View, quick_view
from zhima.workflows.train.new_head import attach_head
from zhima.workflows.train.settings import Settings

_TEXTS_AT_ONCE = 16_384  # an encoder holds several copies of their vectors


def cluster_rows(
    rows: Sequence[dict[str, Any]],
    texts: Sequence[str],
    count: int | None,
    model: str | None,
    seed: int,
    device: torch.device,
) -> Clustering:
    """Group the rows by their `texts`. One whose text is empty gets no group."""
    filled = list(filter(None, texts))
    if empty := len(texts) - len(filled):
        warn(f"'{GROUP}' is left empty in {empty:,} row{'s' * (empty > 1)} with no text.")
    vectors = embed(filled, model, device)
    with threadpool_limits(torch.get_num_threads()):
        numbers = find_groups(vectors, count, seed, filled)
        groups = describe_groups(filled, vectors, numbers)
    if count is None:
        note(f"Groups found: {len(groups):,}. --count asks for another number.")
    each = iter(numbers.tolist())
    grouped = [row | {GROUP: next(each) if text else None} for row, text in zip(rows, texts, strict=True)]
    return Clustering(groups, grouped)


def embed(texts: Sequence[str], model: str | None, device: torch.device) -> Vectors:
    """Read each different text once, through the cache that `train` and `suggest` use."""
    places = {text: i for i, text in enumerate(dict.fromkeys(texts))}
    vectors = _vectors(list(map(Input, places)), model, device)
    if len(places) > _TEXTS_AT_ONCE:
        gc.collect()  # reference cycles may still hold the model, and grouping many texts needs its memory
    return vectors if len(places) == len(texts) else vectors[[places[text] for text in texts]]


def _vectors(inputs: list[Input], model: str | None, device: torch.device) -> Vectors:
    data = Labelled[str]("", [], [], Columns(text=("text",)), "classify", inputs, summary={"labels": ["any"]})
    view = View(model=model) if model else quick_view(data)

    def attach(checkpoint: Checkpoint) -> None:
        if checkpoint.manifest.task != data.task:  # this placeholder head only decides which vectors are read
            attach_head(checkpoint, data, Settings())

    encoder = Encoder(view, open_checkpoint(view.model), attach, device)
    budget = Budget.of(device, Clock(time.monotonic(), None), Stop())
    vectors = np.empty((len(inputs), encoder.backbone.width), np.float32)
    for start in range(0, len(inputs), _TEXTS_AT_ONCE):
        reads = encoder.task.read(inputs[start : start + _TEXTS_AT_ONCE])
        if len(reads) < len(inputs):
            note(f"Texts {start + 1:,} to {start + len(reads):,} of {len(inputs):,}.")
        _, part = encoder.vectors(reads, budget, precision=encoder.backbone.fastest_precision())
        vectors[start : start + len(reads)] = part.numpy()
    return vectors
