"""Scores for labels and for sets of them, with 95% intervals that count over groups of copies."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from collections.abc import Set as AbstractSet
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from zhima.tasks.results import Evaluation, LabelScore, SetEvaluation
from zhima.text.copies import Groups

_Z = 1.959964
_RESAMPLES = 1000
_FEW_GROUPS = 20

Counts = NDArray[np.float64]  # [..., labels]
Items = AbstractSet[tuple[Any, ...]]  # each ends with its label


def evaluate_labels(
    task: str, gold: Sequence[str], predicted: Sequence[str], groups: Groups | None = None
) -> Evaluation:
    """Score predicted labels. Macro-F1 averages over the labels on either side, as scikit-learn's does."""
    names = sorted({*gold, *predicted})
    index = {name: i for i, name in enumerate(names)}
    pairs = [(index[a], index[b]) for a, b in zip(gold, predicted, strict=True)]
    # The confusion matrix's filled cells, and the one that each row is in.
    cells, cell, counts = np.unique(pairs, axis=0, return_inverse=True, return_counts=True)

    def totals(counts: NDArray[np.int64]) -> tuple[Counts, Counts, Counts]:
        actual, guessed = (np.bincount(side, counts, len(names)).astype(float) for side in cells.T)
        right = np.bincount(cells[:, 0], counts * (cells[:, 0] == cells[:, 1]), len(names)).astype(float)
        return right, actual, guessed

    right, actual, guessed = totals(counts)
    resamples: Iterable[NDArray[np.int64]]
    if groups is None or _count(groups) in (1, len(gold)):
        resamples = np.random.default_rng(0).multinomial(len(gold), counts / len(gold), _RESAMPLES)
    else:
        resamples = (np.bincount(cell.ravel()[rows], minlength=len(cells)) for rows in _resamples(groups))
    accuracy, macro_f1 = float(right.sum()) / len(gold), _macro_f1(right, actual, guessed)
    # With few rows a label the resamples all score low, so only their spread is used.
    scores = np.array([_macro_f1(*totals(sample)) for sample in resamples])
    low, high = (macro_f1 + np.percentile(scores - np.median(scores), [2.5, 97.5])).clip(0, 1).tolist()
    # A label that was all right, or all wrong, is so in every resample, however few its rows.
    trials = (
        len(names) ** 2 / float(np.sum(2 / (actual + guessed))) / _mean_group_size(np.ones(len(gold)), groups)
    )
    least, most = _wilson_interval(macro_f1, trials)
    return Evaluation(
        task,
        len(gold),
        accuracy,
        macro_f1,
        {
            "accuracy": wilson([a == b for a, b in pairs], groups),
            "macro_f1": (min(low, least), max(high, most)),
        },
        dict(zip(names, map(_score, right.tolist(), actual.tolist(), guessed.tolist()), strict=True)),
    )


def evaluate_sets(
    task: str,
    gold: Sequence[Items],
    predicted: Sequence[Items],
    right: Sequence[tuple[int, int]],
    groups: Groups | None = None,
) -> SetEvaluation:
    """Score predicted sets of entities or labels.

    `right` is each row's part in the accuracy: how many it got, of how many.
    """
    sides = [a & b for a, b in zip(gold, predicted, strict=True)], gold, predicted
    by_label = [Counter(item[-1] for row in side for item in row) for side in sides]
    labels = {name: _score(*(n[name] for n in by_label)) for name in sorted({*by_label[1], *by_label[2]})}
    counts, hits = np.array([list(map(len, side)) for side in sides]), np.array(right).T
    whole = _score(*counts.sum(1).tolist())
    # F1 is 2J / (1 + J), where J is the share that are on both sides, of the items that are on either.
    low, high = wilson(counts[0], groups, counts[1] + counts[2] - counts[0])
    intervals = {
        "f1": (2 * low / (1 + low), 2 * high / (1 + high)),
        "accuracy": wilson(hits[0], groups, hits[1]),
    }
    macro_f1 = sum(score.f1 for score in labels.values()) / max(len(labels), 1)
    return SetEvaluation(
        task,
        len(gold),
        float(hits[0].sum() / max(hits[1].sum(), 1)),
        macro_f1,
        intervals,
        labels,
        whole.precision,
        whole.recall,
        whole.f1,
    )


