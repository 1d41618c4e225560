"""Labels that no one gave row by row. They are learned with a low weight, and never scored."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from zhima.text.inputs import Input
from zhima.text.learned import in_sampling_order

_MOST_ROWS, _FEWEST_A_LABEL = 3000, 10
_ROWS_WORTH = 10  # the total weight of one name's rows, if no row has a label of its own


class WeakLabel(NamedTuple):
    item: Input
    label: Any
    weight: float  # a row's own label has 1


def of_named_groups(names: Mapping[Input, str], labelled: int) -> list[WeakLabel]:
    """Sample the rows of each name. They count for less as the number of `labelled` rows grows."""
    by_name = defaultdict[str, list[Input]](list)
    for item in in_sampling_order(list(names)):
        by_name[names[item]].append(item)
    most = max(_MOST_ROWS // max(len(by_name), 1), _FEWEST_A_LABEL)
    worth = _ROWS_WORTH / (1 + labelled / max(len(by_name), 1))
    # The names take turns, so that any first part of the list has every name.
    return [
        WeakLabel(rows[turn], name, min(worth / min(len(rows), most), 1))
        for turn in range(most)
        for name, rows in by_name.items()
        if turn < len(rows)
    ]
