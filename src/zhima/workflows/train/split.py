"""Stratified splits that keep the copies and near-copies of a text on one side."""

from collections import Counter, defaultdict
from collections.abc import Container, Sequence

import numpy as np

from zhima.console import note
from zhima.text import copies
from zhima.text.copies import Groups
from zhima.text.inputs import Input

_FEWEST_IN_TEMPLATE = 11


def hold_out(
    inputs: Sequence[Input],
    labels: Sequence[str],
    share: float,
    seed: int,
    groups: Groups | None = None,
    barred: Container[int] = (),
) -> list[int]:
    """Choose about `share` of each label's rows, outside the groups of `barred` rows.

    Every label keeps a row.
    """
    groups = _without_templates(inputs, labels, groups)
    free = [
        [group for group in own if not any(row in barred for row in group)]
        for own in _groups_by_label(labels, seed, groups)
    ]
    held = _take(free, labels, share, 2)
    if not held and (groups != copies.exact_groups(inputs)).any():  # each group is more than the share
        held = _take(free, labels, share, len(labels))
    return held


def folds(
    inputs: Sequence[Input],
    labels: Sequence[str],
    count: int,
    seed: int,
    groups: Groups | None = None,
    held: Container[int] = (),
) -> list[list[int]]:
    """Deal the rows that are not `held` into at most `count` parts, label by label."""
    by_label = _groups_by_label(labels, seed, _without_templates(inputs, labels, groups, quiet=True))
    dealt = [group for own in by_label for group in own if group[0] not in held]
    return [sorted(row for group in dealt[i::count] for row in group) for i in range(min(count, len(dealt)))]


def _take(by_label: list[list[list[int]]], labels: Sequence[str], share: float, leeway: int) -> list[int]:
    """Take whole groups up to each label's share. A group may overshoot that by a factor of `leeway`."""
    held: list[int] = []
    left = Counter(labels)
    for groups in by_label:
        wanted, taken = max(round(share * sum(map(len, groups))), 1), 0
        for group in groups:
            counts = Counter(labels[row] for row in group)
            fits = taken < wanted and taken + len(group) <= leeway * wanted
            if fits and all(left[label] > n for label, n in counts.items()):
                held += group
                taken += len(group)
                left.subtract(counts)
    return sorted(held)


def _without_templates(
    inputs: Sequence[Input], labels: Sequence[str], groups: Groups | None, quiet: bool = False
) -> Groups:
    """Return the groups of near-copies, breaking up large ones if they fill most of the file.

    Such a group is a template, and holding it out whole would take much of its label with it.
    """
    groups = copies.groups(inputs) if groups is None else groups
    label_ids = copies.numbered(labels)
    _, first, group_index, size = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    large = (size > np.bincount(label_ids)[label_ids[first]] / np.where(size < _FEWEST_IN_TEMPLATE, 2, 5))[
        group_index
    ]
    if 2 * large.sum() <= len(groups):
        return groups
    regrouped = copies.numbered(np.where(large, -1 - copies.exact_groups(inputs), groups).tolist())
    if len(np.unique(regrouped)) <= len(size):
        return groups
    if not quiet:
        note("Most rows follow a few templates, so the score holds only for texts from those templates.")
    return regrouped


def _groups_by_label(labels: Sequence[str], seed: int, groups: Groups) -> list[list[list[int]]]:
    members = defaultdict(list)
    for row, group in enumerate(groups.tolist()):
        members[group].append(row)
    rows = list(members.values())
    by_label = defaultdict(list)
    for i in np.random.default_rng(seed).permutation(len(rows)):
        by_label[labels[rows[i][0]]].append(rows[i])
    return [by_label[label] for label in sorted(by_label)]
