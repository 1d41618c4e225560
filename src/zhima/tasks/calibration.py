"""The temperature at which a score of 0.9 is right nine times in ten (Guo et al. 2017)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from zhima.tasks.task import HeadTask, Logits, TrainingExample, softmax, split_by_group
from zhima.text.atoms import Indices

_MAX_LOG_TEMPERATURE = math.log(20)
_LOWEST_THRESHOLD = 0.05
_MOST_DECISIONS, _MOST_LOGITS = 200_000, 20_000_000


def temperature(logits: Logits, targets: Indices) -> float:
    """Find the temperature that minimises the log loss of the top score, as a forecast of being right.

    As in Platt's method it counts on one miss more than it saw, or a clean sweep would claim certainty.
    """
    from scipy.optimize import minimize_scalar

    step = max(len(targets) // _MOST_DECISIONS, logits.size // _MOST_LOGITS) + 1
    logits, targets = logits[::step], targets[::step]
    if not len(targets) or logits.shape[1] < 2:
        return 1.0
    right = ((logits.argmax(1) == targets) * len(targets) + 1) / (len(targets) + 2)

    def loss(log_temperature: float) -> float:
        top = softmax(logits / math.exp(log_temperature)).max(1).clip(max=1 - 1e-15)
        return -float(np.mean(right * np.log(top) + (1 - right) * np.log1p(-top)))

    return math.exp(
        minimize_scalar(loss, bounds=(-_MAX_LOG_TEMPERATURE, _MAX_LOG_TEMPERATURE), method="bounded").x
    )


def temperature_for(
    task: HeadTask[Any, Any, Any], logits: Logits, targets: Sequence[TrainingExample]
) -> float:
    """Find the temperature for a task's logits.

    It is 1 for a span, whose score is a product of two softmaxes, and for a value, which has none.
    """
    if not targets or task.loss == "squared_error" or (task.loss == "pointer" and task.by_token):
        return 1.0
    if task.loss == "binary_cross_entropy":  # a sigmoid is a softmax against zero
        logits = np.stack([np.zeros_like(logits.ravel()), logits.ravel()], 1)
    elif task.loss == "pointer":
        each = split_by_group(logits, [target.pieces for target in targets])
        logits = np.full((len(each), max(map(len, each))), -np.inf, np.float32)
        for row, own in zip(logits, each, strict=True):
            row[: len(own)] = own[:, 0]
    return temperature(logits, np.concatenate([x.values for x in targets]).astype(np.int64).ravel())


def threshold_for_f1(logits: Logits, truth: Logits) -> float:
    """Find the score above which a label is worth giving: half the F1 that results (Lipton et al. 2014)."""
    scores, threshold = np.exp(-np.logaddexp(0, -logits)), 0.25
    for _ in range(3):
        predicted = scores > threshold
        # Smoothed by one miss and one hit, so that no file gives an F1 of 0 or 1.
        threshold = float((predicted * truth).sum() + 1) / float(predicted.sum() + truth.sum() + 3)
    return max(round(threshold, 2), _LOWEST_THRESHOLD)
