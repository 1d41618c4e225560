"""Scoring a model on a labelled file."""

import os
import shlex
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from zhima.console import progress, warn
from zhima.inference.backend import Backend
from zhima.pages import reports
from zhima.readers.reading import Reading
from zhima.storage.runs import Record
from zhima.tasks.examples import read_and_report
from zhima.tasks.results import merge_evaluations
from zhima.tasks.task import Options
from zhima.text.learned import learned_rows

_ROWS_AT_ONCE = 512
_SWITCHES = {"header": ("--no-header", "--header"), "no_answer": ("--always-answer", "--allow-no-answer")}
_PYTHON_ONLY = "top_k", "minus_one"


def evaluate(
    model: Backend, record: Record | None, data: object, asked: Reading, options: Options, page: Path | None
) -> Any:
    """Score a model on `data`. Rows that its `record` has, and their near-copies, are scored separately."""
    task = model.task(options).for_scoring()
    rows = read_and_report(data, task.reading(asked), model.manifest.columns)
    labels, results = task.labels_of(rows), []
    with progress("Scoring") as show:
        for start in range(0, len(labels), _ROWS_AT_ONCE):
            results += task.predict(rows.inputs[start : start + _ROWS_AT_ONCE])
            show(len(results) / len(labels))
    if unknown := bool(model.manifest.training and not record):
        warn(f"There is no record beside {model.name} of the rows it learned, so all count.")
    seen = learned_rows(rows.inputs, record.learned) if record else set()
    sides: list[list[Any]] = [rows.inputs, labels, results, rows.places]
    new, old = (
        [[x for i, x in enumerate(side) if (i in seen) == which] for side in sides] for which in (False, True)
    )
    evaluation = merge_evaluations(*(task.evaluate(*part[:3]) if part[0] else None for part in (new, old)))
    if page:
        facts = {"Task": rows.task, "Data": rows.name, "Rows": len(labels)}
        facts |= {"Learned in training, so not scored": len(seen)} if seen else {}
        given = options.model_dump(exclude_unset=True) | asked.model_dump(
            exclude_unset=True, exclude={"task"}
        )
        scores = {**asdict(evaluation), "review": task.review(*new)} if new[0] else {}
        command = _command(model.name, data, given | {"report": str(page)})
        reports.report(model.name, facts, scores, command=command).quoting(data, asked.target).save(page)
    return replace(evaluation, seen_rows=None) if unknown else evaluation


def _command(model: str, data: object, given: dict[str, Any]) -> str:
    """Return the shell command that repeats an evaluation, or the Python call if a setting has no flag."""
    file = os.fspath(data) if isinstance(data, str | os.PathLike) else "DATA"
    if given.keys() & _PYTHON_ONLY:
        keywords = ", ".join(f"{name}={x!r}" for name, x in given.items())
        return f"zhima.load({model!r}).evaluate({file!r}, {keywords})"
    words = ["zhima", "evaluate", model, file]
    for name, x in given.items():
        if name in _SWITCHES:
            words.append(_SWITCHES[name][x])
        else:
            for value in x if isinstance(x, tuple) else [x]:
                words += [f"--{name.replace('_', '-')}", str(value)]
    return shlex.join(words)
