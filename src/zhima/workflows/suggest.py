"""Picking the unlabelled rows that are most worth labelling."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.checkpoints.opening import open_checkpoint
from zhima.console import note
from zhima.errors import DataError, SettingsError
from zhima.readers.inline import with_marks
from zhima.tasks.reader import Labelled
from zhima.tasks.registry import TASKS
from zhima.tasks.task import EncodedInput, split_by_group
from zhima.text.inputs import Input
from zhima.text.learned import learned_rows
from zhima.trainer.schedule import Clock
from zhima.trainer.signals import Stop
from zhima.workflows.labelling.descriptions import Descriptions
from zhima.workflows.labelling.entity_files import shown_entities
from zhima.workflows.labelling.files import distinct
from zhima.workflows.labelling.sampling import PICKED, check_task
from zhima.workflows.labelling.sheets import SheetRow, sheet_records, write_records
from zhima.workflows.selection.budget import Budget
from zhima.workflows.selection.comparison import Problem, compare
from zhima.workflows.selection.encoder import Encoder
from zhima.workflows.selection.linear_head import TAGGER_STRENGTH
from zhima.workflows.selection.names import name_texts
from zhima.workflows.selection.pool import pick_rows, sample_pool
from zhima.workflows.selection.views import View, default_views, language_of
from zhima.workflows.selection.weak_labels import of_named_groups
from zhima.workflows.train.new_head import attach_head
from zhima.workflows.train.settings import Settings


def suggest(
    data: Labelled[Any],
    count: int,
    model: str | None,
    descriptions: Descriptions,
    seed: int,
    device: torch.device,
) -> tuple[list[dict[str, Any]], list[str]]:
    """Pick the rows for a sheet. Also returns the labels that are known."""
    view = View(model=model) if model else default_views(data, language_of(data))[0]
    checkpoint = open_checkpoint(view.model)
    trained = checkpoint.manifest
    check_task(trained.task or data.task, "suggest")
    unlabelled = _new_rows(data, checkpoint)
    labels = list(trained.labels or sorted(data.summary["labels"]))

    def attach(checkpoint: Checkpoint) -> None:
        if not trained.task:  # with no labels yet, this placeholder head only decides which vectors are read
            attach_head(checkpoint, replace(data, summary={"labels": labels or ["x"]}), Settings())

    encoder = Encoder(view, checkpoint, attach, device)
    task, budget = encoder.task, Budget.of(device, Clock(time.monotonic(), None), Stop())
    if getattr(task, "scheme", "marked") != "marked":
        raise SettingsError("suggest marks entities, and these tags are for each word on its own.")
    pool = sample_pool(encoder, unlabelled, count, budget)
    _, x = encoder.vectors(pool, budget, precision=encoder.backbone.fastest_precision())
    guessing = bool(trained.task or (data.inputs if task.by_token else len(labels) > 1))
    known = _fit(encoder, data, descriptions, pool, budget) if guessing and not trained.task else x[:0]
    with torch.no_grad():
        logits = encoder.head.output(x.to(device)).cpu()

    taught = data.inputs or data.group_names or (trained.training or {}).get("rows", trained.task)
    picked = pick_rows(task, pool, x, logits if guessing and taught else None, known, count, seed)
    by_row = split_by_group(logits.numpy(), [read.pieces for read in pool])

    def row(i: int) -> SheetRow:
        item, guess, marked = pool[i].item, None, None
        if guessing:
            label = task.as_label(task.result(pool[i], by_row[i]))
            guess = (
                shown_entities(item.text, label) if task.by_token else ", ".join(task.label_names_in(label))
            )
        if task.by_token:
            marked = with_marks(item.text, label.spans) if guessing else item.text
        return SheetRow(item, data.origins[item], None, {"guess": guess, PICKED: picked[i]}, marked)

    place = {item: i for i, item in enumerate(unlabelled)}
    sheet = [row(i) for i in sorted(picked, key=lambda i: place[pool[i].item])]
    names = [] if task.by_token else list(dict.fromkeys([*labels, *data.summary["labels"]]))
    return sheet_records(data, sheet), names


def _new_rows(data: Labelled[Any], checkpoint: Checkpoint) -> list[Input]:
    """Return the unlabelled texts that neither the files nor the model have a label for."""
    texts, source = distinct(data.unlabelled, data.inputs), checkpoint.source
    learned = learned_rows(texts, record.learned) if (record := source and source.record()) else set()
    if len(learned) == len(texts):
        raise DataError(
            f"Every text of {data.name} has a label already, or the model has learned it. "
            "--label-column may name another column, or a new one."
        )
    return [item for i, item in enumerate(texts) if i not in learned]


def _fit(
    encoder: Encoder,
    data: Labelled[Any],
    descriptions: Descriptions,
    pool: list[EncodedInput[Any]],
    budget: Budget,
) -> Tensor:
    """Fit the head on the labels so far. Returns the vectors that it was fitted on."""
    problem = Problem(data.inputs, encoder.task.labels_of(data), len(data.inputs), [])
    if not encoder.task.by_token:
        problem = replace(
            problem,
            names=[] if data.columns.pair else name_texts(encoder.head.labels, descriptions),
            unlabelled=[read.item for read in pool],
            weak=of_named_groups(data.group_names, len(data.inputs)),
        )
    outcome = compare([encoder], problem, budget)
    winner = outcome.table.plain(TAGGER_STRENGTH) if encoder.task.by_token else outcome.winner
    with torch.no_grad():
        encoder.set_head(*winner.scaler.to_layer(winner.on_all_rows()))
    return outcome.table.vectors


def write_suggestions(out: Path, data: Labelled[Any], rows: list[dict[str, Any]], labels: list[str]) -> None:
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_records(out, data, rows, labels)
    except OSError as error:
        raise DataError(f"Cannot write {out}: {error.strerror}.") from None
    work = "Label them"
    if not TASKS[data.task].reader.labels_are_names:
        work = "Mark each entity as in [Oslo](city), delete the rows that you do not check"
    note(f"Wrote {len(rows):,} rows to {out}. {work}, and give it to `zhima train` after the other files.")
