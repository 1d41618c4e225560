"""A labelled file as a head's task reads it: targets to learn, and rows to score."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch

from zhima.console import listed, note, warn
from zhima.errors import DataError, TrainingError
from zhima.inference.batching import size
from zhima.objectives.losses import loss_for
from zhima.tasks.calibration import temperature_for
from zhima.tasks.reader import Origin
from zhima.tasks.task import HeadTask, Logits, Read, Target
from zhima.trainer.settings import Scores
from zhima.workflows.train.job import LabelledJob
from zhima.workflows.train.rows import Split, check_balance
from zhima.workflows.train.settings import Settings


@dataclass(frozen=True)
class Dataset:
    """By row: the training file's, followed by the dev file's."""

    task: HeadTask[Any, Any, Any]
    reads: list[Read[Any]]
    labels: list[Any]
    places: list[Origin]
    targets: list[list[Target]]
    split: Split
    calibrates: bool
    units: tuple[float, float]  # the spread and centre that a regression's numbers have lost

    @classmethod
    def of(cls, task: HeadTask[Any, Any, Any], settings: Settings, job: LabelledJob) -> "Dataset":
        data, dev, units = job.data, job.dev, (1.0, 0.0)
        labels = task.labels_of(data) + (task.labels_of(dev) if dev else [])
        if task.loss == "squared_error":  # with mean 0 and spread 1, one rate suits any unit
            units = float(np.std(data.labels)), float(np.mean(data.labels))
            labels = [(value - units[1]) / units[0] for value in labels]
        data = replace(data, labels=labels[: len(data.inputs)])
        split = job.divide(data, settings.held_out, settings.seed, bool(settings.cross_validate))
        if task.has_classes:
            check_balance(data.labels, settings)
        reads = task.read(data.inputs + (dev.inputs if dev else []))
        targets = list(map(task.targets, reads, labels))
        if settings.class_weights:  # every label gets the same total, and the rows average one
            counts = Counter(labels[row] for row in split.train)
            share = len(split.train) / len(counts)
            targets = [
                [target._replace(weight=target.weight * share / max(counts[label], 1))]
                for (target,), label in zip(targets, labels, strict=True)
            ]
        windows = ([len(piece.windows) for piece in read.pieces] for read in reads)
        if long := sum((max(n) if task.reads_choices else sum(n)) > 1 for n in windows):
            note(f"{long:,} of the rows are longer than the model's window, and are read in several.")
        if lost := [row for row in split.train if not any(target.weight for target in targets[row])]:
            warn(
                f"{len(lost):,} of the rows cannot be trained on, as they have no tokens or no window holds "
                f"their answer: {listed((f'{reads[row].item.text!r:.40}' for row in lost), 3)}."
            )
        if len(lost) == len(split.train):
            raise DataError(f"No row of {data.name} is left to train on.")
        return cls(
            task, reads, labels, job.places, targets, split, settings.calibrate and split.honest, units
        )

    def taught(self, rows: Sequence[int]) -> list[Target]:
        return [target for row in rows for target in self.targets[row] if target.weight]

    def size(self, row: int) -> int:
        return sum(size(piece.windows) for piece in self.reads[row].pieces)

    def logits(self, rows: Sequence[int]) -> Logits:
        return self.task.backend.logits([piece for row in rows for piece in self.reads[row].pieces])

    def score(self, rows: Sequence[int], logits: Logits) -> Scores:
        if not np.isfinite(logits).all():
            raise TrainingError("The model's scores are not numbers. Try a smaller --lr, with --overwrite.")
        reads, targets = [self.reads[row] for row in rows], [x for row in rows for x in self.targets[row]]
        results = list(self.task.results(reads, logits))
        evaluation = self.task.evaluate([x.item for x in reads], [self.labels[row] for row in rows], results)
        loss = loss_for(self.task, targets, torch.device("cpu"))(torch.tensor(logits)) if targets else 0
        temperature = temperature_for(self.task, logits, targets)
        return {
            **asdict(evaluation),
            "dev_loss": float(loss) / (sum(target.weight for target in targets) or 1),
            "temperature": temperature,
            "review": self._review(rows, logits / temperature if self.calibrates else logits),
            "labels_predicted": len({x.label for x in results}) if self.task.has_classes else None,
        }

    def _review(self, rows: Sequence[int], logits: Logits) -> dict[str, Any]:
        """It is made with the score, since a head that is refitted later has seen these rows."""
        (spread, centre), reads = self.units, [self.reads[row] for row in rows]
        labels = [
            self.labels[row] * spread + centre if self.task.loss == "squared_error" else self.labels[row]
            for row in rows
        ]
        results = list(self.task.results(reads, logits * spread + centre))
        places = [self.places[row] for row in rows]
        return self.task.review([read.item for read in reads], labels, results, places)
