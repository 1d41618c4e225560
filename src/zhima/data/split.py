"""Stratified splits that keep copies of a text on one side."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from zhima.text.inputs import Input


def text_key(item: Input) -> tuple[str, ...]:
    """Equal for inputs that differ only in case or spacing."""
    texts = item.text, item.pair, *sorted(item.choices or ())
    return tuple(" ".join((text or "").casefold().split()) for text in texts)


def hold_out(inputs: Sequence[Input], labels: Sequence[str], share: float, seed: int) -> list[int]:
    """About `share` of each label's rows. Every label keeps a row to train on."""
    held: list[int] = []
    left = Counter(labels)
    for groups in _groups_by_label(inputs, labels, seed):
        wanted, taken = max(round(share * sum(map(len, groups))), 1), 0
        for group in groups:
            counts = Counter(labels[row] for row in group)
            fits = taken < wanted and taken + len(group) <= 2 * wanted
            if fits and all(left[label] > n for label, n in counts.items()):
                held += group
                taken += len(group)
                left -= counts
    return sorted(held)


def folds(inputs: Sequence[Input], labels: Sequence[str], count: int, seed: int) -> list[list[int]]:
    """Deal the rows into at most `count` parts, label by label."""
    dealt = [group for groups in _groups_by_label(inputs, labels, seed) for group in groups]
    return [sorted(row for group in dealt[i::count] for row in group) for i in range(min(count, len(dealt)))]


def _groups_by_label(inputs: Sequence[Input], labels: Sequence[str], seed: int) -> list[list[list[int]]]:
    copies = defaultdict(list)
    for row, item in enumerate(inputs):
        copies[text_key(item)].append(row)
    groups = list(copies.values())
    by_label = defaultdict(list)
    for i in np.random.default_rng(seed).permutation(len(groups)):
        by_label[labels[groups[i][0]]].append(groups[i])
    return [by_label[label] for label in sorted(by_label)]