def bootstrap(
    rows: int, score: Callable[[NDArray[np.int64]], float], groups: Groups | None = None
) -> tuple[float, float]:
    """Return a 95% bootstrap interval for `score`, a function of row numbers, by resampling whole groups."""
    groups = np.arange(rows) if groups is None else groups
    low, high = np.percentile(list(map(score, _resamples(groups))), [2.5, 97.5]).tolist()
    if _count(groups) < min(_FEW_GROUPS, rows):  # a few groups can agree by chance, and one always does
        by_rows = bootstrap(rows, score)
        return min(low, by_rows[0]), max(high, by_rows[1])
    return low, high


def wilson(
    right: ArrayLike, groups: Groups | None = None, of: ArrayLike | None = None
) -> tuple[float, float]:
    """Return Wilson's interval for a share, where each row got `right` of its `of` trials, or of one.

    Trials in one row or group go wrong together, so they count as the number of independent ones that would
    vary as much (Kish's effective sample size).
    """
    hits = np.asarray(right, float)
    sizes = np.ones(len(hits)) if of is None else np.asarray(of, float)
    if not (trials := float(sizes.sum())):
        return 0.0, 1.0
    share, group_size = float(hits.sum()) / trials, _mean_group_size(sizes, groups)
    misses = hits - share * sizes
    by_group = misses if groups is None else np.bincount(groups, misses)
    variance = float(by_group @ by_group) * len(by_group) / max(len(by_group) - 1, 1)
    # A few mistakes cannot show how they cluster, so one more group is imagined to have gone wholly wrong.
    design_effect = (variance + group_size**2) / (share * (1 - share) * trials + group_size)
    return _wilson_interval(
        share, trials / (min(max(design_effect, 1), group_size) if len(by_group) > 1 else group_size)
    )


def correlation_interval(
    correlation: Callable[[NDArray[np.int64]], float], rows: int, groups: Groups | None = None
) -> tuple[float, float]:
    """Return an interval covering those of the bootstrap and of Fisher's z, which does better on few rows.

    The standard error is that for ranks (Fieller et al. 1957). Few rows can be in perfect order by luck, so
    a correlation counts as no stronger than that of ranks with one pair of neighbours swapped.
    """
    if (count := rows if groups is None else _count(groups)) <= 3:
        return -1.0, 1.0
    strongest = 1 - 12 / (count**3 - count) - 1e-12
    r = min(max(correlation(np.arange(rows)), -strongest), strongest)
    margin = _Z * math.sqrt(1.06 / (count - 3))
    low, high = bootstrap(rows, correlation, groups)
    return min(low, math.tanh(math.atanh(r) - margin)), max(high, math.tanh(math.atanh(r) + margin))


def _wilson_interval(share: float, trials: float) -> tuple[float, float]:
    k = _Z**2 / trials
    centre, spread = share + k / 2, math.sqrt(k * share * (1 - share) + k**2 / 4)
    low, high = (centre - spread) / (1 + k), (centre + spread) / (1 + k)
    return min(max(low, 0.0), share), max(min(high, 1.0), share)  # whatever the rounding


def _mean_group_size(sizes: NDArray[np.float64], groups: Groups | None) -> float:
    """Return the size of the group that the average trial is in."""
    sizes = sizes if groups is None else np.bincount(groups, sizes).astype(float)
    return float(sizes @ sizes / sizes.sum())


def _count(groups: Groups) -> int:
    return int(groups.max()) + 1


def _resamples(groups: Groups) -> Iterator[NDArray[np.int64]]:
    """Yield bootstrap samples: the rows of as many groups as there are, drawn with replacement."""
    rng, count, rows = np.random.default_rng(0), _count(groups), np.arange(len(groups))
    for _ in range(_RESAMPLES):
        drawn = rng.integers(0, count, count)
        yield drawn if count == len(rows) else rows.repeat(np.bincount(drawn, minlength=count)[groups])


def _score(right: float, actual: float, guessed: float) -> LabelScore:
    return LabelScore(
        right / max(guessed, 1), right / max(actual, 1), 2 * right / max(actual + guessed, 1), int(actual)
    )


def _macro_f1(right: Counts, actual: Counts, guessed: Counts) -> float:
    occurs = actual + guessed > 0
    return float(np.mean(2 * right[occurs] / (actual + guessed)[occurs]))
