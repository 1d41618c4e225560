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

from zhima.readers.result_columns import OFF_TOPIC_KEY, PREDICTED_LABELS, readable_among, unchanged_titles
from zhima.storage.tables import unescape_formulas

Cells = Mapping[str, Any]

_FAILURE = re.compile(r".+, \w+ [\d,]+: ")  # how the error of a failed row begins
_NOT_A_RESULT = AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError
_ROUNDING = 1e-6


class EarlierResults:
    """Finds the cells of a row that an earlier job with these `keys` wrote. `first_rows` show if one did."""

    def __init__(self, keys: Sequence[str], first_rows: Iterable[Cells]) -> None:
        self.keys = keys
        self.present = any(self._could_be_result(row) and self._results(row) for row in first_rows)
        self._translated: bool | None = None  # whether `translation` is an earlier job's, once that is known

    def compare_first(self, rows: Sequence[Cells], results: Sequence[Mapping[str, Any]]) -> None:
        """Decide from the first results whether `translation` is an earlier job's. Later calls do nothing.

        A few of the user's own translations may equal the model's, but not all. A resumed job passes its
        first record, which shows what was decided.
        """
        if self._translated is None:
            self._translated = all(
                "input_translation" not in result and _same_translation(row, result)
                for row, result in zip(rows, results, strict=True)
            )

    def columns(self, row: Cells, result: Mapping[str, Any]) -> set[str]:
        """Find the columns of a row that the new `result` replaces."""
        if not self.present:
            return _lone_results(row, result, bool(self._translated))
        blank = {key for key in (*self.keys, "error") if _is_blank(row.get(key))}
        failed = blank >= {*self.keys} and _FAILURE.match(str(row.get("error")))
        found = {"error"} if failed else self._results(row)
        if found and _ends_with_flag(row, self.keys):
            found.add(OFF_TOPIC_KEY)
        return blank | found | unchanged_titles(self.keys[0], row)

    def _could_be_result(self, row: Cells) -> bool:
        """True if the row has every key, and a score or a readable column.

        The keys alone prove too little, as anyone may write an empty list.
        """
        keys = [key for key in self.keys if key != OFF_TOPIC_KEY]
        return all(key in row for key in keys) and (
            any("score" in f"{key} {row[key]}" for key in keys) or bool(readable_among(row))
        )

    def _results(self, row: Cells) -> set[str]:
        with suppress(*_NOT_A_RESULT):
            return _RECOGNISERS[self.keys[0]](row)
        return set()


def _ends_with_flag(row: Cells, keys: Sequence[str]) -> bool:
    """True if `off_topic` is an earlier result's.

    A column of the user's own would come before the results.
    """
    if OFF_TOPIC_KEY not in keys or str(row.get(OFF_TOPIC_KEY)).lower() not in ("true", "false"):
        return False
    return list(row).index(OFF_TOPIC_KEY) > list(row).index(keys[0]) if keys[0] in row else False


def _classification(row: Cells) -> set[str]:
    label, score = next(iter(_scores(row).items()))
    if not _close(row["score"], score):
        return set()
    return {"score", "scores"} | ({"label"} if _same_text(row["label"], label) else set())


def _labelling(row: Cells) -> set[str]:
    likely = [label for label, score in _scores(row).items() if score > 0.5]
    with suppress(*_NOT_A_RESULT):
        labels = list(map(str, _parsed(row["labels"])))
        # Under another threshold, only a workbook's readable column shows that nobody has changed them.
        if labels == likely or row.get(PREDICTED_LABELS) == ", ".join(labels):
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


# Each returns the columns of a row that are an unchanged result. The key is a result's first field.
_RECOGNISERS: dict[str, Callable[[Cells], set[str]]] = {
    "label": _classification,
    "labels": _labelling,
    "choice": _choice,
    "answer": _answer,
    "entities": _entities,
    "masks": _masks,
}


def _scores(row: Cells) -> dict[str, float]:
    """Parse a row's probabilities by label. Raises unless they look computed, with the likeliest first."""
    scores = {str(label): float(x) for label, x in dict(_parsed(row["scores"])).items()}
    probabilities = list(scores.values())
    if (
        probabilities != sorted(probabilities, reverse=True)
        or probabilities[0] > 1
        or not any(map(_is_computed, probabilities))
    ):
        raise ValueError
    return scores


def _lone_results(row: Cells, result: Mapping[str, Any], translated: bool) -> set[str]:
    """Find an earlier `value`, `embedding` or `translation`, which cannot be recognised by its form.

    It repeats the new result, or is a computed value beside the user's own, which has been renamed already.
    """
    found = {key for key in ("value", "embedding") if _same_numbers(row.get(key), result.get(key))}
    if (translated or "input_translation" in row) and _same_translation(row, result):
        found.add("translation")
    with suppress(*_NOT_A_RESULT):
        if "input_value" in row and _is_computed(row["value"]):
            found.add("value")
    return found & result.keys()


def _same_translation(row: Cells, result: Mapping[str, Any]) -> bool:
    return "translation" in result and _same_text(row.get("translation") or "", result["translation"])


def _same_numbers(old: Any, new: Any) -> bool:
    with suppress(*_NOT_A_RESULT):
        before, now = (x if isinstance(x, list) else [x] for x in (_parsed(old), new))
        return any(map(_is_computed, before)) and all(_close(*x) for x in zip(before, now, strict=True))
    return False


def _is_computed(number: Any) -> bool:
    """True if the number has more digits than a person would type."""
    return float(number) != float(f"{float(number):.5g}")


def _parsed(cell: Any) -> Any:
    """Read a list or an object, which in CSV and xlsx is a cell of JSON."""
    return json.loads(cell) if isinstance(cell, str) else cell


def _close(a: Any, b: Any) -> bool:
    return math.isclose(float(a), float(b), rel_tol=_ROUNDING, abs_tol=_ROUNDING)


def _same_text(cell: object, value: object) -> bool:
    """True if a cell holds the value, allowing for the quotes that guard a formula's sign in a CSV."""
    return str(value) in (str(cell), unescape_formulas(str(cell)))


def _is_blank(cell: object) -> bool:
    return cell is None or cell == ""
