"""`report.html`: of a run, of an evaluation, or of a comparison."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from zhima import __version__
from zhima.console import warn
from zhima.errors import DataError
from zhima.pages.commands import Invocation, files_of, run_command
from zhima.pages.outcome import outcome
from zhima.pages.page import Page, make_page
from zhima.storage.manifest import Manifest
from zhima.storage.runs import REPORT, SETTINGS, is_foreign_page, run_folder

_MOST_POINTS = 1000
_SCORES = "accuracy", "f1", "macro_f1", "exact_match", "spearman", "pearson", "chrf", "bleu"
_ERRORS = "rmse", "mae"


def report(title: str, facts: Mapping[str, object], scores: Mapping[str, Any], **more: Any) -> Page:
    """Build a report page. `scores` is an evaluation as a dict, with its `review`."""
    shown = [name for name in scores if name in (*_SCORES, *_ERRORS, "dev_loss", "unigram_loss")]
    if "unigram_loss" not in scores:
        shown = [name for name in shown if name != "dev_loss"]
    data: dict[str, Any] = {
        "title": title,
        "facts": [[name, x] for name, x in {**facts, "zhima": __version__}.items() if x is not None],
        "scores": [
            {
                "name": x,
                "value": scores[x],
                "interval": scores.get("intervals", {}).get(x),
            }
            for x in shown
        ],
        "labels": [{"label": label, **own} for label, own in scores.get("labels", {}).items()],
        **scores.get("review", {}),
    }
    data |= more
    stored = data.pop("stored_coverage", None)
    if "coverage" in data:
        # These rows' own bounds promise nothing, since `max_error` goes by those that the model stores.
        data["coverage"] = [{key: x[key] for key in ("answered", "error")} for x in data["coverage"]]
        data["promised"] = _max_error_steps(stored or [])
    return make_page("report", data)


def _max_error_steps(curve: Sequence[Mapping[str, float]]) -> list[dict[str, float]]:
    """List each `max_error`, to three decimals, at which the model begins to answer more rows."""
    promises: list[dict[str, float]] = []
    least = 1.0
    for point in reversed(curve):  # the flag takes the lowest threshold whose bound is within it
        if (max_error := math.ceil(1000 * point["bound"]) / 1000) < least:
            promises.append({"max_error": max_error, "answered": point["answered"], "error": point["error"]})
            least = max_error
    return promises[::-1]


def run_report(
    folder: Path,
    manifest: Manifest,
    command: str,
    settings: Mapping[str, Any],
    data: str,
    scores: Mapping[str, Any],
    invocation: Invocation | None = None,
) -> Page:
    record = manifest.training or manifest.pretraining or {}
    teacher, past = record.get("teacher", {}), history(folder)
    agreement = record.get("scored_by") == "agreement"
    scored_by = "held-out" if agreement else record.get("scored_by")
    scored = record.get("scored_rows") and f"{record['scored_rows']:,} {scored_by} rows"
    facts = {
        "Task": manifest.task,
        "Recipe": record.get("recipe"),
        "Data": data,
        "From": record.get("base_model"),
        "Teacher": teacher.get("model"),
        "Steps": record["steps"],
        "Tokens": record.get("tokens"),
        "Time": _duration(record["seconds"]),
        "Scored on": scored or None,
        "Already learned, so not scored": record.get("seen_rows") or None,
    }
    words = [teacher["model"] if word == "TEACHER" else word for word in command.split()]
    kept, last_scored = record["best_step"], past["curves"].get("dev_loss", [(0, None)])[-1][0]
    marks = [["scored", last_scored]] if kept and record.get("refitted") else []
    more = {
        "command": run_command(words, invocation or Invocation(files_of(data)), folder / SETTINGS, settings),
        "outcome": outcome(manifest, settings, last_scored),
        "marks": [] if "averaged" in record else [*marks, ["kept", kept]],
        "fitted": record.get("temperature", 1) != 1,
        "agreement": agreement,
        "candidates": record.get("candidates"),
        "chosen_by": record.get("chosen_by"),
        "stored_coverage": record.get("coverage"),
        "teacher": teacher and {record["metric"]: teacher["score"]},
    }
    scores = {name: x for name, x in scores.items() if name not in _ERRORS}  # a run's are standardised
    if record.get("scored_rows") == 0:  # what was logged as held out is then of training rows
        scores = {}
        past["curves"] = {name: x for name, x in past["curves"].items() if name not in (*_SCORES, "dev_loss")}
    return report(folder.resolve().stem, facts, scores, **past, **more)


def _duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds < 120 else f"{seconds / 60:,.0f} min"


def comparison_report(folder: Path, data: str, result: Mapping[str, Any], command: str | None) -> Page:
    facts = {"Task data": data, "Scored on": result["scored_by"]}
    facts |= {"Rows": result["scored_rows"], "Seeds": result["seeds"]}
    arms = [{**row, **history(run_folder(folder / row["name"] / "pretrained"))} for row in result["results"]]
    return report(folder.resolve().name, facts, {}, arms=arms, tfidf=result["tfidf"], command=command)


def history(folder: Path) -> dict[str, Any]:
    """Read a run's curves and settings, as far as its files can be read."""
    records, settings = list[dict[str, Any]](), ""
    with suppress(OSError, ValueError):
        settings = (folder / SETTINGS).read_text(encoding="utf-8")
        with (folder / "metrics.jsonl").open(encoding="utf-8") as lines:
            records.extend(map(json.loads, lines))
    curves: dict[str, dict[int, float]] = {}
    for record in records:
        for name in record:
            if name in _SCORES or name.endswith("loss"):
                # A second score at the last step is of the checkpoints' mean, which is not on this curve.
                curves.setdefault(name, {}).setdefault(record["step"], record[name])
    return {
        "curves": {name: _downsampled([*x.items()]) for name, x in curves.items() if _is_a_curve(name, x)},
        "settings": settings,
    }


def _is_a_curve(name: str, points: dict[int, float]) -> bool:
    """True if the points are worth plotting. A loss term that a recipe does not use is logged as zero."""
    return len(points) > 1 and (name in _SCORES or any(points.values()))


def _downsampled(points: list[tuple[int, float]]) -> list[tuple[int, float]]:
    return [*points[: -1 : len(points) // _MOST_POINTS + 1], points[-1]]


def save_report(folder: Path, page: Page) -> None:
    """Save a report in `folder`. A failure is only a warning, since the work itself is already saved."""
    path = folder / REPORT
    try:
        if is_foreign_page(path):
            warn(f"{path} was not written by zhima, so it is left as it is, and there is no report.")
        else:
            page.save(path)
    except (DataError, OSError) as error:
        warn(str(error))
