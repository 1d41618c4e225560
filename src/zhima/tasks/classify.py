"""The half of classification that needs no torch: labels in, predictions out."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from zhima.console import listed, note, warn
from zhima.data.examples import Labelled
from zhima.data.labels import label_key
from zhima.errors import DataError, ModelError
from zhima.tasks.results import Classification


def classifications(
    logits: NDArray[np.float32], labels: Sequence[str], top_k: int | None
) -> list[Classification]:
    if not np.isfinite(logits).all():
        raise ModelError("The model gave scores that are not numbers, so its weights are damaged.")
    odds = np.exp(logits - logits.max(1, keepdims=True), dtype=np.float64)
    results = []
    for scores in odds / odds.sum(1, keepdims=True):
        order = np.argsort(-scores, kind="stable")[:top_k].tolist()
        ranked = dict(zip((labels[i] for i in order), scores[order].tolist(), strict=True))
        results.append(Classification(labels[order[0]], ranked[labels[order[0]]], ranked))
    return results


def respell(labels: Sequence[str], known: Sequence[str]) -> list[str]:
    """Labels as `known` spells them, where they differ only in case, spaces or 1 against 1.0."""
    spellings = {label_key(name): name for name in known}
    new = {
        label: label if label in known else spellings.get(label_key(label), label) for label in set(labels)
    }
    return [new[label] for label in labels]


def true_labels(data: Labelled, known: Sequence[str], by_number: bool = False) -> list[str]:
    """A file's labels under a model's names. Published classifiers often come with files of class numbers."""
    labels = respell(data.labels, known)
    unseen = sorted(set(labels) - set(known))
    if len(unseen) == len(set(labels)):
        numbered = {label_key(str(i)): name for i, name in enumerate(known)}
        if not (by_number and all(label_key(label) in numbered for label in unseen)):
            raise DataError(
                f"{data.name} has the labels {listed(unseen)}, and the model knows none of them: "
                f"it has {listed(known)}. Is --label-column right?"
            )
        note(f"Reading the labels as class numbers: {listed(f'{i} is {n}' for i, n in enumerate(known))}.")
        return [numbered[label_key(label)] for label in labels]
    if unseen:
        warn(f"{data.name} has labels that are new to the model, and so count as wrong: {listed(unseen)}.")
    return labels
