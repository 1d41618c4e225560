"""Picking the unlabelled rows that are most worth labelling."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from zhima.checkpoints.opening import open_checkpoint
from zhima.console import note, progress
from zhima.errors import DataError, SettingsError
from zhima.inference.packing import piece_vectors
from zhima.inference.torch_backend import TorchBackend
from zhima.tasks.reader import Labelled
from zhima.tasks.registry import TASKS
from zhima.text.inputs import Input
from zhima.text.learned import rows_in
from zhima.workflows.labelling.descriptions import Descriptions
from zhima.workflows.labelling.files import distinct
from zhima.workflows.labelling.sheets import SheetRow, sheet_records, write_records
from zhima.workflows.train import defaults
from zhima.workflows.train.few_labels import label_table, name_texts
from zhima.workflows.train.self_training import SelfTraining

_MOST_ROWS, _ROWS_AT_ONCE = 20_000, 1024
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
    """The rows for a sheet, and the labels that are known."""
    backend = TorchBackend(open_checkpoint(model or defaults.choose_model(data)[0]), device)
    for task in filter(None, (backend.manifest.task, data.task)):
        if not TASKS[task].reader.uses_unlabelled:
            raise SettingsError(f"suggest is for classify and multilabel, and the task is {task}.")
    pool, source = distinct(data.unlabelled, data.inputs), backend.checkpoint.source
    learned = rows_in(pool, record.learned) if (record := source and source.record()) else set()
    if not (pool := [item for i, item in enumerate(pool) if i not in learned]):
        raise DataError(
            f"Every text of {data.name} has a label already, or the model has learned it. "
            "--label-column may name another column, or a new one."
        )
    rng = np.random.default_rng(seed)
    if len(pool) > (most := max(_MOST_ROWS, count)):
        note(f"Looking at a sample of {most:,} of the {len(pool):,} unlabelled rows.")
        pool = [pool[i] for i in rng.permutation(len(pool))[:most]]

    exclusive = TASKS[backend.manifest.task or data.task].has_classes
    labels = list(backend.manifest.labels or sorted(data.summary["labels"]))
    x, logits = _read(backend, pool)
    if logits is None and len(labels) > 1:
        logits = _fitted(backend, data, labels, name_texts(labels, descriptions), x, exclusive)
    rows = torch.arange(len(pool))
    if logits is not None and (
        data.inputs or (backend.manifest.training or {}).get("rows", backend.manifest.task)
    ):
        margin = -logits.softmax(1).topk(2).values.diff()[:, 0] if exclusive else logits.abs().amin(1)
        rows = margin.argsort(stable=True)[: _CANDIDATES * count]
    picked = sorted(rows[spread_out(F.normalize(x - x.mean(0))[rows], count, rng)].tolist())

    def guess(row: int) -> str | None:
        if logits is None:
            return None
        return ", ".join(
            labels[i]
            for i in (logits[row].argmax()[None] if exclusive else (logits[row] > 0).nonzero()[:, 0])
        )

    sheet = [SheetRow(pool[i], data.origins[pool[i]], None, {"guess": guess(i)}) for i in picked]
    return sheet_records(data, sheet), list(dict.fromkeys([*labels, *data.summary["labels"]]))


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


@torch.inference_mode()
def _read(backend: TorchBackend, inputs: list[Input]) -> tuple[Tensor, Tensor | None]:
    """Their vectors, and their logits if the model has a head."""
    head, parts = backend.network.classifier, []
    with progress("Reading the texts") as show:
        for start in range(0, len(inputs), _ROWS_AT_ONCE):
            some = inputs[start : start + _ROWS_AT_ONCE]
            if head:
                pieces = [read.pieces[0] for read in backend.head_task().read(some)]
                parts.append(
                    piece_vectors(backend.network.backbone, pieces, head.info.pooling, head.features)
                )
            else:
                parts.append(torch.from_numpy(backend.embed(some, None)))
            show((start + len(some)) / len(inputs))
    return (x := torch.cat(parts)).cpu(), head.output(x).cpu() if head else None


def _fitted(
    backend: TorchBackend,
    data: Labelled[Any],
    labels: list[str],
    names: list[Input],
    x: Tensor,
    exclusive: bool,
) -> Tensor:
    """The logits of `x`, by a head on the rows that have labels."""
    y = label_table(data.labels, labels, exclusive)
    known = torch.from_numpy(backend.embed(data.inputs + names, None))
    learner = SelfTraining(torch.cat([known, x]), y, bool(names), exclusive=exclusive)
    change = learner.fit(range(len(y)), names=True, unlabelled=True)
    return learner.logits(change, range(len(known), len(known) + len(x)))


def write_suggestions(out: Path, data: Labelled[Any], rows: list[dict[str, Any]], labels: list[str]) -> None:
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_records(out, data, rows, labels)
    except OSError as error:
        raise DataError(f"Cannot write {out}: {error.strerror}.") from None
    note(
        f"Wrote {len(rows):,} rows to {out}. Label them, and give it to `zhima train` after the other files."
    )
