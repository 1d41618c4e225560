"""The columns for people that a workbook of predictions has before the results, and finding them again."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from zhima.readers.cells import number, structured
from zhima.readers.table import RowTally, Table
from zhima.storage.manifest import Manifest
from zhima.storage.tables import unescape_formulas
from zhima.storage.xlsx import Percent
from zhima.text.tags import parse, scheme_of

Result = Mapping[str, Any]  # its lists and objects may be cells of JSON

OFF_TOPIC_KEY = "off_topic"  # the results of version 0.1 lack it
PREDICTED_LABEL, PREDICTED_LABELS, _ENTITY = "predicted label", "predicted labels", "entity: "
_SCORE, _SCORES, _RUNNER_UP, _RUNNER_UP_SCORE = "label score", "label scores", "runner-up", "runner-up score"
_WHY_DECLINED, _BEST_GUESS, _OFF_TOPIC = "why declined", "declined guess", "off topic"
# By a result's first key. The other tasks' own keys are readable as they are.
_TITLES = {
    "label": (PREDICTED_LABEL, _SCORE, _RUNNER_UP, _RUNNER_UP_SCORE, _WHY_DECLINED, _BEST_GUESS, _OFF_TOPIC),
    "labels": (PREDICTED_LABELS, _SCORES, _RUNNER_UP, _RUNNER_UP_SCORE, _OFF_TOPIC),
    "entities": (_OFF_TOPIC,),  # after a column for each kind of entity
}
_NOT_A_RESULT = AttributeError, LookupError, TypeError, ValueError, OverflowError
_SHOWN_PRECISION = 1e-3


def readable_titles(key: str, trained: Manifest | None) -> list[str]:
    """List the readable columns of a model whose results begin with `key`."""
    titles = list(_TITLES.get(key, ()))
    if key == "entities" and trained:
        scheme = trained.scheme or scheme_of(trained.labels)
        kinds = {parse(tag, scheme)[1] for tag in trained.labels} - {""}
        titles[:0] = (_ENTITY + kind for kind in sorted(kinds))
    return titles


def readable_cells(key: str, result: Result) -> dict[str, object]:
    """Put a result that begins with `key` into words. Empty cells are left out."""
    if error := result.get("error"):
        return {_WHY_DECLINED: error} if key == "label" else {}
    flag = str(result.get(OFF_TOPIC_KEY)).lower()
    cells: dict[str, object] = (
        {_OFF_TOPIC: "yes" if flag == "true" else "no"} if flag in ("true", "false") else {}
    )
    if key == "entities":
        found = defaultdict[str, list[str]](list)
        for entity in structured(result["entities"]):
            found[_ENTITY + entity["label"]].append(entity["text"])
        return cells | {title: "; ".join(texts) for title, texts in found.items()}

    scores = dict(structured(result["scores"]))  # likeliest first
    if key == "labels":
        chosen = list(map(str, structured(result["labels"])))
        cells[PREDICTED_LABELS] = ", ".join(chosen)
        cells[_SCORES] = ", ".join(f"{scores[label]:.0%}" for label in chosen if label in scores)
    else:
        chosen = list(scores)[:1]
        cells[_SCORE] = Percent(scores[chosen[0]])
        if result["label"] in (None, ""):
            cells |= {_WHY_DECLINED: "off topic" if flag == "true" else "low score", _BEST_GUESS: chosen[0]}
        else:
            cells[PREDICTED_LABEL] = chosen[0]
    if (runner_up := next((label for label in scores if label not in chosen), None)) is not None:
        cells |= {_RUNNER_UP: runner_up, _RUNNER_UP_SCORE: Percent(scores[runner_up])}
    return cells


def readable_among(titles: Collection[Any]) -> list[str]:
    """Find the readable columns in a header. There are none unless the results are there too."""
    keys = [key for key in _TITLES if key in titles and (key == "entities" or "scores" in titles)]
    return [title for title in titles if any(_is_readable(title, key) for key in keys)]


def unchanged_titles(key: str, row: Result) -> set[str]:
    """Find the readable cells of a row that nobody has edited: they are empty or only repeat its result."""
    titles = [title for title in row if _is_readable(title, key)]
    # Someone may have filled in or cleared `label`, and left the cells beside it as they were.
    versions = [{**row, "label": label} for label in (None, "answered")] if key == "label" else [row]
    written: list[dict[str, object]] = []
    with suppress(*_NOT_A_RESULT):
        written += [readable_cells(key, version) for version in versions if titles]
    return {
        title
        for title in titles
        if row[title] in (None, "") or any(_shows(row[title], cells.get(title)) for cells in written)
    }


def set_readable_aside(table: Table) -> None:
    """Hide the readable columns from the search for texts and labels."""
    titles = readable_among(table.names)
    if titles and table.wanted.labels and not table.reading.label_column:
        _warn_of_corrections(table)
    table.hide(titles)


def _warn_of_corrections(table: Table) -> None:
    """Warn if someone has corrected a readable label, since labels are read from the results' own column."""
    table.rows = list(table.rows)
    for key, title in (("label", PREDICTED_LABEL), ("labels", PREDICTED_LABELS)):
        changed = RowTally(table.unit)
        for row in table.rows if title in table.names else ():
            if title in row.cells and title not in unchanged_titles(key, row.cells):
                changed.add(row.number)
        if changed.count:
            table.warn(
                f"it has {changed.rows(f'a changed {title!r}')}, and labels are read from '{key}'. "
                f"To use the changes, pass --label-column '{title}'."
            )


def _is_readable(title: object, key: str) -> bool:
    return title in _TITLES.get(key, ()) or (key == "entities" and str(title).startswith(_ENTITY))


def _shows(cell: object, value: object) -> bool:
    """True if a cell has the value. A sheet that was saved as CSV has it as it was displayed."""
    text = unescape_formulas(str(cell))
    if isinstance(value, Percent) and (shown := number(text)) is not None:
        return abs(shown / (100 if "%" in text else 1) - value) < _SHOWN_PRECISION
    return value is not None and text.split() == str(value).split()
