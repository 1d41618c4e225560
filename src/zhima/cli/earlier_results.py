"""Telling the results of an earlier `--out` from the user's own columns, so that new ones replace them.

A name proves nothing, as the user may have a `label` or a `score` too. A cell is an earlier result only if it
has a result's form and agrees with the cells beside it. One that the user has changed does not, and is kept.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

Cells = Mapping[str, Any]

_FAILURE = re.compile(r".+, \w+ [\d,]+: ")  # how the error of a failed row begins
_NOT_A_RESULT = AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError
_ROUNDING = 1e-6


class EarlierResults:
    """Finds the cells of a row that an earlier job with these `keys` wrote. `first_rows` show if one did."""

    def __init__(self, keys: Sequence[str], first_rows: Iterable[Cells]) -> None:
        self.keys = keys
        self.present = any(self._could_be_result(row) and self._results(row) for row in first_rows)

    def columns(self, row: Cells, result: Mapping[str, Any]) -> set[str]:
        """Those that the new `result` replaces."""
        if not self.present:
            return _repeated(row, result)
        blank = {key for key in (*self.keys, "error") if _is_blank(row.get(key))}
        failed = blank >= {*self.keys} and _FAILURE.match(str(row.get("error")))
        return blank | ({"error"} if failed else self._results(row))

    def _could_be_result(self, row: Cells) -> bool:
        """Whether it has every key, and a score somewhere. Anyone may have written an empty list."""
        return all(key in row for key in self.keys) and any(
            "score" in f"{key} {row[key]}" for key in self.keys
        )

    def _results(self, row: Cells) -> set[str]:
        with suppress(*_NOT_A_RESULT):
            return _RECOGNISERS[self.keys[0]](row)
        return set()


def _classification(row: Cells) -> set[str]:
    label, score = next(iter(_scores(row).items()))
    if not _close(row["score"], score):
        return set()
    return {"score", "scores"} | ({"label"} if _same_text(row["label"], label) else set())


def _labelling(row: Cells) -> set[str]:
    likely = [label for label, score in _scores(row).items() if score > 0.5]
    with suppress(*_NOT_A_RESULT):
        if list(map(str, _parsed(row["labels"]))) == likely:
            return {"labels", "scores"}
    return {"scores"} if "labels" in row else set()


def _choice(row: Cells) -> set[str]:
    scores = list(map(float, _parsed(row["scores"])))
    if not (_close(row["score"], max(scores)) and _close(sum(scores), 1)):
        return set()
    others = [cell for name, cell in row.items() if name != "text"]
    for cell in list(others):
        with suppress(*_NOT_A_RESULT):
            others += list(_parsed(cell))
    unchanged = {
        "choice": _same_text(row["choice"], scores.index(max(scores))),
        "text": any(_same_text(row["text"], str(x).strip()) for x in others),  # it is one of the choices
    }
    return {"score", "scores"} | {name for name, same in unchanged.items() if same}


def _answer(row: Cells) -> set[str]:
    best = _parsed(row["answers"])[0]
    if not _close(row["score"], best["score"]):
        return set()
    return {"score", "answers"} | {x for x in ("answer", "start", "end") if _same_text(row[x], best[x])}


def _entities(row: Cells) -> set[str]:
    fields = {"text", "label", "start", "end", "score"}
    entities = _parsed(row["entities"])
    if not all(x.keys() == fields for x in entities):
        return set()
    tags = _parsed(row.get("tags") or "[]")
    unchanged = {re.sub(r"^\w[-_]", "", tag) for tag in tags} - {"O"} == {x["label"] for x in entities}
    return {"entities", "tags"} if unchanged else {"entities"}


def _masks(row: Cells) -> set[str]:
    found = all(x.keys() == {"token", "score"} for mask in _parsed(row["masks"]) for x in mask)
    return {"masks"} if found else set()


# By a result's first key. A lone number, vector or text has no form to tell it by.
_RECOGNISERS: dict[str, Callable[[Cells], set[str]]] = {
    "label": _classification,
    "labels": _labelling,
    "choice": _choice,
    "answer": _answer,
    "entities": _entities,
    "masks": _masks,
}


def _scores(row: Cells) -> dict[str, float]:
    """Chances by label, likeliest first, or else an error."""
    scores = {str(label): float(x) for label, x in dict(_parsed(row["scores"])).items()}
    chances = list(scores.values())
    if chances != sorted(chances, reverse=True) or chances[0] > 1 or not any(map(_is_computed, chances)):
        raise ValueError
    return scores


def _repeated(row: Cells, result: Mapping[str, Any]) -> set[str]:
    """Find the lone results that have just been computed again, so that nothing is lost with them."""
    repeated = {key for key in ("value", "embedding") if _same_numbers(row.get(key), result.get(key))}
    # The user's own translation may well equal the model's, but that one has been renamed already.
    if "input_translation" in row and _same_text(row.get("translation"), result.get("translation")):
        repeated.add("translation")
    return repeated & result.keys()


def _same_numbers(old: Any, new: Any) -> bool:
    with suppress(*_NOT_A_RESULT):
        before, now = (x if isinstance(x, list) else [x] for x in (_parsed(old), new))
        return any(map(_is_computed, before)) and all(_close(*x) for x in zip(before, now, strict=True))
    return False


def _is_computed(number: Any) -> bool:
    """Whether it has more digits than a person would type."""
    return float(number) != float(f"{float(number):.5g}")


def _parsed(cell: Any) -> Any:
    """In CSV and xlsx, a list or an object is a cell of JSON."""
    return json.loads(cell) if isinstance(cell, str) else cell


def _close(a: Any, b: Any) -> bool:
    return math.isclose(float(a), float(b), rel_tol=_ROUNDING, abs_tol=_ROUNDING)


def _same_text(cell: object, value: object) -> bool:
    """In CSV, a text that looks like a formula has gained a quote."""
    return str(cell) in (str(value), f"'{value}")


def _is_blank(cell: object) -> bool:
    return cell is None or cell == ""
