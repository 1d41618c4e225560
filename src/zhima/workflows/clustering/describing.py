"""What each group is about: its keywords and its most typical texts."""

from collections.abc import Sequence

import numpy as np

from zhima.readers.cluster_sheets import TYPICAL_TITLES
from zhima.workflows.clustering.geometry import Groups, Vectors, centres, directions, membership
from zhima.workflows.clustering.results import Group
from zhima.workflows.clustering.words import could_be_keyword, word_matrix

_KEYWORDS = 6
_BY_FREQUENCY = 0.01  # ranks words that are no commoner in the group than elsewhere, as in a lone group


def describe_groups(texts: Sequence[str], vectors: Vectors, groups: Groups) -> list[Group]:
    """Describe the groups that `find_groups` gave these texts, in the order of their numbers."""
    numbers, groups = np.unique(groups, return_inverse=True)
    x, keywords = directions(vectors), _keywords(texts, groups)
    described = []
    for group, centre in enumerate(centres(x, groups)):
        rows = np.flatnonzero(groups == group)
        nearest = dict.fromkeys(texts[i].strip() for i in rows[np.argsort(-x[rows] @ centre, kind="stable")])
        typical = list(nearest)[: len(TYPICAL_TITLES)]
        described.append(Group(int(numbers[group]), len(rows), keywords[group], typical))
    return described


def _keywords(texts: Sequence[str], groups: Groups) -> list[list[str]]:
    """Find each group's keywords.

    Rank words by p log(p / q), where p is the share of the group's texts that have one, and q of all.
    """
    matrix, words = word_matrix(texts)
    overall, allowed = np.asarray(matrix.mean(0)).ravel(), np.array(list(map(could_be_keyword, words)))
    found = []
    for counts, size in zip(membership(groups) @ matrix, np.bincount(groups), strict=True):
        used, shares = counts.indices, counts.data / size
        scores = allowed[used] * shares * (np.log(shares / overall[used]) + _BY_FREQUENCY)
        found.append([words[used[i]] for i in np.lexsort((used, -scores))[:_KEYWORDS] if scores[i] > 0])
    return found
