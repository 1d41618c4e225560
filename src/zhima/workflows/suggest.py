"""Picking the unlabelled rows that are most worth labelling."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from zhima.checkpoints.checkpoint import Checkpoint
from zhima.checkpoints.opening import open_checkpoint
from zhima.console import note
from zhima.errors import DataError, SettingsError
from zhima.tasks.reader import Labelled
from zhima.tasks.registry import TASKS
from zhima.text.inputs import Input
from zhima.text.learned import rows_in
from zhima.trainer.schedule import Clock
from zhima.trainer.signals import Stop
from zhima.workflows.labelling.descriptions import Descriptions
from zhima.workflows.labelling.files import distinct
from zhima.workflows.labelling.sampling import AT_RANDOM, BY_THE_MODEL, PICKED
from zhima.workflows.labelling.sheets import SheetRow, sheet_records, write_records
from zhima.workflows.selection.budget import Budget
from zhima.workflows.selection.comparison import Problem, compare
from zhima.workflows.selection.encoder import Encoder
from zhima.workflows.selection.names import name_texts
from zhima.workflows.selection.unlabelled import affordable_rows, in_sampling_order
from zhima.workflows.selection.views import View, default_views, language_of
from zhima.workflows.train.new_head import attach_head
from zhima.workflows.train.settings import Settings

_MOST_ROWS, _ROWS_AT_ONCE = 20_000, 1024
_RANDOM_SHARE = 0.25  # of a sheet
_CANDIDATES = 8  # of the least sure rows, for each one that is picked
_ROUNDS = 10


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
    for task in filter(None, (trained.task, data.task)):
        if not TASKS[task].reader.uses_unlabelled:
            raise SettingsError(f"suggest is for classify and multilabel, and the task is {task}.")
    unlabelled = _new_rows(data, checkpoint)
    labels = list(trained.labels or sorted(data.summary["labels"]))

    def attach(checkpoint: Checkpoint) -> None:
        if not trained.task:  # with no labels yet, the head only says what to read
            attach_head(checkpoint, replace(data, summary={"labels": labels or [""]}), Settings())

    encoder = Encoder(view, checkpoint, attach, device)
    budget = Budget.of(device, Clock(time.monotonic(), None), Stop())
    pool = in_sampling_order(unlabelled)
    pool = pool[: max(min(affordable_rows([encoder], pool, budget), _MOST_ROWS), _CANDIDATES * count)]
    if len(pool) < len(unlabelled):
        note(f"Looking at a sample of {len(pool):,} of the {len(unlabelled):,} unlabelled rows.")
    _, x = encoder.vectors(encoder.task.read(pool), budget, precision=encoder.backbone.fastest_precision())
    guessing = bool(trained.task) or len(labels) > 1
    if guessing and not trained.task:
        names = name_texts(encoder.head.labels, descriptions) if not data.columns.pair else []
        problem = Problem(data.inputs, data.labels, len(data.inputs), [], names, pool)
        winner = compare([encoder], problem, budget).winner
        encoder.set_head(*winner.scaler.to_layer(winner.on_all_rows()))
    with torch.no_grad():
        logits = encoder.head.output(x.to(device)).cpu()

    exclusive = encoder.task.has_classes
    has_learned = guessing and (data.inputs or (trained.training or {}).get("rows", trained.task))
    margins = _margins(logits, exclusive) if has_learned else None
    picked = _pick(x, margins, count, np.random.default_rng(seed))

    def row(i: int) -> SheetRow:
        said = (
            logits[i].argmax()[None]
            if exclusive
            else (logits[i].sigmoid() > trained.threshold).nonzero()[:, 0]
        )
        guess = ", ".join(encoder.head.labels[label] for label in said) if guessing else None
        return SheetRow(pool[i], data.origins[pool[i]], None, {"guess": guess, PICKED: picked[i]})

    place = {item: i for i, item in enumerate(unlabelled)}
    sheet = [row(i) for i in sorted(picked, key=lambda i: place[pool[i]])]
    return sheet_records(data, sheet), list(dict.fromkeys([*labels, *data.summary["labels"]]))


def _new_rows(data: Labelled[Any], checkpoint: Checkpoint) -> list[Input]:
    """The unlabelled texts that neither the files nor the model have a label for."""
    texts, source = distinct(data.unlabelled, data.inputs), checkpoint.source
    learned = rows_in(texts, record.learned) if (record := source and source.record()) else set()
    if len(learned) == len(texts):
        raise DataError(
            f"Every text of {data.name} has a label already, or the model has learned it. "
            "--label-column may name another column, or a new one."
        )
    return [item for i, item in enumerate(texts) if i not in learned]


def _margins(logits: Tensor, exclusive: bool) -> Tensor:
    """How far each row is from getting another answer."""
    return -logits.softmax(1).topk(2).values.diff()[:, 0] if exclusive else logits.abs().amin(1)


def _pick(x: Tensor, margins: Tensor | None, count: int, rng: np.random.Generator) -> dict[int, str]:
    """Pick some rows at random, and spread the others over the least sure. Each says how it was picked."""
    if count >= len(x):  # all the rows are a fair sample too
        return dict.fromkeys(range(len(x)), AT_RANDOM)
    shuffled, at_random = torch.from_numpy(rng.permutation(len(x))), int(count * _RANDOM_SHARE)
    picked, rows = dict.fromkeys(shuffled[:at_random].tolist(), AT_RANDOM), shuffled[at_random:]
    if margins is not None:
        rows = rows[margins[rows].argsort(stable=True)[: _CANDIDATES * count]]
    chosen = rows[spread_out(F.normalize(x - x.mean(0))[rows], count - at_random, rng)]
    return picked | dict.fromkeys(chosen.tolist(), BY_THE_MODEL)


def spread_out(x: Tensor, count: int, rng: np.random.Generator) -> Tensor:
    """The row nearest to each of `count` k-means centres, from a k-means++ start."""
    if len(x) <= count:
        return torch.arange(len(x))
    starts, gaps = [], torch.full((len(x),), 4.0)
    for _ in range(count):
        starts.append(int(rng.choice(len(x), p=(gaps.double() / gaps.double().sum()).numpy())))
        gaps = torch.minimum(gaps, (2 - 2 * x @ x[starts[-1]]).clamp(min=1e-9))
    centres = x[starts]
    for _ in range(_ROUNDS):
        nearest = torch.cat([(some @ centres.T).argmax(1) for some in x.split(_ROWS_AT_ONCE)])
        centres = F.normalize((1e-6 * centres).index_add(0, nearest, x))
    taken = torch.zeros(len(x), dtype=torch.bool)
    for centre in centres:
        taken[(x @ centre).masked_fill(taken, -2).argmax()] = True
    return taken.nonzero()[:, 0]


def write_suggestions(out: Path, data: Labelled[Any], rows: list[dict[str, Any]], labels: list[str]) -> None:
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_records(out, data, rows, labels)
    except OSError as error:
        raise DataError(f"Cannot write {out}: {error.strerror}.") from None
    note(
        f"Wrote {len(rows):,} rows to {out}. Label them, and give it to `zhima train` after the other files."
    )
