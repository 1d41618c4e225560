"""Two forms of one model side by side: their size, speed and answers."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zhima.inference.backend import Backend
from zhima.tasks.task import HeadTask, Options
from zhima.text.inputs import Input

_TIMED_TOKENS, _ROUNDS = 8192, 3


def answers(model: Backend, inputs: Sequence[Input]) -> Any:
    """The model's predictions, or its embeddings if it has no task."""
    return model.task(Options()).predict(inputs) if model.manifest.task else model.embed(inputs, None)


def rows_per_second(models: Sequence[Backend], inputs: Sequence[Input]) -> list[float]:
    """Time each model on a random sample, as the best of a few rounds taken in turn.

    The first round also warms each model up.
    """
    sample, tokens = [], 0
    for i in np.random.default_rng(0).permutation(len(inputs)):
        sample.append(inputs[i])
        if (tokens := tokens + models[0].count_tokens(inputs[i])) > _TIMED_TOKENS:
            break
    seconds = np.zeros((_ROUNDS, len(models)))
    for turn, which in np.ndindex(seconds.shape):
        began = time.perf_counter()
        answers(models[which], sample)
        seconds[turn, which] = time.perf_counter() - began
    return [len(sample) / float(x) for x in seconds.min(0)]


def agreement(model: Backend, inputs: Sequence[Input], right: Any, found: Any) -> tuple[str, float]:
    """Measure how well `found` agrees with `right`.

    Returns the metric's name and value. It is the task's own metric, with `right` as the labels, or for
    embeddings the mean cosine.
    """
    if not model.manifest.task:
        norms = np.linalg.norm(right, axis=1) * np.linalg.norm(found, axis=1)
        return "cosine", float(((right * found).sum(1) / norms.clip(1e-12)).mean())
    task = model.head_task()
    labels, predicted = (list(map(task.as_label, side)) for side in (right, found))
    if labels == predicted:  # F1 would be 0 if neither found anything
        return task.metrics[0], 1.0
    return task.metrics[0], score(task, inputs, labels, found)


def score(task: HeadTask[Any, Any, Any], inputs: Sequence[Input], labels: list[Any], found: Any) -> float:
    return float(getattr(task.evaluate(inputs, labels, found), task.metrics[0]))


def megabytes(*files: Path) -> float:
    return sum(file.stat().st_size for file in files) / 1e6
