"""Where a model goes wrong on labelled rows: its confusions, its calibration and its worst mistakes."""

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from zhima.tasks.reader import Origin
from zhima.text.inputs import Input

_MISTAKES, _PAIRS, _BINS, _CHARACTERS = 50, 12, 10, 400
NOTHING = "(none)"


class Verdict(NamedTuple):
    """One answer beside the label. `weight` ranks the wrong ones: it is their score, or their error."""

    label: str
    said: str
    right: bool
    weight: float | None
    around: tuple[int, int] | None = None  # the part of the text that it is about


def review(
    inputs: Sequence[Input],
    places: Sequence[Origin],
    verdicts: Iterable[Iterable[Verdict]],
    weighed_by: str,
    labels: bool,
) -> dict[str, Any]:
    """Collect a report's worst mistakes, confusions and calibration.

    `labels` says that the answers are from a short list, so that pairs of them can be counted.
    """
    judged = [(i, verdict) for i, own in enumerate(verdicts) for verdict in own]
    wrong = [(i, verdict) for i, verdict in judged if not verdict.right]
    worst = heapq.nlargest(_MISTAKES, wrong, key=lambda pair: pair[1].weight or 0)
    data: dict[str, Any] = {
        "ranked_by": weighed_by,
        "reviewed": {"rows": len(inputs), "mistakes": len(wrong)},
        "mistakes": [
            {
                "file": places[i].file,
                "row": places[i].number,
                "texts": _excerpts(inputs[i], x.around),
                "truth": x.label[:_CHARACTERS],
                "said": x.said[:_CHARACTERS],
                "weight": x.weight,
            }
            for i, x in worst
        ],
    }
    if labels:
        data["confused"] = [[*pair, n] for pair, n in Counter(x[:2] for _, x in wrong).most_common(_PAIRS)]
    if weighed_by == "Score":
        data["calibration"] = _calibration([(x.weight, x.right) for _, x in judged if x.weight is not None])
    return data


def _excerpts(item: Input, around: tuple[int, int] | None) -> list[str]:
    if around:
        (start, end), text, reach = around, item.text, _CHARACTERS // 4
        return [
            f"{text[max(start - reach, 0) : start]}⟦{text[start:end][:_CHARACTERS]}⟧{text[end : end + reach]}"
        ]
    choices = (f"Choice {i}: {text}" for i, text in enumerate(item.choices or ()))
    texts = filter(None, (item.text, item.pair, *choices))
    return [text[:_CHARACTERS] + "…" * (len(text) > _CHARACTERS) for text in texts]


def _calibration(answers: Sequence[tuple[float, bool]]) -> list[dict[str, float]]:
    """Bin the answers by tenths of score. Returns each filled bin's mean score and share of right answers."""
    scores, right = np.array(answers, float).reshape(-1, 2).T
    bins = (scores * _BINS).astype(int).clip(max=_BINS - 1)
    return [
        {"score": scores[own].mean(), "right": right[own].mean(), "count": int(own.sum())}
        for own in (bins == i for i in np.unique(bins))
    ]
