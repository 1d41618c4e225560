"""`report.html`: of a run, of an evaluation, or of a comparison."""

import json
import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from zhima import __version__
from zhima.console import warn
from zhima.data.folder import Manifest
from zhima.errors import DataError
from zhima.pages.page import Page, is_someone_elses, make_page

REPORT = "report.html"
_MOST_LOSSES = 1000
_SCORES = "accuracy", "f1", "macro_f1", "exact_match", "spearman", "pearson", "chrf", "bleu"


def report(title: str, facts: Mapping[str, object], scores: Mapping[str, Any], **more: Any) -> Page:
    """`scores` is an evaluation as a dict, with its `review`."""
    shown = [name for name in scores if name in (*_SCORES, "dev_loss", "unigram_loss")]
    if "unigram_loss" not in scores:
        shown = [name for name in shown if name != "dev_loss"]
    data = {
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
    return make_page("report", data | more)


def run_report(folder: Path, manifest: Manifest, command: str, data: str, scores: Mapping[str, Any]) -> Page:
    record = manifest.training or manifest.pretraining or {}
    facts = {
        "Task": manifest.task,
        "Recipe": record.get("recipe"),
        "Data": data,
        "From": record.get("base_model"),
        "Steps": record["steps"],
        "Minutes": round(record["seconds"] / 60, 1),
        "Scored on": record.get("scored_by") and f"{record['scored_rows']:,} {record['scored_by']} rows",
    }
    line = f"zhima {command} {shlex.quote(data)} --config run.toml --out NEW"
    more = {"command": line, "kept": record.get("best_step"), "fitted": record.get("temperature", 1) != 1}
    return report(folder.resolve().name, facts, scores, **history(folder), **more)


def comparison_report(folder: Path, data: str, result: Mapping[str, Any]) -> Page:
    facts = {"Task data": data, "Scored on": result["scored_by"], "Seeds": result["seeds"]}
    arms = [{**row, **history(folder / row["name"] / "pretrained")} for row in result["results"]]
    return report(folder.resolve().name, facts, {}, arms=arms)


def history(folder: Path) -> dict[str, Any]:
    """A run's curves and settings, as far as its files can be read."""
    records, settings = list[dict[str, Any]](), ""
    with suppress(OSError, ValueError):
        settings = (folder / "run.toml").read_text(encoding="utf-8")
        with (folder / "metrics.jsonl").open(encoding="utf-8") as lines:
            records.extend(map(json.loads, lines))
    losses = [[x["step"], x["loss"]] for x in records if "loss" in x]
    curves = {
        name: [[x["step"], x[name]] for x in records if name in x]
        for name in ("dev_loss", "unigram_loss", *_SCORES)
    }
    curves["loss"] = losses[:: len(losses) // _MOST_LOSSES + 1]
    return {"curves": {name: points for name, points in curves.items() if points}, "settings": settings}


def leave_report(folder: Path, page: Page) -> None:
    """The work that it tells of is already saved, so nothing here is an error."""
    path = folder / REPORT
    try:
        if is_someone_elses(path):
            warn(f"{path} was not written by zhima, so it is left as it is, and there is no report.")
        else:
            page.save(path)
    except (DataError, OSError) as error:
        warn(str(error))
