"""Which words drove a prediction: how far it falls when each one is left out."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from zhima.tasks import results
from zhima.tasks.backend import Backend
from zhima.tasks.task import Options
from zhima.text.alignment import places_of
from zhima.text.inputs import Input

_MOST_CLAIMS, _MOST_RIVALS, _ANSWERS_SEARCHED = 12, 5, 50
_LOST = 0.01  # the score given to an entity that is no longer found


@dataclass(frozen=True)
class Gap:
    """The characters that are left out of one side of an input."""

    side: int = 0
    start: int = 0
    end: int = 0

    def cut(self, item: Input) -> Input:
        text = (item.text, item.pair or "")[self.side]
        text = text[: self.start] + text[self.end :]
        return replace(item, pair=text) if self.side else replace(item, text=text)

    def moved(self, side: int, place: int) -> int:
        """Where a place of the whole input is in the cut one."""
        return place if side != self.side else min(place, self.start) + max(place - self.end, 0)


@dataclass(frozen=True)
class Claim:
    """One thing that a prediction says. `support` finds how strongly another prediction says it."""

    text: str
    score: float | None
    unit: str
    support: Callable[[Any, Gap], float]


def attribution(model: Backend, item: Input) -> dict[str, Any]:
    assert model.manifest.task
    task = model.task(Options(top_k=_ANSWERS_SEARCHED) if model.manifest.task == "qa" else Options())
    sides = [text for text in (item.text, item.pair) if text is not None]
    words = [(side, a, b) for side, text in enumerate(sides) for a, b in places_of(Input(text)).tolist()]
    gaps = [_gap(sides[side], side, a, b) for side, a, b in words]
    whole, *cut = task.predict([item, *(gap.cut(item) for gap in gaps)])
    claims = _claims(whole)
    return {
        "task": model.manifest.task,
        "words": [{"side": side, "text": sides[side][a:b]} for side, a, b in words],
        "others": _rivals(whole, item),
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
    """A word goes with one of its spaces, unless that would join its neighbours."""
    if text[end : end + 1].isspace() and not text[start - 1 : start].strip():
        return Gap(side, start, end + 1)
    return Gap(side, start - (end == len(text) and text[start - 1 : start].isspace()), end)


def _rivals(result: Any, item: Input) -> list[tuple[str, float]]:
    """The likeliest answers, where they compete."""
    match result:
        case results.Choice():
            return list(zip(item.choices or (), result.scores, strict=True))
        case results.Answer():
            return [(x.answer or "No answer", x.score) for x in result.answers[:_MOST_RIVALS]]
    return list(getattr(result, "scores", {}).items())[:_MOST_RIVALS]


def _claims(result: Any) -> list[Claim]:
    match result:
        case results.Classification():
            return [_label(result, result.label, result.label)]
        case results.Labelling():
            nothing = [_label(result, x, f"No label; {x} is nearest") for x in list(result.scores)[:1]]
            return [_label(result, label, label) for label in result.labels] or nothing
        case results.Choice():
            return [_label(result, result.choice, result.text)]
        case results.Regression():
            return [Claim(f"{result.value:.4g}", None, "the value", lambda other, _: other.value)]
        case results.Tagged():
            return list(map(_entity, result.entities))
    return [_answer(result)]


def _label(result: Any, key: str | int, text: str) -> Claim:
    return Claim(text, result.scores[key], "its log-odds", lambda other, _: _log_odds(other.scores[key]))


def _log_odds(score: float) -> float:
    """A score near 1 hardly moves, and its odds do."""
    p = min(max(score, 1e-12), 1 - 1e-12)
    return math.log(p / (1 - p))


def _entity(entity: results.Entity) -> Claim:
    def log_odds(other: results.Tagged, gap: Gap) -> float:
        start, end = gap.moved(0, entity.start), gap.moved(0, entity.end)
        found = (
            x.score
            for x in other.entities
            if x.label == entity.label and max(x.start, start) < min(x.end, end)
        )
        return _log_odds(max(found, default=min(_LOST, entity.score)))

    return Claim(f"{entity.label}: {entity.text}", entity.score, "its log-odds", log_odds)


def _answer(answer: results.Answer) -> Claim:
    def score(other: results.Answer, _: Gap) -> float:
        return max((x.score for x in other.answers if x.answer == answer.answer), default=0.0)

    return Claim(answer.answer or "No answer", answer.score, "its score", score)
