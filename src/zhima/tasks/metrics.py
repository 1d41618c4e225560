"""Scores for single-label classification, with 95% intervals."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from zhima.tasks.results import Evaluation, LabelScore

_Z = 1.959964
_RESAMPLES = 1000

Counts = NDArray[np.float64]  # [..., labels]


def evaluate_labels(truth: Sequence[str], predicted: Sequence[str]) -> Evaluation:
    """Macro-F1 averages over the labels that occur on either side, as scikit-learn's does."""
    names = sorted({*truth, *predicted})
    index = {name: i for i, name in enumerate(names)}
    pairs = [(index[a], index[b]) for a, b in zip(truth, predicted, strict=True)]
    cells, counts = np.unique(pairs, axis=0, return_counts=True)  # the confusion matrix's filled cells

    def totals(counts: NDArray[np.int64]) -> tuple[Counts, Counts, Counts]:
        actual, said = (np.bincount(side, counts, len(names)).astype(float) for side in cells.T)
        right = np.bincount(cells[:, 0], counts * (cells[:, 0] == cells[:, 1]), len(names)).astype(float)
        return right, actual, said

    right, actual, said = totals(counts)
    resamples = np.random.default_rng(0).multinomial(len(truth), counts / len(truth), _RESAMPLES)
    accuracy, macro_f1 = float(right.sum()) / len(truth), _macro_f1(right, actual, said)
    # With few rows a label the resamples all score low, so only their spread is used.
    scores = np.array([_macro_f1(*totals(sample)) for sample in resamples])
    low, high = (macro_f1 + np.percentile(scores - np.median(scores), [2.5, 97.5])).clip(0, 1).tolist()
    interval = wilson(accuracy, len(truth))
    if accuracy == 1:  # every resample is perfect too, which would claim certainty
        low = interval[0]
    return Evaluation(
        "classify",
        len(truth),
        accuracy,
        macro_f1,
        {"accuracy": interval, "macro_f1": (low, high)},
        {
            name: LabelScore(r / max(s, 1), r / max(a, 1), 2 * r / (a + s), int(a))
            for name, r, a, s in zip(names, right.tolist(), actual.tolist(), said.tolist(), strict=True)
        },
    )


def wilson(share: float, rows: int) -> tuple[float, float]:
    k = _Z**2 / rows
    centre, spread = share + k / 2, math.sqrt(k * share * (1 - share) + k**2 / 4)
    return max((centre - spread) / (1 + k), 0.0), min((centre + spread) / (1 + k), 1.0)


def _macro_f1(right: Counts, actual: Counts, said: Counts) -> float:
    occurs = actual + said > 0
    return float(np.mean(2 * right[occurs] / (actual + said)[occurs]))
