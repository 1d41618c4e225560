"""Which words drove a prediction: how far it falls when each one is left out."""

from typing import Any

from zhima.inference.backend import Backend
from zhima.tasks.claims import Gap
from zhima.text.alignment import word_offsets
from zhima.text.inputs import Input

_MOST_CLAIMS = 12


def attribution(model: Backend, item: Input) -> dict[str, Any]:
    """Leave out each word in turn, and return its effect on each claim of the prediction."""
    task = model.head_task(model.head_task().explained_with)
    sides = [text for text in (item.text, item.pair) if text is not None]
    words = [(side, a, b) for side, text in enumerate(sides) for a, b in word_offsets(Input(text)).tolist()]
    gaps = [_gap(sides[side], side, a, b) for side, a, b in words]
    whole, *cut = task.predict([item, *(gap.cut(item) for gap in gaps)])
    claims = task.claims(whole)
    return {
        "task": model.manifest.task,
        "caption": task.caption,
        "words": [{"side": side, "text": sides[side][a:b]} for side, a, b in words],
        "others": task.rivals(whole, item),
        "more": max(len(claims) - _MOST_CLAIMS, 0),
        "claims": [
            {
                "text": claim.text,
                "score": claim.score,
                "unit": claim.unit,
                "effects": [
                    claim.support(whole, Gap()) - claim.support(*pair) for pair in zip(cut, gaps, strict=True)
                ],
            }
            for claim in claims[:_MOST_CLAIMS]
        ],
    }


def _gap(text: str, side: int, start: int, end: int) -> Gap:
    """Return the span to cut for a word.

    It includes one of the word's spaces, unless that would join its neighbours.
    """
    if text[end : end + 1].isspace() and not text[start - 1 : start].strip():
        return Gap(side, start, end + 1)
    return Gap(side, start - (end == len(text) and text[start - 1 : start].isspace()), end)
